"""The tabular track's models, and any others that the settings name, in the form that a deployment takes."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.console import show_notes
from evenhand.core.errors import InputError, listing
from evenhand.core.model_store import load_own_model
from evenhand.mitigate.results import read_search
from evenhand.simulate.deploy import Model
from evenhand.tabular.dataset import LabelledData
from evenhand.tabular.manifest import load_manifest
from evenhand.tabular.outputs import SEARCH_FILE
from evenhand.tabular.serving import load_model

BASELINE, DELIVERED = "baseline", "reweighted"


@dataclass(frozen=True)
class _Scores:
    """A repair is given the `baseline`'s scores, in the `column` that it was made for.

    The user's own model is given the test rows `as_given` in their file, but for the numbers, which may have moved.
    """

    pipeline: Any
    baseline: "_Scores | None" = None
    column: str | None = None
    as_given: pd.DataFrame | None = None

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        # What there is to say of these rows was said once, before they began to move.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return self.with_warnings(rows)

    def with_warnings(self, rows: pd.DataFrame) -> np.ndarray:
        if self.baseline and self.column:
            rows = rows.assign(**{self.column: self.baseline(rows)})
        if self.as_given is not None:
            numbers = self.as_given.select_dtypes("number").columns.intersection(rows.select_dtypes("number").columns)
            rows = self.as_given.loc[rows.index].assign(**{name: rows[name].to_numpy() for name in numbers})
        # Someone with no usable feature gets no decision, and so no loan.
        return np.nan_to_num(self.pipeline.predict_proba(rows)[:, 1])


def models_to_deploy(folder: Path, others: Mapping[str, str], dataset: LabelledData) -> dict[str, Model]:
    """`folder` holds the tabular track's. `others` has further folders by name."""
    if taken := sorted({BASELINE, DELIVERED} & set(others)):
        raise InputError(f"simulate.deploy.models: {listing(taken)} is always deployed. Choose another name.")
    if load_manifest(folder / BASELINE).repair:
        raise InputError(
            "simulate.deploy.effects move people's features, and a column of scores can't follow them. Give the model "
            "itself as `tabular.model.class`, or remove the effects."
        )
    own = {
        name: _Scores(
            _with_probabilities(load_own_model(folder / name), folder / name),
            as_given=_as_given(folder / name, dataset),
        )
        for name in (BASELINE, DELIVERED)
    }
    models = {name: Model(scores, load_manifest(folder / name).threshold) for name, scores in own.items()}
    return models | {
        name: _other(name, Path(place).expanduser(), own[BASELINE], dataset) for name, place in others.items()
    }


def delivered_kind(folder: Path) -> str:
    """Whether the search in `folder` delivered a reweighted model, a repaired one, or the baseline."""
    return read_search(folder / DELIVERED / SEARCH_FILE)["delivered"]


def _other(name: str, folder: Path, baseline: _Scores, dataset: LabelledData) -> Model:
    manifest = load_manifest(folder)
    if manifest.classes or manifest.task == "regression":
        raise InputError(f"simulate.deploy.models: {name} does not decide between yes and no.")
    test = dataset.part("test")
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        pipeline = _with_probabilities(load_model(folder), folder)
        try:
            column = manifest.repair.scores[0] if manifest.repair else None
            scores = _Scores(pipeline, baseline, column, _as_given(folder, dataset))
            scores.with_warnings(test.features.join(test.sensitive))
        except InputError as error:
            raise InputError(f"simulate.deploy.models: {name} can't score {dataset.about['name']}: {error}") from None
    show_notes([f"{name}: {one.message}" for one in caught if one.category is UserWarning])
    return Model(scores, manifest.threshold, is_repair=manifest.repair is not None)


def _as_given(folder: Path, dataset: LabelledData) -> pd.DataFrame | None:
    manifest = load_manifest(folder)
    return manifest.read(dataset.part("test").table()) if manifest.own else None


def _with_probabilities(model: Any, folder: Path) -> Any:
    if not hasattr(model, "predict_proba"):
        raise InputError(f"the model in {folder} gives no probabilities, which deploying it needs.")
    return model
