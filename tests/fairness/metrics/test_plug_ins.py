"""Metrics that the user brings: a value for each row in any unit, or one number for a set of rows."""

import re
from functools import partial

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame
from sklearn import metrics

from evenhand import InputError
from tests.helpers import audit_frame, evenhand, gap_of, people, said, slice_of, staff
from tests.partitions import about, audited, figures

ROWS = people(600)


def profit(y_true, y_pred):
    return y_pred * np.where(y_true == 1, 200, -900)


def mean_profit(y_true, y_pred):
    return profit(y_true, y_pred).mean()


def women(report, metric):
    return slice_of(report, sex="F")["metrics"][metric]


@pytest.mark.parametrize(
    ("function", "column"),
    [
        (metrics.f1_score, "y_pred"),
        (partial(metrics.fbeta_score, beta=2), "y_pred"),
        (lambda y_true, y_pred, sample_weight: np.average(y_true != y_pred, weights=sample_weight), "y_pred"),
        (metrics.cohen_kappa_score, "y_pred"),
        (metrics.average_precision_score, "y_score"),
        (metrics.brier_score_loss, "y_score"),
        (metrics.log_loss, "y_score"),
    ],
)
def test_a_function_of_scikit_learn_has_fairlearns_values(function, column):
    weight = np.random.default_rng(0).random(600)
    peer = MetricFrame(
        metrics=function,
        y_true=ROWS.y_true,
        y_pred=ROWS[column],
        sensitive_features=ROWS.sex,
        sample_params={"sample_weight": weight},
    )
    report = audit_frame(ROWS, ["sex"], metrics={"mine": function}, sample_weight=weight)
    found = women(report, "mine")
    assert found["low"] < found["value"] == pytest.approx(peer.by_group["F"])
    assert gap_of(report, "mine", "sex")["range"]["value"] == pytest.approx(peer.difference())
    assert "100 resamples" in str(report)


def test_resampling_agrees_with_the_formula_where_there_is_one():
    report = audit_frame(people(5000), ["sex"], metrics=[metrics.recall_score, profit, mean_profit])
    for resampled, exact in (("recall_score", "tpr"), ("mean_profit", "profit")):
        one, other = women(report, resampled), women(report, exact)
        assert one["value"] == pytest.approx(other["value"])
        assert one["high"] - one["low"] == pytest.approx(other["high"] - other["low"], rel=0.2)


def test_money_is_judged_in_its_own_unit():
    report = audit_frame(people(5000), ["sex"], metrics=[profit], require=["profit=150", "profit=20"])
    assert [one["verdict"] for one in report["requirements"]] == ["pass", "fail"]
    assert re.search(r"Who is harmed: [^%]*: profit [^%]* That is", said(report))


def test_a_perfect_small_slice_is_not_certain():
    rows = ROWS.head(60).assign(y_pred=ROWS.y_true)
    found = women(audit_frame(rows, ["sex"], metrics=[metrics.f1_score]), "f1_score")
    assert found["low"] < 0.9
    assert found["high"] == 1


def test_a_slice_that_the_function_refuses_has_no_value_and_prevents_a_pass():
    def fussy(y_true, y_pred):
        return float(np.mean(y_pred)) + 0 / int(y_true.sum())

    rows = ROWS.assign(y_true=ROWS.y_true * (ROWS.sex == "M"))
    report = audit_frame(rows, ["sex"], metrics=[fussy], require="fussy=0.9")
    assert (women(report, "fussy")["value"], report["verdict"]) == (None, "undecided")


def test_a_function_that_ignores_its_weights_still_gets_every_row():
    def careless(y_true, y_pred, sample_weight=None):
        return np.mean(y_true == y_pred)

    report = audit_frame(ROWS, ["sex"], metrics=[careless])
    assert women(report, "careless")["value"] == pytest.approx(women(report, "accuracy")["value"])
    with pytest.raises(InputError, match="sample_weight"):
        audit_frame(ROWS, ["sex"], metrics=[careless], sample_weight=np.linspace(1, 2, 600))


def test_a_total_is_called_one():
    report = audit_frame(ROWS, ["sex"], metrics={"total": lambda y_true, y_pred: profit(y_true, y_pred).sum()})
    assert "total is a total" in str(report)


def test_counts_order_and_people():
    kinds = ROWS[["sex", "y_true", "y_pred"]].value_counts().reset_index()
    options = {"metrics": [mean_profit]}
    whole = audit_frame(ROWS.drop(columns="y_score"), ["sex"], **options)
    assert figures(audit_frame(kinds, ["sex"], count=kinds["count"], **options)) == about(whole)

    copies = ROWS.loc[ROWS.index.repeat(4)]
    clustered = women(
        audit_frame(copies.reset_index(), ["sex"], person=copies.index.to_numpy(), **options), "mean_profit"
    )
    once = women(whole, "mean_profit")
    assert clustered["high"] - clustered["low"] == pytest.approx(once["high"] - once["low"], rel=0.25)


def test_shared_places_and_a_change_of_model():
    rows = people(2000, ties=True)
    report = audit_frame(
        rows,
        ["sex"],
        top_k=777,
        metrics=[metrics.recall_score],
        against={"y_score": rows.y_score - 0.2 * (rows.sex == "F")},
    )
    assert women(report, "recall_score")["value"] == pytest.approx(women(report, "tpr")["value"])
    resampled, exact = (women(report["changes"], name) for name in ("recall_score", "tpr"))
    assert resampled == pytest.approx(exact, abs=0.025)


def test_a_function_of_numbers():
    rows = staff()
    report = audit_frame(rows, ["sex"], task="regression", metrics=[metrics.r2_score])
    own = rows[rows.sex == "F"]
    assert women(report, "r2_score")["value"] == pytest.approx(metrics.r2_score(own.y_true, own.y_score))


def test_on_the_command_line_with_a_ratio(tmp_path, capsys):
    people(3000).to_csv(tmp_path / "p.csv", index=False)
    report = audited(tmp_path / "p.csv", "--sensitive", "sex", "--require", "sklearn.metrics.f1_score_ratio>=0.7")
    assert report["verdict"] == "pass"
    for rule in ("sklearn.metrics.f1_score=5", "brier=5"):
        assert evenhand("eval", "--pred", tmp_path / "p.csv", "--sensitive", "sex", "--require", rule) == 2
        assert "5% is 0.05" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metrics": {"accuracy": metrics.f1_score}}, "no other metric has"),
        ({"metrics": [lambda y_true, y_pred: 1, lambda y_true, y_pred: 2]}, "no other metric has"),
        ({"metrics": [mean_profit], "sample_weight": np.linspace(1, 2, 600)}, "needs a `sample_weight`"),
        ({"metrics": [metrics.confusion_matrix]}, "must give one number"),
    ],
)
def test_what_cant_be_a_metric_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        audit_frame(ROWS, **options)
