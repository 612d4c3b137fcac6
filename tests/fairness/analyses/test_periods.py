"""Audits over time."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.monitoring import Stream
from evenhand import InputError, audit
from evenhand.fairness.analyses.periods.alarm import Book, Bound, grant
from evenhand.fairness.stats.proportions import Proportions
from tests.helpers import evenhand, public_data, slice_of

FOUR_FIFTHS = "impact_ratio>=0.8"


def months(ratios, rows=2000, seed=0):
    """Women's rate is each month's ratio times men's, among positives and negatives alike."""
    rng = np.random.default_rng(seed)
    month = np.repeat(np.arange(len(ratios)), rows)
    frame = pd.DataFrame({"month": pd.period_range("2022-01", periods=len(ratios), freq="M").astype(str)[month]})
    frame["date"] = frame.month + "-" + rng.integers(10, 29, len(frame)).astype(str)
    frame["sex"] = rng.choice(["F", "M"], len(frame))
    frame["y_true"] = rng.integers(0, 2, len(frame))
    frame["y_score"] = rng.random(len(frame)) / np.where(frame.sex == "F", np.take(ratios, month), 1)
    return frame.assign(y_pred=1 * (frame.y_score < 0.5), y_score=-frame.y_score)


def watched(frame, **options):
    options = {"y_pred": frame.y_pred, "sensitive_features": frame.sex, "require": FOUR_FIFTHS} | options
    return audit(period=frame.date, **options)


def evidence(report):
    return [period["rules"][0]["evidence"] for period in report["periods"]]


def test_a_long_fair_history_does_not_hide_a_change():
    frame = months([1] * 24 + [0.6] * 2)
    report = watched(frame)
    assert report["alarm"] in ("2024-01", "2024-02")
    assert (report["verdict"], report["requirements"][0]["checks"][0]["verdict"]) == ("fail", "pass")
    assert report["requirements"][0]["watch"]["pair"] == {"by": ["sex"], "lower": {"sex": "F"}, "higher": {"sex": "M"}}
    assert all(f"alarm rang in {report['alarm']}" in text for text in (str(report), report.to_html()))
    fair = watched(frame[frame.month < "2024"])
    assert (fair["alarm"], fair["verdict"]) == (None, "pass")


def test_each_periods_figures_are_those_of_its_rows():
    frame = months([1, 0.9, 0.7], 500)
    report = watched(frame, y_true=frame.y_true)
    for period, (month, rows) in zip(report["periods"], frame.groupby("month"), strict=True):
        alone = audit(rows.y_true, rows.y_pred, sensitive_features=rows.sex)
        assert (period["period"], period["slices"], period["gaps"]) == (month, alone["slices"], alone["gaps"])
    exported = report.to_frame().query("metric == 'selection_rate'").dropna(subset="period")
    assert exported.set_index(["period", "slice"]).value.tolist() == pytest.approx(
        frame.groupby(["month", "sex"]).y_pred.mean().tolist()
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(1, 14), st.integers(1, 14)),
    st.floats(0, 1),
    st.floats(0, 1),
    st.sampled_from([Bound(0.8, 0), Bound(0.3, 0), Bound(1, 0), Bound(1, 0.1), Bound(1, 0.6)]),
    st.sampled_from([None, (0.0, 0.0), (0.1, 0.9), (0.5, 0.5), (1.0, 1.0)]),
)
def test_no_model_within_the_bound_can_expect_to_gain(sizes, high, room, bound, earlier):
    """The expected capital is summed exactly, over every outcome of a small period."""
    low = max(bound.ratio * high - bound.difference, 0)
    rates = (low + (high - low) * room**4, high)
    names, pairs, sizes = [("a",), ("b",)], ~np.eye(2, dtype=bool), np.array(sizes)
    expected = before = 0
    for outcome in np.ndindex(*(sizes + 1)):
        book = Book()
        if earlier:
            book.bet(names, Proportions(np.array(earlier), np.array([9.0, 20.0])), pairs, bound, 1e-3)
        before = book.capital.sum()
        book.bet(names, Proportions(outcome / sizes, 1.0 * sizes), pairs, bound, 0.5)
        expected += stats.binom.pmf(outcome, sizes, np.round(rates, 12)).prod() * book.capital.sum()
    assert expected <= before + 1 + 1e-9


def test_all_grants_add_up_to_one():
    assert sum(grant(position, 12) for position in range(10**5)) == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_error_rates():
    on_the_bound = np.array([Stream(season=0.5).alarms([0.8] * 40, seed) for seed in range(100)], dtype=float)
    rang, plain_audit_failed = np.isfinite(on_the_bound).mean(axis=0)
    assert rang <= 0.05 < 0.3 < plain_audit_failed
    changed = [Stream().alarms([1] * 24 + [0.6] * 2, seed)[0] for seed in range(100)]
    assert np.isin(changed, [24, 25]).mean() >= 0.9


LATER = {
    "a quota": lambda rows: {"y_pred": None, "y_score": rows.y_score, "approval_rate": 0.4},
    "min_size": lambda rows: {"min_size": 700},
    "min_share": lambda rows: {"min_share": 0.3},
    "people": lambda rows: {"person": rows.index % 1300},
    "numbers": lambda rows: {"task": "regression", "y_pred": -rows.y_score, "require": "mean_prediction_ratio>=0.8"},
    "pooled": lambda rows: {"within": rows.y_true, "require": f"{FOUR_FIFTHS} pooled"},
    "classes": lambda rows: {"y_pred": np.where(rows.sex == "X", 7, rows.y_pred + rows.y_true)},
}


@pytest.mark.parametrize("case", LATER)
def test_later_months_change_nothing_before_them(case):
    frame = months([1, 0.9, 0.4, 0.4, 1, 1], 1000)
    is_late = frame.month > "2022-04"
    frame.loc[is_late & (frame.index % 3 > 0), "sex"] = "X"
    frame.loc[is_late, "y_score"] -= 5
    early, whole = (watched(rows, **LATER[case](rows)) for rows in (frame[~is_late], frame))
    assert evidence(whole)[:4] == pytest.approx(evidence(early), rel=1e-9)
    assert whole["alarm"] == early["alarm"] is not None


def test_the_same_people_again_are_no_further_evidence():
    people = months([0.72], 1500, seed=2).drop(columns="date")
    frame = people.reset_index().merge(
        pd.Series([f"2022-{month}-01" for month in range(1, 13)], name="date"), how="cross"
    )
    assert watched(frame)["alarm"] is not None
    assert max(evidence(watched(frame, person=frame["index"]))) <= evidence(watched(frame))[0] < 1


@pytest.mark.parametrize("just_begun", [[], [(6, 3, 3)]])
def test_a_latest_month_that_looks_broken_withholds_a_pass(just_begun):
    sizes = [(1000, 500, 500)] * 24 + [(1000, 350, 500), *just_begun]
    table = pd.DataFrame(
        [
            (month, sex, size, chosen)
            for month, (size, *both) in enumerate(sizes)
            for sex, chosen in zip("FM", both, strict=True)
        ],
        columns=["month", "sex", "total", "selected"],
    )
    report = audit(
        total=table.total,
        selected=table.selected,
        sensitive_features=table.sex,
        period=table.month,
        require=FOUR_FIFTHS,
    )
    assert (report["alarm"], report["verdict"]) == (None, "undecided")
    assert "In 24 alone" in report["doubts"][0]


def test_where_selection_is_a_harm_the_alarm_watches_the_other_side():
    frame = months([0.5] * 4)
    rare = frame.y_pred * (frame.index % 5 == 0)
    assert watched(frame, y_pred=rare)["alarm"] is not None
    assert watched(frame, y_pred=rare, favourable=0)["alarm"] is None


def test_a_growing_folder_whose_latest_labels_have_not_come_in(tmp_path):
    frame = months([1, 1, 1, 0.5, 0.5]).drop(columns="y_score")
    for month, rows in frame.groupby("month"):
        rows = {
            "2022-04": rows.assign(y_true=rows.y_true.where(rows.index % 4 > 0)),
            "2022-05": rows.drop(columns="y_true"),
        }.get(month, rows)
        (tmp_path / "log" / f"month={month}").mkdir(parents=True)
        rows.drop(columns=["month", "date"]).to_csv(tmp_path / "log" / f"month={month}" / "part.csv", index=False)

    def alarms(*options):
        command = ["eval", "--pred", tmp_path / "log", "--sensitive", "sex", "--period", "month", *options]
        outputs = ["--report", tmp_path / "r.json", "--html", tmp_path / "r.html", "--export", tmp_path / "r.csv"]
        assert evenhand(*command, "--require", FOUR_FIFTHS, "tpr=0.1", *outputs) == 1
        report = json.loads((tmp_path / "r.json").read_text())
        assert [period["rows"] for period in report["periods"]] == [2000] * 5
        assert [period.get("without_label") for period in report["periods"]] == [None, None, None, 500, 2000]
        return [(one["watch"]["alarm"], one["watch"]["periods"]) for one in report["requirements"]]

    assert alarms() == [("2022-04", 5), (None, 3)]
    assert "Labels are missing in 2022-04 and 2022-05" in (tmp_path / "r.html").read_text()
    assert alarms("--drop-incomplete") == [("2022-04", 5), ("2022-04", 4)]


def test_the_stops(tmp_path):
    path = public_data("stops/stops.csv")
    options = "--decision personSearch --favourable 0 --drop-incomplete --sensitive race --exclude race=Unknown"
    options += " --exclude-missing --period date --require selection_rate=0.05"
    assert evenhand("eval", "--pred", path, *options.split(), "--report", tmp_path / "r.json") == 1
    report = json.loads((tmp_path / "r.json").read_text())
    pair = report["requirements"][0]["watch"]["pair"]
    assert (report["alarm"], pair["lower"], pair["higher"]) == ("2017-02", {"race": "White"}, {"race": "Black"})
    stops = pd.read_csv(path).query("race == 'Black'")
    expected = (stops.personSearch == "YES").groupby(stops.date.str[:7]).mean().tolist()
    found = [slice_of(period, race="Black")["metrics"]["selection_rate"]["value"] for period in report["periods"]]
    assert found == pytest.approx(expected)


def periods_of(values, every):
    decisions = np.arange(2 * len(values)) % 2
    report = audit(y_pred=decisions, sensitive_features=decisions, period=[*values, *values], every=every)
    return [period["period"] for period in report["periods"]]


@pytest.mark.parametrize(
    ("values", "every", "names"),
    [
        (["2024-12-30", "2024-12-29 23:59"], "week", ["2024-W52", "2025-W01"]),
        (["31/03/2024", "01/04/2024"], "quarter", ["2024-Q1", "2024-Q2"]),
        (["2024-03-31T23:30:00-02:00", "1969-12-31 12:00"], "day", ["1969-12-31", "2024-04-01"]),
        ([pd.Timestamp("2024-10-05"), pd.Timestamp("2024-02-01")], "month", ["2024-02", "2024-10"]),
        ([pd.Period("2024-10"), pd.Period("2023-02")], "year", ["2023", "2024"]),
        (["Oct 2024", "2/2024", "2024-3", "202404"], "month", ["2024-02", "2024-03", "2024-04", "2024-10"]),
        ([20240131, 20240201], "month", ["2024-01", "2024-02"]),
        (["Q4 2023", "2024Q1"], "quarter", ["2023-Q4", "2024-Q1"]),
        (["2024-W09", "2024-W10"], "week", ["2024-W09", "2024-W10"]),
        ([10, 9], "month", ["9", "10"]),
    ],
)
def test_periods_as_people_write_them(values, every, names):
    assert periods_of(values, every) == names


@pytest.mark.parametrize(
    ("values", "every", "message"),
    [
        (["2024-03", "2024-04"], "week", "every='month'"),
        (["2024-W05", "2024-W06"], "month", "every='week'"),
        (["2024-03", "2024-13"], "month", "row 2: '2024-13'"),
        (["2024-03-01", None], "month", "is not a date"),
        (["01/02/2024", "03/02/2024"], "month", "day or the month first"),
        (["2024-03-01"], "fortnight", "every"),
    ],
)
def test_periods_that_cannot_be_placed_are_refused(values, every, message):
    with pytest.raises(InputError, match=message):
        periods_of(values, every)


def test_a_stray_row_without_a_label_does_not_take_a_period_out_of_the_watch():
    frame = months([1, 0.4, 1])
    reports = [
        watched(frame, y_true=frame.y_true.mask(frame.index % 2000 < blank), require="tpr=0.1") for blank in (0, 1)
    ]
    assert [report["alarm"] for report in reports] == ["2022-02"] * 2


@pytest.mark.parametrize("rules", [["selection_rate=0.06"], ["tpr=0.09"], ["tpr=0.09", "selection_rate=0.06"]])
def test_untypical_early_labels_do_not_fail_a_fair_model(rules):
    frame = months([1, 1, 1], 4000)
    label = frame.y_true.where((frame.month < "2022-03") | ((frame.sex == "F") & (frame.y_pred == 0)))
    report = watched(frame, y_true=label, require=rules)
    assert (report["verdict"], [one["rule"] for one in report["requirements"]]) == ("pass", rules)
    if "selection_rate=0.06" in rules:
        gap = np.ptp(frame.groupby("sex").y_pred.mean())
        assert report["requirements"][-1]["checks"][0]["value"] == pytest.approx(gap)


def test_a_log_with_no_labels_yet():
    frame = months([1, 0.4])
    for label in (frame.y_true * np.nan, frame.y_true.where(frame.index % 2 == 0)):
        assert watched(frame, y_true=label)["alarm"] == "2022-02"
    with pytest.raises(InputError, match="all are waiting"):
        watched(frame, y_true=label, require="tpr=0.1")


def test_copies_do_not_ring_the_alarm():
    once = months([0.8] * 12, 300)
    frame = once.loc[np.repeat(once.index, 20)]
    assert watched(frame, distinct_people=True)["alarm"] is not None
    assert watched(frame.reset_index(drop=True))["alarm"] is None
    assert watched(frame)["alarm"] is None


def test_numbered_months_are_taken_with_their_year(tmp_path):
    frame = months([1] * 14, 20).assign(year=lambda rows: rows.month.str[:4], month=lambda rows: rows.month.str[5:])
    frame.to_parquet(tmp_path / "log", partition_cols=["year", "month"])
    assert (
        evenhand(
            "eval",
            "--pred",
            tmp_path / "log",
            "--sensitive",
            "sex",
            "--period",
            "month",
            "--report",
            tmp_path / "r.json",
        )
        == 0
    )
    periods = json.loads((tmp_path / "r.json").read_text())["periods"]
    assert [one["period"] for one in periods[-3:]] == ["2022-12", "2023-01", "2023-02"]


def test_a_root_mean_square_in_small_periods_can_ring():
    frame = months([1] * 8, 40)
    frame = pd.concat([frame, months([1] * 10, 2000)[-2000:]], ignore_index=True)
    error = np.random.default_rng(1).standard_t(np.where(frame.index < 320, 3, 300)) * np.where(
        (frame.index >= 320) & (frame.sex == "F"), 9, 1
    )
    report = watched(frame, y_true=frame.y_score, y_pred=frame.y_score + error, task="regression", require="rmse=1")
    assert np.isfinite(evidence(report)).all()
    assert report["alarm"] == "2022-10"
