"""Seeded, simulated events and rules."""

import csv
import dataclasses
import functools
import random
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_learner.features.schema import Schema
from stream_learner.messages.builder import build_batch
from stream_learner.messages.encoder import encode_batch
from stream_learner.messages.parser import parse_messages
from stream_learner.messages.typed_decoder import TypedDecoder
from stream_learner.spec.default import SAMPLE_ROWS, build_default_spec

type Example = tuple[dict[str, Any], bool]

FINE_THRESHOLDS = [index / 10 for index in range(-11, 12)]  # on 30 features, their pairs are 929,432 rules


@dataclasses.dataclass(frozen=True)
class Workload:
    event_count: int = 100_000
    feature_count: int = 30
    expert_count: int = 1000
    label_delay: int = 5000  # in events
    is_balanced: bool = False
    is_sparse: bool = False  # a tenth of the numbers are missing, and there is a category

    @property
    def feature_names(self) -> list[str]:
        return [f"v{index}" for index in range(self.feature_count)]

    @functools.cached_property
    def examples(self) -> list[Example]:
        rng = np.random.default_rng(0)
        matrix = rng.normal(size=(self.event_count, self.feature_count)).round(4)
        concept = matrix[:, 0] + matrix[:, 1] > 0 if self.is_balanced else (matrix[:, :2] > 1.5).all(axis=1)
        labels = concept ^ (rng.random(self.event_count) < (0.05 if self.is_balanced else 0.001))
        names = self.feature_names
        rows = [dict(zip(names, values, strict=True)) for values in matrix.tolist()]
        if self.is_sparse:
            sparse_rng = random.Random(0)
            rows = [
                {name: value for name, value in x.items() if sparse_rng.random() > 0.1}
                | {"shop": sparse_rng.choice("abc")}
                for x in rows
            ]
        return list(zip(rows, labels.tolist(), strict=True))

    @property
    def sample(self) -> list[dict[str, Any]]:
        """The features from which a grid or a default spec is inferred."""
        return [x for x, _ in self.examples[:SAMPLE_ROWS]]

    @functools.cached_property
    def rules(self) -> list[str]:
        """Conjunctions of two tests on random features, at thresholds that are multiples of 0.1."""
        rng = random.Random(1)

        def generate_test() -> str:
            if self.is_sparse and rng.random() < 0.1:
                return f"shop == {rng.choice('abc')!r}"
            return (
                f"v{rng.randrange(self.feature_count)} {rng.choice(['>', '<='])} {rng.randint(-25, 25) / 10}"
            )

        random_rules = (f"{generate_test()} and {generate_test()}" for _ in range(self.expert_count - 2))
        return ["False", "v0 > 1.4 and v1 > 1.5", *random_rules]

    @property
    def spec(self) -> dict[str, Any]:
        learner = {"name": "wm", "kind": "weighted_majority", "rules": self.rules}
        return {"unlabelled": "drop", "learners": [learner]}

    @functools.cached_property
    def json_lines(self) -> list[bytes]:
        """The events and their delayed labels, in arrival order."""
        events = [(index, {"id": f"t{index}", "x": x}) for index, (x, _) in enumerate(self.examples)]
        labels = [
            (index + self.label_delay, {"id": f"t{index}", "y": y})
            for index, (_, y) in enumerate(self.examples)
        ]
        return [
            msgspec.json.encode(message) for _, message in sorted(events + labels, key=lambda pair: pair[0])
        ]

    @functools.cached_property
    def binary_entries(self) -> list[bytes]:
        """The messages of `json_lines`, as entries of binary columns."""
        decoder = TypedDecoder(Schema(self.feature_names, [], []))
        batch = build_batch(parse_messages(b"\n".join(self.json_lines)), decoder)
        return [payload for payload, _ in encode_batch(batch, decoder.schema, lambda _: {}).payloads]

    def infer_default_spec(self, rules_only: bool = False) -> dict[str, Any]:
        return build_default_spec(self.sample, unlabelled="drop", rules_only=rules_only)[0]

    def make_fine_grid_spec(self, *learners: dict[str, Any]) -> dict[str, Any]:
        """Return a spec of `learners` over FINE_THRESHOLDS. They are named l0, l1 and so on."""
        return {
            "unlabelled": "drop",
            "features": {name: {"cuts": FINE_THRESHOLDS} for name in self.feature_names},
            "learners": [{"name": f"l{index}"} | learner for index, learner in enumerate(learners)],
        }

    def write_csv(self, path: Path) -> None:
        with path.open("w", newline="") as file:
            rows = ([*x.values(), int(y)] for x, y in self.examples)
            csv.writer(file).writerows([[*self.feature_names, "Class"], *rows])


def prefix_ids(json_lines: list[bytes], prefix: int) -> list[bytes]:
    """Return the same messages under new ids."""
    return [line.replace(b'"id":"', b'"id":"%04d' % prefix, 1) for line in json_lines]
