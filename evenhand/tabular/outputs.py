"""What `train`, `rl-train` and `repair` leave in a folder, and a model's predictions as the audit takes them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE, PREDICTIONS_FILE
from evenhand.core.ownership import FolderKind
from evenhand.data.columns.labels import Sides
from evenhand.data.frames import arrow_file
from evenhand.data.io.export import write_csv
from evenhand.fairness.analyses.estimated.dependence import ModelInputs
from evenhand.fairness.decisions import quota_of
from evenhand.fairness.inputs.copies import with_copies_as_one
from evenhand.fairness.predictions import Predictions, of_predictions
from evenhand.fairness.results import Audit, Words
from evenhand.fairness.run import run
from evenhand.fairness.sources.files import record_divisions
from evenhand.fairness.sources.held_out import (
    HeldOut,
    Population,
    are_blank,
    contradicted_trust,
    weighted_by,
    without_features,
)
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import UNLESS_FAILED, always
from evenhand.messages import models as said
from evenhand.messages.doubts import may_be_memorised
from evenhand.messages.notice import Notice, as_stored
from evenhand.mitigate.flips import Described, measure_flips
from evenhand.mitigate.harm import Guard
from evenhand.mitigate.regression.judging import change_in_skill
from evenhand.mitigate.results import SearchRecord
from evenhand.tabular.dataset import LIKE_WEIGHTS, OTHER, LabelledData, has_numeric_label
from evenhand.tabular.manifest import Manifest, load_manifest
from evenhand.tabular.migrate import upgrade_scores
from evenhand.tabular.serving import with_marks
from evenhand.tabular.settings import TabularParams, Training

SCORES_FILE = "scores.parquet"
REPORT_FILE = "report.json"
SEARCH_FILE, WEIGHTS_FILE = "search.json", "weights.csv"


_MODEL = (MANIFEST_FILE, MODEL_FILE, PREDICTIONS_FILE)
# A trained model's preds.csv is its test, and goes with it. A repair's holds decisions on the user's own scores.
BASELINE_FOLDER = FolderKind("model", (*_MODEL, SCORES_FILE), rows=(PREDICTIONS_FILE, SCORES_FILE))
REWEIGHTED_FOLDER = replace(BASELINE_FOLDER, files=(*BASELINE_FOLDER.files, SEARCH_FILE, WEIGHTS_FILE))
REPAIR_FOLDER = FolderKind("repair", (*_MODEL, REPORT_FILE), rows=(PREDICTIONS_FILE,), are_decisions=True)


def audit_settings(dataset: LabelledData, settings: Training) -> AuditSpec:
    """Which decision is favourable is a fact about the data set, unless `decision` says otherwise."""
    decision = {"favourable": dataset.about["favourable"]} | settings.decision.as_audited()
    audit = settings.audit.completed(**decision)
    if has_numeric_label(dataset) and audit.decision_rules:
        raise InputError("the label is a number, so there is no decision. Remove the threshold, quota or costs.")
    return audit.changed(decision_names=_decision_names(dataset, audit.favoured))


def with_search(spec: AuditSpec, dataset: LabelledData, params: TabularParams) -> AuditSpec:
    """The track's own `search` can stand for all features and attributes, and trains no model again when it changes."""
    if not params.search:
        return spec
    undated = [name for name, about in dataset.about["inputs"].items() if about["type"] != "date"]
    names = [*undated, *dataset.sensitive] if params.search is True else params.search
    metric = params.search_metric or spec.search_metric
    return spec.changed(search=list(dict.fromkeys([*spec.search, *names])), search_metric=metric).checked()


def _decision_names(dataset: LabelledData, favoured: int) -> list[str]:
    label_words = dataset.about.get("label_words")
    if has_numeric_label(dataset) or dataset.about.get("decision_names") or not label_words:
        return dataset.about.get("decision_names", [])
    words = of_predictions(Sides(*label_words), favoured)
    return [words["favourable"], words["unfavourable"]]


@dataclass(frozen=True)
class StoredRows(Predictions):
    """With what their audit must know of the model. `is_blank` marks the rows that its own columns say nothing of."""

    manifest: Manifest | None = None
    is_blank: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Predictions:
        return Predictions(**{one.name: getattr(self, one.name) for one in fields(Predictions)}).take(rows)


def stored_rows(dataset: LabelledData, folder: Path, split: str, population: Population) -> StoredRows:
    """One split's people, as yet with no outcomes."""
    people, scores = population.part(dataset.mask(split)), read_scores(folder)[dataset.mask(split)]
    is_blank = scores["is_blank"].to_numpy() if "is_blank" in scores else None
    return StoredRows(**vars(people), manifest=load_manifest(folder), is_blank=is_blank)


def write_scores(folder: Path, scores: pd.DataFrame, is_blank: np.ndarray | None) -> None:
    scores = scores if is_blank is None else scores.assign(is_blank=is_blank)
    storage.write_bytes(folder / SCORES_FILE, scores.to_parquet(index=False))


def read_scores(folder: Path) -> pd.DataFrame:
    """A trained model's, for every row of its data set."""
    return pd.read_parquet(arrow_file(storage.read_bytes(folder / SCORES_FILE)))


def stored_predictions(
    dataset: LabelledData, folder: Path, split: str, population: Population
) -> tuple[Predictions, str | None]:
    """A stored model's predictions for one split, and any decision rule in words.

    The test rows have the decisions that `predict` gives. Validation rows fill a quota among themselves, so that
    nothing that is tuned on them depends on the test rows.
    """
    part = dataset.part(split)
    people, label = stored_rows(dataset, folder, split, population), part.outcomes["label"].to_numpy()
    if has_numeric_label(dataset):
        amounts = read_scores(folder)["score"].to_numpy()[dataset.mask(split)]
        outcome = next((Words(outcome=word) for word in dataset.about.get("label_words", [])), Words())
        return replace(people, label=label, score=amounts, task="regression", words=outcome), None
    manifest = load_manifest(folder)
    rule, origin = manifest.rule, manifest.origin
    stored = upgrade_scores(read_scores(folder), rule.threshold)[dataset.mask(split)]
    score, decision = stored["score"].to_numpy(), stored["decision"].to_numpy()
    weight = part.weight
    words = rule.words
    if quota := quota_of(population.spec, int(dataset.mask("test").sum())):
        if split != "test":
            decision = quota.cut(score, weight).chances(score)
        share = np.average(decision, weights=weight if quota.is_weighted else None)
        words += f", which selects {share:.1%} for a quota of {quota.share:.1%}"
    cut = population.spec.threshold
    if origin and origin.kind == "score" and cut is not None and cut != rule.threshold:
        words += f", which stands for {cut:.12g} in {origin.name}"
    return replace(people, label=label, score=score, decision=decision), words


def audit_split(
    rows: Predictions,
    dataset: LabelledData,
    split: str,
    population: Population,
    against: Predictions | None = None,
    selected: str | None = None,
) -> Audit:
    """The predictions for one split, with the doubts that its features leave open. Only the test rows are searched."""
    settings = population.spec if split == "test" else population.spec.changed(search=[])
    features = dataset.features[dataset.mask(split)]
    outcomes, names = dataset.outcomes[dataset.mask(split)], dataset.about.get("like_weights", [])
    like_weights = pd.DataFrame({name: outcomes[LIKE_WEIGHTS + name] for name in names})
    manifest, is_blank = (rows.manifest, rows.is_blank) if isinstance(rows, StoredRows) else (None, None)
    is_blank = are_blank(features) if is_blank is None else is_blank
    doubts = [without_features(rows, is_blank, settings), weighted_by(rows, like_weights, settings)]
    doubts.append(contradicted_trust(rows, ModelInputs(features), settings))
    if manifest and manifest.origin and manifest.origin.is_in_doubt:
        # More rows of the same kind would settle nothing.
        doubts.append(always(may_be_memorised(manifest.origin.kind))._replace(reaches=UNLESS_FAILED))
    held_out = HeldOut(rows, against, selected, doubts=doubts, population=population, is_held_out=dataset.mask(split))
    audit: Audit = run(held_out, settings)
    if not (notes := list(_on_the_model(manifest, dataset)) if manifest else []):
        return audit
    return {**audit, "remarks": [*audit.get("remarks", []), *notes], "notices": [*audit["notices"], *as_stored(notes)]}


def _on_the_model(manifest: Manifest, dataset: LabelledData) -> Iterator[Notice]:
    """Pages and memos know from these that it is the user's own."""
    if manifest.own:
        yield said.model_takes_columns(list(manifest.own.columns))
        if others := [name for name in manifest.own.columns if name not in dataset.features]:
            yield said.model_names_other_columns(others)
    if manifest.origin:
        yield said.model_given(**manifest.origin.model_dump())


def with_changes(
    search: SearchRecord, before: Predictions, after: Predictions, rows: LabelledData, audit: AuditSpec
) -> SearchRecord:
    """The record, with what the chosen model changed among these held-out rows, and any harm in that."""
    before, after = _copies_as_one(before, rows), _copies_as_one(after, rows)
    harm = Guard(before, audit).harm(after)
    if has_numeric_label(rows):
        return {**search, "figures": [change_in_skill(before, after)], "harm": harm}
    flips = measure_flips(before, after, _described(rows), audit)
    return {**search, "flips": flips, "harm": harm}


def _described(dataset: LabelledData) -> Described:
    dated = [name for name, about in dataset.about["inputs"].items() if about["type"] == "date"]
    others = dataset.outcomes.filter(regex=f"^{OTHER}").rename(columns=lambda name: name.removeprefix(OTHER))
    return Described(dataset.features.drop(columns=dated), others, dataset.about.get("protected", []))


def _copies_as_one(predictions: Predictions, dataset: LabelledData) -> Predictions:
    """For the data set's rows, if it has copies."""
    outcomes = dataset.outcomes.filter(regex=f"^(?!{OTHER})")
    cells = pd.concat([dataset.features, dataset.sensitive, outcomes], axis=1)
    return with_copies_as_one(predictions, cells) if dataset.copies else predictions


def write_predictions(
    path: Path, dataset: LabelledData, population: Population, predictions: Predictions, classifier: Any = None
) -> None:
    """preds.csv: the test rows, with marks if the `classifier` is repaired. model.json says how they were divided."""
    assert predictions.label is not None
    test = dataset.part("test")
    rows = TestRows(
        row=test.rows["row"],
        person=test.rows.get("person"),
        label=predictions.label,
        score=predictions.score,
        decision=predictions.decision,
        sensitive=test.sensitive.assign(**_analysed_columns(dataset, population)),
        weight=predictions.weight,
    )
    if population.table is not None:
        record_divisions(path.parent, population.spec, population.table)
    write_csv(path, with_marks(rows.frame(dataset.about["person"]), classifier))


def _analysed_columns(dataset: LabelledData, population: Population) -> dict[str, Any]:
    """The test rows' columns that the analyses name, which `eval` needs to repeat the audit."""
    if population.table is None:
        return {}
    spec, rows = population.spec, np.flatnonzero(dataset.mask("test"))
    table, adjusting = replace(population.table.take(rows), notes=[]), population.people.adjusting
    columns: dict[str, Any] = {
        name: adjusting[name][rows] for name in map(table.column, spec.adjust_for) if name in adjusting
    }
    columns |= {table.column(name): spec.categories(table, name, strict=False) for name in spec.within if name}
    as_written = [spec.period, *spec.columns_of_named_groups, *spec.probability_columns]
    columns = {name: table.cells[name] for name in map(table.column, filter(None, as_written))} | columns
    present = set(map(table.find, dataset.sensitive))
    return {name: values for name, values in columns.items() if name not in present}


@dataclass(frozen=True)
class TestRows:
    """Rows of preds.csv. A regressor has no `decision`."""

    row: np.ndarray | pd.Series
    person: np.ndarray | pd.Series | None
    label: np.ndarray
    score: np.ndarray | None
    decision: np.ndarray | None
    sensitive: pd.DataFrame
    weight: np.ndarray | None

    def frame(self, person_column: str | None) -> pd.DataFrame:
        columns: list[tuple[str, object]] = [("row", self.row)]
        if person_column:
            columns.append((person_column, self.person))
        label, answer = (
            (self.label, self.score) if self.decision is None else (self.label.astype(int), self.decision.astype(int))
        )
        columns += [("y_true", label), ("y_score", self.score), ("y_pred", answer)]
        columns += self.sensitive.items()
        if self.weight is not None:
            columns.append(("weight", self.weight))
        names = [name for name, _ in columns]
        if clashes := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(f"preds.csv would have two columns named {listing(clashes)}. Rename yours.")
        return pd.DataFrame(dict(columns))
