"""Running an exported file in onnxruntime, beside the stored model and its audited decisions."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import pandas as pd

from evenhand.core.errors import InputError, counted
from evenhand.core.model_store import MANIFEST_FILE
from evenhand.data.about import Input
from evenhand.data.columns.categories import distinct
from evenhand.data.features.inputs import read_inputs
from evenhand.data.table import Table, table_of
from evenhand.tabular.export.inputs import OUTPUTS, described_inputs, input_names, is_text
from evenhand.tabular.export.model import NO_DECISION
from evenhand.tabular.export.rows import Audited, made_up_rows
from evenhand.tabular.manifest import Manifest
from evenhand.tabular.serving import decide

# Decisions must be the same. XGBoost's scores are singles, whose last digit depends on the processor.
SCORE_TOLERANCE = 1e-6
BATCH_ROWS = 10_000
# Of the ordinary made-up rows, where each must be tried by itself.
FEW_ROWS = 50


class Answers(NamedTuple):
    score: np.ndarray
    decision: np.ndarray


def session_of(content: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class Checker:
    """Each check refuses the file if any row differs, and returns the number of rows."""

    def __init__(self, content: bytes, model: Any, manifest: Manifest) -> None:
        self._session = session_of(content)
        self._model = model
        self._manifest = manifest

    def check_audited(self, audited: Audited) -> int:
        """The audit has a decision even for a row with no usable feature, which `predict` leaves blank."""
        stored = self._blanked(audited.score, audited.decision, self._read(audited.table)[1])
        if (differ := self._differ(self._predicted(audited.table), stored)).any():
            raise InputError(
                f"nothing was exported: the stored model itself differs from its audit in {int(differ.sum()):,} of "
                f"{counted(len(differ), 'row')}, first at {audited.table.place(int(differ.argmax()))}. Install the "
                f"versions that {MANIFEST_FILE} lists, or train and audit it again."
            )
        return self._compare(audited.table, stored, "the audit")

    def check_rows(self, table: Table) -> int:
        return self._compare(table, self._predicted(table), "`evenhand predict`")

    def check_made_up(self) -> int:
        """Where the model refuses rows, as one without an imputer does a blank, the file must give them no answer."""
        checked, texts = 0, [name for name, about in described_inputs(self._manifest).items() if is_text(about)]
        for rows, most in zip(made_up_rows(self._manifest), (FEW_ROWS, None), strict=True):
            # As `predict` reads them from a file.
            read = table_of(rows.apply(lambda one: one.str.strip() if one.name in texts else one), "the made-up rows")
            try:
                expected = self._predicted(read)
            except (TypeError, ValueError):
                rows = rows[:most]
                each = (self._predicted_or_blank(read.take(np.array([row]))) for row in range(len(rows)))
                expected = Answers(*map(np.concatenate, zip(*each, strict=True)))
            checked += self._compare(table_of(rows, read.name), expected, "`evenhand predict`")
        return checked

    def _predicted_or_blank(self, rows: Table) -> Answers:
        try:
            return self._predicted(rows)
        except (TypeError, ValueError):
            shape = (len(rows), len(self._manifest.classes)) if self._manifest.classes else len(rows)
            return self._blanked(np.zeros(shape), np.zeros(len(rows), dtype=int), np.ones(len(rows), dtype=bool))

    def _read(self, table: Table) -> tuple[pd.DataFrame, np.ndarray]:
        """The features, and the rows that have no usable one. Dates may be days already."""
        manifest, table = self._manifest.with_dates_as_in(table), replace(table, notes=[])
        features = manifest.features(table)
        return features, manifest.undecidable(table, features)

    def _predicted(self, table: Table) -> Answers:
        model, manifest = self._model, self._manifest
        features, is_blank = self._read(table)
        with warnings.catch_warnings(action="ignore"):
            encoded = model["encode"].transform(features)
            if manifest.task == "regression":
                number = np.ravel(model["regress"].predict(encoded)).astype(float)
                return self._blanked(number, number, is_blank)
            _, chances, decision = decide(model, manifest, encoded)
        named = np.array(manifest.classes, dtype=object)[decision] if manifest.classes else decision.astype(int)
        return self._blanked(chances, named, is_blank)

    def _blanked(self, score: np.ndarray, decision: np.ndarray, rows: np.ndarray) -> Answers:
        blank = np.nan if self._manifest.task == "regression" else "" if self._manifest.classes else NO_DECISION
        decision = decision.astype(object) if self._manifest.classes else decision
        return Answers(np.where(rows, np.nan, score.T).T, np.where(rows, blank, decision))

    def _exported(self, table: Table) -> Answers:
        names = input_names(self._manifest)
        feeds = {names[name]: feed_of(table, name, about) for name, about in described_inputs(self._manifest).items()}
        batches = [
            self._session.run(OUTPUTS, {name: one[start : start + BATCH_ROWS, None] for name, one in feeds.items()})
            for start in range(0, len(table), BATCH_ROWS)
        ]
        return Answers(*map(np.concatenate, zip(*batches, strict=True)))

    def _differ(self, one: Answers, other: Answers) -> np.ndarray:
        are_close = np.isclose(one.score, other.score, SCORE_TOLERANCE, SCORE_TOLERANCE, equal_nan=True)
        differ = ~are_close.reshape(len(are_close), -1).all(axis=1)
        return differ if self._manifest.task == "regression" else differ | (one.decision != other.decision)

    def _compare(self, table: Table, expected: Answers, whose: str) -> int:
        found = self._exported(table)
        if (differ := self._differ(found, expected)).any():
            row = int(differ.argmax())
            raise InputError(
                f"the exported model differs from {whose} in {int(differ.sum()):,} of {counted(len(table), 'row')}, so "
                f"it was not written. The first is {table.place(row)}, which gets y_pred {found.decision[row]} and "
                f"y_score {found.score[row]} in place of {expected.decision[row]} and {expected.score[row]}. "
                "`evenhand predict` and `evenhand.load_model` can still serve the model."
            )
        return len(table)


def feed_of(table: Table, name: str, about: Input) -> np.ndarray:
    """What a server would pass: text as it is written, and numbers and dates as numbers."""
    column = table.cells[table.column(name)]
    if is_text(about):
        codes, texts = distinct(table, name)
        only_here = set(table.options.missing) - set(about.get("missing", []))
        return np.array(["" if text in only_here else text for text in texts], dtype=object)[codes]
    if column.dtype == float and not table.options.missing:
        return column.to_numpy()
    is_date = about["type"] == "date" and not pd.api.types.is_numeric_dtype(column)
    plain = Input(type="date" if is_date else "number", missing=about.get("missing", []))
    return read_inputs(replace(table, notes=[]), {name: plain})[name].to_numpy(dtype=float)
