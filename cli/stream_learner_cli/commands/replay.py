"""`stream-learner replay`."""

import contextlib
import gc
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from stream_learner.errors import InvalidInput
from stream_learner.sources.options import DataOptions
from stream_learner_cli.file_options import LabelDelay, RulesOnly, SpecFile, add_data_options
from stream_learner_cli.options import ArchiveUrl, DataDir, RedisUrl, open_client
lazy from stream_learner.backtest.archive_replay import replay_archive
lazy from stream_learner.backtest.replay import replay_dataset
lazy from stream_learner.reports.status_checks import check_replay
lazy from stream_learner.sources.dataset import ReadOptions, open_dataset
lazy from stream_learner.sources.files.paths import expand_paths
lazy from stream_learner.spec.model import load_spec
lazy from stream_learner_cli.outputs import check_distinct_paths, create_csv_writer, write_atomically
lazy from stream_learner_cli.progress import show_progress
lazy from stream_learner_cli.terminal import print_stream_summary

GC_THRESHOLD = 100_000  # at the default threshold, the garbage collector scans the same rows many times

OptionalFiles = Annotated[
    list[Path] | None,
    typer.Argument(help="CSV, JSON, Parquet or workbook files, compressed or not, or a glob pattern."),
]
ListFiles = Annotated[
    list[str] | None,
    typer.Option("--list", metavar="NAME=FILE", help="A list that rules read, one value a line. Repeatable."),
]
SourceStream = Annotated[
    str | None, typer.Option(help="Replay this stream's archive instead of files, by default with its spec.")
]


@add_data_options
def replay_files(
    data_options: DataOptions,
    files: OptionalFiles = None,
    spec: SpecFile = None,
    delay: LabelDelay = None,
    rules_only: RulesOnly = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the metrics, as JSON.")] = False,
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report.")] = None,
    predictions: Annotated[Path | None, typer.Option(help="Write every prediction as CSV.")] = None,
    mistakes: Annotated[Path | None, typer.Option(help="Write every mistake as CSV.")] = None,
    list_files: ListFiles = None,
    stream: SourceStream = None,
    redis_url: RedisUrl = None,
    archive_url: ArchiveUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Show what the service would have predicted on a file, with no Redis, or on a stream's archive."""
    files, output_paths, last_note = files or [], [report, predictions, mistakes], None
    if stream is None and not files:
        raise InvalidInput("expected a file to replay, or --stream NAME")
    if stream is not None and (files or delay or rules_only or data_options != DataOptions()):
        raise InvalidInput(
            "--stream replays the messages as they were archived, so it takes no file, --delay, --rules-only "
            "or data flag: make the change in --spec"
        )
    gc.set_threshold(GC_THRESHOLD)
    list_paths = dict(map(_parse_list_option, list_files or ()))
    input_paths = [*expand_paths([*files, *(data_options.labels or ())]), spec, *list_paths.values()]
    check_distinct_paths(input_paths, output_paths)
    lists = {name: _read_list_values(path) for name, path in list_paths.items()}
    with contextlib.ExitStack() as stack:
        report_file, predictions_file, mistakes_file = (
            stack.enter_context(write_atomically(path)) if path else None for path in output_paths
        )
        on_progress = stack.enter_context(show_progress("Replaying"))
        if stream is not None:
            client = stack.enter_context(open_client(redis_url, data_dir, archive_url=archive_url))
            loaded_spec = load_spec(spec or client.spec(stream))
            on_commit = create_csv_writer(loaded_spec, True, predictions_file, mistakes_file)
            lists = {item["name"]: [] for item in client.get_lists(stream)["lists"]} | lists
            archive = client.open_archive(stream)
            result = replay_archive(stream, loaded_spec, archive, lists, on_commit, on_progress)
            for note in result.notes:
                print(note, file=sys.stderr)
        else:
            read_options = ReadOptions(spec, delay, rules_only, for_replay=True)
            dataset = stack.enter_context(open_dataset(files, data_options, read_options, on_progress))
            last_note = dataset.delay_note
            for note in dataset.format_notes():
                if as_json or note != last_note:
                    print(note, file=sys.stderr)
            loaded_spec = load_spec(dataset.spec)
            on_commit = create_csv_writer(loaded_spec, dataset.has_times, predictions_file, mistakes_file)
            result = replay_dataset(files[0].name, loaded_spec, dataset, on_commit, lists)
        if report_file:
            report_file.write(result.report())
    if as_json:
        typer.echo(json.dumps(result.metrics, indent=2))
    else:
        checks = check_replay(result.metrics)
        print_stream_summary(checks, result.metrics, result.experts, loaded_spec, result.rejected)
        if last_note:
            typer.echo(f"\n{last_note}")


def _parse_list_option(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not (name and path):
        raise InvalidInput(f"--list must be NAME=FILE, got {text!r}")
    return name, Path(path)


def _read_list_values(path: Path) -> list[str]:
    try:
        return [line for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    except UnicodeDecodeError as error:
        raise InvalidInput(f"--list: {path} must be UTF-8 text: {error}") from None
