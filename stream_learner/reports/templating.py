"""Loads the Jinja templates, which escape every value, and the static files that they use."""

import importlib.resources
import inspect
from importlib.resources.abc import Traversable
from typing import Any

import jinja2

from stream_learner.reports import (
    bound_descriptions,
    formatting,
    health_checks,
    recommendations,
    served_loss,
    status_checks,
)


class Templates(jinja2.Environment):
    """The templates of `packages`, and then of this package. The functions of `formatting` are filters."""

    def __init__(self, *packages: str) -> None:
        super().__init__(autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False)
        self.loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, __package__)])
        self.filters.update(inspect.getmembers(formatting, inspect.isfunction))
        self.globals.update(
            bounds=bound_descriptions,
            recommendations=recommendations,
            checks=status_checks,
            health=health_checks,
            losses=served_loss,
        )

    def get_macros(self, template_name: str) -> Any:
        return self.get_template(template_name).module


def find_static_files(*packages: str) -> dict[str, Traversable]:
    """Return plotly.js and the static files of this package and `packages`, by file name."""
    files = [importlib.resources.files("plotly") / "package_data" / "plotly.min.js"]
    for package in (__package__, *packages):
        files += (importlib.resources.files(package) / "static").iterdir()
    return {file.name: file for file in files}
