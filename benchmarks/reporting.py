"""Prints measurements as Markdown tables."""


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*headings: str) -> None:
    print()
    print_row(*headings)
    print("|---" * len(headings) + "|")


def print_comparison_header() -> None:
    print_header("Interface", "Time", "Baseline", "Baseline time", "Speedup")


def print_comparison(name: str, baseline_name: str, measured_seconds: float, baseline_seconds: float) -> None:
    """Print two times, both for one event or both for a whole run, and their ratio."""
    speedup = baseline_seconds / measured_seconds
    speedup_text = f"{speedup:.1f}x" if speedup >= 1 else f"{speedup:.2f}x"
    print_row(
        name, format_seconds(measured_seconds), baseline_name, format_seconds(baseline_seconds), speedup_text
    )


def format_seconds(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{seconds / scale:.3g} {unit}"


def format_megabytes(byte_count: float) -> str:
    return f"{byte_count / 1e6:,.0f} MB"
