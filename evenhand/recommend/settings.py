"""The recommender track's settings."""

from typing import Literal

from pydantic import Field

from evenhand.core.config import Settings, Text
from evenhand.data.spec import SplitSettings
from evenhand.fairness.settings import JudgingSettings

Serve = Literal["sample", "argmax"]


class RewardModelSettings(Settings):
    kind: Literal["linear", "boosting"] = "linear"
    min_propensity: float = Field(0.02, ge=0, lt=0.5)


class ParitySettings(Settings):
    """A fixed `penalty` takes precedence over the `tolerance`. Smaller slices than `min_size` are not held to it."""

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
    source: Literal["simulated", "sheets"] = "simulated"
    updates: int = Field(60, ge=1, le=100_000)
    kl_weight: float = Field(0.15, ge=0)
    remove_group_term: bool = True
    simulated: RaterSettings = RaterSettings()


class RecommendParams(Settings):
    dataset: Text
    split: SplitSettings = SplitSettings()
    serve: Serve = "sample"
    reward_model: RewardModelSettings = RewardModelSettings()
    parity: ParitySettings = ParitySettings()
    ppo: PpoSettings = PpoSettings()
    feedback: FeedbackSettings = FeedbackSettings()
    audit: JudgingSettings = JudgingSettings()
