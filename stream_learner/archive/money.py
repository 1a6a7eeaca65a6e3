"""The amounts and costs of archived events, as backtests and segments add them up."""

from collections.abc import Mapping

import numpy as np

from stream_learner.archive.entries import SpecRecord
from stream_learner.archive.event_chunk import EventChunk
from stream_learner.archive.feature_columns import get_part_name
from stream_learner.pipeline.costs import MAX_CENTS


class MoneyReader:
    """Reads money as the latest of `versions` defines it, for events whose own version did not."""

    def __init__(self, versions: Mapping[int, SpecRecord]) -> None:
        latest = versions[max(versions)].state if versions else None
        self._amount_feature = latest.amount_feature if latest else None
        self.has_amounts, self.has_costs = bool(self._amount_feature), bool(latest and latest.has_costs)
        self._earlier_versions = [
            number
            for number, record in versions.items()
            if self.has_amounts and not record.state.amount_feature
        ]
        self.parts = [get_part_name(self._amount_feature)] if self._earlier_versions else []

    def read_cents(self, chunk: EventChunk) -> np.ndarray:
        """Return each amount in cents, rounded as the live metrics round it. A missing amount is 0."""
        amounts = chunk.headers["amount"]
        if self._earlier_versions:
            is_earlier = np.isin(chunk.headers["spec_version"], self._earlier_versions)
            amounts = np.where(is_earlier, chunk.get_numbers(str(self._amount_feature)), amounts)
        return np.asarray(
            np.rint(np.nan_to_num(amounts).clip(-MAX_CENTS / 100, MAX_CENTS / 100) * 100), np.int64
        )

    def read_costs(self, chunk: EventChunk, cents: np.ndarray) -> np.ndarray:
        """Return the cost of a mistake, by event and label. Where no cost was served, it is the amount."""
        return np.where(np.isnan(costs := chunk.headers["costs"]), cents[:, None] / 100, costs)


def compute_ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None
