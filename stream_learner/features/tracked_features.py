"""The features that `Profiles` returns, which identify their event to the next step of a pipeline."""

from typing import Any

from stream_learner.features.values import FeatureName


class TrackedFeatures(dict[FeatureName, Any]):
    """A dict whose attributes let a learner match a late label with the prediction that it served."""

    event_id: int
    has_duplicates: bool  # whether further labels with this `event_id` are expected after the next one
    max_pending: int  # the most predictions that a learner needs to retain
