"""`stream-learner theory`: the calculators, which print the same JSON as the HTTP API returns."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_learner.errors import InvalidInput
from stream_learner.theory import plans
from stream_learner.theory.calculators import CALCULATORS, wrap_calculator
from stream_learner_cli.options import DataDir, RedisUrl, open_client

app = typer.Typer(help="Calculate sample sizes, dimensions and mistake bounds.", no_args_is_help=True)


def print_result(result: Any) -> None:
    typer.echo(json.dumps(dataclasses.asdict(result), indent=2))


for name, calculator in CALCULATORS.items():
    app.command(name)(wrap_calculator(calculator, lambda text: typer.Option(help=text), print_result))


@app.command("plan")
def print_plan(
    spec: Annotated[Path | None, typer.Argument(help="A TOML spec.")] = None,
    stream: Annotated[str | None, typer.Option(help="A live stream, instead of a spec.")] = None,
    epsilon: Annotated[float, typer.Option(help="The maximum true error.")] = 0.1,
    delta: Annotated[float, typer.Option(help="The probability of exceeding the maximum true error.")] = 0.05,
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Each learner's pool size, its bound, and the labels needed for epsilon and delta."""
    if spec and not stream:
        print_result(plans.plan(spec, epsilon, delta))
    elif stream and not spec:
        with open_client(redis_url, data_dir) as client:
            print_result(plans.stream_plan(client, stream, epsilon, delta))
    else:
        raise InvalidInput(f"expected either a spec file or --stream, got {'both' if spec else 'neither'}")
