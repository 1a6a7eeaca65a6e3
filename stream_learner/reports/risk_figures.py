"""Charts of the risk: its calibration, and the money lost at each threshold."""

from stream_learner.messages.outputs import Document
from stream_learner.reports.plotting import BLUE, GREEN, GREY, ORANGE, RED, build_layout, build_line
from stream_learner.reports.served_loss import uses_stream_costs

MIN_CALIBRATION_LABELS = 10  # the rate of a bin with fewer labels is mostly noise
MAX_BASELINE_RATIO = 1.5  # the y axis ends at this multiple of the money lost by never blocking


def build_calibration_figure(history: Document) -> Document | None:
    """Plot the observed positive rate against the mean risk, for each range of risks with enough labels."""
    curve = history["calibration"]
    points = zip(curve["risk"], curve["rate"], curve["labelled"], strict=True)
    if not (shown_points := [point for point in points if point[2] >= MIN_CALIBRATION_LABELS]):
        return None
    risks, rates, label_counts = map(list, zip(*shown_points, strict=True))
    observed = build_line(risks, rates, "observed", BLUE, 2) | {
        "mode": "lines+markers",
        "customdata": label_counts,
        "hovertemplate": "risk %{x:.2%}: %{y:.2%} of %{customdata:,} labels are positive",
    }
    diagonal = build_line([0, 1], [0, 1], "perfect calibration", GREY, 1.5, "dot") | {"hoverinfo": "skip"}
    layout = build_layout("calibration", "risk", "positive rate")
    layout["hovermode"] = "closest"
    for axis in ("xaxis", "yaxis"):
        layout[axis] |= {"range": [0, 1.03], "tickformat": ".0%", "fixedrange": True}
    return {"data": [diagonal, observed], "layout": layout}


def build_threshold_figure(metrics: Document, history: Document) -> Document | None:
    """Plot the money lost if every event with at least each risk had been blocked."""
    curve = history["threshold_costs"]
    if not any(curve["cost"]):
        return None
    thresholds, has_costs = curve["risk"], uses_stream_costs(metrics)
    traces = [
        build_line(thresholds, curve["blocked"], "wrongly blocked", ORANGE, 1.5, "dash"),
        build_line(thresholds, curve["missed"], "missed", RED, 1.5, "dash"),
        build_line(thresholds, curve["cost"], "total", BLUE, 3),
    ]
    max_y = curve["cost"][-1]
    if has_costs:
        served_cost = metrics["served"]["cost"]
        traces.append(build_line(thresholds, [served_cost] * len(thresholds), "served", GREEN, 2, "dot"))
        max_y = max(max_y, served_cost)
    layout = build_layout("thresholds", "block at this risk or higher", "cost" if has_costs else "amount")
    layout["xaxis"] |= {"range": [0, 1], "tickformat": ".0%", "hoverformat": ".3~%", "fixedrange": True}
    layout["yaxis"] |= {"fixedrange": True} | ({"range": [0, MAX_BASELINE_RATIO * max_y]} if max_y else {})
    return {"data": traces, "layout": layout}
