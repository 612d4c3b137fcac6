"""The held-out rows weaken a correction for as long as it passes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from evenhand import FairRepair, FairReweighter, InputError, audit, load_report
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.repair.path import Trial
from evenhand.tabular.synthetic import make_loans
from tests.mitigate.helpers import FEATURES, FOUR_FIFTHS, ROOMY, predicted, ratio, repaired


def given(rows):
    return {"X": rows[FEATURES], "y": rows.approved, "sensitive_features": rows.sex}


def fitted(own_model, rows, **options):
    return FairRepair(own_model, **{"require": FOUR_FIFTHS, "favourable": 1, "margin": 4} | options).fit(**given(rows))


@pytest.mark.parametrize("rule", [(), ("--approval-rate", 0.3)], ids=str)
def test_it_stops_just_inside_the_rule_and_claims_no_more_than_the_bound(rule, scored, tmp_path):
    status, report, preds = repaired(scored, tmp_path, "--favourable", 1, *rule, *ROOMY)
    (check,) = report["requirements"][0]["checks"]
    assert (status, check["low"]) == (0, 0.8)
    as_if_unchosen = audit(None, preds.y_pred, sensitive_features=preds.sex, require=FOUR_FIFTHS, favourable=1)
    assert 0.8 <= as_if_unchosen["requirements"][0]["checks"][0]["low"] < 0.83
    *_, whole, weakened = report["repair"]["alternatives"]
    assert (whole["fate"], weakened["fate"]) == ("performs_worse", "chosen")
    assert weakened["accuracy"] > whole["accuracy"]

    status, report, kept = repaired(scored, tmp_path, "--favourable", 1, *rule, *ROOMY, "--no-weaken")
    assert (status, "path" in report["repair"]) == (0, False)
    assert ratio(kept.y_pred, kept.sex) > check["value"] + 0.03
    assert kept.y_pred.mean() == pytest.approx(preds.y_pred.mean(), abs=0.0005 if rule else 0.05)


def test_a_model_that_the_held_out_rows_pass_as_it_is_is_not_corrected(scored, tmp_path):
    bound = round(ratio(scored.y_score >= 0.5, scored.sex) - 0.07, 2)
    options = "--favourable", 1, "--margin", 8, "--use-attribute"
    status, report, preds = repaired(scored, tmp_path, *options, rule=f"impact_ratio>={bound}")
    repair = report["repair"]
    assert (status, repair["path"]["strength"], repair["outcome"], repair["statement"]) == (0, 0, "already_met", None)
    assert preds.y_score.tolist() == preds.original_y_score.tolist()


def walked(rates_of_women, passes):
    """Men are selected at 0.5 and women at 0.3, and then at these rates, from the strongest correction on."""
    place, is_woman = np.tile(np.arange(5000) / 5000, 2), np.repeat([True, False], 5000)
    people = Predictions({"sex": pd.Categorical(is_woman.astype(str))}, label=place < 0.4)

    def decided(rate):
        return people.with_outcomes({"label": people.label, "decision": place < np.where(is_woman, rate, 0.5)})

    spec = AuditSpec(require=[FOUR_FIFTHS], favourable=1)
    trial, rates = Trial(decided(0.3), spec, uses_attribute=True, allow_harm=False), iter(rates_of_women)
    return trial.walk(lambda _: decided(next(rates)), lambda after: passes(after.decision[is_woman].mean())).tested


def test_a_walk_goes_on_through_harm_but_never_into_it_nor_past_a_step_that_did_not_pass():
    assert walked([0.6, 0.58, 0.48, 0.44, 0.35, 0.48], lambda rate: rate > 0.42) == 5
    assert walked([0.48, 0.6, 0.48, 0.35], lambda rate: rate > 0.42) == 2
    assert walked([0.35, 0.48], lambda rate: rate > 0.42) == 1


def test_rows_without_a_label_count_unasked_where_no_rule_needs_one(scored, tmp_path):
    rows = scored.assign(approved=scored.approved.where(scored.y_score > 0.3))
    status, report, preds = repaired(rows, tmp_path, "--favourable", 1, *ROOMY)
    assert (status, report["rows"]) == (0, len(preds))
    assert preds.y_true.isna().mean() > 0.1
    assert ratio(predicted(tmp_path / "out", scored, tmp_path).y_pred, scored.sex) > 0.8
    assert repaired(rows, tmp_path, rule="tpr=0.1")[0] == 2


@pytest.mark.parametrize("options", [{}, {"approval_rate": 0.3, "use_attribute": True}], ids=str)
def test_judge_keeps_the_weakest_correction_that_passes_and_reports_on_that(options, own_model, scored, tmp_path):
    fair, fresh = pickle.loads(pickle.dumps(fitted(own_model, scored[:6000], **options))), scored[6000:]
    new = make_loans(40_000, seed=13)
    accuracy = fair.score(**given(new))
    report = fair.judge(**given(fresh))
    (check,) = report["requirements"][0]["checks"]
    assert (report["verdict"], check["low"], report["repair"]["path"]["strength"]) == ("pass", 0.8, fair.strength_)
    decided = fair.predict(fresh[FEATURES], sensitive_features=fresh.sex) == "yes"
    assert check["value"] == pytest.approx(ratio(decided, fresh.sex))
    assert decided.mean() == pytest.approx(options.get("approval_rate", decided.mean()), abs=0.0005)
    assert fair.score(**given(new)) > accuracy
    chance = fair.predict_proba(new[FEATURES], sensitive_features=new.sex)[:, 1]
    assert chance.mean() == pytest.approx((new.approved == "yes").mean(), abs=0.015)

    assert "weakened" in fair.message_
    report.save(tmp_path / "report.json")
    report.save(tmp_path / "memo.html", "memo")
    assert str(load_report(tmp_path / "report.json")) == str(report)
    assert fair.judge(**given(fresh[:150]))["verdict"] == "undecided"
    assert (fair.strength_, "weakened" in fair.message_) == (1, False)


def test_judge_counts_people_and_not_their_rows(own_model, scored):
    fair, repeated = fitted(own_model, scored[:6000]), scored[6000:6200].iloc[np.repeat(np.arange(200), 30)]
    report = fair.judge(**given(repeated), person=repeated.applicant_id)
    assert (report["verdict"], report["clustered"]) == ("undecided", True)
    assert fair.judge(**given(repeated))["verdict"] == "undecided"


def test_judge_takes_several_classes(scored):
    band = pd.cut(
        scored.y_score + np.random.default_rng(0).normal(0, 0.15, len(scored)), [-9, 0.3, 0.65, 9], labels=False
    )
    X = pd.get_dummies(scored[FEATURES]).astype(float).apply(lambda one: (one - one.mean()) / one.std())
    model = LogisticRegression().fit(X[:2000], band[:2000])
    fair = FairRepair(model, require="selection_rate=0.12", use_attribute=True, margin=4)
    fair.fit(X[2000:6000], band[2000:6000], sensitive_features=scored.sex[2000:6000])
    assert fair.judge(X[6000:], band[6000:], sensitive_features=scored.sex[6000:])["verdict"] == "pass"
    decided = fair.predict(X[6000:], sensitive_features=scored.sex[6000:])
    assert 0.06 < np.ptp(pd.get_dummies(decided).groupby(scored.sex[6000:].to_numpy()).mean(), axis=0).max() < 0.12


def test_fit_and_judge_count_the_rows_without_a_label(own_model, scored):
    rows = scored.assign(approved=scored.approved.where(scored.y_score > 0.3))
    fair = fitted(own_model, rows[:6000])
    report = fair.judge(**given(rows[6000:]))
    assert (report["verdict"], report["rows"]) == ("pass", 6000)
    assert ratio(fair.predict(scored[FEATURES]) == "yes", scored.sex) > 0.8
    with pytest.raises(InputError, match="a rule needs the labels"):
        fitted(own_model, rows, require="tpr=0.1")


def test_what_judge_refuses(own_model, scored):
    fair, fresh = fitted(own_model, scored[:2000]), scored[2000:4000]
    with pytest.raises(InputError, match="rows that `fit` learned from"):
        fair.judge(**given(scored[:2000][::-1]))
    with pytest.raises(InputError, match="in another order"):
        fair.judge(**given(fresh) | {"sensitive_features": fresh.sex[::-1]})
    with pytest.raises(InputError, match="rows with each label"):
        fair.judge(**given(fresh.assign(approved=None)))
    with pytest.raises(InputError, match="needs the groups"):
        fair.judge(fresh[FEATURES], fresh.approved)


@pytest.mark.parametrize("wrapper", [FairRepair, FairReweighter])
def test_a_regressor_is_sent_to_its_own_estimator(wrapper, scored):
    with pytest.raises(InputError, match=r"use evenhand\.FairRegressor"):
        wrapper(LinearRegression(), require=FOUR_FIFTHS).fit(**given(scored))
