"""The result of a replay."""

import dataclasses
from typing import Any

lazy from plotly.graph_objects import Figure

from stream_learner.engine.engine import Engine
from stream_learner.errors import InvalidInput
from stream_learner.messages.outputs import Document
from stream_learner.spec.model import Spec
lazy from stream_learner.reports.figures import build_bound_figure
lazy from stream_learner.reports.html_report import render_report


@dataclasses.dataclass(frozen=True)
class ReplayResult:
    """`metrics`, `history` and `experts` are the documents of the HTTP routes with those names."""

    metrics: Document
    history: Document = dataclasses.field(repr=False)
    experts: Document = dataclasses.field(repr=False)
    rejected: list[Document] = dataclasses.field(repr=False)
    """The first rejected messages."""
    spec: Spec = dataclasses.field(repr=False)
    engine: Engine = dataclasses.field(repr=False, compare=False)
    """The stream as the replay left it, ready for more events."""
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)
    """The reason for each feature that the default spec does not use."""
    notes: list[str] = dataclasses.field(default_factory=list)
    """The other decisions made while reading the data."""

    def plot(self, learner: str | None = None) -> Any:
        """Return a plotly figure of the mistakes and the bound of `learner`, by default the served one."""
        name = self.metrics["serve"] if learner is None else learner
        if name not in self.metrics["learners"]:
            raise InvalidInput(f"`learner` must be one of {list(self.metrics['learners'])}, got {name!r}")
        return Figure(build_bound_figure(self.metrics, self.history, name))

    def report(self) -> str:
        """Return a self-contained HTML page with the dashboard's figures."""
        return render_report(**{name: value for name, value in vars(self).items() if name != "engine"})
