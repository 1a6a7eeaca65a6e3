"""The `/metrics` route. All values are read from Redis, so every API process reports every stream."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    UnknownMetricFamily,
)

from stream_learner.messages.outputs import Document
from stream_learner_api.dependencies import StreamClient

router = APIRouter(tags=["probes"])
Counter, Gauge = CounterMetricFamily, GaugeMetricFamily
LATENCY_BUCKET_COUNT = 17  # from 1 ms, doubling to about a minute
LATENESS_BUCKET_COUNT = 33  # to about 50 days


class NetTotal(GaugeMetricFamily):
    """A total that a correction or a spec change can lower. Its public `_total` name is exported untyped."""


_MONEY_METRICS = {
    "money_missed": (Gauge, "Total amount of the false negatives."),
    "money_blocked": (Gauge, "Total amount of the false positives."),
}
_STREAM_METRICS = {
    "owned": (Gauge, "1 if a worker owns the stream."),
    "stopped": (Gauge, "1 if an error has stopped the stream."),
    "backlog": (Gauge, "Messages not yet processed."),
    "archive_lag_seconds": (Gauge, "Age of the oldest commit that is not archived. Absent with no archive."),
    "archive_failing": (Gauge, "1 if an error keeps commits from being archived."),
    "outbox_bytes": (Gauge, "Size of the commits that wait in Redis to be archived."),
    "events": (Counter, "Events predicted."),
    "late_events": (Counter, "Events whose time was before the stream's event time."),
    "fallbacks": (Counter, "Requests that got their fallback decision, because no prediction came in time."),
    "blocks_enforced": (Gauge, "1 if the caller enforces blocks, 0 if not. Absent while unknown."),
    "flagged": (Counter, "Events whose served prediction was positive."),
    "labelled": (NetTotal, "Events learnt and scored."),
    "positives": (NetTotal, "Labelled events that were positive."),
    "pending": (Gauge, "Events not yet learnt or dropped."),
    "maturing": (Gauge, "Pending events whose label has arrived."),
    "held_back": (Gauge, "Labels delayed until the preceding events have labels."),
    "out_of_step": (Gauge, "1 while labels are being delayed and none is learnt."),
    "unlearnt": (Counter, "Delayed labels whose label window expired."),
    "reported_positives": (Gauge, "Positive labels that have arrived and are not yet learnt."),
    "reported_caught": (Gauge, "Positive labels not yet learnt whose events were flagged."),
    "corrected": (Counter, "Labels that were corrected."),
    "late_positives": (Counter, "Positive labels that arrived after their events were assumed negative."),
    "unmatched": (Counter, "Labels whose event never arrived."),
    "too_late": (Counter, "Labels that arrived after the label window."),
    "dropped": (NetTotal, "Events dropped without being learnt."),
    "expired": (Counter, "Events whose label window expired with no label, or with a delayed one."),
    "duplicates": (Counter, "Duplicate messages ignored."),
    "early_labels": (Gauge, "Labels whose event has not yet arrived."),
    "rejected": (Counter, "Messages rejected."),
    "trimmed": (Counter, "Input entries trimmed before they were read."),
    "served_mistakes": (NetTotal, "Served predictions that were wrong."),
    "served_bound": (
        Gauge,
        "Upper bound on the served cost, or on the served mistakes if there are no costs.",
    ),
    "served_cost": (Gauge, "Total cost of the served predictions that were wrong, rules included."),
    "served_always_negative": (Gauge, "Total cost of never blocking, on the same labels as the served cost."),
    "served_override_cost": (Gauge, "The term of the served bound that is due to rule overrides."),
    "served_overrides": (NetTotal, "Labelled events on which a rule overrode the learner's prediction."),
    "served_precision": (Gauge, "Fraction of flags that were correct; an estimate if there is a holdout."),
    "served_recall": (Gauge, "Fraction of positives that were flagged; an estimate if there is a holdout."),
    "review_labelled": (NetTotal, "Events sent to review that have been labelled."),
    "review_positives": (NetTotal, "Events sent to review that were positive."),
    "review_verdicts": (Counter, "Events that got an analyst's verdict."),
    "review_overturned": (Counter, "Verdicts that a label from another source contradicted."),
    "held_out": (Counter, "Flagged events that the holdout did not block."),
    "average_precision": (Gauge, "Average precision of the risk."),
} | _MONEY_METRICS
_LEARNER_METRICS = _MONEY_METRICS | {
    "labelled": (NetTotal, "Events learnt and scored."),
    "mistakes": (NetTotal, "Wrong predictions."),
    "false_positives": (NetTotal, "Negatives that were predicted positive."),
    "false_negatives": (NetTotal, "Positives that were predicted negative."),
    "cost": (NetTotal, "Total cost of the wrong predictions."),
    "bound": (Gauge, "Upper bound on the learner's cost or mistakes."),
    "bound_on_cost": (Gauge, "1 if the bound and its terms are costs, 0 if they are mistakes."),
    "always_negative": (Gauge, "Loss of never blocking, in the unit of the bound."),
    "classical_bound": (Gauge, "The classical bound, excluding label delay."),
    "tight_bound": (Gauge, "The tight bound, excluding label delay. The lower of the two bounds applies."),
    "dissent": (Gauge, "The term of the tight bound that is due to disagreement among experts."),
    "late_flips": (NetTotal, "The term of the bound that is due to label delay."),
    "restarts": (NetTotal, "Restarts after every hypothesis was eliminated."),
    "errors": (NetTotal, "Exceptions raised by a River model."),
    "set_aside": (Gauge, "1 if the learner has failed and is quarantined."),
    "recent_error_rate": (Gauge, "Error rate on the last 1,000 labels."),
    "experts": (Gauge, "Number of experts in the pool."),
    "serving": (Gauge, "1 if the learner's predictions are served."),
}
_RULE_METRICS = _MONEY_METRICS | {
    "on": (Gauge, "1 if the rule affects decisions."),
    "fired": (NetTotal, "Events on which the rule fired."),
    "right": (NetTotal, "Labelled events on which the rule fired and was right."),
    "wrong": (NetTotal, "Labelled events on which the rule fired and was wrong."),
    "changed": (NetTotal, "Decisions that the rule changed, or would have changed if on."),
}
_FEATURE_METRICS = {"feature_missing": (Gauge, "1 if the spec uses the feature and no recent event has it.")}
# Maps label names to a name prefix and the metrics that have those labels.
_METRIC_GROUPS: dict[tuple[str, ...], tuple[str, dict[str, Any]]] = {
    ("stream",): ("stream_learner", _STREAM_METRICS),
    ("stream", "learner"): ("stream_learner_learner", _LEARNER_METRICS),
    ("stream", "rule"): ("stream_learner_rule", _RULE_METRICS),
    ("stream", "decision"): ("stream_learner", {"decisions": (Counter, "Events, by decision.")}),
    ("stream", "feature"): ("stream_learner", _FEATURE_METRICS),
}


@dataclasses.dataclass
class StreamCollector:
    statuses: list[Document]

    def collect(self) -> Iterator[Metric]:
        rows = [row for status in self.statuses for row in _extract_rows(status)]
        for label_names, (prefix, definitions) in _METRIC_GROUPS.items():
            group_rows = [(labels, values) for labels, values in rows if tuple(labels) == label_names]
            for key, (family_type, help_text) in definitions.items():
                families = [family_type(f"{prefix}_{key}", help_text, labels=label_names)]
                if family_type is NetTotal:
                    families.append(
                        UnknownMetricFamily(f"{prefix}_{key}_total", help_text, labels=label_names)
                    )
                for family, (labels, values) in itertools.product(families, group_rows):
                    if values.get(key) is not None:
                        family.add_metric(list(labels.values()), values[key])
                yield from families
        yield from self._build_histograms()

    def _build_histograms(self) -> Iterator[Metric]:
        latency = HistogramMetricFamily(
            "stream_learner_prediction_latency_seconds",
            "Time from an entry's arrival in Redis to the commit of its predictions.",
            labels=["stream"],
        )
        lateness = HistogramMetricFamily(
            "stream_learner_event_lateness_seconds",
            "How far each late event's time was before the stream's event time.",
            labels=["stream"],
        )
        for status in self.statuses:
            buckets = _build_buckets(status["latency"]["counts"], LATENCY_BUCKET_COUNT)
            latency.add_metric([status["name"]], buckets, status["latency"]["seconds"])
            if metrics := status["metrics"]:
                buckets = _build_buckets(metrics["event_lateness"], LATENESS_BUCKET_COUNT)
                lateness.add_metric([status["name"]], buckets, None)
        yield from (latency, lateness)


def _build_buckets(counts: list[int], bucket_count: int) -> list[tuple[str, int]]:
    """Convert `counts`, whose bucket i ends at 2**i milliseconds, to cumulative buckets in seconds."""
    totals = itertools.accumulate((counts + [0] * bucket_count)[:bucket_count])
    return [*((str(2**index / 1000), total) for index, total in enumerate(totals)), ("+Inf", sum(counts))]


def _extract_rows(status: Document) -> Iterator[tuple[dict[str, str], Document]]:
    """Yield the labels, and the values by metric key, of a stream and of each of its parts."""
    labels, metrics = {"stream": status["name"]}, status["metrics"] or {}
    values = status | metrics | {"owned": bool(status["owner"]), "stopped": bool(status["error"])}
    values["archive_lag_seconds"] = status.get("archive_lag")
    values["archive_failing"] = bool(status.get("archive_error"))
    for field in ("served", "reported", "review"):
        values |= _flatten_field(metrics, field)
    yield labels, values | _flatten_field(metrics.get("served", {}), "money")
    for name, learner in metrics.get("learners", {}).items():
        flags = {"serving": name == metrics["serve"], "set_aside": bool(learner["set_aside"])}
        flags["bound_on_cost"] = learner["bound_on"] == "cost"
        yield labels | {"learner": name}, learner | flags | _flatten_field(learner, "money")
    for name, rule in metrics.get("rules", {}).items():
        yield labels | {"rule": name}, rule | _flatten_field(rule, "money")
    for name, event_count in metrics.get("decisions", {}).items():
        yield labels | {"decision": name}, {"decisions": event_count}
    for name in metrics.get("missing_features", ()):
        yield labels | {"feature": name}, {"feature_missing": 1}


def _flatten_field(document: Document, field: str) -> Document:
    return {f"{field}_{key}": value for key, value in document.get(field, {}).items()}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_prometheus_metrics(client: StreamClient) -> Response:
    """Return every stream's counters, bounds, backlog and latency, in the Prometheus text format."""
    return Response(generate_latest(StreamCollector(client.streams())), media_type=CONTENT_TYPE_PLAIN_0_0_4)
