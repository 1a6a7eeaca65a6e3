"""Lists: their summaries, their values, and changes."""

import re

from fastapi import APIRouter, Response
from msgspec import Struct

from stream_learner.errors import InvalidInput
from stream_learner.messages.outputs import Document
from stream_learner.reports.formatting import format_count
from stream_learner.rules.references import find_list_lookups
from stream_learner.spec.model import Spec
from stream_learner_api.dashboard.workbench.context import PAGE_SIZE, Context, parse_form
from stream_learner_api.dependencies import RequestBody
from stream_learner_api.permissions import Role, require_role

router = APIRouter()


class ListForm(Struct):
    list: str
    values: str = ""
    action: str = "add"
    ttl: str | None = None


@router.get("/lists")
def get_lists_page(context: Context) -> Response:
    return context.render_template("lists", lists=context.client.get_lists(context.stream_name)["lists"])


@router.get("/list")
def get_list_page(context: Context, list: str, search: str = "", before: int | None = None) -> Response:
    client, stream_name = context.client, context.stream_name
    page = client.get_list(stream_name, list, search=search.strip() or None, before=before, limit=PAGE_SIZE)
    lists = client.get_lists(stream_name)["lists"]
    rule_names = [name for summary in lists if summary["name"] == list for name in summary["rules"]]
    return context.render_template("list", page=page, rule_names=rule_names, search=search, before=before)


@router.post("/list/change")
@require_role(Role.REVIEW)
def change_list(context: Context, body: RequestBody) -> Response:
    """Add or remove the pasted values, one on each line. Adding creates the list."""
    form = parse_form(body, ListForm)
    list_name = form.list.strip()
    values = [value for line in re.split(r"[\r\n]+", form.values) if (value := line.strip())]
    change: Document = {"add": values, "ttl": form.ttl}
    if form.action == "remove":
        if not values:
            raise InvalidInput("enter the values to remove, one on each line")
        change = {"remove": values}
    result = context.client.update_list(context.stream_name, list_name, author=context.analyst, **change)
    link = context.build_link("list", list=list_name) if result["applied"] else context.build_link("lists")
    return context.render_redirect(link, describe_change(result))


@router.post("/list/remove")
@require_role(Role.REVIEW)
def remove_value(
    context: Context, list: str, value: str, search: str = "", before: int | None = None
) -> Response:
    result = context.client.update_list(context.stream_name, list, remove=[value], author=context.analyst)
    message = f"Removed {value} from {list}." if result.get("removed") else describe_change(result)
    return context.render_redirect(
        context.build_link("list", list=list, search=search, before=before), message
    )


@router.post("/list/delete")
@require_role(Role.REVIEW)
def delete_list(context: Context, list: str) -> Response:
    context.client.delete_list(context.stream_name, list)
    return context.render_redirect(context.build_link("lists"), f"Deleted the list {list}.")


def describe_change(result: Document) -> str:
    if not result["applied"]:
        return f"The change to {result['list']} is stored, and takes effect when a worker reaches it."
    counts = f"{result['added']:,} added, {result['removed']:,} removed"
    return f"{result['list']} has {format_count(result['size'], 'value')}: {counts}."


def choose_list(feature: str, spec: Spec) -> str:
    """Return the first list that a rule blocks or reviews `feature` by, or else a name for a new list."""
    lookups = (
        lookup for rule in spec.rules if rule.then != "allow" for lookup in find_list_lookups(rule.when)
    )
    if list_name := next((lookup.list_name for lookup in lookups if lookup.feature_name == feature), None):
        return list_name
    return f"suspect_{re.sub(r'[^A-Za-z0-9]+', '_', feature)}"[:64]
