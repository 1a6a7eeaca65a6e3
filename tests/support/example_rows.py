"""A small labelled dataset, as pairs and as rows, for the tests of `replay` and `feed`."""

import csv

from tests.reference.learners import generate_examples

EXAMPLES = [({"a": None, "b": None, "c": None} | x, y) for x, y in generate_examples(0, 400)]
ROWS = [x | {"fraud": y} for x, y in EXAMPLES]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
