"""Charts of decisions: flag and review rates, and the precision-recall curve of the risk."""

from stream_learner.messages.outputs import Document
from stream_learner.reports.formatting import compute_ratio, format_timestamp
from stream_learner.reports.plotting import BLUE, GREY, ORANGE, RED, TIME_AXIS_TITLE, build_layout, build_line

RATE_WINDOW_COUNT = 40  # a rate's window is 1/40 of the history, because shorter windows are mostly noise


def build_rate_figure(metrics: Document, history: Document, review: float, by_time: bool) -> Document | None:
    """Plot the flag and review rates, with the positive rate and the spec's `review` rate for reference."""
    totals = history["traffic"]
    event_counts = totals["events"]
    window_size = max(1, len(event_counts) // RATE_WINDOW_COUNT)
    if len(event_counts) <= window_size:
        return None
    flag_rates = _compute_rates(totals["flagged"], event_counts, window_size)
    review_rates = _compute_rates(totals["reviewed"], event_counts, window_size)
    x = list(map(format_timestamp, totals["time"]) if by_time else event_counts)[window_size:]
    traces = []
    if (positive_rate := compute_ratio(metrics["positives"], metrics["labelled"])) is not None:
        traces.append(build_line(x, [positive_rate] * len(x), "positive rate of labels", GREY, 1.5, "dot"))
    if review:
        traces.append(build_line(x, [review] * len(x), "current review setting", ORANGE, 1.5, "dot"))
    if review or totals["reviewed"][-1]:
        traces.append(build_line(x, review_rates, "reviewed", ORANGE, 2))
    traces.append(build_line(x, flag_rates, "flagged", BLUE, 2))
    layout = build_layout("rates", TIME_AXIS_TITLE if by_time else "events", "fraction of events", ".2%")
    layout["yaxis"]["tickformat"] = ".3~%"
    if not any(any(trace["y"]) for trace in traces):
        layout["yaxis"]["range"] = [0, 0.01]
    return {"data": traces, "layout": layout}


def _compute_rates(counts: list[int], event_counts: list[int], window_size: int) -> list[float]:
    """Convert cumulative `counts` to rates per event, over a sliding window of `window_size` points."""
    return [
        (counts[end] - counts[start]) / (event_counts[end] - event_counts[start])
        for start, end in enumerate(range(window_size, len(counts)))
    ]


def build_precision_recall_figure(metrics: Document, history: Document) -> Document | None:
    """Plot precision against recall at each risk threshold, with a marker for the served predictions."""
    curve, served = history["ranking"], metrics["served"]
    if not curve["recall"]:
        return None
    risk_text, hover_text = "risk ≥ %{customdata:.3~%}", "precision %{y:.1%}, recall %{x:.1%}"
    line = build_line(curve["recall"], curve["precision"], "by risk threshold", BLUE, 2)
    traces = [line | {"customdata": curve["risk"], "hovertemplate": f"{risk_text}: {hover_text}"}]
    if served["precision"] is not None and served["recall"] is not None:
        point = build_line([served["recall"]], [served["precision"]], "served predictions", RED, 0)
        marker = {"size": 11, "color": RED, "symbol": "diamond"}
        traces.append(point | {"mode": "markers", "marker": marker, "hovertemplate": hover_text})
    layout = build_layout("precision-recall", "recall", "precision")
    layout["hovermode"] = "closest"
    for axis in ("xaxis", "yaxis"):
        layout[axis] |= {"range": [0, 1.03], "tickformat": ".0%"}
    return {"data": traces, "layout": layout}
