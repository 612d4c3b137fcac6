"""A stored model in Python: its pipeline, which reads rows and decides as `evenhand predict` does."""

import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from evenhand.core.errors import OWN_PACKAGE, InputError
from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE, load_pipeline, untrusted_types
from evenhand.core.params import PIPELINE_FILE
from evenhand.core.plugins import importing_from
from evenhand.data.features.encoder import columns_by_feature, feature_of_columns, numeric_scales
from evenhand.data.features.new_rows import blanked
from evenhand.data.frames import to_pandas
from evenhand.data.table import Table
from evenhand.fairness.decisions import Quota
from evenhand.fairness.inputs.repaired import MARK_COLUMN, marks, marks_of_amounts, remember
from evenhand.messages import models as said
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.classification.rescaling import Adjusted
from evenhand.mitigate.ranking.offsets import Offsets, has_offsets_for
from evenhand.mitigate.regression.shift import RepairedAmounts, Shift
from evenhand.mitigate.repair.correction import Repair, chances_of
from evenhand.tabular.manifest import NO_MODEL_FILE, Manifest, OwnAbout, load_manifest
from evenhand.tabular.migrate import completed_by_encoder
from evenhand.tabular.own.steps import SAME, OwnEncoder, blamed
from evenhand.tabular.reasons import (
    Codes,
    EstimatorRows,
    Wording,
    are_flipped,
    flips_by_attributes,
    flips_by_features,
    telling_shares,
)
from evenhand.tabular.repair.standalone import RepairedScores, RepairInputs, with_unexplained_scores
from evenhand.tabular.shapley import NEGLIGIBLE, Explained, explained_classifier, toward_decision, tree_shares


def _classifier_has(method: str) -> Any:
    return available_if(lambda pipeline: hasattr(pipeline[-1], method))


class ServedPipeline(Pipeline):
    """A scikit-learn Pipeline, with the same methods and parameters, that reads rows as `evenhand predict` does.

    A part of it, a clone, and the pipeline once it is fitted again have no manifest, and are plain pipelines.
    """

    _manifest: Manifest | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._manifest is not None:
            self._manifest = completed_by_encoder(self._manifest, self["encode"])

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self._manifest = None
        return super().fit(X, y, **params)

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The decisions that were audited, by the stored rule, or a regressor's predictions.

        A row with no usable feature gets NaN, or None among named classes, and a warning counts those rows.
        """
        return self._answers(self._decisions, X, params)

    @_classifier_has("predict_proba")
    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        return self._answers(self._probabilities, X, params)

    @_classifier_has("predict_log_proba")
    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        return self._answers(super().predict_log_proba, X, params)

    @_classifier_has("decision_function")
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        return self._answers(super().decision_function, X, params)

    def reasons(self, X: Any, count: int = 3, *, codes: Codes | None = None) -> pd.DataFrame:
        """The `count` main reasons for each row's decision, as `evenhand predict --reasons` gives them.

        Args:
            X: The rows, as a data frame.
            count: How many reasons a row gets at most.
            codes: Your own reason codes for the unfavourable decision, such as {"income": "R01 Income too low"}.
        """
        manifest = self._manifest
        if manifest is None or manifest.task == "regression":
            raise InputError("reasons are for the decisions of a stored classifier, as `load_model` returns it.")
        if not isinstance(frame := to_pandas(X), pd.DataFrame):
            raise InputError("reasons need the rows in a data frame.")
        table = manifest.table_of_frame(frame)
        features = manifest.without_steps_taken(table).features(table)
        encoded = self["encode"].transform(features)
        columns = reasons_for(self, manifest, table, encoded, decide(self, manifest, encoded), count, codes)
        reasons = pd.DataFrame(columns, index=frame.index)
        reasons.iloc[np.flatnonzero(manifest.undecidable(table, features))] = None
        for note in table.notes:
            warnings.warn(note, UserWarning, stacklevel=2)
        return reasons

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Over the rows that get an answer."""
        measure = r2_score if "regress" in self.named_steps else accuracy_score
        answers = self.predict(X, **params)
        rows = pd.notna(answers)
        weight = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(measure(np.asarray(y)[rows], answers[rows], sample_weight=weight))

    def _decisions(self, features: Any, **params: Any) -> np.ndarray:
        if self._manifest is not None and (shift := shift_in(self[-1])):
            own, inputs = self[-1].parts(self["encode"].transform(features))
            remember(shift.uses_attribute, own, amounts := shift.apply(own, inputs), amounts)
            return amounts
        if self._manifest is None or self._manifest.task == "regression":
            return super().predict(features, **params)
        return self.classes_[self._decided(features, self._manifest).decision.astype(int)]

    def _probabilities(self, features: Any, **params: Any) -> np.ndarray:
        if self._manifest is None or repair_in(self[-1]) is None:
            return super().predict_proba(features, **params)
        chances = self._decided(features, self._manifest).chances
        return chances if chances.ndim > 1 else np.column_stack([1 - chances, chances])

    def _decided(self, features: Any, manifest: Manifest) -> "Decided":
        decided = decide(self, manifest, self["encode"].transform(features))
        if repair := repair_in(self[-1]):
            remember(repair.uses_attribute, *decided)
        return decided

    def _answers(self, answer: Callable[..., np.ndarray], rows: Any, params: dict[str, Any]) -> np.ndarray:
        if self._manifest is None or not isinstance(frame := to_pandas(rows), pd.DataFrame):
            return answer(rows, **params)
        table = self._manifest.table_of_frame(frame)
        features = self._manifest.without_steps_taken(table).features(table)
        undecidable = self._manifest.undecidable(table, features)
        for note in table.notes:
            warnings.warn(note, UserWarning, stacklevel=3)
        return blanked(answer(features, **params), undecidable)


class Decided(NamedTuple):
    """Chances are of the positive label, or have a column for each of several classes. `own` are before any repair."""

    own: np.ndarray
    chances: np.ndarray
    decision: np.ndarray


def repair_in(classifier: Any) -> Repair | None:
    """None unless it has a correction that does something."""
    repair = classifier.repair if isinstance(classifier, RepairedScores) else None
    if isinstance(classifier, Adjusted) and classifier.correction is not None:
        repair = Repair(None, classifier.correction, classifier.rescaling)
    return repair if repair is not None and repair.correction.weights.any() else None


def shift_in(regressor: Any) -> Shift | None:
    """The same for a model of a number."""
    shift = regressor.shift if isinstance(regressor, RepairedAmounts) else None
    return shift if shift is not None and shift.is_active else None


def with_marks(preds: pd.DataFrame, classifier: Any) -> pd.DataFrame:
    """A preds.csv, in which a repaired model's marks follow `y_pred`."""
    if not (repair := repair_in(classifier) or shift_in(classifier)):
        return preds
    if MARK_COLUMN in preds:
        raise InputError(f"preds.csv would have two columns named {MARK_COLUMN!r}. Rename yours.")
    last = preds.columns.get_loc("y_pred")
    if isinstance(repair, Shift):
        cells = marks_of_amounts(repair.uses_attribute, preds["y_pred"].to_numpy())
    else:
        scores = preds.iloc[:, preds.columns.get_loc("y_true") + 1 : last]
        cells = marks(repair.uses_attribute, scores.to_numpy(), preds["y_pred"].to_numpy())
    marked = preds.copy(deep=False)
    marked.insert(last + 1, MARK_COLUMN, cells)
    return marked


def own_threshold_of(quota: Quota | None, own: np.ndarray, weight: np.ndarray | None) -> float | None:
    """The chance that fills a quota before any correction."""
    return None if quota is None else replace(quota, splits_ties=False).fit(own, weight, own, 0).threshold


def decide(model: Pipeline, manifest: Manifest, encoded: np.ndarray) -> Decided:
    with nullcontext() if manifest.own is None else blamed():
        return _decided(model["classify"], manifest, encoded)


def _decided(classifier: Any, manifest: Manifest, encoded: np.ndarray) -> Decided:
    if isinstance(classifier, RepairedScores):
        scores, repair = classifier.parts(encoded)[0], classifier.repair
        chances, own = classifier.chances(encoded), repair.probabilities(scores)
    elif adjustment := repair_in(classifier):
        own = positive_chance(classifier.estimator, encoded)
        chances = adjustment.of_probabilities(own, encoded)
    else:
        own = chances = positive_chance(classifier, encoded)
    return Decided(own, chances, manifest.decide(chances, encoded))


def reasons_for(
    model: Pipeline,
    manifest: Manifest,
    table: Table,
    encoded: np.ndarray,
    decided: Decided,
    count: int,
    codes: Codes | None,
) -> dict[str, np.ndarray]:
    """The columns of reasons. What there is to say of them becomes the table's notes."""
    encoder, classifier, repair = model["encode"], model["classify"], repair_in(model["classify"])
    scores = manifest.repair.scores if manifest.repair else []
    cells = {name: table.cells[table.column(name)] for name in manifest.inputs if name not in scores}
    own_rule = partial(manifest.decide, encoded=encoded)
    is_flipped = are_flipped(repair, decided.own, decided.decision, own_rule, manifest.own_threshold)
    if isinstance(classifier, RepairedScores):
        explained = _imitation(model, manifest, encoded, decided)
        names = encoder.features if classifier.imitations else []
    elif manifest.own is not None:
        rows = EstimatorRows(manifest.read(replace(table, notes=[])), manifest.own.typical_by_place())
        explained = _through_own_steps(model, rows, decided)
        names = list(explained.blocks)
    else:
        explained = _trained_model(model, manifest, encoded, decided.decision)
        names = list(explained.blocks)
    named = replace(explained, blocks={name: explained.blocks[name] for name in names})
    shares = telling_shares(named, ~is_flipped)
    if scores and names:
        missed = (explained.matrix[:, : len(scores)] * explained.toward).sum(axis=1)
        if (doubtful := ~is_flipped & (missed > np.maximum(shares.max(axis=1), 2 * explained.floor))).any():
            table.note(said.main_reason_not_known(int(doubtful.sum()), table.place(int(doubtful.argmax()))))

    flips = None
    if repair and repair.uses_attribute:
        attributes = pd.DataFrame({name: cells[name] for name in encoder.attributes})
        flips, group = flips_by_attributes(attributes, is_flipped)
        cells |= group
    elif repair:

        def corrected(mixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own = chances_of(explained.log_odds(mixed))
            inputs = mixed[:, len(scores) :] if manifest.own is None else encoder.transform(rows.features(mixed))
            return own, repair.correction.apply(own, inputs)

        flips = flips_by_features(explained, corrected, is_flipped)
    if codes and manifest.favourable is None and not manifest.classes:
        table.note(said.codes_for_assumed_side())
    wording = Wording(count, codes, None if manifest.classes else manifest.favourable == 0)
    return wording.columns(names, shares, flips, cells, decided.decision)


def _unadjusted(model: Pipeline) -> Any:
    return model["classify"].estimator if isinstance(model["classify"], Adjusted) else model["classify"]


def _through_own_steps(model: Pipeline, rows: EstimatorRows, decided: Decided) -> Explained:
    """The user's columns are mixed before their transformers, so that the reasons are in those columns."""

    def chances(features: pd.DataFrame) -> np.ndarray:
        with blamed():
            return positive_chance(_unadjusted(model), model["encode"].transform(features))

    return rows.explained(chances, toward_decision(decided.decision, decided.own), None, 1)


def _trained_model(model: Pipeline, manifest: Manifest, encoded: np.ndarray, decision: np.ndarray) -> Explained:
    classifier = _unadjusted(model)
    means, typical = np.array(manifest.encoded_means), np.array(manifest.typical_rows)
    return explained_classifier(classifier, encoded, decision, means, typical, columns_by_feature(model["encode"]))


def _imitation(model: Pipeline, manifest: Manifest, encoded: np.ndarray, decided: Decided) -> Explained:
    """For a repair that stands alone. In the scores' place, the matrix has what the imitations leave unexplained."""
    classifier, inputs = model["classify"], model["encode"]
    matrix, typical = with_unexplained_scores(classifier, encoded), np.array(manifest.typical_rows)
    first, toward = len(inputs.scores), toward_decision(decided.decision, decided.own)
    blocks = {name: columns for name, columns in inputs.blocks().items() if name in inputs.features}

    def log_odds(mixed: np.ndarray) -> np.ndarray:
        imitated = [one.predict(classifier.parts(mixed)[1]) for one in classifier.imitations]
        return mixed[:, :first] + (np.column_stack(imitated) if imitated else 0)

    if not classifier.imitations:
        return Explained(log_odds, matrix, toward, typical, blocks)
    features = (classifier.parts(matrix)[1], classifier.parts(typical)[1])
    own_blocks = {name: columns - first for name, columns in blocks.items()}
    exact = sum(
        tree_shares(one, *features, own_blocks) * toward[:, [at]] for at, one in enumerate(classifier.imitations)
    )
    # An imitation gives small shares even to features that the model never reads.
    floor = max(float(typical[:, :first].std(axis=0).mean()) / 2, NEGLIGIBLE)
    return Explained(log_odds, matrix, toward, typical, blocks, np.asarray(exact), floor)


def load_model(folder: str | os.PathLike[str], *, trust: Iterable[str] = ()) -> Any:
    """The fitted scikit-learn pipeline that `train`, `rl-train`, `repair` or a stage stored.

    Its methods take a data frame and read it as `evenhand predict` reads a file. `predict` gives the audited decisions,
    and `reasons` the main reasons for each. A model of ranked lists has `predict`, `decision_function` and `rank`.

    Args:
        folder: The model's folder, such as models/tabular/reweighted.
        trust: The types from outside scikit-learn that loading may run. The error for a missing one lists them.
    """
    pipeline, manifest = load_with_manifest(Path(folder), trust)
    if manifest.repair is not None and manifest.repair.warning:
        warnings.warn(manifest.repair.warning, UserWarning, stacklevel=2)
    if manifest.lists is not None:
        from evenhand.tabular.ranking.serving import ServedLists

        return ServedLists.of(Path(folder), pipeline, manifest, trust)
    served = ServedPipeline(pipeline.steps)
    served._manifest = manifest
    return served


def load_with_manifest(folder: Path, trust: Iterable[str]) -> tuple[Pipeline, Manifest]:
    """The plain pipeline and its manifest, once it is sure that they belong together."""
    for marker, advice in {"policy.json": "`evenhand recommend`", "config.json": "`transformers.pipeline`"}.items():
        if (folder / marker).exists() and not (folder / MANIFEST_FILE).exists():
            raise InputError(f"{folder} holds no tabular model. Use it with {advice}.")
    if (folder / NO_MODEL_FILE).exists():
        raise InputError(f"{folder} holds no model yet. Run `dvc repro`, or use {folder.with_name('baseline')}.")
    manifest = load_manifest(folder)
    project = project_around(folder)
    with importing_from(project or Path()):
        model = load_pipeline(folder, trust=[*trust, *(_types_of(project, folder) if project and manifest.own else [])])
    damaged = InputError(f"{folder / MANIFEST_FILE} is damaged: its inputs are not those of {MODEL_FILE}.")
    if isinstance(model["encode"], OwnEncoder) or manifest.own is not None:
        if not (manifest.own and list(getattr(model["encode"], "dtypes", [])) == list(manifest.own.columns)):
            raise damaged
        _refuse_changed_code(model, manifest.own, folder)
        return model, manifest
    if isinstance(model["encode"], RepairInputs) or manifest.repair is not None:
        if not _is_that_repair(model, manifest):
            raise damaged
        return model, manifest

    numeric = {name for name, about in manifest.inputs.items() if about.type != "category"}
    means, _ = numeric_scales(model["encode"])
    fits = set(manifest.inputs) == set(model.feature_names_in_) and numeric == set(means)
    widths = set(map(len, [manifest.encoded_means or [], *(manifest.typical_rows or [])]))
    if not fits or not widths <= {0, len(feature_of_columns(model["encode"]))}:
        raise damaged
    return model, completed_by_encoder(manifest, model["encode"])


def project_around(folder: Path) -> Path | None:
    """The project that the caller is working in, if the model is one of its own."""
    project = next((place for place in (Path.cwd(), *Path.cwd().parents) if (place / PIPELINE_FILE).is_file()), None)
    return project if project and folder.resolve().is_relative_to(project.resolve()) else None


def _types_of(project: Path, folder: Path) -> list[str]:
    """Those that the project's own modules define, which its pipeline runs anyway."""

    def is_local(module: str) -> bool:
        own = PathFinder.find_spec(module.partition(".")[0], [str(project)])
        imported = own and own.name != OWN_PACKAGE and find_spec(own.name)
        return bool(own and imported and imported.origin == own.origin)

    return list(filter(is_local, untrusted_types(folder / MODEL_FILE)))


def _refuse_changed_code(model: Pipeline, own: OwnAbout, folder: Path) -> None:
    """A stored model holds the names of the user's functions and classes, and not their code."""
    if own.answers is None:
        return
    with blamed():
        encoded = model["encode"].transform(own.typical_rows())
        answers = model[-1].predict(encoded) if "regress" in model.named_steps else positive_chance(model[-1], encoded)
    if not np.allclose(np.ravel(answers), own.answers, rtol=SAME, atol=SAME):
        raise InputError(
            f"the model in {folder} no longer gives the scores that it was audited with, so code that it calls has "
            "changed. Go back to that code and those library versions, or train and audit it again."
        )


def _is_that_repair(model: Pipeline, manifest: Manifest) -> bool:
    inputs = model["encode"]
    if not isinstance(inputs, RepairInputs) or manifest.repair is None:
        return False
    scored_here = inputs.scores if manifest.lists and manifest.lists.has_scorer else []
    has_inputs = {*manifest.inputs, *scored_here} == {*inputs.scores, *inputs.features, *inputs.attributes}
    if not has_inputs or manifest.repair.scores != inputs.scores:
        return False
    if manifest.lists is not None or isinstance(model[-1], Offsets):
        return manifest.lists is not None and has_offsets_for(model[-1], len(inputs.slices) + len(manifest.lists.named))
    if manifest.task == "regression":
        return isinstance(model[-1], RepairedAmounts)
    widths = set(map(len, manifest.typical_rows or []))
    return manifest.repair.classes == model["classify"].classes and widths == {sum(map(len, inputs.blocks().values()))}
