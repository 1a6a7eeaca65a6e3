"""Measures time and memory. The functions that take a `pid` read /proc, so they need Linux."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

type Timer = Callable[[], float]  # runs a benchmark once, and returns seconds

ROUND_COUNT = 5


def time_interleaved(*timers: Timer, round_count: int = ROUND_COUNT) -> list[float]:
    """Return each timer's median. Each round runs every timer, so that noise affects them alike."""
    rounds = [[timer() for timer in timers] for _ in range(round_count)]
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]


def make_process_timer(*command: object) -> Timer:
    def time_process() -> float:
        start_time = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return time.perf_counter() - start_time

    return time_process


def parse_memory_bytes(status_text: str, field: str) -> int:
    """Return a field of /proc/PID/status, such as VmRSS (resident memory) or VmHWM (its peak)."""
    return 1024 * int(status_text.partition(f"{field}:")[2].split()[0])


def read_memory_bytes(pid: int, field: str = "VmRSS") -> int:
    return parse_memory_bytes(Path(f"/proc/{pid}/status").read_text(), field)


def measure_cpu_usage(pid: int, duration_seconds: float) -> float:
    """Return the fraction of one core that the process uses during the next `duration_seconds`."""

    def read_cpu_ticks() -> int:
        user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
        return int(user_ticks) + int(system_ticks)

    start_ticks = read_cpu_ticks()
    time.sleep(duration_seconds)
    return (read_cpu_ticks() - start_ticks) / os.sysconf("SC_CLK_TCK") / duration_seconds
