"""Finds the features and the lists that a rule reads."""

from collections.abc import Container, Iterator

from stream_learner.features.patterns import Pattern
from stream_learner.features.values import FeatureName
from stream_learner.rules import parser
from stream_learner.rules.positions import locate_expression, make_rule_error


@parser.cache_by_rule
def find_feature_names(rule: str) -> tuple[FeatureName, ...]:
    """Return the distinct features of `rule`, in order.

    >>> find_feature_names("amount > 2 * card.amount_mean_7d and lower(email) in lists.blocked")
    ('amount', 'card.amount_mean_7d', 'email')
    """
    leaves = _iterate_leaves(parser.parse_rule(rule))
    return tuple(
        dict.fromkeys(leaf.name if isinstance(leaf, parser.Feature) else leaf.feature_name for leaf in leaves)
    )


@parser.cache_by_rule
def find_list_lookups(rule: str) -> tuple[parser.ListLookup, ...]:
    leaves = _iterate_leaves(parser.parse_rule(rule))
    return tuple(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, parser.ListLookup)))


def find_patterns(rule: str) -> list[Pattern]:
    leaves = _iterate_leaves(parser.parse_rule(rule))
    return list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Pattern)))


def find_list_names(rule: str) -> list[str]:
    return list(dict.fromkeys(lookup.list_name for lookup in find_list_lookups(rule)))


def require_known_lists(rule: str, known_names: Container[str]) -> None:
    for name in find_list_names(rule):
        if name not in known_names:
            raise make_rule_error(
                f"there is no list named {name[:80]!r}: add a value to create it, or name it in the spec's "
                "`lists`",
                locate_expression(rule, f"lists.{name}", f"lists[{name!r}]"),
            )


def _iterate_leaves(
    node: parser.Condition | parser.Term,
) -> Iterator[parser.Feature | parser.ListLookup | Pattern]:
    match node:
        case parser.Feature() | parser.ListLookup() | Pattern():
            yield node
        case parser.And(operands):
            for operand in operands:
                yield from _iterate_leaves(operand)
        case parser.Comparison(_, left, right) | parser.Arithmetic(_, left, right):
            yield from _iterate_leaves(left)
            yield from _iterate_leaves(right)
        case parser.Membership(child) | parser.IsPresent(child) | parser.IsTrue(child) | parser.Not(child):
            yield from _iterate_leaves(child)
