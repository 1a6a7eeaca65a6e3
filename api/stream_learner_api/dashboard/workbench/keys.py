"""Finds the keys of an event, such as its card, and writes the rule that selects the events of a key."""

import re
from collections.abc import Mapping
from typing import Any

from stream_learner.features.values import convert_to_key, parse_category
from stream_learner.rules.parser import format_feature_reference
from stream_learner.spec.model import Spec

MAX_KEYS = 6
_KEY_NAME = re.compile(
    r"(?i:.*[_. -])?(?i:id|ip|email|phone|card|device|merchant|customer|account|fingerprint)|.*[a-z]I[dD]"
)

type Key = dict[str, str]  # the value of each of its features


def find_keys(x: Mapping[str, Any], spec: Spec) -> list[Key]:
    """Return the profiles' keys that `x` has, and then its features whose names suggest an identifier."""
    candidates = [tuple(profile.by) for profile in spec.profiles]
    candidates += [(name,) for name in x if _KEY_NAME.fullmatch(name) and name not in spec.features]
    keys = []
    for names in dict.fromkeys(candidates):
        key = {name: text for name in names if (text := _get_key_text(name, x.get(name)))}
        if key and len(key) == len(names):
            keys.append(key)
    return keys[:MAX_KEYS]


def build_key_condition(key: Key) -> str:
    """
    >>> build_key_condition({"card id": "it's", "store": "7"})
    'x[\\'card id\\'] == "it\\'s" and store == 7'
    """
    return " and ".join(
        f"{format_feature_reference(name)} == {parse_category(text)!r}" for name, text in key.items()
    )


def _get_key_text(name: str, value: Any) -> str | None:
    return None if isinstance(value, list | dict) else convert_to_key(name, value)
