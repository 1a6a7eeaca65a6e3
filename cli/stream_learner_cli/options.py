"""The options that locate the service."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

lazy from stream_learner.client.sync_client import Client
lazy from stream_learner.redis_store.connection import retry_until_timeout
lazy from stream_learner.settings import Settings
lazy from stream_learner_cli.service.data_dir import get_redis_url

RedisUrl = Annotated[
    str | None, Option(help="redis://, rediss:// or unix://. By default, the private Redis of `serve`.")
]
ArchiveUrl = Annotated[
    str | None, Option(help="The archive's database: postgresql://. By default, the SQLite file of `serve`.")
]
DataDir = Annotated[
    Path | None,
    Option(help="Where `serve` stores its data and keys.", show_default="~/.local/share/stream-learner"),
]
Host = Annotated[str | None, Option(help="A non-loopback address needs a token.", show_default="127.0.0.1")]
Port = Annotated[int | None, Option(help="The HTTP port. 0 selects a free port.", show_default="8000")]
StreamName = Annotated[str, Argument(help="The stream's name.")]
TargetStream = Annotated[str, Option(help="The stream's name. The stream is created if it does not exist.")]


def open_client(
    redis_url: str | None, data_dir: Path | None, startup_timeout: float = 0, archive_url: str | None = None
) -> Client:
    """Connect, waiting up to `startup_timeout` seconds for a `serve` that is still starting."""
    settings = Settings.load(redis_url=redis_url, data_dir=data_dir, archive_url=archive_url)
    url = retry_until_timeout(lambda: get_redis_url(settings), startup_timeout)
    client = Client(
        url, archive_url=settings.archive_url, data_dir=settings.data_dir, max_backlog=settings.max_backlog
    )
    client.ping()
    return client
