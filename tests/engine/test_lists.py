"""Named lists in the driver and in Engine."""

import json
import random

import pytest

from stream_learner import Engine, WeightedMajority
from stream_learner.errors import Conflict, InvalidInput, LimitExceeded, NotFound, RuleError, SpecError
from stream_learner.messages import commands
from stream_learner.messages.commands import ListChange, encode_command
from stream_learner.messages.entry import InputEntry
from stream_learner.spec.model import load_spec
from stream_learner.state import list_commands, list_editor, list_reader
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.list_reader import ListReader
from stream_learner.state.store import Table
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE


def make_list_spec(*conditions, lists=("cards",), **settings):
    rules = [{"name": f"r{index}", "when": when, "then": "block"} for index, when in enumerate(conditions)]
    return {"unlabelled": "drop", "learners": [ALWAYS_FALSE], "rules": rules, "lists": lists} | settings


def is_blocked(engine, **x):
    return engine.predict(x)["decision"] == "block"


def generate_list_traffic(generator):
    """Return entries, the expected decision on each event, and each list's expiry times at the end."""
    values = [f"{letter}{number}" for letter in "cC" for number in range(15)]
    entries, expected, lists, now_ms = [], [], {"cards": {}, "cards.2": {}}, 0
    for number in range(300):
        now_ms += generator.randrange(3)
        entry = InputEntry(b"%d-%d" % (now_ms, number), now_ms)
        if generator.random() < 0.4:
            name, ttl_ms = generator.choice(list(lists)), generator.choice([None, 1, 5, 20])
            sample = generator.sample(values, generator.randrange(8))
            entry.command = encode_command(ListChange(name, sample[::2], sample[1::2], ttl_ms))
            for value in sample:
                lists[name].pop(value, None)
            lists[name] |= dict.fromkeys(sample[::2], now_ms + (ttl_ms or 10**9))
        else:
            card, device = generator.choices([*values, None], k=2)
            entry.data = json.dumps({"id": number, "x": {"card": card, "device": device}}).encode()
            cards, others = ({key for key in items if items[key] > now_ms} for items in lists.values())
            is_unlisted = device is not None and device.lower() not in map(str.lower, others)
            expected.append(["r0"] * (card in cards) + ["r1"] * is_unlisted or None)
        entries.append(entry)
    return entries, expected, lists


@pytest.mark.parametrize("seed", range(3))
def test_lists_match_a_reference_through_reloads_and_sweeps(seed, monkeypatch):
    for module in (list_reader, list_editor):
        monkeypatch.setattr(module, "CHUNK_SIZE", 4)
    generator = random.Random(seed)
    entries, expected, lists = generate_list_traffic(generator)
    document = make_list_spec(
        "card in lists.cards", "lower(device) not in lists['cards.2']", lists=list(lists)
    )
    harness, now_ms = EngineHarness(document), entries[-1].arrival_time
    for start in range(0, len(entries), 50):
        harness.process_entries(entries[start : start + 50], crash=lambda: generator.random() < 0.05)
        harness.store.commit(harness.engine.publish())
    assert [prediction.get("reasons") for prediction in harness.predictions] == expected
    assert harness.engine.state.spec.version == 0
    assert harness.engine.state.position.entry_count == len(entries)
    for name, expiries in lists.items():
        expected_values, values, before = [key for key in expiries if expiries[key] > now_ms], [], 10**9
        while before is not None:
            page = ListReader(harness.store).read_page(name, load_spec(document), now_ms, None, before, 3)
            values, before = values + [item["value"] for item in page["values"]], page["next"]
        assert (values, page["size"]) == (expected_values[::-1], len(expected_values))


@pytest.mark.parametrize("settings", [{}, {"features": {"card": {"cuts": [0]}}}], ids=["category", "number"])
def test_numbers_and_their_texts_are_one_value(settings):
    engine = Engine(make_list_spec("card in lists.cards", **settings))
    assert engine.update_list("cards", [4111, "4111", " 52 ", 63.0, "74.0", 1.5])["size"] == 5
    assert all(is_blocked(engine, card=card) for card in (4111, "4111", 4111.0, 52, "63", 74, "1.5"))
    assert not any(is_blocked(engine, card=card) for card in (411, None, "", 1.25))


def test_text_matches_exactly_and_long_integers_keep_their_digits():
    engine = Engine(make_list_spec("card in lists.cards"))
    engine.update_list("cards", ["007", "aB", 2**62 + 1, 2**70, "é=#"])
    assert all(is_blocked(engine, card=card) for card in ("007", " aB", str(2**62 + 1), 2**70, "é=#"))
    assert not any(is_blocked(engine, card=card) for card in (7, "ab", 2**62, "é", "x" * 5000))


def test_update_reports_what_changed_and_renews_a_value():
    engine = Engine(make_list_spec())
    engine.update_list("cards", ["a", "b"], ttl="30d", author="ann")
    result = engine.update_list("cards", ["a", "c"], ["b", "z"])
    assert result == {"list": "cards", "added": 1, "removed": 1, "size": 2, "applied": True}
    assert [item["expires_at"] for item in engine.get_list("cards")["values"]] == [None, None]
    engine.update_list("cards", ["Card-9"], ttl="1h", author="ann")
    assert engine.update_list("cards", ["Zoë"])["size"] == 4
    assert [item["value"] for item in engine.get_list("cards", search="OË")["values"]] == ["Zoë"]
    (item,) = engine.get_list("cards", search=" cARd")["values"]
    assert (item["value"], item["author"], item["expires_at"] - item["added_at"]) == (
        "Card-9",
        "ann",
        3_600_000,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"add": "c7"}, "`add` must be a list"),
        ({"add": ["a", None]}, r"add\[1\]: a missing value"),
        ({"remove": [" "]}, r"remove\[0\]: a missing value"),
        ({"add": [["a"]]}, "expected a valid string"),
        ({"add": ["\ud800"]}, "expected a valid string"),
        ({"add": [4e18]}, "lost digits"),
        ({"add": ["x" * 321]}, "at most 320 characters"),
        ({"add": [7], "remove": ["7"]}, "both contain '7'"),
        ({"add": ["a"], "ttl": "soon"}, "ttl: expected a duration"),
        ({"add": ["a"], "ttl": "0s"}, "ttl: expected at least 1ms"),
        ({"add": ["a"], "author": "a\nb"}, "`author` must be"),
    ],
)
def test_invalid_change_is_rejected_whole(arguments, message):
    engine = Engine(make_list_spec())
    with pytest.raises(InvalidInput, match=message):
        engine.update_list("cards", **arguments)
    assert engine.get_list("cards")["size"] == 0


def test_size_limit_rejects_a_change_of_many_commands_whole(monkeypatch):
    monkeypatch.setattr(commands, "MAX_COMMAND_VALUES", 4)
    for module in (commands, list_commands, list_editor):
        monkeypatch.setattr(module, "MAX_LIST_SIZE", 20)
    engine = Engine(make_list_spec())
    assert engine.update_list("cards", range(15))["added"] == 15
    with pytest.raises(Conflict, match="would have 21 values, and the limit is 20"):
        engine.update_list("cards", range(10, 21))
    with pytest.raises(LimitExceeded):
        engine.update_list("cards", range(21))
    result = engine.update_list("cards", range(10, 21), [0])
    assert (result["added"], result["removed"], result["size"]) == (6, 1, 20)
    with pytest.raises(Conflict, match="would have 21 values"):
        engine.update_list("cards", [99])
    assert len(engine.get_list("cards")["values"]) == 20


def test_rule_that_names_an_unknown_list_is_rejected():
    document = make_list_spec("amount > 5 and card in lists.stolen", lists=[])
    with pytest.raises(SpecError, match="rules: 'r0': there is no list named 'stolen'") as caught:
        Engine(document)
    assert caught.value.position == (23, 35)
    engine = Engine(make_list_spec())
    with pytest.raises(SpecError, match="no list named 'stolen'"):
        engine.apply(document)
    engine.update_list("stolen")
    assert engine.apply(document)["added"] == ["r0"]
    assert [(item["name"], item["rules"]) for item in engine.get_lists()["lists"]] == [("stolen", ["r0"])]


def test_only_decision_rules_read_lists():
    with pytest.raises(RuleError, match="only a stream's decision rules"):
        WeightedMajority(["card in lists.cards"]).predict_one({})


def test_rule_on_another_list_has_new_statistics():
    engine = Engine(make_list_spec("card in lists.a", lists=["a", "b"]))
    assert engine.apply(make_list_spec("card in lists['a']", lists=["a", "b"]))["restarted"] == []
    assert engine.apply(make_list_spec("card in lists.b", lists=["a", "b"]))["restarted"] == ["r0"]


def test_saved_engine_keeps_its_lists(tmp_path):
    engine = Engine(make_list_spec("card in lists.cards"))
    engine.update_list("cards", ["c7"], ttl="30d")
    engine.save(tmp_path / "model")
    loaded = Engine.load(tmp_path / "model")
    assert is_blocked(loaded, card="c7")
    assert loaded.get_list("cards") == engine.get_list("cards")


def test_deletion_needs_an_unused_list_and_leaves_nothing():
    engine = Engine(make_list_spec("card in lists.cards"))
    engine.update_list("cards", range(12_000))
    with pytest.raises(Conflict, match="while rule 'r0' names it"):
        engine.delete_list("cards")
    engine.apply(make_list_spec(lists=[]))
    engine.delete_list("cards")
    assert engine._store.tables[Table.LISTS] == {}
    with pytest.raises(NotFound):
        engine.get_list("cards")


def test_erased_and_expired_values_leave_the_store():
    harness = EngineHarness(make_list_spec())
    changes = [
        ListChange("a", ["secret", "kept"]),
        ListChange("b", ["secret"]),
        ListChange("a", ["old"], [], 5),
    ]
    for change in changes:
        harness.store.commit(harness.engine.apply_command(change, 0))
    change_set = ChangeSet()
    assert list_editor.erase_value(harness.store, "secret", change_set) == 2
    harness.store.commit(change_set)
    harness.store.commit(harness.send({"id": 1, "x": {}}, after=5).engine.publish())
    stored = repr(harness.store.tables[Table.LISTS])
    assert ["secret" in stored, "old" in stored, "kept" in stored] == [False, False, True]


@pytest.mark.parametrize("command", [b"", b"\xc1", encode_command({"type": "list_change", "list": "a=b"})])
def test_invalid_command_is_logged_and_skipped(command):
    harness = EngineHarness(make_list_spec())
    harness.process_entries([InputEntry(b"1-0", 1, command=command)]).send({"id": 1, "x": {}})
    assert harness.rejected[0]["reason"].startswith("a command was not applied: invalid command")
    assert len(harness.predictions) == 1
