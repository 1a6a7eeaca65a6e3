"""`stream-learner spec`, `apply` and `rollback`."""

import getpass
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from stream_learner_cli.options import DataDir, RedisUrl, StreamName, TargetStream, open_client
from stream_learner_cli.spec_writer import format_spec

_COUNT_DESCRIPTIONS = {
    "expired_events": "pending events whose label windows end (needs --force)",
    "expired_settled_events": "assumed negatives whose label windows end (needs --force)",
    "expired_early_labels": "early labels whose label windows end (needs --force)",
    "settled_events": "pending events that become assumed negatives",
}
DryRun = Annotated[bool, Option("--dry-run", help="Only validate the spec and print the plan.")]
Restart = Annotated[bool, Option("--restart", help="Reset learners whose state cannot be kept.")]
Force = Annotated[bool, Option("--force", help="End the label windows that the plan counts.")]
Author = Annotated[str | None, Option(help="Recorded with the new version.", show_default="your user name")]


def print_spec(
    stream: StreamName,
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Print a stream's spec as TOML, to edit and apply."""
    with open_client(redis_url, data_dir) as client:
        echo(format_spec(client.spec(stream), notes=[]).encode())


def apply_spec(
    file: Annotated[Path, Argument(help="A TOML spec.")],
    stream: TargetStream,
    dry_run: DryRun = False,
    restart: Restart = False,
    force: Force = False,
    author: Author = None,
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Apply a spec to a stream, in order with its events, and print what changes."""
    with open_client(redis_url, data_dir) as client:
        plan = client.apply(
            stream, file, restart=restart, force=force, dry_run=dry_run, author=author or _get_user_name()
        )
        if plan["created"]:
            other_names = [status["name"] for status in client.streams() if status["name"] != stream]
            echo(f"{'Would create' if dry_run else 'Created'} a new stream, {stream}.")
            echo(f"other streams: {', '.join(other_names) or 'none'}")
    _print_plan(plan, dry_run)


def roll_back_spec(
    stream: StreamName,
    version: Annotated[int, Argument(help="The version whose spec to apply again.", min=1)],
    dry_run: DryRun = False,
    restart: Restart = False,
    force: Force = False,
    author: Author = None,
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Apply an earlier version of a stream's spec as a new version, and print what changes."""
    with open_client(redis_url, data_dir) as client:
        plan = client.rollback_spec(
            stream, version, restart=restart, force=force, dry_run=dry_run, author=author or _get_user_name()
        )
    if not dry_run:
        echo(f"Version {plan['version']} of {stream} has the spec of version {version}.")
    _print_plan(plan, dry_run)


def _get_user_name() -> str | None:
    try:
        return getpass.getuser()
    except OSError:  # a container's uid may have no name
        return None


def _print_plan(plan: dict[str, Any], dry_run: bool) -> None:
    for line in format_plan(plan):
        echo(line)
    if dry_run:
        echo("This was a dry run: nothing has changed.")


def format_plan(plan: dict[str, Any]) -> Iterator[str]:
    for change in ("kept", "added", "restarted", "removed"):
        yield f"{change}: {', '.join(plan[change]) or 'nothing'}"
    for learner, rules in plan["removed_voting_rules"].items():
        yield from (f"voting rule removed from {learner}: {rule!r}" for rule in rules)
    for profile, aggregates in plan["removed_aggregates"].items():
        yield from (f"removed from profile {profile}: {aggregate!r}" for aggregate in aggregates)
    for field, description in _COUNT_DESCRIPTIONS.items():
        if plan[field]:
            yield f"{field}: {plan[field]:,} {description}"
