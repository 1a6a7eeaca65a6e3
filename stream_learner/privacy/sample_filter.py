"""Keeps card data out of a spec that is inferred from a sample."""

import collections
from typing import Any

from stream_learner.privacy.masking import CardMasker

_masker = CardMasker(lambda: b"")  # only to compare values, so its tokens are never kept


def remove_secret_columns(sample: list[dict[str, Any]]) -> dict[str, str]:
    """Remove the features that a stream drops from the rows of `sample`. Return the reason for each."""
    masked_rows = _masker.mask_dicts(sample)
    names = set[str]().union(
        *(
            row.keys() - masked.keys()
            for row, masked in zip(sample, masked_rows, strict=True)
            if row is not masked
        )
    )
    for row in sample if names else ():
        for name in names:
            row.pop(name, None)
    return dict.fromkeys(sorted(names), "it holds security codes, PINs or track data, which are never stored")


def remove_card_values(document: dict[str, Any], sample: list[dict[str, Any]]) -> dict[str, str]:
    """Remove the card numbers from the grid of `document`. Return the reason for each removed feature."""
    counts = collections.Counter(
        name
        for row, masked in zip(sample, _masker.mask_dicts(sample), strict=True)
        if row is not masked
        for name in document["features"]
        if row.get(name) is not masked.get(name)
    )
    left_out = {}
    for name, count in counts.items():
        feature = document["features"][name]
        for key in feature.keys() & {"values", "paired"}:
            feature[key] = [value for value in feature[key] if _masker.mask_value(name, value) is value]
        value_count = sum(row.get(name) is not None and row[name] == row[name] for row in sample)
        if 2 * count > value_count or feature.get("values") == []:
            del document["features"][name]
            left_out[name] = "it holds card numbers, which a spec does not list"
    return left_out
