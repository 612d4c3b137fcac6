"""Gaps that are pooled over strata or adjusted for other columns, against statsmodels and known answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.formula.api import ols, wls
from statsmodels.stats.contingency_tables import StratifiedTable

from evenhand import InputError, audit
from tests.fairness.inputs.test_counts import BERKELEY
from tests.helpers import audit_frame, people, public_data, staff
from tests.partitions import about, figures

AGAINST_MEN = {"reference": {"sex": "M"}}


def pay(frame, *columns, sensitive=("sex",), **options):
    return audit_frame(frame, sensitive, task="regression", adjust_for=frame[list(columns)], **options)


def berkeley(**options):
    return audit(
        total=BERKELEY.applied,
        selected=BERKELEY.admitted,
        sensitive_features=BERKELEY.sex,
        within=BERKELEY.dept,
        **options,
    )


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), is_weighted=st.booleans())
def test_an_adjusted_gap_and_its_error_are_statsmodels(seed, is_weighted):
    rows = staff(300, seed).assign(w=np.random.default_rng(seed + 1).random(300) + 0.2 if is_weighted else 1.0)
    (gap,) = pay(rows, "grade", "years", sample_weight=rows.w, adjustment="line", **AGAINST_MEN)["adjusted"]
    assert (gap["slice"], gap["against"]) == ({"sex": "F"}, {"sex": "M"})
    for found, outcome in ((gap, "y_true"), (gap["log"], "np.log(y_true)")):
        fit = wls(f"{outcome} ~ sex + grade + years", rows, weights=rows.w).fit(cov_type="HC3")
        assert found["difference"]["value"] == pytest.approx(-fit.params["sex[T.M]"])
        assert found["standard_error"] == pytest.approx(fit.bse["sex[T.M]"])
        years = wls("years ~ sex", rows, weights=rows.w).fit().params["sex[T.M]"]
        assert found["explained"]["years"]["value"] == pytest.approx(-years * fit.params["years"])
        parts = [found["difference"], *found["explained"].values()]
        assert sum(part["value"] for part in parts) == pytest.approx(found["raw"]["value"])
    assert gap["percent"]["value"] == pytest.approx(100 * np.expm1(gap["log"]["difference"]["value"]))


@pytest.mark.parametrize(
    ("name", "label", "attribute", "columns", "expected"),
    [
        ("CPS1988", "wage", "ethnicity", ["education", "experience"], (-128.32, 6.57)),
        ("Salaries", "salary", "sex", ["rank", "discipline", "yrs.since.phd", "yrs.service"], (-4783.49, 2456.58)),
    ],
)
def test_published_adjusted_gaps(name, label, attribute, columns, expected):
    rows = pd.read_csv(public_data(f"pay/{name}.csv")).rename(columns={label: "y_true"})
    (gap,) = pay(rows, *columns, sensitive=[attribute], adjustment="line")["adjusted"]
    assert (gap["difference"]["value"], gap["standard_error"]) == pytest.approx(expected, abs=0.005)


def test_every_slice_of_an_intersection_is_in_one_fit():
    rows = staff(900)
    report = pay(rows, "grade", sensitive=["sex", "race"], reference={"sex": "F", "race": "a"})
    fit = ols("y_true ~ cell + grade", rows.assign(cell=rows.sex + rows.race)).fit()
    found = {
        "".join(gap["slice"].values()): gap["difference"]["value"]
        for gap in report["adjusted"]
        if len(gap["slice"]) == 2
    }
    assert found == pytest.approx({cell: fit.params[f"cell[T.{cell}]"] for cell in ("Fb", "Fc", "Ma", "Mb", "Mc")})


def test_a_yes_or_no_decision_is_adjusted_in_points():
    rows = staff(2000)
    rows = rows.assign(y_pred=1 * (rows.y_true > 50_000)).drop(columns=["y_true", "y_score"])
    report = audit_frame(rows, ["sex"], adjust_for=rows[["grade"]], **AGAINST_MEN)
    fit = ols("y_pred ~ sex + grade", rows).fit(cov_type="HC3")
    gap = report["adjusted"][0]["difference"]
    assert [gap["low"], gap["high"]] == pytest.approx(list(-fit.conf_int().loc["sex[T.M]"][::-1]), abs=0.002)
    assert "itself biased, such as grade" in str(report)


def test_one_persons_rows_are_one_case():
    rows = staff(200).assign(who=range(200))
    repeated = rows.loc[rows.index.repeat(5)].reset_index(drop=True)
    once, often = pay(rows, "grade", "years"), pay(repeated, "grade", "years", person=repeated.who)
    assert often["adjusted"][0]["standard_error"] == pytest.approx(once["adjusted"][0]["standard_error"])


def test_only_a_rule_that_says_so_is_about_the_adjusted_gap():
    rules = ["mean_outcome=5000", "mean_outcome=5000 adjusted", "mean_outcome=500 adjusted"]
    rules += ["mean_outcome_ratio>=0.92 adjusted", "mean_outcome_ratio>=0.99 adjusted"]
    report = pay(staff(4000), "grade", "years", require=rules)
    assert [one["verdict"] for one in report["requirements"]] == ["fail", "pass", "fail", "pass", "fail"]


def test_counts_give_the_gaps_of_the_expanded_rows():
    rows = staff(120).assign(n=np.random.default_rng(0).integers(1, 5, 120))
    expanded = rows.loc[rows.index.repeat(rows.n)].reset_index(drop=True)
    counted = pay(rows, "years", within=rows.grade, count=rows.n)
    assert figures(counted) == about(pay(expanded, "years", within=expanded.grade))
    assert counted["adjusted_for"] == ["years", "the strata"]


def test_a_column_that_nearly_duplicates_the_attribute_gives_no_verdict():
    rows = staff(2000)
    rows = rows.assign(title=np.where((rows.sex == "F") ^ (rows.index < 4), "Ms", "Mr"))
    assert pay(rows, "title", require="mean_outcome=200000 adjusted")["verdict"] == "undecided"


def test_a_group_that_the_columns_tell_apart_prevents_a_pass():
    rows = staff(2000)
    rows = rows.assign(site=np.where(rows.race == "c", "east", "west"))
    report = pay(rows, "site", sensitive=["race"], require="mean_outcome=20000 adjusted", reference={"race": "a"})
    assert [gap["difference"]["value"] is None for gap in report["adjusted"]] == [False, True]
    assert report["verdict"] == "undecided"


def test_missing_values_are_a_category_of_their_own():
    rows = staff(500)
    rows = rows.assign(years=rows.years.mask(rows.index % 7 == 0))
    fit = ols("y_true ~ sex + filled + gone", rows.assign(filled=rows.years.fillna(0), gone=rows.years.isna())).fit()
    assert pay(rows, "years", adjustment="line", **AGAINST_MEN)["adjusted"][0]["difference"]["value"] == pytest.approx(
        -fit.params["sex[T.M]"]
    )


@pytest.mark.parametrize(
    ("column", "options", "cause"),
    [
        (lambda rows: rows.sex.map({"F": "Ms", "M": "Mr"}), {}, "'x' duplicates 'sex'"),
        (lambda rows: 1 * (rows.sex == "F"), {}, "'x' duplicates 'sex'"),
        (lambda rows: rows.years.astype(str).mask(rows.index == 2, "ten"), {}, "row 3: 'ten' .* is not a number"),
        (lambda rows: rows.years, {"require": "rmse=5 adjusted"}, "no mean over rows"),
        (lambda rows: rows.years, {"require": "mean_outcome=5 pooled"}, "no strata"),
    ],
)
def test_what_cant_be_adjusted_is_named(column, options, cause):
    with pytest.raises(InputError, match=cause):
        pay(staff().assign(x=column), "x", **options)


def test_berkeley_pooled_over_departments():
    report = berkeley(require=["impact_ratio>=0.8", "impact_ratio>=0.8 pooled"], favourable=1)
    (gap,) = report["pooled"]
    assert (gap["slice"], gap["strata"], round(gap["ratio"]["value"], 3)) == ({"sex": "Female"}, 6, 1.058)
    assert [one["verdict"] for one in report["requirements"]] == ["undecided", "pass"]
    assert "require='impact_ratio>=0.8 pooled'" in str(berkeley(require="impact_ratio>=0.8", favourable=1))


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), favourable=st.sampled_from([0, 1]))
def test_the_pooled_ratio_is_mantel_and_haenszels(seed, favourable):
    rows = people(400, seed).assign(job=np.random.default_rng(seed + 1).integers(0, 40, 400))
    (gap,) = audit_frame(rows, ["sex"], within=rows.job, favourable=favourable, **AGAINST_MEN)["pooled"]
    cells = pd.crosstab([rows.job, rows.sex], rows.y_pred == favourable, dropna=False).fillna(0)
    tables = cells.to_numpy(dtype=float)[:, ::-1].reshape(-1, 2, 2)
    assert gap["impact_ratio"]["value"] == pytest.approx(StratifiedTable(list(tables)).riskratio_pooled)
    fit = ols("y_pred ~ sex + C(job)", rows).fit()
    assert gap["difference"]["value"] == pytest.approx(-fit.params["sex[T.M]"])


def test_pay_is_pooled_over_grades():
    rows = staff(3000)
    report = audit_frame(
        rows, ["sex"], task="regression", within=rows.grade, require="mean_outcome=5000 pooled", **AGAINST_MEN
    )
    fit = ols("y_true ~ sex + grade", rows).fit(cov_type="HC2")
    gap = report["pooled"][0]["difference"]
    assert [gap["low"], gap["high"]] == pytest.approx(list(-fit.conf_int().loc["sex[T.M]"][::-1]), rel=0.03)
    assert report["verdict"] == "pass"


def test_opposite_gaps_dont_cancel_into_a_pass():
    table = {"sensitive_features": list("FMFM"), "within": list("aabb"), "total": [1000] * 4}
    report = audit(selected=[200, 500, 500, 200], require="impact_ratio>=0.8 pooled", **table)
    assert (report["pooled"][0]["ratio"]["value"], report["verdict"]) == (pytest.approx(1), "undecided")
    assert "surely broken" in report["doubts"][0]


def test_nor_do_they_when_adjusted_within_strata():
    rows = staff(4000)
    rows = rows.assign(y_true=rows.y_score + np.where(rows.sex == "F", np.where(rows.race == "a", -10_000, 5000), 0))
    assert pay(rows, "grade", "years", require="mean_outcome=1000 adjusted")["verdict"] == "pass"
    report = pay(rows, "grade", "years", within=rows.race, require="mean_outcome=1000 adjusted")
    assert (report["verdict"], "surely broken" in report["doubts"][0]) == ("undecided", True)


def test_a_pass_on_few_like_rows_says_so():
    rows = staff(4000)
    rule = {"require": "mean_outcome=20000 adjusted"}
    assert "Few of the groups' rows are alike" not in str(pay(rows, "years", **rule))
    apart = rows.assign(years=rows.years.mask((rows.sex == "F") & (rows.index % 10 > 0)))
    assert "Few of the groups' rows are alike" in str(pay(apart, "years", **rule))


def test_groups_that_share_no_stratum_dont_pass():
    table = {"sensitive_features": list("FMX"), "within": list("aab"), "total": [5000] * 3, "selected": [2000] * 3}
    report = audit(require="impact_ratio>=0.8 pooled", **table)
    assert report["verdict"] == "undecided"
    assert "Only 10,000 of 15,000 rows count and share a stratum" in str(report)


def test_a_change_of_model_is_pooled_and_adjusted():
    rows = staff(2000)
    earlier = {"y_score": rows.y_score - 3000 * (rows.sex == "F")}
    report = pay(rows.drop(columns="y_true"), "years", within=rows.grade, against=earlier, **AGAINST_MEN)
    assert [report[kind][0]["change"]["value"] for kind in ("pooled", "adjusted")] == pytest.approx([3000, 3000])
    assert {"mean_prediction_pooled_ratio", "mean_prediction_adjusted_difference"} <= set(report.to_frame().metric)
