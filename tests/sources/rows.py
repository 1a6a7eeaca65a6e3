"""A SpooledTable as Python rows, for assertions."""

from typing import NamedTuple


class TableRow(NamedTuple):
    id: str
    x: dict
    y: bool | None
    time: int | None
    label_time: int | None


def collect_rows(table):
    rows = []
    for metadata, features in table.iter_blocks():
        for index, fields in enumerate(metadata.iter_rows(named=True)):
            x = {name: column[index] for name, column in features.items()}
            rows.append(TableRow(fields["id"], x, fields["label"], fields["time"], fields["label_time"]))
    return rows
