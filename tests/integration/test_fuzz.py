import pytest

from tests.integration.fuzz import fuzz_stream


@pytest.mark.parametrize("redis_url", ["redis"], indirect=True)
@pytest.mark.parametrize("seed", range(6))
def test_no_spec_or_message_stops_a_stream(client, redis_client, worker, seed):
    metrics = fuzz_stream(client, redis_client, seed)
    assert min(metrics["events"], metrics["rejected"]) > 10
