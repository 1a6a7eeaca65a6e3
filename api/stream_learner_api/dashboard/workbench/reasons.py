"""Describes in words why an event got its decision."""

import re
from typing import Any, NamedTuple

from stream_learner.messages.outputs import Document
from stream_learner.reports.formatting import format_duration, format_feature_value, format_percent
from stream_learner.spec.model import Spec

_HALF_LIFE = r"(?P<half_life>[0-9.]+ ?(?:ms|s|m|h|d))"
# By the name of a profile's feature, without its prefix. The first pattern that matches applies.
_PROFILE_SENTENCES = {
    f"count_{_HALF_LIFE}": "This {key} has had about {value} recent payments",
    f"positives_{_HALF_LIFE}": "This {key} has had about {value} recent frauds",
    f"positive_rate_{_HALF_LIFE}": "{percent} of this {key}'s recent labelled payments were fraud",
    "since_last": "This {key}'s previous payment was {duration} earlier",
    "since_positive": "This {key}'s last fraud was {duration} earlier",
    "streak": "This {key}'s run of consecutive frauds has a length of {value}",
    "streak_age": "This {key}'s run of consecutive frauds began {duration} earlier",
    "distance_km": "It is {value} km from this {key}'s previous location",
    "speed_kmh": "Travel from this {key}'s previous location would take {value} km/h",
    f"(?P<column>.+)_mean_{_HALF_LIFE}": "This {key}'s recent mean {column} is {value}",
    f"(?P<column>.+)_ratio_{_HALF_LIFE}": "The {column} is {value} times this {key}'s recent mean",
    f"(?P<column>.+)_trend_{_HALF_LIFE}": "This {key}'s recent {column} is {value} times its long-term mean",
    f"(?P<column>.+)_peak_{_HALF_LIFE}": "This {key}'s recent peak {column} is {value} times its mean",
    f"(?P<column>.+)_distinct_{_HALF_LIFE}": "This {key} has had about {value} recent values of {column}",
    "(?P<column>.+)_is_new": "This {column} is {novelty} for this {key}",
    "(?P<column>.+)_previous": "This {key}'s previous {column} was {value}",
    "(?P<column>.+)_previous_2": "This {key}'s {column} before the previous one was {value}",
    "(?P<column>.+)_zscore": "The {column} is {value} standard deviations from this {key}'s mean",
}


class Reason(NamedTuple):
    """`source` is the rule's condition or the feature's name, if the reason has one."""

    sentence: str
    source: str = ""


def describe_reasons(event: Document, spec: Spec, is_deciding_spec: bool) -> list[Reason]:
    """Describe the event's `reasons`. A rule's condition is given only if `spec` decided the event."""
    rules = {rule.name: rule.when if is_deciding_spec else "" for rule in spec.rules}
    profile_names = {profile.name for profile in spec.profiles}
    # `reasons` has the deciding rules, and then features. A feature can have the name of a rule.
    rule_names, feature_names = [], list(event["reasons"] or [])
    while (
        feature_names and feature_names[0] in event.get("rules", rules) and feature_names[0] not in rule_names
    ):
        rule_names.append(feature_names.pop(0))
    reasons = [Reason(f"The rule {name} matched.", rules.get(name, "")) for name in rule_names]
    if not rule_names and event["decision"] == "review":
        criterion = "on which a review is expected to save most" if spec.costs else "of highest risk"
        reasons.append(Reason(f"It was not blocked, but is among the payments {criterion}."))
    elif not rule_names and (event["decision"] == "block" or event["holdout"]):
        reasons.append(Reason("The model voted to block it."))
    for name in feature_names:
        sentence = describe_feature(name, event["x"], profile_names)
        reasons.append(Reason(f"{sentence}, which raised the risk.", name))
    return reasons


def describe_feature(name: str, x: dict[str, Any] | None, profile_names: set[str]) -> str:
    """
    >>> describe_feature("card.amount_ratio_30d", {"card.amount_ratio_30d": 7.2512}, {"card"})
    "The amount is 7.25 times this card's recent mean (half-life 30d)"
    >>> describe_feature("country", {"country": "BR"}, set())
    'country is BR'
    """
    if x is None or (name not in x and "==" in name):
        return f"The model used {name}"
    if (value := x.get(name)) is None:
        return f"{name} is missing"
    key, _, suffix = name.partition(".")
    if key not in profile_names or isinstance(value, str):
        return f"{name} is {format_feature_value(value)}"
    for pattern, sentence in _PROFILE_SENTENCES.items():
        if match := re.fullmatch(pattern, suffix):
            fields = match.groupdict()
            return sentence.format(
                key=key,
                value=f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}",
                percent=format_percent(value),
                duration=format_duration(1000 * value),
                novelty="new" if value else "not new",
                **fields,
            ) + (f" (half-life {fields['half_life']})" if "half_life" in fields else "")
    return f"{name} is {format_feature_value(value, is_derived=True)}"
