"""The deployed model's audit on the rows that came after it, period by period."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.model_store import load_own_model
from evenhand.data.cutoff import Cutoff, DatedRows
from evenhand.data.dataset import find_copies
from evenhand.data.table import Table
from evenhand.fairness.analyses.periods.timeline import is_waiting, needs_labels, without_labels
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.unread import emptied_by_filter, tally, unread_rows
from evenhand.fairness.results import Audit, Words
from evenhand.fairness.sources.held_out import Population
from evenhand.fairness.spec import DECISION_RULES
from evenhand.fairness.verdict import withhold
from evenhand.messages import deployed as said
from evenhand.messages.notice import Notice
from evenhand.tabular.dataset import LabelledData, LabelledSpec, has_numeric_label
from evenhand.tabular.evaluation import judged_settings
from evenhand.tabular.manifest import load_manifest
from evenhand.tabular.outputs import audit_split
from evenhand.tabular.serving import decide
from evenhand.tabular.settings import TabularParams


def unread_new_rows(dated: DatedRows, params: TabularParams, cutoff: Cutoff) -> list[Notice]:
    """Why new rows may have come that the audit does not see."""
    notes, spec = list(dated.table.notes), params.audit.changed(period=cutoff.date)
    if any(filters := [dated.spec.filter, spec.filter]):
        times = tally(dated.table, filters, cutoff.date, dated.are_after(cutoff.until))
        notes += emptied_by_filter([times], cutoff.date, spec.every)
    return unread_rows(notes, spec)


def audit_new_rows(rows: LabelledData, params: TabularParams, cutoff: Cutoff, model: Path) -> Audit:
    """`rows` are all of the data set's, and its test rows the new ones."""
    assert rows.files is not None
    spec, _, table = rows.files
    assert table is not None
    assert isinstance(spec, LabelledSpec)
    new = table.take(np.flatnonzero(rows.mask("test")))
    features, score, decision = served(model, new)
    if not spec.person:
        rows.about["copies"] = find_copies(new, replace(rows.part("test"), features=features), spec)
    rows = replace(rows, features=features.set_axis(np.flatnonzero(rows.mask("test"))).reindex(rows.rows.index))

    # The stored threshold decides, whatever quota it once filled.
    settings = judged_settings(rows, params).changed(**dict.fromkeys(DECISION_RULES), period=cutoff.date, search=[])
    population = Population.of(rows, settings)
    people = _with_outcomes(population.part(rows.mask("test")), rows.part("test"), score, decision)
    rule = None if decision is None else load_manifest(model).rule.words
    if not (people.absent and (is_waiting(people, settings) | people.absent["label"]).all()):
        return audit_split(people, rows, "test", population, selected=rule)

    waiting = [one for one in settings.require if needs_labels(one, people, settings)]
    others = [one for one in settings.require if one not in waiting]
    population = replace(population, spec=population.spec.changed(require=others))
    audit = audit_split(without_labels(people), rows, "test", population, selected=rule)
    if not waiting:
        return audit
    notice = said.rules_wait_for_labels([one.rule for one in waiting])
    audit = withhold(audit, notice)
    return {**audit, "verdict": audit["verdict"] or "undecided", "doubts": audit["doubts"] or [notice]}


def served(folder: Path, table: Table) -> tuple[pd.DataFrame, np.ndarray, np.ndarray | None]:
    """A stored model's features, scores and decisions for these rows, as `predict` gives them."""
    model, manifest = load_own_model(folder), load_manifest(folder)
    features = manifest.features(table)
    encoded = model["encode"].transform(features)
    if manifest.task == "regression":
        return features, np.ravel(model["regress"].predict(encoded)).astype(float), None
    decided = decide(model, manifest, encoded)
    return features, decided.chances, decided.decision


def _with_outcomes(
    people: Predictions, new: LabelledData, score: np.ndarray, decision: np.ndarray | None
) -> Predictions:
    label = new.outcomes["label"].to_numpy()
    absent = {"label": np.isnan(label)} if np.isnan(label).any() else {}
    people = replace(people, label=np.nan_to_num(label), score=score, absent=absent)
    if not has_numeric_label(new):
        return replace(people, label=label == 1, decision=decision)
    words = next((Words(outcome=word) for word in new.about.get("label_words", [])), Words())
    return replace(people, task="regression", words=words)
