"""The user's description of the input data, and what a spec requires of it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_learner.errors import FileError


@dataclass(frozen=True)
class DataOptions:
    """Each field is the command-line flag of the same name, as documented in docs/files.md."""

    label: str | None = None
    labels: Any = None
    positive: Any = None
    negative: Sequence[Any] = ()
    id: str | None = None
    time: str | None = None
    label_time: str | None = None
    ignore: Sequence[str] = ()
    category: Sequence[str] = ()
    number: Sequence[str] = ()
    key: Sequence[str] = ()
    unlabelled: str | None = None
    settle: str | None = None
    decimal: str | None = None
    time_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    no_header: bool = False
    false_negative_cost: str | float | None = None
    false_positive_cost: str | float | None = None

    def __post_init__(self) -> None:
        for name in ("negative", "ignore", "category", "number", "key"):  # these also accept a single value
            value = getattr(self, name)
            if isinstance(value, str) or not isinstance(value, Collection):
                value = () if value is None else (value,)
            object.__setattr__(self, name, tuple(value))
        if self.decimal not in (None, "point", "comma"):
            raise FileError(f"--decimal must be 'point' or 'comma', got {self.decimal!r}")
        if self.unlabelled not in (None, "drop", "negative"):
            raise FileError(f"--unlabelled must be 'drop' or 'negative', got {self.unlabelled!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise FileError(f"--encoding {self.encoding!r} is an unknown encoding") from None
        if conflicts := {*self.category, *self.key} & {*self.number}:
            raise FileError(f"column {min(conflicts)!r} is passed to both --number and --category or --key")
        if self.labels is not None and self.id is None:
            raise FileError("--labels requires --id, the column that joins a label to its event")

    @property
    def reserved_columns(self) -> dict[str, str]:
        """The name of each column that is not a feature, by role."""
        names = {role: getattr(self, role) for role in ("label", "id", "time", "label_time")}
        return {role: name for role, name in names.items() if name is not None}

    @property
    def costs(self) -> dict[str, Any]:
        costs = {"false_negative": self.false_negative_cost, "false_positive": self.false_positive_cost}
        return {key: cost for key, cost in costs.items() if cost is not None}

    @property
    def flags_by_column(self) -> dict[str, str]:
        list_flags = ("ignore", "category", "number", "key")
        flags = {name: f"--{flag}" for flag in list_flags for name in getattr(self, flag)}
        return flags | {name: f"--{role.replace('_', '-')}" for role, name in self.reserved_columns.items()}


@dataclass(frozen=True)
class RequiredColumns:
    """The features that a spec reads, and the columns that must not be features."""

    feature_types: Mapping[str, str] = field(default_factory=dict)
    date_names: Mapping[str, str] = field(default_factory=dict)  # the feature computed from each
    profile_keys: Collection[str] = ()
    find_exclusion: Callable[[str], str | None] = lambda name: None  # why a column must not be a feature
