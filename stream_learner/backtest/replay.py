"""Replays historical data through a stream in a local store."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from stream_learner.backtest.result import ReplayResult
from stream_learner.engine.background_compilation import compile_in_background
from stream_learner.engine.driver import StreamDriver, create_local_store
from stream_learner.engine.engine import Engine, get_signing_key
from stream_learner.errors import InvalidInput, SpecError
from stream_learner.messages.commands import build_list_changes
from stream_learner.messages.outputs import Rejection
from stream_learner.metrics.builder import build_metrics
from stream_learner.privacy.masking import CardMasker
from stream_learner.sources import inputs
from stream_learner.sources.dataset import Dataset, ReadOptions, open_dataset
from stream_learner.sources.options import DataOptions
from stream_learner.spec.model import Spec, SpecSource, load_spec
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.list_commands import mask_list_change
from stream_learner.state.list_reader import validate_list_references
from stream_learner.state.local_store import LocalStore

MAX_REPORTED_REJECTIONS = 20

type ListValues = Mapping[str, Iterable[Any]]  # by list name
type CommitObserver = Callable[[ChangeSet], None]


def replay(
    data: Any,
    label: Any = None,
    *,
    spec: SpecSource | None = None,
    delay: int | str | None = None,
    rules_only: bool = False,
    lists: ListValues | None = None,
    **flags: Any,
) -> ReplayResult:
    """Compute what the service would have predicted and learnt on `data`.

    Parameters
    ----------
    data
        A path, a glob pattern or a list of them; a pandas or polars frame; or any iterable of `(x, y)`,
        such as a River dataset.
    label
        The name of the label column or, for a frame, a sequence of labels. A missing label never arrives.
    spec
        A mapping, or the path of a TOML file. By default, the spec is inferred from a sample of the data.
    delay
        The delay of each label: a number of rows or, with `time`, a duration such as "7d". By default 0,
        but with `time`, profiles and no `label_time`, 7 days or a quarter of the data's span if shorter.
    rules_only
        Restrict the default spec to the learners that vote on rules.
    lists
        The values of each list that a rule reads as `lists.NAME`, by name.
    flags
        The command's flags, such as `time="at"`, `ignore=["note"]` or `labels="chargebacks.csv"`.

    Examples
    --------
    >>> examples = [({"amount": amount % 97}, amount % 97 > 72) for amount in range(1000)]
    >>> served = replay(examples, delay=10).metrics["served"]
    >>> served["mistakes"] <= served["bound"]
    True
    """
    if inputs.is_frame(data):
        if not isinstance(label, str | None):
            data, label = inputs.make_frame_source(data, label), inputs.LABEL_COLUMN
    elif not inputs.get_paths(data):
        if label is not None:
            raise InvalidInput("`label` applies only to a file or a frame; (x, y) pairs include their labels")
        data, label = inputs.make_pairs_source(data), inputs.LABEL_COLUMN
    read_options = ReadOptions(spec, delay, rules_only, for_replay=True)
    with open_dataset(data, DataOptions(label, **flags), read_options) as dataset:
        return replay_dataset("replay", load_spec(dataset.spec), dataset, lists=lists)


def replay_dataset(
    stream_name: str,
    spec: Spec,
    dataset: Dataset,
    on_commit: CommitObserver | None = None,
    lists: ListValues | None = None,
) -> ReplayResult:
    if spec.delays_labels_until_settled and not dataset.has_times:
        raise SpecError(
            'with `mature = true` or `unlabelled = "negative"`, labels are learnt when their events settle, '
            "which requires event times; name their column with --time"
        )
    driver, store = create_replay_stream(
        stream_name, spec, lists or {}, ids_repeat=dataset.has_duplicate_ids()
    )
    with compile_in_background():
        result = commit_replay(driver, store, driver.process_messages(dataset.iter_batches()), on_commit)
    return dataclasses.replace(result, left_out=dataset.left_out, notes=dataset.notes)


def create_replay_stream(
    stream_name: str, spec: Spec, lists: ListValues, *, ids_repeat: bool, masker: CardMasker | None = None
) -> tuple[StreamDriver, LocalStore]:
    """Return a new stream that has `lists`. Raise SpecError if a rule reads an unknown list."""
    store = create_local_store(spec, masker)
    driver = StreamDriver(stream_name, store, get_signing_key(), ids_repeat=ids_repeat)
    for list_name, values in lists.items():
        for change in build_list_changes(list_name, values, (), None, None):
            store.commit(driver.apply_command(mask_list_change(change, store), 0))
    validate_list_references(msgspec.structs.replace(spec, lists=[*spec.lists, *lists]), None, store)
    return driver, store


def commit_replay(
    driver: StreamDriver,
    store: LocalStore,
    change_sets: Iterable[ChangeSet],
    on_commit: CommitObserver | None,
) -> ReplayResult:
    """Commit the `change_sets` of `driver` to its `store`, and return the result."""
    rejections = list[Rejection]()
    for change_set in change_sets:
        store.commit(change_set)
        if on_commit:
            on_commit(change_set)
        rejections += change_set.rejections[: MAX_REPORTED_REJECTIONS - len(rejections)]
    engine = Engine.from_driver(driver, store)
    return ReplayResult(
        metrics=msgspec.to_builtins(build_metrics(driver.stream_name, driver.state)),
        history=engine.history(),
        experts=engine.experts(),
        engine=engine,
        rejected=msgspec.to_builtins(rejections),
        spec=driver.learner_set.spec,
    )
