"""What `evenhand repair` leaves in its folder, besides the report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from evenhand.core.errors import InputError
from evenhand.core.model_store import save_model
from evenhand.data.copies import ROW_COLUMN
from evenhand.data.features.inputs import describe_inputs
from evenhand.data.features.new_rows import describe_ranges, options_set
from evenhand.data.frames import TEXT
from evenhand.data.io.chunks import file_hashes
from evenhand.data.table import first_repeat
from evenhand.fairness.decisions import DecisionRule
from evenhand.fairness.inputs.columns import WEIGHT_COLUMN
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.messages.audits import unused_weights
from evenhand.mitigate.repair.correction import SliceKey, known_slices
from evenhand.mitigate.repair.fitting import Fitted
from evenhand.mitigate.results import RepairRecord
from evenhand.tabular.manifest import ORIGINAL, RepairAbout
from evenhand.tabular.repair.judging import Judging
from evenhand.tabular.repair.standalone import RepairedScores, RepairInputs, fit_imitations, with_unexplained_scores
from evenhand.tabular.shapley import typical_rows


@dataclass(frozen=True)
class Standalone:
    """The stored pipeline's two steps, with all the table's rows before and after the first."""

    inputs: RepairInputs
    classifier: RepairedScores
    frame: pd.DataFrame
    matrix: np.ndarray
    fidelity: float


def repair_inputs(
    judging: Judging, slices: list[SliceKey], shares: np.ndarray
) -> tuple[RepairInputs, pd.DataFrame, np.ndarray]:
    """The stored pipeline's first step, and all rows before and after it. Only a repair that is told has `slices`."""
    scored, table = judging.scored, judging.scored.table
    frame = pd.DataFrame(scored.scores, columns=scored.score_columns).join(scored.features)
    attributes = [table.column(name) for name in scored.spec.known_attributes] if slices else []
    for name in attributes:
        frame[name] = pd.Series(scored.spec.categories(table, name)).astype(TEXT)
    inputs = RepairInputs(scored.score_columns, judging.encoder, attributes, slices, shares)
    return inputs, frame, inputs.around(judging.encoded, frame)


def standalone(judging: Judging, fitted: Fitted) -> Standalone:
    scored, is_held_out, seed = judging.scored, judging.is_held_out, judging.request.settings.seed
    slices = []
    if fitted.repair.uses_attribute:
        slices = known_slices(pd.DataFrame(fitted.cases.people.attributes), fitted.slices)
    inputs, frame, matrix = repair_inputs(judging, slices, fitted.shares)
    classifier = RepairedScores(fitted.repair, scored.classes, len(slices), [])
    scores, features, _ = classifier.parts(matrix)
    classifier.imitations, fidelity = fit_imitations(fitted.repair.probabilities(scores), features, is_held_out, seed)
    return Standalone(inputs, classifier, frame, matrix, fidelity)


def about_rows(judging: Judging, frame: pd.DataFrame) -> dict[str, object]:
    """What any repair's model.json says of the rows that it learned from. `frame` has every row's inputs."""
    scored, known = judging.scored, frame[~judging.is_held_out]
    table, spec = scored.table, scored.spec
    return {
        "inputs": describe_inputs(known, table, spec, scored.dated),
        "ranges": describe_ranges(known),
        "reading": options_set(spec),
        "sensitive": list(spec.sensitive),
        "data": {Path(name).name: digest for name, digest in file_hashes(table).items()},
        "copies": scored.copies,
        "like_weights": [name for note in unused_weights.among(table.notes) for name in note.fields["columns"]],
        "favourable": spec.favourable,
    }


def store(
    folder: Path,
    model: Standalone,
    judging: Judging,
    rule: DecisionRule,
    own_threshold: float | None,
    record: RepairRecord,
) -> None:
    scored = judging.scored
    unexplained = with_unexplained_scores(model.classifier, model.matrix[~judging.is_held_out])
    repair = RepairAbout(
        scores=scored.score_columns,
        classes=scored.classes,
        fidelity=round(model.fidelity, 3),
        warning=record["warning"],
    )
    about = {
        **about_rows(judging, model.frame),
        "seed": rule.seed,
        "threshold": rule.threshold,
        "tie_share": rule.tie_share,
        **({} if own_threshold is None else {"own_threshold": own_threshold}),
        "typical_rows": typical_rows(unexplained, model.inputs.blocks()).round(9).tolist(),
        "repair": repair.model_dump(),
    }
    save_model(folder, Pipeline([("encode", model.inputs), ("classify", model.classifier)]), about)


def held_out_frame(judging: Judging, label: pd.Series | None, repaired: dict[str, np.ndarray]) -> pd.DataFrame:
    """preds.csv, from every row's `label` and the held-out rows' `repaired` columns, of which the scores come first.

    The groups' columns are as the user wrote them, so that the same groups file audits it.
    """
    scored, rows = judging.scored, np.flatnonzero(judging.is_held_out)
    table, spec = scored.table.take(rows), scored.spec

    def as_written(*names: str | None) -> list[tuple[str, Any]]:
        found = dict.fromkeys(table.column(name) for name in names if name)
        return [(name, table.cells[name]) for name in found]

    original = scored.scores[rows].reshape(len(rows), -1).T
    person = scored.predictions.person
    columns: list[tuple[str, Any]] = [(ROW_COLUMN, rows)]
    if spec.person and person is not None:
        columns.append((table.column(spec.person), person[rows]))
    if label is not None:
        known = label.mask(lacking(scored.predictions, ["label", "relevance"]))
        columns.append(("y_true", known.iloc[rows].reset_index(drop=True)))
    columns += repaired.items()
    columns += zip((f"{ORIGINAL}{name}" for name in repaired), original, strict=False)
    columns += as_written(
        *spec.sensitive,
        *spec.within,
        *spec.adjust_for,
        spec.period,
        *spec.columns_of_named_groups,
        *spec.probability_columns,
    )
    if scored.predictions.weight is not None:
        columns.append((WEIGHT_COLUMN, scored.predictions.weight[rows]))
    if repeat := first_repeat(name for name, _ in columns):
        raise InputError(f"preds.csv would have two columns named {repeat!r}. Rename yours.")
    return pd.DataFrame(dict(columns))
