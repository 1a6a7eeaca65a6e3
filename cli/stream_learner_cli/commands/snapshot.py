"""`stream-learner snapshot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, echo

from stream_learner_cli.options import DataDir, RedisUrl, StreamName, open_client


def save_snapshot(
    stream: StreamName,
    output: Annotated[Path, Argument(help="The file to write.", dir_okay=False)],
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Save a live stream to a file that Engine.load opens. The stream keeps running."""
    with open_client(redis_url, data_dir) as client:
        client.snapshot(stream, output)
    echo(f"Saved {stream} to {output} ({output.stat().st_size:,} bytes).")
