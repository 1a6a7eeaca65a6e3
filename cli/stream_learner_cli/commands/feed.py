"""`stream-learner feed`."""

import sys
from typing import Annotated

import typer

from stream_learner.errors import Conflict, InvalidInput, NotFound
from stream_learner.sources.options import DataOptions
from stream_learner_cli.file_options import Files, LabelDelay, RulesOnly, SpecFile, add_data_options
from stream_learner_cli.options import DataDir, RedisUrl, TargetStream, open_client
lazy from stream_learner.reports.formatting import format_count
lazy from stream_learner.sources.dataset import ReadOptions, open_dataset
lazy from stream_learner_cli.feed_checks import (
    Overlap,
    check_not_in_future,
    describe_removed_rules,
    find_overlap,
)
lazy from stream_learner_cli.producer import limit_rate, send_batches, send_labels
lazy from stream_learner_cli.progress import show_progress

STARTUP_TIMEOUT_SECONDS = 10  # so that `serve &` can be followed directly by `feed`

Force = Annotated[
    bool,
    typer.Option(
        "--force",
        help="Let --spec remove rules or end label windows, and send rows older than the stream's traffic.",
    ),
]


@add_data_options
def feed_files(
    files: Files,
    data_options: DataOptions,
    stream: TargetStream,
    spec: SpecFile = None,
    delay: LabelDelay = None,
    rate: Annotated[float | None, typer.Option(help="The maximum number of events a second.")] = None,
    rules_only: RulesOnly = False,
    force: Force = False,
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Send a file to a stream. Run the command again to resume: no row is counted twice."""
    if rate is not None and not rate > 0:
        raise InvalidInput(f"--rate must be above 0, got {rate:g}")
    with (
        open_client(redis_url, data_dir, STARTUP_TIMEOUT_SECONDS) as client,
        show_progress("Sending") as on_progress,
    ):
        try:
            stored_spec = client.spec(stream)
        except NotFound:
            stored_spec = None
        read_options = ReadOptions(spec or stored_spec, delay, rules_only, for_feed=True)
        # Training cannot be undone, so every row is validated before the first is sent.
        with open_dataset(files, data_options, read_options, on_progress) as dataset:
            check_not_in_future(dataset.find_latest_time())
            changes_spec = dataset.spec != stored_spec
            overlap = find_overlap(client, stream, dataset) if stored_spec else Overlap()
            if stored_spec and not force:
                plan = client.apply(stream, dataset.spec, dry_run=True) if changes_spec else None
                removal = describe_removed_rules(plan) if plan else None
                if conflicts := list(filter(None, [removal, overlap.conflict])):
                    raise Conflict("; also, ".join(conflicts))
            if changes_spec:
                client.apply(stream, dataset.spec, force=force)
            for note in dataset.format_notes():
                print(note, file=sys.stderr)
            if overlap.expired_count:
                skipped = format_count(overlap.expired_count, "row")
                print(f"Skipped the first {skipped}, whose label windows have ended.", file=sys.stderr)
            batches = dataset.iter_batches(start_row=overlap.expired_count)
            batches = limit_rate(batches, rate) if rate else batches
            if dataset.labels_only:
                outcome = send_labels(client, stream, batches)
                summary = f"Sent {format_count(dataset.row_count, 'label')} to {stream}. {outcome}"
            else:
                send_batches(client, stream, batches)
                summary = (
                    f"Sent {format_count(dataset.row_count - overlap.expired_count, 'row')} to {stream}."
                )
    typer.echo(f"{summary} `stream-learner status {stream}` shows the stream's metrics.")
