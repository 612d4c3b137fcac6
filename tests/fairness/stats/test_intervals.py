"""Interval formulas against published values, scipy and direct computation."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evenhand.fairness.metrics.aucs import PRIOR_RATIO, Ranking, RankingByPerson
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.multiplicity import all_pairs_z, holm
from evenhand.fairness.stats.proportions import Proportions, estimate
from tests.helpers import audit_frame, people, selections, slice_of


def test_a_rate_gets_wilsons_interval():
    found = slice_of(audit_frame(selections(a=(81, 263), b=(5, 9)), ["group"]), group="a")["metrics"]
    plain, corrected = (stats.binomtest(81, 263).proportion_ci(method=one) for one in ("wilson", "wilsoncc"))
    assert corrected.low < found["selection_rate"]["low"] < plain.low
    assert plain.high < found["selection_rate"]["high"] < corrected.high


@pytest.mark.parametrize("size", [5, 19, 20, 30, 50, 200, 1000])
def test_a_rates_exact_coverage_is_at_least_93_percent(size):
    events, rates = np.arange(size + 1)[:, None], np.linspace(0.002, 0.5, 250)
    low, high = Proportions(events / size, np.full(events.shape, size)).limits(0.05)
    assert (stats.binom.pmf(events, size, rates) * ((low <= rates) & (rates <= high))).sum(axis=0).min() >= 0.93


@pytest.mark.parametrize(("slices", "alpha"), [(2, 0.05), (8, 0.05), (50, 0.01), (500, 0.05)])
def test_the_critical_value_is_tukeys(slices, alpha):
    tukey = stats.studentized_range.ppf(1 - alpha, slices, np.inf)
    assert all_pairs_z(slices, alpha) == pytest.approx(tukey / 2**0.5, abs=1e-5)


@dataclass(frozen=True)
class WithLimits(Estimates):
    low: np.ndarray
    high: np.ndarray

    def tail_limits(self, z):
        return self.low, self.high


def test_a_difference_matches_newcombes_worked_example():
    rates = Proportions(np.array([56 / 70, 48 / 80]), np.array([70, 80]))
    wilson = np.array([stats.binomtest(*one).proportion_ci(method="wilson") for one in ((56, 70), (48, 80))])
    floors = WithLimits(rates.value, rates.size, *wilson.T).difference_floors(1.96)
    assert (floors[0, 1], -floors[1, 0]) == pytest.approx((0.0524, 0.3339), abs=5e-5)


def test_a_ratios_limit_is_where_the_matching_difference_reaches_zero():
    rates = Proportions(np.array([0.3, 0.5]), np.array([60, 90]))
    low, high = rates.limits(0.05)
    scale = np.array([1, WithLimits(rates.value, rates.size, low, high).ratio_floors(1.96)[0, 1]])
    scaled = WithLimits(rates.value * scale, rates.size, low * scale, high * scale)
    assert scaled.difference_floors(1.96)[0, 1] == pytest.approx(0, abs=1e-12)


@given(st.integers(30, 200), st.integers(0, 10**6), st.booleans(), st.booleans())
def test_both_routes_to_delongs_variance_agree(rows, seed, ties, weighted):
    frame = people(rows, seed, ties).sort_values("y_score")
    score, label = frame.y_score.to_numpy(), frame.y_true.to_numpy() == 1
    weight = np.random.default_rng(seed).uniform(0.2, 3, rows) if weighted else np.ones(rows)
    members = np.flatnonzero(frame.sex == "F")
    fast = Ranking(score, label, weight if weighted else None).measure(members)
    for name, slow in RankingByPerson(score, label, weight, None).measure(members).items():
        assert fast[name][:2] == pytest.approx(slow[:2], rel=1e-7, nan_ok=True)


@given(st.integers(8, 80), st.integers(0, 10**6), st.booleans(), st.integers(1, 60))
def test_each_persons_influence_is_what_all_pairs_of_rows_give(rows, seed, ties, persons):
    frame, rng = people(rows, seed, ties), np.random.default_rng(seed)
    score, label, member = frame.y_score.to_numpy(), frame.y_true.to_numpy() == 1, frame.sex.to_numpy() == "F"
    weight, person = rng.choice([0, 0.5, 1, 3], rows), rng.integers(persons, size=rows)
    ranking = RankingByPerson(score, label, weight, person)
    estimates, influences = ranking.measure(np.flatnonzero(member)), ranking.influences(np.flatnonzero(member))
    wins = (score[:, None] > score) + 0.5 * (score[:, None] == score)
    for name, included in {"auc": member, "bpsn_auc": member != label, "bnsp_auc": member == label}.items():
        positive, negative = weight * (included & label), weight * (included & ~label)
        if not (positive.any() and negative.any()):
            assert estimates[name].reason
            continue
        positive, negative = positive / positive.sum(), negative / negative.sum()
        auc = positive @ wins @ negative
        influence = np.bincount(person, positive * (wins @ negative - auc) + negative * (positive @ wins - auc))
        inverse_size = sum((np.bincount(person, side) ** 2).sum() for side in (positive, negative))
        wanted = estimate(auc, influence @ influence, 1 / inverse_size, PRIOR_RATIO)
        assert estimates[name][:2] == pytest.approx(wanted[:2])
        found = influences[name][abs(influences[name]) > 1e-12]
        assert np.sort(found) == pytest.approx(np.sort(influence[abs(influence) > 1e-12]))


def test_auc_width_is_delongs_in_a_large_sample():
    frame = people(4000, ties=True)
    positives, negatives = (frame.y_score[frame.y_true == kind].to_numpy() for kind in (1, 0))
    wins = (positives[:, None] > negatives) + 0.5 * (positives[:, None] == negatives)
    variance = wins.mean(axis=1).var(ddof=1) / len(positives) + wins.mean(axis=0).var(ddof=1) / len(negatives)
    auc = audit_frame(frame)["overall"]["auc"]
    assert auc["high"] - auc["low"] == pytest.approx(2 * 1.96 * variance**0.5, rel=0.02)


@pytest.mark.parametrize("metric", ["accuracy", "auc"])
def test_copies_of_a_person_add_no_certainty(metric):
    frame = people()
    copies = frame.loc[frame.index.repeat(5)]
    once, clustered = audit_frame(frame), audit_frame(copies, person=copies.index)
    assert clustered["overall"][metric] == pytest.approx(once["overall"][metric])
    assert audit_frame(copies)["overall"][metric]["low"] > once["overall"][metric]["low"] + 0.01


def test_the_scale_of_weights_adds_no_certainty():
    frame = people()
    weighted = audit_frame(frame, sample_weight=np.full(len(frame), 1000.0))
    for name, found in audit_frame(frame)["overall"].items():
        assert weighted["overall"][name] == pytest.approx(found)


def test_reference_tests_are_fishers_with_holms_adjustment():
    report = audit_frame(selections(a=(30, 50), b=(12, 40), c=(20, 38)), ["group"], reference={"Group": "A"})
    b, c = (slice_of(report, group=name)["against_reference"]["selection_rate"] for name in "bc")
    assert b["p_value"] == pytest.approx(stats.fisher_exact([[12, 28], [30, 20]]).pvalue)
    assert b["p_holm"] == pytest.approx(2 * b["p_value"])
    assert (b["difference"]["value"], b["ratio"]["value"]) == pytest.approx((-0.3, 0.5))
    assert (b["significant"], c["significant"]) == (True, False)
    assert "from the reference, group a, in selection rate: group b." in " ".join(str(report).split())
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_large_counts_get_the_score_test():
    report = audit_frame(selections(a=(3000, 6000), b=(2400, 5000)), ["group"], reference={"group": "a"})
    peer = stats.chi2_contingency([[3000, 3000], [2400, 2600]], correction=False).pvalue
    assert slice_of(report, group="b")["against_reference"]["selection_rate"]["p_value"] == pytest.approx(peer)
