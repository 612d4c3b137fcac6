"""Shortened names, and pooled and adjusted pay gaps in words."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import audit
from evenhand.report.sentences.contrasts import contrast_sentences, from_below
from evenhand.report.wording import shortened


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.text("ab …", max_size=40), max_size=12), st.text("ab ", max_size=30), st.integers(2, 30))
def test_no_two_names_get_the_same_text(endings, start, most):
    names = {start + ending for ending in endings}
    short = shortened(names, most)
    assert set(short) == names
    assert len(set(short.values())) == len(names)
    assert all(short[name] == name for name in names if len(name) <= most)


def test_a_name_keeps_what_sets_it_apart():
    races = ["Native Hawaiian or Other Pacific Islander", "American Indian or Alaska Native"]
    names = [f"{race} × {sex}" for race in races for sex in ("Female", "Male")]
    short = shortened([*names, "Black or African American × Male"], 28)
    assert max(map(len, short.values())) <= 28
    assert all(short[name].startswith(name[:6]) and short[name].endswith(name.split()[-1]) for name in names)
    assert short["Black or African American × Male"] == "Black or African American ×…"


def payroll(women=400, men=200):
    """Women are 2,000 short, and mostly junior, which is worth 10,000. Each title has a code of its own."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": ["Women"] * women + ["Men"] * men, "years": rng.integers(0, 5, women + men)})
    is_senior = rng.random(len(rows)) < np.where(rows.sex == "Men", 0.8, 0.2)
    rows = rows.assign(title=np.where(is_senior, "senior", "junior"), code=np.where(is_senior, "S", "J"))
    pay = 40_000 + 10_000 * is_senior + 100 * rows.years - 2_000 * (rows.sex == "Women")
    return rows.assign(pay=pay + rng.normal(0, 50, len(rows)))


def audited(rows, **settings):
    return audit(rows.pay, sensitive_features=rows[["sex"]], task="regression", **{"favourable": 1} | settings)


@pytest.mark.parametrize("key", ["adjusted", "pooled"])
def test_a_gap_is_told_from_below_whichever_group_is_larger(key):
    rows = payroll()
    columns = {"adjust_for": rows[["title", "years"]]} if key == "adjusted" else {"within": rows.title}
    report = audited(rows, **columns)
    (direct,) = audited(rows, reference={"sex": "Men"}, **columns)[key]
    turned = from_below(report[key][0], report)
    assert report[key][0]["against"] == {"sex": "Women"}
    for name in direct.keys() & {"raw", "difference", "ratio", "percent"}:
        assert turned[name] == pytest.approx(direct[name], rel=0.01)
    assert "Women against Men" in next(contrast_sentences(report))
    assert "Men against Women" in next(contrast_sentences(audited(rows, favourable=0, **columns)))


def test_columns_that_move_together_are_credited_together():
    rows = payroll()
    report = audited(rows, adjust_for=rows[["title", "years", "code"]])
    senior = (rows.title == "senior").groupby(rows.sex).mean()
    said = next(contrast_sentences(report)).split("is explained: −")[1]
    amount, columns = said.split(" by ", 1)
    assert columns.startswith("title and code together, and ")
    assert float(amount.replace(",", "")) == pytest.approx(10_000 * (senior["Men"] - senior["Women"]), rel=0.005)
    assert "title and code</bdi>, together" in report.to_html()
