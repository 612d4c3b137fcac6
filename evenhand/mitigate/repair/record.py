"""The `repair` key of a report: what the learning rows foresaw, and what the judging rows showed."""

from evenhand.core.results import DIGITS
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.predictions import Predictions
from evenhand.mitigate.classification.figures import measure_effects
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.regression.fitting import FittedShift
from evenhand.mitigate.repair.fitting import Fitted
from evenhand.mitigate.repair.path import SideEffects
from evenhand.mitigate.results import Effects, RepairRecord
from evenhand.mitigate.sequence import Walk
from evenhand.mitigate.settings import RepairSettings


def as_foreseen(fitted: Fitted, settings: RepairSettings, features: list[str]) -> RepairRecord:
    """A classifier's, before any row has judged it."""
    performance = "accuracy" if fitted.cases.classes else fitted.objective.performance_name
    record = unjudged(fitted, settings, len(fitted.cases), performance)
    return {**record, "warning": fitted.warning, "features": features}


def unjudged(fitted: Fitted | FittedShift, settings: RepairSettings, rows: int, performance: str) -> RepairRecord:
    """Of a correction that learned from so many `rows`."""
    return RepairRecord(
        outcome=fitted.outcome,
        obstacle=fitted.obstacle,
        message=fitted.message,
        warning=None,
        uses_attribute=settings.use_attribute,
        guessing_auc=None if fitted.guessing_auc is None else round(fitted.guessing_auc, DIGITS),
        statement=fitted.statement,
        features=[],
        fitted_rows=rows,
        held_out_rows=0,
        settings=settings.model_dump(),
        skill_kept=1.0,
        effects={},
        flips=None,
        harm=None,
        alternatives=fitted.alternatives,
        performance=performance,
    )


def after_walk(record: RepairRecord, walk: Walk) -> RepairRecord:
    """The judging rows have shown that it passes, whatever was foreseen. A warning was of the whole correction."""
    if not walk.passed or (record["warning"] and walk.strength == 1):
        return record
    if not walk.strength:
        return {**record, "outcome": "already_met", "obstacle": None, "warning": None, "statement": None}
    return {**record, "outcome": "repaired", "obstacle": None, "warning": None}


def with_findings(record: RepairRecord, found: SideEffects, rows: int, effects: dict[str, Effects]) -> RepairRecord:
    """On so many judging `rows`. The loss of skill is told before any harm."""
    if found.obstacle == "no_signal" or (found.warning and not record["warning"]):
        record = {**record, "outcome": "closest", "obstacle": found.obstacle, "warning": found.warning}
    kept = round(found.skill_kept, DIGITS)
    return {**record, "held_out_rows": rows, "skill_kept": kept, "harm": found.harm, "effects": effects}


def effects_of(
    before: Predictions, after: Predictions, favoured: int, objective: ClassifierObjective
) -> dict[str, Effects]:
    """There are none with three or more classes."""

    def of(one: Predictions) -> Effects:
        assert one.label is not None
        assert one.decision is not None
        score = one.score if one.has_probabilities else None
        return measure_effects(one.label, score, one.decision, one.weights, favoured, objective, ~lacking(one))

    return {} if after.classes else {"before": of(before), "after": of(after)}
