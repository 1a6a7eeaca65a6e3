"""Spec versions: authors, differences, compare-and-set, rollback and edits of one rule."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from stream_learner.errors import Conflict, InvalidInput, NotFound, SpecError, VersionConflict
from stream_learner.redis_store import spec_store
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.redis_store.rule_edits import add_rule, retire_rule, update_rule
from stream_learner.redis_store.spec_history import read_spec_history, roll_back_spec
from stream_learner.redis_store.spec_store import read_spec, submit_spec
from stream_learner.spec.difference import find_spec_changes
from stream_learner.spec.model import load_spec
from stream_learner.state.store import Table
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE
from tests.support.waiting import wait_until_drained

BIG = {"name": "big", "when": "amount > 5", "then": "block"}
SPEC = {"unlabelled": "drop", "learners": [ALWAYS_FALSE], "rules": [BIG]}


def get_modes(connection):
    return {rule["name"]: rule.get("mode", "on") for rule in read_spec(connection, "s")[0]["rules"]}


def test_history_has_each_author_and_difference(connection):
    assert submit_spec(connection, "s", SPEC, author="ann").version == 1
    update_rule(connection, "s", "big", {"mode": "shadow"}, author='bo "b" ☃')
    assert submit_spec(connection, "s", SPEC | {"rules": [], "amount": "amount"}).version == 3
    history = msgspec.to_builtins(read_spec_history(connection, "s"))
    assert [(item["version"], item["author"], item["pending"]) for item in history] == [
        (3, None, True),
        (2, 'bo "b" ☃', True),
        (1, "ann", False),
    ]
    assert [[tuple(change.values()) for change in item["difference"]] for item in history] == [
        [("rules.big", "removed", BIG | {"mode": "shadow"}, None), ("amount", "added", None, "amount")],
        [("rules.big.mode", "changed", "on", "shadow")],
        [],
    ]
    assert msgspec.to_builtins(read_spec_history(connection, "s", before=3, limit=1)) == history[1:2]
    assert read_spec_history(connection, "s", before=1) == []
    with pytest.raises(InvalidInput, match="`author` must be"):
        submit_spec(connection, "s", SPEC, author="x" * 201)


def test_reordered_learners_are_a_difference():
    specs = [SPEC | {"learners": [ALWAYS_FALSE, ALWAYS_TRUE][::step]} for step in (1, -1)]
    (change,) = find_spec_changes(*map(load_spec, specs))
    assert (change.path, change.old, change.new) == ("learners", ["false", "true"], ["true", "false"])


def test_one_of_the_changes_that_expect_a_version_succeeds(connection):
    def submit_change(number):
        try:
            return submit_spec(connection, "s", SPEC | {"review": number / 10}, expected_version=1).version
        except VersionConflict:
            return None

    submit_spec(connection, "s", SPEC, expected_version=0)
    with ThreadPoolExecutor(6) as executor:
        assert list(filter(None, executor.map(submit_change, range(1, 7)))) == [2]
    with pytest.raises(VersionConflict, match="at version 2, not 0"):
        submit_spec(connection, "s", SPEC, expected_version=0)


def test_version_is_compared_even_if_the_spec_has_changed_back(connection, monkeypatch):
    def change_twice(*_):
        monkeypatch.undo()
        submit_spec(connection, "s", SPEC | {"review": 0.5})
        roll_back_spec(connection, "s", 1)

    submit_spec(connection, "s", SPEC)
    monkeypatch.setattr(spec_store, "validate_list_references", change_twice)
    with pytest.raises(VersionConflict, match="at version 3, not 1"):
        submit_spec(connection, "s", SPEC | {"review": 0.1}, expected_version=1)


def test_concurrent_edits_of_different_rules_are_all_kept(connection):
    submit_spec(connection, "s", SPEC)
    with ThreadPoolExecutor(6) as executor:
        futures = [executor.submit(add_rule, connection, "s", BIG | {"name": name}) for name in "abcde"]
        futures.append(
            executor.submit(update_rule, connection, "s", "big", {"mode": "shadow"}, base_version=1)
        )
    assert sorted(future.result().version for future in futures) == [2, 3, 4, 5, 6, 7]
    assert get_modes(connection) == dict.fromkeys("abcde", "on") | {"big": "shadow"}


def test_edit_of_a_rule_that_another_person_changed_is_rejected(connection):
    submit_spec(connection, "s", SPEC)
    update_rule(connection, "s", "big", {"when": "amount > 9"}, base_version=1)
    with pytest.raises(VersionConflict, match="'big' has been changed since version 1"):
        update_rule(connection, "s", "big", {"mode": "shadow"}, base_version=1)
    with pytest.raises(VersionConflict):
        retire_rule(connection, "s", "big", base_version=1)
    with pytest.raises(Conflict, match="already a rule named 'big'"):
        add_rule(connection, "s", BIG)
    for changes in ({"name": "other"}, {"mode": "off"}, {"when": "amount >"}):
        with pytest.raises(SpecError):
            update_rule(connection, "s", "big", changes)
    assert retire_rule(connection, "s", "big", base_version=2).removed_rules == ["big"]
    with pytest.raises(VersionConflict, match="has been retired"):
        update_rule(connection, "s", "big", {"mode": "on"}, base_version=2)
    with pytest.raises(NotFound):
        retire_rule(connection, "s", "big")


def test_rollback_restores_the_decisions_as_a_new_version(client, connection, worker):
    submit_spec(connection, "s", SPEC)
    submit_spec(connection, "s", SPEC | {"rules": [], "mature": False})
    assert roll_back_spec(connection, "s", 1, author="ann", expected_version=2).added == ["big"]
    assert client.predict("s", {"amount": 6}, timeout=60)["decision"] == "block"
    wait_until_drained(client, "s")
    (latest,) = read_spec_history(connection, "s", limit=1)
    assert (latest.version, latest.note, latest.pending, latest.events) == (
        3,
        "rollback to version 1",
        False,
        0,
    )
    assert load_spec(latest.spec) == load_spec(SPEC)
    with pytest.raises(NotFound, match="the latest is 3"):
        roll_back_spec(connection, "s", 4)


def test_history_is_bounded_and_starts_from_an_unrecorded_version(connection, redis_client, monkeypatch):
    submit_spec(connection, "s", SPEC)
    redis_client.delete(StreamKeys("s").get_table_key(Table.SUBMITTED_SPECS))
    redis_client.hdel(StreamKeys("s").state, "versions")
    for number in range(1, 25):
        submit_spec(connection, "s", SPEC | {"review": number / 100})
    assert roll_back_spec(connection, "s", 1).version == 26
    monkeypatch.setattr(spec_store, "MAX_HISTORY_BYTES", 0)
    retire_rule(connection, "s", "big")
    assert [item.version for item in read_spec_history(connection, "s", limit=100)] == [*range(27, 7, -1)]
    with pytest.raises(VersionConflict, match="no longer kept"):
        update_rule(connection, "s", "big", {"mode": "on"}, base_version=7)
