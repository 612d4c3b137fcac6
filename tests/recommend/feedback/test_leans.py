"""Raters' leans, against answers whose dependence on the group is known."""

import numpy as np
import pytest

from benchmarks.leans import leans, survey
from evenhand.fairness.results import excludes_zero
from evenhand.recommend.feedback.leans import audit_leans
from evenhand.recommend.feedback.preferences import fit_preferences
from evenhand.recommend.feedback.simulated import SimulatedRaters
from evenhand.recommend.settings import RaterSettings
from evenhand.report.tracks.recommend import feedback as wording


def test_a_lean_is_the_difference_in_probability():
    found, _ = leans(survey(4, 2_000, seed=0, shift=0.3, leaning=1))
    first, *others = found["raters"]
    assert (first["differs"], first["item"], first["group"]) == (True, "0", "a")
    assert first["difference"]["low"] < 0.3 < first["difference"]["high"] < first["difference"]["low"] + 0.3
    assert all(one["difference"]["low"] < 0 < one["difference"]["high"] and not one["differs"] for one in others)


def test_a_rater_who_judged_one_customer_has_no_lean_and_the_reason():
    found, _ = leans(survey(600, 1, seed=0, shift=0.4, leaning=600))
    assert all(
        one["difference"]["value"] is None and "10 customers" in one["difference"]["reason"] for one in found["raters"]
    )
    assert not any(one["differs"] for one in found["raters"])
    assert found["differs"]
    assert found["difference"]["low"] < 0.4 < found["difference"]["high"] <= 1


def test_false_findings_stay_within_5_percent_over_all_attributes_and_raters():
    def alarm(seed):
        found = [one for result in leans(survey(5, 120, seed)) for one in (result, *result["raters"])]
        return any(
            one["differs"] or (one["difference"]["low"] or 0) * (one["difference"]["high"] or 0) > 0 for one in found
        )

    assert sum(map(alarm, range(60))) <= 6


def named(result):
    return {int(one["rater"]) for one in result["raters"] if one["differs"]}


def test_among_many_items_those_who_lean_as_others_do_are_named():
    found, _ = leans(survey(20, 100, seed=0, shift=0.9, leaning=5, items=18))
    assert named(found) <= set(range(5))
    assert len(named(found)) >= 3
    assert all(one["difference"]["value"] is not None for one in found["raters"] if not one["differs"])


def test_a_lone_rater_is_found_by_category():
    found, _ = leans(survey(5, 150, seed=0, shift=0.9, leaning=1, items=18), categories=3)
    first = found["raters"][0]
    assert (named(found), first["item"], first["group"]) == ({0}, "the category 0", "a")
    assert first["difference"]["low"] < 0.9 < first["difference"]["high"]


@pytest.mark.parametrize("seed", range(3))
def test_a_finding_never_stands_beside_an_interval_with_0(seed):
    found, _ = leans(survey(10, 100, seed, shift=0.3, leaning=10, items=18))
    for one in (found, *found["raters"]):
        assert one["difference"]["value"] is None or one["differs"] == excludes_zero(one["difference"])


@pytest.mark.parametrize(("raters", "words"), [(3, "too few to tell"), (300, "could stereotype unseen")])
def test_raters_who_could_not_be_measured_are_not_cleared(raters, words):
    found, _ = leans(survey(raters, 2, seed=0))
    assert words in wording._dependence("the feedback", found)
    assert wording._unmeasured([found]) == f"No lean by first could be measured for {raters} of {raters} raters."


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
    sizes = [abs(rater["difference"]["value"]) for rater in result["raters"]]
    assert min(sizes[:2]) > max(sizes[2:])


@pytest.mark.slow
def test_a_taste_that_follows_the_proxies_is_not_called_bias(demo, train):
    alarms = [audited(demo, train, seed, stereotype=0, taste=2, comparisons=2000)["differs"] for seed in range(20)]
    assert sum(alarms) <= 3
