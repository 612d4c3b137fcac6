"""Point values against fairlearn, scikit-learn and ProPublica's table."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from evenhand import audit
from tests.helpers import audit_frame, gap_of, parity_of, people, slice_of

RATES = {
    "selection_rate": fair.selection_rate,
    "tpr": fair.true_positive_rate,
    "fpr": fair.false_positive_rate,
    "tnr": fair.true_negative_rate,
    "fnr": fair.false_negative_rate,
    "precision": sk.precision_score,
    "accuracy": sk.accuracy_score,
}
samples = st.builds(people, st.integers(8, 120), st.integers(0, 10**6), st.booleans())


def weights_for(frame, weighted):
    return np.random.default_rng(len(frame)).integers(0, 9, len(frame)) * 0.37 if weighted else np.ones(len(frame))


def members(frame, values):
    return (frame[list(values)] == pd.Series(values)).all(axis=1).to_numpy()


@given(samples, st.booleans(), st.booleans())
def test_slice_aucs_equal_scikit_learns(frame, weighted, clustered):
    assume(frame.y_true.nunique() == 2)
    weight, y = weights_for(frame, weighted), frame.y_true.to_numpy() == 1
    person = np.arange(len(frame)) // 3 if clustered else None
    report = audit_frame(frame, sample_weight=weight if weighted else None, person=person)
    for entry in report["slices"]:
        inside = members(frame, entry["slice"])
        compared = {"auc": inside, "bpsn_auc": (~inside & y) | (inside & ~y), "bnsp_auc": (inside & y) | (~inside & ~y)}
        for name, rows in compared.items():
            found = entry["metrics"][name]
            if len(set(y[rows & (weight > 0)])) < 2:
                assert found["value"] is None
                assert "no" in found["reason"]
            else:
                truth = sk.roc_auc_score(y[rows], frame.y_score[rows], sample_weight=weight[rows])
                assert found["value"] == pytest.approx(truth, abs=1e-9)
                assert 0 <= found["low"] <= found["value"] <= found["high"] <= 1


@given(samples, st.booleans())
def test_slice_rates_equal_fairlearns(frame, weighted):
    assume(frame.y_true.nunique() == 2)
    weight = weights_for(frame, weighted)
    y, decided = frame.y_true.to_numpy(), frame.y_pred.to_numpy()
    denominators = {"tpr": y, "fnr": y, "fpr": 1 - y, "tnr": 1 - y, "precision": decided}
    for entry in audit_frame(frame, ["race"], sample_weight=weight if weighted else None)["slices"]:
        rows = members(frame, entry["slice"])
        for name, peer in RATES.items():
            found = entry["metrics"][name]["value"]
            if not (weight * denominators.get(name, 1))[rows].sum():
                assert found is None
            elif rows.sum() > 1:
                assert found == pytest.approx(peer(y[rows], decided[rows], sample_weight=weight[rows]), abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_parity_criteria_equal_fairlearns(seed):
    frame = people(400, seed, ties=True)
    weight = weights_for(frame, seed % 2)
    parity = parity_of(audit_frame(frame, sample_weight=weight), "sex", "race")
    arguments = {"sensitive_features": frame[["sex", "race"]], "sample_weight": weight}
    for ours in ("demographic_parity", "equal_opportunity", "equalised_odds"):
        for kind in ("difference", "ratio"):
            peer = getattr(fair, f"{ours.replace('ised', 'ized')}_{kind}")(frame.y_true, frame.y_pred, **arguments)
            assert parity[ours][kind]["value"] == pytest.approx(peer, abs=1e-9)
    precision = fair.MetricFrame(
        metrics=sk.precision_score,
        y_true=frame.y_true,
        y_pred=frame.y_pred,
        sensitive_features=frame[["sex", "race"]],
        sample_params={"sample_weight": weight},
    )
    assert parity["predictive_parity"]["difference"]["value"] == pytest.approx(precision.difference(), abs=1e-9)
    assert parity["predictive_parity"]["ratio"]["value"] == pytest.approx(precision.ratio(), abs=1e-9)


def test_spreads_and_composite_follow_their_definitions():
    frame = people()
    report = audit_frame(frame)
    cells = [entry["metrics"] for entry in report["slices"] if len(entry["slice"]) == 2]
    aucs = {name: np.array([cell[name]["value"] for cell in cells]) for name in ("auc", "bpsn_auc", "bnsp_auc")}
    gap = gap_of(report, "bpsn_auc", "sex", "race")
    bpsn = aucs["bpsn_auc"]
    assert (gap["range"]["value"], gap["std"], gap["var"]) == pytest.approx((np.ptp(bpsn), bpsn.std(), bpsn.var()))
    assert gap["std_interval"][0] < gap["std"] < gap["std_interval"][1]
    terms = [sk.roc_auc_score(frame.y_true, frame.y_score)] + [np.mean(v**-5) ** -0.2 for v in aucs.values()]
    assert parity_of(report, "sex", "race")["composite"]["value"] == pytest.approx(np.mean(terms))


def test_calibration_equals_scikit_learns():
    frame = people(ties=True)
    women = frame[frame.sex == "F"]
    entry = slice_of(audit_frame(frame), sex="F")
    observed, predicted = calibration_curve(women.y_true, women.y_score, n_bins=10)
    assert [band["observed"]["value"] for band in entry["calibration"]["bins"]] == pytest.approx(observed)
    assert [band["score"] for band in entry["calibration"]["bins"]] == pytest.approx(predicted)
    assert entry["metrics"]["calibration_gap"]["value"] == pytest.approx((women.y_true - women.y_score).mean())


@given(samples, st.booleans())
def test_row_order_changes_nothing(frame, clustered):
    assume(frame.y_true.nunique() == 2)
    frame = frame.assign(weight=weights_for(frame, True) + 0.1, person=np.arange(len(frame)) // 2)

    def text(rows):
        options = {"sample_weight": rows.weight, "person": rows.person if clustered else None}
        return json.dumps(audit_frame(rows.drop(columns="y_pred"), top_k=5, **options), allow_nan=False)

    assert text(frame) == text(frame.sample(frac=1, random_state=1))


def test_several_classes_are_each_audited_against_the_rest():
    rng = np.random.default_rng(0)
    truth, group = rng.choice(["low", "mid", "top"], 500), rng.choice(["a", "b"], 500)
    chosen = np.where(rng.random(500) < 0.6, truth, rng.choice(["low", "mid"], 500))
    report = audit(truth, chosen, sensitive_features={"group": group}, require=["selection_rate=0.5", "accuracy=0.5"])
    rows = group == "a"
    assert slice_of(report, group="a")["metrics"]["accuracy"]["value"] == pytest.approx(
        np.mean((truth == chosen)[rows])
    )
    recalls = sk.recall_score(truth[rows], chosen[rows], average=None)
    assert [slice_of(part, group="a")["metrics"]["tpr"]["value"] for part in report["classes"]] == pytest.approx(
        recalls
    )
    by_class, overall = report["requirements"]
    assert [check["class"] for check in by_class["checks"]] == ["low", "mid", "top"]
    assert len(overall["checks"]) == 1


def test_compas_table(real_data):
    frame = pd.read_csv(real_data / "compas" / "compas-scores-two-years.csv")
    report = audit(
        frame.two_year_recid,
        y_score=frame.decile_score,
        sensitive_features=frame[["race", "sex"]],
        threshold=5,
        favourable=0,
    )
    published = {
        "African-American": ((990, 805, 532, 1369), (0.4485, 0.2799), (0.691834, 0.527483, 0.824380)),
        "Caucasian": ((1139, 349, 461, 505), (0.2345, 0.4772), (0.693146, 0.786868, 0.594037)),
    }
    for race, (counts, rates, aucs) in published.items():
        entry = slice_of(report, race=race)
        assert tuple(entry["counts"][name] for name in ("tn", "fp", "fn", "tp")) == counts
        assert [entry["metrics"][name]["value"] for name in ("fpr", "fnr")] == pytest.approx(rates, abs=5e-5)
        found = [entry["metrics"][name]["value"] for name in ("auc", "bpsn_auc", "bnsp_auc")]
        assert found == pytest.approx(aucs, abs=5e-7)
    assert report["overall"]["auc"]["value"] == pytest.approx(0.702166, abs=5e-7)
    assert gap_of(report, "fpr", "race")["worst_off"] == {"race": "African-American"}
    assert "too small" in slice_of(report, race="Asian", sex="Female")["flags"][0]


def test_working_in_blocks_changes_nothing(monkeypatch):
    frame = people()
    whole = audit_frame(frame, sample_weight=weights_for(frame, True)).to_frame()
    monkeypatch.setattr("evenhand.fairness.metrics.rates.BLOCK", 7)
    monkeypatch.setattr("evenhand.fairness.stats.ratios.BLOCK", 7)
    pd.testing.assert_frame_equal(audit_frame(frame, sample_weight=weights_for(frame, True)).to_frame(), whole)
