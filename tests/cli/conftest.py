import pytest

from tests.support.example_rows import ROWS, write_csv


@pytest.fixture
def payments_csv(tmp_path):
    """ROWS with times, with ids that look like spreadsheet formulas, and with one label missing."""
    rows = [{"ref": f"=t{index}", "at": 1_700_000_000 + 60 * index} | row for index, row in enumerate(ROWS)]
    rows[5]["fraud"] = None
    return write_csv(tmp_path / "payments.csv", rows)
