"""Seeded feature values of every type, and frames that contain them."""

import datetime
import decimal
import math
import random
import zoneinfo

import pandas as pd
import polars as pl


def _generate_datetime(rng):
    seconds, microseconds = (
        rng.randrange(10**9),
        rng.choice([0, 1000 * rng.randrange(1000), rng.randrange(10**6)]),
    )
    return datetime.datetime(2000, 1, 1) + datetime.timedelta(seconds=seconds, microseconds=microseconds)


def _generate_zoned_datetime(rng, zone):
    return _generate_datetime(rng).replace(tzinfo=datetime.UTC).astimezone(zoneinfo.ZoneInfo(zone))


def _generate_struct(rng):
    inner = {"text": rng.choice(["FR", None]), "list": [rng.randrange(9)], "time": _generate_datetime(rng)}
    return {"number": rng.choice([rng.random(), None]), "inner": rng.choice([inner, inner, None])}


# For each type: a function that generates a value, a polars dtype and a pandas dtype. None infers the dtype.
VALUE_TYPES = {
    "missing": (lambda rng: None, None, None),
    "float": (
        lambda rng: rng.choice([rng.gauss(0, 1e6), 5.0, -0.0, math.nan, math.inf, -math.inf]),
        None,
        None,
    ),
    "float32": (lambda rng: rng.randrange(-999, 999) / 64, pl.Float32, "float32"),
    "integer": (lambda rng: rng.randint(-9999, 9999), None, "Int64"),
    "int64": (lambda rng: rng.choice([5, 2**53, 2**53 + 1, rng.randrange(-(2**63), 2**63)]), None, "Int64"),
    "uint64": (lambda rng: rng.randrange(2**64), pl.UInt64, "UInt64"),
    "int128": (lambda rng: rng.choice([5, rng.randrange(-(2**100), 2**100)]), pl.Int128, object),
    "boolean": (lambda rng: rng.random() < 0.5, None, "boolean"),
    "string": (lambda rng: rng.choice(["", " ", "x", " é ", "1.50", "02134", "true", "nan"]), None, None),
    "categorical": (lambda rng: rng.choice(["x", " x", "5.0"]), pl.Categorical, "category"),
    "decimal": (lambda rng: decimal.Decimal(rng.randrange(10**20)).scaleb(-7), pl.Decimal(38, 7), None),
    "bytes": (lambda rng: rng.randbytes(rng.randrange(6)), None, None),
    "datetime": (_generate_datetime, None, None),
    "utc_datetime": (lambda rng: _generate_zoned_datetime(rng, "UTC"), None, None),
    "zoned_datetime": (
        lambda rng: _generate_zoned_datetime(rng, "Europe/Paris"),
        pl.Datetime("us", "Europe/Paris"),
        None,
    ),
    "date": (lambda rng: _generate_datetime(rng).date(), None, None),
    "time": (lambda rng: _generate_datetime(rng).time(), None, None),
    "duration": (lambda rng: _generate_datetime(rng) - _generate_datetime(rng), None, None),
    "integer_list": (lambda rng: rng.choices([1, 2**60, None], k=rng.randrange(3)), pl.List(pl.Int64), None),
    "float_list": (
        lambda rng: rng.choices([1.0, 0.1, math.nan, math.inf], k=2),
        pl.Array(pl.Float64, 2),
        None,
    ),
    "datetime_list": (lambda rng: [_generate_zoned_datetime(rng, "UTC")], None, None),
    "struct": (_generate_struct, None, None),
    "struct_list": (lambda rng: [{"sku": rng.choice("ab"), "price": rng.random()}], None, None),
}


def generate_values(value_type, missing_rate=0.2):
    rng, generate_value = random.Random(value_type), VALUE_TYPES[value_type][0]
    return [None if rng.random() < missing_rate else generate_value(rng) for _ in range(60)]


def build_frame(library, value_type, values):
    """Return a frame of `library`, "polars" or "pandas", with `values` as its column `v`."""
    _, polars_dtype, pandas_dtype = VALUE_TYPES[value_type]
    if library == "polars":
        return pl.DataFrame({"v": pl.Series(values, dtype=polars_dtype)})
    return pd.DataFrame({"v": pd.Series(values, dtype=pandas_dtype)})
