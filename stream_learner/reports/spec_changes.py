"""Plots a stream's spec changes. `versions` is newest first, as `Client.specs` returns it."""

from collections.abc import Sequence

from stream_learner.messages.outputs import Document
from stream_learner.reports.formatting import format_timestamp
from stream_learner.reports.plotting import GREY

_MARKER_LINE = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": GREY, "width": 1}}
_MARKER_LABEL = {"textangle": 0, "textposition": "end", "xanchor": "right", "yanchor": "top"}


def add_version_markers(figure: Document, versions: Sequence[Document], x_field: str) -> None:
    """Add a vertical line for each spec change. `x_field` is "clock", "labelled" or "events"."""
    for version in versions:
        if version["events"] and version[x_field]:
            x = format_timestamp(version[x_field]) if x_field == "clock" else version[x_field]
            label = _MARKER_LABEL | {"text": f"v{version['version']}"}
            shapes = figure["layout"].setdefault("shapes", [])
            shapes.append(_MARKER_LINE | {"x0": x, "x1": x, "label": label})
