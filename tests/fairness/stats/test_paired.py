"""Paired intervals against scipy, statsmodels and simulated truths."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats

from benchmarks.matched import COVERED, JUDGED, World, by_case, coverage_of, true_levels, wrong_verdicts
from tests.helpers import audit_frame, gap_of

Z = stats.norm.isf(0.025)


def drawn(world, seed=0):
    people, values = world.draw(np.random.default_rng(seed))
    return world.estimates(people, values), people, values


@pytest.mark.parametrize("cases", [20, 65, 2000])
def test_a_gap_holds_the_paired_t_interval_and_is_little_wider(cases):
    widths = []
    for seed in range(20):
        estimates, people, values = drawn(World(cases), seed)
        low, high = stats.ttest_rel(*by_case(people, values).T).confidence_interval()
        floors = estimates.difference_floors(Z)
        assert floors[0, 1] <= low < high <= -floors[1, 0]
        widths.append((-floors[1, 0] - floors[0, 1]) / (high - low))
    assert np.mean(widths) < 1.2


def test_a_ratio_is_fiellers():
    estimates, people, values = drawn(World(5000, noise=0.5))
    own, other = by_case(people, values).T
    limit = optimize.brentq(lambda ratio: stats.ttest_rel(own, ratio * other).statistic - Z, 0.5, 1.5)
    reach = own.mean() / other.mean() - limit
    assert estimates.ratio_floors(Z)[0, 1] == pytest.approx(limit, abs=0.03 * reach)


def test_the_test_is_the_paired_t_test_in_a_large_sample():
    estimates, people, values = drawn(World(5000, behind=0.005))
    expected = stats.ttest_rel(*by_case(people, values).T).pvalue
    assert np.log(estimates.test_pair()["p_value"]) == pytest.approx(np.log(expected), rel=0.05)


@pytest.mark.parametrize("alpha", [0.05, 0.001])
@pytest.mark.parametrize("cases", [20, 300])
def test_without_a_flip_the_gap_may_be_as_wide_as_the_exact_bound_on_flips(cases, alpha):
    estimates, *_ = drawn(World(cases, "decision", behind=0.0, noise=0.0))
    exact = stats.binomtest(0, cases).proportion_ci(1 - alpha).high
    assert exact <= -estimates.difference_floors(stats.norm.isf(alpha / 2))[0, 1] < 2.5 * exact


def test_the_names_part_is_that_of_two_way_clustering():
    world = World(3000, names=150, name_effect=0.3)
    estimates, people, values = drawn(world)
    rows = pd.DataFrame({"y": values, "group": people.attributes["group"].codes, "case": people.case})
    groups = np.column_stack([people.case, people.name.codes])
    fit = smf.ols("y ~ group", rows).fit(cov_type="cluster", cov_kwds={"groups": groups})
    floors = estimates.difference_floors(Z)
    assert (-floors[0, 1] - floors[1, 0]) / 2 == pytest.approx(Z * fit.bse["group"], rel=0.15)


def test_people_who_are_partly_shared_get_the_clustered_interval():
    rng = np.random.default_rng(0)
    person = rng.integers(0, 1500, 9000)
    rows = pd.DataFrame({"site": rng.choice(["a", "b"], 9000), "y_true": rng.normal(0, 1, 1500)[person]})
    rows["y_true"] += rng.normal(0.3 * (rows.site == "b"), 0.3)
    found = gap_of(audit_frame(rows, ["site"], task="regression", person=person), "mean_outcome", "site")["range"]
    expected = smf.ols("y_true ~ site", rows).fit(cov_type="cluster", cov_kwds={"groups": person}).conf_int().iloc[1]
    assert [found["low"], found["high"]] == pytest.approx(list(expected), abs=0.002)


@pytest.mark.parametrize("seed", range(25))
def test_any_intervals_nest_hold_their_values_and_ignore_the_order_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    outcome = str(rng.choice(["score", "decision", "winner"]))
    sizes = {"groups": int(rng.integers(2, 6)), "names": int(rng.choice([0, 1, 4])), "lost": rng.choice([0, 0.7])}
    world = World(int(rng.integers(5, 80)), outcome, noise=rng.choice([0, 0.5]), name_effect=0.2, **sizes)
    estimates, people, values = drawn(world, seed)
    order = rng.permutation(len(values))
    shuffled, levels = world.estimates(people.take(order), values[order]), estimates.levels
    for floors in ("difference_floors", "ratio_floors"):
        usual, far = (getattr(estimates, floors)(z) for z in (Z, 3.3))
        assert (far <= usual + 1e-9).all()
        assert usual == pytest.approx(getattr(shuffled, floors)(Z), abs=1e-6)
    assert (estimates.difference_floors(Z) <= levels - levels.T + 1e-9).all()
    assert (estimates.ratio_floors(Z) * levels.T <= levels + 1e-6).all()


def test_the_simulations_truth_is_the_normal_distributions():
    assert true_levels(World(0, "decision", noise=0.5)) == pytest.approx(
        [stats.norm.cdf(-0.2 / 1.25**0.5), 0.5], abs=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["exponential gaps, 65", "3% flip one way, 65", "22% flip both ways, 65"])
def test_intervals_cover(name):
    assert coverage_of(COVERED[name], 800, seed=2)[["gap", "ratio"]].min() > 0.935


@pytest.mark.slow
@pytest.mark.parametrize("name", ["scores, 200 cases, 5 names", "decisions, 500 cases, 10 names"])
def test_names_cause_few_wrong_verdicts(name):
    wrong = wrong_verdicts(JUDGED[name], 500, seed=2)
    assert wrong.drop("cases only").max() < 0.055 < wrong["cases only"]
