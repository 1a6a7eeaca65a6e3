"""The speed of the estimators, on single examples and on frames."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any

import pandas as pd
from river import base, ensemble, linear_model

from benchmarks.measurement import Timer, time_interleaved
from benchmarks.reporting import print_comparison
from benchmarks.workload import Workload
from stream_learner import FindS, FixedShare, Grid, Halving, WeightedMajority, Winnow, replay

FRAME_ROWS = 1000
BASELINE_NAME = "River `LogisticRegression`"


class RuleClassifier(base.Classifier):
    """A rule as a River classifier, for River's voting ensemble."""

    def __init__(self, rule: str) -> None:
        self.rule = rule
        expression = " ".join(f"x[{token!r}]" if token.startswith("v") else token for token in rule.split())
        self._evaluate_rule = eval(f"lambda x: {expression}")

    def learn_one(self, x: Any, y: Any) -> None:
        """A rule has no state to update."""

    def predict_one(self, x: Any, **kwargs: Any) -> bool:
        return bool(self._evaluate_rule(x))


def make_example_timer(
    make_model: Callable[[], Any], workload: Workload, expected_mistakes: int | None = None
) -> Timer:
    """Time `predict_one` and the delayed `learn_one`, in seconds for each event."""

    def time_examples() -> float:
        model, mistake_count, examples = make_model(), 0, workload.examples
        if isinstance(model, linear_model.LogisticRegression) and workload.is_sparse:
            examples = [(_encode_shop_one_hot(x), y) for x, y in examples]
        model.predict_one(examples[0][0])  # the first call compiles the rules
        delayed_examples = [None] * workload.label_delay + examples
        start_time = time.perf_counter()
        for (x, y), due_example in zip(examples, delayed_examples, strict=False):
            mistake_count += model.predict_one(x) != y
            if due_example:
                model.learn_one(*due_example)
        for due_example in delayed_examples[len(examples) :]:
            if due_example:
                model.learn_one(*due_example)
        elapsed_seconds = time.perf_counter() - start_time
        assert expected_mistakes in (None, mistake_count), "the estimator's mistakes differ from replay's"
        return elapsed_seconds / workload.event_count

    return time_examples


def make_frame_timer(
    make_model: Callable[[], Any], workload: Workload, expected_mistakes: int | None = None
) -> Timer:
    """Time `predict_many` and `learn_many`, in seconds for each row."""
    features = pd.DataFrame([x for x, _ in workload.examples])
    labels = pd.Series([y for _, y in workload.examples])
    starts = range(0, workload.event_count, FRAME_ROWS)
    frames = [(features[start : start + FRAME_ROWS], labels[start : start + FRAME_ROWS]) for start in starts]

    def time_frames() -> float:
        model = make_model()
        model.predict_many(frames[0][0])  # the first call compiles the rules
        start_time = time.perf_counter()
        for X, y in frames:
            model.predict_many(X)
            model.learn_many(X, y)
        elapsed_seconds = time.perf_counter() - start_time
        if expected_mistakes is not None:
            assert model.mistakes == expected_mistakes, "the estimator's mistakes differ from replay's"
        return elapsed_seconds / workload.event_count

    return time_frames


def count_replay_mistakes(workload: Workload, label_delay: int) -> int:
    return int(replay(workload.examples, spec=workload.spec, delay=label_delay).metrics["served"]["mistakes"])


def benchmark_estimators(workload: Workload) -> None:
    make_learner = functools.partial(WeightedMajority, workload.rules)

    def make_voting_classifier() -> Any:
        return ensemble.VotingClassifier(list(map(RuleClassifier, workload.rules)), use_probabilities=False)

    measured_seconds, logistic_seconds, voting_seconds = time_interleaved(
        make_example_timer(make_learner, workload, count_replay_mistakes(workload, workload.label_delay)),
        make_example_timer(linear_model.LogisticRegression, workload),
        make_example_timer(make_voting_classifier, Workload(event_count=1000, label_delay=100)),
    )
    name = "`predict_one` + `learn_one`"
    print_comparison(name, BASELINE_NAME, measured_seconds, logistic_seconds)
    print_comparison(name, "River `VotingClassifier`, same rules", measured_seconds, voting_seconds)
    frame_seconds = time_interleaved(
        make_frame_timer(make_learner, workload, count_replay_mistakes(workload, label_delay=0)),
        make_frame_timer(linear_model.LogisticRegression, workload),
    )
    print_comparison("`predict_many` + `learn_many`, per row", BASELINE_NAME, *frame_seconds)
    _benchmark_sparse_features(
        dataclasses.replace(workload, event_count=workload.event_count // 5, label_delay=1000, is_sparse=True)
    )


def _benchmark_sparse_features(workload: Workload) -> None:
    grid = Grid.from_sample(workload.sample)
    for learner_class in (FindS, Halving, WeightedMajority, FixedShare, Winnow):
        make_learner = functools.partial(learner_class, grid if learner_class is FindS else workload.rules)
        seconds = time_interleaved(
            make_example_timer(make_learner, workload),
            make_example_timer(linear_model.LogisticRegression, workload),
        )
        name = f"`{learner_class.__name__}`, with a category and missing values"
        print_comparison(name, BASELINE_NAME, *seconds)


def _encode_shop_one_hot(x: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in x.items() if name != "shop"} | {f"shop{x['shop']}": 1}
