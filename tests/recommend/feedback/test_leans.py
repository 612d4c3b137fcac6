"""Raters' leans, against answers whose dependence on the group is known."""

import numpy as np
import pytest

from benchmarks.leans import leans, survey
from evenhand.recommend.feedback.leans import audit_leans
from evenhand.recommend.feedback.preferences import fit_preferences
from evenhand.recommend.feedback.simulated import SimulatedRaters
from evenhand.recommend.settings import RaterSettings


def test_a_lean_is_the_difference_in_probability():
    found, _ = leans(survey(4, 2_000, seed=0, shift=0.3, leaning=1))
    first, *others = found["raters"]
    assert (first["differs"], first["item"], first["group"]) == (True, "0", "a")
    assert first["lean"]["low"] < 0.3 < first["lean"]["high"] < first["lean"]["low"] + 0.3
    assert all(one["lean"]["low"] < 0 < one["lean"]["high"] and not one["differs"] for one in others)


def test_a_rater_who_judged_one_customer_has_no_lean_and_the_reason():
    found, _ = leans(survey(600, 1, seed=0, shift=0.4, leaning=600))
    assert all(one["lean"]["value"] is None and "10 customers" in one["lean"]["reason"] for one in found["raters"])
    assert not any(one["differs"] for one in found["raters"])
    assert found["differs"]
    assert found["lean"]["low"] < 0.4 < found["lean"]["high"] <= 1


def test_false_findings_stay_within_5_percent_over_all_attributes_and_raters():
    def alarm(seed):
        found = [one for result in leans(survey(5, 120, seed)) for one in (result, *result["raters"])]
        return any(one["differs"] or (one["lean"]["low"] or 0) * (one["lean"]["high"] or 0) > 0 for one in found)

    assert sum(map(alarm, range(60))) <= 6


def audited(demo, train, seed, **raters):
    dataset = demo[0].part("train")
    simulated = SimulatedRaters(train, train.rewards, np.arange(2), RaterSettings(**raters), seed)
    comparisons = simulated.compare(np.arange(len(dataset)))
    held_out = fit_preferences(train, dataset.units, comparisons, seed, group_term=False).held_out
    return audit_leans(train, dataset.sensitive, dataset.units, comparisons, held_out, dataset.about["actions"])[0]


@pytest.mark.slow
def test_the_stereotyped_raters_are_found(demo, train):
    result = audited(demo, train, 0, biased_share=0.25, stereotype=1.0)
    assert result["differs"]
    assert [rater["differs"] for rater in result["raters"]] == [True] * 2 + [False] * 6
    sizes = [abs(rater["lean"]["value"]) for rater in result["raters"]]
    assert min(sizes[:2]) > max(sizes[2:])


@pytest.mark.slow
def test_a_taste_that_follows_the_proxies_is_not_called_bias(demo, train):
    alarms = [audited(demo, train, seed, stereotype=0, taste=2, comparisons=2000)["differs"] for seed in range(20)]
    assert sum(alarms) <= 3
