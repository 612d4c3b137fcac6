"""The audit report, as types. At run time each is a plain dict, so this is also the layout of the JSON.

docs/audit.md says what the keys mean. A key may be added, but never renamed or taken away.
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Provenance, StoredNotice, Verdict
from evenhand.data.columns.labels import Task
from evenhand.data.columns.periods import Every

# The value of each attribute that picks out a slice.
Slice = dict[str, str]
# How the figures of a group that is known only as probabilities are estimated.
Estimator = Literal["regression", "weighted", "corrected"]
# How an outcome is taken to depend on a number that it is adjusted for.
Shape = Literal["curve", "line"]


class Interval(TypedDict):
    value: float
    low: float
    high: float


class Undefined(TypedDict):
    value: None
    low: None
    high: None
    reason: str
    withheld: NotRequired[bool]


Figure = Interval | Undefined


def figure(value: float, low: float, high: float) -> Interval:
    return Interval(value=float(value), low=float(min(low, value)), high=float(max(high, value)))


def no_figure(reason: str) -> Undefined:
    return Undefined(value=None, low=None, high=None, reason=reason)


def excludes_zero(change: Interval) -> bool:
    return change["low"] * change["high"] > 0


# Slices


class CurvePoint(TypedDict):
    rows: int
    score: float
    observed: Interval


class Curve(TypedDict):
    bins: list[CurvePoint]


class Significance(TypedDict):
    test: str
    p_value: float


class ReferenceTest(Significance):
    difference: Interval
    ratio: Figure
    p_holm: float
    significant: bool


Dominated = Literal["amount", "error"]


class SliceFacts(TypedDict):
    """`counts` are weighted, and has those of selected, positives, negatives, tp, fp, fn and tn that are known.

    A slice is `dominated` if one amount is nearly all of its sum, or one wild error nearly all of its squared errors.
    """

    rows: int
    people: NotRequired[int]
    dominated: NotRequired[Dominated]
    lists: NotRequired[int]
    counts: dict[str, float]
    flags: list[str]
    excluded: NotRequired[str]
    calibration: NotRequired[Curve]
    estimated: NotRequired[Estimator]


class SliceResult(SliceFacts):
    slice: Slice
    metrics: dict[str, Figure]
    against_reference: NotRequired[dict[str, ReferenceTest]]
    withheld: NotRequired[str]


# Gaps


class LeftOut(TypedDict):
    """`by_setting` marks a slice that the user chose to leave out."""

    slice: Slice
    reason: str
    by_setting: bool


class ClearestPair(TypedDict):
    higher: Slice
    lower: Slice
    difference: Interval
    values: NotRequired[list[float]]


class Gap(TypedDict):
    """With fewer than two slices to compare, it has a `reason` in place of the other optional keys.

    Where matched cases are uneven, `values` has the lowest and the highest slice's on the cases that have both. So has
    the clearest pair. For a distribution gap, they are the two slices' shares above the amount where they differ most.
    """

    by: list[str]
    metric: str
    range: Figure
    std: float | None
    var: float | None
    reason: NotRequired[str]
    std_interval: NotRequired[list[float]]
    var_interval: NotRequired[list[float]]
    ratio: NotRequired[Figure]
    lowest: NotRequired[Slice]
    highest: NotRequired[Slice]
    values: NotRequired[list[float]]
    worst_off: NotRequired[Slice | None]
    best_off: NotRequired[Slice | None]
    clearest: NotRequired[ClearestPair | None]
    left_out: list[LeftOut]
    estimated: NotRequired[Estimator]


class Criterion(TypedDict):
    difference: Figure
    ratio: Figure


CriterionName = Literal["demographic_parity", "equal_opportunity", "equalised_odds", "predictive_parity"]
ImpactRatioName = Literal["impact_ratio", "scoring_ratio"]


class Parity(TypedDict):
    by: list[str]
    demographic_parity: Criterion
    equal_opportunity: Criterion
    equalised_odds: Criterion
    predictive_parity: Criterion
    impact_ratio: Figure
    scoring_ratio: Figure
    composite: Figure
    estimated: NotRequired[Estimator]


class Summary(TypedDict):
    """One model on one set of rows."""

    rows: int
    counts: dict[str, float]
    overall: dict[str, Figure]
    slices: list[SliceResult]
    gaps: list[Gap]
    parity: list[Parity]


def find_parity(summary: Summary, by: list[str]) -> Parity:
    return next(entry for entry in summary["parity"] if entry["by"] == by)


def find_gap(summary: Summary, metric: str, by: list[str]) -> Gap:
    return next(gap for gap in summary["gaps"] if gap["metric"] == metric and gap["by"] == by)


# Changes from an earlier model


class SliceChange(TypedDict):
    slice: Slice
    metrics: dict[str, Figure]


class GapName(TypedDict):
    by: list[str]
    metric: str


class GapChange(GapName):
    range: Figure


class Loss(TypedDict):
    slice: Slice
    metric: str
    change: Interval
    sure: bool


class Changes(TypedDict):
    overall: dict[str, Figure]
    slices: list[SliceChange]
    gaps: list[GapChange]
    worse: list[Loss]
    levelling_down: list[GapName]


# Like against like


class PairName(TypedDict):
    slice: Slice
    against: Slice
    metric: str


class PooledGap(PairName):
    """Over the `strata` that have both slices, and their `rows` there. `change` is from an earlier model."""

    difference: Figure
    ratio: Figure
    impact_ratio: NotRequired[Figure]
    strata: int
    rows: int
    change: NotRequired[Figure]


class Decomposition(TypedDict):
    """The `raw` gap is the sum of the `difference` that is left, and of what each column has `explained`."""

    raw: Figure
    difference: Figure
    standard_error: float | None
    explained: dict[str, Figure]


class AdjustedGap(PairName, Decomposition):
    """`ratio` is of the two means, like with like.

    Where all values are positive, `log` has the decomposition of their logarithms, and `percent` that difference.
    """

    ratio: NotRequired[Figure]
    log: NotRequired[Decomposition]
    percent: NotRequired[Figure]
    change: NotRequired[Figure]


# Verdicts

# Which stage, stratum and class something belongs to, where there are any.
Place = TypedDict("Place", {"stage": str, "stratum": str, "class": str}, total=False)


class LeastEvidence(TypedDict):
    slice: Slice
    size: float


class Extremes(TypedDict):
    lowest: Slice
    highest: Slice
    pairs: int
    p_value: float
    significant: bool


class TellingPair(TypedDict):
    """The two slices that a verdict turns on, with their `values` in what the rule compares, and their ratio or gap.

    For an impact ratio, those are rates on the favourable side. The two surely `differ` if that holds with all the
    check's pairs allowed for.
    """

    metric: str
    lower: Slice
    higher: Slice
    values: list[float]
    figure: Interval
    differ: bool


class Check(Place):
    """One rule on one grouping. It has no verdict where there is only one group, and says more when undecided.

    `pairs` counts the comparisons of two slices, over all the rule's metrics. Only a rule against the reference has
    `reference`, which is None where no reference slice counts, so that all pairs were compared. Only a pooled
    rule has `rows_compared`: those in a stratum with another group. Only an adjusted one has `overlap`: the least
    share of a pair's evidence that is left once like is compared with like. The `telling` pair is the surest, and
    `widest` one that is further apart and still surely differs.
    """

    by: list[str]
    value: float | None
    low: float | None
    high: float | None
    verdict: Verdict | None
    left_out: list[LeftOut]
    estimate: NotRequired[Estimator]
    pairs: NotRequired[int]
    telling: NotRequired[TellingPair]
    widest: NotRequired[TellingPair]
    rows_compared: NotRequired[int]
    overlap: NotRequired[float]
    reference: NotRequired[Slice | None]
    reason: NotRequired[str]
    least_evidence: NotRequired[LeastEvidence]
    fails_alone: NotRequired[bool]
    rows_needed: NotRequired[int | None]
    extremes: NotRequired[Extremes]
    withheld: NotRequired[str]


class NotCompared(TypedDict):
    by: list[str]
    rows: int
    strata_with_one_group: list[str]
    stage: NotRequired[str]


class Judged(TypedDict):
    """Anything that counts toward a report's verdict."""

    verdict: Verdict
    rows_needed: NotRequired[int | None]
    checks: list[Check]
    doubts: list[str]


class BrokenPair(Place):
    """The two slices on which an alarm had most of its evidence, by their values in what the rule compares."""

    by: list[str]
    lower: Slice
    higher: Slice


class Watch(TypedDict):
    """The period in which the `alarm` first rang, and the number of `periods` that had something to compare."""

    alarm: str | None
    periods: int
    pair: NotRequired[BrokenPair]


class RequirementResult(Judged):
    rule: str
    metric: str
    kind: Literal["ratio", "range"]
    bound: float
    attributes_not_judged: list[str]
    not_compared: list[NotCompared]
    watch: NotRequired[Watch]


class Conclusion(TypedDict):
    """`notices` has the kind and the fields of each of the `doubts`, and of each of a report's `notes`."""

    verdict: Verdict | None
    doubts: list[str]
    notices: list[StoredNotice]


# Estimated groups


class GroupCalibration(TypedDict):
    """Among the known rows: the group's share by the probabilities and in truth, and the slope of truth on them."""

    group: str
    expected: float
    observed: float
    slope: float | None
    p_value: float
    is_off: bool


class EstimatedAttribute(TypedDict):
    """Where there are `known_rows` and yet no correction, `not_corrected` says why.

    With a `doubt`, only a corrected estimate can give a pass.
    """

    groups: list[str]
    known_rows: int
    is_corrected: bool
    not_corrected: NotRequired[str]
    doubt: NotRequired[str]
    calibration: NotRequired[list[GroupCalibration]]


# Groups that a search found


class WrittenCondition(TypedDict, total=False):
    """As a groups file has it."""

    min: float
    max: float
    one_of: list[str]
    none_of: list[str]
    missing: bool


class FoundGroup(TypedDict):
    """`rows` counts all who meet the conditions. The figures are from the `tested_rows`, which did not propose it."""

    conditions: dict[str, WrittenCondition]
    rows: int
    tested_rows: int
    metric: str
    value: Interval
    rest: Interval


class WorsenedGroup(FoundGroup):
    """Here `value` and `rest` are changes from the earlier model."""

    before: Interval
    after: Interval


class Detectable(TypedDict):
    """How far from the rest a group with this `share` of the rows must be to be found. None if no harm would be."""

    share: float
    difference: float | None


class SearchFacts(TypedDict):
    columns: list[str]
    metric: str
    proposing_rows: int
    testing_rows: int
    detectable: list[Detectable]


class SearchResults(TypedDict, total=False):
    found: list[FoundGroup]
    made_worse: list[WorsenedGroup]
    search: SearchFacts


# Matched cases


class ScoreGap(TypedDict):
    """The `difference` in mean score, `higher` less `lower`, over the `cases` that have both.

    `favour` counts the cases in which each of the two has the higher score, the higher first. The two surely `differ`
    if that holds with all pairs allowed for, and the count is `lopsided` if chance would not give it.
    """

    by: list[str]
    higher: Slice
    lower: Slice
    difference: Interval
    cases: int
    favour: list[int]
    differ: bool
    lopsided: bool


class NameResult(TypedDict):
    """A name's `value`, and how far it lies above its cases' rows under other names.

    `groups` are those that all its rows are in. It `stands_out` if it surely differs from their other names.
    """

    name: str
    groups: Slice
    rows: int
    cases: int
    value: float
    difference: Interval
    stands_out: Literal["above", "below"] | None


class ByName(TypedDict):
    """`of` is the column that is averaged. Of the `count` names, those on too few cases have no entry."""

    of: Literal["decision", "score", "label"]
    count: int
    names: list[NameResult]


class Matched(TypedDict):
    """Of the `cases` that have two groups or more, some are `incomplete` and lack a group. `lone_rows` are in none.

    `flipped` counts those whose decisions differ. `rivals` says that each case has the same number of winners.
    `one_name` has the groups that can't be told apart from their one name.
    """

    cases: int
    incomplete: int
    lone_rows: int
    rivals: bool
    flip_rate: Figure
    flipped: NotRequired[float]
    score_gaps: NotRequired[list[ScoreGap]]
    one_name: NotRequired[list[Slice]]
    by_name: NotRequired[ByName]


# The report


class Filtered(TypedDict):
    """A model's audit covers only those `of` its held-out rows that meet the conditions."""

    conditions: dict[str, WrittenCondition]
    of: int


class IncompleteCount(TypedDict):
    rows: int
    of: int


class IncompleteSlice(IncompleteCount):
    slice: Slice


class Incomplete(IncompleteCount):
    lacking: list[str]
    slices: list[IncompleteSlice]


class Part(Summary, Place):
    """The whole audit, or one class, stratum or stage of it. `against` is the earlier model.

    Where scores came without decisions, `median_score` is the one that `above_median_rate` counts from.
    """

    median_score: NotRequired[float]
    against: NotRequired[Summary]
    changes: NotRequired[Changes]
    classes: NotRequired[list["Part"]]
    strata: NotRequired[list["Part"]]
    stages: NotRequired[list["Part"]]
    pooled: NotRequired[list[PooledGap]]
    adjusted: NotRequired[list[AdjustedGap]]
    estimates: NotRequired[dict[Estimator, Summary]]


class RuleInPeriod(Place):
    """A rule's worst figure in one period. The `evidence` is from all periods so far, and the alarm rings at 1."""

    rule: str
    by: list[str]
    value: float | None
    low: float | None
    high: float | None
    evidence: float
    withheld: NotRequired[str]


class Period(Part):
    """Where some rows are `without_label`, its figures are those that need none, and `labelled` may have the rest."""

    period: str
    alarm: bool
    rules: list[RuleInPeriod]
    without_decision: NotRequired[int]
    without_label: NotRequired[int]
    labelled: NotRequired[Part]


class Words(TypedDict, total=False):
    """The user's names for the two decisions, or for a numeric `outcome`."""

    favourable: str
    unfavourable: str
    outcome: str


class Audit(Part, Conclusion, SearchResults):
    format: int
    requirements: list[RequirementResult]
    sensitive: list[str]
    task: Task
    favourable: int
    favourable_assumed: bool
    favourable_classes: NotRequired[list[str]]
    confidence: float
    reference: dict[str, str]
    weighted: bool
    clustered: bool
    within: NotRequired[str | None]
    lists: NotRequired[int]
    matched: NotRequired[Matched]
    adjusted_for: NotRequired[list[str]]
    adjustment: NotRequired[Shape]
    estimated: NotRequired[dict[str, EstimatedAttribute]]
    estimates_trusted: NotRequired[bool]
    remarks: NotRequired[list[str]]
    withheld: NotRequired[list[str]]
    unknown: dict[str, int]
    filter: NotRequired[Filtered]
    incomplete: NotRequired[Incomplete]
    every: NotRequired[Every]
    periods: NotRequired[list[Period]]
    alarm: NotRequired[str | None]
    selected: str | None
    decisions_follow_scores: NotRequired[bool]
    words: NotRequired[Words]
    # A recommender's classes are then categories of items.
    is_by_category: NotRequired[bool]


class Repaired(TypedDict):
    """The audited predictions come from a repaired model. The `statement` says what its correction goes by."""

    uses_attribute: bool
    statement: str


class Report(Audit):
    """An audit that stands alone, as `eval` writes it. In a track's results, the track says where it came from."""

    auc_error_bound: NotRequired[float]
    threshold_assumed: NotRequired[bool]
    repaired: NotRequired[Repaired]
    notes: list[str]
    provenance: Provenance
