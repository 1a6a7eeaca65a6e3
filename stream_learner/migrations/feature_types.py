"""The feature types that a producer can check on a stream whose latest spec was submitted in format 1."""

import msgspec

OLD_FEATURES_FIELD = "numbers"  # of the state


def upgrade_feature_types(stored: bytes | None) -> dict[str | int, str]:
    """Convert the value of OLD_FEATURES_FIELD, which lists the numeric features only."""
    return dict.fromkeys(msgspec.json.decode(stored or b"[]"), "number")
