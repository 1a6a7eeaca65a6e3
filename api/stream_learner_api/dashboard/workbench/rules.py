"""Decision rules: their statistics, the editor with its backtest, and suggested rules."""

from typing import Literal

from fastapi import APIRouter, Response
from msgspec import Struct

from stream_learner.errors import ArchiveNotConfigured, ArchiveUnavailable, InvalidInput, NotFound, RuleError
from stream_learner.rules.parser import format_feature_reference
from stream_learner.spec.model import RISK_FEATURE, Spec
from stream_learner_api.archive_threads import run_in_archive_thread, run_in_scan_thread
from stream_learner_api.dashboard.workbench.context import Context, WorkbenchContext, parse_form
from stream_learner_api.dashboard.workbench.search import list_feature_names
from stream_learner_api.dependencies import RequestBody
from stream_learner_api.permissions import Role, require_role

MODE_DESCRIPTIONS = {
    "shadow": "in shadow: it is scored, and changes no decision",
    "on": "on",
    "earned": "on while it outperforms the model",
}
router = APIRouter()

type Action = Literal["block", "review", "allow"]
type Mode = Literal["shadow", "on", "earned"]


class RuleForm(Struct):
    name: str = ""
    when: str = ""
    then: Action = "block"
    mode: Mode = "shadow"


@router.get("/rules")
def get_rules_page(context: Context) -> Response:
    spec, version = context.load_versioned_spec()
    is_pending = context.client.specs(context.stream_name, limit=1)[0]["pending"]
    metrics = context.client.metrics(context.stream_name)
    return context.render_template(
        "rules", spec=spec, version=version, metrics=metrics, is_pending=is_pending
    )


@router.get("/rule")
@run_in_archive_thread
def get_rule_editor(
    context: Context, edit: str | None = None, rule: str = "", when: str = "", then: Action = "block"
) -> Response:
    """Edit the rule named `edit`, or else a new one that starts from `rule`, `when` and `then`."""
    spec, version = context.load_versioned_spec()
    rules = {item.name: item for item in spec.rules}
    if edit is not None and edit not in rules:
        raise NotFound(f"the stream has no rule named {edit[:80]!r}: it may have been retired")
    return context.render_template(
        "rule_editor",
        rule=RuleForm(rule, when, then) if edit is None else rules[edit],
        base_version=None if edit is None else version,
        references=_list_references(context, spec),
    )


@router.post("/rule/check")
@require_role(Role.READ)
def check_rule(context: Context, body: RequestBody) -> Response:
    if not (when := parse_form(body, RuleForm).when).strip():
        return context.render_template("rule_check")
    try:
        result = context.client.check_rule(context.stream_name, when)
    except InvalidInput as error:
        return context.render_template("rule_check", when=when, error=error)
    return context.render_template("rule_check", when=when, result=result)


@router.post("/rule/backtest")
@require_role(Role.READ)
@run_in_scan_thread
def backtest_rule(context: Context, body: RequestBody) -> Response:
    form = parse_form(body, RuleForm)
    try:
        backtest = context.client.backtest_rule(context.stream_name, form.when, form.then)
    except RuleError as error:
        return context.render_template("rule_check", when=form.when, error=error)
    spec, _ = context.load_versioned_spec()
    return context.render_template("backtest", backtest=backtest, rule=form, spec=spec)


@router.post("/rule/save")
def save_rule(context: Context, body: RequestBody, base_version: int | None = None) -> Response:
    """Add a rule, or change the one that the analyst saw in the spec version `base_version`."""
    form, client = parse_form(body, RuleForm), context.client
    name, fields = form.name.strip(), {"when": form.when.strip(), "then": form.then, "mode": form.mode}
    if base_version is None:
        client.add_rule(context.stream_name, {"name": name} | fields, author=context.analyst)
    else:
        client.update_rule(
            context.stream_name, name, fields, base_version=base_version, author=context.analyst
        )
    message = f"Saved {name}. It is {MODE_DESCRIPTIONS[form.mode]}."
    return context.render_redirect(context.build_link("rules"), message)


@router.post("/rule/mode")
def set_rule_mode(context: Context, rule: str, mode: Mode, base_version: int) -> Response:
    context.client.update_rule(
        context.stream_name, rule, {"mode": mode}, base_version=base_version, author=context.analyst
    )
    return context.render_redirect(context.build_link("rules"), f"{rule} is {MODE_DESCRIPTIONS[mode]}.")


@router.post("/rule/retire")
def retire_rule(context: Context, rule: str, base_version: int) -> Response:
    context.client.retire_rule(context.stream_name, rule, base_version=base_version, author=context.analyst)
    return context.render_redirect(context.build_link("rules"), f"Retired {rule}.")


@router.get("/suggestions")
def get_suggestions_page(context: Context) -> Response:
    return context.render_template("suggestions")


@router.get("/suggestions/results")
@run_in_scan_thread
def get_suggestions(context: Context) -> Response:
    result = context.client.suggest_rules(context.stream_name)
    return context.render_template("suggestion_results", result=result)


def _list_references(context: WorkbenchContext, spec: Spec) -> list[str]:
    """Return the expressions that read each feature and list. Rules can be edited with no archive."""
    try:
        archived_names = list_feature_names(context)
    except ArchiveNotConfigured, ArchiveUnavailable:
        archived_names = []
    key_names = [name for profile in spec.profiles for name in profile.by]
    feature_names = dict.fromkeys([RISK_FEATURE, *archived_names, *key_names, *spec.features])
    list_names = [summary["name"] for summary in context.client.get_lists(context.stream_name)["lists"]]
    return [*map(format_list_reference, list_names), *map(format_feature_reference, feature_names)]


def format_list_reference(name: str) -> str:
    is_identifier = "." not in name and format_feature_reference(name) == name
    return f"lists.{name}" if is_identifier else f"lists[{name!r}]"
