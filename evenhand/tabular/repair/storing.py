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
from evenhand.messages.audits import unused_weights
from evenhand.mitigate.repair.correction import known_slices
from evenhand.mitigate.repair.fitting import Fitted
from evenhand.mitigate.results import RepairRecord
from evenhand.tabular.manifest import ORIGINAL, RepairAbout, scored_columns
from evenhand.tabular.repair.reading import Scored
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


def standalone(
    scored: Scored, fitted: Fitted, encoder: Any, encoded: np.ndarray | None, is_held_out: np.ndarray, seed: int
) -> Standalone:
    table = scored.table
    frame = pd.DataFrame(scored.scores, columns=scored.score_columns).join(scored.features)
    attributes, slices = [], []
    if fitted.repair.uses_attribute:
        attributes = [table.column(name) for name in scored.spec.sensitive]
        slices = known_slices(pd.DataFrame(fitted.cases.people.attributes), fitted.slices)
        for name in attributes:
            frame[name] = pd.Series(scored.spec.categories(table, name)).astype(TEXT)
    inputs = RepairInputs(scored.score_columns, encoder, attributes, slices, fitted.shares)
    matrix = inputs.around(encoded, frame)

    classifier = RepairedScores(fitted.repair, scored.classes, len(slices), [])
    scores, features, _ = classifier.parts(matrix)
    classifier.imitations, fidelity = fit_imitations(fitted.repair.probabilities(scores), features, is_held_out, seed)
    return Standalone(inputs, classifier, frame, matrix, fidelity)


def store(
    folder: Path,
    model: Standalone,
    scored: Scored,
    is_held_out: np.ndarray,
    rule: DecisionRule,
    own_threshold: float | None,
    record: RepairRecord,
) -> None:
    table, groups = scored.table, scored.spec
    known = model.frame[~is_held_out]
    unexplained = with_unexplained_scores(model.classifier, model.matrix[~is_held_out])
    repair = RepairAbout(
        scores=scored.score_columns,
        classes=scored.classes,
        fidelity=round(model.fidelity, 3),
        warning=record["warning"],
    )
    about = {
        "inputs": describe_inputs(known, table, groups, scored.dated),
        "ranges": describe_ranges(known),
        "reading": options_set(groups),
        "sensitive": list(groups.sensitive),
        "data": {Path(name).name: digest for name, digest in file_hashes(table).items()},
        "seed": rule.seed,
        "copies": scored.copies,
        "like_weights": [name for note in unused_weights.among(table.notes) for name in note.fields["columns"]],
        "favourable": groups.favourable,
        "threshold": rule.threshold,
        "tie_share": rule.tie_share,
        **({} if own_threshold is None else {"own_threshold": own_threshold}),
        "typical_rows": typical_rows(unexplained, model.inputs.blocks()).round(9).tolist(),
        "repair": repair.model_dump(),
    }
    save_model(folder, Pipeline([("encode", model.inputs), ("classify", model.classifier)]), about)


def held_out_frame(scored: Scored, is_held_out: np.ndarray, chances: np.ndarray, decision: np.ndarray) -> pd.DataFrame:
    """preds.csv. The groups' columns are as the user wrote them, so that the same groups file audits it."""
    rows = np.flatnonzero(is_held_out)
    table, spec = scored.table.take(rows), scored.spec

    def as_written(*names: str | None) -> list[tuple[str, Any]]:
        found = dict.fromkeys(table.column(name) for name in names if name)
        return [(name, table.cells[name]) for name in found]

    label = pd.Series(scored.label[rows], dtype="Int64")
    if scored.classes:
        label = pd.Series(np.array(scored.classes)[scored.label[rows]], dtype=TEXT)
    if (unlabelled := scored.predictions.absent.get("label")) is not None:
        label = label.mask(unlabelled[rows])
    repaired = scored_columns(chances, decision, scored.classes)
    original = scored.scores[rows].reshape(len(rows), -1).T

    person = scored.predictions.person
    numbered = [(table.column(spec.person), person[rows])] if spec.person and person is not None else []
    columns = [(ROW_COLUMN, rows), *numbered, ("y_true", label), *repaired.items()]
    columns += zip((f"{ORIGINAL}{name}" for name in repaired), original, strict=False)
    columns += as_written(*spec.sensitive, *spec.within, *spec.adjust_for, spec.period, *spec.columns_of_named_groups)
    if scored.predictions.weight is not None:
        columns.append((WEIGHT_COLUMN, scored.predictions.weight[rows]))
    if repeat := first_repeat(name for name, _ in columns):
        raise InputError(f"preds.csv would have two columns named {repeat!r}. Rename yours.")
    return pd.DataFrame(dict(columns))
