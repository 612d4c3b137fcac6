"""A stored model in Python: its pipeline, which reads rows and decides as `evenhand predict` does."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from evenhand.core.errors import InputError
from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE, load_pipeline
from evenhand.data.features import feature_of_columns, numeric_scales
from evenhand.data.io.frames import to_pandas
from evenhand.data.new_rows import blanked
from evenhand.data.ranges import Range
from evenhand.tabular.fitting import positive_chance
from evenhand.tabular.manifest import NO_MODEL_FILE, Manifest, load_manifest
from evenhand.tabular.repair.served import RepairedScores, RepairInputs
from evenhand.tabular.results import NO_MITIGATION


def _classifier_has(method: str) -> Any:
    return available_if(lambda pipeline: hasattr(pipeline[-1], method))


class ServedPipeline(Pipeline):
    """A scikit-learn Pipeline, with the same methods and parameters, that reads rows as `evenhand predict` does.

    A part of it, a clone, and the pipeline once it is fitted again have no manifest, and are plain pipelines.
    """

    _manifest: Manifest | None = None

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
        return self._answers(super().predict_proba, X, params)

    @_classifier_has("predict_log_proba")
    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        return self._answers(super().predict_log_proba, X, params)

    @_classifier_has("decision_function")
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        return self._answers(super().decision_function, X, params)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Over the rows that get an answer."""
        measure = r2_score if "regress" in self.named_steps else accuracy_score
        answers = self.predict(X, **params)
        rows = pd.notna(answers)
        weight = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(measure(np.asarray(y)[rows], answers[rows], sample_weight=weight))

    def _decisions(self, features: Any, **params: Any) -> np.ndarray:
        if self._manifest is None or self._manifest.task == "regression":
            return super().predict(features, **params)
        encoded = self["encode"].transform(features)
        return self.classes_[self._manifest.decide(chances_from(self["classify"], encoded), encoded).astype(int)]

    def _answers(self, answer: Callable[..., np.ndarray], rows: Any, params: dict[str, Any]) -> np.ndarray:
        if self._manifest is None or not isinstance(frame := to_pandas(rows), pd.DataFrame):
            return answer(rows, **params)
        table = self._manifest.table_of_frame(frame)
        features = self._manifest.without_steps_taken(table).features(table)
        undecidable = self._manifest.undecidable(table, features)
        for note in table.notes:
            warnings.warn(note, UserWarning, stacklevel=3)
        return blanked(answer(features, **params), undecidable)


def chances_from(classifier: Any, encoded: np.ndarray) -> np.ndarray:
    """Of the positive label, or with a column for each of several classes."""
    return (
        classifier.chances(encoded) if isinstance(classifier, RepairedScores) else positive_chance(classifier, encoded)
    )


def load_model(folder: str | os.PathLike[str], *, trust: Iterable[str] = ()) -> ServedPipeline:
    """The fitted scikit-learn pipeline that `train`, `rl-train`, `repair` or a stage stored.

    Its methods take a data frame and read it as `evenhand predict` reads a file. `predict` gives the audited decisions.

    Args:
        folder: The model's folder, such as models/tabular/reweighted.
        trust: The types from outside scikit-learn that loading may run. The error for a missing one lists them.
    """
    pipeline, manifest = load_with_manifest(Path(folder), trust)
    if manifest.repair is not None and manifest.repair.warning:
        warnings.warn(manifest.repair.warning, UserWarning, stacklevel=2)
    served = ServedPipeline(pipeline.steps)
    served._manifest = manifest
    return served


def load_with_manifest(folder: Path, trust: Iterable[str]) -> tuple[Pipeline, Manifest]:
    """The plain pipeline and its manifest, once it is sure that they belong together."""
    for marker, advice in {"policy.json": "`evenhand recommend`", "config.json": "`transformers.pipeline`"}.items():
        if (folder / marker).exists() and not (folder / MANIFEST_FILE).exists():
            raise InputError(f"{folder} holds no tabular model. Use it with {advice}.")
    if (folder / NO_MODEL_FILE).exists():
        raise InputError(f"{folder} holds no model. {NO_MITIGATION} Use {folder.with_name('baseline')}.")
    manifest = load_manifest(folder)
    model = load_pipeline(folder, trust=trust)
    damaged = InputError(f"{folder / MANIFEST_FILE} is damaged: its inputs are not those of {MODEL_FILE}.")
    if isinstance(model["encode"], RepairInputs) or manifest.repair is not None:
        if not _is_that_repair(model, manifest):
            raise damaged
        return model, manifest

    numeric = {name for name, about in manifest.inputs.items() if about.type != "category"}
    means, scales = numeric_scales(model["encode"])
    fits = set(manifest.inputs) == set(model.feature_names_in_) and numeric == set(means)
    widths = set(map(len, [manifest.encoded_means or [], *(manifest.typical_rows or [])]))
    if not fits or not widths <= {0, len(feature_of_columns(model["encode"]))}:
        raise damaged
    if not manifest.ranges:
        # Format 1 stored no ranges, but the encoder knows roughly where each column lay.
        ranges = {name: Range(*(means[name] + scales[name] * np.array([-3, -3, 3, 3]))) for name in numeric}
        manifest = manifest.model_copy(update={"ranges": ranges})
    return model, manifest


def _is_that_repair(model: Pipeline, manifest: Manifest) -> bool:
    inputs = model["encode"]
    if not isinstance(inputs, RepairInputs) or manifest.repair is None:
        return False
    return (
        set(manifest.inputs) == {*inputs.scores, *inputs.features, *inputs.attributes}
        and (manifest.repair.scores, manifest.repair.classes) == (inputs.scores, model["classify"].classes)
        and set(map(len, manifest.typical_rows or [])) == {sum(map(len, inputs.blocks().values()))}
    )
