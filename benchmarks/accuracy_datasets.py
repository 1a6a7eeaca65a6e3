"""The accuracy benchmark's data: River's bundled datasets and generators, and optional public files."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from river import datasets
from river.datasets import synth

from benchmarks.workload import Example
from stream_learner.messages.message import POSITIVE
from stream_learner.sources.dataset import ReadOptions, open_dataset
from stream_learner.sources.options import DataOptions

GENERATED_ROW_COUNT = 20_000
# Each public dataset's file name, label delay in rows, and columns.
PUBLIC_FILES = {
    "creditcard": ("creditcard.csv.gz", 5000, DataOptions("Class", ignore=["Time"])),
    "mushroom": ("mushroom.csv", 100, DataOptions("class", positive="p")),
    "telco": ("telco_churn_yes_no.csv", 100, DataOptions("Churn", ignore=["customerID"])),
}


class BenchmarkDataset(NamedTuple):
    name: str
    label_delay: int
    load_examples: Callable[[], list[Example]]


def iter_datasets(data_directory: Path | None) -> Iterator[BenchmarkDataset]:
    for name, (file_name, label_delay, options) in PUBLIC_FILES.items():
        for path in data_directory.rglob(file_name) if data_directory else ():
            yield BenchmarkDataset(name, label_delay, functools.partial(_read_examples, path, options))
    yield _wrap_river_dataset("Phishing", 20, datasets.Phishing())
    yield _wrap_river_dataset("Bananas", 100, datasets.Bananas())
    segments = ((x, y == "window") for x, y in datasets.ImageSegments())
    yield _wrap_river_dataset("ImageSegments, window", 20, segments)
    generators = {
        "SEA, drifting": _chain_concepts(synth.SEA(index, noise=0.05, seed=index) for index in range(4)),
        "Agrawal, drifting": _chain_concepts(synth.Agrawal(index, seed=index) for index in (0, 2, 4, 6)),
        "STAGGER, drifting": _chain_concepts(synth.STAGGER(index % 3, seed=index) for index in range(4)),
        "Sine, drifting": _chain_concepts(synth.Sine(index, seed=index) for index in range(4)),
        "Hyperplane, drifting": synth.Hyperplane(seed=1, n_drift_features=5, mag_change=0.001),
        "RandomRBF": synth.RandomRBF(seed_model=1, seed_sample=2),
        "RandomTree": synth.RandomTree(seed_tree=1, seed_sample=2),
        "Mixed, drifting": _chain_concepts(synth.Mixed(index % 2, seed=index) for index in range(4)),
        "Waveform, first class": ((x, y == 0) for x, y in synth.Waveform(seed=1)),
        "LED, even digits": ((x, y % 2 == 0) for x, y in synth.LED(1, 0.1, irrelevant_features=True)),
        "Friedman, above 22": ((x, y > 22) for x, y in synth.Friedman(seed=1)),
    }
    for name, generator in generators.items():
        yield _wrap_river_dataset(f"{name} (simulated)", 100, generator)


def _chain_concepts(concepts: Iterable[Any]) -> Iterator[Any]:
    for concept in concepts:
        yield from concept.take(GENERATED_ROW_COUNT // 4)


def _wrap_river_dataset(name: str, label_delay: int, pairs: Iterable[Any]) -> BenchmarkDataset:
    def load_examples() -> list[Example]:
        return [
            ({str(feature_name): value for feature_name, value in x.items()}, bool(y))
            for x, y in itertools.islice(pairs, GENERATED_ROW_COUNT)
        ]

    return BenchmarkDataset(name, label_delay, load_examples)


def _read_examples(path: Path, options: DataOptions) -> list[Example]:
    with open_dataset(path, options, ReadOptions()) as dataset:
        return [
            *zip(batch.features, (batch.labels == POSITIVE).tolist(), strict=True)
            for batch in dataset.iter_batches()
        ]
