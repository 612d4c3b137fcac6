"""The questions for raters, against simulated ones whose preference is known."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.asking import closest_calls, learning, published, random_pairs
from evenhand.recommend.feedback.asking import Knowledge, choose_questions
from evenhand.recommend.feedback.preferences import OfferPairs


def knowing_nothing(customers, items, traits=0):
    """The policy so far offers everyone the first two items."""
    rng = np.random.default_rng(0)
    head_start = np.tile(-0.7 * (np.arange(items) > 1), (customers, 1))
    tables = np.zeros((customers, items)), head_start, np.ones((customers, items), dtype=bool)
    described = rng.standard_normal((customers, 3)), rng.standard_normal((items, traits))
    return Knowledge(*described, *tables, np.arange(customers), OfferPairs.none())


def answered(rows, actions):
    return OfferPairs(np.column_stack([rows, rows]), actions, np.arange(len(rows)) % 2.0, np.full(len(rows), "kim"))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(2, 40), st.integers(0, 2), st.integers(1, 50), st.integers(1, 3))
def test_items_are_covered_as_far_as_the_count_allows_and_nothing_is_asked_twice(customers, items, traits, count, size):
    known = replace(knowing_nothing(customers, items, traits), list_size=min(size, items - 1))
    rows, actions = choose_questions(known, count)
    assert len(rows) == min(count, customers * items * (items - 1) // 2)
    assert len(np.unique(actions)) == min(items, 2 * count)
    assert (actions[:, 0] != actions[:, 1]).all()
    assert len(np.unique(np.column_stack([rows, np.sort(actions)]), axis=0)) == len(rows)
    assert np.ptp(np.bincount(rows, minlength=customers)) <= 1


def test_a_person_with_several_rows_comes_once_until_all_have_come():
    known = replace(knowing_nothing(400, 5), person=7 * (np.arange(400) // 4))
    first = choose_questions(known, 60)
    second = choose_questions(replace(known, answered=answered(*first)), 40)
    rows = np.concatenate([first.rows, second.rows])
    assert sorted(rows // 4) == list(range(100))
    assert set(rows % 4) == {0, 1, 2, 3}
    assert len(set(choose_questions(replace(known, answered=answered(*first)), 100).rows // 4)) == 100


def test_items_that_the_policy_never_offers_get_a_real_share_of_the_questions():
    _, actions = choose_questions(knowing_nothing(1_000, 4), 200)
    assert np.bincount(actions.ravel()).min() >= 40


def test_the_next_sheet_turns_to_other_customers_and_to_what_is_least_known():
    known = replace(knowing_nothing(600, 4), answered=answered(np.arange(300), np.tile([0, 1], (300, 1))))
    rows, actions = choose_questions(known, 50)
    assert rows.min() >= 300
    assert (actions.max(axis=1) > 1).mean() > 0.9


def test_nobody_is_asked_about_what_they_have():
    known = knowing_nothing(200, 5)
    has = np.random.default_rng(1).random((200, 5)) < [0.5, 0.5, 0, 0.9, 1]
    rows, actions = choose_questions(replace(known, has=has, supported=~has), 60)
    assert not has[rows[:, None], actions].any()
    assert (len(rows), set(actions.ravel())) == (60, {0, 1, 2, 3})


def test_it_teaches_more_than_random_pairs_and_the_closest_calls():
    cases = [published("demo_offers", seed) for seed in range(3)]
    ours, *others = (
        np.mean([learning(*case, rule, 100, seed).gains for seed, case in enumerate(cases)])
        for rule in (choose_questions, random_pairs, closest_calls)
    )
    assert ours > max(others)
