"""Strata and named groups: who is compared with whom."""

import numpy as np
import pandas as pd
import pytest

from evenhand import InputError, audit
from tests.helpers import people, slice_of

ROWS = pd.DataFrame({"sex": ["F", "M"] * 3000, "age": np.arange(6000) // 2 % 60})
YOUNG, OLD = {"age": {"max": 9}}, {"age": {"min": 50}}
# The young and the old are each approved one time in five, and everyone else three times.
ROWS["approved"] = (np.arange(6000) // 120 % 5 < np.where(ROWS.age.between(10, 49), 3, 1)).astype(int)


def judged(groups, **options):
    rule = {"require": "selection_rate=0.15", "favourable": 1, "distinct_people": True}
    return audit(y_pred=ROWS.approved, sensitive_features=ROWS[["sex"]], data=ROWS, groups=groups, **rule, **options)


def test_a_lone_named_group_is_compared_with_everyone_else():
    report = judged({"old": OLD})
    rest = slice_of(report, **{"named group": "(everyone else)"})
    assert rest["metrics"]["selection_rate"]["value"] == pytest.approx(ROWS.approved[ROWS.age < 50].mean())
    assert report["verdict"] == "fail"


def test_named_groups_that_all_fare_worse_than_the_rest_do_not_pass():
    report = judged({"young": YOUNG, "old": OLD})
    (doubt,) = [one for one in report["notices"] if one["kind"] == "in_no_named_group"]
    assert (report["verdict"], doubt["fields"]["rows"]) == ("undecided", 4000)
    assert doubt["fields"]["found"]["value"] == pytest.approx(0.4)
    assert judged({"young": YOUNG, "old": OLD}, exclude_undefined=True)["verdict"] == "pass"


def test_named_groups_that_fare_like_the_rest_pass():
    assert (
        judged({"women": {"sex": "F", "age": {"max": 29}}, "men": {"sex": "M", "age": {"min": 30}}})["verdict"]
        == "pass"
    )


def test_an_identifier_is_no_stratum():
    rows = people(200)
    with pytest.raises(InputError, match="200 of 200 rows in a stratum of their own"):
        audit(y_pred=rows.y_pred, sensitive_features=rows.sex, within=[f"A{row}" for row in rows.index])


def test_a_comparison_has_the_changes_in_each_stratum():
    rows, earlier = people(900), people(900, seed=1).y_pred
    report = audit(y_pred=rows.y_pred, sensitive_features=rows.sex, within=rows.race, against={"y_pred": earlier})
    expected = (rows.y_pred - earlier).groupby([rows.race, rows.sex]).mean()
    changes = [one for part in report["strata"] for one in part["changes"]["slices"]]
    assert [one["metrics"]["selection_rate"]["value"] for one in changes] == pytest.approx(expected.tolist())


def test_nor_do_those_that_fare_worse_in_the_last_month_or_than_a_few():
    rng, count = np.random.default_rng(0), 24_000
    rows = pd.DataFrame({"age": rng.integers(0, 60, count), "month": rng.integers(1, 13, count)})
    approved = rng.random(count) < np.where((rows.month == 12) & ~rows.age.between(10, 49), 0.15, 0.6)
    rule = {"require": "selection_rate=0.15", "favourable": 1, "distinct_people": True, "data": rows}
    lately = audit(y_pred=approved, groups={"young": YOUNG, "old": OLD}, period=rows.month, **rule)
    assert "in_no_named_group" in [one["kind"] for one in lately["notices"]]
    rows.loc[:7, "age"] = 99
    halves = {"young": {"age": {"max": 29}}, "old": {"age": {"min": 30, "max": 59}}}
    assert audit(y_pred=approved & (rows.age < 99), groups=halves, **rule)["verdict"] == "undecided"
