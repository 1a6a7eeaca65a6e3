"""`stream-learner status`."""

import json
from typing import Annotated, Any

import typer

from stream_learner_cli.options import DataDir, RedisUrl, open_client
lazy from stream_learner.reports.status_checks import check_live_stream
lazy from stream_learner.spec.model import load_spec
lazy from stream_learner_cli.terminal import MAX_LIST_ITEMS, print_stream_summary, print_stream_table


def print_status(
    stream: Annotated[str | None, typer.Argument(help="The stream's name. By default, all streams.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Show the status of every stream, or one stream's learners and status checks."""
    with open_client(redis_url, data_dir) as client:
        status: dict[str, Any] = client.status(stream) if stream else {"streams": client.streams()}
        if as_json:
            typer.echo(json.dumps(status, indent=2))
        elif stream:
            print_stream_table([status])
            spec, experts = load_spec(client.spec(stream)), client.experts(stream)
            rejections = client.rejected(stream, limit=MAX_LIST_ITEMS)["rejected"]
            print_stream_summary(check_live_stream(status), status["metrics"], experts, spec, rejections)
        else:
            print_stream_table(status["streams"])
