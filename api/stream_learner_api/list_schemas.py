"""The OpenAPI descriptions of lists. Times are milliseconds since 1970."""

from msgspec import Struct


class ListSummary(Struct):
    """`rules` has the names of the decision rules that read the list."""

    name: str
    size: int
    updated_at: int | None
    rules: list[str]


class ListIndex(Struct):
    lists: list[ListSummary]


class ListValue(Struct):
    value: str
    added_at: int
    expires_at: int | None
    author: str | None


class ListPage(Struct):
    name: str
    size: int
    values: list[ListValue]
    next: int | None


class ListChangeResult(Struct):
    """The counts are present only if `applied` is true."""

    list: str
    applied: bool
    added: int = 0
    removed: int = 0
    size: int = 0
