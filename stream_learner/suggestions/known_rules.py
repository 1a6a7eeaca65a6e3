"""The rules that a stream already has, and the evaluation of rules on a sample."""

import itertools
import time

import msgspec
import numpy as np

from stream_learner.errors import RuleError
from stream_learner.pipeline.list_matching import CodedColumn
from stream_learner.pipeline.rule_evaluation import RuleEvaluator
from stream_learner.spec.model import PoolSpec, Spec
from stream_learner.state.records import RISK_UNITS
from stream_learner.state.store import Table, TableReader
from stream_learner.suggestions.sample import Sample

MAX_LEADERS, MAX_LEADER_LENGTH = 30, 200
MAX_EXISTING_RULES, MAX_EXISTING_LENGTH = 90, 1000


def list_leaders(store: TableReader, spec: Spec) -> list[str]:
    """Return the learners' leading rules, taking the best of each learner in turn."""
    explanations = msgspec.json.decode(store.get_values(Table.STATE, ["experts"])[0] or b"{}")
    rankings = [
        [
            leader["name"]
            for leader in explanations.get(learner.name, {}).get("leaders", ())
            if not leader.get("adviser") and leader["name"] not in ("True", "False")
        ]
        for learner in spec.learners
        if isinstance(learner, PoolSpec)
    ]
    rules = dict.fromkeys(filter(None, itertools.chain.from_iterable(itertools.zip_longest(*rankings))))
    return [rule for rule in rules if len(rule) <= MAX_LEADER_LENGTH and "#" not in rule][:MAX_LEADERS]


def list_existing_rules(spec: Spec) -> list[str]:
    """Return the conditions of the latest rules. The events that they match need no suggestion."""
    rules = [rule for rule in spec.rules if rule.then != "allow" or rule.mode == "on"]
    return [rule.when for rule in rules if len(rule.when) <= MAX_EXISTING_LENGTH][-MAX_EXISTING_RULES:]


def evaluate_rules(rules: list[str], sample: Sample, rows: slice, store: TableReader) -> np.ndarray:
    """Return whether each rule fires on each of `rows`. A rule that the stream would reject never fires."""
    headers = sample.headers[rows]
    if not rules:
        return np.zeros((0, len(headers)), bool)
    try:
        evaluator = RuleEvaluator(
            " or ".join(f"({rule}\n)" for rule in rules), store, time.time_ns() // 10**6
        )
    except RuleError:
        if len(rules) == 1:
            return np.zeros((1, len(headers)), bool)
        halves = rules[: len(rules) // 2], rules[len(rules) // 2 :]
        return np.vstack([evaluate_rules(half, sample, rows, store) for half in halves])
    columns = {
        name: values[rows] if texts is None else CodedColumn(texts, np.fmax(values[rows], -1).astype(int))
        for name, values, texts, _ in sample.columns
        if name in evaluator.feature_names
    }
    return evaluator.evaluate_parts(rules, columns, headers["risk"] / RISK_UNITS, headers["time"]).T
