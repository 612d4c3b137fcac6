"""`evenhand repair` for a classifier: learn a correction on some rows, judge it on the others, and store it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.model_store import PREDICTIONS_FILE
from evenhand.core.results import DIGITS
from evenhand.data.frames import TEXT
from evenhand.data.io.export import write_csv
from evenhand.data.table import Table
from evenhand.fairness.decisions import DEFAULT_THRESHOLD, DecisionRule, quota_of
from evenhand.fairness.inputs.copies import telling_cells, with_copies_as_one
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import features as said
from evenhand.messages import models
from evenhand.mitigate.classification.figures import measure_effects, skill_kept
from evenhand.mitigate.classification.objectives import ALL_REQUIREMENTS, ClassifierObjective
from evenhand.mitigate.flips import Described, measure_flips
from evenhand.mitigate.harm import Guard
from evenhand.mitigate.repair.fitting import Fitted, fit_repair
from evenhand.mitigate.repair.learning import Cases, as_judged
from evenhand.mitigate.requirements import LEAST_SKILL, lost_skill_sentence
from evenhand.mitigate.results import Effects, Flips, Obstacle, RepairRecord, RepairReport
from evenhand.mitigate.settings import RepairSettings
from evenhand.tabular.dataset import protected_among
from evenhand.tabular.manifest import scored_columns
from evenhand.tabular.repair.judging import Judging, repair_into
from evenhand.tabular.repair.reading import Scored, read_scored
from evenhand.tabular.repair.request import Request
from evenhand.tabular.repair.storing import Standalone, held_out_frame, standalone, store
from evenhand.tabular.serving import own_threshold_of, with_marks


def repair(request: Request, out: Path, other_inputs: list[Path]) -> RepairReport:
    return repair_into(out, request, other_inputs, _repair)


def _repair(request: Request, table: Table, folder: Path) -> RepairReport:
    scored, settings = _read(request, table), request.settings
    judging = Judging.of(scored, request, scored.label, scored.predictions.person)
    is_held_out, features = judging.is_held_out, None if settings.use_attribute else judging.encoded
    cases = Cases(scored.predictions, scored.label, scored.scores, features, scored.classes)
    fitted = _fit(request, scored, cases, is_held_out, judging.spec)

    model = standalone(judging, fitted)
    held_out = cases.take(np.flatnonzero(is_held_out))
    chances, decision, rule = _decide(model, held_out, is_held_out, fitted.objective, settings.seed)
    before = held_out.decided(held_out.chances, fitted.own)
    after = held_out.predictions(chances, decision)
    report = _report(judging, fitted, before, after, rule)

    own = fitted.repair.probabilities(held_out.chances)
    own_threshold = own_threshold_of(fitted.objective.quota, own, held_out.people.weight)
    store(folder, model, judging, rule, own_threshold, report["repair"])
    preds = held_out_frame(judging, _labels(scored), scored_columns(chances, decision, scored.classes))
    write_csv(folder / PREDICTIONS_FILE, with_marks(preds, model.classifier))
    return report


def _read(request: Request, table: Table) -> Scored:
    spec, costs = request.spec, request.settings.costs
    if costs is not None and request.costs_set_threshold:
        spec = spec.changed(threshold=costs.best_threshold)
    scored = read_scored(table, replace(request, spec=spec))
    if request.costs_set_threshold and not scored.are_probabilities:
        raise InputError("the scores are not probabilities, so costs can't set their threshold. Give --threshold too.")
    return scored


def _labels(scored: Scored) -> pd.Series:
    if scored.classes:
        return pd.Series(np.array(scored.classes)[scored.label], dtype=TEXT)
    return pd.Series(scored.label, dtype="Int64")


def _objective(scored: Scored, settings: RepairSettings) -> ClassifierObjective:
    """On the scale of the model's own scores. `top_k` is a share of all the rows."""
    spec = scored.spec
    return replace(
        ALL_REQUIREMENTS,
        threshold=DEFAULT_THRESHOLD if spec.threshold is None else spec.threshold,
        quota=quota_of(spec, len(scored.table)),
        stated_cost=None if settings.costs is None else settings.costs.best_threshold,
    )


def _fit(request: Request, scored: Scored, cases: Cases, is_held_out: np.ndarray, judging: AuditSpec) -> Fitted:
    return fit_repair(
        cases.take(np.flatnonzero(~is_held_out)),
        _objective(scored, request.settings),
        judging,
        int(is_held_out.sum()),
        request.settings,
        are_probabilities=scored.are_probabilities,
        costs_set_threshold=request.costs_set_threshold,
    )


def _decide(
    model: Standalone, held_out: Cases, is_held_out: np.ndarray, objective: ClassifierObjective, seed: int
) -> tuple[np.ndarray, np.ndarray, DecisionRule]:
    """Exactly as `predict` will. A quota is filled among the held-out rows, by their scores alone."""
    matrix = model.matrix[is_held_out]
    chances = model.classifier.chances(matrix)
    if held_out.classes:
        return chances, chances.argmax(axis=1), DecisionRule()
    rule = DecisionRule(objective.threshold)
    if objective.quota is not None:
        rule = objective.quota.fit(chances, held_out.people.weight, matrix, seed)
    return chances, rule.decide(chances, matrix), rule


def _report(
    judging: Judging, fitted: Fitted, before: Predictions, after: Predictions, rule: DecisionRule
) -> RepairReport:
    scored, settings = judging.scored, judging.request.settings
    earlier, judged = (as_judged(one, judging.spec) for one in (before, after))
    if judged is not after:
        scored.table.note(said.unlabelled_rows_judged())
    kept = skill_kept(before, after)
    warning = fitted.warning
    if kept < LEAST_SKILL:
        warning = lost_skill_sentence(kept, uses_attribute=settings.use_attribute)
    obstacle: Obstacle | None = "no_signal" if warning else fitted.obstacle
    harm = Guard(before, judging.spec).harm(after)
    if harm and not (warning or settings.allow_harm):
        obstacle, warning = "harm", models.harm_in_held_out_rows(harm, models.allowing_harm())
    record = RepairRecord(
        outcome="closest" if warning else fitted.outcome,
        obstacle=obstacle,
        message=fitted.message,
        warning=warning,
        uses_attribute=settings.use_attribute,
        guessing_auc=None if fitted.guessing_auc is None else round(fitted.guessing_auc, DIGITS),
        statement=fitted.statement,
        features=list(scored.features),
        fitted_rows=len(fitted.cases),
        held_out_rows=len(after),
        settings=settings.model_dump(),
        skill_kept=round(kept, DIGITS),
        effects={}
        if scored.classes
        else {"before": _effects(before, scored, fitted), "after": _effects(after, scored, fitted)},
        flips=_flips(scored, before, after, judging.is_held_out),
        harm=harm,
        alternatives=fitted.alternatives,
        performance="accuracy" if scored.classes else fitted.objective.performance_name,
    )
    return judging.report(earlier, judged, record, None, None if scored.classes else rule.words)


def _effects(predictions: Predictions, scored: Scored, fitted: Fitted) -> Effects:
    assert predictions.label is not None
    assert predictions.decision is not None
    score = predictions.score if predictions.has_probabilities else None
    favoured, is_labelled = scored.spec.favoured, ~lacking(predictions)
    return measure_effects(
        predictions.label, score, predictions.decision, predictions.weights, favoured, fitted.objective, is_labelled
    )


def _flips(scored: Scored, before: Predictions, after: Predictions, is_held_out: np.ndarray) -> Flips | None:
    table = scored.table
    features, others = scored.features.drop(columns=scored.dated)[is_held_out], scored.others[is_held_out]
    if scored.copies:
        cells = telling_cells(table, scored.spec.used(table))
        after = with_copies_as_one(after, cells[is_held_out])
    rows = Described(features, others, protected_among(table, [*features, *others]))
    return measure_flips(before, after, rows, scored.spec)
