"""`stream-learner serve`, `api`, `worker` and `demo`."""

from typing import Annotated

from typer import Option

from stream_learner_cli.options import ArchiveUrl, DataDir, Host, Port, RedisUrl
lazy from stream_learner_cli.demo.runner import DEMO_NOTICE, run_demo
lazy from stream_learner_cli.service.roles import init_process, run_api, run_service, run_worker


def start_service(
    port: Port = None,
    host: Host = None,
    redis_url: RedisUrl = None,
    archive_url: ArchiveUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Run the API and a worker. With no Redis URL, also run a private Redis that stores its data on disk."""
    run_service(
        init_process(port=port, host=host, redis_url=redis_url, archive_url=archive_url, data_dir=data_dir)
    )


def start_api(
    port: Port = None,
    host: Host = None,
    redis_url: RedisUrl = None,
    archive_url: ArchiveUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Run the API and the dashboard."""
    run_api(
        init_process(port=port, host=host, redis_url=redis_url, archive_url=archive_url, data_dir=data_dir)
    )


def start_worker(
    redis_url: RedisUrl = None,
    archive_url: ArchiveUrl = None,
    data_dir: DataDir = None,
    health_port: Annotated[int | None, Option(help="Serve /healthz and /readyz on this port.")] = None,
    host: Annotated[
        str | None, Option(help="The address for --health-port.", show_default="127.0.0.1")
    ] = None,
    child: Annotated[bool, Option(hidden=True)] = False,
) -> None:
    """Run a worker. The streams are divided among all running workers."""
    settings = init_process(
        redis_url=redis_url, archive_url=archive_url, data_dir=data_dir, health_port=health_port, host=host
    )
    run_worker(settings, is_child=child)


def start_demo(port: Port = None) -> None:
    """Run the whole service on simulated card payments. No data is kept."""
    run_demo(init_process(port=port, host="127.0.0.1", notice=DEMO_NOTICE))
