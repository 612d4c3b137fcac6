import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from evenhand.simulate.environments.attention import censored_rates, greedy_sites
from evenhand.simulate.environments.lending import Lending, approval_chances
from tests.helpers import simulated

pytestmark = pytest.mark.slow

SEEDS = st.integers(0, 2**32 - 1)


def means(results, metric):
    return [agent["metrics"][metric]["mean"] for agent in results.values()]


@given(SEEDS)
def test_equal_opportunity_finds_the_linear_programmes_optimum(seed):
    rng, bank = np.random.default_rng(seed), Lending(group_shares=[0.3, 0.7])
    shares = rng.dirichlet(np.ones(7), 2) * np.maximum(rng.random((2, 7)) > 0.3, np.eye(7)[3])
    shares /= shares.sum(axis=1, keepdims=True)
    good = shares * bank.repay / (shares @ bank.repay)[:, None]
    gains = shares * (2 * bank.repay - 1) * [[0.3], [0.7]]
    best = optimize.linprog(-gains.ravel(), A_eq=[np.r_[good[0], -good[1]]], b_eq=[0], bounds=(0, 1))
    chances = approval_chances(bank, shares[None])[0]
    assert (chances * gains).sum() == pytest.approx(-best.fun, abs=1e-9)
    assert np.ptp((chances * good).sum(axis=1)) < 1e-9


@pytest.mark.parametrize("name", ["lending", "lending_rotated"])
def test_the_classifier_learns_from_approved_loans_to_near_the_best_profit(name):
    environment = {"name": name, "interest": 1} | ({"shift": 0} if name == "lending" else {})
    best, learned, blind = means(
        simulated(environment, "max_profit", "classifier", {"name": "classifier", "burn_in": 2000}, runs=50), "profit"
    )
    assert blind + 0.6 * (best - blind) < learned
    assert learned < best


@pytest.mark.parametrize("rate", [0.5, 2, 5])
def test_censored_rates_maximise_the_likelihood(rate):
    rng = np.random.default_rng(0)
    sent = rng.integers(0, 6, 100)
    found = np.minimum(rng.poisson(rate, 100), sent)

    def loss(rate):
        return -np.where(found < sent, stats.poisson.logpmf(found, rate), stats.poisson.logsf(sent - 1, rate)).sum()

    best = optimize.minimize_scalar(loss, bounds=(0.01, 30)).x
    assert censored_rates(found[:, None], sent[:, None], 30)[0] == pytest.approx(best, rel=2e-3)


@given(SEEDS, st.sampled_from([None, 0.1, 0.25, 0.5]))
def test_greedy_allocation_matches_brute_force(seed, alpha):
    rates = np.random.default_rng(seed).uniform(0.3, 9, 3)
    found = [[stats.poisson.sf(np.arange(units), rate).sum() for units in range(7)] for rate in rates]

    def value(units):
        own = np.array([found[site][count] for site, count in enumerate(units)])
        return own.sum() if alpha is None or np.ptp(own / rates) <= alpha else 0

    best = max(value(units) for units in itertools.product(range(7), repeat=3) if sum(units) == 6)
    assert value(np.bincount(greedy_sites(rates[None], 6, alpha)[0], minlength=3)) == pytest.approx(best)


def test_estimating_allocators_beat_the_uniform_one():
    uniform, *others = means(
        simulated("attention", "uniform", "proportional", "greedy", steps=300, runs=40), "discovered"
    )
    assert min(others) > uniform + 30


def test_the_robust_threshold_undoes_gaming():
    (honest,) = means(simulated({"name": "admission", "gaming": False}, "naive", runs=50), "accuracy")
    results = simulated({"name": "admission", "gaming_limit": 0.1}, "naive", "robust", runs=50)
    naive, robust = means(results, "accuracy")
    assert (robust, naive < honest - 0.1) == (pytest.approx(honest, abs=0.01), True)
    assert results["robust"]["difference"]["burden"]["low"][1] > 0


def test_targeted_treatment_beats_chance():
    random, *targeted = means(simulated("epidemic", "random", "centrality", "infected_neighbours"), "sick_days")
    assert max(targeted) < 0.9 * random
    cured = simulated({"name": "epidemic", "treatment": "cure", "treatments": 2}, "random_infected")
    assert means(cured, "sick_days") == [0]


@pytest.mark.parametrize(("risk", "metric"), [("mean", "harm"), ("cvar", "worst_tenth_harm")])
def test_policy_gradient_keeps_its_harm_limit_and_beats_random(risk, metric):
    agent = {"name": "policy_gradient", "risk": risk, "limit": 0.3}
    results = simulated({"name": "preferences", "group_shares": [1]}, "greedy", "random", agent, steps=20, runs=50)
    (greedy,), _, (learned,) = means(results, metric)
    assert learned < 0.32 < greedy
    assert means(results, "rating")[2][0] > means(results, "rating")[1][0] + 0.5
