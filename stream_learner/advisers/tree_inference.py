"""Evaluates XGBoost's trees without XGBoost, whose calls are slow for a single row."""

import dataclasses
import functools
import math
from typing import NamedTuple, Self

import msgspec
import numpy as np

from stream_learner.jit import compile_kernel, get_entry_point, inline_function
from stream_learner.jit_tuples import PackedTuple

TREE_DEPTH = 6
NODE_COUNT = 2 ** (TREE_DEPTH + 1)  # the root is node 1, and node n has the children 2n and 2n + 1
_LEVEL_STARTS = [2**level for level in range(TREE_DEPTH)]  # the first node of each level of splits


class _Trees(NamedTuple):
    input_indices: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray
    leaves: np.ndarray  # the result of `_find_leaves`
    depth: int  # of the deepest tree


@dataclasses.dataclass
class TreeEnsemble:
    """Perfect binary trees, as arrays of shape (trees, NODE_COUNT).

    A leaf above the last level is padded with copies of itself, and sends every row left.
    """

    base_log_odds: float
    input_indices: np.ndarray  # twice the node's column index, plus 1 if a missing value goes right
    thresholds: np.ndarray
    node_values: np.ndarray  # the mean log odds of the leaves below each node
    gains: np.ndarray

    @classmethod
    def create_constant(cls, risk: float, tree_count: int = 0) -> Self:
        shape = tree_count, NODE_COUNT
        input_indices, thresholds = np.zeros(shape, np.uint32), np.full(shape, np.inf, np.float32)
        log_odds = math.log(risk / (1 - risk))
        return cls(log_odds, input_indices, thresholds, np.zeros(shape, np.float32), np.zeros(shape))

    @classmethod
    def parse_model(cls, model_json: bytes, column_indices: np.ndarray) -> Self:
        """Convert an XGBoost model. `column_indices` maps each of its features to a column of the rows."""
        learner = msgspec.json.decode(model_json)["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        base_risk = float(learner["learner_model_param"]["base_score"].strip("[]"))
        ensemble = cls.create_constant(base_risk, len(trees))
        tree_offsets = np.cumsum([0, *(len(tree["left_children"]) for tree in trees[:-1])])[:, None]

        @functools.cache
        def concat_field(name: str) -> np.ndarray:
            return np.concatenate([tree[name] for tree in trees])

        def get_field(name: str, node_ids: np.ndarray) -> np.ndarray:
            return np.asarray(concat_field(name)[tree_offsets + node_ids])

        node_ids = np.zeros((len(trees), NODE_COUNT), np.int64)  # XGBoost's id for each node
        for level_start in _LEVEL_STARTS:
            parents = node_ids[:, level_start : 2 * level_start]
            for side, name in enumerate(["left_children", "right_children"]):
                children = get_field(name, parents)
                node_ids[:, _slice_children(level_start, side)] = np.where(children < 0, parents, children)
        is_split = get_field("left_children", node_ids) >= 0
        columns = column_indices[get_field("split_indices", node_ids)]
        ensemble.input_indices[is_split] = (2 * columns + 1 - get_field("default_left", node_ids))[is_split]
        values = get_field("split_conditions", node_ids)  # a split's threshold, or a leaf's value
        ensemble.thresholds[is_split] = values[is_split]
        ensemble.gains[is_split] = get_field("loss_changes", node_ids)[is_split]
        ensemble.gains[:, 0] = 0
        cover = get_field("sum_hessian", node_ids) + 1e-30
        for level_start in reversed(_LEVEL_STARTS):
            left, right = (_slice_children(level_start, side) for side in (0, 1))
            right_fraction = cover[:, right] / (cover[:, left] + cover[:, right])
            means = values[:, left] + right_fraction * (values[:, right] - values[:, left])
            values[:, level_start : 2 * level_start] = means
        ensemble.node_values[:] = values
        return ensemble

    def predict_risks(self, rows: np.ndarray) -> np.ndarray:
        return self._predict_rows(rows, len(self.node_values))[1]

    def predict_margins(self, rows: np.ndarray, leading_tree_count: int) -> np.ndarray:
        """Return two columns that sum to the log odds: the first `leading_tree_count` trees, and the rest."""
        return self._predict_rows(rows, leading_tree_count)[0]

    def compute_contributions(self, rows: np.ndarray, feature_indices: np.ndarray) -> np.ndarray:
        """Return the log odds that each feature adds to each row. `feature_indices` is by column."""
        contributions = np.zeros((len(rows), feature_indices.max(initial=-1) + 1))
        arguments = *self._get_kernel_arguments(rows), feature_indices, contributions
        get_entry_point(_add_contributions, *arguments)(*arguments)
        return contributions

    def _predict_rows(self, rows: np.ndarray, leading_tree_count: int) -> tuple[np.ndarray, np.ndarray]:
        outputs = np.empty((len(rows), 2)), np.empty(len(rows))
        arguments = *self._get_kernel_arguments(rows), self.base_log_odds, leading_tree_count, *outputs
        get_entry_point(_predict_margins, *arguments)(*arguments)
        return outputs

    def _get_kernel_arguments(self, rows: np.ndarray) -> tuple[PackedTuple, np.ndarray, np.ndarray]:
        """Return the trees, the rows and the `inputs` of `_find_leaves`."""
        return (
            self._trees,
            np.ascontiguousarray(rows, np.float32),
            np.empty(2 * rows.shape[1] + 2, np.float32),
        )

    @functools.cached_property
    def _trees(self) -> PackedTuple:
        leaves = np.empty(len(self.node_values), np.uint32)
        is_split = (self.thresholds[:, 1:] != np.inf) | (self.input_indices[:, 1:] != 0)
        depth = int(np.flatnonzero(is_split.any(axis=0)).max(initial=-1) + 1).bit_length()
        return PackedTuple(_Trees(self.input_indices, self.thresholds, self.node_values, leaves, depth))

    def get_feature_importances(self, feature_indices: np.ndarray) -> np.ndarray:
        """Return each feature's fraction of the total gain of all splits."""
        gains = np.bincount(self.input_indices.ravel() // 2, self.gains.ravel(), len(feature_indices) + 1)
        importances: np.ndarray = np.bincount(feature_indices, gains[:-1]) / (gains.sum() or 1)
        return importances


def _slice_children(level_start: int, side: int) -> slice:
    """Select the left (`side` 0) or right (1) children of the level whose first node is `level_start`."""
    return slice(2 * level_start + side, 4 * level_start, 2)


@inline_function
def _find_leaves(trees: _Trees, row: np.ndarray, inputs: np.ndarray) -> None:
    """Set `trees.leaves` to the row's leaves. Descending all the trees together lets their loads overlap."""
    nodes = trees.leaves
    for column in range(len(row)):
        value = row[column]
        inputs[2 * column] = value if value == value else -np.inf
        inputs[2 * column + 1] = value if value == value else np.inf
    inputs[2 * len(row)], inputs[2 * len(row) + 1] = -np.inf, np.inf  # removed features read this column
    for tree in range(len(nodes)):
        nodes[tree] = 1
    for _ in range(trees.depth):
        for tree in range(len(nodes)):
            node = nodes[tree]
            nodes[tree] = 2 * node + (inputs[trees.input_indices[tree, node]] >= trees.thresholds[tree, node])


@compile_kernel(allocates=False)
def _predict_margins(
    trees: _Trees,
    rows: np.ndarray,
    inputs: np.ndarray,
    base_log_odds: float,
    leading_tree_count: int,
    margins: np.ndarray,
    risks: np.ndarray,
) -> None:
    for row in range(len(rows)):
        _find_leaves(trees, rows[row], inputs)
        leading_margin, later_margin = base_log_odds, 0.0
        for tree in range(len(trees.leaves)):
            if tree < leading_tree_count:
                leading_margin += trees.values[tree, trees.leaves[tree]]
            else:
                later_margin += trees.values[tree, trees.leaves[tree]]
        margins[row, 0], margins[row, 1] = leading_margin, later_margin
        # NumPy's `exp` can round differently with the array's length, and so with the batch size.
        risks[row] = 1 / (1 + math.exp(-leading_margin - later_margin))


@compile_kernel(allocates=False)
def _add_contributions(
    trees: _Trees,
    rows: np.ndarray,
    inputs: np.ndarray,
    feature_indices: np.ndarray,
    contributions: np.ndarray,
) -> None:
    """Attribute the change in value at each split on a row's path to the feature of that split."""
    for row in range(len(rows)):
        _find_leaves(trees, rows[row], inputs)
        for tree in range(len(trees.leaves)):
            node = np.int64(trees.leaves[tree])
            while node > 1:
                parent = node // 2
                column = trees.input_indices[tree, parent] // 2
                if column < len(feature_indices):  # a removed feature contributes to none
                    change = trees.values[tree, node] - trees.values[tree, parent]
                    contributions[row, feature_indices[column]] += change
                node = parent
