"""The agent and the selection know no task: they solve problems that are not classification, or have no hard groups."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from evenhand import InputError
from evenhand.mitigate.classification.loss import LogLoss
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.estimators import fit_weighted
from evenhand.mitigate.problem import Loss, Objective, Problem, Ridge
from evenhand.mitigate.reweight.fitter import Fitter
from evenhand.mitigate.reweight.newton import NewtonScorer
from evenhand.mitigate.rows import Rows, hard_membership
from evenhand.mitigate.search import search
from evenhand.mitigate.settings import ReweighSettings

# Pay, so that nothing can lean on scores being of the size of log-odds.
PREMIUM, NOISE = 8000.0, 6000.0
VARIANCE = PREMIUM**2 / 4 + NOISE**2


@dataclass(frozen=True)
class SquaredLoss(Loss):
    edges: tuple[float, ...] = (38_000.0, 44_000.0, 50_000.0)
    bands = ("lowest", "low", "high", "highest")
    unit = VARIANCE**0.5

    def band_of(self, outcome):
        return np.digitize(outcome, self.edges)

    def scores(self, model, features):
        return model.predict(features)

    def mean(self, scores):
        return scores

    def curvature(self, mean, weight):
        return weight

    def ridge_of(self, estimator):
        return Ridge(np.inf) if type(estimator) is LinearRegression else None


class EqualMeans(Objective):
    """R², against the range of the slices' mean predictions in standard deviations of the outcome."""

    loss, name, performance_title = SquaredLoss(), "equal_means", "R²"

    def decide(self, scores, weight):
        return scores

    def trade_off(self, rows, *, as_reward, counted=None, sizes=None):
        return partial(self._figures, rows)

    def _figures(self, rows, scores):
        cells = self.loss.cells(rows)
        means = (scores @ cells.matrix).reshape(-1, *cells.shape).sum(axis=2) / cells.sizes().weight.sum(axis=1)
        r2 = 1 - np.mean((scores - rows.outcome) ** 2, axis=1) / rows.outcome.var()
        return np.column_stack([r2, np.ptp(means, axis=1) / rows.outcome.std()])

    def performance_without_a_model(self, totals):
        return 0.0


def pay(sureness=1.0, count=4000, seed=0):
    """One feature, of 0 or 1, earns the premium. Those who have it are in the second slice with this probability."""
    feature = np.arange(count) % 2
    noise = np.random.default_rng(seed).normal(size=count)
    for half in (noise[::2], noise[1::2]):
        half[:] = (half - half.mean()) / half.std()
    second = np.where(feature, sureness, 1 - sureness)
    membership = sparse.csr_array(np.column_stack([1 - second, second]))
    outcome = 40_000 + PREMIUM * feature + NOISE * noise
    return Rows(feature[:, None] * 1.0, outcome, membership, np.ones(count), np.arange(count), ["a", "b"])


def solved(estimator, objective, rows, held_out=None, **settings):
    problem = Problem(Fitter(estimator, rows, objective, 0), ReweighSettings(max_loss=None, **settings), favourable=1)
    return search(replace(problem, allow_harm=True), held_out)


def premium_of(model):
    return np.diff(model.predict([[0.0], [1.0]])).item()


@pytest.mark.parametrize("sureness", [1.0, 0.8])
@pytest.mark.parametrize("fairness_weight", [0.25, 0.4])
@pytest.mark.parametrize(
    ("estimator", "phase"),
    [
        (LinearRegression(), "linear"),
        (DecisionTreeRegressor(), "linear stand-in"),
        (make_pipeline(StandardScaler(), LinearRegression()), "linear stand-in"),
    ],
    ids=["linear", "tree", "pipeline"],
)
def test_the_agent_finds_the_best_trade_for_a_squared_loss(estimator, phase, fairness_weight, sureness):
    # With a premium of b, R² falls by (PREMIUM - b)² / (4 VARIANCE), and the gap is (2 sureness - 1) b / √VARIANCE.
    best = PREMIUM - 2 * fairness_weight * (2 * sureness - 1) * VARIANCE**0.5
    found = solved(estimator, EqualMeans(), pay(sureness), fairness_weight=fairness_weight, refit_episodes=1)
    assert (found.delivered, found.choice.chosen.method) == ("reweighted", "policy gradient")
    assert found.chosen.curve[0]["phase"] == phase
    assert premium_of(found.tried[0].proposal.model) == pytest.approx(PREMIUM)
    assert premium_of(found.chosen.model) == pytest.approx(best, abs=0.04 * PREMIUM)
    assert "equal means" in found.choice.message
    assert "R²" in found.choice.message


@pytest.mark.parametrize("sureness", [1.0, 0.8])
def test_the_selection_takes_the_best_regressor_within_a_tolerance(sureness):
    found = solved(LinearRegression(), EqualMeans(), pay(sureness), pay(sureness, seed=1), tolerance=0.4, episodes=25)
    largest = 0.4 * VARIANCE**0.5 / (2 * sureness - 1)
    assert 0.9 * largest < premium_of(found.chosen.model) <= largest
    assert {one["fate"] for one in found.records()} >= {"chosen", "misses", "performs_worse"}


def test_a_regressor_that_closes_the_gap_by_predicting_one_amount_is_not_delivered():
    found = solved(LinearRegression(), EqualMeans(), pay(), fairness_weight=5)
    assert (found.delivered, found.choice.outcome) == ("baseline", "collapsed")


@pytest.fixture(scope="module")
def estimated():
    """Rows with probabilities of two groups, and the same rows twice over: once in each group, weighted by those."""
    rng, count = np.random.default_rng(0), 3000
    features = rng.normal(size=(count, 2))
    second = special.expit(2 * features[:, 0])
    label = rng.random(count) < special.expit(features @ [1.2, 1.5])
    shares, rows = np.column_stack([1 - second, second]), np.arange(count)
    soft = Rows(features, label, sparse.csr_array(shares), np.ones(count), rows, ["a", "b"])
    twice = soft.take(rows.repeat(2))
    return soft, replace(twice, membership=hard_membership(np.tile([0, 1], count), 2), weight=shares.ravel())


def test_soft_membership_is_fitted_as_each_row_in_each_group_by_its_share(estimated):
    soft, twice = estimated
    weights = np.array([-0.4, 2.0, 1.5, 0.6])
    wanted = fit_weighted(LogisticRegression(tol=1e-10), LogLoss(), twice, weights, 0)
    found = fit_weighted(LogisticRegression(tol=1e-10), LogLoss(), soft, weights, 0)
    np.testing.assert_allclose(found.coef_, wanted.coef_, atol=1e-5)
    newton = NewtonScorer(soft.features, LogLoss(), soft, Ridge())
    newton.recentre(weights, 1e-4)
    np.testing.assert_allclose(newton.scores(weights[None])[0], wanted.decision_function(soft.features), atol=1e-3)


@pytest.mark.parametrize("gap", ["demographic_parity", "equalised_odds", "bpsn_auc"])
def test_soft_membership_is_measured_in_the_same_way(estimated, gap):
    soft, twice = estimated
    scores, objective = soft.features @ [1.2, 1.5], ClassifierObjective(gap)
    wanted = objective.trade_off(twice, as_reward=False)(scores.repeat(2)[None])
    assert wanted[0, 1] > 0.05
    np.testing.assert_allclose(objective.trade_off(soft, as_reward=False)(scores[None]), wanted, atol=1e-9)


def test_a_classifier_is_brought_within_a_tolerance_on_soft_membership(estimated):
    train, held_out = (estimated[0].take(np.arange(start, 3000, 2)) for start in (0, 1))
    problem = Problem(
        Fitter(LogisticRegression(), train, ClassifierObjective("demographic_parity"), 0),
        ReweighSettings(tolerance=0.1, max_loss=None, episodes=15),
        favourable=1,
    )
    found, shares = search(problem, held_out), held_out.membership.toarray()
    before, after = (
        np.ptp(model.predict(held_out.features) @ shares / shares.sum(axis=0))
        for model in (found.tried[0].proposal.model, found.chosen.model)
    )
    assert before > 0.25
    assert 0.05 < after <= 0.1
    (record,) = [one for one in found.records() if one["chosen"]]
    by_regression = np.ptp(np.linalg.lstsq(shares, found.chosen.model.predict(held_out.features), rcond=None)[0])
    assert [record["gap"], record["demographic_parity"]] == pytest.approx([after, by_regression], abs=1e-4)


def test_an_objective_that_needs_each_rows_group_refuses_probabilities(estimated):
    with pytest.raises(InputError, match="only probabilities"):
        solved(LogisticRegression(), ClassifierObjective(lambda label, score, slices: 0.0), estimated[0])
