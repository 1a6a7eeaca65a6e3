"""Formatted numbers: decimal marks, thousands separators, signs and units."""

import polars as pl

DECIMAL_MARKS = {"point": ".", "comma": ","}

_CURRENCIES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HUF IDR ILS INR ISK JPY KES KRW "
    "MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RSD RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR "
    "kr zł Kč Ft Fr Rs Rp RM lei руб 円 元"  # noqa: RUF001
)
KNOWN_UNIT = rf"(?i)^([a-z]{{0,3}}\p{{Sc}}[a-z]{{0,3}}|%|{_CURRENCIES.replace(' ', '|')})\.?$"
_UNIT_PATTERN = r"(?:[\p{L}\p{Sc}%][\p{L}\p{Sc}/]{0,3}(?:\.\B)?)?"
_AMOUNT_PATTERN = (
    rf"^(?<outer_left>[-+(]?) ?(?<prefix>{_UNIT_PATTERN}) ?(?<inner_left>[-(]?)"
    r"(?<digits>[0-9.,' ]*[0-9][.,]?(?:[eE][-+]?[0-9]+)?)"
    rf"(?<inner_right>[-)]?) ?(?<suffix>{_UNIT_PATTERN})(?<outer_right>[-)]?)$"
)
_REWRITES = {
    r"^(\p{Sc}) *-$": "${1}0",  # zero in accounting format
    r"([0-9][.,])--?": "${1}00",  # 61,- has no cents
    r"(?i)^(dr|db|cr)\.? (.*[.,][0-9]{2})$": "$2 $1",
    r"(?i)([.,][0-9]{2}|.\s) *(dr|db|debit)\.?$": "$1",
    r"(?i)^(.*[.,][0-9]{2}|.*\s) *(cr|credit)\.?$": "-$1",  # a credit is a refund
    r" $": "",
}
_SIGNS = {"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}


def parse_formatted_numbers(texts: pl.Series, decimal: str) -> pl.DataFrame:
    """Return each text's `value`, which is null if it is not a number with this `decimal`, and its `unit`.

    >>> parse_formatted_numbers(pl.Series(["R$ 1.204,90", "(5,00)", "12%", "1.5"]), "comma").rows()
    [(1204.9, 'R$'), (-5.0, ''), (12.0, '%'), (None, '')]
    """
    mark = DECIMAL_MARKS[decimal]
    separator = "[" + ".,".replace(mark, "") + "' ]"
    texts = texts.str.normalize("NFKC").str.strip_chars().str.replace_many(["−", "–", "’"], ["-", "-", "'"])  # noqa: RUF001
    for pattern, replacement in _REWRITES.items():
        texts = texts.str.replace(pattern, replacement)
    parts = texts.str.extract_groups(_AMOUNT_PATTERN).struct.unnest()
    western_groups = rf"[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+"
    indian_groups = rf"[1-9][0-9]?({separator}[0-9]{{2}})+{separator}[0-9]{{3}}"
    digits = pl.col("digits")
    is_valid = digits.str.contains(rf"^([0-9]*|{western_groups}|{indian_groups})([{mark}][0-9]*)?([eE].*)?$")
    magnitude = digits.str.replace_all(separator, "").str.replace(",", ".").cast(pl.Float64, strict=False)
    sign_text = pl.concat_str("outer_left", "inner_left", "inner_right", "outer_right")
    value = sign_text.replace_strict(_SIGNS, default=None) * magnitude
    return parts.select(value=pl.when(is_valid).then(value), unit=pl.concat_str("prefix", "suffix"))
