"""The options that `init`, `feed` and `replay` share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from stream_learner.sources.options import DataOptions

Files = Annotated[
    list[Path], Argument(help="CSV, JSON, Parquet or workbook files, compressed or not, or a glob pattern.")
]
SpecFile = Annotated[Path | None, Option(help="A TOML spec. By default, the spec that `init` prints.")]
LabelDelay = Annotated[
    str | None,
    Option(
        help="The label delay: rows or, with --time, a duration such as 7d. 0 means instant labels.",
        show_default="up to 7d with --time and profiles, otherwise 0",
    ),
]
RulesOnly = Annotated[bool, Option("--rules-only", help="Use only rules in the default spec, and no models.")]

# The type, placeholder and help text of each field of DataOptions.
_DATA_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "label": (str, "COL", "The label column. An empty value means that no label arrived."),
    "labels": (list[Path], "FILE", "A separate file of labels, joined by --id."),
    "positive": (str, "VALUE", "The positive label."),
    "negative": (list[str], "VALUE", "A negative label. Repeatable."),
    "id": (str, "COL", "The event id column. By default, rows are numbered."),
    "time": (str, "COL", "The event time column."),
    "label_time": (str, "COL", "The column of label arrival times."),
    "ignore": (list[str], "COL", "A column that is not a feature. Repeatable."),
    "category": (list[str], "COL", "A column to read as a category, even if numeric. Repeatable."),
    "number": (list[str], "COL", "A column to read as a number, even if it looks like a code. Repeatable."),
    "key": (list[str], "COL", "A column to profile by, such as a card or account id. Repeatable."),
    "unlabelled": (str, "drop|negative", "How to treat an event that gets no label."),
    "settle": (str, "DURATION", "The time until an unlabelled event is assumed negative, such as 14d."),
    "false_negative_cost": (str, "EXPR", "The cost of allowing a positive, such as 'amount + 15'."),
    "false_positive_cost": (str, "EXPR", "The cost of blocking a negative, such as 'max(5, 0.1 * amount)'."),
    "time_format": (str, "FORMAT", "The time format: s, ms, days, or a strptime pattern."),
    "decimal": (str, "point|comma", "The decimal separator."),
    "encoding": (str, "NAME", "The text encoding, such as cp1251."),
    "sheet": (str, "NAME", "The sheet of a workbook."),
    "no_header": (bool, None, "The file has no header: name the columns column1, column2, ..."),
}


def add_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `data_options` parameter of `command` with one option for each field of DataOptions."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        data_options = DataOptions(**{name: arguments.pop(name) for name in _DATA_OPTIONS})
        command(data_options=data_options, **arguments)

    parameters = dict(inspect.signature(command).parameters)
    del parameters["data_options"]
    for name, (value_type, metavar, help_text) in _DATA_OPTIONS.items():
        option = Option(
            f"--{name.replace('_', '-')}", help=help_text, metavar=metavar, rich_help_panel="Data"
        )
        annotation, default = Annotated[value_type | None, option], False if value_type is bool else None
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
        )
    wrapper.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return wrapper
