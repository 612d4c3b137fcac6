"""The raters and reward tracks' parts of params.yaml."""

from evenhand.core.config import Settings, Text
from evenhand.raters.settings import RaterJudging, RewardSettings


class RatersParams(Settings):
    dataset: Text
    audit: RaterJudging = RaterJudging()


class RewardParams(RewardSettings):
    dataset: Text
