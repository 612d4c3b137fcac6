"""`evenhand repair --task regression`: learn a shift on some rows, weaken it while the others pass it, and store it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from evenhand.core.errors import InputError
from evenhand.core.model_store import PREDICTIONS_FILE, save_model
from evenhand.data.columns.labels import refuse_absent
from evenhand.data.columns.sentinels import sentinels
from evenhand.data.io.export import write_csv
from evenhand.data.table import Table
from evenhand.fairness.inputs.columns import with_defaults
from evenhand.fairness.inputs.reading import read_predictions
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Summary
from evenhand.messages import amounts as said
from evenhand.messages.features import unlabelled_rows_judged
from evenhand.mitigate.regression.fitting import fit_shift
from evenhand.mitigate.regression.judging import Delivered, deliver
from evenhand.mitigate.regression.objective import SquaredLoss
from evenhand.mitigate.regression.shift import RepairedAmounts
from evenhand.mitigate.repair.learning import as_judged, needs_labels
from evenhand.mitigate.results import BeforeAndAfter, RepairReport
from evenhand.tabular.manifest import RepairAbout
from evenhand.tabular.repair.judging import Judging, repair_into
from evenhand.tabular.repair.reading import Scored, refuse_repaired, with_features
from evenhand.tabular.repair.request import Request
from evenhand.tabular.repair.storing import about_rows, held_out_frame, repair_inputs
from evenhand.tabular.serving import with_marks

_SHOWN = {"mae": "mean absolute error", "mean_prediction": "mean prediction"}


def repair(request: Request, out: Path, other_inputs: list[Path]) -> RepairReport:
    if request.settings.costs is not None:
        raise InputError("--costs is for the two errors of a yes-or-no decision, and the model predicts a number.")
    return repair_into(out, request, other_inputs, _repair)


def _repair(request: Request, table: Table, folder: Path) -> RepairReport:
    scored, settings = _read(table, request), request.settings
    band = SquaredLoss.of(scored.label).band_of(scored.label)
    judging = Judging.of(scored, request, band, scored.predictions.person)
    learning, held_out = np.flatnonzero(~judging.is_held_out), np.flatnonzero(judging.is_held_out)
    features = None if settings.use_attribute or judging.encoded is None else judging.encoded[learning]
    fitted = fit_shift(scored.predictions.take(learning), features, judging.spec, len(held_out), settings)

    inputs, frame, matrix = repair_inputs(judging, fitted.told, fitted.shares)
    before = scored.predictions.take(held_out)
    given = RepairedAmounts(None, None, len(fitted.told)).parts(matrix[held_out])[1]
    delivered = deliver(fitted, before, given, judging.spec, settings, judging.passes)
    report = _report(judging, before, delivered)

    model = RepairedAmounts(None, delivered.shift, len(fitted.told))
    stands_alone = RepairAbout(scores=scored.score_columns, classes=[], fidelity=0, warning=delivered.record["warning"])
    about = {**about_rows(judging, frame), "task": "regression", "seed": settings.seed}
    save_model(
        folder, Pipeline([("encode", inputs), ("regress", model)]), about | {"repair": stands_alone.model_dump()}
    )
    label = None if before.label is None else pd.Series(scored.label)
    preds = held_out_frame(judging, label, dict.fromkeys(["y_score", "y_pred"], model.predict(matrix[held_out])))
    write_csv(folder / PREDICTIONS_FILE, with_marks(preds, model))
    return report


def _read(table: Table, request: Request) -> Scored:
    refuse_repaired(table)
    spec = with_defaults(table, request.spec)
    if not spec.score:
        raise InputError(
            f"{table.name} has no 'y_score' or 'y_pred', and a repair works on a model's predictions. Name their "
            "column with --score."
        )
    people, _ = read_predictions(table, spec.changed(drop_incomplete=spec.drop_incomplete or not needs_labels(spec)))
    assert people.score is not None
    refuse_absent(table, spec.score, lacking(people, ["score"]), "A repair needs every row's prediction.")
    for role, name in (("label", spec.label), ("score", spec.score)):
        if name:
            _refuse_codes(table, name, getattr(people, role)[~lacking(people, [role])])
    if people.label is None:
        table.note(said.predictions_stand_for_outcomes())
    label = people.score if people.label is None else people.label
    return with_features(table, request, spec, people, label, people.score, [spec.score], [])


def _refuse_codes(table: Table, name: str, amounts: np.ndarray) -> None:
    """A repair can't learn from them both ways. Tiny amounts are too often true for that."""
    if codes := [one.text for one in sentinels(amounts) if not one.is_tiny]:
        raise InputError(
            f"{codes[0]} in {name!r} may stand for no value. If so, give --missing {codes[0]} --drop-incomplete. If it "
            "is an amount, repair the model in Python, with evenhand.FairRegressor."
        )


def _report(judging: Judging, before: Predictions, delivered: Delivered) -> RepairReport:
    earlier, judged = (as_judged(one, judging.spec) for one in (before, delivered.after))
    if judged is not delivered.after:
        judging.scored.table.note(unlabelled_rows_judged())
    record = delivered.record.copy()
    record["features"] = list(judging.scored.features)
    report = judging.report(earlier, judged, record, delivered.walk, None)
    report["repair"]["figures"] = [*record["figures"], *_figures(report["against"], report)]
    return report


def _figures(before: Summary, after: Summary) -> Iterator[BeforeAndAfter]:
    """From the audit, which withholds a figure that would give away somebody's amount."""
    for metric, title in _SHOWN.items():
        was, now = (one["overall"][metric]["value"] for one in (before, after))
        if was is not None and now is not None:
            yield BeforeAndAfter(title=title, before=was, after=now)
