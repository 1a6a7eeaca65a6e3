"""Edits one decision rule of the latest spec, and keeps every other change, even a concurrent one."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from stream_learner.errors import Conflict, NotFound, SpecError, VersionConflict
from stream_learner.messages.outputs import Document
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.spec_history import read_spec_version
from stream_learner.redis_store.spec_store import read_spec, submit_spec
from stream_learner.spec.model import RuleSpec
from stream_learner.spec.plan import Plan

_EDITABLE_KEYS = {"when", "then", "mode"}


def add_rule(
    connection: RedisConnection, stream_name: str, rule: Mapping[str, Any], *, author: str | None = None
) -> Plan:
    """Append `rule`. Raise Conflict if a different rule has its name."""
    new_rule = _convert_rule(rule)

    def append_rule(old_rule: RuleSpec | None) -> RuleSpec:
        if old_rule not in (None, new_rule):
            raise Conflict(
                f"there is already a rule named {new_rule.name!r}: edit it, or choose another name"
            )
        return new_rule

    return _edit_rule(connection, stream_name, new_rule.name, append_rule, None, author)


def update_rule(
    connection: RedisConnection,
    stream_name: str,
    rule_name: str,
    changes: Mapping[str, Any],
    *,
    base_version: int | None = None,
    author: str | None = None,
) -> Plan:
    """Set a rule's `when`, `then` or `mode`. Raise VersionConflict if it differs from `base_version`."""
    if unknown_keys := changes.keys() - _EDITABLE_KEYS:
        raise SpecError(f"only `when`, `then` and `mode` can be changed, got {min(unknown_keys)[:80]!r}")

    def apply_changes(old_rule: RuleSpec | None) -> RuleSpec:
        return _convert_rule({**msgspec.structs.asdict(_require_rule(old_rule, rule_name)), **changes})

    return _edit_rule(connection, stream_name, rule_name, apply_changes, base_version, author)


def retire_rule(
    connection: RedisConnection,
    stream_name: str,
    rule_name: str,
    *,
    base_version: int | None = None,
    author: str | None = None,
) -> Plan:
    """Remove a rule. Raise VersionConflict if it differs from `base_version`."""

    def remove_rule(old_rule: RuleSpec | None) -> None:
        _require_rule(old_rule, rule_name)

    return _edit_rule(connection, stream_name, rule_name, remove_rule, base_version, author)


def _edit_rule(
    connection: RedisConnection,
    stream_name: str,
    rule_name: str,
    edit: Callable[[RuleSpec | None], RuleSpec | None],
    base_version: int | None,
    author: str | None,
) -> Plan:
    """`edit` maps the current rule to the new one. None stands for no rule."""
    base_document = None
    if base_version is not None:
        try:
            base_document = read_spec_version(connection, stream_name, base_version)
        except NotFound as error:
            read_spec(connection, stream_name)  # raises if the stream is missing
            raise VersionConflict(f"{error}. Read the rule again") from None
    while True:
        document, version = read_spec(connection, stream_name)
        old_rule = _find_rule(document, rule_name)
        if base_document and old_rule != _find_rule(base_document, rule_name):
            raise VersionConflict(
                f"rule {rule_name!r} has been {'changed' if old_rule else 'retired'} since version "
                f"{base_version}: read version {version}, and repeat the edit"
            )
        rules = {rule["name"]: rule for rule in document.get("rules", ())}
        rules[rule_name] = msgspec.to_builtins(edit(old_rule))
        document["rules"] = list(filter(None, rules.values()))
        with contextlib.suppress(VersionConflict):
            return submit_spec(connection, stream_name, document, author=author, expected_version=version)


def _find_rule(document: Document, rule_name: str) -> RuleSpec | None:
    return next(
        (_convert_rule(rule) for rule in document.get("rules", ()) if rule["name"] == rule_name), None
    )


def _require_rule(rule: RuleSpec | None, rule_name: str) -> RuleSpec:
    if rule is None:
        raise NotFound(f"there is no rule named {rule_name[:80]!r}")
    return rule


def _convert_rule(rule: Mapping[str, Any]) -> RuleSpec:
    try:
        return msgspec.convert(rule, RuleSpec)
    except msgspec.ValidationError as error:
        raise SpecError(f"invalid rule: {error}") from None
