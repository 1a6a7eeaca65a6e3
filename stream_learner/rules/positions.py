"""Finds the position of an error in a rule's text, as (start, end) offsets in characters."""

import ast
import functools
import warnings
from collections.abc import Callable
from typing import Concatenate

from stream_learner.errors import RuleError

type Position = tuple[int, int]


class NodeError(RuleError):
    """An error in the expression `node`."""

    def __init__(self, reason: str, node: ast.expr) -> None:
        super().__init__(reason)
        self.node = node


def attach_error_node[**Parameters, Result](
    parse_node: Callable[Concatenate[ast.expr, Parameters], Result],
) -> Callable[Concatenate[ast.expr, Parameters], Result]:
    """Make `parse_node` raise a NodeError that has the innermost invalid expression."""

    @functools.wraps(parse_node)
    def parse_with_position(node: ast.expr, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return parse_node(node, *args, **kwargs)
        except NodeError:
            raise
        except ValueError as error:
            raise NodeError(str(error), node) from None

    return parse_with_position


def parse_python(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text.strip(), mode="eval").body


def locate_node(text: str, node: ast.expr) -> Position:
    """Return the position of `node`, from `parse_python(text)`. Its columns are offsets in UTF-8."""
    lines = text.strip().encode().splitlines(keepends=True)
    corners = (node.lineno, node.col_offset), (node.end_lineno or 1, node.end_col_offset or 0)
    start, end = (
        _count_indentation(text) + len(b"".join([*lines[: line - 1], lines[line - 1][:column]]).decode())
        for line, column in corners
    )
    return start, end


def locate_syntax_error(text: str, error: SyntaxError) -> Position:
    """Return a position of at least one character. It is the last one if `text` ends too early."""
    stripped = text.strip()
    lines = stripped.encode().splitlines(keepends=True)

    def get_offset(line: int | None, column: int | None) -> int:
        return len(b"".join(lines[: line - 1]).decode()) + column - 1 if line and column else len(stripped)

    start = max(0, min(get_offset(error.lineno, error.offset), len(stripped) - 1))
    end = get_offset(error.end_lineno, error.end_offset) if (error.end_offset or 0) > 0 else start
    end = min(max(end, start + 1), len(stripped))
    return _count_indentation(text) + start, _count_indentation(text) + end


def locate_expression(text: str, *expressions: str) -> Position | None:
    """Return the first position in the valid rule `text` of any of `expressions`, such as `card.count_1h`."""
    nodes = (
        node
        for node in ast.walk(parse_python(text))
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and ast.unparse(node) in expressions
    )
    return min((locate_node(text, node) for node in nodes), default=None)


def make_rule_error(message: str, position: Position | None) -> RuleError:
    error = RuleError(f"{message} (at character {position[0] + 1})" if position else message)
    error.position = position
    return error


def _count_indentation(text: str) -> int:
    return len(text) - len(text.lstrip())
