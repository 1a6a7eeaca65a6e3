"""Profiles: features computed from the earlier events of the same card, merchant or other key."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import xxhash

from stream_learner.durations import DEFAULT_HALF_LIVES, parse_duration_ms
from stream_learner.errors import InvalidInput
from stream_learner.features.aggregates import sums
from stream_learner.features.aggregates.distinct_values import DISTINCT_VALUES
from stream_learner.features.aggregates.kernel import BLOCK_PLAN, ProfilePlan
from stream_learner.features.aggregates.number_history import NUMBER_HISTORY
from stream_learner.features.profile_layouts import Block, Layout
from stream_learner.features.values import FeatureName
from stream_learner.migrations.profiles import upgrade_profile_state
from stream_learner.migrations.versions import FORMAT_VERSION

IDLE_HALF_LIVES = 10  # after this many, a key's sums have decayed to about 0.001 of their value
_PICKLED_PARAMETERS = (
    "name",
    "by",
    "numbers",
    "half_lives",
    "idle_timeout_ms",
    "distinct",
    "location",
    "features",
    "digits",
)


class Profile:
    """The definition of a profile. It holds no key's state: a ProfileUpdater loads those that it needs.

    An idle key expires after `IDLE_HALF_LIVES` of the longest half-life, or `idle_timeout_ms` if longer.
    `features` selects from `available_features`, which have no prefix. None selects the standard ones.
    `digits` rounds the features to that many significant digits, except those that copy an earlier input.
    """

    def __init__(
        self,
        name: str,
        by: Iterable[str],
        numbers: Iterable[str] = (),
        half_lives: Iterable[str] = DEFAULT_HALF_LIVES,
        idle_timeout_ms: float = 0,
        distinct: Iterable[str] = (),
        location: Iterable[str] = (),
        features: Iterable[str] | None = None,
        digits: int | None = None,
    ) -> None:
        if digits not in (None, *range(1, 16)):
            raise InvalidInput(f"`digits` must be an integer from 1 to 15, got {digits!r}")
        self.digits = digits
        self.name, self.by, self.numbers = name, _validate_list("by", by), _validate_list("numbers", numbers)
        self.half_lives = _validate_list("half_lives", half_lives)
        self.distinct, self.location = (
            _validate_list("distinct", distinct),
            _validate_list("location", location),
        )
        self.numeric_inputs = list(dict.fromkeys([*self.numbers, *self.location]))
        self.category_inputs = [*self.by, *self.distinct]
        self._half_lives_ms = np.array(list(map(parse_duration_ms, self.half_lives)), float)
        self._validate_inputs()
        self._idle_timeout_ms = float(max(idle_timeout_ms, IDLE_HALF_LIVES * self._half_lives_ms.max()))
        self.key_prefix = xxhash.xxh32_hexdigest(msgspec.json.encode([name, self.by]))
        self._sum_features = sums.list_feature_names(self.numbers, self.half_lives)
        longest = self.half_lives[self._half_lives_ms.argmax()]
        self._trends = {  # the numerator and the denominator of each
            f"{number}_trend_{half_life}": (f"{number}_mean_{half_life}", f"{number}_mean_{longest}")
            for number in self.numbers
            for half_life in self.half_lives
            if half_life != longest
        }
        blocks = [Block("history", (number,)) for number in self.numbers]
        blocks += [Block("location", tuple(self.location))] if self.location else []
        blocks += [
            Block("distinct", (column,)) for column in self.distinct
        ]  # last: their zeros are not stored
        self._block_features = {block: block.list_features(self.half_lives) for block in blocks}
        self.available_features = [
            *self._sum_features,
            *self._trends,
            *itertools.chain(*self._block_features.values()),
        ]
        self.select_features(self._list_standard_features() if features is None else features)

    def select_features(self, features: Iterable[str]) -> None:
        """Set `features`, and a layout with only the blocks that they need."""
        self.features = _validate_list("features", features)
        if unknown := set(self.features).difference(self.available_features):
            raise InvalidInput(
                f"`features` lists {min(unknown)!r}, which is not computed from `numbers` {self.numbers}, "
                f"`half_lives` {self.half_lives}, `distinct` {self.distinct} or `location` {self.location}"
            )
        self.feature_names = [f"{self.name}.{suffix}" for suffix in self.features]
        blocks = (block for block, names in self._block_features.items() if set(names) & set(self.features))
        self.layout = Layout(self.numbers, list(map(int, self._half_lives_ms)), tuple(blocks))
        self.tag = self.layout.tag

    def _list_standard_features(self) -> list[str]:
        """A profile with neither `distinct` nor `location` has only the sums, as stored specs expect."""
        features = list(self._sum_features)
        if self.distinct or self.location:
            for block, names in self._block_features.items():
                features += [f"{block.inputs[0]}_previous"] if block.type is NUMBER_HISTORY else names
        return features

    def _validate_inputs(self) -> None:
        if not self.by:
            raise InvalidInput("`by` must name at least one column, got []")
        if not (self.half_lives and self._half_lives_ms.all()):
            raise InvalidInput(
                f"`half_lives` must be one or more durations of at least 1ms, got {self.half_lives}"
            )
        if len(self.location) not in (0, 2):
            raise InvalidInput(f"`location` must name a latitude and a longitude, got {self.location}")
        for left, right in [
            ("by", "distinct"),
            *itertools.product(("by", "distinct"), ("numbers", "location")),
        ]:
            if overlap := set(getattr(self, left)) & set(getattr(self, right)):
                raise InvalidInput(f"{min(overlap)!r} cannot be in both `{left}` and `{right}`")

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "name": self.name,
            "by": self.by,
            "numbers": self.numbers,
            "half_lives": self.half_lives,
            "idle_timeout_ms": self._idle_timeout_ms,
            "distinct": self.distinct,
            "location": self.location,
            "features": self.features,
        } | ({"digits": self.digits} if self.digits else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_profile_state(state)
        Profile.__init__(self, **{key: state[key] for key in _PICKLED_PARAMETERS if key in state})

    def build_plan(
        self, input_names: Sequence[FeatureName], output_names: Sequence[FeatureName]
    ) -> ProfilePlan:
        """Return the kernel's plan for an input and an output matrix that have these columns."""
        feature_names, blocks, category_count = list(self._sum_features), [], 0
        for block, span in self.layout.get_block_spans().items():
            if block.type is DISTINCT_VALUES:
                inputs = [category_count := category_count + 1]
            else:
                inputs = list(map(input_names.index, block.inputs))
            blocks.append((block.type.code, inputs[0], inputs[-1], span.start, len(feature_names)))
            feature_names += self._block_features[block]
        indices: dict[str | None, int] = {None: -1} | {
            name: index for index, name in enumerate(feature_names)
        }
        selections = [
            (
                output_names.index(name),
                *map(indices.get, self._trends.get(suffix, (suffix, None))),
                0 if suffix.endswith(("_previous", "_previous_2")) else self.digits or 0,
            )
            for name, suffix in zip(self.feature_names, self.features, strict=True)
        ]
        return ProfilePlan(
            tag=float(self.tag),
            half_lives=self._half_lives_ms,
            idle_timeout_ms=self._idle_timeout_ms,
            number_columns=np.array(list(map(input_names.index, self.numbers)), np.int64),
            blocks=np.array(blocks, BLOCK_PLAN),
            selections=np.array(selections, np.int64).reshape(-1, 4),
            values=np.empty(len(self.numbers)),
            features=np.empty(len(feature_names)),
        )


def _validate_list(parameter: str, values: Iterable[str]) -> list[str]:
    items = list(values)
    if isinstance(values, str) or len(set(items)) < len(items):
        raise InvalidInput(f"`{parameter}` must be a list with no repeats, got {values!r}")
    return items
