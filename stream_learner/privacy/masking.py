"""Drops security codes, PINs and track data, and replaces card numbers with tokens."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from stream_learner.card_data import numbers
from stream_learner.card_data.feature_names import (
    CardLikelihood,
    get_card_likelihood,
    is_secret,
    is_secret_name,
)
from stream_learner.card_data.redaction import REDACTED, redact_secrets, redact_text
from stream_learner.card_data.tokens import build_token
from stream_learner.features.rows import FeatureRows
from stream_learner.features.schema import Schema
from stream_learner.features.values import FeatureName
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.builder import align_batch
from stream_learner.messages.message import Message
lazy from stream_learner.privacy import spec_literals

MAX_PLAIN_NAMES = 100_000
_MIN_TEXT_LENGTH = len('{"cvv":123}')
_parse_card_number = functools.lru_cache(maxsize=2**16)(numbers.parse_card_number)

type Features = dict[FeatureName, Any]


class CardMasker:
    """Every method is idempotent, and returns its argument itself if that has no card data.

    `get_key` returns the hash key. It is called only for a card number.
    """

    def __init__(self, get_key: Callable[[], bytes]) -> None:
        self._get_key = get_key
        self._plain_names = set[FeatureName]()  # known not to name a secret

    def mask_value(self, name: FeatureName, value: Any) -> Any:
        """Return `value` as it is stored in feature `name`, unless that feature is dropped."""
        if isinstance(value, dict):
            return self._mask_object(value, f"{name}.")
        if isinstance(value, list):
            items = [self.mask_value(name, item) for item in value]
            return value if items == value else items
        if isinstance(value, str) and value.startswith(("[", "{")):  # a list is stored as JSON text
            with contextlib.suppress(ValueError, RecursionError):
                masked = self.mask_value(name, decoded := msgspec.json.decode(value))
                return value if masked is decoded else msgspec.json.encode(masked).decode()
        if (likelihood := get_card_likelihood(name)) is CardLikelihood.NONE:
            # No id is written in groups with spaces, as a card number is.
            if not (isinstance(value, str) and " " in value.strip() and str(name).lower().endswith("id")):
                return value
            likelihood = CardLikelihood.POSSIBLE
        if digits := _parse_card_number(value, likelihood):
            return self._build_token(digits)
        return self.mask_text(value, likelihood) if isinstance(value, str) else value

    def mask_text(self, text: str, likelihood: CardLikelihood = CardLikelihood.POSSIBLE) -> str:
        """Mask the card numbers within `text`. If there are any, also hide the codes that it names."""
        if not numbers.may_contain_card_number(text):
            return text
        masked = numbers.replace_card_numbers(
            numbers.TRACK_DATA.sub(REDACTED, text), likelihood, self._build_token
        )
        return text if masked == text else redact_secrets(masked)

    def mask_rule(self, rule: str) -> str:
        """Mask each literal that `rule` compares with a feature, as that feature's values are masked."""
        return self.make_literal_editor().edit_rule(spec_literals.validate_card_tests(rule))

    def mask_spec(self, document: Any) -> Any:
        """Mask the rules and the category values of a new spec."""
        spec_literals.validate_spec_card_tests(document)
        return self.make_literal_editor().edit_spec(document)

    def make_literal_editor(self) -> spec_literals.LiteralEditor:
        return spec_literals.LiteralEditor(self.mask_value, _may_be_card_literal)

    def mask_messages(self, messages: Sequence[Message]) -> Sequence[Message]:
        masked_xs = self.mask_dicts(xs := [message.x or {} for message in messages])
        if masked_xs is xs and not any(map(attrgetter("note"), messages)):
            return messages
        return [
            msgspec.structs.replace(
                message, x=message.x and x, note=message.note and self.mask_text(message.note)
            )
            for message, x in zip(messages, masked_xs, strict=True)
        ]

    def mask_input(self, batch: MessageBatch, schema: Schema) -> MessageBatch:
        """Mask a decoded batch, which is aligned with `schema`, and also its originals if they are loaded."""
        if (masked := self.mask_batch(batch)).features.numeric_names is not batch.features.numeric_names:
            masked = align_batch(masked, schema)
        if load_originals := masked.load_originals:
            masked.load_originals = lambda: self.mask_messages(load_originals())
        return masked

    def mask_list_value(self, text: str) -> str:
        """A list can be compared with any feature, so a number in it needs only to pass the Luhn check."""
        return str(self.mask_value("card_number", text)) if len(text) >= numbers.MIN_DIGITS else text

    def mask_batch(self, batch: MessageBatch) -> MessageBatch:
        """A numeric column with a card number becomes non-numeric, so align the result again."""
        rows = self.mask_rows(batch.features)
        return batch if rows is batch.features else dataclasses.replace(batch, features=rows)

    def mask_rows(self, rows: FeatureRows) -> FeatureRows:
        if names := self._find_numeric_card_data(rows):
            moved = rows.select_columns(names).numeric_values.tolist()
            xs = [
                x | {name: value for name, value in zip(names, values, strict=True) if value == value}
                for x, values in zip(rows.non_numeric or [{}] * len(rows), moved, strict=True)
            ]
            rows = rows.select_columns([name for name in rows.numeric_names if name not in names])
            return FeatureRows(rows.numeric_names, rows.numeric_values, self.mask_dicts(xs))
        if not rows.non_numeric or (xs := self.mask_dicts(rows.non_numeric)) is rows.non_numeric:
            return rows
        return FeatureRows(rows.numeric_names, rows.numeric_values, xs)

    def mask_dicts(self, xs: list[Features]) -> list[Features]:
        """Mask the decoded JSON objects `xs`. Only the values that can be card data are examined."""
        candidates = _find_candidates(xs)
        if secret_names := self._find_secret_names(set[FeatureName]().union(*xs)):
            candidates += [(index, name) for index, x in enumerate(xs) for name in x if name in secret_names]
        masked = xs
        for index, name in candidates:
            value = xs[index][name]
            try:
                masked_value = self._mask_feature(name, value)
            except RecursionError:
                text = msgspec.json.encode(value).decode()
                masked_value = value if (redacted := redact_text(text)) == text else redacted
            if masked_value is value:
                continue
            masked = xs.copy() if masked is xs else masked
            x = masked[index] = xs[index].copy() if masked[index] is xs[index] else masked[index]
            x[name] = masked_value
            if masked_value is None:
                del x[name]
        return masked

    def _mask_feature(self, name: FeatureName, value: Any) -> Any:
        """Return None if the feature is dropped."""
        is_track = isinstance(value, str) and numbers.TRACK_DATA.match(value)
        return None if is_track or is_secret(name, value) else self.mask_value(name, value)

    def _mask_object(self, fields: Features, prefix: str) -> Features:
        masked = {
            key: masked_value
            for key, value in fields.items()
            if (masked_value := self._mask_feature(f"{prefix}{key}", value)) is not None or value is None
        }
        return fields if masked == fields else masked

    def _find_numeric_card_data(self, rows: FeatureRows) -> list[FeatureName]:
        names, matrix = rows.numeric_names, rows.numeric_values
        secret_names, is_large = self._find_secret_names(names), matrix >= numbers.MIN_CARD_NUMBER
        if not (secret_names or np.count_nonzero(is_large)):
            return []
        found = []
        for index, (name, has_large) in enumerate(zip(names, is_large.any(axis=0).tolist(), strict=True)):
            likelihood = get_card_likelihood(name)
            if name in secret_names or (has_large and likelihood is not CardLikelihood.NONE):
                column = matrix[:, index] if name in secret_names else matrix[is_large[:, index], index]
                if name not in secret_names and likelihood is CardLikelihood.POSSIBLE:
                    column = column[column >= numbers.MIN_ISSUED_NUMBER]
                values = np.unique(column).tolist()
                if any(is_secret(name, value) or _parse_card_number(value, likelihood) for value in values):
                    found.append(name)
        return found

    def _find_secret_names(self, names: Iterable[FeatureName]) -> set[FeatureName]:
        if self._plain_names.issuperset(names):
            return set()
        secret_names = set(filter(is_secret_name, names))
        if len(self._plain_names) < MAX_PLAIN_NAMES:
            self._plain_names |= set(names) - secret_names
        return secret_names

    def _build_token(self, digits: str) -> str:
        return build_token(self._get_key(), digits)


def _find_candidates(xs: list[Features]) -> list[tuple[int, FeatureName]]:
    """Return the row index and the name of each value that can have a card number, or that is nested."""
    large_values = [
        value
        for value in itertools.chain.from_iterable(map(dict.values, xs))
        if (
            len(value) >= _MIN_TEXT_LENGTH
            if (value_type := type(value)) is str
            else value >= numbers.MIN_CARD_NUMBER
            if value_type is float or value_type is int
            else value_type is dict or value_type is list
        )
    ]
    texts = [value for value in large_values if type(value) is str]
    if len(texts) == len(large_values) and not (texts and _may_be_card_text("\n".join(texts))):
        return []
    identities = {id(value) for value in large_values if type(value) is not str or _may_be_card_text(value)}
    return [
        (index, name)
        for index, x in enumerate(xs)
        for name, value in x.items()
        if id(value) in identities
        and not (type(value) in (int, float) and get_card_likelihood(name) is CardLikelihood.NONE)
    ]


def _may_be_card_text(text: str) -> bool:
    return "{" in text or numbers.may_contain_card_number(text)


def _may_be_card_literal(rule: str) -> bool:
    return numbers.may_contain_card_number(rule.replace("_", ""))
