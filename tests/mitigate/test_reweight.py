"""The search's shortcuts against the slow, certain way."""

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from evenhand import audit
from evenhand.data.columns.attributes import intersect
from evenhand.mitigate.classification.loss import LogLoss
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.classification.trade_off import TradeOff
from evenhand.mitigate.estimators import _resample, fit_weighted
from evenhand.mitigate.problem import Ridge
from evenhand.mitigate.reweight.agent import climb
from evenhand.mitigate.reweight.fitter import RefitScorer
from evenhand.mitigate.reweight.newton import NewtonScorer
from evenhand.mitigate.reweight.weights import Actions
from evenhand.mitigate.rows import Rows, hard_membership
from tests.helpers import gap_of, parity_of


@pytest.fixture(scope="module")
def rows(loans):
    _, X, y, sensitive = loans
    slices, names = intersect(sensitive)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    return Rows(X, (y == "yes").to_numpy(), hard_membership(slices, len(names)), weight, np.arange(len(y)), names)


@pytest.mark.parametrize(("strength", "intercept"), [(1.0, True), (0.01, True), (1.0, False)])
def test_a_newton_step_lands_by_the_real_fit(rows, strength, intercept):
    centre = np.array([0.7, 1.2, -0.3, 2.0, 1.3, 0.8, 1.0, 1.1])
    candidate = centre * np.random.default_rng(0).uniform(0.8, 1.2, 8)
    scorer = NewtonScorer(rows.features, LogLoss(), rows, Ridge(strength, intercept))
    scorer.recentre(centre)
    real = fit_weighted(
        LogisticRegression(C=strength, fit_intercept=intercept, tol=1e-8), LogLoss(), rows, candidate, 0
    )
    wanted = real.decision_function(rows.features)
    errors = [np.abs(found - wanted).mean() for found in scorer.scores(np.array([candidate, centre]))]
    assert errors[0] < 0.01
    assert errors[0] < 0.1 * errors[1]


def test_the_judge_agrees_with_the_audit(rows):
    logits = LogisticRegression().fit(rows.features, rows.outcome).decision_function(rows.features)
    report = audit(
        rows.outcome, y_score=special.expit(logits), sensitive_features={"s": rows.slice}, sample_weight=rows.weight
    )
    parity = parity_of(report, "s")
    wanted = {
        ("bpsn_auc", "range"): gap_of(report, "bpsn_auc", "s")["range"]["value"],
        ("bnsp_auc", "std"): gap_of(report, "bnsp_auc", "s")["std"],
        ("subgroup_auc", "var"): gap_of(report, "auc", "s")["var"],
        ("composite", "range"): 1 - parity["composite"]["value"],
        ("worst_auc", "range"): 1 - min(entry["metrics"]["auc"]["value"] for entry in report["slices"]),
        ("worst_accuracy", "range"): 1 - min(entry["metrics"]["accuracy"]["value"] for entry in report["slices"]),
    }
    for name in ("demographic_parity", "equal_opportunity", "equalised_odds"):
        wanted[name, "range"] = parity[name]["difference"]["value"]
    for key, gap in wanted.items():
        objective = ClassifierObjective(*key)
        performance = report["overall"][objective.performance_name]["value"]
        assert TradeOff(objective, rows, as_reward=False)(logits[None])[0] == pytest.approx(
            [performance, gap], abs=2e-4
        )


def test_kamiran_calders_weights_equalise_base_rates(rows):
    actions = Actions(LogLoss().cells(rows).sizes().weight, signed=False)
    totals = LogLoss().cells(rows).sizes().weight * actions.weights(actions.kamiran_calders()).reshape(-1, 2)
    assert totals[:, 1] / totals.sum(axis=1) == pytest.approx(np.average(rows.outcome, weights=rows.weight))


def test_a_model_that_memorises_is_scored_on_rows_it_never_saw(rows):
    logits = RefitScorer(DecisionTreeClassifier(random_state=0), rows, ClassifierObjective(), 0, None).scores(
        np.ones((1, 8))
    )[0]
    assert 0.6 < np.mean((logits > 0) == rows.outcome) < 0.8


def test_resampling_follows_the_weights():
    weight = np.random.default_rng(0).uniform(0, 3, 500)
    assert np.abs(np.bincount(_resample(weight, 1), minlength=500) - weight / weight.mean()).max() < 1


def test_the_agent_follows_a_narrow_ridge():
    def environment(actions):
        reward = -5 * np.abs(actions[:, 0] - actions[:, 1]) - np.abs(actions[:, :2].sum(axis=1) - 3)
        return np.column_stack([reward] * 3)

    best, _ = climb(environment, np.zeros(6), np.eye(6), np.random.default_rng(0), episodes=40, candidates=24)
    assert best[:2] == pytest.approx([1.5, 1.5], abs=0.05)
