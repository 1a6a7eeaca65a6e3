"""Builds the default spec from a sample of rows."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

from stream_learner.advisers.feature_encoding import format_pair_rule
from stream_learner.errors import InvalidInput
from stream_learner.experts.grid import DEFAULT_RULE_COUNT, Grid
from stream_learner.experts.grid_inference import SampleSummary, select_paired_tests, summarize_sample
from stream_learner.spec import default_features, inference

SAMPLE_ROWS = 5000
RULE_COUNT_WITH_ADVISERS = 3000  # trees also find pairs of tests, so more rules would only cost time
HEAD_START = 0.7  # the initial weight of `boosted` in a vote: delayed labels are slow to show that it is best
# With profiles or chargebacks, labels tend to arrive days late, so a small lead is already outdated. Another
# learner then needs a lead of about 80 mistakes to outvote `boosted`, instead of 4. The margin comes from the
# head start and not from a beta near 1, which would keep the vote split, and so add dissent to the bound.
DELAYED_LABEL_HEAD_START, DELAYED_LABEL_BETA = 0.999, 0.9
DELAYED_LABEL_BETA_WITH_COSTS = 0.95  # a few large amounts can make a lead, so it must be twice as long


def build_default_spec(
    sample: inference.Sample,
    *,
    unlabelled: str,
    settle: str | None = None,
    categories: Collection[str] = (),
    keys: Collection[str] = (),
    has_timestamps: bool = False,
    rules_only: bool = False,
    costs: Mapping[str, Any] | None = None,
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return a spec document for data like `sample`, and the reason for each exclusion from it.

    `sample` is up to `SAMPLE_ROWS` rows of features, in order, from across the data. `keys` are the columns
    that get a profile. If `keys` is empty and `has_timestamps` is true, they are inferred from `sample`.
    """
    summary = summarize_sample(sample, categories)
    columns = list(dict.fromkeys(name for x in sample for name in x))
    if unknown_keys := [key for key in keys if key not in columns]:
        raise InvalidInput(f"the key {unknown_keys[0]!r} is not one of the features")
    dates = (
        inference.find_dates(sample, [name for name in columns if name not in (*keys, *categories)])
        if has_timestamps
        else []
    )
    _exclude_columns(summary, dict.fromkeys(dates, "only its age is used"))
    candidate_keys = list(keys) or inference.find_keys(sample, summary, is_partial=len(sample) >= SAMPLE_ROWS)
    aliases = (
        inference.find_key_aliases(sample, summary, candidate_keys) if has_timestamps and not keys else {}
    )
    _exclude_columns(summary, {name: f"it almost identifies {key!r}" for name, key in aliases.items()})
    keys = [key for key in candidate_keys if key not in aliases] if keys or has_timestamps else []
    _convert_keys_to_categories(sample, summary, keys)
    thresholds = summary.thresholds
    locations = inference.find_locations(sample, thresholds)
    coordinates = set(itertools.chain(*locations))
    amount = inference.find_amount(sample, [name for name in thresholds if name not in coordinates])
    groups = [name for name in summary.values if name not in keys and has_timestamps]
    profiles = default_features.build_profiles(sample, keys, amount, groups, locations)
    distances = default_features.build_distances(locations)
    if keys and distances:  # coordinates would identify the keys
        _exclude_columns(summary, dict.fromkeys(sorted(coordinates), "only its distances are used"))
    integer_columns = [name for name in thresholds if all(value == int(value) for value in thresholds[name])]
    pairs = inference.find_matching_pairs(sample, [*summary.values, *summary.id_features])
    pairs += inference.find_matching_pairs(sample, integer_columns)
    derived_thresholds = default_features.list_thresholds(profiles, distances, dates, has_timestamps)
    thresholds |= {name: values for name, values in derived_thresholds.items() if name not in columns}
    rule_count = DEFAULT_RULE_COUNT if rules_only else RULE_COUNT_WITH_ADVISERS
    grid = Grid(thresholds, summary.values, select_paired_tests(thresholds, summary.values, rule_count))

    exclusions = _describe_exclusions(summary, grid, keys, [] if has_timestamps else candidate_keys)
    if not (keys or dates or grid.feature_types.keys() & set(columns)):
        reasons = "".join(f"; {name!r}: {reason}" for name, reason in exclusions.items())
        raise InvalidInput(f"there is no feature to learn from{reasons}")
    has_delayed_labels = bool(profiles) or unlabelled == "negative"
    return {
        "serve": "overall",
        "label_window": "120d",
        **({} if settle is None else {"settle": settle}),
        "unlabelled": unlabelled,
        "mature": "auto",
        **({} if amount is None else {"amount": amount}),
        **({"costs": dict(costs)} if costs else {}),
        **({"distances": distances} if distances else {}),
        "features": _build_features(grid, columns),
        **({"profiles": profiles} if profiles else {}),
        "learners": _build_learners(pairs, bool(keys), has_delayed_labels, bool(costs), rules_only),
    }, exclusions


def _convert_keys_to_categories(
    sample: inference.Sample, summary: SampleSummary, keys: Collection[str]
) -> None:
    """Update `summary` so that each key is a category if a few values cover it, and otherwise an id."""
    for key in keys:
        summary.thresholds.pop(key, None)
        if inference.has_frequent_values(sample, key):
            summary.values |= summarize_sample([{key: x.get(key)} for x in sample], [key]).values
        else:
            summary.values.pop(key, None)
            summary.id_features = list(dict.fromkeys([*summary.id_features, key]))


def _exclude_columns(summary: SampleSummary, reasons: dict[str, str]) -> None:
    summary.exclusion_reasons |= reasons
    summary.id_features = [name for name in summary.id_features if name not in reasons]
    for name in reasons:
        for features in (summary.thresholds, summary.values, summary.rare_value_counts):
            features.pop(name, None)


def _describe_exclusions(
    summary: SampleSummary, grid: Grid, keys: Collection[str], candidate_keys: Collection[str]
) -> dict[str, str]:
    reasons = {
        name: reason + ("; with event timestamps, it would get a profile" if name in candidate_keys else "")
        for name, reason in summary.exclusion_reasons.items()
        if name not in keys
    }
    reasons |= {
        f"rare values of {name}": f"it has {count:,} more values than the {len(grid.values[name])} tested"
        for name, count in summary.rare_value_counts.items()
        if name not in keys
    }
    if grid.paired:
        reasons["some pairs of tests"] = "there are too many, so tests outside `paired` only appear alone"
    return reasons


def _build_features(grid: Grid, columns: list[str]) -> dict[str, Any]:
    features: dict[str, Any] = {name: {"cuts": thresholds} for name, thresholds in grid.cuts.items()}
    features |= {name: {"values": values} for name, values in grid.values.items()}
    for name, paired in grid.paired.items():
        features[name]["paired"] = paired
    return {name: features[name] for name in [*columns, *features] if name in features}


def _build_learners(
    pairs: list[tuple[str, str]],
    has_profiles: bool,
    has_delayed_labels: bool,
    has_costs: bool,
    rules_only: bool,
) -> list[Any]:
    pair_rules = [format_pair_rule(pair, operator) for pair in pairs for operator in ("==", "!=")]
    pool = {"conjunctions": 2} | ({"rules": pair_rules} if pairs else {})
    pool_kinds = ["halving", "weighted_majority", *(["fixed_share"] if rules_only else []), "winnow"]
    learners: list[dict[str, Any]] = [{"name": "find_s", "kind": "find_s"}]
    learners += [{"name": kind, "kind": kind} | pool for kind in pool_kinds]
    if rules_only:
        advisers, head_start = [learner["name"] for learner in learners], {}
    else:
        same = {"same": list(map(list, pairs))} if pairs else {}
        # Without keys or costs, calibration only adds noise to decisions at a risk of one half.
        flags = {"calibrate": has_profiles or has_costs, "bursts": has_profiles}
        settings = {name: True for name, is_set in flags.items() if is_set}
        learners.append({"name": "boosted", "kind": "boosted"} | same | settings)
        learners.append({"name": "linear", "kind": "linear"} | same)
        # Find-S and Halving restart at each noisy label, so their state is arbitrary when labels pause.
        advisers = ["weighted_majority", "winnow", "boosted", "linear"]
        head_start = {"head_start": {"boosted": HEAD_START}}
    tracker = {"name": "tracker", "kind": "fixed_share", "advisers": advisers}
    overall = {"name": "overall", "kind": "weighted_majority", "advisers": [*advisers, "tracker"]}
    vote_settings: dict[str, Any] = head_start
    if has_delayed_labels and not rules_only:
        beta = DELAYED_LABEL_BETA_WITH_COSTS if has_costs else DELAYED_LABEL_BETA
        vote_settings = {"head_start": {"boosted": DELAYED_LABEL_HEAD_START}, "beta": beta}
    return [*learners, tracker | head_start, overall | {"rules": ["False"]} | vote_settings]
