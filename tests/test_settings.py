import pytest

from stream_learner.errors import InvalidInput
from stream_learner.settings import Settings


def test_kubernetes_service_links_are_ignored_as_ports(monkeypatch):
    for name in ("PORT", "HEALTH_PORT"):
        monkeypatch.setenv(f"STREAM_LEARNER_{name}", "tcp://127.0.0.1:80")
    assert (Settings.load().port, Settings.load().health_port, Settings.load(port=1).port) == (8000, None, 1)


@pytest.mark.parametrize("size", ["1.5gb", "4 GiB", "-1", "1gb\nport 1"])
def test_invalid_maxmemory_is_rejected(size):
    assert Settings.load(redis_maxmemory="512MB").redis_maxmemory == "512MB"
    with pytest.raises(InvalidInput, match=r"STREAM_LEARNER_REDIS_MAXMEMORY: .*such as 512mb"):
        Settings.load(redis_maxmemory=size)
