"""Detects the totals, subtotals and remarks that a person or a reporting tool added to a table."""

import itertools
import re

import polars as pl

from stream_learner.sources.columns.number_formats import DECIMAL_MARKS, parse_formatted_numbers

MAX_FOOTER_ROWS = 20

_TOTAL_WORDS = (
    r"(grand|sub)?totals?|totale|totaal|totaux|sum|summe|somme|suma|soma|gesamt(summe)?|razem|итого|合计|合計"
)
_TOTAL_SUFFIX = r"\W*$|\s*[:(]| (for|of|amount|rows|g[eé]n[eé]ral|geral)\b"
_TOTAL_CAPTION = rf"(?i)^\W*((grand|sub|daily|page)[ -])?({_TOTAL_WORDS})({_TOTAL_SUFFIX})"
_TOTAL_WORD = re.compile(rf"(?i)\b({_TOTAL_WORDS})\b")
_REMARK = re.compile(
    r"(?i)\W*((exported|generated|printed|created|downloaded|end of)\b|\d[\d,.]* (rows?|records?)\b"
    r"|(report|source|note|page|average|count|rows|records)\W*($|:|\d))"
)
_FREE_TEXT = re.compile(r"[^\W\d]{2}.* | .*[^\W\d]{2}|^\D+$")


def ends_with_footer(cells: pl.DataFrame, *, has_all_rows: bool) -> bool:
    """Return whether the last row is not data. With `has_all_rows`, `cells` start at the first data row."""
    body = cells[:-1]
    last_row = {column.name: text for column in cells if (text := (column[-1] or "").strip())}
    if not last_row:
        return False
    caption_column, caption = next(iter(last_row.items()))
    data_rows = body[:-MAX_FOOTER_ROWS] if len(body) > MAX_FOOTER_ROWS else body[:1]
    if _find_complete_columns(data_rows) <= set(last_row):  # a complete row needs more than a caption
        return bool(re.search(_TOTAL_CAPTION, caption)) and any(
            _ends_with_sum(cells[name], 1, has_all_rows) for name in last_row
        )
    has_footer_caption = (
        _TOTAL_WORD.search(caption)
        or (_REMARK.match(caption) and 2 * len(last_row) <= cells.width + 1)
        or (_FREE_TEXT.search(caption) and len(last_row) == 1)
    )
    is_new_caption = has_footer_caption and caption not in body[caption_column]
    return bool(is_new_caption) or any(_ends_with_sum(cells[name], 10, has_all_rows) for name in last_row)


def find_subtotals(cells: pl.DataFrame) -> pl.Series:
    """Return a mask of the rows that are totals. The word alone is not enough: a shop may be named Total."""
    captions = cells[:, 0].fill_null("")
    has_caption = captions.str.contains(_TOTAL_CAPTION)
    if not has_caption.any() or has_caption.all():
        return has_caption & False
    for previous_index, index in itertools.pairwise([-1, *has_caption.arg_true().head(3)]):
        for column in cells[previous_index + 1 : index + 1]:
            # Small integers add up by chance, and amounts with decimals do not.
            min_terms = 2 if re.search("[.,]", column[-1] or "") else 10
            if _ends_with_sum(column, min_terms, has_all_rows=True):
                return has_caption
    may_be_name = ~captions.str.contains(r"(?i)^\W*(sub|grand|daily|page)")
    complete_names = _find_complete_columns(cells.filter(~has_caption))
    empty_masks = [pl.col(name).fill_null("") == "" for name in complete_names]
    return has_caption & cells.select(pl.any_horizontal(pl.lit(~may_be_name), *empty_masks)).to_series()


def _find_complete_columns(cells: pl.DataFrame) -> set[str]:
    is_complete = cells.select((pl.all().fill_null("") != "").all()).row(0)
    return set(itertools.compress(cells.columns, is_complete))


def _ends_with_sum(texts: pl.Series, min_terms: int, has_all_rows: bool) -> bool:
    """Return whether the last value is the sum of the others or, without `has_all_rows`, exceeds it."""
    for decimal in DECIMAL_MARKS:
        values = parse_formatted_numbers(texts, decimal)["value"]
        total, last_value = float(values[:-1].sum()), values[-1]
        are_amounts = last_value and (values > 0).sum() > max(min_terms, 3 * (values < 0).sum())
        if are_amounts and (abs(last_value - total) < 0.006 or (not has_all_rows and last_value > total)):
            return True
    return False
