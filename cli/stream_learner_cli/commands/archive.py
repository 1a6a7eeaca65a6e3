"""`stream-learner export` and `stream-learner erase`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from stream_learner.errors import StreamLearnerError
from stream_learner_cli.options import ArchiveUrl, DataDir, RedisUrl, StreamName, open_client


def export_events(
    stream: StreamName,
    output: Annotated[Path, Argument(help="The .parquet or .csv file to write.", dir_okay=False)],
    where: Annotated[str | None, Option(help="Only events on which this rule is true.")] = None,
    decision: Annotated[str | None, Option(help="allow, review or block.")] = None,
    label: Annotated[str | None, Option(help="true, false or none.")] = None,
    since: Annotated[str | None, Option(help="The earliest event time, in ISO 8601.")] = None,
    until: Annotated[str | None, Option(help="The end of the event times, which is excluded.")] = None,
    redis_url: RedisUrl = None,
    archive_url: ArchiveUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Write a stream's archived events to a file, with their decisions, labels and features."""
    filters: dict[str, Any] = {"decision": decision, "label": label, "since": since, "until": until}
    with open_client(redis_url, data_dir, archive_url=archive_url) as client:
        row_count = client.export_events(stream, output, where, **filters)
    echo(f"Exported {row_count:,} events of {stream} to {output}.")


def erase_value(
    stream: StreamName,
    feature: Annotated[str, Argument(help="The feature that identifies the person, such as card_id.")],
    value: Annotated[str, Argument(help="The feature's value.")],
    redis_url: RedisUrl = None,
    archive_url: ArchiveUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Erase a value's events, profile state and list entries from Redis and the archive, permanently."""
    with open_client(redis_url, data_dir, archive_url=archive_url) as client:
        result = client.erase_value(stream, feature, value)
    if not result["applied"]:
        raise StreamLearnerError(
            "the erasure is stored but is not complete. It completes when a worker and the archive are "
            f"available: see `stream-learner status {stream}`"
        )
    echo(f"Erased {result['erased']:,} events from {stream}.")
