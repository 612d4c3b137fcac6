"""`evenhand repair` for a classifier: learn a correction on some rows, judge it on the others, and store it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.model_store import PREDICTIONS_FILE
from evenhand.data.frames import TEXT
from evenhand.data.io.export import write_csv
from evenhand.data.table import Table
from evenhand.fairness.decisions import DEFAULT_THRESHOLD, DecisionRule, quota_of
from evenhand.fairness.inputs.copies import telling_cells, with_copies_as_one
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import features as said
from evenhand.mitigate.classification.objectives import ALL_REQUIREMENTS, ClassifierObjective
from evenhand.mitigate.flips import Described, measure_flips
from evenhand.mitigate.repair.fitting import Fitted, fit_repair
from evenhand.mitigate.repair.learning import Cases, as_judged
from evenhand.mitigate.repair.path import Trial
from evenhand.mitigate.repair.record import after_walk, as_foreseen, effects_of, with_findings
from evenhand.mitigate.results import Flips, RepairReport
from evenhand.mitigate.settings import RepairSettings
from evenhand.tabular.dataset import protected_among
from evenhand.tabular.manifest import scored_columns
from evenhand.tabular.repair.judging import Judging, repair_into
from evenhand.tabular.repair.reading import Scored, read_scored
from evenhand.tabular.repair.request import Request
from evenhand.tabular.repair.storing import held_out_frame, standalone, store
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
    held_out, matrix = cases.take(np.flatnonzero(is_held_out)), model.matrix[is_held_out]
    before = held_out.decided(held_out.chances, fitted.own)
    trial = Trial(before, judging.spec, uses_attribute=settings.use_attribute, allow_harm=settings.allow_harm)
    scores, _, inputs = model.classifier.parts(matrix)
    record, walk = as_foreseen(fitted, settings, list(scored.features)), None
    if fitted.path is not None:
        repaired = fitted.path.on(scores, inputs)

        def decided(strength: float) -> Predictions:
            chances = repaired(strength)
            return held_out.predictions(chances, _decide(chances, held_out, matrix, fitted.objective, settings.seed)[0])

        walk = trial.walk(decided, lambda after: judging.passes(as_judged(after, judging.spec)))
        record, model.classifier.repair = after_walk(record, walk), fitted.path.at(walk.strength)
        if walk.strength < 1:
            record["alternatives"] = fitted.alternatives_with(model.classifier.repair)

    chances = model.classifier.chances(matrix)
    decision, rule = _decide(chances, held_out, matrix, fitted.objective, settings.seed)
    after = held_out.predictions(chances, decision)
    effects = effects_of(before, after, scored.spec.favoured, fitted.objective)
    record = with_findings(record, trial.side_effects(after), len(after), effects)
    record["flips"] = _flips(scored, before, after, is_held_out)
    earlier, judged = (as_judged(one, judging.spec) for one in (before, after))
    if judged is not after:
        scored.table.note(said.unlabelled_rows_judged())
    report = judging.report(earlier, judged, record, walk, None if scored.classes else rule.words)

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
    chances: np.ndarray, held_out: Cases, matrix: np.ndarray, objective: ClassifierObjective, seed: int
) -> tuple[np.ndarray, DecisionRule]:
    """Exactly as `predict` will. A quota is filled among the held-out rows, by their scores alone."""
    if held_out.classes:
        return chances.argmax(axis=1), DecisionRule()
    rule = DecisionRule(objective.threshold)
    if objective.quota is not None:
        rule = objective.quota.fit(chances, held_out.people.weight, matrix, seed)
    return rule.decide(chances, matrix), rule


def _flips(scored: Scored, before: Predictions, after: Predictions, is_held_out: np.ndarray) -> Flips | None:
    table = scored.table
    features, others = scored.features.drop(columns=scored.dated)[is_held_out], scored.others[is_held_out]
    if scored.copies:
        cells = telling_cells(table, scored.spec.used(table))
        after = with_copies_as_one(after, cells[is_held_out])
    rows = Described(features, others, protected_among(table, [*features, *others]))
    return measure_flips(before, after, rows, scored.spec)
