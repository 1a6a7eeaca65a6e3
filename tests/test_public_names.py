import inspect

import stream_learner

PUBLIC_NAMES = [
    *("AsyncClient", "Boosted", "Client", "Engine", "FindS", "FixedShare", "Grid", "Halving", "Linear"),
    *("Profiles", "WeightedMajority", "Winnow", "errors", "replay", "theory"),
]


def test_package_exports_exactly_the_public_names():
    assert stream_learner.__all__ == PUBLIC_NAMES
    assert set(dir(stream_learner)) >= set(PUBLIC_NAMES)
    assert [
        getattr(stream_learner, name).__name__.rpartition(".")[2] for name in PUBLIC_NAMES
    ] == PUBLIC_NAMES


def test_annotations_of_public_callables_resolve():
    for module in (stream_learner, stream_learner.theory):
        for name in module.__all__:
            if callable(member := getattr(module, name)):
                inspect.signature(member)
