"""Seeded simulations with known truth. benchmarks/ runs more of them, for longer."""

import numpy as np
import pytest

from benchmarks.at_the_bound import KINDS, wrong_verdicts
from benchmarks.known_truths import SETTINGS
from benchmarks.simulation import Scores, rate_trials, verdict_shares
from benchmarks.two_models import auc_changes, courses, range_change_results, rate_changes

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("rates", "sizes"),
    [
        ([0.4] * 2, [20] * 2),
        ([0.4] * 8, [200] * 8),
        ([0.02] * 50, np.geomspace(20, 5000, 50).round()),
        ([0.02, 0.17], [5000, 20]),
        ([0.4, 0.55], [5000, 5000]),
        (np.linspace(0.02, 0.17, 8), [200] * 8),
    ],
)
def test_gap_intervals_cover_the_truth(rates, sizes):
    found = rate_trials(np.array(rates), np.array(sizes, dtype=int), 1500)
    assert found[["slice", "range", "ratio", "variance"]].min() >= 0.93
    assert found[["wrong_pass", "wrong_fail"]].max() <= 0.05


def test_the_bootstrap_misses_equal_groups_where_we_do_not():
    found = rate_trials(np.full(8, 0.4), np.full(8, 200), 300, resamples=100)
    assert found["bootstrap"] < 0.05
    assert found["range"] >= 0.93


@pytest.mark.parametrize(
    "scenario",
    [
        Scores(4, 300, base_rate=0.05, shift=0.5),
        Scores(2, 200, shift=0.5, repeats=5),
        Scores(2, 300, shift=0.3, paired=True),
    ],
    ids=["rare positives", "clustered", "paired"],
)
def test_whole_audits_cover_the_truth(scenario):
    assert scenario.trials(300).min() >= 0.93


def test_verdicts_decide():
    assert verdict_shares([0.5, 0.5], 5000, "selection_rate=0.05", 100)["pass"] >= 0.9
    assert verdict_shares([0.575, 0.425], 1000, "selection_rate=0.05", 100)["fail"] >= 0.9


def test_a_gap_at_the_tolerance_is_seldom_decided():
    shares = verdict_shares([0.5, 0.45], 3000, "selection_rate=0.05", 300)
    assert max(shares["pass"], shares["fail"]) <= 0.05


@pytest.mark.parametrize("kind", KINDS)
def test_wrong_passes_stay_rare_when_one_pair_of_many_is_at_the_bound(kind):
    """Only that pair is in doubt, so a pass is wrong 2.5% of the time. Much less would mean that rows are wasted."""
    rates, sizes = np.array([0.4, *[0.47] * 6, 0.55]), np.array([500, *[50_000] * 6, 500])
    found = wrong_verdicts(KINDS[kind], rates, sizes, 2000)
    assert 0.01 <= found["pass"] <= 0.04
    assert found["fail"] <= 0.04


@pytest.mark.parametrize("course", courses(2))
@pytest.mark.parametrize(("slices", "shared"), [(2, 0.3), (8, 0.95)])
def test_the_change_in_a_range_is_covered(course, slices, shared):
    before, after = (0.4 + 0.15 * standing for standing in courses(slices)[course])
    found = range_change_results(rate_changes(before, after, np.full(slices, 3000), shared, 1500))
    assert found.coverage["rate"] >= 0.93


def test_the_change_in_a_range_of_aucs_is_covered():
    assert range_change_results(auc_changes(*courses(4)["gap closed"], 200, 0.95, 300)).coverage.min() >= 0.93


@pytest.mark.parametrize(
    "name",
    [
        "mean, σ 1, 30 and 30",
        "RMSE, σ 1, 30 and 30",
        "adjusted, σ 1, 30 and 500",
        "pooled, 4 strata of 15",
        "top 5, 300 lists from 60 people",
        "F1, 30 and 30",
    ],
)
def test_numbers_lists_and_functions_cover_the_truth(name):
    found = SETTINGS[name].rates(200, truth_rows=400_000)
    assert found.coverage >= 0.93
    assert max(found.wrong_pass, found.wrong_fail) <= 0.05
