"""Medians and the distribution gap."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.quantiles import SETTINGS, Setting, change_coverage, error_rates, graded
from evenhand import InputError
from evenhand.fairness.analyses.periods.alarm import Book, Bound
from evenhand.fairness.metrics.quantiles import Quantiles
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import rule_figures
from evenhand.fairness.sources import files
from tests.helpers import audit_frame, evenhand, gap_of, public_data, said, slice_of, staff
from tests.partitions import audited, scatter

GAP = "distribution_gap"
samples = st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=25), min_size=2, max_size=5)


def numbers(frame, sensitive=("sex",), **options):
    return audit_frame(frame, sensitive, task="regression", **options)


def measured(groups, **design):
    people = Predictions({}, score=np.concatenate(groups).astype(float), task="regression", **design)
    family = Quantiles(people)
    family.shows_small = True
    found = family.measure(np.split(np.arange(len(people)), np.cumsum(list(map(len, groups)))[:-1]), 0.05).metrics
    return found["median_prediction"].estimates, found[GAP].estimates


def alike(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"sex": ["F", "M"] * (rows // 2), "y_score": rng.lognormal(10, 0.3, rows)})


def doubts_of(report):
    return report["verdict"], [one["kind"] for one in report["notices"] if one["text"] in report["doubts"]]


# Figures


@settings(max_examples=60, deadline=None, derandomize=True)
@given(samples)
@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:scipy")
def test_with_ties_the_figures_are_scipys_and_numpys(groups):
    medians, distances = measured(groups)
    assert medians.value.tolist() == list(map(np.median, groups))
    for i, j in combinations(range(len(groups)), 2):
        expected = pytest.approx(stats.ks_2samp(groups[i], groups[j], method="asymp").statistic, abs=1e-12)
        assert distances.distances()[i, j] == distances.distances()[j, i] == expected
        assert np.ptp(distances[[i, j]].value) == np.ptp(distances[[j, i]].value) == expected


@settings(max_examples=30, deadline=None, derandomize=True)
@given(samples, st.integers(0, 100))
def test_a_whole_weight_gives_the_figures_of_so_many_rows(groups, seed):
    weights = [np.random.default_rng(seed).integers(1, 4, len(one)) for one in groups]
    weighted = measured(groups, weight=np.concatenate(weights) / 10)
    repeated = measured(list(map(np.repeat, groups, weights)))
    assert weighted[0].value == pytest.approx(repeated[0].value)
    assert weighted[1].distances() == pytest.approx(repeated[1].distances())


def test_published_pay():
    rows = pd.read_csv(public_data("pay/CPS1988.csv")).rename(columns={"wage": "y_true"})
    report, wages = numbers(rows, ["ethnicity"]), rows.groupby("ethnicity").y_true
    assert [one["metrics"]["median_outcome"]["value"] for one in report["slices"]] == wages.median().tolist()
    expected = stats.ks_2samp(*(one for _, one in wages)).statistic
    assert gap_of(report, GAP, "ethnicity")["range"]["value"] == pytest.approx(expected)


def test_a_medians_limits_are_those_of_the_exact_sign_test():
    values = np.sort(np.random.default_rng(0).lognormal(size=501))
    outside = int(stats.binom.ppf(0.025, 501, 0.5))
    low, high = measured([values, values])[0].limits(0.05)
    assert (low[0], high[0]) == (values[outside - 1], values[-outside])


@pytest.mark.parametrize("design", [{}, {"weight": np.linspace(1, 2, 600)}])
def test_a_medians_limits_move_with_the_values_of_several_models(design):
    medians, _ = measured(np.random.default_rng(0).normal(50, 5, (2, 300)), **design)
    moves = np.array([[0.0, 0.0], [1.0, -2.0], [3.0, 4.0]])
    moved = replace(medians, value=medians.value + moves).tail_limits(2.0)
    for ends, own in zip(moved, medians.tail_limits(2.0), strict=True):
        assert ends == pytest.approx(own + moves)


def test_the_gap_is_the_worst_pair_of_the_predictions_or_else_of_the_outcome():
    rows = staff(900)
    for frame, column in ((rows, "y_score"), (rows.drop(columns="y_score"), "y_true")):
        report, groups = numbers(frame, ["grade"], require=f"{GAP}=0.1"), dict(list(frame.groupby("grade")[column]))
        worst = max(stats.ks_2samp(*pair).statistic for pair in combinations(groups.values(), 2))
        assert gap_of(report, GAP, "grade")["range"]["value"] == pytest.approx(worst)
        assert rule_figures(report["requirements"]) == {GAP: pytest.approx(worst, abs=1e-4), f"{GAP}_verdict": "fail"}


def test_against_a_reference_the_others_are_not_compared_with_each_other():
    rows = alike(9000).assign(sex=list("FMX") * 3000)
    rows["y_score"] *= rows.sex.map({"F": 0.93, "M": 1, "X": 1.07})
    report = numbers(rows, require=[f"{GAP}=0.15", f"{GAP}=0.15 vs reference"], reference={"sex": "M"})
    assert [one["verdict"] for one in report["requirements"]] == ["fail", "pass"]
    test = slice_of(report, sex="F")["against_reference"][GAP]
    peer = stats.ks_2samp(rows.y_score[::3], rows.y_score[1::3])
    assert test["difference"]["low"] < test["difference"]["value"] == pytest.approx(peer.statistic)
    assert np.log(test["p_value"]) == pytest.approx(np.log(peer.pvalue), rel=0.02)


# Verdicts


def test_equal_means_and_medians_hide_no_difference_in_spread():
    rows = alike()
    rows["y_score"] = 50_000 + np.random.default_rng(0).normal(0, np.where(rows.sex == "F", 2_000, 6_000))
    report = numbers(rows, require=["mean_prediction=1000", "median_prediction=1000", f"{GAP}=0.1"])
    assert [one["verdict"] for one in report["requirements"]] == ["pass", "pass", "fail"]


@pytest.mark.parametrize("rule", [f"{GAP}=0.1", "median_prediction=100", "median_prediction_ratio>=0.9"])
def test_a_constant_does_not_pass(rule):
    assert doubts_of(numbers(alike().assign(y_score=5.0), require=rule)) == ("undecided", ["one_answer"])


@pytest.mark.parametrize("rule", [f"{GAP}=0.15", "median_prediction_ratio>=0.9"])
def test_many_rows_from_few_people_are_little_evidence(rule):
    pay = np.repeat(alike(30).y_score.to_numpy(), 2)
    rows = alike(60).assign(y_score=pay).loc[np.repeat(range(60), 50)].reset_index(names="person")
    rows["y_score"] += np.arange(len(rows)) / 100
    assert numbers(rows, require=rule, distinct_people=True)["verdict"] == "pass"
    assert numbers(rows, require=rule, person=rows.person)["verdict"] == "undecided"


@pytest.mark.parametrize("rule", [f"{GAP}=0.1", "median_prediction_ratio>=0.93"])
@pytest.mark.parametrize(("missing", "verdict"), [(10, "pass"), (400, "undecided")])
def test_dropped_rows_count_at_their_worst(rule, missing, verdict):
    rows = alike()
    rows.loc[rows.index[::2][:missing], "y_score"] = np.nan
    assert numbers(rows, require=rule, drop_incomplete=True)["verdict"] == verdict
    assert numbers(rows, require=rule, drop_incomplete=True, missing_at_random=True)["verdict"] == "pass"


def test_dropped_outcomes_count_only_where_the_gap_is_of_the_outcome():
    rows = alike().assign(y_true=alike(seed=1).y_score)
    rows.loc[rows.index[::2][:400], "y_true"] = np.nan
    options = {"require": f"{GAP}=0.1", "drop_incomplete": True}
    assert numbers(rows, **options)["verdict"] == "pass"
    assert doubts_of(numbers(rows.drop(columns="y_score"), **options)) == ("undecided", ["dropped_rows_may_differ"])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(samples, st.lists(st.integers(-1, 13), min_size=1, max_size=6))
def test_no_filling_in_goes_beyond_the_worst_case(groups, filled):
    _, known = measured(groups)
    share = np.zeros(len(groups))
    share[0] = len(filled) / (len(filled) + len(groups[0]))
    _, whole = measured([groups[0] + filled, *groups[1:]])
    assert (whole.distances() <= known.with_unknown(share).distances() + 1e-12).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"require": f"{GAP}=0.1 pooled", "within": staff().grade}, "can't be pooled"),
        ({"require": "median_outcome=100 adjusted", "adjust_for": staff()[["years"]]}, "can't be adjusted"),
        ({"require": f"{GAP}=10"}, "between 0 and 1"),
        ({"require": f"{GAP}_ratio>=0.8"}, "no metric"),
        ({"require": "median_error_ratio>=0.8"}, "no metric"),
    ],
)
def test_what_cant_be_judged_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        numbers(staff(), **options)


@pytest.mark.parametrize("rule", [f"{GAP}=0.5", "median_prediction=20000"])
def test_estimated_groups_give_no_pass(rule):
    rows = alike(600)
    chance = np.where(rows.sex == "F", 0.9, 0.1)
    estimated = {"race": pd.DataFrame({"a": chance, "b": 1 - chance})}
    report = numbers(rows, require=rule, estimated=estimated, trust_estimates=True)
    assert report["verdict"] == "undecided"
    assert "can't be estimated" in said(report)


def test_a_folder_is_read_whole_only_for_a_rule_that_needs_it(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "are_small", lambda _: False)
    rows = staff()
    folder = scatter(rows, tmp_path / "rows", np.random.default_rng(0))
    options = "--task", "regression", "--sensitive", "sex"
    assert "all rows at once" in audited(folder, *options)["overall"]["median_outcome"]["reason"]
    expected = stats.ks_2samp(*(one for _, one in rows.groupby("sex").y_score)).statistic
    for asked in (("--require", f"{GAP}=0.1"), ("--metric", GAP)):
        assert gap_of(audited(folder, *options, *asked), GAP, "sex")["range"]["value"] == pytest.approx(expected)


# Over time


@pytest.mark.parametrize("rule", [f"{GAP}=0.15", "median_prediction_ratio>=0.9", "median_prediction=2500"])
def test_the_alarm_rings_for_one_bad_month_that_the_total_hides(rule):
    rows, month = alike(), np.repeat([f"2024-0{one}-15" for one in range(1, 6)], 800)
    assert numbers(rows, require=rule, period=month)["verdict"] == "pass"
    rows.loc[(rows.sex == "F") & (month == "2024-03-15"), "y_score"] *= 0.7
    report = numbers(rows, require=rule, period=month)
    assert (report["verdict"], report["alarm"], numbers(rows, require=rule)["verdict"]) == ("fail", "2024-03", "pass")
    assert "Who is harmed: Sex F" in said(report)


@pytest.mark.parametrize("rule", [f"{GAP}=0.1", "median_prediction_ratio>=0.95"])
def test_a_gap_in_every_month_is_not_hidden_by_when_the_groups_came(rule):
    rng = np.random.default_rng(0)
    month = np.repeat(np.arange(40), 100)
    is_woman = rng.random(4000) < np.where(month % 2, 0.7, 0.3)
    pay = np.exp(0.25 * (month % 2) - 0.1 * is_woman + rng.normal(10, 0.25, 4000))
    rows = pd.DataFrame({"sex": np.where(is_woman, "F", "M"), "y_score": pay})
    assert numbers(rows, require=rule)["verdict"] == "pass"
    dates = pd.date_range("2020-01-01", periods=40, freq="MS")[month]
    assert doubts_of(numbers(rows, require=rule, period=dates)) == ("undecided", ["like_with_like"])


@pytest.mark.parametrize("rule", [f"{GAP}=0.12", "median_prediction_ratio>=0.92"])
def test_gaps_that_cancel_from_month_to_month_give_no_pass(rule):
    rows, month = alike(6000), np.repeat(np.arange(60), 100)
    dates = pd.date_range("2020-01-01", periods=60, freq="MS")[month]
    options = {"require": rule, "period": dates, "distinct_people": True}
    assert numbers(rows, **options)["verdict"] == "pass"
    rows["y_score"] *= np.where((rows.sex == "F") == month % 2, 0.87, 1)
    assert doubts_of(numbers(rows, **options)) == ("undecided", ["gap_varies"])


@pytest.mark.parametrize("name", ["skewed, 50 each", "five grades, medians at both edges of the same"])
def test_a_bet_at_the_bound_pays_at_most_its_stake(name):
    setting, rng = SETTINGS[name], np.random.default_rng(0)
    bounds = {GAP: setting.distance, "median_prediction": np.ptp(setting.medians)}
    capital = dict.fromkeys(bounds, 0.0)
    for _ in range(150):
        people, slices, _ = setting.draw(rng)
        for metric, found in Quantiles(people).measure(slices, 0.05).metrics.items():
            book = Book()
            book.bet([("a",), ("b",)], found.estimates, ~np.eye(2, dtype=bool), Bound(1.0, bounds[metric]), 1.0)
            # The two most cautious bettors, since the others' means rest on rare results.
            capital[metric] += book.capital[0, 1, :2].sum() / 0.13 / 150
    assert all(0.2 < one < 1.08 for one in capital.values())


# Intervals


@pytest.mark.parametrize(
    "name",
    [
        "skewed, 12 against 1,000",
        "five grades, medians at both edges of the same",
        "weights that rise with pay, 300 each",
        "15 people each, up to 12 rows",
    ],
)
def test_wrong_verdicts_at_the_bound_are_rare(name):
    covered, *wrong = error_rates(SETTINGS[name], 200, seed=5).values()
    assert covered > 0.91
    assert max(wrong) < 0.085


@pytest.mark.parametrize("setting", [Setting((300, 300)), Setting((300, 300), (0.02, 1.9), pay=graded)])
def test_a_change_is_covered(setting):
    assert min(change_coverage(setting, 0.99, 150, seed=5)) > 0.91


# Privacy


def test_no_figure_of_a_small_group_is_anyones_own_amount():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": np.repeat(list("FMXY"), [41, 35, 11, 7]), "y_true": rng.lognormal(10, 0.5, 94)})
    report, shown = (numbers(rows, require="median_outcome=9000", min_size=10, show_small=one) for one in (False, True))
    found = [one["metrics"]["median_outcome"] for one in report["slices"]]
    ends = [one[end] for one in (*found[:3], report["overall"]["median_outcome"]) for end in ("value", "low", "high")]
    assert not np.isclose(np.array(ends)[:, None], rows.y_true.to_numpy(), rtol=1e-6).any()
    assert found[0]["value"] == pytest.approx(np.sort(rows.y_true[:41])[18:23].mean())
    assert found[3]["withheld"]
    exact = [one["metrics"]["median_outcome"]["value"] for one in shown["slices"]]
    assert exact == rows.groupby("sex").y_true.median().tolist()
    (check,), (in_full,) = (one["requirements"][0]["checks"] for one in (report, shown))
    assert (check["high"], check["verdict"]) == (in_full["high"], in_full["verdict"])


def test_one_persons_many_rows_are_no_crowd_that_shares_a_median():
    rows = alike(42).loc[np.repeat(range(42), 12)].reset_index(names="person")
    text = json.dumps(numbers(rows, person=rows.person))
    assert not any(f"{amount:.3f}"[:-1] in text for amount in rows.y_score)


def test_a_median_that_five_people_share_is_exact():
    rows = pd.DataFrame({"sex": ["F"] * 21 + ["M"] * 21, "y_true": [*[10] * 9, *[20] * 5, *[50] * 7] * 2})
    assert slice_of(numbers(rows), sex="F")["metrics"]["median_outcome"]["value"] == 20


# Words


@pytest.mark.parametrize("bound", [0.05, 0.3, 0.6])
def test_every_output_words_the_distribution_gap_as_a_distance(bound, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = staff()
    rows.to_csv("pay.csv", index=False)
    rows.assign(y_score=rows.y_score * np.where(rows.sex == "F", 0.8, 1)).to_csv("old.csv", index=False)
    given = "--pred", "pay.csv", "--against", "old.csv", "--task", "regression", "--sensitive", "sex"
    evenhand("eval", *given, "--require", f"{GAP}={bound}", "--report", "r.json", "--html", "page.html")
    evenhand("report", "r.json", "--memo", "memo.html", "--card", "card.md")
    texts = [
        capsys.readouterr().out,
        *((tmp_path / name).read_text() for name in ("page.html", "memo.html", "card.md")),
    ]
    low, high = gap_of(json.loads((tmp_path / "r.json").read_text()), GAP, "sex")["values"]
    for text in (" ".join(one.split()) for one in texts):
        assert f"The distribution gap must be at most {bound}" in text
        assert f"{low:.1%} are above the prediction at which the two differ most, against {high:.1%}" in text
        assert not any(words in text for words in ("gap in distribution gap", "Reaching", "cases that have both"))
