"""Parses a rule, a subset of Python's expression syntax, into a syntax tree. No rule is ever executed."""

import ast
import functools
import keyword
import re
import reprlib
from collections.abc import Callable
from typing import cast

from msgspec import Struct

from stream_learner.errors import RuleError
from stream_learner.features.patterns import Pattern
from stream_learner.features.values import FeatureName, Scalar, convert_to_category, convert_to_number
from stream_learner.rules import positions
from stream_learner.rules.lowercase import LowercaseDigest, LowercasePattern

MAX_LENGTH = 100_000  # characters, excluding list items
MAX_TOTAL_LENGTH = 8_000_000
MAX_LIST_ITEMS = 200_000
MAX_DEPTH = 100

type Term = Feature | Arithmetic | ListLookup | LowercaseDigest | Scalar
type Condition = Comparison | Membership | Pattern | IsPresent | IsTrue | Not | And


class Node(Struct, frozen=True, cache_hash=True):
    pass


class Feature(Node, frozen=True):
    name: FeatureName


class Arithmetic(Node, frozen=True):
    operator: str
    left: Term
    right: Term


class ListLookup(Node, frozen=True):
    """1 if the feature's value is in a named list, 0 if it is not, and missing if the feature is."""

    feature_name: FeatureName
    list_name: str
    is_lowercase: bool


class Comparison(Node, frozen=True):
    operator: str
    left: Term
    right: Term


class Membership(Node, frozen=True):
    term: Term
    values: tuple[Scalar, ...]


class IsPresent(Node, frozen=True):
    term: Term


class IsTrue(Node, frozen=True):
    feature: Feature


class Not(Node, frozen=True):
    operand: Condition


class And(Node, frozen=True):
    operands: tuple[Condition, ...]


_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_SWAPPED_COMPARISONS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_LIST_ITEM = re.compile(r"""(?:'[^'\\]*+'|"[^"\\]*+"|(?<![\w.])-?[\d.]++)\s*+,\s*+""")
_LOWER_USAGE = (
    "lower(feature) can only be tested against strings in quotes, or against another lower(feature)"
)
quote_rule = reprlib.Repr(maxstring=120).repr  # truncates a rule for an error message


def format_feature_reference(name: FeatureName) -> str:
    """Return the expression that reads feature `name` in a rule: `amount`, or `x['unit price']`."""
    words = name.split(".") if isinstance(name, str) and name.isascii() else [""]
    is_identifier = all(word.isidentifier() and not keyword.iskeyword(word) for word in words)
    return str(name) if is_identifier else f"x[{name!r}]"


def cache_by_rule[Result](function: Callable[[str], Result]) -> Callable[[str], Result]:
    """Cache a function of a rule, since learners and streams share rules. Few long rules are cached."""
    short_cache, long_cache = functools.lru_cache(20_000)(function), functools.lru_cache(8)(function)
    return functools.wraps(function)(lambda rule: short_cache(rule) if len(rule) < 1000 else long_cache(rule))


@cache_by_rule
def parse_rule(rule: str) -> Condition:
    """Return the syntax tree of `rule`, or raise a RuleError that quotes the invalid expression."""
    return _parse_text(rule, _parse_condition, "rule")


@cache_by_rule
def parse_expression(expression: str) -> Term:
    """Return the syntax tree of a numeric expression, such as `max(5, 0.1 * amount)`, or raise RuleError."""
    return _parse_text(expression, _parse_number, "expression")


def _parse_text[Tree](text: str, parse_node: Callable[[ast.expr, int], Tree], entity: str) -> Tree:
    position = None
    try:
        if len(text) > MAX_LENGTH:
            _validate_length(text)
        return parse_node(positions.parse_python(text), 0)
    except SyntaxError as error:
        reason, position = error.msg, positions.locate_syntax_error(text, error)
    except positions.NodeError as error:
        reason, position = str(error), positions.locate_node(text, error.node)
    except RecursionError, MemoryError:  # Python's parser raises either one for deep nesting
        reason = f"expressions are nested more than {MAX_DEPTH} levels deep"
    except ValueError as error:
        reason = str(error)
    raise positions.make_rule_error(f"{entity} {quote_rule(text)}: {reason}", position)


def _validate_length(rule: str) -> None:
    if len(rule) > MAX_TOTAL_LENGTH:
        raise RuleError(f"expected at most {MAX_TOTAL_LENGTH:,} characters, got {len(rule):,}")
    remainder, item_count = _LIST_ITEM.subn("", rule, count=MAX_LIST_ITEMS + 1)
    if item_count > MAX_LIST_ITEMS:
        raise RuleError(f"its lists contain more than {MAX_LIST_ITEMS:,} values")
    if len(remainder) > MAX_LENGTH:
        raise RuleError(f"expected at most {MAX_LENGTH:,} characters outside lists, got {len(remainder):,}")


def _negate_condition(condition: Condition) -> Condition:
    return condition.operand if isinstance(condition, Not) else Not(condition)


def _increment_depth(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise RecursionError
    return depth + 1


@positions.attach_error_node
def _parse_condition(node: ast.expr, depth: int) -> Condition:
    depth = _increment_depth(depth)
    match node:
        case ast.Constant(bool(value)):
            return And(()) if value else Not(And(()))
        case ast.BoolOp(ast.And(), operands):
            return And(tuple(_parse_condition(operand, depth) for operand in operands))
        case ast.BoolOp(ast.Or(), operands):  # De Morgan's law
            return Not(And(tuple(_negate_condition(_parse_condition(term, depth)) for term in operands)))
        case ast.UnaryOp(ast.Not(), operand):
            return _negate_condition(_parse_condition(operand, depth))
        case ast.Compare(left, operators, rights):
            chain = zip([left, *rights], operators, rights, strict=False)
            comparisons = tuple(_parse_comparison(*comparison, depth) for comparison in chain)
            return comparisons[0] if len(comparisons) == 1 else And(comparisons)
        case ast.Call(ast.Attribute(subject, "startswith" | "endswith" as method), [argument], []):
            items = argument.elts if isinstance(argument, ast.Tuple) else [argument]
            return _parse_pattern(subject, method, items, depth)
    if not isinstance(feature := _parse_term(node, depth), Feature):
        raise RuleError(f"expected a condition, got {quote_rule(ast.unparse(node))}: add a comparison")
    return IsTrue(feature)


@positions.attach_error_node
def _parse_number(node: ast.expr, depth: int) -> Term:
    match node:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Constant(bool() | str() | None):
            raise RuleError(f"expected a number or arithmetic, got {quote_rule(ast.unparse(node))}")
    return _require_numeric(_parse_term(node, depth))


def _parse_comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr, depth: int) -> Condition:
    if isinstance(operator, ast.Eq | ast.NotEq) and _get_lower_argument(right):
        if _get_lower_argument(left):
            digests = (
                LowercaseDigest(_parse_subject(side, depth), "lower", frozenset()) for side in (left, right)
            )
            return Comparison(_COMPARISONS[type(operator)], *digests)
        left, right = right, left
    is_lookup = isinstance(operator, ast.In | ast.NotIn) and not isinstance(left, ast.Constant)
    if is_lookup and (list_name := _get_list_name(right)):
        lookup = ListLookup(_parse_subject(left, depth), list_name, bool(_get_lower_argument(left)))
        return Comparison(">" if isinstance(operator, ast.In) else "<=", lookup, 0.0)
    if _get_lower_argument(left):
        return _parse_lowercase_comparison(left, operator, right, depth)
    term = _parse_term(left, depth)
    match operator, right:
        case ast.Is(), ast.Constant(None):
            return Not(IsPresent(term))
        case ast.IsNot(), ast.Constant(None):
            return IsPresent(term)
        case ((ast.Is() | ast.IsNot()), _):
            raise RuleError("`is` can only be followed by None: use == for other values")
        case ((ast.In() | ast.NotIn()), (ast.Tuple(items) | ast.List(items) | ast.Set(items))):
            values = tuple(_parse_literal(item, depth) for item in items)
            return _build_membership(term, values, negated=isinstance(operator, ast.NotIn))
        case ((ast.In() | ast.NotIn()), _) if isinstance(term, str):
            pattern = _parse_pattern(right, "contains", [left], depth)
            return pattern if isinstance(operator, ast.In) else _build_mismatch(pattern)
        case ((ast.In() | ast.NotIn()), _):
            raise RuleError("`in` needs a list of values, such as ['US', 'FR'] or lists.stolen_cards")
    symbol, other_term = _COMPARISONS[type(operator)], _parse_term(right, depth)
    if not isinstance(term, Node):
        term, symbol, other_term = other_term, _SWAPPED_COMPARISONS[symbol], term
    if symbol in ("==", "!=") and not isinstance(other_term, Node | Pattern):
        return _build_membership(term, (other_term,), negated=symbol == "!=")
    return Comparison(symbol, _require_numeric(term), _require_numeric(other_term))


def _build_membership(term: Term, values: tuple[Scalar, ...], *, negated: bool) -> Condition:
    if "" in values:
        raise RuleError("an empty string is a missing value: write `is None` or `is not None`")
    membership = Membership(term, values)
    return And((IsPresent(term), Not(membership))) if negated else membership


def _build_mismatch(pattern: Pattern) -> Condition:
    return And((IsPresent(Feature(pattern.feature_name)), Not(pattern)))


def _get_list_name(node: ast.expr) -> str | None:
    match node:
        case ast.Attribute(ast.Name("lists"), name) | ast.Subscript(
            ast.Name("lists"), ast.Constant(str(name))
        ):
            return name
        case ast.Attribute(prefix, name) if prefix_name := _get_list_name(prefix):
            return f"{prefix_name}.{name}"
    return None


def _get_lower_argument(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.Call(ast.Name("lower"), [argument], []):
            return argument
    return None


def _parse_lowercase_comparison(
    left: ast.expr, operator: ast.cmpop, right: ast.expr, depth: int
) -> Condition:
    match operator, right:
        case ((ast.Eq() | ast.NotEq()), ast.Constant()):
            items: list[ast.expr] = [right]
        case ((ast.In() | ast.NotIn()), (ast.Tuple(items) | ast.List(items) | ast.Set(items))):
            pass
        case _:
            raise RuleError(_LOWER_USAGE)
    pattern = _parse_pattern(left, "equals", items, depth)
    return pattern if isinstance(operator, ast.Eq | ast.In) else _build_mismatch(pattern)


def _parse_subject(node: ast.expr, depth: int) -> FeatureName:
    """Return the name of the feature that a string test reads, with or without `lower`."""
    if not isinstance(feature := _parse_term(_get_lower_argument(node) or node, depth), Feature):
        raise RuleError(f"a string test or a named list takes a feature, got {quote_rule(ast.unparse(node))}")
    return feature.name


def _parse_pattern(subject: ast.expr, operator: str, items: list[ast.expr], depth: int) -> Pattern:
    name, literals = _parse_subject(subject, depth), [_parse_literal(item, depth) for item in items]
    if not all(isinstance(literal, str) and literal for literal in literals):
        raise RuleError(f"a string test takes non-empty strings in quotes, got {quote_rule(literals)}")
    texts = frozenset(map(str, literals))
    if not _get_lower_argument(subject):
        return Pattern(name, operator, texts)
    if uppercase_texts := [text for text in texts if text != text.lower()]:
        raise RuleError(
            f"a lowercase text never matches {quote_rule(min(uppercase_texts))}: write it in lowercase"
        )
    if operator == "equals":  # as in any comparison, 'true' is the category 1
        texts |= {str(convert_to_category(name, text)) for text in texts}
    return LowercasePattern(name, operator, texts)


@positions.attach_error_node
def _parse_term(node: ast.expr, depth: int) -> Term:
    depth = _increment_depth(depth)
    match node:
        case ast.Name(name) | ast.Subscript(ast.Name("x"), ast.Constant(str(name) | int(name))):
            return Feature(name)
        case ast.Attribute(ast.Name() | ast.Attribute() as prefix, attribute):
            return Feature(f"{cast(Feature, _parse_term(prefix, depth)).name}.{attribute}")
        case ast.Call(ast.Name("abs"), [operand], []):
            return Arithmetic("abs", _require_numeric(_parse_term(operand, depth)), 0.0)
        case ast.Call(ast.Name("min" | "max" as function), operands, []):
            if len(operands) < 2:
                raise RuleError(f"{function}() takes at least 2 numbers, got {len(operands)}")
            if depth + len(operands) > MAX_DEPTH:  # each operand adds a level to the syntax tree
                raise RecursionError
            numbers = [_require_numeric(_parse_term(item, depth + len(operands))) for item in operands]
            return functools.reduce(lambda left, right: Arithmetic(function, left, right), numbers)
        case ast.Call(ast.Name("lower")):
            raise RuleError(_LOWER_USAGE)
        case ast.Constant(str(value) | int(value) | float(value)):
            return value
        case ast.Constant(None):
            raise RuleError("to test for a missing value, write `is None` or `is not None`")
        case ast.UnaryOp(ast.USub() | ast.UAdd() as unary_operator, operand):
            sign, term = -1 if isinstance(unary_operator, ast.USub) else 1, _parse_term(operand, depth)
            if isinstance(term, int | float):
                return sign * term
            return Arithmetic("*", sign, _require_numeric(term))
        case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
            terms = _require_numeric(_parse_term(left, depth)), _require_numeric(_parse_term(right, depth))
            return Arithmetic(_ARITHMETIC[type(operator)], *terms)
    raise RuleError(f"{quote_rule(ast.unparse(node))} is not part of the rule language")


@positions.attach_error_node
def _parse_literal(node: ast.expr, depth: int) -> Scalar:
    if isinstance(term := _parse_term(node, depth), Node | Pattern):
        raise RuleError(f"expected a literal, got {quote_rule(ast.unparse(node))}: put strings in quotes")
    return term


def _require_numeric(term: Term) -> Term:
    if isinstance(term, str):
        raise RuleError(f"the string {quote_rule(term)} can only be compared with ==, != and in")
    return term if isinstance(term, Node) else convert_to_number("", term)
