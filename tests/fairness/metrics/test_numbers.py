"""Numeric outcomes and their predictions."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from evenhand import InputError
from tests.helpers import audit_frame, gap_of, people, public_data, slice_of, staff
from tests.partitions import about, audited, figures

PEERS = {
    "mean_outcome": lambda y, p, sample_weight: np.average(y, weights=sample_weight),
    "mean_prediction": lambda y, p, sample_weight: np.average(p, weights=sample_weight),
    "mean_error": lambda y, p, sample_weight: np.average(p - y, weights=sample_weight),
    "mae": mean_absolute_error,
    "rmse": root_mean_squared_error,
}


def numbers(frame, sensitive=("sex",), **options):
    return audit_frame(frame, sensitive, task="regression", **options)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), is_weighted=st.booleans())
def test_values_and_gaps_are_fairlearns(seed, is_weighted):
    rows = staff(200, seed)
    weight = np.random.default_rng(seed).random(200) if is_weighted else np.ones(200)
    peer = MetricFrame(
        metrics=PEERS,
        y_true=rows.y_true,
        y_pred=rows.y_score,
        sensitive_features=rows[["sex", "race"]],
        sample_params={name: {"sample_weight": weight} for name in PEERS},
    )
    report = numbers(rows, ["sex", "race"], sample_weight=weight if is_weighted else None)
    for name in PEERS:
        for (sex, race), value in peer.by_group[name].items():
            assert slice_of(report, sex=sex, race=race)["metrics"][name]["value"] == pytest.approx(value)
        gap = gap_of(report, name, "sex", "race")
        assert gap["range"]["value"] == pytest.approx(peer.difference()[name])
        assert gap["ratio"]["value"] == (None if name == "mean_error" else pytest.approx(peer.ratio()[name]))


@pytest.mark.parametrize(
    ("name", "label", "attribute", "means"),
    [
        ("CPS1988", "wage", "ethnicity", {"afam": 446.85, "cauc": 617.23}),
        ("Salaries", "salary", "sex", {"Female": 101_002.41, "Male": 115_090.42}),
    ],
)
def test_published_pay(name, label, attribute, means):
    rows = pd.read_csv(public_data(f"pay/{name}.csv")).rename(columns={label: "y_true"})
    found = {
        one["slice"][attribute]: one["metrics"]["mean_outcome"]["value"] for one in numbers(rows, [attribute])["slices"]
    }
    assert found == pytest.approx(means, abs=0.005)


def test_with_many_even_rows_the_interval_is_students():
    rows = pd.DataFrame({"sex": ["F", "M"] * 5000, "y_true": np.random.default_rng(0).normal(50, 10, 10_000)})
    found = slice_of(numbers(rows), sex="F")["metrics"]["mean_outcome"]
    low, high = stats.ttest_1samp(rows.y_true[::2], 0).confidence_interval()
    assert 1 < (found["high"] - found["low"]) / (high - low) < 1.03


def test_rules_are_in_the_outcomes_units():
    rules = ["mean_outcome=3000", "mean_outcome=1.5e+4", "mean_outcome_ratio>=0.95", "mean_error=500", "mae_ratio>=0.6"]
    report = numbers(staff(4000), require=rules)
    assert [one["verdict"] for one in report["requirements"]] == ["fail", "pass", "fail", "fail", "pass"]


@pytest.mark.parametrize(("favourable", "worst"), [(1, "F"), (0, "M")])
def test_favourable_says_whether_high_is_good(favourable, worst):
    report = numbers(staff(), favourable=favourable)
    assert gap_of(report, "mean_outcome", "sex")["worst_off"] == {"sex": worst}
    assert f"Who is harmed: Sex {worst}: mean prediction" in str(report)


def test_either_column_may_be_absent():
    rows = staff()
    only_true = rows.drop(columns="y_score")
    only_predicted = rows.drop(columns="y_true").rename(columns={"y_score": "y_pred"})
    for frame, column in ((only_true, "outcome"), (only_predicted, "prediction")):
        measured = [gap["metric"] for gap in numbers(frame)["gaps"]]
        assert measured == [f"mean_{column}", f"median_{column}", "distribution_gap"]


@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-6, 1e6]))
def test_neither_the_unit_nor_the_order_matters(seed, unit):
    rows = staff(100, seed)
    other = rows.assign(y_true=rows.y_true * unit, y_score=rows.y_score * unit).sample(frac=1, random_state=seed)
    one, another = (numbers(frame).to_frame().set_index("metric")[["value", "low", "high"]] for frame in (rows, other))
    np.testing.assert_allclose(another / np.where(one.index == "distribution_gap", 1, unit)[:, None], one, rtol=1e-8)


@pytest.mark.parametrize("design", ["plain", "sample_weight", "person"])
def test_counts_give_the_report_of_the_expanded_rows(design):
    rng = np.random.default_rng(0)
    rows = staff(60).assign(n=rng.integers(1, 5, 60), sample_weight=rng.random(60), person=rng.integers(0, 40, 60))
    expanded = rows.loc[rows.index.repeat(rows.n)].reset_index(drop=True)

    def report(frame, **options):
        options |= {} if design == "plain" else {design: frame[design]}
        return numbers(frame, against={"y_score": frame.y_score * 0.9}, require="mae=5000", **options)

    assert figures(report(rows, count=rows.n)) == about(report(expanded, distinct_people=design != "person"))


def test_a_better_model_shows_as_a_paired_change():
    rows = staff(3000)
    report = numbers(rows, against={"y_score": rows.y_score * np.where(rows.sex == "F", 0.8, 1)})
    change = gap_of(report["changes"], "mean_error", "sex")["range"]
    before, after = (gap_of(one, "mean_error", "sex")["range"]["value"] for one in (report["against"], report))
    assert change["value"] == pytest.approx(after - before)
    assert change["high"] < 0


def test_negative_means_have_no_ratio_and_cant_pass_on_one():
    rows = staff(2000)
    report = numbers(rows.assign(y_true=-rows.y_true), require="mean_outcome_ratio>=0.5")
    assert (report["verdict"], gap_of(report, "mean_outcome", "sex")["ratio"]["value"]) == ("undecided", None)


def test_a_thin_slice_prevents_a_pass_and_causes_no_fail():
    rows = staff(2000)
    rows.loc[:4, "sex"] = "X"
    assert numbers(rows, require="mean_outcome=500000")["verdict"] == "undecided"
    assert numbers(rows, require="mean_outcome=500000", min_size=10)["verdict"] == "pass"
    assert numbers(rows, require="mean_outcome=2000")["verdict"] == "fail"
    rows.loc[:4, "y_true"] += 2e6
    report = numbers(rows, require="mean_outcome=500000")
    assert (report["verdict"], gap_of(report, "mean_outcome", "sex")["clearest"]["higher"]) == (
        "undecided",
        {"sex": "M"},
    )
    assert "significant" not in str(report)


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_a_constant_does_not_pass(value):
    assert numbers(staff().assign(y_true=value), require="mean_outcome=100")["verdict"] == "undecided"


def test_a_group_without_a_bonus_may_still_get_one():
    rows = pd.DataFrame({"sex": ["F"] * 30 + ["M"] * 400, "y_true": [0] * 410 + [1000] * 20})
    assert slice_of(numbers(rows), sex="F")["metrics"]["mean_outcome"]["high"] > 50


def test_copies_are_no_evidence(tmp_path):
    rows = staff(100).drop(columns="y_score").assign(employee_id=range(100))
    pd.concat([rows] * 30).iloc[:-1].to_csv(tmp_path / "p.csv", index=False)
    options = ["--task", "regression", "--sensitive", "sex", "--require", "mean_outcome=12000"]
    report = audited(tmp_path / "p.csv", *options)
    assert (report["verdict"], report["doubts"][0][:6]) == ("undecided", "Copies")


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (
            staff(3).assign(y_true=["1", "see note", "3"]),
            {},
            "row 2: 'see note' in the column 'y_true' is not a number",
        ),
        (staff(3).assign(y_true=[1, None, 3]), {}, "row 2: .* --drop-incomplete|drop_incomplete"),
        (staff(3).assign(y_true=[1, 1e200, 3]), {}, "limit"),
        (staff(3).assign(y_true=[1e-90, 0, 3e-90]), {}, "limit"),
        (staff(), {"against": staff().y_score}, "takes the keys"),
        (staff(), {"threshold": 5}, "yes-or-no decision"),
        (staff(), {"require": "impact_ratio>=0.8"}, "not for numbers"),
    ],
)
def test_what_cant_be_audited_is_named(frame, options, cause):
    with pytest.raises(InputError, match=cause):
        numbers(frame, **options)


def test_without_the_task_the_refusal_names_it():
    with pytest.raises(InputError, match="task"):
        audit_frame(staff())
    with pytest.raises(InputError, match="--task regression"):
        audit_frame(people(), require="mae=1")
