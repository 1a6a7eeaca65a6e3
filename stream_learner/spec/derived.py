"""The features that a stream adds to its events, from the spec's profiles, distances and the event times."""

import difflib
import re
from collections.abc import Collection, Mapping

import msgspec

from stream_learner.errors import InvalidInput
from stream_learner.experts.grid import Grid
from stream_learner.features.dates import get_date_source
from stream_learner.features.profiles import Profile
from stream_learner.features.time_features import TIME_FEATURES
from stream_learner.features.values import FeatureName, FeatureType
from stream_learner.spec.model import ProfileSpec, Spec, prefix_errors

_STATISTIC = r"(count|positives|positive_rate|.+_(mean|ratio|distinct|trend|peak))"
_WITH_DURATION = re.compile(rf"(?i){_STATISTIC}_?[0-9].*")
_WITH_ANY_SUFFIX = re.compile(
    rf"(?i){_STATISTIC}(_.*)?|.+_([0-9.]+(ms|s|m|h|d|w)|is_new|previous|zscore)|distance_km|speed_kmh"
)
_MISSPELLING_SIMILARITY = 0.85


class DerivedFeatures:
    """`feature_names` lists the derived features, but not ages, which an event may also send itself."""

    def __init__(self, spec: Spec, grid: Grid) -> None:
        self.profiles = [_build_profile(entry, grid, spec.label_window_ms) for entry in spec.profiles]
        self.distances = spec.distances
        self.date_names: dict[FeatureName, str] = {}  # by the name of the age
        self.key_names = list(dict.fromkeys(name for profile in self.profiles for name in profile.by))
        self.category_inputs = list(
            dict.fromkeys(name for profile in self.profiles for name in profile.category_inputs)
        )
        self.numeric_inputs = list(
            dict.fromkeys(name for profile in self.profiles for name in profile.numeric_inputs)
        )
        self._coordinates = [name for names in spec.distances.values() for name in names]
        self._declared_names = grid.feature_types.keys()
        self._time_features = [name for name in TIME_FEATURES if name not in grid.values]
        self.feature_names = [name for profile in self.profiles for name in profile.feature_names]
        self.feature_names += self._time_features if self.profiles else []
        if names := self.distances.keys() & {*self.feature_names, *TIME_FEATURES}:
            raise InvalidInput(f"the distance {min(names)!r} has the name of another derived feature")
        self.feature_names += self.distances
        readers = {
            profile.name: [*profile.category_inputs, *profile.numeric_inputs] for profile in self.profiles
        }
        for reader, inputs in [*readers.items(), *self.distances.items()]:
            if names := set(self.feature_names).intersection(inputs):
                raise InvalidInput(f"{reader!r} cannot read {min(names)!r}, which is a derived feature")

    def resolve_references(self, used_types: Mapping[FeatureName, FeatureType]) -> None:
        """Add the time features, optional profile features and ages that are in `used_types`."""
        other_names = used_types.keys() - {*self.feature_names, *self.numeric_inputs}
        self.feature_names += [name for name in self._time_features if name in other_names]
        numbers = {name for name in other_names if used_types[name] == "number"}
        for profile in self.profiles:
            if added := [
                suffix for suffix in profile.available_features if f"{profile.name}.{suffix}" in numbers
            ]:
                profile.select_features([*profile.features, *added])
                self.feature_names += profile.feature_names[-len(added) :]
        self.date_names = {
            name: date for name in used_types if name in numbers and (date := get_date_source(name))
        }

    def validate_references(self, used_names: Collection[FeatureName]) -> None:
        """Reject a name that resembles a feature of a profile, if that profile does not compute it.

        Other names with a profile's prefix, such as `card.country`, are nested input features.
        """
        known_names = {*self.feature_names, *self.build_type_grid().feature_types}
        for profile in self.profiles:
            prefix = f"{profile.name}."
            suffixes = profile.available_features
            for name in used_names:
                if name in known_names or not str(name).startswith(prefix):
                    continue
                suffix = name.removeprefix(prefix)
                similar = difflib.get_close_matches(suffix.lower(), suffixes, 1, _MISSPELLING_SIMILARITY)
                is_suspect = name not in self._declared_names and (
                    similar or _WITH_ANY_SUFFIX.fullmatch(suffix)
                )
                if is_suspect or _WITH_DURATION.fullmatch(suffix):
                    raise InvalidInput(
                        f"{profile.name!r} has no feature {name!r}: its `numbers` are {profile.numbers}, "
                        f"its `half_lives` are {profile.half_lives}, its `distinct` is {profile.distinct} "
                        f"and its `location` is {profile.location}"
                        + "".join(f". The closest feature is {prefix + match!r}" for match in similar)
                    )

    def build_type_grid(self) -> Grid:
        """Return a grid with no tests, which declares the types of the derived features and their inputs."""
        numbers = [*self.numeric_inputs, *self._coordinates, *self.feature_names]
        return Grid(dict.fromkeys(numbers, ()), dict.fromkeys(self.category_inputs, ()))

    def extend_grid(self, grid: Grid) -> Grid:
        """Return `grid` with every derived feature added, as the input of `boosted` and `linear`."""
        added_features = {name: () for name in self.feature_names if name not in grid.cuts}
        return Grid(grid.cuts | added_features, grid.values)


def _build_profile(entry: ProfileSpec, grid: Grid, idle_timeout_ms: int) -> Profile:
    with prefix_errors(repr(entry.name)):
        profile = Profile(**msgspec.structs.asdict(entry), idle_timeout_ms=idle_timeout_ms)
        if numeric_keys := [name for name in profile.category_inputs if name in grid.cuts]:
            raise InvalidInput(f"the key {numeric_keys[0]!r} is a category, so it cannot have cuts")
    return profile
