"""What an audit of raters and a reward model's judgement store, as types. docs/raters.md says what the keys mean."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Details, Provenance, StoredNotice, Subject, Verdict
from evenhand.fairness.results import Figure, Interval
from evenhand.raters.feedback import Form
from evenhand.raters.settings import Method

RATERS_FORMAT = 1


class Named(TypedDict):
    """A group of raters, by an `attribute` or by several that are joined with ×."""

    attribute: str
    group: str
    raters: int


class RuleCheck(TypedDict):
    """`subject` is a group, or all raters."""

    subject: str
    figure: Figure
    verdict: Verdict


class RuleResult(TypedDict):
    """`not_judged` are the groups under `min_size`."""

    rule: str
    metric: str
    is_floor: bool
    bound: float
    verdict: Verdict
    checks: list[RuleCheck]
    not_judged: list[str]
    doubts: list[str]
    rows_needed: NotRequired[None]


class Concluded(TypedDict):
    verdict: Verdict | None
    confidence: float
    requirements: list[RuleResult]
    doubts: list[str]
    notices: list[StoredNotice]


# The audit of raters


class DisputedItem(TypedDict):
    """How much higher the group puts it than other raters do, once harshness is taken out."""

    group: str
    item: str
    raters: int
    difference: Interval


class Disagreement(TypedDict):
    """`p_value` allows for all attributes. It is 1, with a `reason`, where nothing could be compared."""

    attribute: str
    p_value: float
    differs: bool
    items: list[DisputedItem]
    reason: NotRequired[str]


Finding = Literal["disagrees", "overruled", "outvoted", "harsher", "milder", "position"]


class RaterGroup(Named):
    """The figures that are `beyond` others are differences from all other raters. `findings` allow for all groups."""

    answers: int
    disagreement: Figure
    overruled: Figure
    overruled_beyond: Figure
    findings: list[Finding]
    level_beyond: NotRequired[Figure]
    other_label: NotRequired[Figure]
    other_label_beyond: NotRequired[Figure]
    position_beyond: NotRequired[Figure]


class LeaningRater(TypedDict):
    rater: str
    answers: int
    lean: Interval


class Position(TypedDict):
    """`first` is the share of choices for the first side, and `lean` the part of it that the items don't explain."""

    first: Figure
    lean: Figure
    leans: bool
    raters_who_lean: int
    raters: list[LeaningRater]


class GroupLean(Named):
    lean: Figure
    leans: bool


class JudgedGroup(TypedDict):
    """How items about one group of people fare: with all raters, which may be merit, and with some beyond the rest."""

    judged: str
    items: int
    advantage: Figure
    differs: bool
    groups: list[GroupLean]
    raters_who_lean: int
    raters: list[LeaningRater]


class RaterAudit(Concluded):
    """`alpha` is Krippendorff's, and `overruled` the share of a rater's preferences that the majority reverses.

    `ratings` are the worst and the best that were given, or none for pairs. `shared_items` have two raters or more.
    """

    form: Form
    ratings: list[float]
    answers: int
    raters: int
    items: int
    shared_items: int
    disagreement: list[Disagreement]
    intersection: Disagreement | None
    groups: list[RaterGroup]
    alpha: Figure
    overruled: Figure
    position: Position | None
    judged: list[JudgedGroup]


class RatersReport(RaterAudit):
    format: int
    kind: Literal["raters"]
    dataset: Subject
    notes: list[str]
    provenance: Provenance


class RatersDetails(Details):
    audit: RaterAudit


# The reward model


class ServedGroup(Named):
    """Of its held-out `raters`. `own` is their agreement with the group's model; `weight` its part in training."""

    training_raters: int
    agreement: Figure
    own: Figure
    shortfall: Figure
    pooled: Figure
    weight: float | None


class MethodResult(TypedDict):
    """`change` is in overall agreement, from the pooled model's."""

    method: Method
    agreement: Figure
    change: Figure
    worst_shortfall: Figure
    worst_group: str | None
    lowest_agreement: Figure


class NewItems(TypedDict):
    """On the held-out raters' answers about items that no training answer was about."""

    answers: int
    agreement: Figure
    groups: list[ServedGroup]


class RewardAudit(Concluded):
    """`model` is "linear" or the encoder's name. Where the method found nothing to mend, it `is_pooled`."""

    model: str
    is_fine_tuned: bool
    method: Method
    is_pooled: bool
    raters: int
    answers: int
    agreement: Figure
    groups: list[ServedGroup]
    methods: list[MethodResult]
    new_items: NewItems | None


class RewardDetails(Details):
    """`validation_rates` has each group's shortfall on the validation raters, for `dvc plots`."""

    audit: RewardAudit
    validation_rates: list[dict[str, object]]
