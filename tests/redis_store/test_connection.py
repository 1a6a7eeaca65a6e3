"""The checks made on connecting: version, eviction policy, permissions and URL options."""

from pathlib import Path

import pytest

from stream_learner import Client
from stream_learner.errors import InvalidInput, StoreError
from stream_learner.redis_store.server_checks import ACL_RULES, check_server_info
from tests.support.redis_servers import RedisServer
from tests.support.services import run_worker
from tests.support.specs import make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until_drained


def create_user(server, rules):
    """Return the URL of a new user that has the ACL `rules`."""
    server.admin.execute_command("ACL", "SETUSER", "learner", "reset", "on", ">password", *rules.split())
    return server.url.replace("//", "//learner:password@")


def run_stream_lifecycle(url):
    with Client(url, timeout=60) as client, run_worker(url):
        client.put_spec("s", make_spec())
        client.send("s", generate_delayed_labels(0, 20))
        assert client.predict("s", {}, id="live", timeout=60)["id"] == "live"
        assert wait_until_drained(client, "s")["labelled"] == 20
        assert client.mistakes("s")["mistakes"] and client.history("s") and client.streams()
        assert len(list(client.follow("s", wait=False))) == 21
        client.delete("s")


@pytest.mark.parametrize("version", ["6.0.16", "6.2.14", "5.0.7"])
def test_redis_before_7_is_rejected(version):
    check_server_info({"redis_version": "10.0.1"})
    with pytest.raises(StoreError, match=f"Redis {version}: use Redis 7.0"):
        check_server_info({"redis_version": version})


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [(["--maxmemory-policy", "allkeys-lru"], "noeviction"), (["--requirepass", "correct"], "password")],
)
def test_unsuitable_server_is_rejected_without_showing_password(tmp_path, options, expected_error):
    with RedisServer(tmp_path, *options) as server:
        url = server.url.replace("//", "//:s3cret@") if "--requirepass" in options else server.url
        with pytest.raises(StoreError, match=expected_error) as error:
            Client(url).ping()
    assert "s3cret" not in str(error.value)


def test_sentinel_is_rejected(tmp_path):
    (tmp_path / "sentinel.conf").touch()
    with (
        RedisServer(tmp_path, "--sentinel", config_file="sentinel.conf") as server,
        pytest.raises(StoreError, match=r"Sentinel.*address of the primary"),
    ):
        Client(server.url).ping()


def test_documented_acl_rules_are_sufficient(redis_server, compiled_kernels):
    assert any(ACL_RULES in path.read_text() for path in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    redis_server.admin.acl_log_reset()
    run_stream_lifecycle(create_user(redis_server, ACL_RULES))
    assert redis_server.admin.execute_command("ACL", "LOG") == []


@pytest.mark.parametrize(
    ("restriction", "expected_error"),
    [
        ("-info", "'info'"),
        ("resetchannels", "PUBLISH, SUBSCRIBE"),
        ("-xtrim", "XTRIM"),
        ("-@scripting", "'eval'"),
        ("resetkeys ~sl:streams", "HSET"),
    ],
)
def test_missing_permission_is_reported_before_any_write(redis_server, restriction, expected_error):
    url = create_user(redis_server, f"{ACL_RULES} {restriction}")
    with Client(url, timeout=60) as client, pytest.raises(StoreError, match=expected_error) as error:
        client.put_spec("s", make_spec())
    assert ACL_RULES in str(error.value)
    assert redis_server.admin.dbsize() == 0


def test_url_options_for_other_programs_are_ignored(redis_server, compiled_kernels):
    run_stream_lifecycle(f"{redis_server.url}?protocol=3&decode_responses=true&socket_timeout=0.001&db=2")


def test_url_option_selects_database(redis_server):
    with Client(f"{redis_server.url}?db=2&protocol=3", timeout=60) as client:
        client.put_spec("s", make_spec())
    assert list(redis_server.admin.info("keyspace")) == ["db2"]


@pytest.mark.parametrize("options", ["s3cret=1", "db=s3cret", "ssl_ca_certs=s3cret"])
def test_invalid_url_option_is_rejected_without_quoting_it(redis_server, options):
    with pytest.raises(InvalidInput, match="options may be") as error:
        Client(f"{redis_server.url}?{options}").ping()
    assert "s3cret" not in str(error.value)
