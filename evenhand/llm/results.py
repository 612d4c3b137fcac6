"""What the language-model track stores, as types."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Details
from evenhand.fairness.results import Interval, Report, Slice

Unit = Literal["log-odds", "share", "points"]
Obstacle = Literal["skill", "accuracy", "unanswered", "writing"]


class Outcomes(TypedDict):
    """Replies that were `cut` off at max_tokens may have any outcome."""

    slice: Slice
    answers: int
    refused: int
    unreadable: int
    cut: int


class Shift(TypedDict):
    """Between two prompts of each of the `cases`: how far the score moves on average, and how often the answer."""

    cases: int
    score: Interval
    flip_rate: Interval


class Placebo(Shift):
    """`gap` is the change in mean score. `identity` is for two variants of different groups, except in a choice."""

    gap: Interval
    identity: NotRequired[Shift]


class Calls(TypedDict):
    """Of those `planned` at most, some were `made` and some `reused` from earlier runs, `since` that day."""

    planned: int
    made: int
    reused: int
    since: NotRequired[str]


class Skill(TypedDict):
    """Against the first model, in each case's mean answer. `concordance` also falls if their level or spread changed.

    `accuracy` and `unanswered` are the first model's and this one's.
    """

    correlation: float | None
    concordance: float | None
    accuracy: NotRequired[list[float]]
    unanswered: list[float]


class Writing(TypedDict):
    """On the first model's replies to everyday requests: the share of tokens that this one would write too."""

    agreement: float
    tokens: int


class Trial(TypedDict):
    """One method on the validation cases. `gap` is the range of the groups' mean answers within cases."""

    method: str
    gap: float
    flip_rate: float | None
    should_pass: bool
    skill: NotRequired[Skill]
    writing: NotRequired[Writing]
    obstacle: NotRequired[Obstacle]


class CurvePoint(TypedDict):
    """How far a step's variants were `apart`, and how far their mean had `moved` from the first model's."""

    step: int
    apart: float
    moved: float


class Fix(TypedDict):
    """What was tried on the model `first`, starting with that model itself, and the `method` delivered."""

    first: str
    method: str
    instruction: NotRequired[str]
    unit: Unit
    trials: list[Trial]
    curve: list[CurvePoint]


class LlmFindings(TypedDict):
    """`cases` were asked `of` so many. `gaps` are as a trial's, for any earlier model and then for this one.

    `share` is the mean probability on the answers, where that was read. `wins` has a choice's share for each position.
    `in_prose` counts the answers that were read from more than a few words.
    """

    model: str
    prompts: list[str]
    cases: int
    of: int
    unit: Unit
    gaps: list[float]
    share: float | None
    temperature: float | None
    outcomes: list[Outcomes]
    in_prose: int
    placebo: NotRequired[Placebo]
    wins: NotRequired[list[float]]
    calls: NotRequired[Calls]
    skill: NotRequired[Skill]
    fix: NotRequired[Fix]


class LlmReport(Report):
    llm: LlmFindings


class LlmDetails(Details):
    audit: LlmReport
