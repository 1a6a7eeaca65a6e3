import types

from stream_learner_workers import fair_queue


def test_item_with_least_used_time_runs_next(monkeypatch):
    now = 0.0
    monkeypatch.setattr(fair_queue, "TARGET_CONCURRENCY", 1)
    monkeypatch.setattr(fair_queue, "time", types.SimpleNamespace(monotonic=lambda: now))
    queue, slice_counts = fair_queue.FairQueue(), {"slow": 0, "fast": 0}
    for name in slice_counts:
        queue.enqueue(name)
    for _ in range(110):
        name = queue.start_next_slice()
        assert queue.start_next_slice() is None
        now += 0.2 if name == "slow" else 0.02
        slice_counts[name] += 1
        queue.end_slice(name)
        queue.enqueue(name)
    assert slice_counts == {"slow": 10, "fast": 100}
