import pytest

from stream_learner.migrations.frames import list_frame_variants


@pytest.mark.parametrize(
    ("value", "stored_value"),
    [
        ("2024-03-01T12:00:00", "2024-03-01 12:00:00.000000"),
        ("2024-03-01T12:00:00.123000", "2024-03-01 12:00:00.123"),
        ("2024-03-01T13:00:00.123456+01:00", "2024-03-01 13:00:00.123456000+01:00"),
        ("2024-03-01T13:00:00.123456+01:00", "2024-03-01 12:00:00.123"),
        ("2024-03-01T12:00:00", "2024-03-01 12:00:00"),
        ("12:00:00.123456", "12:00:00"),
        ("-PT86394.9983S", -86394.99829999999),
        ("-PT86394.9983S", -86394.999),
    ],
)
def test_variants_include_the_format_2_features(value, stored_value):
    assert {"a": 1.5, "v": stored_value} in list_frame_variants({"a": 1.5, "v": value, "items": "[1,2]"})


def test_other_values_have_no_variants():
    assert list_frame_variants({"a": 1.5, "b": True, "c": "PT", "date": "2024-03-01"}) == []
