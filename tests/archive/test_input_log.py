import pytest

from stream_learner.archive.entries import Command
from stream_learner.messages.decoder import align_batch
from tests.archive.harness import ArchivedStream
from tests.support.engine import EngineHarness
from tests.support.traffic import generate_irregular_entries

SPEC = {
    "label_window": "0.2s",
    "features": {name: {"values": [0, 1, 2]} for name in "abc"},
    "profiles": [{"name": "by_card", "by": ["card"], "half_lives": ["1s"]}],
    "learners": [
        {"name": "vote", "kind": "weighted_majority", "conjunctions": 2, "rules": ["by_card.count_1s > 2"]}
    ],
    "review": 0.1,
}


@pytest.mark.parametrize(("unlabelled", "with_times"), [("drop", False), ("negative", True)])
def test_replay_of_the_archived_input_gives_the_served_predictions(archive, unlabelled, with_times):
    spec = SPEC | {"unlabelled": unlabelled}
    stream, replayed = ArchivedStream(archive, spec), EngineHarness(spec)
    entries = generate_irregular_entries(1, 700, with_times=with_times, with_cards=True)
    stream.process_entries(entries[: len(entries) // 2]).flush()
    stream.process_entries(entries[len(entries) // 2 :]).arrival_time = entries[-1].arrival_time
    stream.fire_timers(after=150).send(
        {"id": "last", "x": {"a": 1}}, {"id": "last", "x": {"a": 1}, "y": True}
    )
    predictions = []
    for batch in stream.flush().read_input():
        for change_set in replayed.engine._process_batch(
            align_batch(batch, replayed.engine.learner_set.schema), None
        ):
            replayed.store.commit(change_set)
            predictions += change_set.predictions
    assert [(item.id, item.decision, item.risk) for item in predictions] == [
        (item["id"], item["decision"], item["risk"]) for item in stream.predictions
    ]
    assert replayed.metrics["served"] == stream.metrics["served"]


def test_commands_keep_their_order_among_messages(archive):
    stream = ArchivedStream(archive).send({"id": "t1", "x": {}})
    stream.change_list("stolen", add=["c7"]).send({"id": "t2", "x": {}})
    first, command, second = stream.flush().read_input()
    assert (first.ids, second.ids) == (["t1"], ["t2"])
    assert command == Command(command.document | {"add": ["c7"]}, stream.arrival_time - 1)
