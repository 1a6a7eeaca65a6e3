"""Routes that return the dashboard's panels, as escaped HTML and figures. They are not a public interface."""

import html
from urllib.parse import urlencode

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from stream_learner.client.sync_client import Client
from stream_learner.errors import NotFound
from stream_learner.metrics.schemas import History, LearnerCurve
from stream_learner.reports.status_checks import check_live_stream
from stream_learner.reports.views import StreamView
from stream_learner.spec.model import load_spec
from stream_learner_api.dashboard.event_details import build_label_history, find_event, group_features
from stream_learner_api.dashboard.page import templates
from stream_learner_api.dependencies import StreamClient
from stream_learner_api.routes.streams import Cursor, MistakeFilters

MISTAKE_PAGE_SIZE = 15
REJECTION_PAGE_SIZE = 5
MAX_EVENT_MISTAKES = 1000


router = APIRouter()


@router.get("/overview")
def get_overview_panels(request: Request, client: StreamClient) -> Response:
    statuses = client.streams()
    event_counts = {status["name"]: status["metrics"]["events"] for status in statuses if status["metrics"]}
    table = templates.get_macros("overview.html").render_stream_table(statuses)
    panels = {"streams": table, "notice": _render_notice(request)}
    return JSONResponse({"panels": panels, "events": event_counts})


@router.get("/stream")
def get_stream_panels(
    name: str,
    request: Request,
    client: StreamClient,
    tab: str = "summary",
    learner: str = "",
    axis: str = "labelled",
) -> Response:
    status, history = client.status(name), client.history(name)
    metrics, learner_names = status["metrics"], list(status["metrics"]["learners"])
    if history["learners"].keys() != set(learner_names):  # the spec changed between the two reads
        history = msgspec.to_builtins(History([], [], dict.fromkeys(learner_names, LearnerCurve())))
    spec, checks = load_spec(client.spec(name)), check_live_stream(status)
    view = StreamView(metrics, history, client.experts(name), spec, checks, client.specs(name))
    learner = learner if learner in learner_names else metrics["serve"]
    panels = view.render_panels(tab, learner, axis == "time") | {"notice": _render_notice(request)}
    return JSONResponse({"panels": panels, "learners": learner_names, "events": {name: metrics["events"]}})


@router.get("/mistakes")
def get_mistake_panel(
    name: str, client: StreamClient, filters: MistakeFilters, before: Cursor = None
) -> Response:
    page = client.mistakes(name, before=before, limit=MISTAKE_PAGE_SIZE, **filters)
    panel = templates.get_macros("mistakes.html").render_mistakes(page)
    return JSONResponse({"panels": {"mistakes": panel}, "next": page["next"]})


@router.get("/rejected")
def get_rejection_panel(name: str, client: StreamClient, before: Cursor = None) -> Response:
    page = client.rejected(name, before, REJECTION_PAGE_SIZE)
    panel = templates.get_macros("macros.html").render_rejections(page["rejected"])
    return JSONResponse({"panels": {"rejected": panel}, "next": page["next"]})


@router.get("/event")
def get_event_panel(name: str, id: str, client: StreamClient) -> Response:
    return JSONResponse({"panels": {"event": _render_event(name, id, client)}})


def _render_event(name: str, id: str, client: Client) -> str:
    macros = templates.get_macros("event.html")
    try:
        event = find_event(client, name, id)
    except NotFound:
        id = id.strip() or id
        rejection_page = client.rejected(name, limit=REJECTION_PAGE_SIZE, id=id)
        mistakes = client.mistakes(name, limit=MAX_EVENT_MISTAKES, id=id)["mistakes"]
        if not (mistakes or rejection_page["rejected"]):
            raise
        return str(macros.render_log_entries(id, mistakes, rejection_page))
    id, spec, mistakes = event["id"], load_spec(client.spec(name)), []
    rejection_page = client.rejected(name, limit=REJECTION_PAGE_SIZE, id=id)
    # Search the log only if the label may have replaced an earlier label or an assumed negative.
    may_be_correction = (
        event["revision"] or event["previous_label"] is not None or spec.unlabelled == "negative"
    )
    if event["labelled_at"] is not None and may_be_correction:
        mistakes = client.mistakes(name, limit=MAX_EVENT_MISTAKES, id=id)["mistakes"]
    labels, features = build_label_history(event, mistakes), group_features(event, spec)
    workbench_link = f"workbench#{name}/payment?{urlencode({'id': id})}"
    return str(macros.render_event(event, labels, features, rejection_page, workbench_link))


def _render_notice(request: Request) -> str:
    return html.escape(request.app.state.settings.notice or "")
