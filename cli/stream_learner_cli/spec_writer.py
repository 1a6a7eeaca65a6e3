"""Formats a spec as commented TOML, for a user to edit."""

import json
import re
from typing import Any

from stream_learner.durations import DEFAULT_HALF_LIVES

_SETTING_COMMENTS = {
    "serve": "The learner whose predictions are served. The others run as challengers.",
    "label_window": "How long after an event its label or a correction is accepted: s, m, h or d.",
    "settle": "The time until an unlabelled event is assumed negative, and maturing labels are learnt.",
    "unlabelled": '"drop" if every event gets a label, positive or negative.\n'
    '"negative" if only positives, such as chargebacks, are reported.',
    "mature": '"auto" delays a label until the neighbouring events have labels too,\n'
    "in case positives are reported sooner than negatives.\n"
    "true learns each label when its event settles, and false learns it on arrival.",
    "risk": "The learner whose probability is each event's risk.",
    "review": "The fraction of events that goes to review: the riskiest that are not blocked.",
    "amount": "The feature that holds each event's amount of money.",
    "enforced": "Blocked events never happen, so they are not assumed negative.",
    "holdout": "The fraction of the learner's blocks that is allowed, so that their labels still arrive.",
}
_COSTS_COMMENT = "The cost of allowing a positive, and of blocking a negative: a number or an expression."
_DISTANCES_COMMENT = "Features for the kilometres between two locations, each a latitude and a longitude."
_GRID_COMMENT = (
    "The grid from which rules are generated: each number's thresholds and each category's values.\n"
    "If a feature has `paired`, only those tests are combined with others. The rest are used alone."
)
_PROFILE_COMMENT = (
    "Features from earlier events with the same {keys}, such as {name}.count_{half_life} and {name}.streak.\n"
    "An event's weight in these features halves with each half-life."
)
_LEARNER_COMMENTS = {
    "find_s": "The most specific conjunction of the grid's tests that covers the positives.",
    "halving": "A vote of the rules with no mistake so far. `conjunctions = 2` is every pair of tests.",
    "weighted_majority": "A weighted vote, in which each mistake reduces a rule's weight.",
    "fixed_share": "A weighted vote that adapts quickly when the best rule or adviser changes.",
    "winnow": "Learns an OR of rules.",
    "linear": "A linear model of the features. It has no mistake bound.",
    "boosted": "Boosted trees, refitted as labels arrive. They have no mistake bound.",
    "river": "A River model. It has no mistake bound.",
}
_ENSEMBLE_COMMENT = (
    "A vote of the learners above and your own rules, with a mistake bound relative to the best of them.\n"
    "Add rules such as \"amount > 500 and country != 'US'\"."
)


def format_spec(spec: dict[str, Any], notes: list[str]) -> str:
    spec = {key: value for key, value in spec.items() if value is not None}
    sections = [
        _format_section(text, {key: spec[key]}) for key, text in _SETTING_COMMENTS.items() if key in spec
    ]
    if "distances" in spec:
        sections.append(_format_section(_DISTANCES_COMMENT, spec["distances"], "[distances]"))
    if "costs" in spec:
        sections.append(_format_section(_COSTS_COMMENT, spec["costs"], "[costs]"))
    sections.append(
        _format_section("\n".join([_GRID_COMMENT, *notes]), spec.get("features", {}), "[features]")
    )
    for profile in spec.get("profiles", ()):
        keys, half_life = " and ".join(profile["by"]), profile.get("half_lives", DEFAULT_HALF_LIVES)[0]
        comment = _PROFILE_COMMENT.format(keys=keys, name=profile["name"], half_life=half_life)
        sections.append(_format_section(comment, profile, "[[profiles]]"))
    for learner in spec["learners"]:
        is_served_ensemble = learner["name"] == spec.get("serve") and learner.get("advisers")
        comment = _ENSEMBLE_COMMENT if is_served_ensemble else _LEARNER_COMMENTS[learner["kind"]]
        sections.append(_format_section(comment, learner, "[[learners]]"))
    sections += [_format_section("", rule, "[[rules]]") for rule in spec.get("rules", ())]
    return "\n\n".join(sections)


def _format_section(comment: str, table: dict[str, Any], *header_lines: str) -> str:
    return "\n".join([*(f"# {line}" for line in comment.splitlines()), *header_lines, *_format_pairs(table)])


def _format_pairs(table: dict[str, Any]) -> list[str]:
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _format_value(key)} = {_format_value(value)}"
        for key, value in table.items()
        if value is not None  # TOML has no null, and in a spec null means the default
    ]


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_format_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
