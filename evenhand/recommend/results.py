"""What the recommender stores and reports, as types. At run time each is a plain dict."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Provenance, RuleFigures
from evenhand.core.storage import Versioned
from evenhand.fairness.results import Audit, Figure, Slice
from evenhand.recommend.dataset import OfferAbout
from evenhand.recommend.settings import Serve


class Update(TypedDict):
    update: int
    reward: float
    parity_gap: float


class LearningCurve(Versioned):
    curve: list[Update]


class RaterLean(TypedDict):
    rater: str
    comparisons: int
    p_holm: float
    differs: bool
    lean: float


class AttributeLean(TypedDict):
    """Whether the feedback depends on one attribute, over all raters and for each."""

    attribute: str
    p_value: float
    differs: bool
    lean: float
    raters: list[RaterLean]


class FeedbackRecord(Versioned):
    source: Literal["simulated", "sheets"]
    counts: dict[str, int]
    held_out_accuracy: float | None
    audit: list[AttributeLean]


class Valuation(TypedDict, total=False):
    """A table of choices has only the first two, and only a simulated log has a `true_value`."""

    value: Figure
    direct: Figure
    true_value: float
    doubly_robust: Figure
    self_normalised: Figure
    effective_sample_size: float
    unsupported_share: float
    poor_overlap: bool


class Offers(TypedDict):
    """`rates` has a row for each slice and a column for each action."""

    slices: list[Slice]
    rates: list[list[float]]


class PolicyResult(Valuation):
    """Only a learned policy has a gap for each way of serving it."""

    policy: str
    against_constant: NotRequired[Figure]
    sample_gap: NotRequired[float | None]
    argmax_gap: NotRequired[float | None]
    parity_gap: Figure
    offers: Offers
    parity_by_action: dict[str, float]


class RecommendDetails(TypedDict):
    dataset: OfferAbout
    audit: Audit
    serve: Serve
    constant_action: str
    policies: list[PolicyResult]
    curves: dict[str, list[Update]]
    feedback: FeedbackRecord
    provenance: Provenance
    rules: NotRequired[dict[str, dict[str, RuleFigures]]]
