"""What the tabular track stores and reports, as types. At run time each is a plain dict."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Details
from evenhand.core.storage import Versioned
from evenhand.fairness.results import Audit, Report, Slice, WrittenCondition
from evenhand.messages import models as notices
from evenhand.mitigate.classification.figures import Effects, Headline

SEARCH_FORMAT = 1
NO_MITIGATION = notices.no_mitigation()
# All but the first three keep the baseline.
Outcome = Literal["reweighted", "repaired", "closest", "already_met", "not_met", "no_help", "collapsed"]
Delivered = Literal["baseline", "reweighted", "repaired"]
RepairOutcome = Literal["repaired", "closest", "already_met"]
# Why no model is likely to pass.
Obstacle = Literal["too_few_rows", "too_costly", "no_signal", "harm"]
# What became of a candidate. The first two of the others are the kinds of harm.
Fate = Literal[
    "chosen",
    "takes_from_the_least",
    "past_parity",
    "collapsed",
    "too_costly",
    "misses",
    "little_room",
    "proxy",
    "performs_worse",
    "worse_trade",
    "yardstick",
]


class Episode(TypedDict):
    phase: str
    episode: int
    reward: float
    performance: float
    gap: float


class Tried(Headline):
    """One model on the validation rows. Only fairlearn's are `randomised`.

    `rules` has each requirement's worst figure, and it `would_pass` if the test rows gave the same ones. With
    requirements for the objective, `gap` is the shortfall from a pass. Only the search's candidates have a `fate`.
    """

    method: str
    gap: float | None
    fairness_weight: NotRequired[float | None]
    target: NotRequired[float | None]
    gap_error: NotRequired[float | None]
    collapsed: NotRequired[bool]
    chosen: NotRequired[bool]
    setting: NotRequired[str]
    randomised: NotRequired[bool]
    uses_attribute: NotRequired[bool]
    infers_groups: NotRequired[bool]
    selected_share: NotRequired[float]
    cost_weighted_accuracy: NotRequired[float]
    rules: NotRequired[dict[str, float]]
    would_pass: NotRequired[bool]
    margin: NotRequired[float]
    too_costly: NotRequired[bool]
    guarded: NotRequired[bool]
    fate: NotRequired[Fate]


class CellWeight(TypedDict):
    slice: str
    label: int
    rows: int
    weight: float


class Proxy(TypedDict):
    attribute: str
    feature: str
    strength: float


class Flipped(TypedDict):
    """How many rows `gained` and `lost` the favourable decision, and the share that gets it `before` and `after`."""

    rows: int
    gained: int
    lost: int
    before: float
    after: float


class FlippedSlice(Flipped):
    slice: Slice


class FlippedGroup(Flipped):
    conditions: dict[str, WrittenCondition]


class LosingGroup(FlippedGroup):
    """It surely fared worse than the `rest`. Its column `is_protected` if it seems to hold a protected attribute."""

    rest: Flipped
    is_protected: bool
    is_feature: bool


class Flips(Flipped):
    """Of all rows, of the audit's `groups`, and of the values of the `features` that the flips follow most closely.

    `others_lost` has at most one group for each of the `searched` columns: protected ones first, then the clearest.
    """

    groups: list[FlippedSlice]
    features: list[FlippedGroup]
    others_lost: list[LosingGroup]
    searched: list[str]


class Aim(TypedDict):
    """The keys of `reweigh` that the report reads. The others are stored too."""

    objective: str
    tolerance: float | None
    allow_harm: NotRequired[bool]


class Frontier(Versioned):
    alternatives: list[Tried]


class SearchRecord(Frontier):
    outcome: Outcome
    message: str
    settings: Aim
    performance: str
    weights: list[CellWeight]
    training_rows: int
    effective_sample_size: float
    proxies: list[Proxy]
    curve: list[Episode]
    # Earlier releases stored none of these. `effects` has the baseline's and the delivered model's, on the test rows.
    delivered: NotRequired[Delivered]
    obstacle: NotRequired[Obstacle | None]
    effects: NotRequired[dict[str, Effects]]
    flips: NotRequired[Flips | None]
    # What the delivered model does to a group on the test rows. Unless that was allowed, no pass stands.
    harm: NotRequired[str | None]


class RepairTried(TypedDict):
    """One model on the rows that the repair learned from. `accuracy` is at the errors' costs."""

    method: str
    rules: dict[str, float]
    accuracy: float
    would_pass: bool
    fate: Fate


class RepairRecord(TypedDict):
    """The `repair` key of its report. `effects` are for two classes, and like `skill_kept` for the held-out rows."""

    outcome: RepairOutcome
    obstacle: Obstacle | None
    message: str
    warning: str | None
    uses_attribute: bool
    guessing_auc: float | None
    statement: str | None
    features: list[str]
    fitted_rows: int
    held_out_rows: int
    settings: dict[str, object]
    skill_kept: float
    effects: dict[str, Effects]
    flips: NotRequired[Flips | None]
    harm: NotRequired[str | None]
    alternatives: NotRequired[list[RepairTried]]
    performance: NotRequired[str]


class RepairReport(Report):
    repair: RepairRecord


class TabularDetails(Details):
    audit: Audit
    search: SearchRecord


class RegressionDetails(Details):
    """For a numeric label. `mitigation` says that there is none."""

    audit: Audit
    mitigation: str
