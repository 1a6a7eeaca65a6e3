"""Chooses the default spec's derived features: profiles, distances and the ages of dates."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any

from stream_learner.durations import DEFAULT_HALF_LIVES
from stream_learner.features.aggregates.sums import list_feature_names
from stream_learner.features.dates import AGE_SUFFIX
from stream_learner.spec import inference

MAX_DISTINCT_KEYS = 2  # for each profile
PROFILE_DIGITS = 6  # the most that Redis stores in three bytes
MAX_DISTANCES = 3
_PAYEE_NAME = re.compile(r"(?i)merch|terminal|shop|store")

# Thresholds of derived features, most useful first. They mean the same on any data, so they need no sample.
# Only the features that suit rules have thresholds: `boosted` and `linear` read the others too.
type Thresholds = dict[str, list[float]]
_DAY_SECONDS = 86_400
_TIME_THRESHOLDS: Thresholds = {"time.hour": [5, 21, 11, 17], "time.weekday": [4]}
_AGE_THRESHOLDS: list[float] = [_DAY_SECONDS, 600, 30 * _DAY_SECONDS, 365 * _DAY_SECONDS]
_DISTANCE_THRESHOLDS: list[float] = [500, 50, 2000]
_THRESHOLDS_BY_SUFFIX: Thresholds = {
    "_ratio_30d": [3, 5, 2, 10, 0.1],
    ".count_1h": [2, 0.5, 5, 20],
    ".count_1d": [5, 2, 20, 100],
    ".since_last": [60, 3600, _DAY_SECONDS],
    ".positive_rate_7d": [0.5, 0.1, 0.9],
    ".since_positive": [10 * _DAY_SECONDS, _DAY_SECONDS, 30 * _DAY_SECONDS],
    ".streak": [0, 1, 4],
    "_distinct_1d": [2, 10],
    "_is_new": [0],
    ".speed_kmh": [1000],
}
_OMITTED_SUMS = ("positives_1h", "positives_1d")  # these have decayed to almost 0 when a late label arrives
_NUMBER_FEATURES = ("previous", "previous_2", "log_ratio", "zscore", "peak_7d", "trend_1d")
_DISTINCT_FEATURES = ("distinct_1d", "distinct_30d", "is_new")


def build_profiles(
    sample: inference.Sample,
    keys: Sequence[str],
    amount: str | None,
    categories: Collection[str],
    locations: Sequence[inference.Location],
) -> list[dict[str, Any]]:
    """Return a profile for each of `keys`, and for those `categories` on which the amount depends."""
    profiles = []
    for key in keys:
        distinct = [name for name in keys if name != key][:MAX_DISTINCT_KEYS]
        countries = [name for name in categories if inference.COUNTRY_NAME.search(name)]
        distinct += [name for name in countries if not inference.is_determined_by(sample, name, key)][:1]
        profiles.append(_build_key_profile(key, amount, distinct, _select_location(sample, key, locations)))
    if amount is not None:
        # A category's counts and ages mostly grow with time, so trees would learn the date from them.
        features = [f"{amount}_ratio_30d", f"{amount}_zscore"]
        profiles += [
            {"by": [name], "numbers": [amount], "half_lives": ["30d"], "features": features}
            for name in inference.find_amount_categories(sample, categories, amount)
        ]
    names = _make_profile_names([profile["by"][0] for profile in profiles])
    return [
        {"name": name} | profile | {"digits": PROFILE_DIGITS}
        for name, profile in zip(names, profiles, strict=True)
    ]


def build_distances(locations: Sequence[inference.Location]) -> dict[str, list[str]]:
    pairs = itertools.islice(itertools.combinations(locations, 2), MAX_DISTANCES)
    return {f"{start[0]}_to_{end[0]}_km": [*start, *end] for start, end in pairs}


def list_thresholds(
    profiles: list[dict[str, Any]], distances: Collection[str], dates: Collection[str], has_timestamps: bool
) -> Thresholds:
    names = [f"{profile['name']}.{suffix}" for profile in profiles for suffix in profile["features"]]
    thresholds = {
        name: values
        for name in names
        for suffix, values in _THRESHOLDS_BY_SUFFIX.items()
        if name.endswith(suffix)
    }
    thresholds |= dict.fromkeys(distances, _DISTANCE_THRESHOLDS)
    thresholds |= {name + AGE_SUFFIX: _AGE_THRESHOLDS for name in dates}
    return thresholds | (_TIME_THRESHOLDS if has_timestamps else {})


def _build_key_profile(
    key: str, amount: str | None, distinct: list[str], location: list[str]
) -> dict[str, Any]:
    numbers, half_lives = [] if amount is None else [amount], list(DEFAULT_HALF_LIVES)
    features = [name for name in list_feature_names(numbers, half_lives) if name not in _OMITTED_SUMS]
    features += [f"{number}_{name}" for number in numbers for name in _NUMBER_FEATURES]
    features += [f"{column}_{name}" for column in distinct for name in _DISTINCT_FEATURES]
    features += ["distance_km", "speed_kmh"] if location else []
    optional_keys = {"distinct": distinct, "location": location, "features": features}
    profile = {"by": [key], "numbers": numbers, "half_lives": half_lives}
    return profile | {name: value for name, value in optional_keys.items() if value}


def _select_location(
    sample: inference.Sample, key: str, locations: Sequence[inference.Location]
) -> list[str]:
    """Return a location that changes between the events of `key`, or [] if the key is a payee."""
    if _PAYEE_NAME.search(key):
        return []
    varying = [pair for pair in locations if not inference.is_determined_by(sample, pair[0], key)]
    return list(min(varying, key=lambda pair: not _PAYEE_NAME.search(pair[0]), default=()))


def _make_profile_names(keys: list[str]) -> list[str]:
    names = ["time"]  # the time features use this prefix
    for key in keys:
        stem = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?i:[\W_]id)$|(?<=[a-z])I[Dd]$", "", key).lower())
        stem = stem.strip("_")[:40]
        stem = stem if stem[:1].isalpha() else f"key{stem}"
        names.append(stem if stem not in names else f"{stem}_{len(names)}")
    return names[1:]
