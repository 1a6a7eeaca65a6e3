"""Finds the roles of columns in a sample of rows: keys, the amount, dates, locations and matching pairs."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from stream_learner.errors import FeatureError
from stream_learner.experts.grid_inference import ENTITY_NAME, ID_NAME, MAX_CATEGORY_VALUES, SampleSummary
from stream_learner.features.dates import convert_to_timestamp
from stream_learner.features.values import convert_to_category, convert_to_number

type Sample = Sequence[dict[str, Any]]
type Location = tuple[str, str]  # the columns of a latitude and a longitude

MAX_KEYS = 6
MIN_KEY_VALUES = 8  # a column with fewer values, such as a card's brand, is only a category
MAX_COMPARED_COLUMNS, MAX_PAIRS, COMPARED_ROWS = 200, 10, 1000
MIN_KAPPA = 0.4
MIN_PAIR_VALUES = 3  # two boolean columns that agree are only correlated
MAX_AMOUNT_CATEGORIES = 2
MIN_EXPLAINED_VARIANCE = 0.03  # of the logarithm of the amount, by a category that gets a profile
MIN_KEY_REPEATS, MIN_AGREEMENT = 20, 0.98  # for a key to determine another column
MIN_ALIAS_VALUES, MAX_KEYS_PER_ALIAS = 30, 25  # for a column that almost identifies a key
COUNTRY_NAME = re.compile(r"(?i)country")
_DATE_NAME = re.compile(r"(?i)time|date|created|signup|[\W_](at|ts)$")
# A date that is written after the event would reveal its label.
_LATER_DATE_NAME = re.compile(
    r"(?i)updat|modif|clos|resol|settl|report|chargeback|disput|refund|review|label|fraud"
)
_LATITUDE_NAME = re.compile(r"(?:(?<![A-Za-z])(?i:lat)|Lat)(?i:itude)?(?![a-z])")
_POSTAL_CODE_NAME = re.compile(r"(?i)zip|postal|post_?code")
_AMOUNT_NAMES = [
    re.compile(r"(?i)amount|(^|[\W_])amt|amt$|betrag|montant|importe|monto|valor"),
    re.compile(r"(?i)price|total|value|(^|[\W_])(sum|cost)"),
]


def find_keys(sample: Sample, summary: SampleSummary, *, is_partial: bool) -> list[str]:
    """Return the id-like columns whose values repeat. If `is_partial`, an entity's name implies repeats."""
    names = (*summary.values, *summary.thresholds)
    named_like_keys = [name for name in names if ID_NAME.search(name) or ENTITY_NAME.search(name)]
    keys = []
    for name in dict.fromkeys([*summary.id_features, *summary.rare_value_counts, *named_like_keys]):
        counts = _count_values(sample, name)
        has_repeats = counts.total() > len(counts) or (is_partial and ENTITY_NAME.search(name))
        is_fractional = name in summary.thresholds and any("." in text for text in counts)
        if has_repeats and len(counts) >= MIN_KEY_VALUES and not is_fractional:
            keys.append(name)
    return sorted(keys, key=lambda name: not ENTITY_NAME.search(name))[:MAX_KEYS]


def has_frequent_values(sample: Sample, name: str) -> bool:
    """Return whether the values of column `name` that fit in a grid cover most rows."""
    counts = _count_values(sample, name)
    covered_count = sum(count for _, count in counts.most_common(MAX_CATEGORY_VALUES) if count > 1)
    return 2 * covered_count > counts.total()


def find_amount(sample: Sample, numeric_names: Sequence[str]) -> str | None:
    """Return the first column that is named like an amount, or else whose values look monetary."""
    by_name = (name for pattern in _AMOUNT_NAMES for name in numeric_names if pattern.search(name))
    by_values = (name for name in numeric_names if _is_monetary(sample, name))
    return next(itertools.chain(by_name, by_values), None)


def find_dates(sample: Sample, names: Iterable[str]) -> list[str]:
    """Return the columns that hold a date in most rows. Numbers count only under a name like `created_at`."""
    dates = []
    for name in itertools.filterfalse(_LATER_DATE_NAME.search, names):
        values = [x.get(name) for x in sample]
        if not _DATE_NAME.search(name):
            values = [value for value in values if "-" in str(value)]
        if 2 * sum(not math.isnan(convert_to_timestamp(value)) for value in values) > len(sample):
            dates.append(name)
    return dates


def find_locations(sample: Sample, numeric_names: Collection[str]) -> list[Location]:
    """Return the pairs of columns that are named like a latitude and a longitude, and are in degrees."""
    names_by_lowercase, locations = {name.lower(): name for name in numeric_names}, []
    for latitude in filter(_LATITUDE_NAME.search, numeric_names):
        candidates = (
            _LATITUDE_NAME.sub(word, latitude).lower() for word in ("lon", "lng", "long", "longitude")
        )
        longitude = next(filter(None, map(names_by_lowercase.get, candidates)), None)
        if longitude and np.nanmedian(np.abs(_get_numbers(sample, latitude))) <= 90:
            locations.append((latitude, longitude))
    return locations


def find_amount_categories(sample: Sample, categories: Iterable[str], amount: str) -> list[str]:
    """Return the categories that explain most of the amount's variance, such as a merchant category."""
    log_amounts, fractions = np.log1p(np.abs(_get_numbers(sample, amount))), {}
    is_finite = np.isfinite(log_amounts)
    deviations = log_amounts[is_finite] - log_amounts[is_finite].mean()
    for name in categories if deviations.any() else ():
        texts = np.array([convert_to_category(name, x.get(name)) or "" for x in sample])[is_finite]
        _, codes, counts = np.unique(texts, return_inverse=True, return_counts=True)
        explained = (np.bincount(codes, deviations) ** 2 / counts).sum() / (deviations**2).sum()
        fractions[name] = explained - 2 * len(counts) / len(codes)  # less twice what chance explains
    selected = [name for name, fraction in fractions.items() if fraction >= MIN_EXPLAINED_VARIANCE]
    return sorted(selected, key=lambda name: -fractions[name])[:MAX_AMOUNT_CATEGORIES]


def find_key_aliases(sample: Sample, summary: SampleSummary, keys: Sequence[str]) -> dict[str, str]:
    """Return the key that each column almost identifies, such as a cardholder's city in a small portfolio.

    With few positives, trees would memorise the defrauded keys through such a column.
    """
    postal_codes, aliases = filter(_POSTAL_CODE_NAME.search, summary.thresholds), {}
    key_counts = {key: len(_count_values(sample, key)) for key in keys}
    for name in dict.fromkeys([*keys[1:], *postal_codes, *summary.values]):
        if any(pattern.search(name) for pattern in (ID_NAME, ENTITY_NAME, COUNTRY_NAME)):
            continue
        value_count = len(_count_values(sample, name))
        for key in itertools.takewhile(name.__ne__, keys) if value_count >= MIN_ALIAS_VALUES else ():
            has_many_values = MAX_KEYS_PER_ALIAS * value_count >= key_counts[key]
            if name not in aliases and has_many_values and is_determined_by(sample, name, key):
                aliases[name] = key
    return aliases


def is_determined_by(sample: Sample, name: str, key: str) -> bool:
    """Return whether the sample shows that column `name` is constant for each value of column `key`."""
    first_values: dict[str, Any] = {}
    agreements = []
    for x in sample:
        if (key_value := convert_to_category(key, x.get(key))) is None:
            continue
        if key_value in first_values:
            agreements.append(first_values[key_value] == x.get(name))
        else:
            first_values[key_value] = x.get(name)
    return len(agreements) >= MIN_KEY_REPEATS and sum(agreements) >= MIN_AGREEMENT * len(agreements)


def find_matching_pairs(sample: Sample, names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the pairs of columns that are often equal, such as two countries, by descending agreement.

    >>> trips = [{"home": n % 7, "seat": n % 5, "shop": n % 7 if n % 10 else 0} for n in range(100)]
    >>> find_matching_pairs(trips, ["home", "seat", "shop"])
    [('home', 'shop')]
    """
    rows, columns = sample[:: max(1, len(sample) // COMPARED_ROWS)], {}
    codes: dict[str | None, int] = {None: 0}
    for name in names[:MAX_COMPARED_COLUMNS]:
        column = [codes.setdefault(convert_to_category(name, x.get(name)), len(codes)) for x in rows]
        if len(set(column) - {0}) >= MIN_PAIR_VALUES:
            columns[name] = np.array(column)
    candidates = itertools.combinations(columns, 2)
    kappas = {(left, right): _compute_kappa(columns[left], columns[right]) for left, right in candidates}
    pairs = [pair for pair, kappa in kappas.items() if kappa >= MIN_KAPPA]
    return sorted(pairs, key=lambda pair: -kappas[pair])[:MAX_PAIRS]


def _count_values(sample: Sample, name: str) -> Counter[str]:
    return Counter(filter(None, (convert_to_category(name, x.get(name)) for x in sample)))


def _get_numbers(sample: Sample, name: str) -> np.ndarray:
    return np.array([convert_to_number(name, x.get(name)) for x in sample])


def _is_monetary(sample: Sample, name: str) -> bool:
    """Return whether the values of column `name` have two decimals, are non-negative and are skewed."""
    try:
        values = _get_numbers(sample, name)
    except FeatureError:
        return False
    values = values[np.isfinite(values)]
    has_cents = np.allclose(values, values.round(2), rtol=1e-7, atol=0) and (values % 1).any()
    return bool(has_cents and values.min() >= 0 and values.mean() > 1.1 * np.median(values))


def _compute_kappa(left: np.ndarray, right: np.ndarray) -> float:
    """Return Cohen's kappa of two columns of codes (0 is missing), or 0 if it cannot reach MIN_KAPPA."""
    both_present = (left > 0) & (right > 0)
    left, right = left[both_present], right[both_present]
    if len(left) < 20 or (observed := (left == right).mean()) < MIN_KAPPA:
        return 0.0
    expected = np.bincount(left, minlength=right.max() + 1)[right].sum() / len(left) ** 2
    return float((observed - expected) / (1 - expected)) if expected < 1 else 0.0
