"""One payment: its reasons, features and labels, the other payments of its keys, and their lists."""

from fastapi import APIRouter, Response
from msgspec import Struct

from stream_learner.errors import NotFound
from stream_learner.messages.outputs import Document
from stream_learner.spec.model import Spec, load_spec
from stream_learner_api.archive_threads import run_in_archive_thread
from stream_learner_api.dashboard.event_details import build_label_history, find_event, group_features
from stream_learner_api.dashboard.workbench.context import Context, WorkbenchContext, parse_form
from stream_learner_api.dashboard.workbench.keys import build_key_condition, find_keys
from stream_learner_api.dashboard.workbench.lists import choose_list, describe_change
from stream_learner_api.dashboard.workbench.reasons import describe_reasons
from stream_learner_api.dashboard.workbench.review import SkippedIds
from stream_learner_api.dependencies import RequestBody
from stream_learner_api.permissions import Role, require_role

RELATED_EVENT_COUNT = 5
REJECTION_COUNT = 5
router = APIRouter()


class ListChoiceForm(Struct):
    list: str


@router.get("/payment")
@run_in_archive_thread
def get_payment_page(context: Context, id: str, skip: SkippedIds, reviewing: bool = False) -> Response:
    """With `reviewing`, the page claims the payment, and a verdict opens the next one."""
    client, stream_name = context.client, context.stream_name
    spec, version = context.load_versioned_spec()
    try:
        event = find_event(client, stream_name, id)
    except NotFound as error:
        rejection_page = client.rejected(stream_name, limit=REJECTION_COUNT, id=id.strip() or id)
        return context.render_template("unknown_payment", id=id, error=error, rejection_page=rejection_page)
    keys, lists = find_keys(event["x"] or {}, spec), client.get_lists(stream_name)["lists"]
    deciding_spec = spec if event.get("spec_version") == version else _load_old_spec(context, event)
    return context.render_template(
        "payment",
        event=event,
        reasons=describe_reasons(event, deciding_spec or spec, deciding_spec is not None),
        labels=build_label_history(event, []),
        feature_groups=group_features(event, deciding_spec or spec),
        keys=[(key, build_key_condition(key)) for key in keys],
        list_controls={
            feature: _build_list_control(context, feature, value, lists, spec)
            for key in keys
            if len(key) == 1
            for feature, value in key.items()
        },
        reviewing=reviewing,
        skip=skip,
    )


@router.get("/payment/related")
@run_in_archive_thread
def get_related_payments(context: Context, id: str, where: str) -> Response:
    page = context.client.search_events(context.stream_name, where, limit=RELATED_EVENT_COUNT + 1)
    events = [event for event in page["events"] if event["id"] != id]
    has_more = page["next"] is not None or len(events) > RELATED_EVENT_COUNT
    return context.render_template(
        "related", events=events[:RELATED_EVENT_COUNT], has_more=has_more, where=where
    )


@router.post("/payment/list")
@require_role(Role.REVIEW)
def add_key_to_list(context: Context, body: RequestBody, feature: str, value: str) -> Response:
    client, list_name = context.client, parse_form(body, ListChoiceForm).list
    result = client.update_list(context.stream_name, list_name, add=[value], author=context.analyst)
    lists, (spec, _) = client.get_lists(context.stream_name)["lists"], context.load_versioned_spec()
    control = _build_list_control(context, feature, value, lists, spec)
    return context.render_template(
        "list_control", control=control, message="" if result["applied"] else describe_change(result)
    )


def _build_list_control(
    context: WorkbenchContext, feature: str, value: str, lists: list[Document], spec: Spec
) -> Document:
    member_names = context.client.find_lists(context.stream_name, value) if lists else []
    return {
        "feature": feature,
        "value": value,
        "memberships": [summary for summary in lists if summary["name"] in member_names],
        "other_names": [summary["name"] for summary in lists if summary["name"] not in member_names],
        "default_name": choose_list(feature, spec),
    }


def _load_old_spec(context: WorkbenchContext, event: Document) -> Spec | None:
    """Return the spec that decided `event`, or None if its version is unknown or no longer stored."""
    if not event.get("spec_version"):
        return None
    versions = context.client.specs(context.stream_name, before=event["spec_version"] + 1, limit=1)
    return load_spec(versions[0]["spec"]) if versions else None
