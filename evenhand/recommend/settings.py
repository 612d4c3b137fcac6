"""The recommender track's settings."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evenhand.core.config import Settings, Text
from evenhand.data.spec import SplitSettings
from evenhand.fairness.spec import TrackAudit
from evenhand.raters.settings import Method

Serve = Literal["sample", "argmax"]
LONGEST_LIST = 100


class RewardModelSettings(Settings):
    """`caution` is in standard errors: how far below its estimate a gain is taken to lie, when learning."""

    kind: Literal["linear", "boosting"] = "linear"
    min_propensity: float = Field(0.02, ge=0, lt=0.5)
    caution: float = Field(1.0, ge=0, le=5)


class ParitySettings(Settings):
    """A fixed `penalty` takes precedence over the `tolerance`. Smaller slices than `min_size` are not held to it."""

    by: Literal["item", "category"] = "item"
    tolerance: float = Field(0.01, ge=0, le=1)
    penalty: float | None = Field(None, ge=0)
    min_size: int = Field(30, ge=1)


class PpoSettings(Settings):
    updates: int = Field(100, ge=1, le=100_000)
    learning_rate: float = Field(0.015, gt=0, le=1)
    entropy: float = Field(0.02, ge=0)


class RaterSettings(Settings):
    """Simulated raters. Strengths are in log-odds."""

    count: int = Field(8, ge=1, le=1_000)
    comparisons: int = Field(8_000, ge=50, le=1_000_000)
    taste: float = Field(1.0, ge=0)
    real_difference: float = Field(0.0, ge=0)
    noise: float = Field(1.0, gt=0)
    stereotype: float = Field(3.5, ge=0)
    acts_on: Literal["group", "proxies"] = "group"
    biased_share: float = Field(0.75, gt=0, le=1)


class FeedbackSettings(Settings):
    """`reward_model` is a folder from `reward-train`, and `method` is how groups of raters are weighed without one."""

    source: Literal["simulated", "sheets", "reward_model"] = "sheets"
    reward_model: Text | None = None
    method: Method = "minimax"
    updates: int = Field(60, ge=1, le=100_000)
    kl_weight: float = Field(0.15, ge=0)
    remove_group_term: bool = True
    simulated: RaterSettings = RaterSettings()

    @model_validator(mode="before")
    @classmethod
    def _describing_raters_asks_for_them(cls, data: Any) -> Any:
        return {"source": "simulated"} | data if isinstance(data, dict) and "simulated" in data else data

    @model_validator(mode="after")
    def _names_its_reward_model(self) -> Self:
        if (self.source == "reward_model") != bool(self.reward_model):
            raise ValueError("for a stored model, set `source` to reward_model and `reward_model` to its folder.")
        return self


class AdviceSettings(Settings):
    """`policy` is the one that is judged. By default the validation rows choose."""

    policy: Literal["auto", "ppo", "feedback"] = "auto"
    trust_estimated_propensities: bool = False
    largest_experiment: int = Field(1_000_000, ge=100)


class RecommendParams(Settings):
    dataset: Text
    split: SplitSettings = SplitSettings()
    serve: Serve = "sample"
    list_size: int = Field(1, ge=1, le=LONGEST_LIST)
    reward_model: RewardModelSettings = RewardModelSettings()
    parity: ParitySettings = ParitySettings()
    ppo: PpoSettings = PpoSettings()
    feedback: FeedbackSettings = FeedbackSettings()
    advice: AdviceSettings = AdviceSettings()
    audit: TrackAudit = TrackAudit()

    @model_validator(mode="after")
    def _has_no_search(self) -> Self:
        if self.audit.search:
            raise ValueError("audit.search goes by one decision for each person, and a policy has one for each item.")
        return self
