"""Builds plotly traces and layouts as plain dicts. The colors suit both the light and the dark theme."""

from typing import Any

from stream_learner.messages.outputs import Document

type Series = list[Any]

BLUE, ORANGE, GREEN, GREY, RED, PURPLE = "#3b82f6", "#e08a1e", "#17a27a", "#8a919e", "#e0556b", "#b06ad9"
COLORS = (ORANGE, GREEN, PURPLE, RED, "#2aa9c9", "#a39a2a", GREY)
GRID_COLOR = "rgba(138,145,158,0.18)"
DASH_STYLES = ("solid", "dash", "dot", "dashdot", "longdash")
TIME_AXIS_TITLE = "time (UTC)"


def build_line(x: Series, y: Series, name: str, color: str, width: float, dash: str = "solid") -> Document:
    style = {"color": color, "width": width, "dash": dash}
    mode = "lines" if len(x) > 1 else "lines+markers"
    return {"name": name, "uid": name.encode().hex(), "mode": mode, "x": x, "y": y, "line": style}


def build_band(x: Series, y: Series, name: str, color: str, pattern: str = "") -> Document:
    """Build a filled area, which plotly stacks on the preceding bands."""
    pattern_colors = {"fgcolor": _add_alpha(color, 0.7), "bgcolor": _add_alpha(color, 0.2)}
    hatching = {"fillpattern": {"shape": pattern, "size": 6} | pattern_colors}
    fill: Document = hatching if pattern else {"fillcolor": _add_alpha(color, 0.25)}
    return build_line(x, y, name, color, 0) | {"stackgroup": "bands"} | fill


def build_layout(figure_id: str, x_title: str, y_title: str, y_format: str = ",.0f") -> Document:
    """Build a layout. The browser keeps the user's zoom while `figure_id` and `x_title` are unchanged."""
    axis = {"gridcolor": GRID_COLOR, "zeroline": False, "automargin": True, "ticklabelstandoff": 3}
    y_options = {"rangemode": "tozero", "hoverformat": y_format}
    x_options = {} if x_title == TIME_AXIS_TITLE else {"hoverformat": ",.0f"}
    return {
        "xaxis": axis | {"title": {"text": x_title, "standoff": 8}} | x_options,
        "yaxis": axis | {"title": {"text": y_title, "standoff": 8}} | y_options,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "reversed"},
        "showlegend": True,
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hovermode": "x unified",
        "uirevision": f"{figure_id} by {x_title}",
    }


def _add_alpha(hex_color: str, alpha: float) -> str:
    return "rgba({},{},{},{})".format(*bytes.fromhex(hex_color[1:]), alpha)
