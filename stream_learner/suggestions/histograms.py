"""Sums weights over the rows that meet each of many candidate conditions, from one histogram a column."""

from collections.abc import Sequence

import numpy as np

from stream_learner.suggestions.conditions import Condition, SampleColumn

OPERAND_COUNT = 20  # thresholds or values of one column
MAX_HISTOGRAM_ROWS = 8000  # a larger set of rows is subsampled
_BIN_COUNT = OPERAND_COUNT + 2  # bin 0 is for a missing value

# Whether each candidate includes each bin. There are two candidates for each operand, and then `is None`.
_bins, _operands = np.arange(_BIN_COUNT), np.arange(1, OPERAND_COUNT + 1)[:, None]
_NUMBER_CANDIDATES = np.vstack([_bins > _operands, (_bins > 0) & (_bins <= _operands), _bins == 0])
_CATEGORY_CANDIDATES = np.vstack([_bins == _operands, (_bins > 0) & (_bins != _operands), _bins == 0])


class CandidateConditions:
    """Candidates on the first `row_count` rows of `columns`, with operands that `positive_rows` have."""

    def __init__(self, columns: Sequence[SampleColumn], row_count: int, positive_rows: np.ndarray) -> None:
        self._columns, self._operands = columns, [_choose_operands(item, positive_rows) for item in columns]
        self._bins = np.empty((len(columns), row_count), np.uint8)
        self._candidates = np.zeros((len(columns), *_NUMBER_CANDIDATES.shape))
        for index, (column, operands) in enumerate(zip(columns, self._operands, strict=True)):
            self._bins[index] = _assign_bins(column, operands, row_count)
            is_valid = np.append(np.tile(np.arange(OPERAND_COUNT) < len(operands), 2), True)
            is_valid[1:] &= not column.is_rule
            candidates = _NUMBER_CANDIDATES if column.texts is None else _CATEGORY_CANDIDATES
            self._candidates[index] = candidates * is_valid[:, None]
        self.count = int(self._candidates.any(axis=2).sum())

    def sum_weights(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the total of `weights` over the `rows` that meet each candidate, by column and candidate."""
        stride = len(rows) // MAX_HISTOGRAM_ROWS + 1
        row_weights = stride * weights.take(rows := rows[::stride])
        histograms = [np.bincount(bins, row_weights, _BIN_COUNT) for bins in self._bins.take(rows, axis=1)]
        return np.asarray(np.matvec(self._candidates, np.array(histograms)))

    def get_condition(self, column_index: int, candidate_index: int) -> Condition:
        column, (side, index) = self._columns[column_index], divmod(candidate_index, OPERAND_COUNT)
        if side == 2:
            return Condition(column, "is None")
        operators = (">=", "<") if column.texts is None else ("in", "!=")
        return Condition(column, operators[side], (float(self._operands[column_index][index]),))


def _choose_operands(column: SampleColumn, positive_rows: np.ndarray) -> np.ndarray:
    if column.is_rule:
        return np.ones(1)
    values = np.sort(column.values.take(positive_rows))
    if not len(values := values[np.isfinite(values)]):
        return values
    if column.texts is not None:
        codes, counts = np.unique(values, return_counts=True)
        return np.asarray(codes[np.argsort(-counts, kind="stable")[:OPERAND_COUNT]])
    quantiles = values[np.linspace(0, len(values) - 1, OPERAND_COUNT - 1).astype(int)]
    return np.unique([*quantiles, np.nextafter(values[-1], np.inf)])


def _assign_bins(column: SampleColumn, operands: np.ndarray, row_count: int) -> np.ndarray:
    values = column.values[:row_count]
    bins: np.ndarray = (values == values).view(np.uint8)
    if column.texts is None:
        for threshold in operands:
            bins += (values >= threshold).view(np.uint8)
        return bins
    bins_by_code = np.full(len(column.texts) + 1, _BIN_COUNT - 1, np.uint8)
    bins_by_code[operands.astype(int)] = 1 + np.arange(len(operands))
    return np.asarray(bins * bins_by_code[np.fmax(values, 0).astype(int)])
