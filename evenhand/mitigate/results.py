"""What a search and a repair store and report, as types. At run time each is a plain dict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NotRequired, cast

from typing_extensions import TypedDict

from evenhand.core import storage
from evenhand.core.storage import Versioned
from evenhand.fairness.results import Report, Slice, WrittenCondition
from evenhand.mitigate.ranking.results import ListsRecord

SEARCH_FORMAT = 1
# All but the first three keep the baseline.
Outcome = Literal["reweighted", "repaired", "closest", "already_met", "not_met", "no_help", "collapsed"]
Delivered = Literal["baseline", "reweighted", "repaired"]
RepairOutcome = Literal["repaired", "closest", "already_met"]
# Why no model is likely to pass.
Obstacle = Literal["too_few_rows", "too_costly", "no_signal", "harm"]
# What became of a candidate. The first three of the others are the kinds of harm.
Fate = Literal[
    "chosen",
    "takes_from_the_least",
    "past_parity",
    "levels_down",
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


class Headline(TypedDict):
    """Gaps are ranges over the intersection of all attributes. None marks a figure that is undefined."""

    auc: float | None
    accuracy: float | None
    bpsn_range: float | None
    demographic_parity: float | None
    equal_opportunity: float | None
    equalised_odds: float | None


class Effects(TypedDict):
    """To be approved is to get the favourable decision, and a bad outcome is one that did not merit it.

    Attributes:
        mean_score: The mean probability of the positive label, whose `real_rate` it should equal.
        calibration_error: The mean distance between probability and rate, over ten equal bands of score.
        bad_among_approved: None where nobody is approved.
        cost_weighted_accuracy: The accuracy itself, where both errors cost the same.
    """

    approval_rate: float
    mean_score: float | None
    real_rate: float
    calibration_error: float | None
    bad_among_approved: float | None
    cost_weighted_accuracy: float


class BeforeAndAfter(TypedDict):
    title: str
    before: float | None
    after: float | None


class Tried(TypedDict):
    """One model on the validation rows. A classifier has the keys of a `Headline`, and a regressor `r2`.

    Only fairlearn's are `randomised`.
    `rules` has each requirement's worst figure, and it `would_pass` if the test rows gave the same ones. With
    requirements for the objective, `gap` is the shortfall from a pass. Only the search's candidates have a `fate`.
    """

    method: str
    gap: float | None
    auc: NotRequired[float | None]
    accuracy: NotRequired[float | None]
    bpsn_range: NotRequired[float | None]
    demographic_parity: NotRequired[float | None]
    equal_opportunity: NotRequired[float | None]
    equalised_odds: NotRequired[float | None]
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
    r2: NotRequired[float]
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
    allow_harm: bool
    repair: bool


class Frontier(Versioned):
    alternatives: list[Tried]


class SearchRecord(Frontier):
    """search.json.

    Attributes:
        effects: The baseline's and the delivered model's, on the test rows, where they were measured.
        figures: The same for a model of numbers.
        harm: What the delivered model does to a group on the test rows. Unless that was allowed, no pass stands.
    """

    outcome: Outcome
    message: str
    settings: Aim
    performance: str
    weights: list[CellWeight]
    training_rows: int
    effective_sample_size: float
    proxies: list[Proxy]
    curve: list[Episode]
    delivered: Delivered
    obstacle: Obstacle | None
    effects: NotRequired[dict[str, Effects]]
    figures: NotRequired[list[BeforeAndAfter]]
    flips: Flips | None
    harm: str | None


class RepairTried(TypedDict):
    """One model on the rows that the repair learned from. `accuracy` is its performance, at the errors' costs."""

    method: str
    rules: dict[str, float]
    accuracy: float
    would_pass: bool
    fate: Fate


class RepairPath(TypedDict):
    """The held-out rows `tested` ever weaker corrections. `strength` is the delivered share of the first."""

    strength: float
    tested: int
    passed: bool


class RepairRecord(TypedDict):
    """The `repair` key of its report.

    `effects` are for two classes, and `figures` for numbers and lists. Like `skill_kept`, both are for the held-out
    rows. `performance` names the alternatives' `accuracy`.
    """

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
    flips: Flips | None
    harm: str | None
    alternatives: list[RepairTried]
    performance: str
    path: NotRequired[RepairPath]
    figures: NotRequired[list[BeforeAndAfter]]
    lists: NotRequired[ListsRecord]
    # What the brief says in place of its usual warning. It is empty where no protected attribute is involved.
    caveat: NotRequired[str]


class RepairReport(Report):
    repair: RepairRecord


def read_search(path: Path) -> SearchRecord:
    """A search.json of any release."""
    stored = storage.read_versioned(path, SEARCH_FORMAT, _AnySearch)
    storage.of_kind(
        stored | {"alternatives": [one for one in stored["alternatives"] if "r2" not in one]}, _OfClassifiers, path
    )
    return storage.of_kind(upgrade_search(stored), SearchRecord, path)


class _OfClassifiers(Versioned):
    alternatives: list[Headline]


class _AnySearch(Frontier):
    outcome: Outcome
    settings: dict[str, object]


def upgrade_search(stored: Mapping[str, Any]) -> SearchRecord:
    """A search's record in today's form. The first releases tried no repair, and gave a fate only as these marks."""

    def with_fate(one: Mapping[str, Any]) -> Mapping[str, Any]:
        mark = next((mark for mark in ("chosen", "collapsed", "too_costly") if one.get(mark)), None)
        return one if mark is None else {"fate": mark, **one}

    delivered = "reweighted" if stored["outcome"] == "reweighted" else "baseline"
    record = {"delivered": delivered, "obstacle": None, "flips": None, "harm": None, **stored}
    record["settings"] = {"allow_harm": False, "repair": False, **stored["settings"]}
    record["alternatives"] = [with_fate(one) for one in stored["alternatives"]]
    return cast(SearchRecord, record)
