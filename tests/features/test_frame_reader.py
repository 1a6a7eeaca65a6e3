"""`FrameReader` returns the rows that `Schema.encode_row` returns."""

import contextlib

import numpy as np
import pytest

from stream_learner.errors import FeatureError
from stream_learner.features.frame_reader import FrameReader
from stream_learner.features.schema import Schema
from stream_learner.features.values import convert_to_category
from tests.support.feature_values import VALUE_TYPES, build_frame, generate_values


@pytest.mark.parametrize("missing_rate", [0, 0.2])
@pytest.mark.parametrize("library", ["polars", "pandas"])
@pytest.mark.parametrize("value_type", VALUE_TYPES)
def test_frame_gives_the_same_rows_as_dicts(value_type, library, missing_rate):
    frame = build_frame(library, value_type, generate_values(value_type, missing_rate))
    reader, values, categories = FrameReader(frame), frame["v"].to_list(), []
    with contextlib.suppress(FeatureError):
        categories = [convert_to_category("v", value) or "0" for value in values]
    for schema in (Schema(["v"], [], []), Schema([], ["v"], categories)):
        try:
            expected = [np.frombuffer(schema.encode_row({"v": value})) for value in values]
        except FeatureError:
            with pytest.raises(FeatureError):
                reader.encode_rows(schema)
        else:
            np.testing.assert_array_equal(reader.encode_rows(schema), expected)
