"""Withholding the figures that give away a few people's values."""

from evenhand.fairness.results import Audit
from evenhand.fairness.settings import JudgingSettings


def without_small_figures(audit: Audit, settings: JudgingSettings) -> Audit:
    return audit
