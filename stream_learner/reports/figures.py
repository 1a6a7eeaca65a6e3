"""Charts of losses and label delays, as plotly figures in plain dicts."""

import itertools
import math
from typing import Any

from stream_learner.messages.outputs import Document
from stream_learner.reports import plotting
from stream_learner.reports.formatting import format_duration, format_timestamp
from stream_learner.reports.plotting import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, build_band, build_line
from stream_learner.reports.served_loss import uses_stream_costs

Y_AXIS_PADDING = 1.15
MAX_Y_RATIO = 3  # a line this many times higher than the main line is clipped, or it would flatten the others


def build_bound_figure(metrics: Document, history: Document, name: str, by_time: bool = False) -> Document:
    """Plot the cumulative loss of the learner `name`, and the stacked terms of its bound."""
    learner, curve = metrics["learners"][name], history["learners"][name]
    x, x_title = _get_x_axis(history, by_time)
    unit, late_flips = learner["bound_on"], _get_late_flips(curve)
    traces = _build_bound_bands(learner, curve, x, late_flips)
    bounds, overrides = curve["bound"], _get_override_losses(metrics, history, name)
    if overrides:
        bounds = _add_series(bounds, overrides)
        traces.append(build_band(x, overrides, "rule overrides", RED, "x"))
    if learner["tight_bound"] is not None:
        classical_bounds = _add_series(curve["classical_bound"], late_flips)
        traces.append(build_line(x, classical_bounds, "classical bound", PURPLE, 1.5, "dash"))
    if unit == "mistakes":
        bounds = [None if bound is None else int(bound) for bound in bounds]
    traces += [
        build_line(
            x,
            curve["always_negative"],
            "never blocking" if unit == "cost" else "always negative",
            GREY,
            2,
            "dot",
        ),
        build_line(x, bounds, "bound", ORANGE, 1.5),
        _build_restart_markers(curve, x),
    ]
    if overrides:
        traces.append(build_line(x, curve["loss"], "without rules", BLUE, 1.5, "dash"))
    traces.append(build_line(x, history["served"][unit] if overrides else curve["loss"], unit, BLUE, 3))
    layout = plotting.build_layout(name, x_title, f"cumulative {unit}")
    main_y = max(learner["bound"] or 0, learner[unit]) + (overrides[-1] if overrides else 0)
    if main_y and max(learner["always_negative"], learner["classical_bound"] or 0) > MAX_Y_RATIO * main_y:
        layout["yaxis"]["range"] = [0, main_y * Y_AXIS_PADDING]
    return {"data": [trace for trace in traces if any(y is not None for y in trace["y"])], "layout": layout}


def build_comparison_figure(metrics: Document, history: Document, by_time: bool = False) -> Document:
    """Plot every learner's cumulative cost, or its mistakes if the spec has no `[costs]`."""
    x, x_title = _get_x_axis(history, by_time)
    unit = "cost" if uses_stream_costs(metrics) else "mistakes"
    styles = zip(itertools.cycle(plotting.COLORS), itertools.cycle(plotting.DASH_STYLES))
    traces = []
    for name, curve in history["learners"].items():
        if name == metrics["serve"]:
            traces.append(build_line(x, curve[unit], f"{name} (served)", BLUE, 3))
        else:
            color, dash = next(styles)
            traces.append(build_line(x, curve[unit], name, color, 1.8, dash))
    layout = plotting.build_layout("comparison", x_title, f"cumulative {unit}")
    max_y = MAX_Y_RATIO * metrics["learners"][metrics["serve"]][unit]
    if 0 < max_y < max(learner[unit] for learner in metrics["learners"].values()):
        layout["yaxis"]["range"] = [0, max_y]
    return {"data": traces, "layout": layout}


def build_label_delay_figure(metrics: Document) -> Document | None:
    """Plot a histogram of label delays for each class. Return None if no label was delayed."""
    histograms = metrics["lateness"]
    totals = list(map(sum, zip(*histograms.values(), strict=True)))
    if len(totals) <= 1:
        return None
    buckets = range(next((index for index, total in enumerate(totals) if total), 0), len(totals))
    bars = [
        {
            "type": "bar",
            "name": f"{label} ({sum(counts):,})",
            "x": [format_duration(2**bucket) for bucket in buckets],
            "y": [counts[bucket] / sum(counts) for bucket in buckets],
            "marker": {"color": color, "pattern": {"shape": shape, "fillmode": "overlay"}},
        }
        for (label, counts), color, shape in zip(histograms.items(), (BLUE, ORANGE), ("", "/"), strict=True)
        if any(counts)
    ]
    layout = plotting.build_layout("label delay", "label delay, up to", "fraction of labels", ".1%")
    layout["xaxis"] |= {"type": "category", "showgrid": False, "fixedrange": True}
    layout["yaxis"] |= {"tickformat": ".0%", "fixedrange": True}
    return {"data": bars, "layout": layout}


def _build_bound_bands(
    learner: Document, curve: Document, x: list[Any], flips: list[float]
) -> list[Document]:
    """Split the bound into stacked bands, at the history points that have a bound."""
    indices = [index for index, bound in enumerate(curve["bound"]) if bound is not None]
    undelayed_bounds = [curve["bound"][index] - flips[index] for index in indices]
    x, flips = [x[index] for index in indices], [flips[index] for index in indices]
    delay_bands = [build_band(x, flips, "label delay", ORANGE, "/")] if any(flips) else []
    if learner["best_loss"] is None:
        return [build_band(x, undelayed_bounds, "bound without label delay", BLUE), *delay_bands]
    # Old history points have a null `best_loss`. For Weighted Majority it equals the best expert's loss.
    fallback = curve["best_expert" if learner["kind"] == "weighted_majority" else "best_loss"]
    best_losses = [curve["best_loss"][index] or fallback[index] or 0 for index in indices]
    regrets = [round(bound - loss, 1) for bound, loss in zip(undelayed_bounds, best_losses, strict=True)]
    comparator = "best sequence of experts" if learner["kind"] == "fixed_share" else "best expert"
    regret_band = build_band(x, regrets, "learning which is best", BLUE)
    return [build_band(x, best_losses, comparator, GREEN), regret_band, *delay_bands]


def _build_restart_markers(curve: Document, x: list[Any]) -> Document:
    count_pairs = itertools.pairwise([0, *(count or 0 for count in curve["restarts"])])
    indices = [index for index, (previous, current) in enumerate(count_pairs) if current > previous]
    return {
        "name": "restarts",
        "mode": "markers",
        "x": [x[index] for index in indices],
        "y": [curve["loss"][index] for index in indices],
        "customdata": [curve["restarts"][index] for index in indices],
        "hovertemplate": "%{customdata:,} so far",
        "marker": {"symbol": "line-ns-open", "size": 10, "color": RED},
    }


def _get_override_losses(metrics: Document, history: Document, name: str) -> list[float]:
    """Return the running total that rule overrides add to the bound, or [] unless only `name` has served."""
    served, learner = metrics["served"], metrics["learners"][name]
    if name != metrics["serve"] or not served["overrides"] or None in (served["bound"], learner["bound"]):
        return []
    field = "override_cost" if uses_stream_costs(metrics) else "overrides"
    is_only_served = math.isclose(served["bound"], learner["bound"] + served[field])
    return [loss or 0 for loss in history["served"][field]] if is_only_served else []


def _get_late_flips(curve: Document) -> list[float]:
    """Return `late_flips`. Where an old history point has null, it is `bound` minus `classical_bound`."""
    points = zip(curve["late_flips"], curve["bound"], curve["classical_bound"], strict=True)
    return [
        round((bound or 0) - (classical_bound or 0)) if late_flips is None else late_flips
        for late_flips, bound, classical_bound in points
    ]


def _add_series(bounds: list[float | None], terms: list[float]) -> list[float | None]:
    return [None if bound is None else bound + term for bound, term in zip(bounds, terms, strict=True)]


def _get_x_axis(history: Document, by_time: bool) -> tuple[list[Any], str]:
    """Return the x values and the axis title."""
    if by_time:
        return list(map(format_timestamp, history["time"])), plotting.TIME_AXIS_TITLE
    return history["labelled"], "labelled events"
