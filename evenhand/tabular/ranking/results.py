"""What the ranking track stores, as types, and where."""

from typing import Literal

from typing_extensions import TypedDict

from evenhand.core.results import Details
from evenhand.core.storage import Versioned
from evenhand.core.tracks import RANKING
from evenhand.mitigate.results import CellWeight, Episode, Fate, RepairReport

TRAINED, DELIVERED = RANKING.models / "trained", RANKING.models / "delivered"
AGENT_FORMAT = 1
Fix = Literal["baseline", "reweighted", "offsets"]


class Agent(Versioned):
    """What the policy-gradient agent found. Its model `should_pass` by the validation lists, or came closest."""

    should_pass: bool
    message: str
    weights: list[CellWeight]
    curve: list[Episode]


class Compared(TypedDict):
    """One way to rank, on the validation lists."""

    fix: Fix
    ndcg: float | None
    recall: float | None
    rules: dict[str, float | None]
    fate: Fate


class RankingDetails(Details):
    """`audit` is of the `delivered` model, as `evenhand repair` would report it. A trained model has an `agent`."""

    audit: RepairReport
    delivered: Fix
    compared: list[Compared]
    agent: Agent | None
