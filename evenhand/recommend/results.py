"""What the recommender stores and reports, as types. At run time each is a plain dict."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Provenance, RuleFigures, Verdict
from evenhand.core.storage import Versioned
from evenhand.fairness.results import Audit, Figure, Interval, Slice
from evenhand.messages.doubts import Finding
from evenhand.raters.results import Named, RaterAudit
from evenhand.raters.settings import Method
from evenhand.recommend.dataset import OfferAbout
from evenhand.recommend.settings import Serve


class Update(TypedDict):
    update: int
    reward: float
    parity_gap: float


class LearningCurve(Versioned):
    curve: list[Update]


class Lean(TypedDict):
    """`difference` is how much likelier the `item` is preferred for the `group` than for others who are alike.

    Of all items, pools of items and groups, it is the surest. Its interval allows for that choice, and `p_holm` for all
    tests. Where there is no `difference` and nothing `differs`, too little was measured to clear anyone.
    """

    p_holm: float
    differs: bool
    difference: Figure
    item: NotRequired[str]
    group: NotRequired[str]


class RaterLean(Lean):
    rater: str
    comparisons: int


class AttributeLean(Lean):
    """Whether the feedback depends on one of the customers' attributes, over all raters and for each."""

    attribute: str
    p_value: float
    raters: list[RaterLean]


class GroupAgreement(Named):
    agreement: Figure


class PolicyAgreement(TypedDict):
    """The share of a rater's preferences in which the policy gives the preferred offer the better chance."""

    overall: Figure
    groups: list[GroupAgreement]


class Agreement(TypedDict):
    """On the `held_out` raters or answers. `gain` is the tuned policy's over PPO's.

    Unless it `is_by_rater`, the raters are too few to stand for others, and the unit is the customer.
    """

    held_out: Literal["raters", "answers"]
    is_by_rater: bool
    raters: int
    comparisons: int
    policies: dict[str, PolicyAgreement]
    gain: PolicyAgreement


class FeedbackRecord(Versioned):
    """With the source "none", the policy was passed on as it was.

    `audit` is by the customers' attributes, and `raters` by the raters' own. `method` is how their groups were weighed.
    """

    source: Literal["simulated", "sheets", "reward_model", "none"]
    counts: dict[str, int]
    held_out_accuracy: float | None
    audit: list[AttributeLean]
    notes: NotRequired[list[str]]
    method: NotRequired[Method]
    raters: NotRequired[RaterAudit]
    agreement: NotRequired[Agreement]


class PolicyChoice(TypedDict):
    """Between PPO's policy and the one tuned on feedback, by the validation rows unless it was `set`."""

    policy: Literal["ppo", "feedback"]
    reason: Literal["set", "other_fails", "worse_on_both", "loses_value", "no_worse"]


class FeedbackEffect(TypedDict):
    """On the rows of the verdict. `gain` is the tuned policy's over PPO's."""

    gain: Interval
    is_worse_on_both: bool


class Valuation(TypedDict, total=False):
    """A table of choices has only the first two, and only a simulated log has a `true_value`.

    A log's `value` is the doubly robust estimate with its largest weights shrunk.
    """

    value: Figure
    direct: Figure
    true_value: float
    doubly_robust: Figure
    self_normalised: Figure
    effective_sample_size: float
    unsupported_share: float
    poor_overlap: bool


class Offers(TypedDict):
    """`rates` has a row for each slice and a column for each item or, if parity is held on those, each category."""

    slices: list[Slice]
    rates: list[list[float]]


class PolicyResult(Valuation):
    """Only a learned policy has a gap for each way of serving it."""

    policy: str
    agreement: NotRequired[Figure]
    against_logged: NotRequired[Interval]
    against_constant: NotRequired[Figure]
    sample_gap: NotRequired[float | None]
    argmax_gap: NotRequired[float | None]
    parity_gap: Figure
    # With all that people have at the end of the log left out, and each person counted once.
    next_gap: NotRequired[Figure]
    offers: Offers
    parity_by_action: dict[str, float]
    parity_by_category: NotRequired[dict[str, float]]


class Leaning(TypedDict):
    """The `items` that one slice gets more than the rest do, together: their share of its offers, and the rest's."""

    slice: str
    items: int
    own: float
    rest: float
    gap: Figure


Action = Literal["deploy", "keep", "experiment"]
Reason = Literal[
    "better",
    "worse",
    "no_gain",
    "nothing_learned",
    "too_small",
    "parity_fails",
    "parity_undecided",
    "parity_too_close",
    "parity_in_doubt",
    "unsure",
    "few_matches",
    "choices",
    "estimated_propensities",
    "wrong_propensities",
    "other_list_size",
    "drawn_by_date",
    "copies",
    "worse_than_ppo",
]


class Experiment(TypedDict):
    """Half of the `people` get each policy. It has this `power` to show a gain as large as it `detects`."""

    people: int
    detects: float
    power: float


class Advice(TypedDict):
    """`gain` is over the logged policy or, for a table of choices, over the constant one.

    `logged_verdict` is the logged policy's on the same requirements, and is given unless the new one should replace it.
    `policy` names its folder among the models.
    """

    policy: NotRequired[str]
    action: Action
    reason: Reason
    gain: Interval
    experiment: NotRequired[Experiment]
    logged_verdict: NotRequired[Verdict | None]
    assumes_estimated_propensities: bool


class RecommendDetails(TypedDict):
    """`shelves` names the items or categories that parity is held on. Old or stale results have no `advice`.

    The audit and the advice are of the `judged` policy. Without feedback there is no `choice`.
    """

    dataset: OfferAbout
    audit: Audit
    serve: Serve
    constant_action: str
    policies: list[PolicyResult]
    curves: dict[str, list[Update]]
    feedback: FeedbackRecord
    provenance: Provenance
    advice: NotRequired[Advice]
    judged: str
    choice: NotRequired[PolicyChoice]
    feedback_effect: NotRequired[FeedbackEffect]
    metrics: NotRequired[RuleFigures]
    shelves: list[str]
    item_names: list[str]
    list_size: int
    pull: float
    leaning: Leaning | None
    # Each rule's figure with all that people have at the end of the log left out.
    next_offers: NotRequired[dict[str, Finding]]
    rules: NotRequired[dict[str, dict[str, RuleFigures]]]
