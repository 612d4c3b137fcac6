"""What the tabular track stores and reports, as types. At run time each is a plain dict."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Details
from evenhand.core.storage import Versioned
from evenhand.fairness.results import Audit
from evenhand.tabular.headline import Headline

SEARCH_FORMAT = 1
# All but the first keep the baseline.
Outcome = Literal["reweighted", "already_met", "not_met", "no_help", "collapsed"]


class Episode(TypedDict):
    phase: str
    episode: int
    reward: float
    performance: float
    gap: float


class Tried(Headline):
    """One model on the validation rows. Only fairlearn's are `randomised`, and only ours have the next four keys."""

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


class CellWeight(TypedDict):
    slice: str
    label: int
    rows: int
    weight: float


class Proxy(TypedDict):
    attribute: str
    feature: str
    strength: float


class Aim(TypedDict):
    """The keys of `reweigh` that the report reads. The others are stored too."""

    objective: str
    tolerance: float | None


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


class TabularDetails(Details):
    audit: Audit
    search: SearchRecord
