import pytest

from stream_learner_workers.read_sizing import compute_read_count


@pytest.mark.parametrize(
    ("entry_count", "byte_count", "seconds", "expected_count"),
    [
        (100, 400_000, 0.2, 50),  # limited by time
        (100, 500_000, 0.001, 200),  # by bytes
        (1, 100, 0.001, 16),  # by growth
        (10, 10_000, 5, 30),  # a slow batch that is already small does not shrink
        (1, 5_000_000, 5, 1),
    ],
)
def test_read_count_follows_the_last_batch(entry_count, byte_count, seconds, expected_count):
    assert compute_read_count(entry_count, byte_count, seconds, 1_000_000) == expected_count
