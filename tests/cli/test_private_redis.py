"""The Redis of `serve` and of Compose: its memory limit, and the causes given for its failures."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
import redis
import yaml

from stream_learner import Client
from stream_learner.errors import StoreError, Unavailable
from stream_learner.settings import Settings
from stream_learner_cli.service import redis_diagnosis
from stream_learner_cli.service.data_dir import DataDirectory, get_redis_url
from stream_learner_cli.service.memory_limit import compute_maxmemory
from stream_learner_cli.service.private_redis import run_private_redis
from tests.support.programs import require_program
from tests.support.specs import ALWAYS_TRUE, make_spec
from tests.support.waiting import wait_until

PHYSICAL_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.fixture
def directory(tmp_path):
    require_program("redis-server")
    return DataDirectory(tmp_path / "data")


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def get_startup_error(directory):
    with pytest.raises(StoreError) as error, run_private_redis(directory):
        pass
    return str(error.value)


@pytest.mark.parametrize(
    ("membership", "limits", "expected_bytes"),
    [
        ("0::/", {"memory.max": 1_800_000_000}, 400_000_000),
        ("0::/", {"memory.max": 800_000_000}, 100_000_000),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 1_600_000_000}, 300_000_000),
        ("4:memory:/docker/1\n1:cpu:/\n0::/", {"memory/memory.limit_in_bytes": 1_600_000_000}, 300_000_000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, (PHYSICAL_BYTES - 10**9) // 2),
        (None, {}, (PHYSICAL_BYTES - 10**9) // 2),
    ],
)
def test_maxmemory_follows_the_lowest_memory_limit(tmp_path, membership, limits, expected_bytes):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert compute_maxmemory(tmp_path) == expected_bytes


def test_data_larger_than_maxmemory_opens_and_rejects_only_new_input(directory):
    events = [{"id": index, "x": {"text": "x" * 1000}} for index in range(5000)]
    with (
        run_private_redis(directory) as url,
        Client(url, timeout=60) as client,
        redis.Redis.from_url(url) as admin,
    ):
        assert 0 < admin.info()["maxmemory"] < PHYSICAL_BYTES / 2
        client.put_spec("s", make_spec([ALWAYS_TRUE]))
        client.send("s", events)
    with (
        run_private_redis(directory, maxmemory="2mb") as url,
        Client(url, retry_timeout=0, timeout=60) as client,
    ):
        status = client.status("s")
        assert status["backlog"] == len(events)
        assert "STREAM_LEARNER_REDIS_MAXMEMORY" in status["error"]
        with pytest.raises(Unavailable, match="Redis is full"):
            client.send("s", {"x": {}})
        client.delete("s")
        client.ping()


@pytest.mark.parametrize("setting", ["", "3gb"])
def test_compose_gives_redis_a_maxmemory(tmp_path, setting):
    compose = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())
    command = [word.replace("$$", "$") for word in compose["services"]["redis"]["command"]]
    write_program(tmp_path / "docker-entrypoint.sh", r'printf "%s\n" "$@"')
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "MAXMEMORY": setting, "REDISCLI_AUTH": "a $b"}
    program, *words = subprocess.check_output(command, env=environment, text=True).splitlines()
    options = dict(zip(words[::2], words[1::2], strict=True))
    assert (program, options["--requirepass"], options["--appendfsync"]) == ("redis-server", "a $b", "always")
    assert options["--maxmemory"] == setting or 0 < int(options["--maxmemory"]) < PHYSICAL_BYTES / 2


def test_full_disk_is_named_until_there_is_space_again(directory, monkeypatch):
    def try_status():
        with contextlib.suppress(Unavailable):
            return client.status("s")

    with run_private_redis(directory) as url, Client(url, retry_timeout=0, timeout=60) as client:
        client.put_spec("s", make_spec([ALWAYS_TRUE]))
        client.send("s", {"x": {}})
        with monkeypatch.context() as patch:
            patch.setattr(redis_diagnosis, "MIN_FREE_BYTES", 2**63)
            redis.Redis.from_url(url, retry=None).shutdown()  # as Redis does when it cannot write
            for request in (lambda: client.send("s", {"x": {}}), lambda: client.status("s")):
                with pytest.raises(
                    Unavailable, match=f"no space left on the disk that holds {directory.path}"
                ):
                    request()
            wait_until(lambda: not directory.is_redis_running())
            with pytest.raises(StoreError, match="no space left"):
                get_redis_url(Settings(data_dir=directory.path))
        assert wait_until(try_status)["backlog"] == 1


def test_full_disk_is_named_at_startup(directory, monkeypatch):
    monkeypatch.setattr(redis_diagnosis, "MIN_FREE_BYTES", 2**63)
    assert "no space left" in get_startup_error(directory)


def test_redis_does_not_inherit_a_missing_locale(directory, monkeypatch):
    monkeypatch.setenv("LC_ALL", "xx_XX.UTF-8")
    with run_private_redis(directory) as url, redis.Redis.from_url(url) as admin:
        assert b"LC_ALL=xx" not in Path(f"/proc/{admin.info()['process_id']}/environ").read_bytes()


@pytest.mark.parametrize(
    ("file_name", "content", "expected_cause"),
    [
        ("appendonly.aof", b"REDIS0099", "newer Redis"),
        ("appendonly.aof", b"*1\r\n$4\r\nPING\r\ngarbage\r\n", "redis-check-aof"),
        ("appendonlydir", b"", "appendonlydir"),
    ],
)
def test_startup_failure_names_only_its_cause(directory, file_name, content, expected_cause):
    directory.create_directories()
    (directory.redis_directory / file_name).write_bytes(content)
    message = get_startup_error(directory)
    assert expected_cause in message
    assert ("newer Redis" in message) == (expected_cause == "newer Redis")


def test_startup_failure_quotes_output_that_has_no_log_prefix(directory, tmp_path, monkeypatch):
    write_program(tmp_path / "redis-server", "echo 'cannot load libjemalloc.so.2' >&2; exit 127")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "status 127 at startup: cannot load libjemalloc.so.2. See" in get_startup_error(directory)
