"""The methods of `Client` that change a stream's spec, and read its versions."""

from collections.abc import Mapping
from typing import Any

import msgspec

from stream_learner.client.base import ClientBase
from stream_learner.messages.outputs import Document
from stream_learner.redis_store import rule_edits
from stream_learner.redis_store.spec_history import read_spec_history, roll_back_spec
from stream_learner.redis_store.spec_store import StreamTables, read_spec, submit_spec
from stream_learner.spec.model import SpecSource
from stream_learner.spec.plan import Plan
lazy from stream_learner.pipeline.rule_evaluation import RuleEvaluator


class SpecMethods(ClientBase):
    def put_spec(self, name: str, spec: SpecSource, *, restart: bool = False, force: bool = False) -> bool:
        """Create or change a stream from a mapping or the path of a TOML file. Return True if it is new."""
        return bool(self.apply(name, spec, restart=restart, force=force)["created"])

    def apply(
        self,
        name: str,
        spec: SpecSource,
        *,
        restart: bool = False,
        force: bool = False,
        dry_run: bool = False,
        author: str | None = None,
        expected_version: int | None = None,
    ) -> Document:
        """Like `put_spec`, but return the plan.

        Raise Conflict if the change resets a learner without `restart`, or ends windows without `force`.
        Raise VersionConflict if the latest version is not `expected_version`, which is 0 for a new stream.
        """
        options: dict[str, Any] = {"restart": restart, "force": force, "dry_run": dry_run, "author": author}
        return _convert_plan(
            submit_spec(self._connection, name, spec, expected_version=expected_version, **options)
        )

    def rollback_spec(
        self,
        name: str,
        version: int,
        *,
        restart: bool = False,
        force: bool = False,
        dry_run: bool = False,
        author: str | None = None,
        expected_version: int | None = None,
    ) -> Document:
        """Like `apply`, with the spec of an earlier `version`. The result is a new version."""
        options: dict[str, Any] = {"restart": restart, "force": force, "dry_run": dry_run, "author": author}
        return _convert_plan(
            roll_back_spec(self._connection, name, version, expected_version=expected_version, **options)
        )

    def get_versioned_spec(self, name: str) -> tuple[Document, int]:
        """Return the latest spec and its version, to edit and pass to `apply` as `expected_version`."""
        return read_spec(self._connection, name)

    def specs(self, name: str, *, before: int | None = None, limit: int = 20) -> list[Document]:
        """Return the versions below `before`, newest first, each with its `author` and `difference`."""
        versions: list[Document] = msgspec.to_builtins(
            read_spec_history(self._connection, name, before=before, limit=limit)
        )
        return versions

    def check_rule(self, name: str, when: str) -> Document:
        """Raise RuleError unless `when` is a valid decision rule of the stream. Nothing is changed.

        `unrecorded_features` lists the profile features that it reads, and that past events lack.
        """
        tables = StreamTables(self._connection, name)
        evaluator = RuleEvaluator(when, tables, tables.get_time_ms())
        return {"unrecorded_features": evaluator.unrecorded_features}

    def add_rule(self, name: str, rule: Mapping[str, Any], *, author: str | None = None) -> Document:
        """Append a decision rule to the latest spec, and return the plan."""
        return _convert_plan(rule_edits.add_rule(self._connection, name, rule, author=author))

    def update_rule(
        self,
        name: str,
        rule_name: str,
        changes: Mapping[str, Any],
        *,
        base_version: int | None = None,
        author: str | None = None,
    ) -> Document:
        """Set a rule's `when`, `then` or `mode`. Raise VersionConflict if it changed after `base_version`."""
        return _convert_plan(
            rule_edits.update_rule(
                self._connection, name, rule_name, changes, base_version=base_version, author=author
            )
        )

    def retire_rule(
        self, name: str, rule_name: str, *, base_version: int | None = None, author: str | None = None
    ) -> Document:
        """Remove a rule. Raise VersionConflict if it changed after `base_version`."""
        return _convert_plan(
            rule_edits.retire_rule(
                self._connection, name, rule_name, base_version=base_version, author=author
            )
        )


def _convert_plan(plan: Plan) -> Document:
    document: Document = msgspec.to_builtins(plan)
    return document
