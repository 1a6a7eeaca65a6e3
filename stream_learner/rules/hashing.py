"""Expert ids: the 64-bit hashes that key the learnt state. They are stored, so they must never change.

A rule's id is the sum of the hashes of its `and` operands. It is therefore independent of whitespace and
operand order, and the ids of a grid's conjunctions can be computed without formatting the rules.
"""

import numpy as np
import xxhash

from stream_learner.features.patterns import Pattern
from stream_learner.features.values import convert_to_category
from stream_learner.rules import parser
from stream_learner.rules.lowercase import LowercasePattern


def hash_name(name: str) -> np.uint64:
    return np.uint64(_hash_text(f"named {name!r}"))


@parser.cache_by_rule
def hash_rule(rule: str) -> np.uint64:
    return np.uint64(sum(map(_hash_text, _format_conjuncts(parser.parse_rule(rule)))) % 2**64)


def deduplicate_ids(ids: np.ndarray) -> np.ndarray:
    """Add 1 to the second occurrence of each id, 2 to the third and so on, in place, and return `ids`."""
    order = np.argsort(ids, kind="stable")
    sorted_ids = ids[order]
    ids[order] += (np.arange(len(order)) - np.searchsorted(sorted_ids, sorted_ids)).astype(np.uint64)
    return ids


def find_id_indices(ids: np.ndarray, pool_ids: np.ndarray) -> np.ndarray:
    """Return the index in `pool_ids` of each of `ids`, or -1 for an absent id."""
    order = np.argsort(pool_ids)
    nearest_indices = order[np.searchsorted(pool_ids[order], ids).clip(max=len(pool_ids) - 1)]
    return np.where(pool_ids[nearest_indices] == ids, nearest_indices, -1)


def _hash_text(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def _format_conjuncts(condition: parser.Condition) -> set[str]:
    if isinstance(condition, parser.And):
        return set().union(*map(_format_conjuncts, condition.operands))
    return {_format_node(condition)}


def _format_node(node: parser.Condition | parser.Term) -> str:
    """Return the canonical text of `node`."""
    match node:
        case parser.Feature(name) | parser.IsTrue(parser.Feature(name)):
            return f"x[{name!r}]"
        case parser.Comparison(operator, left, right) | parser.Arithmetic(operator, left, right):
            return f"({_format_node(left)} {operator} {_format_node(right)})"
        case parser.ListLookup(name, list_name, is_lowercase):
            return f"({'lower' if is_lowercase else ''}(x[{name!r}]) in lists[{list_name!r}])"
        case parser.Membership(term, values):
            categories = {str(convert_to_category("", value)) for value in values}
            return f"({_format_node(term)} in {sorted(categories)})"
        case LowercasePattern(name, operator, texts):
            return f"(lower(x[{name!r}]) {operator} {sorted(texts)})"
        case Pattern(name, operator, texts):
            return f"(x[{name!r}] {operator} {sorted(texts)})"
        case parser.IsPresent(term):
            return f"({_format_node(term)} is not None)"
        case parser.Not(operand):
            return f"(not {_format_node(operand)})"
        case parser.And():
            return f"({' and '.join(sorted(_format_conjuncts(node)))})"
    return str(convert_to_category("", node))
