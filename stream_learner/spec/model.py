"""The data model of a stream's spec. The field names are the public spec keys."""

import contextlib
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from stream_learner.durations import DEFAULT_HALF_LIVES, parse_duration_ms
from stream_learner.errors import InvalidInput, SpecError

MAX_LEARNERS = 32
MAX_PROFILES = 32
MAX_DECISION_RULES = 2000
MAX_LISTS = 1000
MAX_AUTHOR_LENGTH = 200
MIN_RATE = 1e-6  # of `review` and `holdout`
COST_FEATURES = ("costs.false_positive", "costs.false_negative")  # hold an event's costs, indexed by label
RISK_FEATURE = "risk"
_VALID_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")
_UNLABELLED_ERROR = (
    '`unlabelled` is required, and must be "drop" or "negative". Use "drop" if every event gets a label, '
    'true or false. Use "negative" if only positives (such as chargebacks) are reported, so that an event '
    "with no label is a negative: a learner that is trained on positives alone flags every event"
)


def validate_name(name: str, entity: str) -> str:
    """Return `name` if it is valid for an `entity`, such as "stream" or "learner"."""
    if not _VALID_NAME.fullmatch(name):
        raise InvalidInput(
            f"a {entity}'s name must be 1 to 64 letters, digits, `_`, `.` or `-`, got {name[:80]!r}"
        )
    return name


def validate_author(author: str | None) -> str | None:
    """Return the name of a change's author, or None if it is blank."""
    if author is not None and (len(author) > MAX_AUTHOR_LENGTH or not author.isprintable()):
        raise InvalidInput(
            f"`author` must be at most {MAX_AUTHOR_LENGTH} printable characters, got {author[:80]!r}"
        )
    return (author or "").strip() or None


@contextlib.contextmanager
def prefix_errors(section: str) -> Iterator[None]:
    """Convert InvalidInput to a SpecError that starts with `section`."""
    try:
        yield
    except InvalidInput as error:
        spec_error = SpecError(f"{section}: {error}")
        spec_error.position = error.position
        raise spec_error from None


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class FeatureSpec(Section, frozen=True, omit_defaults=True):
    """A number has `cuts`; a category has `values`. `paired` lists those that conjunctions can combine."""

    cuts: list[int | float] | None = None
    values: list[str | int | float | bool] | None = None
    paired: list[str | int | float | bool] | None = None


class ProfileSpec(Section, frozen=True):
    name: str
    by: Annotated[list[str], Meta(max_length=16)]
    numbers: Annotated[list[str], Meta(max_length=32)] = field(default_factory=list)
    half_lives: Annotated[list[str], Meta(max_length=16)] = field(
        default_factory=lambda: [*DEFAULT_HALF_LIVES]
    )
    distinct: Annotated[list[str], Meta(max_length=16)] = field(default_factory=list)
    location: Annotated[list[str], Meta(max_length=2)] = field(default_factory=list)
    features: list[str] | None = None
    digits: int | None = None


class CostsSpec(Section, frozen=True):
    """The cost of allowing a positive and of blocking a negative: each a number or a rule expression.

    `typical` is the typical cost of a mistake, which sets the learning rate of the weighted votes.
    """

    false_negative: int | float | str = 1
    false_positive: int | float | str = 1
    typical: Annotated[float, Meta(gt=0)] | None = None


class RuleSpec(Section, frozen=True):
    """A `shadow` rule is only scored. An `earned` rule applies while it recently outperforms the learner."""

    name: str
    when: str
    then: Literal["allow", "block", "review"]
    mode: Literal["on", "shadow", "earned"] = "on"


class LearnerSpec(Section, frozen=True, kw_only=True, tag_field="kind"):
    name: str

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class PoolSpec(LearnerSpec, frozen=True):
    """The pool is `advisers`, then `rules`, then the grid's conjunctions of up to `conjunctions` tests."""

    advisers: list[str] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)
    conjunctions: Annotated[int, Meta(ge=0, le=1000)] | None = None


class FindSSpec(LearnerSpec, frozen=True, tag="find_s"):
    restart: bool = True


class HalvingSpec(PoolSpec, frozen=True, tag="halving"):
    restart: bool = True


class WeightedMajoritySpec(PoolSpec, frozen=True, tag="weighted_majority"):
    beta: float = 0.5
    costs: dict[str, int | str] | None = None
    head_start: dict[str, float] | None = None


class FixedShareSpec(PoolSpec, frozen=True, tag="fixed_share"):
    beta: float = 0.5
    alpha: float = 1e-6
    head_start: dict[str, float] | None = None


class WinnowSpec(PoolSpec, frozen=True, tag="winnow"):
    pass


class RiverSpec(LearnerSpec, frozen=True, tag="river"):
    steps: list[dict[str, Any]]


class ColumnModelSpec(LearnerSpec, frozen=True):
    """A model of the grid and profile features, and of the equality of each pair of features in `same`."""

    same: list[Annotated[list[str], Meta(min_length=2, max_length=2)]] = field(default_factory=list)


class BoostedSpec(ColumnModelSpec, frozen=True, tag="boosted"):
    calibrate: bool = False
    bursts: bool = False


class LinearSpec(ColumnModelSpec, frozen=True, tag="linear"):
    C: float = 0.01


AnyLearner = (
    FindSSpec
    | HalvingSpec
    | WeightedMajoritySpec
    | FixedShareSpec
    | WinnowSpec
    | BoostedSpec
    | LinearSpec
    | RiverSpec
)


class Spec(Section, frozen=True):
    """A stream's features, learners, label policy and decision rules."""

    unlabelled: Literal["drop", "negative"]
    learners: Annotated[list[AnyLearner], Meta(min_length=1, max_length=MAX_LEARNERS)]
    serve: str | None = None
    label_window: str = "120d"
    settle: str | None = None
    mature: bool | Literal["auto"] = "auto"
    features: dict[str, FeatureSpec] = field(default_factory=dict)
    profiles: Annotated[list[ProfileSpec], Meta(max_length=MAX_PROFILES)] = field(default_factory=list)
    distances: dict[str, Annotated[list[str], Meta(min_length=4, max_length=4)]] = field(default_factory=dict)
    rules: Annotated[list[RuleSpec], Meta(max_length=MAX_DECISION_RULES)] = field(default_factory=list)
    risk: str | None = None
    review: Annotated[float, Meta(ge=0, le=1)] = 0
    amount: str | None = None
    costs: CostsSpec | None = None
    enforced: bool | Literal["auto"] = "auto"
    holdout: Annotated[float, Meta(ge=0, le=1)] = 0
    lists: Annotated[list[str], Meta(max_length=MAX_LISTS)] = field(default_factory=list)

    @property
    def served_learner(self) -> str:
        return self.learners[-1].name if self.serve is None else self.serve

    @property
    def risk_learner(self) -> str:
        """The name of the learner whose score is the risk."""
        models = (model.name for model in self.learners if isinstance(model, ColumnModelSpec | RiverSpec))
        return next(models, self.served_learner) if self.risk is None else self.risk

    @property
    def label_window_ms(self) -> int:
        return parse_duration_ms(self.label_window)

    @property
    def settle_ms(self) -> int:
        return parse_duration_ms(self.label_window if self.settle is None else self.settle)

    @property
    def delays_labels_until_settled(self) -> bool:
        return self.mature is True or self.unlabelled == "negative"

    @property
    def uses_label_gate(self) -> bool:
        """Whether a label is delayed until the preceding event blocks have their labels."""
        return self.mature == "auto" and not self.delays_labels_until_settled

    @property
    def uses_label_weights(self) -> bool:
        """Whether a learner gives more weight to the label of a held-out event."""
        return self.holdout > 0 and any(isinstance(learner, BoostedSpec) for learner in self.learners)

    def get_vote_costs(self, learner: LearnerSpec) -> dict[str, Any] | None:
        """Return the `costs` parameter of a learner that weighs its experts by this spec's `[costs]`."""
        is_vote = isinstance(learner, FixedShareSpec) or (
            isinstance(learner, WeightedMajoritySpec) and not learner.costs
        )
        if self.costs is None or not is_vote:
            return None
        false_positive, false_negative = COST_FEATURES
        return {
            "false_positive": false_positive,
            "false_negative": false_negative,
            "typical": self.costs.typical,
        }

    def inherit_mature_setting(self, document: dict[str, Any]) -> dict[str, Any]:
        """Return `document`, the stream's next spec, with this spec's `mature` if it omits that key."""
        if "mature" in document or self.mature == "auto":
            return document
        return document | {"mature": self.mature}


type SpecSource = Spec | Mapping[str, Any] | str | Path


def read_document(source: SpecSource) -> Any:
    """Return a spec as plain data, without validating it. A string or a path names a TOML file."""
    if not isinstance(source, str | Path):
        return msgspec.to_builtins(source)
    try:
        return tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SpecError(f"{source}: {getattr(error, 'strerror', error)}") from None


def load_spec(source: SpecSource) -> Spec:
    """Parse a spec and validate its keys. `LearnerSet` validates its rules, parameters and names."""
    document = read_document(source)
    try:
        spec = msgspec.convert(document, Spec)
    except msgspec.ValidationError as error:
        raise SpecError(_clarify_validation_error(str(error), document)) from None
    for key, duration in {"label_window": spec.label_window, "settle": spec.settle}.items():
        with prefix_errors(key):
            if duration is not None and parse_duration_ms(duration) < 1:
                raise InvalidInput(f"expected at least 1ms, got {duration!r}")
    for key, rate in {"review": spec.review, "holdout": spec.holdout}.items():
        if 0 < rate < MIN_RATE:
            raise SpecError(f"{key}: expected 0, or at least {MIN_RATE:f}, got {rate}")
    if spec.settle_ms > spec.label_window_ms:
        raise SpecError(
            f"settle: {spec.settle} is longer than label_window, {spec.label_window}, "
            "and an event must settle before its label window expires"
        )
    return spec


def _clarify_validation_error(message: str, document: Any) -> str:
    if "required field `unlabelled`" in message or message.endswith("`$.unlabelled`"):
        return _UNLABELLED_ERROR
    for key in ("mature", "enforced"):
        if message.endswith(f"`$.{key}`"):
            return f'{key}: expected "auto", true or false, got {document[key]!r:.80}'
    if "$.features[...]" in message:
        for name, feature in document["features"].items():
            try:
                msgspec.convert(feature, FeatureSpec)
            except msgspec.ValidationError:
                return message.replace("[...]", f".{name}")
    if message.endswith(".kind`"):
        kinds = ", ".join(spec_type.__struct_config__.tag for spec_type in AnyLearner.__args__)
        return f"{message}: the kinds are {kinds}"
    return message
