"""Offsets for ranked lists, against a linear programme, scikit-learn's NDCG and known truths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import ndcg_score

from benchmarks.rankings import (
    arguments,
    attention,
    best_utility,
    catalogue,
    gains,
    ranks_by,
    ratio_of,
    repaired,
    vacancies,
)
from evenhand.fairness.predictions import Predictions
from evenhand.mitigate.ranking.lists import Lists, linked
from evenhand.mitigate.ranking.order import Shortlist, Sorter, draw_lots, keys_of
from evenhand.mitigate.ranking.quality import Comparison, Quality

FOUR = (0, 0.4, 0.9, 1.2)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=12), st.integers(0, 1000))
def test_lists_of_any_length_are_sorted_by_score_and_then_by_lot(lengths, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"list": rng.permutation(np.repeat(np.arange(len(lengths)), lengths))})
    rows = rows.assign(score=rng.choice([np.nan, -1e300, 0, 1, 1e300], len(rows)), lot=rng.random(len(rows)))
    expected = rows.sort_values(["score", "lot"], ascending=False).groupby("list").cumcount().sort_index()
    assert Sorter(rows.list.to_numpy(), rows.lot.to_numpy()).ahead(rows.score.to_numpy()).tolist() == expected.tolist()


@pytest.mark.parametrize("has_names", [True, False])
def test_lots_favour_no_place_in_the_file(has_names):
    query, item = np.divmod(np.arange(40_000), 10)
    keys = keys_of([str(number) for number in range(4000)])
    lots = draw_lots(query, keys[query], keys[item] * has_names, 0).reshape(4000, 10)
    assert np.bincount(lots.argmax(axis=1)) == pytest.approx([400] * 10, abs=70)


def test_lists_that_share_a_person_are_one_unit():
    unit = linked(np.array([5, 5, 6, 6, 7, 7, 9]), np.array([0, 1, 1, 2, 3, 4, 2]))
    assert pd.factorize(unit)[0].tolist() == [0, 0, 0, 0, 1, 1, 0]


def as_lists(rows, top_k):
    people = Predictions(
        {}, score=rows.y_score.to_numpy(), query=rows.list.to_numpy(), relevance=rows.y_true.to_numpy()
    )
    lot = np.random.default_rng(0).random(len(rows))
    return Lists(people, rows.y_score.to_numpy(), lot, Shortlist(top_k), sparse.csr_array((len(rows), 0)))


@pytest.mark.parametrize("step", [0, 1])
def test_ndcg_and_recall(step):
    rows = vacancies(60, (12, 12), step=step)
    lists = as_lists(rows, 4)
    quality, ahead = Quality(lists), lists.sorter.ahead(lists.score)
    relevance, score, place = (np.reshape(one, (60, 12))[quality.counted] for one in (rows.y_true, lists.score, ahead))
    assert quality.mean(quality.before.ndcg) == pytest.approx(ndcg_score(relevance, score, k=4))
    assert quality.mean(quality.at_random) == pytest.approx(ndcg_score(relevance, 0 * score, k=4))
    assert quality.ndcg(ahead) == pytest.approx(ndcg_score(relevance, -place, k=4))
    recall = ((relevance > 0) & (place < 4)).sum(axis=1) / (relevance > 0).sum(axis=1)
    assert quality.of(lists.places_of(ahead)).recall == pytest.approx(recall)


def test_receivers_who_fare_alike_are_seldom_flagged_and_intervals_cover():
    def compared(lists, seed):
        rows, rng = vacancies(lists, (12, 12), seed=seed), np.random.default_rng(seed + 1)
        own = as_lists(rows, 4)
        quality = Quality(own)
        after = quality.of(own.places_of(own.sorter.ahead(own.score + rng.normal(0, 1, len(rows)))))
        return Comparison(own, quality, after, own.query, 0.05), pd.Categorical(
            rng.choice(list("abc"), lists)[rows.list]
        )

    truth = compared(20_000, 999)[0].of()["ndcg"]["change"]["value"]
    runs = [compared(150, seed) for seed in range(100)]
    assert sum(any(one["lose_more"] for one in found.by_receiver(receiver)) for found, receiver in runs) <= 8
    changes = [found.of()["ndcg"]["change"] for found, _ in runs]
    assert sum(one["low"] <= truth <= one["high"] for one in changes) >= 90


@pytest.mark.parametrize(
    ("rows", "rule", "top_k"),
    [
        (vacancies(3150, (6, 9), seed=11), "exposure_ratio>=0.9", None),
        (vacancies(3150, (6, 9), FOUR, seed=12), "impact_ratio>=0.8", 3),
        (vacancies(3150, (6, 9), (0, 0.8), seed=13, step=1), "exposure_ratio>=0.9", None),
        (catalogue(3150, 7, genres=4, seed=14), "exposure_ratio>=0.9", None),
    ],
    ids=["two groups", "the top three", "whole scores", "categories"],
)
def test_new_lists_come_within_half_a_per_cent_of_the_linear_programme(rows, rule, top_k):
    model, new = repaired(rows[rows.list >= 150], rule, top_k), rows[rows.list < 150]
    assert (model.verdict_, model.outcome_) == ("pass", "repaired")
    gets = attention(ranks_by(model, new), top_k)
    assert 0.995 <= gets @ gains(new) / best_utility(new, ratio_of(new, gets), top_k) <= 1 + 1e-7


@pytest.mark.parametrize("step", [0, 1])
def test_the_fix_stops_just_inside_the_bound_although_scores_tie(step):
    rows = vacancies(9000, (10, 20), step=step, seed=15)
    model, new = repaired(rows[rows.list < 4000], "impact_ratio>=0.8", 5), rows[rows.list >= 4000]
    assert 0.8 < ratio_of(new, attention(ranks_by(model, new), 5)) < 0.87


def test_each_group_keeps_its_own_order_and_gets_one_offset():
    rows = vacancies(1000, (5, 30), FOUR, seed=16)
    model = repaired(rows, "exposure_ratio>=0.9")
    moved = model.decision_function(**arguments(rows)) - rows.y_score
    assert moved.groupby(rows.group).agg(np.ptp).max() < 1e-12
    assert moved.groupby(rows.group).mean().to_dict() == pytest.approx(model.offsets_.to_dict(), rel=1e-3)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e6, -3e9)])
def test_the_scale_of_the_scores_changes_nothing(factor, shift):
    rows = vacancies(600, seed=17)
    other = rows.assign(y_score=rows.y_score * factor + shift)
    first, second = (ranks_by(repaired(one, "exposure_ratio>=0.9"), one) for one in (rows, other))
    assert (first == second).mean() > 0.999


@pytest.mark.parametrize(
    ("rule", "top_k"),
    [
        ("exposure=0.02", None),
        ("exposure_per_relevance_ratio>=0.85", None),
        ("selection_rate=0.05", 5),
        ("equal_opportunity=0.1", 5),
        ("fnr=0.1", 5),
        ("fpr=0.03", 5),
    ],
)
def test_other_rules_are_met(rule, top_k):
    rows = vacancies(3000, seed=18)
    # Here the penalty is all undeserved.
    merit = rows.y_score - rows.groupby("list").y_score.transform("mean") + 0.8 * (rows.group == "B")
    model = repaired(rows.assign(y_true=1 * (merit + rows.x0 - 1.5 * (rows.group == "B") > 1)), rule, top_k)
    assert (model.verdict_, model.outcome_) == ("pass", "repaired")


def test_features_that_say_nothing_of_the_groups_give_no_success():
    model = repaired(vacancies(2000, signal=0, penalties=(0, 1.5), seed=19), "impact_ratio>=0.8", 5, blind=True)
    assert model.verdict_ != "pass"
    assert (model.outcome_, model.obstacle_) == ("closest", "no_signal")


def test_lists_that_are_fair_are_left_alone():
    rows = vacancies(1500, penalties=(0, 0.05), seed=20)
    model = repaired(rows, "impact_ratio>=0.8", 5)
    assert (model.verdict_, model.outcome_) == ("pass", "already_met")
    assert model.decision_function(**arguments(rows)).tolist() == rows.y_score.tolist()


@pytest.mark.slow
def test_wrong_passes_are_rare():
    new, truths = vacancies(10_000, (8, 8), seed=99), []
    for seed in range(25):
        model = repaired(vacancies(500, (8, 8), seed=100 + seed), "impact_ratio>=0.8", 3, seed=seed)
        if model.verdict_ == "pass":
            offset = model.offsets_[new.group].to_numpy()
            truths.append(ratio_of(new, attention((new.y_score + offset).groupby(new.list).rank(ascending=False), 3)))
    assert len(truths) >= 15
    assert sum(one < 0.8 for one in truths) <= 2
