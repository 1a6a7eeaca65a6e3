"""The peer's features: windows and lags, written for each simulated data set.

Every feature reads only earlier rows, and only labels that are at least `LABEL_DELAY` old.
"""

import numpy as np
import polars as pl

HOUR, DAY = 3600, 86_400
LABEL_DELAY = 7 * DAY
_KEY_STRIDE = 2**34  # seconds between the keys on one sorted axis, which no window spans

type Columns = list[np.ndarray]


class KeyHistory:
    """Window aggregates over the earlier rows of each row's key. `times` are ascending, in seconds."""

    def __init__(self, frame: pl.DataFrame, key: list[str], times: np.ndarray) -> None:
        codes = frame.select(pl.struct(key).rank("dense")).to_series().to_numpy().astype(np.int64)
        self._order = np.argsort(codes, kind="stable")
        self._inverse = np.argsort(self._order)
        self._axis = (codes * _KEY_STRIDE + times)[self._order]
        self._indices = np.arange(len(times))

    def compute_sum(self, values: np.ndarray | float, window: int, delay: int = 0) -> np.ndarray:
        """Sum `values` over the `window` seconds that end `delay` seconds before each row."""
        totals = np.concatenate([[0], np.broadcast_to(values, self._order.shape)[self._order].cumsum()])
        starts = self._axis.searchsorted(self._axis - delay - window)
        return np.asarray(totals[self._find_ends(delay)] - totals[starts])[self._inverse]

    def compute_mean(self, values: np.ndarray, window: int, delay: int = 0) -> np.ndarray:
        counts = self.compute_sum(1, window, delay)
        return np.asarray(self.compute_sum(values, window, delay) / np.where(counts, counts, np.nan))

    def get_previous(self, values: np.ndarray, lag: int = 1, delay: int = 0) -> np.ndarray:
        """Return the value `lag` rows back, among the key's rows that are at least `delay` seconds old."""
        indices = self._find_ends(delay) - lag
        has_same_key = (indices >= 0) & (self._axis - self._axis[indices] < _KEY_STRIDE // 2)
        return np.where(has_same_key, values[self._order][indices], np.nan)[self._inverse]

    def _find_ends(self, delay: int) -> np.ndarray:
        return self._axis.searchsorted(self._axis - delay, "right") if delay else self._indices


def convert_to_seconds(column: pl.Series) -> np.ndarray:
    return column.dt.epoch("s").to_numpy()


def build_sparkov_features(frame: pl.DataFrame, times: np.ndarray, labels: np.ndarray) -> Columns:
    amounts, hours = frame["amt"].to_numpy(), times // HOUR % 24
    card, merchant, category = (KeyHistory(frame, [key], times) for key in ("cc_num", "merchant", "category"))
    card_category = KeyHistory(frame, ["cc_num", "category"], times)
    distance = np.hypot(frame["lat"] - frame["merch_lat"], frame["long"] - frame["merch_long"])
    columns = [amounts, hours, times // DAY % 7, np.asarray(distance), frame["city_pop"].to_numpy()]
    columns += [
        times - convert_to_seconds(frame["dob"].str.to_datetime()),
        *_encode(frame, "category", "gender"),
    ]
    columns += [times - card.get_previous(times), *(card.get_previous(amounts, lag) for lag in (1, 2))]
    for window in (HOUR, DAY, 7 * DAY, 30 * DAY):
        columns += [card.compute_sum(1, window), card.compute_sum(amounts, window)]
        columns += [mean := card.compute_mean(amounts, window), amounts / mean]
    columns += [card.compute_sum((hours >= 22) | (hours < 4), DAY), card.compute_sum(amounts > 200, DAY)]
    columns += [amounts / history.compute_mean(amounts, 30 * DAY) for history in (category, card_category)]
    return columns + [history.compute_mean(labels, 30 * DAY, LABEL_DELAY) for history in (card, merchant)]


def build_handbook_features(frame: pl.DataFrame, times: np.ndarray, labels: np.ndarray) -> Columns:
    amounts = frame["TX_AMOUNT"].to_numpy()
    customer, terminal = (KeyHistory(frame, [key], times) for key in ("CUSTOMER_ID", "TERMINAL_ID"))
    columns = [amounts, times // HOUR % 24, times // DAY % 7, customer.get_previous(amounts)]
    for window in (DAY, 7 * DAY, 30 * DAY):
        columns += [
            customer.compute_sum(1, window),
            mean := customer.compute_mean(amounts, window),
            amounts / mean,
        ]
        columns += [
            customer.compute_sum(labels, window, LABEL_DELAY),
            terminal.compute_sum(1, window, LABEL_DELAY),
        ]
        columns += [terminal.compute_sum(labels, window, LABEL_DELAY)]
        columns += [terminal.compute_mean(labels, window, LABEL_DELAY)]
    spikes, offsets = amounts > 2.5 * customer.compute_mean(amounts, 30 * DAY), times - times[0]
    columns += [customer.compute_sum(spikes, window) for window in (3 * DAY, 14 * DAY)]
    for history in (customer, terminal):  # the mean age of the known frauds, because a compromise ends
        fraud_counts = history.compute_sum(labels, 30 * DAY, LABEL_DELAY)
        columns += [offsets - history.compute_sum(labels * offsets, 30 * DAY, LABEL_DELAY) / fraud_counts]
    return columns + [terminal.get_previous(labels, lag, LABEL_DELAY) for lag in (1, 2)]


def build_ecommerce_features(frame: pl.DataFrame, times: np.ndarray, labels: np.ndarray) -> Columns:
    device = KeyHistory(frame, ["device_id"], times)
    columns = [
        frame["purchase_value"].to_numpy(),
        frame["age"].to_numpy(),
        times // HOUR % 24,
        times // DAY % 7,
    ]
    columns += [times - convert_to_seconds(frame["signup_time"]), *_encode(frame, "source", "browser", "sex")]
    columns += [device.compute_sum(1, window) for window in (HOUR, DAY, 365 * DAY)]
    return [*columns, times - device.get_previous(times), device.compute_mean(labels, 365 * DAY, LABEL_DELAY)]


def _encode(frame: pl.DataFrame, *names: str) -> Columns:
    return [column.to_numpy() for column in frame.select(names).to_dummies()]
