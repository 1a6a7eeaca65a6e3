import gzip
import json
from pathlib import Path

import msgspec
import pytest

from stream_learner.engine import card_migration
from stream_learner.redis_store.stream_store import LeaseLostError, RedisStreamStore
from tests.compatibility.recordings import assert_matches
from tests.compatibility.streams import append_lines, restore_stream, start_worker
from tests.support.card_data import MASTERCARD, VISA, find_locations, read_redis_contents
from tests.support.waiting import wait_until_drained

RECORDING_PATH = Path(__file__).parents[1] / "compatibility/format_2/card_data.msgpack.gz"
CARD_DATA = VISA, MASTERCARD, "822463 10005", "378282246310005"


@pytest.mark.parametrize("failing_commit", [None, 2, 4, 5])
@pytest.mark.parametrize("redis_url", ["redis"], indirect=True)
def test_a_released_stream_is_masked_and_gives_the_outputs_of_its_release(
    failing_commit, client, redis_url, redis_client, compiled_kernels, monkeypatch
):
    recording = msgspec.msgpack.decode(gzip.decompress(RECORDING_PATH.read_bytes()))
    restore_stream(redis_client, "cards", recording["dump"])
    assert len(find_locations(read_redis_contents(redis_url, "cards"), *CARD_DATA)) > 5
    lines = [json.dumps(message).encode() for message in recording["later"]]
    append_lines(redis_client, "cards", lines[:70], 10)  # retries, in the backlog
    commit, commits = RedisStreamStore.commit, []

    def commit_or_fail(store, change_set, **options):
        commits.append(change_set)
        if len(commits) == failing_commit:
            raise LeaseLostError
        commit(store, change_set, **options)

    monkeypatch.setattr(RedisStreamStore, "commit", commit_or_fail)
    monkeypatch.setattr(card_migration, "ITEMS_PER_COMMIT", 20)
    with start_worker(redis_url):
        client.send("cards", recording["later"][70:])
        assert_matches(wait_until_drained(client, "cards"), recording["metrics"])
    assert_matches(list(client.follow("cards", wait=False)), recording["predictions"])
    assert_matches(client.event("cards", "e99")["x"], recording["profile_features"])
    assert "cvv" not in client.event("cards", "e1")["x"]
    assert not find_locations(read_redis_contents(redis_url, "cards"), *CARD_DATA)
    assert client.apply("cards", recording["spec"])["version"] == 1  # the same spec, once it is masked
