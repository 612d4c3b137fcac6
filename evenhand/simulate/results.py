"""What the simulations store and report, as types. At run time each is a plain dict."""

from typing import Generic, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict

from evenhand.core.results import Details, Verdict
from evenhand.core.storage import Versioned

SUMMARY_FORMAT = 1
T = TypeVar("T")


class OverRuns(TypedDict, Generic[T]):
    """A mean over runs, with its standard error and interval. None stands where too few runs have a value."""

    mean: T
    se: T
    low: T
    high: T


# One figure, or one for each group.
Value = float | None | list[float | None]
Final = OverRuns[Value]
# One for each of the marks.
Course = OverRuns[list[Value]]


class MissedFloor(TypedDict):
    metric: str
    group: int
    level: float


class Levelling(TypedDict):
    """How the `figure` by group that the gap is in has moved, from where the unlimited rule leaves it.

    `moves` is 1 if groups only rose, -1 if they only fell, and else 0. Where the environment does not say whether
    `more_is_better`, a fall `is_down`.
    """

    figure: str
    moves: int
    more_is_better: bool | None
    is_down: bool


class Price(TypedDict):
    """Mean rewards under the limit, under the best rule that was found without it, and for doing nothing useful.

    `idle` says what doing nothing was taken to be. The price `is_too_high` if under half of the unlimited rule's gain
    over that is kept. There is `levelling` where the limit binds, and it is None if
    no figure by group was found. A gap `is_unmeasured` if it, or a group's figure, has no value in most runs.
    """

    reward: float
    unlimited_reward: float
    unlimited_gap: float | None
    idle_reward: float
    idle: Literal["action_0", "random", "no_reward"]
    is_too_high: bool
    levelling: NotRequired[Levelling | None]
    is_unmeasured: NotRequired[bool]


class KeptLimit(TypedDict):
    """A pass has the whole interval of the mean gap within `max_gap`, and a fail has all of it beyond.

    There is no pass with a `missed_floor`: a level that the weakest group did not surely end above. Nor is there
    with a `price` that is too high, levels down or is unmeasured. The gap is then only `within` its limit.
    """

    gap: str
    max_gap: float
    verdict: Verdict
    missed_floor: NotRequired[MissedFloor]
    price: NotRequired[Price]
    within: NotRequired[bool]


class AgainstFixed(TypedDict):
    """A planner's paired `difference` from the best fixed rule. It has the `reward`, which both maximise."""

    agent: str
    difference: dict[str, Final]


class AgentResult(TypedDict):
    """`difference` is paired, from the first agent, which has none.

    A fixed rule is given as a `rule` in words, as is a planner that turned out to be one. Another planner may have
    its `network` in words. A stored planner and its fixed rule may be `in_new_setting`: not with the environment, steps
    or limit of their training. Without a gap to limit, they have no `limit`.
    """

    metrics: dict[str, Final]
    curves: dict[str, Course]
    difference: NotRequired[dict[str, Final]]
    limit: NotRequired[KeptLimit]
    against_fixed: NotRequired[AgainstFixed]
    rule: NotRequired[str]
    network: NotRequired[str]
    stored_as: NotRequired[str]
    in_new_setting: NotRequired[bool]


class Comparison(TypedDict):
    """`marks` are the steps at which the curves have a point. `utility` and `gap` name the metrics to lead with."""

    steps: int
    runs: int
    marks: list[int]
    groups: list[str] | None
    utility: str | None
    gap: str | None
    agents: dict[str, AgentResult]


class ScenarioResult(Versioned, Comparison):
    """`environment` is as the user gave it, and `defaults` has the settings that were left as they are."""

    environment: dict[str, object]
    defaults: NotRequired[dict[str, object]]
    assumptions: NotRequired[list[str]]


class AtStrength(Comparison):
    strength: float


class Deployment(Versioned):
    """Without effects for the data set there are no `strengths`, and the optional keys are absent.

    The agent "reweighted" is the model that the tabular track `delivered`, which may be a repair, or the baseline.
    The `repairs` are further models that were given the baseline's scores.
    """

    dataset: str
    strengths: list[AtStrength]
    effects: NotRequired[dict[str, dict[str, float]]]
    delivered: NotRequired[str]
    repairs: NotRequired[list[str]]
    outcome_auc: NotRequired[float]


class SimulateDetails(Details):
    scenarios: dict[str, ScenarioResult]
    deploy: Deployment | None
