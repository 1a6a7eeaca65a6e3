"""Prints stream metrics and status checks as text."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table

from stream_learner.messages.outputs import Document
from stream_learner.reports import bound_descriptions, recommendations
from stream_learner.reports.formatting import (
    format_amount,
    format_bound,
    format_integer,
    format_loss,
    format_percent,
)
from stream_learner.reports.served_loss import get_served_loss
from stream_learner.reports.status_checks import QUESTIONS, StatusChecks, check_live_stream
from stream_learner.spec.model import Spec

MAX_LIST_ITEMS = 3  # of leading experts, important features and rejections
SEVERITY_SYMBOLS = {"ok": "ok", "unknown": "?", "warning": "!", "error": "!!"}
MAIN_COUNTERS = ("events", "labelled", "positives")
OPTIONAL_COUNTERS = ("pending", "dropped", "corrected", "duplicates", "rejected")  # printed unless zero
RULE_COUNTERS = ("fired", "labelled", "right", "wrong", "changed")
MONEY_COLUMNS = {"missed": "money\nmissed", "blocked": "wrongly\nblocked"}
REVIEW_MONEY_COLUMNS = {"reviewed": "money\nreviewed", "reviewed_positive": "reviewed,\npositive"}


def print_stream_table(statuses: list[Document]) -> None:
    rows, problems = [], []
    for status in statuses:
        checks, metrics = check_live_stream(status), status["metrics"]
        row = {
            "stream": status["name"],
            "health": checks.health.title,
            "performance": checks.performance.title,
        }
        if metrics:
            unit, loss, bound, _ = get_served_loss(metrics)
            row["events"], row["backlog"] = (
                format_integer(metrics["events"]),
                format_integer(status["backlog"]),
            )
            row["loss"] = format_loss(unit, loss)
            row["bound"] = format_bound(bound, unit)
        rows.append(row)
        if checks.health.severity in ("warning", "error"):
            problems.append(f"{status['name']}: {checks.health.detail}")
    if rows:
        _print_table(rows, text_column_count=3)
    else:
        print_escaped("There are no streams yet. `stream-learner feed` creates one from a file.")
    for problem in problems:
        print_escaped(problem)


def print_stream_summary(
    checks: StatusChecks, metrics: Document, experts: Document, spec: Spec, rejections: list[Document]
) -> None:
    counters = [*MAIN_COUNTERS, *(name for name in OPTIONAL_COUNTERS if metrics[name])]
    print_escaped(", ".join(f"{metrics[name]:,} {name}" for name in counters))
    print_escaped(recommendations.describe_rates(metrics))
    _print_learners(metrics, spec)
    _print_decisions(metrics)
    for learner_name, explanation in experts.items():
        if lines := list(_format_explanation(explanation)):
            print_escaped("\n  ".join([f"\n{learner_name}", *lines]))
    for rejection in rejections[:MAX_LIST_ITEMS]:
        print_escaped(f"\nRejected {rejection['id'] or 'a message'}: {rejection['reason']}")
    for note in recommendations.list_label_notes(metrics, spec):
        print_escaped(f"\n{note}")
    for question, check in zip(QUESTIONS, checks, strict=True):
        print_escaped(f"\n{question}\n  [{SEVERITY_SYMBOLS[check.severity]}] {check.title}. {check.detail}")
    for warning in recommendations.list_warnings(metrics, spec):
        print_escaped(f"\nWarning: {warning}")


def _print_learners(metrics: Document, spec: Spec) -> None:
    has_costs = any("cost" in learner for learner in metrics["learners"].values())
    rows = [
        {
            "learner": f"{name} *" if name == metrics["serve"] else name,
            "mistakes": format_integer(learner["mistakes"]),
            **({"cost": format_amount(learner.get("cost"))} if has_costs else {}),
            "bound": format_bound(learner["bound"], learner["bound_on"]),
            **({"bound\non": "" if learner["bound"] is None else learner["bound_on"]} if has_costs else {}),
            "false\npositives": format_integer(learner["false_positives"]),
            "false\nnegatives": format_integer(learner["false_negatives"]),
            "precision": format_percent(learner["precision"]),
            "recall": format_percent(learner["recall"]),
            **_format_money(learner),
        }
        for name, learner in metrics["learners"].items()
    ]
    best_rule, served_loss = bound_descriptions.find_best_rule(metrics, spec), get_served_loss(metrics)
    rows.append({"learner": "best single rule", served_loss.unit: format_amount(best_rule.loss)})
    baseline = {"learner": "always-negative baseline", "mistakes": format_integer(metrics["positives"])}
    rows.append(baseline | {served_loss.unit: format_amount(served_loss.baseline_loss)})
    _print_table(rows, text_column_count=1)
    print_escaped(f"* is served. {bound_descriptions.describe_bound(metrics, metrics['serve'])}")
    if metrics["labelled"]:
        print_escaped(f"\nBest single rule in hindsight: {best_rule.name}")


def _print_decisions(metrics: Document) -> None:
    decision_counts = ", ".join(f"{count:,} {action}" for action, count in metrics["decisions"].items())
    print_escaped(f"\nDecisions: {decision_counts}.")
    if description := bound_descriptions.describe_served_predictions(metrics):
        print_escaped(description)
    if metrics["decisions"]["review"]:
        print(
            "Reviewed events: {positives:,} positive of {labelled:,} labelled.".format_map(metrics["review"])
        )
    if metrics["average_precision"] is not None:
        print(f"Average precision of the risk: {metrics['average_precision']:.3f}.")
    if metrics["held_out"]:
        print(f"Precision and recall are estimated from the {metrics['held_out']:,} blocks in the holdout.")
    if money := metrics["served"].get("money"):
        missed, blocked = format_amount(money["missed"]), format_amount(money["blocked"])
        print(f"Money: {missed} missed, {blocked} wrongly blocked.")
        if money["reviewed"]:
            reviewed, positive = format_amount(money["reviewed"]), format_amount(money["reviewed_positive"])
            print(f"Money reviewed: {reviewed}, of which {positive} was positive.")
    rows = [
        {"rule": name, "action": rule["then"], "mode": rule["mode"]}
        | {counter: format_integer(rule[counter]) for counter in RULE_COUNTERS}
        | _format_money(rule)
        for name, rule in metrics["rules"].items()
    ]
    if rows:
        _print_table(rows, text_column_count=3)


def _format_money(scores: Document) -> dict[str, str]:
    if not (money := scores.get("money")):
        return {}
    columns = REVIEW_MONEY_COLUMNS if scores.get("then") == "review" else MONEY_COLUMNS
    return {heading: format_amount(money[field]) for field, heading in columns.items()}


def _format_explanation(explanation: Document) -> Iterator[str]:
    if "hypothesis" in explanation:
        yield explanation["hypothesis"]
    for leader in explanation.get("leaders", [])[:MAX_LIST_ITEMS]:
        losses = "".join(
            f" ({format_loss(unit, leader[unit])})" for unit in ("mistakes", "cost") if unit in leader
        )
        yield f"{format_percent(leader['weight']):>6}  {leader['name']}{losses}"
    for feature_name, importance in list(explanation.get("relies_on", {}).items())[:MAX_LIST_ITEMS]:
        yield f"{format_percent(importance):>6}  {feature_name}"


def print_escaped(text: str) -> None:
    """Escape control characters in user data, which a terminal would interpret."""
    print("".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text))


def _print_table(rows: list[dict[str, str]], text_column_count: int) -> None:
    """Print rows keyed by heading. The columns after the first `text_column_count` are right-aligned."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    headings = dict.fromkeys(heading for row in rows for heading in row)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < text_column_count else "right")
    for row in rows:
        table.add_row(*map(row.get, headings))
    Console(markup=False, highlight=False, width=200).print(table)
