"""A model of a numeric label, as far as Evenhand takes it: the baseline and its audit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.core.model_store import save_model
from evenhand.core.results import DIGITS, HeldOutRows, TrackResults, provenance, seeded_parameters
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit, Words, find_gap
from evenhand.fairness.rules import rule_figures
from evenhand.fairness.sources.held_out import Population
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.classification.figures import rounded
from evenhand.tabular.dataset import LabelledData
from evenhand.tabular.encoded import encode
from evenhand.tabular.models import blaming_the_model
from evenhand.tabular.outputs import audit_settings, audit_split, read_scores, stored_rows, with_search, write_scores
from evenhand.tabular.results import NO_MITIGATION, RegressionDetails, group_rates
from evenhand.tabular.settings import LINEAR_REGRESSION, TabularParams, Training

_GAPS = ("mean_prediction", "mean_error", "mae")


def train_regressor(dataset: LabelledData, settings: Training, seed: int, folder: Path) -> None:
    """Write the pipeline, and its prediction for every row. The encoder sees the training rows only."""
    favourable = regression_settings(dataset, settings).favourable
    named = settings.model
    if "class_path" not in named.model_fields_set:
        named = named.model_copy(update={"class_path": LINEAR_REGRESSION})
    encoded, train = encode(dataset, named, seed), dataset.part("train")
    model = encoded.estimator
    show_notes(encoded.notes)
    if encoded.can_be_retrained and train.weight is not None and not has_fit_parameter(model, "sample_weight"):
        raise InputError(f"the data set has weights, but {named.class_path} takes no sample_weight.")
    weights = {} if train.weight is None else {"sample_weight": train.weight / train.weight.mean()}

    with blaming_the_model(named):
        if encoded.can_be_retrained:
            model.fit(encoded.training, train.outcomes["label"].to_numpy(), **weights)
        prediction = np.ravel(model.predict(encoded.features)).astype(float)
    if not np.isfinite(prediction).all():
        raise InputError(f"{named.class_path} predicts values that are not finite numbers.")
    about = {
        **encoded.stored(model)[1],
        "task": "regression",
        "sensitive": list(dataset.sensitive),
        "data": dataset.about["files"],
        "model": named.model_dump(),
        "seed": seed,
        "copies": dataset.copies,
        "like_weights": dataset.about.get("like_weights", []),
        "favourable": favourable,
    }
    save_model(folder, Pipeline([("encode", encoded.encoder), ("regress", model)]), about)
    write_scores(folder, pd.DataFrame({"score": prediction}), encoded.are_blank())


def leave_unmitigated(path: Path) -> None:
    """What a stage of the mitigation writes, since DVC needs its output."""
    show_notes([NO_MITIGATION])
    storage.write_json(path, {"note": NO_MITIGATION})


def regression_settings(dataset: LabelledData, settings: Training) -> AuditSpec:
    audit = audit_settings(dataset, settings)
    if audit.decision_rules:
        raise InputError("the label is a number, so there is no decision. Remove the threshold, quota or costs.")
    return audit


def stored_regression(dataset: LabelledData, folder: Path, split: str, population: Population) -> Predictions:
    part = dataset.part(split)
    prediction = read_scores(folder)["score"].to_numpy()[dataset.mask(split)]
    label = part.outcomes["label"].to_numpy()
    words = next((Words(outcome=word) for word in dataset.about.get("label_words", [])), Words())
    people = stored_rows(dataset, folder, split, population)
    return replace(people, label=label, score=prediction, task="regression", words=words)


def regression_figures(predictions: Predictions, audit: Audit) -> dict[str, float | None]:
    """Gaps are ranges over the intersection of all attributes."""
    label, prediction, weight = predictions.label, predictions.score, predictions.weight
    scores = {"r2": r2_score, "mae": mean_absolute_error, "rmse": root_mean_squared_error}
    overall = {name: float(score(label, prediction, sample_weight=weight)) for name, score in scores.items()}
    if "withheld" in audit["overall"]["mae"]:
        # Runs are ranked by these. At two digits nobody's own error follows from them.
        overall = {name: float(f"{value:.2g}") for name, value in overall.items()}
    gaps = {f"{name}_range": rounded(find_gap(audit, name, audit["sensitive"])["range"]) for name in _GAPS}
    return {name: round(value, DIGITS) for name, value in overall.items()} | gaps


def evaluate_regressor(
    dataset: LabelledData, settings: TabularParams, seed: int, folder: Path, split: HeldOutRows = "test"
) -> TrackResults[RegressionDetails]:
    population = Population.of(dataset, with_search(regression_settings(dataset, settings), dataset, settings))
    validation, test = (stored_regression(dataset, folder, rows, population) for rows in ("validation", split))
    on_validation = audit_split(validation, dataset, "validation", population)
    audit = audit_split(test, dataset, split, population)
    audits = {"validation": on_validation, "test": audit}
    details = RegressionDetails(
        dataset=dataset.about,
        audit=audit,
        rules={rows: {"baseline": rule_figures(one["requirements"])} for rows, one in audits.items()},
        validation_rates=group_rates(on_validation),
        mitigation=NO_MITIGATION,
        provenance=provenance(dataset.about["files"], seeded_parameters(settings, seed), "scikit-learn"),
    )
    validation_figures = {"baseline": regression_figures(validation, on_validation)}
    return TrackResults("tabular", validation_figures, {"baseline": regression_figures(test, audit)}, details)
