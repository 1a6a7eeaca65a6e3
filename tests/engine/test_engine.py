import concurrent.futures
import pickle
import subprocess
import sys
import zipfile

import polars as pl
import pytest

from stream_learner import Engine, errors, replay
from stream_learner.state import local_store
from tests.reference.learners import generate_examples
from tests.support.specs import ALWAYS_FALSE, LOGISTIC, make_profiled_spec, make_spec
from tests.support.traffic import add_cards, generate_delayed_labels
from tests.support.waiting import wait_until_drained

SPEC = make_profiled_spec(label_window="100s", review=0.1, amount="a")


def make_messages(event_count=150):
    messages = add_cards(generate_delayed_labels(0, event_count))
    return [message | {"t": 1_700_000_000 + index} for index, message in enumerate(messages)]


def send_one_at_a_time(engine, messages):
    predictions = []
    for message in messages:
        if "x" in message:
            predictions.append(engine.predict(message["x"], id=message["id"], t=message["t"]))
        else:
            engine.label(message["id"], message["y"], t=message["t"])
    return predictions


def test_engine_gives_the_predictions_and_metrics_of_the_service(client, worker, tmp_path):
    messages = make_messages()
    client.put_spec("s", SPEC)
    client.send("s", messages)
    expected_metrics = wait_until_drained(client, "s")
    expected = [{key: line[key] for key in line if key != "entry"} for line in client.follow("s", wait=False)]

    engine = Engine(SPEC, name="s", signing_key="key")
    predictions = send_one_at_a_time(engine, messages[:130])
    engine.save(tmp_path / "s.model")
    engine = Engine.load(tmp_path / "s.model", signing_key="key")
    predictions += send_one_at_a_time(engine, messages[130:])
    assert (predictions, engine.metrics(), engine.history()) == (
        expected,
        expected_metrics,
        client.history("s"),
    )


def test_frames_give_the_results_of_messages():
    rows = [{"id": index, "t": index, "y": y, **x} for index, (x, y) in enumerate(generate_examples(0, 200))]
    from_frame, from_messages = Engine(make_spec()), Engine(make_spec())
    from_frame.send(pl.DataFrame(rows, infer_schema_length=None))
    from_messages.send({"id": row.pop("id"), "t": row.pop("t"), "y": row.pop("y"), "x": row} for row in rows)
    assert from_frame.metrics() == from_messages.metrics()
    assert from_frame.event(199)["score"] == from_messages.event(199)["score"]


def test_invalid_input_raises_and_send_stores_nothing():
    engine = Engine(make_spec())
    first = engine.predict({"a": 1}, id="t1")
    assert engine.predict({"a": 1}, id="t1") == first
    with pytest.raises(errors.Conflict, match="other features"):
        engine.predict({"a": 2}, id="t1")
    with pytest.raises(errors.MessageError, match="'a' must be a number"):
        engine.predict({"a": "many"})
    with pytest.raises(errors.MessageError, match="line 2: `y` must be"):
        engine.send([{"id": "t2", "x": {}}, {"id": "t1", "y": "maybe"}])
    with pytest.raises(errors.NotFound):
        engine.event("t2")
    assert (engine.metrics()["events"], len(engine.rejected())) == (1, 2)


def test_threads_can_share_an_engine():
    engine = Engine(make_spec(mature=False))

    def predict_and_label(index):
        prediction = engine.predict({"a": index % 3}, id=index)
        engine.label(index, index % 3 == 2)
        return prediction["id"]

    with concurrent.futures.ThreadPoolExecutor(8) as executor:
        assert list(executor.map(predict_and_label, range(200))) == list(map(str, range(200)))
    metrics = engine.metrics()
    assert (metrics["events"], metrics["labelled"], metrics["positives"]) == (200, 200, 66)


def test_interrupted_call_leaves_the_last_commit(monkeypatch):
    engine, expected, messages = Engine(make_spec()), Engine(make_spec()), make_messages(40)
    expected.send(messages)
    engine.send(messages[:30])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(local_store.LocalStore, "commit", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        engine.send(messages[30:])
    engine.send(messages[30:])
    assert engine.metrics() == expected.metrics()


def test_events_that_spilled_to_disk_are_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(local_store, "MAX_TABLE_BYTES", 5000)
    engine = Engine(make_spec([ALWAYS_FALSE], mature=False))
    engine.send({"id": index, "x": {"a": index}} for index in range(300))
    engine.label(0, True)
    assert len(engine._store.tables["events"]) < 30
    engine.save(tmp_path / "model")
    loaded = Engine.load(tmp_path / "model")
    assert list(map(loaded.event, range(300))) == list(map(engine.event, range(300)))


def test_river_model_is_unpickled_only_with_its_signing_key(monkeypatch, tmp_path):
    document, path = make_spec([LOGISTIC, ALWAYS_FALSE]), tmp_path / "model"
    with pytest.raises(errors.StateError, match="STREAM_LEARNER_SIGNING_KEY"):
        Engine(document).save(path)
    Engine(document, signing_key="key").save(path)
    monkeypatch.setattr(pickle, "loads", pytest.fail)
    for signing_key in (None, "another key"):
        with pytest.raises(errors.StateError, match="not signed"):
            Engine.load(path, signing_key=signing_key)


def test_unreadable_file_is_rejected_with_its_cause(tmp_path):
    path = tmp_path / "model"
    with pytest.raises(errors.FileError, match="No such file"):
        Engine.load(path)
    Engine(make_spec()).save(path)
    content = path.read_bytes()
    for corrupt in (b"", pickle.dumps({}), content[:-30], content[:300] + bytes(50) + content[350:]):
        path.write_bytes(corrupt)
        with pytest.raises(errors.FileError, match="not a saved stream, or is corrupt"):
            Engine.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("stream.json", '{"format": 99, "stream": "s"}')
    with pytest.raises(errors.StateError, match="format 99"):
        Engine.load(path)


def test_replay_returns_an_engine_that_continues(tmp_path):
    examples, document = list(generate_examples(0, 200)), make_spec(mature=False)
    result, expected = replay(examples, spec=document), Engine(document)
    expected.send({"id": f"old-{index}", "x": x, "y": y} for index, (x, y) in enumerate(examples))
    result.engine.save(tmp_path / "model")
    for engine in (result.engine, Engine.load(tmp_path / "model")):
        assert engine.predict({"a": 2}, id="new") == expected.predict({"a": 2}, id="new")
        with pytest.raises(errors.Conflict):
            engine.predict({"a": 3}, id="new")


def test_engine_and_replay_run_without_fcntl():
    code = f"""
import sys
sys.modules["fcntl"] = None
from stream_learner import Engine, replay
Engine({make_spec([ALWAYS_FALSE])!r}).predict({{"a": 1}})
replay([({{"a": 1}}, True)], spec={make_spec([ALWAYS_FALSE])!r})
"""
    subprocess.run([sys.executable, "-c", code], check=True)
