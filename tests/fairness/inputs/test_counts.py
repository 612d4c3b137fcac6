"""A table of counts gives the result of the rows that it stands for."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import InputError, audit
from tests.helpers import audit_frame, evenhand, people, slice_of
from tests.partitions import audited, figures

# Bickel, Hammel and O'Connell 1975.
BERKELEY = pd.DataFrame(
    {
        "sex": ["Male", "Female"] * 6,
        "dept": np.repeat(list("ABCDEF"), 2),
        "applied": [825, 108, 560, 25, 325, 593, 417, 375, 191, 393, 373, 341],
        "admitted": [512, 89, 353, 17, 120, 202, 138, 131, 53, 94, 22, 24],
    }
)
OPTIONS = {
    "plain": lambda rows: {},
    "weights": lambda rows: {"sample_weight": rows.w, "approval_rate": 0.3},
    "people": lambda rows: {"person": rows.who},
    "quota": lambda rows: {"top_k": 40, "min_size": 30, "reference": {"sex": "M"}},
    "strata": lambda rows: {"within": rows.race, "metrics": ["brier"]},
    "against": lambda rows: {"against": {"y_score": rows.earlier}},
}


@settings(max_examples=4, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000))
@pytest.mark.parametrize("case", OPTIONS)
def test_counts_give_the_report_of_the_expanded_rows(case, seed):
    rng = np.random.default_rng(seed)
    rows = people(80, seed, ties=True).assign(n=rng.integers(0, 9, 80), w=rng.random(80), who=rng.integers(0, 30, 80))
    rows = rows.assign(earlier=(rows.y_score + rng.normal(0, 0.1, 80)).clip(0, 1))
    expanded = rows.loc[rows.index.repeat(rows.n)].reset_index(drop=True)
    rules = ["fpr=0.3", "impact_ratio>=0.6"]
    counted = audit_frame(rows, ["sex"], count=rows.n, require=rules, **OPTIONS[case](rows))
    whole = audit_frame(expanded, ["sex"], require=rules, distinct_people=case != "people", **OPTIONS[case](expanded))
    assert figures(counted) == pytest.approx(figures(whole), abs=1e-6)


def test_berkeley_in_both_forms(tmp_path):
    BERKELEY.to_csv(tmp_path / "wide.csv", index=False)
    long = BERKELEY.assign(rejected=BERKELEY.applied - BERKELEY.admitted).drop(columns="applied")
    long.melt(["sex", "dept"], var_name="result", value_name="n").to_csv(tmp_path / "long.csv", index=False)
    options = ["--sensitive", "sex", "--require", "impact_ratio>=0.8"]
    wide = audited(tmp_path / "wide.csv", *options, "--total", "applied", "--selected", "admitted")
    long = audited(tmp_path / "long.csv", *options, "--count", "n", "--decision", "result", "--positive", "admitted")
    assert figures(wide | {"selected": None, "words": None}) == figures(long | {"selected": None, "words": None})
    assert (wide["rows"], wide["verdict"]) == (4526, "fail")
    assert slice_of(wide, sex="Female")["metrics"]["impact_ratio"]["value"] == pytest.approx(0.682, abs=5e-4)


@pytest.mark.parametrize(("column", "word"), [("dept", "Total"), ("sex", "All applicants"), ("dept", "Subtotal A-F")])
def test_rows_of_totals_are_left_out_with_or_without_a_filter(column, word, tmp_path, capsys):
    other = "sex" if column == "dept" else "dept"
    totals = BERKELEY.groupby(other, as_index=False)[["applied", "admitted"]].sum().assign(**{column: word})
    pd.concat([totals, BERKELEY]).to_csv(tmp_path / "p.csv", index=False)
    options = ["--sensitive", "sex", "--total", "applied", "--selected", "admitted"]
    assert audited(tmp_path / "p.csv", *options)["rows"] == 4526
    assert "count twice" in capsys.readouterr().err
    assert audited(tmp_path / "p.csv", *options, "--filter", f"{column}!={word}")["rows"] == 4526


def test_billions_are_not_expanded():
    groups = {"sensitive_features": {"g": ["a", "b"]}, "reference": {"g": "a"}, "require": "impact_ratio>=0.8"}
    report = audit(total=[4e10, 3e10], selected=[400, 290], **groups)
    assert (report["rows"], report["verdict"]) == (7 * 10**10, "pass")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"total": [10, 10], "selected": [3, 11]}, "row 2: .* is 11, which is more than the 10"),
        ({"total": [10, 10.5], "selected": [3, 4]}, "not a whole number: 10.5"),
        ({"y_pred": [0, 1], "count": [5, -1]}, "row 2: the count .* is negative"),
        ({"y_pred": [0, 1], "count": [None, None]}, "has no value"),
        ({"y_pred": [0, 1], "count": ["5", "many"]}, "'many' .* is not a number"),
        ({"y_pred": [0, 1], "count": [0, 0]}, "every count"),
        ({"y_pred": [0, 1], "count": [1, 1e13]}, "limit"),
        ({"total": [10, 10]}, "does nothing without `selected`"),
        ({"total": [10, 10], "selected": [3, 4], "count": [1, 1]}, "can't both"),
    ],
)
def test_counts_that_cant_be_are_named(arrays, cause):
    with pytest.raises(InputError, match=cause):
        audit(sensitive_features=["a", "b"], **arrays)


def test_whole_weights_on_few_rows_draw_the_advice_to_count():
    def notes(weight):
        return " ".join(audit(y_pred=[0, 1, 0, 1], sensitive_features=list("aabb"), sample_weight=weight)["notes"])

    assert "`count`" in notes([300, 200, 400, 100])
    assert "`count`" not in notes([3.5, 2.1, 4.0, 1.2])


def test_an_outcome_that_exactly_half_got_is_no_total():
    outcome = ["rejected", "hired", "declined"] * 2
    counts = [10_000, 4000, 6000, 10_000, 4700, 5300]
    report = audit(y_pred=outcome, positive="hired", count=counts, sensitive_features=list("FFFMMM"))
    assert report["rows"] == 40_000


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("sex,stage,n\nF,Applied,50\nF,Hired,20\nM,Applied,50\nM,Hired,26", "--stages stage --count n", "counts fall"),
        ("f_n,f_hired,m_n,m_hired,x_n,x_hires\n50,20,50,21,40,1", "--total n --selected hired", "'x_n', but no"),
    ],
)
def test_counts_that_can_be_read_two_ways_are_refused(tmp_path, capsys, text, options, cause):
    (tmp_path / "p.csv").write_text(text)
    assert evenhand("eval", "--pred", tmp_path / "p.csv", "--sensitive", "sex", *options.split()) == 2
    assert cause in capsys.readouterr().err
