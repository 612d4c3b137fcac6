"""`evenhand repair`: learn a correction on some rows, judge it once on the others, and store it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evenhand.core import ownership, storage
from evenhand.core.errors import InputError
from evenhand.core.model_store import PREDICTIONS_FILE
from evenhand.core.results import DIGITS
from evenhand.data.features.encoder import fit_encoder
from evenhand.data.io.chunks import file_hashes, joint_digest, read_whole
from evenhand.data.io.export import write_csv
from evenhand.data.io.reader import refuse_idle_options
from evenhand.data.source import read_times
from evenhand.data.spec import SplitSettings
from evenhand.data.splits import held_out_rows, split_by_date
from evenhand.data.table import Table
from evenhand.fairness.decisions import DEFAULT_THRESHOLD, DecisionRule, quota_of
from evenhand.fairness.forecast import unforeseen
from evenhand.fairness.inputs.copies import telling_cells, with_copies_as_one
from evenhand.fairness.inputs.reading import NO_ATTRIBUTES
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.run import run
from evenhand.fairness.sources.files import as_trained, read_trained, record_divisions
from evenhand.fairness.sources.held_out import HeldOut, Population, min_size_among, without_features
from evenhand.fairness.sources.table import Origin, as_report
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import always, withhold
from evenhand.messages import features as said
from evenhand.messages import models
from evenhand.messages.audits import unused_weights
from evenhand.messages.doubts import no_success, weights_not_stated
from evenhand.mitigate.classification.figures import measure_effects, skill_kept
from evenhand.mitigate.classification.objectives import ALL_REQUIREMENTS, ClassifierObjective
from evenhand.mitigate.flips import Described, measure_flips
from evenhand.mitigate.harm import Guard
from evenhand.mitigate.repair.fitting import Fitted, fit_repair
from evenhand.mitigate.repair.learning import Cases, as_judged, finest_slices
from evenhand.mitigate.requirements import LEAST_SKILL, lost_skill_sentence
from evenhand.mitigate.results import Effects, Flips, Obstacle, RepairRecord, RepairReport
from evenhand.mitigate.settings import RepairSettings
from evenhand.tabular.dataset import protected_among
from evenhand.tabular.outputs import REPAIR_FOLDER, REPORT_FILE
from evenhand.tabular.repair.reading import Scored, read_scored
from evenhand.tabular.repair.storing import Standalone, held_out_frame, standalone, store
from evenhand.tabular.serving import own_threshold_of, with_marks


@dataclass(frozen=True)
class Request:
    """`features` is None for every other column, and `coded` are the features whose numbers are categories.

    With a column for the `date`, the newest rows are held out, and not a random share.
    """

    path: Path
    spec: AuditSpec
    features: list[str] | None
    coded: list[str]
    settings: RepairSettings
    date: str | None = None

    @property
    def costs_set_threshold(self) -> bool:
        return self.settings.costs is not None and not (self.spec.decision_rules or self.spec.decision)


def repair(request: Request, out: Path, other_inputs: list[Path]) -> RepairReport:
    if not request.spec.require:
        raise InputError("a repair needs a rule to meet, such as --require 'impact_ratio>=0.8'.")
    if not request.spec.sensitive:
        raise InputError(NO_ATTRIBUTES)
    inputs, trained = [request.path, *other_inputs], read_trained(request.path)
    spec, notes = as_trained(request.path, trained, request.spec)
    request = replace(request, spec=spec)
    # Other settings on the same rows are another try at one repair, and replace it.
    with ownership.claim_folder(out, REPAIR_FOLDER, inputs, lambda: joint_digest(scored.table.hashes)) as folder:
        scored = _read(request)
        scored.table.notes += notes
        is_held_out = _hold_out(scored, request.settings, request.date)
        judging = _judging(scored, is_held_out)
        encoder = fit_encoder(scored.features[~is_held_out]) if scored.features.shape[1] else None
        encoded = None if encoder is None else encoder.transform(scored.features)
        features = None if request.settings.use_attribute else encoded
        cases = Cases(scored.predictions, scored.label, scored.scores, features, scored.classes)
        fitted = _fit(request, scored, cases, is_held_out, judging)

        model = standalone(scored, fitted, encoder, encoded, is_held_out, request.settings.seed)
        held_out = cases.take(np.flatnonzero(is_held_out))
        chances, decision, rule = _decide(model, held_out, is_held_out, fitted.objective, request.settings.seed)
        before = held_out.decided(held_out.chances, fitted.own)
        after = held_out.predictions(chances, decision)
        report = _report(scored, judging, fitted, before, after, rule, request.settings, is_held_out)
        for doubt in trained.groups_left_behind(spec):
            report = withhold(report, doubt)

        own = fitted.repair.probabilities(held_out.chances)
        own_threshold = own_threshold_of(fitted.objective.quota, own, held_out.people.weight)
        store(folder, model, scored, is_held_out, rule, own_threshold, report["repair"])
        record_divisions(folder, spec, scored.table)
        preds = held_out_frame(scored, is_held_out, chances, decision)
        write_csv(folder / PREDICTIONS_FILE, with_marks(preds, model.classifier))
        storage.write_json(folder / REPORT_FILE, report)
    return report


def _read(request: Request) -> Scored:
    spec, costs = request.spec, request.settings.costs
    table = refuse_idle_options(read_whole([request.path], spec))
    if costs is not None and request.costs_set_threshold:
        spec = spec.changed(threshold=costs.best_threshold)
    scored = read_scored(table, spec, request.features, request.coded, request.date)
    if request.costs_set_threshold and not scored.are_probabilities:
        raise InputError("the scores are not probabilities, so costs can't set their threshold. Give --threshold too.")
    if not (scored.features.shape[1] or request.settings.use_attribute):
        raise InputError(
            f"{table.name} has no features, so a correction has nothing to go by but the score. Add the model's "
            "features as columns, or give --use-attribute to decide by each person's group. A column that looks like "
            "an identifier or a protected attribute is a feature only if --features lists it."
        )
    return scored


def _hold_out(scored: Scored, settings: RepairSettings, date: str | None) -> np.ndarray:
    people = scored.predictions
    if date:
        return _newest(scored.table, date, people.person, settings.held_out)
    strata = finest_slices(people)[0] * (scored.label.max() + 1) + scored.label
    is_held_out = held_out_rows(strata, people.person, settings.held_out, settings.seed)
    if is_held_out.all() or not is_held_out.any():
        raise InputError(f"{scored.table.name} has too few rows, or people, to hold some out.")
    return is_held_out


def _newest(table: Table, date: str, person: np.ndarray | None, share: float) -> np.ndarray:
    """As in a data set, a person joins the side of their latest row, so the repair never learns from the future."""
    times = read_times(table, date)
    is_new = split_by_date(times, SplitSettings(validation=share / 2, test=share / 2)) != "train"
    is_held_out = is_new if person is None else np.isin(person, person[is_new])
    if is_held_out.all() or not is_held_out.any():
        why = "everyone has one of the newest rows" if 0 < is_new.mean() < 1 else "too many rows have one date"
        raise InputError(f"holding out by {date!r} leaves no rows to learn from, or none to judge: {why}.")
    first = table.cells[table.column(date)].iloc[np.flatnonzero(is_new)[times[is_new].argmin()]]
    table.note(said.held_out_by_date(table.column(date), str(first), int((is_held_out & ~is_new).sum())))
    return is_held_out


def _judging(scored: Scored, is_held_out: np.ndarray) -> AuditSpec:
    """The user's `min_size` is about the table that they gave."""
    spec = scored.spec
    min_size = min_size_among(is_held_out, scored.predictions, spec)
    if min_size < spec.min_size:
        scored.table.note(said.min_size_in_held_out_rows(spec.min_size, min_size))
    return spec.changed(min_size=min_size)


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
    scored: Scored,
    judging: AuditSpec,
    fitted: Fitted,
    before: Predictions,
    after: Predictions,
    rule: DecisionRule,
    settings: RepairSettings,
    is_held_out: np.ndarray,
) -> RepairReport:
    for note in unforeseen(judging):
        scored.table.note(note)
    earlier, judged = (as_judged(one, judging) for one in (before, after))
    if judged is not after:
        scored.table.note(said.unlabelled_rows_judged())
    doubts = []
    if not settings.use_attribute:
        doubts.append(without_features(judged, scored.features[is_held_out], judging))
    for note in unused_weights.among(scored.table.notes):
        doubts.append(always(*map(weights_not_stated, note.fields["columns"])))
    kept = skill_kept(before, after)
    warning = fitted.warning
    if kept < LEAST_SKILL:
        warning = lost_skill_sentence(kept, uses_attribute=settings.use_attribute)
    obstacle: Obstacle | None = "no_signal" if warning else fitted.obstacle
    harm = Guard(before, judging).harm(after)
    if harm and not (warning or settings.allow_harm):
        obstacle, warning = "harm", models.harm_in_held_out_rows(harm, models.allowing_harm())
    if warning:
        doubts.append(always(no_success(warning)))
    population = Population(scored.predictions, scored.spec, replace(scored.table, notes=[]), scored.copies)
    selected = None if scored.classes else rule.words
    audit = run(
        HeldOut(judged, earlier, selected, doubts=doubts, population=population, is_held_out=is_held_out), judging
    )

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
        flips=_flips(scored, before, after, is_held_out),
        harm=harm,
        alternatives=fitted.alternatives,
        performance="accuracy" if scored.classes else fitted.objective.performance_name,
    )
    table = scored.table
    report = as_report(audit, [table], _as_stated(scored.spec), Origin(file_hashes(table)))
    return {**report, "repair": record}


def _as_stated(spec: AuditSpec) -> AuditSpec:
    """A threshold that was found behind a column of decisions stands in its place."""
    return spec.changed(decision=None, positive_decision=None) if spec.decision_rules else spec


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
