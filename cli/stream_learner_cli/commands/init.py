"""`stream-learner init`."""

import typer

from stream_learner.sources.options import DataOptions
from stream_learner_cli.file_options import Files, LabelDelay, RulesOnly, add_data_options
from stream_learner_cli.spec_writer import format_spec
lazy from stream_learner.sources.dataset import ReadOptions, open_dataset


@add_data_options
def print_default_spec(
    files: Files, data_options: DataOptions, delay: LabelDelay = None, rules_only: RulesOnly = False
) -> None:
    """Print a spec inferred from a sample of a file's features."""
    with open_dataset(files, data_options, ReadOptions(None, delay or 0, rules_only)) as dataset:
        typer.echo(format_spec(dataset.spec, dataset.format_notes()).encode())
