"""The difference between two specs, as a list of changed keys."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from stream_learner.spec.model import Spec

_NAMED_SECTIONS = ("learners", "profiles", "rules")


class SpecChange(msgspec.Struct):
    """`path` joins keys with dots. A learner, a profile or a rule is under its name."""

    path: str
    change: Literal["added", "removed", "changed"]
    old: Any = None
    new: Any = None


def find_spec_changes(old: Spec, new: Spec) -> list[SpecChange]:
    """Compare two specs with their defaults. A section whose items are reordered has their names."""
    old_document, new_document, reorderings = msgspec.to_builtins(old), msgspec.to_builtins(new), []
    for section in _NAMED_SECTIONS:
        for document in (old_document, new_document):
            document[section] = {item["name"]: item for item in document[section]}
        old_names, new_names = list(old_document[section]), list(new_document[section])
        common_names = old_document[section].keys() & new_document[section].keys()
        if [*filter(common_names.__contains__, old_names)] != [*filter(common_names.__contains__, new_names)]:
            reorderings.append(SpecChange(section, "changed", old_names, new_names))
    return [*_compare_tables(old_document, new_document, ""), *reorderings]


def _compare_tables(old: dict[str, Any], new: dict[str, Any], prefix: str) -> Iterator[SpecChange]:
    for key in old | new:
        path, old_value, new_value = f"{prefix}{key}", old.get(key), new.get(key)
        if isinstance(old_value, dict) and isinstance(new_value, dict):
            yield from _compare_tables(old_value, new_value, f"{path}.")
        elif old_value is None and new_value is not None:
            yield SpecChange(path, "added", new=new_value)
        elif old_value != new_value:
            yield SpecChange(path, "removed" if new_value is None else "changed", old_value, new_value)
