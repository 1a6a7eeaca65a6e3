import pytest

from stream_learner.errors import FileError
from stream_learner.sources.options import DataOptions, RequiredColumns
from stream_learner.sources.table import SpooledTable
from tests.sources.rows import collect_rows


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def open_table(tmp_path, write_file):
    """Open text or bytes as a file, and other data unchanged. The label column defaults to `y`."""

    def open_data(data, feature_types=None, name="data.csv", label="y", use_digest_ids=False, **flags):
        data = write_file(data, name) if isinstance(data, str | bytes) else data
        required = RequiredColumns(feature_types or {})
        options = DataOptions(label, **flags)
        return SpooledTable(data, options, required, tmp_path, use_digest_ids=use_digest_ids)

    return open_data


@pytest.fixture
def read_rows(open_table):
    return lambda *arguments, **options: collect_rows(open_table(*arguments, **options))


@pytest.fixture
def read_column(read_rows):
    """Return the values of the feature `a`, with None for NaN."""

    def read_values(*arguments, **options):
        values = [row.x["a"] for row in read_rows(*arguments, **options)]
        return [value if value == value else None for value in values]

    return read_values


@pytest.fixture
def get_error_message(read_rows):
    """Return the message of the FileError that reading raises, and assert that it is one line."""

    def capture_message(*arguments, **options):
        with pytest.raises(FileError) as error_info:
            read_rows(*arguments, **options)
        assert "\n" not in str(error_info.value)
        return str(error_info.value)

    return capture_message


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("stream_learner.sources.files.delimited.CHUNK_CHARACTERS", 2000)
    monkeypatch.setattr("stream_learner.sources.spool.MAX_PARTITION_CELLS", 3000)
