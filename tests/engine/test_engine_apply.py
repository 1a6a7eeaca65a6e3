import pytest

from stream_learner import Engine
from stream_learner.errors import Conflict, SpecError
from tests.support.specs import ALWAYS_FALSE, make_spec

SPEC = make_spec([ALWAYS_FALSE])


def test_apply_returns_the_service_plan_and_needs_confirmation(client):
    engine, events = Engine(SPEC), [{"id": index, "x": {}, "t": 1_000_000 + index} for index in range(300)]
    new_spec = make_spec([ALWAYS_FALSE | {"beta": 0.3}], label_window="100s")
    engine.send(events)
    client.put_spec("s", SPEC)
    client.send("s", events)
    assert engine.apply(new_spec, dry_run=True) == client.apply("s", new_spec, dry_run=True)
    for options, expected_text in (({"force": True}, "--restart"), ({"restart": True}, "200 pending events")):
        with pytest.raises(Conflict, match=expected_text):
            engine.apply(new_spec, **options)
    assert engine.metrics()["pending"] == 300
    assert engine.apply(new_spec, restart=True, force=True)["expired_events"] == 200
    assert engine.metrics()["expired"] == 200


def test_applied_spec_decides_and_is_saved(tmp_path):
    engine, rule = Engine(SPEC), {"name": "large", "when": "a > 1", "then": "block"}
    with pytest.raises(SpecError):
        engine.apply(SPEC | {"rules": [rule | {"when": "a >"}]})
    assert engine.apply(SPEC | {"rules": [rule]})["added"] == ["large"]
    engine.save(tmp_path / "saved")
    for instance in (engine, Engine.load(tmp_path / "saved")):
        assert instance.predict({"a": 2})["reasons"] == ["large"]
