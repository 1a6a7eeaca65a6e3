from stream_learner.errors import Unavailable
from stream_learner_cli import options


def test_open_client_waits_for_a_service_that_is_starting(monkeypatch):
    errors = [Unavailable("no service is running")] * 2

    def get_redis_url(_settings):
        if errors:
            raise errors.pop()
        return "memory://starting"

    monkeypatch.setattr(options, "get_redis_url", get_redis_url)
    with options.open_client(None, None, startup_timeout=60) as client:
        assert (client.streams(), errors) == ([], [])
