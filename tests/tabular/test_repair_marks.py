"""A later audit knows a repaired model's predictions, and takes no others for them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from evenhand import FairRepair, audit, load_model
from evenhand.fairness.inputs import repaired as recognition
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand
from tests.mitigate.helpers import FEATURES, FOUR_FIFTHS, predicted, repaired

NEW = make_loans(1500, seed=21)
X, Y = NEW[FEATURES], NEW.approved == "yes"

pytestmark = pytest.mark.filterwarnings("ignore:.*training range")


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(recognition, "_MEMORY", recognition._Memory())


@pytest.fixture(scope="module", params=[False, True], ids=["blind", "told"])
def stored(request, scored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair")
    repaired(scored, folder, *["--use-attribute"] * request.param)
    return folder / "out", request.param


@pytest.fixture(scope="module")
def fair(own_model, scored):
    return FairRepair(own_model, require=FOUR_FIFTHS).fit(
        scored[FEATURES], scored.approved, sensitive_features=scored.sex
    )


@pytest.fixture
def rows(own_model):
    return NEW.assign(y_score=own_model.predict_proba(X)[:, 1])


def evaluated(table, folder, *options):
    if isinstance(table, pd.DataFrame):
        table.to_csv(folder / "edited.csv", index=False)
        table = folder / "edited.csv"
    evenhand("eval", "--pred", table, "--sensitive", "sex", "--report", folder / "later.json", "--force", *options)
    report = json.loads((folder / "later.json").read_text())
    (folder / "later.json").unlink()
    return report.get("repaired")


def audited(y_pred=None, sex=NEW.sex, **others):
    return audit(None, y_pred, sensitive_features=np.asarray(sex), **others).get("repaired")


def test_a_file_of_decisions_says_so_whatever_is_done_to_it(stored, rows, tmp_path):
    model, uses_attribute = stored
    out = predicted(model, rows, tmp_path)
    found = evaluated(shutil.copy(tmp_path / "decided.csv", tmp_path / "march.csv"), tmp_path)
    assert found["uses_attribute"] is uses_attribute
    assert found["statement"].startswith("These predictions come from a repaired model.")
    edited = out.sample(600, random_state=0).round(2).rename(columns={"y_pred": "offer", "y_score": "chance"})
    edited["offer"] = edited.offer.map({1: "yes", 0: "no"})
    assert evaluated(edited, tmp_path, "--decision", "offer") == found
    assert evaluated(edited, tmp_path, "--score", "chance", "--threshold", 0.7) == found
    assert audited(edited.offer, edited.sex, y_repaired=edited.y_repaired) == found


def test_other_predictions_in_that_file_are_not_called_repaired(stored, rows, tmp_path):
    out = predicted(stored[0], rows, tmp_path)
    own = (out.original_y_score >= 0.5).astype(int)
    assert evaluated(out, tmp_path, "--score", "original_y_score", "--threshold", 0.5) is None
    assert evaluated(out.assign(before=own), tmp_path, "--decision", "before") is None
    assert evaluated(out.assign(y_pred=own, y_score=out.original_y_score), tmp_path) is None
    months = pd.concat([rows.assign(y_pred=own, month="May"), out.assign(month="June")])
    assert evaluated(months, tmp_path)["statement"].startswith("At least some")
    (tmp_path / "may.yaml").write_text("filter: {month: May}")
    assert evaluated(months, tmp_path, "--groups", tmp_path / "may.yaml") is None


def test_the_marks_change_nothing_else_in_an_audit():
    rng = np.random.default_rng(0)
    is_woman = rng.random(3000) < 0.5
    score = rng.integers(10, 90, 3000) / 100 + 0.003 * is_woman
    given = {"y_pred": 1 * (score >= 0.5), "sensitive_features": is_woman, "require": FOUR_FIFTHS}
    marked = audit(**given, y_repaired=recognition.marks(True, score, given["y_pred"]))
    assert marked.pop("repaired")["uses_attribute"]
    assert marked == audit(**given)


def test_a_folder_of_decisions_says_so_when_it_is_read_in_chunks(stored, rows, tmp_path, monkeypatch):
    (tmp_path / "new").mkdir()
    for number, start in enumerate((0, 750)):
        rows[start : start + 750].to_csv(tmp_path / f"new/{number}.csv", index=False)
    assert evenhand("predict", "--model", stored[0], "--csv", tmp_path / "new", "--out", tmp_path / "parts") == 0
    assert evaluated(tmp_path / "parts", tmp_path)["statement"].startswith("These")
    monkeypatch.setattr("evenhand.fairness.sources.files.are_small", lambda chunks: False)
    assert evaluated(tmp_path / "parts", tmp_path)["statement"].startswith("At least some")


def test_a_repairs_held_out_rows_say_so(stored, tmp_path):
    folder = shutil.copytree(stored[0], tmp_path / "copy")
    renamed = (folder / "preds.csv").rename(folder / "held out.csv")
    assert evaluated(renamed, tmp_path)["uses_attribute"] is stored[1]
    assert evaluated(shutil.copy(renamed, tmp_path / "elsewhere.csv"), tmp_path) == evaluated(renamed, tmp_path)
    assert evaluated(renamed, tmp_path, "--score", "original_y_score", "--threshold", 0.5) is None
    held_out = pd.read_csv(renamed)
    held_out.assign(y_pred=(held_out.original_y_score >= 0.5).astype(int)).to_csv(folder / "preds.csv", index=False)
    assert evaluated(folder / "preds.csv", tmp_path) is None


def test_a_model_that_needed_no_correction_is_not_called_repaired(scored, rows, tmp_path):
    _, report, _ = repaired(scored, tmp_path, rule="impact_ratio>=0.1")
    assert report["repair"]["outcome"] == "already_met"
    assert evaluated(tmp_path / "out/preds.csv", tmp_path) is None
    assert evaluated(predicted(tmp_path / "out", rows, tmp_path), tmp_path) is None
    assert audited(load_model(tmp_path / "out").predict(rows)) is None


def test_decisions_in_python_are_known_in_any_container_and_coding(fair, own_model):
    decided = fair.predict(X)
    assert type(decided) is np.ndarray
    for form in (decided, decided.tolist(), NEW.assign(offer=decided).offer, decided == "yes", 1 * (decided == "no")):
        assert audited(form)["uses_attribute"] is False
    assert audited(own_model.predict(X)) is None
    assert audited(Y) is None
    assert audited(own_model.predict(X), against={"y_pred": decided}) is None


def test_scores_in_python_are_known_in_part_in_any_order_and_when_cut(fair, own_model):
    frame = NEW.assign(chance=fair.predict_proba(X)[:, 1], own=own_model.predict_proba(X)[:, 1])
    part = frame.sample(300, random_state=0)
    assert audited(y_score=part.chance, sex=part.sex)
    assert audited(part.chance >= 0.5, y_score=part.chance, sex=part.sex)
    assert audited(y_score=frame.chance.round(3))
    assert audited(y_score=fair.predict_proba(X)[:, 0])
    assert audited(frame.chance > 0.7)
    assert audited(y_score=frame.own) is None
    assert audited(frame.own > 0.7) is None
    assert audited(frame.own >= 0.5, y_score=frame.chance) is None


def test_scores_from_several_calls_are_known(fair):
    assert audited(
        y_score=np.concatenate([fair.predict_proba(X[start : start + 500])[:, 1] for start in (0, 500, 1000)])
    )


def test_a_loaded_model_is_known_too(stored, rows):
    model, uses_attribute = load_model(stored[0]), stored[1]
    assert audited(y_score=rows.y_score) is None
    assert audited(y_score=model.predict_proba(rows)[:, 1])["uses_attribute"] is uses_attribute
    assert audited(model.predict(rows))["uses_attribute"] is uses_attribute
    assert audited(rows.y_score >= 0.5, y_score=rows.y_score) is None


def test_a_few_decisions_prove_nothing_and_the_memory_is_bounded(fair, monkeypatch):
    assert audited(fair.predict(X[:12]), sex=NEW.sex[:12]) is None
    monkeypatch.setattr(recognition, "REMEMBERED_ROWS", 2000)
    for _ in range(5):
        decided = fair.predict(X)
    assert len(recognition._MEMORY.latest_first()) == 2
    assert audited(decided)
