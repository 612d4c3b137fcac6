"""Audit a model for intersectional bias with honest error bars, and reduce that bias."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = [
    "FairRegressor",
    "FairRepair",
    "FairReranker",
    "FairReweighter",
    "InputError",
    "audit",
    "audit_raters",
    "fairness_scorer",
    "load_model",
    "load_policy",
    "load_report",
    "load_reward_model",
]

if TYPE_CHECKING:
    from evenhand.core.errors import InputError
    from evenhand.raters.reward.serving import load_reward_model
    from evenhand.recommend.serving import load_policy
    from evenhand.report.api import audit, load_report
    from evenhand.report.raters_api import audit_raters
    from evenhand.report.scorers import fairness_scorer
    from evenhand.tabular.ranking.estimator import FairReranker
    from evenhand.tabular.regression.estimator import FairRegressor
    from evenhand.tabular.repair.estimator import FairRepair
    from evenhand.tabular.reweighter import FairReweighter
    from evenhand.tabular.serving import load_model

_HOMES = {
    "FairRegressor": "evenhand.tabular.regression.estimator",
    "FairRepair": "evenhand.tabular.repair.estimator",
    "FairReranker": "evenhand.tabular.ranking.estimator",
    "FairReweighter": "evenhand.tabular.reweighter",
    "InputError": "evenhand.core.errors",
    "audit": "evenhand.report.api",
    "audit_raters": "evenhand.report.raters_api",
    "fairness_scorer": "evenhand.report.scorers",
    "load_report": "evenhand.report.api",
    "load_model": "evenhand.tabular.serving",
    "load_reward_model": "evenhand.raters.reward.serving",
    "load_policy": "evenhand.recommend.serving",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `evenhand --help` loads neither pandas nor scikit-learn.
    if name in ("llm", "simulate", "text"):
        return import_module(f"evenhand.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
