"""Renders a replay's report: the dashboard's tabs as one self-contained HTML page."""

import itertools
import json
from collections.abc import Mapping, Sequence

from stream_learner.messages.outputs import Document
from stream_learner.reports.status_checks import check_replay
from stream_learner.reports.templating import Templates, find_static_files
from stream_learner.reports.views import TABS, StreamView
from stream_learner.spec.model import Spec


def render_report(
    *,
    metrics: Document,
    history: Document,
    experts: Document,
    spec: Spec,
    rejected: Sequence[Document],
    left_out: Mapping[str, str],
    notes: Sequence[str],
) -> str:
    """Render every view in advance. A view refers to panels by index, so each panel is embedded once."""
    stream_view = StreamView(metrics, history, experts, spec, check_replay(metrics))
    has_timestamps = any(history["time"])
    panel_indices: dict[str, int] = {}
    views = {}
    for tab, axis in itertools.product(TABS, ["labelled", "time"] if has_timestamps else ["labelled"]):
        for learner_name in metrics["learners"] if tab == "summary" else [""]:
            views[f"{tab} {axis} {learner_name}"] = {
                element_id: panel_indices.setdefault(json.dumps(panel), len(panel_indices))
                for element_id, panel in stream_view.render_panels(tab, learner_name, axis == "time").items()
            }
    template = Templates().get_template("report.html")
    return template.render(
        metrics=metrics,
        rejected=rejected,
        left_out=left_out,
        notes=notes,
        has_timestamps=has_timestamps,
        views=views,
        panels=list(map(json.loads, panel_indices)),
        static_files={name: file.read_text(encoding="utf-8") for name, file in find_static_files().items()},
    )
