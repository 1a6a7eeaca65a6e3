"""The output files of `replay`."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from msgspec import structs

from stream_learner.csv_export import write_rows
from stream_learner.errors import InvalidInput
from stream_learner.messages.outputs import Prediction
from stream_learner.reports.formatting import format_mistake_row
from stream_learner.spec.model import Spec
from stream_learner.state.change_set import ChangeSet


def check_distinct_paths(input_paths: list[Path | None], output_paths: list[Path | None]) -> None:
    used_paths = {path.resolve() for path in input_paths if path}
    for path in filter(None, output_paths):
        if path.resolve() in used_paths:
            raise InvalidInput(f"the output {path} would overwrite an input or another output: rename it")
        used_paths.add(path.resolve())


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[TextIO]:
    """Yield a file that replaces `path` if the block succeeds. A pipe or a device is written directly."""
    is_special_file = path.exists() and not path.is_file()
    target_path = path.resolve()
    write_path = path if is_special_file else target_path.with_name(f".{target_path.name}.{os.getpid()}")
    try:
        file = write_path.open("w", encoding="utf-8", newline="")
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
    try:
        with file:
            yield file
        if not is_special_file:
            write_path.replace(target_path)
    finally:
        if not is_special_file:
            write_path.unlink(missing_ok=True)


def create_csv_writer(
    spec: Spec, has_times: bool, predictions_file: TextIO | None, mistakes_file: TextIO | None
) -> Callable[[ChangeSet], None]:
    """Write the headers, and return a function that writes the rows of a change set."""
    prediction_columns = ["id", "prediction", "score", *(learner.name for learner in spec.learners)]
    mistake_columns = ["id", "learner", "error", "prediction", "label", "served"]
    mistake_columns += ["predicted_at", "labelled_at"] if has_times else []
    mistake_columns += ["taken_back", "assumed"]
    if predictions_file:
        write_rows(predictions_file, [[*prediction_columns, "decision", "risk", "reasons", "holdout"]])
    if mistakes_file:
        write_rows(mistakes_file, [mistake_columns])

    def write_change_set(change_set: ChangeSet) -> None:
        if predictions_file:
            write_rows(predictions_file, map(_format_prediction_row, change_set.predictions))
        if mistakes_file:
            rows = (format_mistake_row(structs.asdict(mistake)) for mistake in change_set.mistakes)
            write_rows(mistakes_file, ([row[column] for column in mistake_columns] for row in rows))

    return write_change_set


def _format_prediction_row(prediction: Prediction) -> list[object]:
    votes = prediction.prediction, prediction.score, *prediction.learners.values()
    reasons = "; ".join(prediction.reasons or ())
    return [prediction.id, *votes, prediction.decision, prediction.risk, reasons, prediction.holdout]
