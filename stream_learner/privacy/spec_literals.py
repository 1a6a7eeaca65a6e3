"""Replaces the values that a spec names: its category values, and the literals of its rules.

Only the literals change, so the new spec has the same pools, in the same order.
"""

import ast
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stream_learner.card_data.feature_names import is_card_number_name
from stream_learner.errors import RuleError
from stream_learner.features.values import FeatureName, convert_to_category
from stream_learner.privacy.erased_value import ErasedValue, make_placeholder
from stream_learner.rules.parser import MAX_TOTAL_LENGTH

_HIDDEN_DIGITS = {"startswith": re.compile(r"[0-9]{7,11}"), "endswith": re.compile(r"[0-9]{5,11}")}


class LiteralEditor(NamedTuple):
    """Invalid parts of a spec or a rule are left as they are."""

    replace_literal: Callable[[FeatureName, Any], Any]  # returns the literal itself to keep it
    may_match: Callable[[str], bool]  # false for a rule that certainly has nothing to replace

    def edit_spec(self, document: Any) -> Any:
        """Return a new document, or `document` itself if nothing changes."""
        return _map_spec(document, self.edit_rule, self._edit_values)

    def edit_rule(self, rule: str) -> str:
        """The text around the literals is unchanged."""
        if not self.may_match(rule):
            return rule
        source = rule.strip().encode(errors="surrogatepass")
        line_offsets = [0, 0, *(match.end() for match in re.finditer(rb"\r\n?|\n", source))]
        edits = {
            (
                line_offsets[node.lineno] + node.col_offset,
                line_offsets[node.end_lineno or 0] + (node.end_col_offset or 0),
            ): repr(replacement).encode()
            for name, _, node in _find_literals(rule)
            if (replacement := self.replace_literal(name, node.value)) is not node.value
        }
        parts, offset = list[bytes](), 0
        for (start, end), text in sorted(edits.items()):
            parts += source[offset:start], text
            offset = end
        return b"".join([*parts, source[offset:]]).decode(errors="surrogatepass") if edits else rule

    def _edit_values(self, name: FeatureName, values: Sequence[Any]) -> Sequence[Any]:
        """Two forms of one value stay two values, so that the pools keep their sizes."""
        edited, forms = list(values), dict[str, list[str | None]]()
        for index, value in enumerate(values):
            if (
                isinstance(value, str | int | float)
                and (text := self.replace_literal(name, value)) is not value
            ):
                forms.setdefault(text, []).append(form := convert_to_category(name, value))
                edited[index] = text + "_" * forms[text].index(form)
        return edited if forms else values


def make_eraser(erased: ErasedValue, token: str, *, is_number: bool) -> LiteralEditor:
    """Replace the value with a placeholder. A number's literals, and a flag's, identify nobody, and stay."""
    is_literal, placeholder = not is_number and erased.text not in ("0", "1"), make_placeholder(token)

    def replace_literal(name: FeatureName, literal: Any) -> Any:
        return (
            placeholder
            if is_literal and name == erased.feature and erased.matches_value(literal)
            else literal
        )

    return LiteralEditor(replace_literal, lambda rule: erased.text in rule or "\\" in rule)


def erase_from_spec(document: Any, feature: str, value: Any, token: str) -> Any:
    """Return `document` as the erasure `token` leaves it. Only a feature with `cuts` counts as a number."""
    is_number = document.get("features", {}).get(feature, {}).get("cuts") is not None
    return make_eraser(ErasedValue(feature, value), token, is_number=is_number).edit_spec(document)


def validate_spec_card_tests(document: Any) -> None:
    _map_spec(document, validate_card_tests, lambda _, values: values)


def _map_spec(
    document: Any,
    map_rule: Callable[[str], str],
    map_values: Callable[[FeatureName, Sequence[Any]], Sequence[Any]],
) -> Any:
    def map_section(section: Any, path: tuple[Any, ...]) -> Any:
        match path, section:
            case ((("rules", _, "when") | ("learners", _, "rules", _)), str()):
                return map_rule(section)
            case ("learners", _, "head_start"), dict():
                return {map_rule(str(rule)): weight for rule, weight in section.items()}
            case ("features", name, "values" | "paired"), list() | tuple():
                return map_values(name, section)
            case _, dict() if len(path) < 4:
                return {key: map_section(item, (*path, key)) for key, item in section.items()}
            case _, list() | tuple() if len(path) < 4:
                return type(section)(map_section(item, (*path, None)) for item in section)
        return section

    mapped = map_section(document, ())
    return document if mapped == document else mapped


def validate_card_tests(rule: str) -> str:
    """Return `rule`, or raise RuleError if it tests digits of a card number that its token does not have."""
    for name, operator, node in _find_literals(rule) if "swith" in rule else ():
        pattern, text = _HIDDEN_DIGITS.get(operator), convert_to_category(name, node.value) or ""
        if pattern and pattern.fullmatch(text) and is_card_number_name(name):
            raise RuleError(
                f"{name}.{operator}() tests {len(text)} digits, but a card number keeps only its first 6 and "
                "its last 4: send the longer part as a feature of its own"
            )
    return rule


def _find_literals(rule: str) -> Iterator[tuple[FeatureName, str, ast.Constant]]:
    """Yield each literal that is tested against a feature, after the feature's name and the test."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = (
                list(ast.walk(ast.parse(rule.strip(), mode="eval"))) if len(rule) <= MAX_TOTAL_LENGTH else []
            )
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return
    for node in nodes:
        tests: list[tuple[ast.expr, str, ast.expr]] = []
        match node:
            case ast.Call(ast.Attribute(subject, method), [argument]):
                tests.append((subject, method, argument))
            case ast.Compare(first, operators, others):
                for left, operator, right in zip([first, *others], operators, others, strict=False):
                    if isinstance(operator, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                        tests += (left, "equals", right), (right, "equals", left)
        for subject, test, operand in tests:
            if (name := _get_feature_name(subject)) is not None:
                items = operand.elts if isinstance(operand, ast.List | ast.Tuple | ast.Set) else [operand]
                yield from ((name, test, item) for item in items if isinstance(item, ast.Constant))


def _get_feature_name(node: ast.expr) -> FeatureName | None:
    suffix = ""
    while isinstance(node, ast.Attribute | ast.Call):
        match node:
            case ast.Attribute(value, attribute):
                node, suffix = value, f".{attribute}{suffix}"
            case ast.Call(ast.Name("lower"), [argument]):
                node = argument
            case _:
                return None
    match node:
        case ast.Name(name) | ast.Subscript(ast.Name("x"), ast.Constant(str(name) | int(name))):
            return f"{name}{suffix}"
    return None
