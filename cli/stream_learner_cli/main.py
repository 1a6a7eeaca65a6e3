"""The `stream-learner` command. Subcommands import their dependencies lazily, so that it starts quickly."""

import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from stream_learner.errors import InvalidInput, StreamLearnerError
from stream_learner_cli.commands import archive, feed, init, replay, service, snapshot, spec, status, theory

app = typer.Typer(
    help="Online learning with proven mistake bounds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("demo")(service.start_demo)
app.command("replay")(replay.replay_files)
app.command("init")(init.print_default_spec)
app.command("serve")(service.start_service)
app.command("feed")(feed.feed_files)
app.command("status")(status.print_status)
app.command("spec")(spec.print_spec)
app.command("apply")(spec.apply_spec)
app.command("rollback")(spec.roll_back_spec)
app.command("export")(archive.export_events)
app.command("erase")(archive.erase_value)
app.command("snapshot")(snapshot.save_snapshot)
app.command("api", rich_help_panel="Individual services")(service.start_api)
app.command("worker", rich_help_panel="Individual services")(service.start_worker)
app.add_typer(theory.app, name="theory")


def print_version(requested: bool) -> None:
    if requested:
        typer.echo(f"stream-learner {version('stream-learner')}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # XGBoost imports scikit-learn if it is installed, which takes 0.6 s. No command needs scikit-learn.
    sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
    try:
        app(prog_name="stream-learner")
    except (StreamLearnerError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InvalidInput) else 1)
