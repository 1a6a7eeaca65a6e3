"""The outputs of a stream. The field names are public JSON keys, and times are milliseconds since 1970."""

from typing import Any, Literal

from msgspec import Struct, field

Document = dict[str, Any]  # a struct converted to built-in types
Action = Literal["allow", "review", "block"]


class Prediction(Struct, gc=False, omit_defaults=True):
    """Whether to block the event, the served learner's fraction of the vote, and each learner's prediction.

    `reasons` lists the deciding rules, then the features that raised the risk most, or else the learner.
    """

    id: str
    prediction: bool
    score: float
    learners: dict[str, bool]
    decision: Action
    risk: float
    reasons: list[str] | None = None
    holdout: bool = False


class Mistake(Struct, gc=False):
    """One learner's wrong prediction on one event. `served` is true if that prediction was served.

    If a correction shows that the prediction was right, a second line with `taken_back` retracts the first.
    `assumed` is true if no label arrived and the event was assumed negative.
    """

    line: int
    id: str
    learner: str
    error: Literal["false_positive", "false_negative"]
    prediction: bool
    label: bool
    served: bool
    predicted_at: int
    labelled_at: int
    taken_back: bool = False
    assumed: bool = False


class Rejection(Struct, gc=False):
    """A rejected message, with its text."""

    line: int
    id: str | None
    reason: str
    text: str
    time: int


class Reply(Struct, omit_defaults=True):
    """The reply to a caller that waits for a prediction or a command's result. Exactly one field is set."""

    prediction: Prediction | None = None
    conflict: str | None = None
    rejection: str | None = field(default=None, name="refused")
    result: Document | None = None
