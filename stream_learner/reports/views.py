"""Renders the panels of each tab. A panel's key is the id of its element in `stream.html`."""

import dataclasses
from collections.abc import Sequence

from stream_learner.messages.outputs import Document
from stream_learner.reports import decision_figures, figures, risk_figures
from stream_learner.reports.spec_changes import add_version_markers
from stream_learner.reports.status_checks import StatusChecks
from stream_learner.reports.templating import Templates
from stream_learner.spec.model import Spec

type Panels = dict[str, str | Document | None]  # HTML, a figure, or None for a figure with no data

TABS = ("summary", "decisions", "learners", "labels", "logs")
_templates = Templates()


@dataclasses.dataclass(frozen=True)
class StreamView:
    metrics: Document
    history: Document
    experts: Document
    spec: Spec
    checks: StatusChecks
    spec_versions: Sequence[Document] = ()

    def render_panels(self, tab: str, learner_name: str, by_time: bool) -> Panels:
        """Render the status checks and warnings, which every tab shows, and the panels of `tab`."""
        macros = _templates.get_macros("summary.html")
        panels: Panels = {name: macros.render_check(check) for name, check in self.checks._asdict().items()}
        panels["warnings"] = macros.render_warnings(self.metrics, self.spec)
        match tab:
            case "summary":
                panels |= self._render_summary(learner_name, by_time)
            case "decisions":
                panels |= self._render_decisions(by_time)
            case "learners":
                panels |= self._render_learners(by_time)
            case "labels":
                panels["labels"] = _templates.get_macros("labels.html").render_counts(self.metrics, self.spec)
                panels["label-delay-chart"] = figures.build_label_delay_figure(self.metrics)
        return panels

    def _render_summary(self, learner_name: str, by_time: bool) -> Panels:
        macros = _templates.get_macros("summary.html")
        figure = figures.build_bound_figure(self.metrics, self.history, learner_name, by_time)
        add_version_markers(figure, self.spec_versions, "clock" if by_time else "labelled")
        return {
            "summary": macros.render_summary(self.metrics),
            "bound-description": macros.render_bound_description(self.metrics, self.spec, learner_name),
            "bound-chart": figure if self.history["labelled"] else None,
        }

    def _render_decisions(self, by_time: bool) -> Panels:
        macros, metrics, spec = _templates.get_macros("decisions.html"), self.metrics, self.spec
        if rate_figure := decision_figures.build_rate_figure(metrics, self.history, spec.review, by_time):
            add_version_markers(rate_figure, self.spec_versions, "clock" if by_time else "events")
        calibration_figure = risk_figures.build_calibration_figure(self.history)
        return {
            "decisions": macros.render_totals(metrics, spec),
            "rule-stats": macros.render_rule_stats(metrics, {rule.name: rule.when for rule in spec.rules}),
            "rate-chart": rate_figure,
            "risk-description": macros.render_risk_description(metrics, spec),
            "precision-recall-chart": decision_figures.build_precision_recall_figure(metrics, self.history),
            "calibration-description": macros.render_calibration_description(calibration_figure),
            "calibration-chart": calibration_figure,
            "threshold-description": macros.render_threshold_description(metrics, self.history),
            "threshold-chart": risk_figures.build_threshold_figure(metrics, self.history),
            "spec-changes": macros.render_spec_changes(self.spec_versions),
        }

    def _render_learners(self, by_time: bool) -> Panels:
        macros = _templates.get_macros("learners.html")
        figure = figures.build_comparison_figure(self.metrics, self.history, by_time)
        add_version_markers(figure, self.spec_versions, "clock" if by_time else "labelled")
        return {
            "learners": macros.render_learner_table(self.metrics, self.spec),
            "comparison-note": macros.render_comparison_note(self.metrics),
            "comparison-chart": figure if self.history["labelled"] else None,
            "models": macros.render_models(self.experts, self.metrics, self.spec),
        }
