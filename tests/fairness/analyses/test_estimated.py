"""Groups that are known only as probabilities."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.estimated import AS_ASSUMED, NOT_AS_ASSUMED, simulate
from evenhand import InputError, audit
from tests.helpers import evenhand, gap_of, parity_of, people, said, slice_of

FOUR_FIFTHS = "impact_ratio>=0.8"
COLUMNS = ("--estimated", "race", "White=White", "Black=Black")


def applicants(rows=20_000, rates=(0.6, 0.32), direct=0.0, sharpening=1.0, seed=0):
    rng = np.random.default_rng(seed)
    chance = rng.beta(0.4, 1.2, rows)
    is_black = rng.random(rows) < chance
    stated = chance**sharpening / (chance**sharpening + (1 - chance) ** sharpening)
    frame = pd.DataFrame({"White": 1 - stated, "Black": stated, "truth": np.where(is_black, "Black", "White")})
    frame["y_pred"] = 1 * (rng.random(rows) < np.take(rates, 1 * is_black) + direct * chance)
    return frame.assign(sex=rng.choice(["F", "M"], rows), luck=rng.random(rows))


def estimated(frame, **options):
    options = {"y_pred": frame.get("y_pred"), "require": FOUR_FIFTHS} | options
    return audit(estimated={"race": frame[["White", "Black"]]}, **options)


def with_truth(frame, share):
    return {"sensitive_features": {"race": frame.truth.where(frame.luck < share)}}


def rate(summary, metric="selection_rate", **values):
    return slice_of(summary, **values)["metrics"][metric]


def ratio(summary):
    return parity_of(summary, "race")["impact_ratio"]["value"]


def test_regression_shows_the_disparity_that_weighting_hides():
    report = estimated(applicants())
    assert ratio(report) == pytest.approx(0.32 / 0.6, abs=0.04)
    assert ratio(report["estimates"]["weighted"]) == pytest.approx(0.81, abs=0.02)
    assert report["verdict"] == "fail"
    assert {entry["estimated"] for entry in (*report["slices"], *report["gaps"])} == {"regression"}
    for text in (said(report), report.to_html()):
        assert all(words in text for words in ("are estimated", "by weighting", "The truth lies between"))
    assert set(report.to_frame().estimate) == {"regression", "weighted"}


def test_the_estimates_are_those_of_statsmodels_and_numpy():
    statsmodels = pytest.importorskip("statsmodels.api")
    frame = applicants().assign(weight=lambda rows: 0.5 + rows.luck)
    report = estimated(frame, sample_weight=frame.weight, sensitive_features=frame.sex)
    for sex, rows in frame.groupby("sex"):
        fit = statsmodels.WLS(rows.y_pred, rows[["White", "Black"]], rows.weight).fit(cov_type="HC3")
        for race in ("White", "Black"):
            found = rate(report, sex=sex, race=race)
            assert found["value"] == pytest.approx(fit.params[race])
            assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * fit.bse[race], rel=0.02)
            weighted = rate(report["estimates"]["weighted"], sex=sex, race=race)["value"]
            assert weighted == pytest.approx(np.average(rows.y_pred, weights=rows.weight * rows[race]))


def test_certain_probabilities_give_the_figures_of_a_known_attribute():
    frame = people(2000)
    arrays = {"y_true": frame.y_true, "y_score": frame.y_score}
    known = audit(**arrays, sensitive_features=frame[["sex", "race"]])
    guessed = audit(**arrays, sensitive_features=frame.sex, estimated={"race": pd.get_dummies(frame.race) * 1})
    for entry in known["slices"]:
        own = slice_of(guessed, **entry["slice"])
        assert own["rows"] == entry["rows"]
        for metric in ("selection_rate", "tpr", "fnr", "precision", "calibration_gap", "impact_ratio", "scoring_ratio"):
            assert own["metrics"][metric]["value"] == pytest.approx(entry["metrics"][metric]["value"])
    assert rate(guessed, "auc", race="a")["value"] is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "world",
    [AS_ASSUMED["300 rows"], AS_ASSUMED["five rows a person"], NOT_AS_ASSUMED["too sure; 20% known"]],
    ids=["small", "people", "corrected"],
)
def test_intervals_cover_and_verdicts_hold_at_the_bound(world):
    found = simulate(world, 150)
    assert found.least_coverage >= 0.91
    assert max(found.passes, found.fails) <= 0.05


def test_a_rate_among_positives_allows_for_unequal_base_rates():
    frame = applicants(200_000, rates=(0.7, 0.5))
    label = frame.luck < np.where(frame.truth == "Black", 0.15, 0.7)
    assert rate(estimated(frame, y_true=label), "tpr", race="Black")["value"] == pytest.approx(0.5, abs=0.02)


def test_a_later_stage_allows_for_who_reached_it():
    frame = applicants(200_000, rates=(0.8, 0.2))
    second = frame.y_pred * (frame.luck < np.where(frame.truth == "Black", 0.3, 0.7))
    report = estimated(frame, y_pred=None, stages={"first": frame.y_pred, "second": second})
    assert rate(report["stages"][1], race="Black")["value"] == pytest.approx(0.3, abs=0.02)


def test_a_pass_needs_both_estimates_and_says_that_groups_are_estimated():
    fair = estimated(applicants(rates=(0.6, 0.6)), trust_estimates=True)
    assert fair["verdict"] == "pass"
    assert "The groups are estimated from probabilities" in said(fair).split("Pass:")[1]
    near = estimated(applicants(rates=(0.6, 0.48)))
    assert {one["estimate"]: one["verdict"] for one in near["requirements"][0]["checks"]} == {
        "regression": "undecided",
        "weighted": "pass",
    }
    assert near["verdict"] == "undecided"


def test_probabilities_that_never_vary_give_no_pass():
    report = estimated(applicants().assign(White=0.7, Black=0.3))
    assert report["verdict"] == "undecided"
    assert "differ too little" in rate(report, race="Black")["reason"]


def test_true_values_undo_a_wrong_pass():
    frame = applicants(50_000, rates=(0.6, 0.3), direct=0.3)
    truth = frame.groupby("truth").y_pred.mean()
    assert truth.Black / truth.White < 0.75
    assert estimated(frame, trust_estimates=True)["verdict"] == "pass"
    report = estimated(frame, **with_truth(frame, 0.2))
    assert report["verdict"] == "fail"
    assert ratio(report) == pytest.approx(truth.Black / truth.White, abs=0.03)


def test_true_values_lift_a_wrong_fail():
    frame = applicants(50_000, rates=(0.7, 0.7), direct=-0.22)
    assert estimated(frame)["verdict"] == "fail"
    report = estimated(frame, **with_truth(frame, 0.2))
    assert report["verdict"] == "undecided"
    assert report["requirements"][0]["checks"][0]["verdict"] == "pass"


@pytest.mark.parametrize(("sharpening", "is_off"), [(1, False), (3, True)])
def test_calibration_is_checked(sharpening, is_off):
    frame = applicants(sharpening=sharpening)
    calibration = estimated(frame, **with_truth(frame, 0.1))["estimated"]["race"]["calibration"]
    assert [one["is_off"] for one in calibration] == [is_off] * 2
    assert (calibration[0]["slope"] < 0.8) == is_off


def test_faulty_probabilities_with_too_few_true_values_give_no_pass():
    frame = applicants(rates=(0.6, 0.6), sharpening=-1)
    report = estimated(frame, **with_truth(frame, 0.004))
    assert (report["verdict"], report["estimated"]["race"]["is_corrected"]) == ("undecided", False)
    assert "not calibrated" in report["doubts"][0]


def test_true_values_of_the_approved_only_correct_nothing_and_give_no_pass():
    frame = applicants(rates=(0.6, 0.6))
    report = estimated(frame, **with_truth(frame, frame.y_pred))
    assert "corrected" not in report["estimates"]
    assert "too one-sided" in report["doubts"][0]
    assert ratio(report) == ratio(estimated(frame))


def test_the_likeliest_group_is_not_taken_for_the_truth():
    frame = applicants()
    with pytest.raises(InputError, match="made from the probabilities"):
        estimated(frame, sensitive_features={"race": frame[["White", "Black"]].idxmax(axis=1)})


def test_counts_give_the_figures_of_their_rows():
    frame = applicants(5000).assign(Black=lambda rows: rows.Black.round(1), White=lambda rows: 1 - rows.Black)
    frame["truth"] = frame.truth.where(frame.luck < 0.3, "")
    table = frame.groupby(["White", "Black", "truth", "y_pred"]).size().reset_index(name="n")
    by_row = estimated(frame, sensitive_features={"race": frame.truth})
    by_count = estimated(table, count=table.n, sensitive_features={"race": table.truth})
    for name, summary in by_row["estimates"].items():
        assert rate(by_count["estimates"][name], race="Black") == pytest.approx(rate(summary, race="Black"), rel=1e-3)


def test_a_change_between_two_models_is_paired():
    frame = applicants()
    earlier = frame.y_pred * ~((frame.truth == "Black") & (frame.luck < 0.1))
    report = estimated(frame, against={"y_pred": earlier})
    change = rate(report["changes"], race="Black")
    assert 0.02 < change["low"] < 0.032 < change["high"] < 0.045


def test_rows_without_probabilities_are_a_group_of_their_own():
    frame = applicants(rates=(0.6, 0.6))
    frame.loc[:999, ["White", "Black", "y_pred"]] = [np.nan, np.nan, 0]
    report = estimated(frame)
    assert (report["verdict"], report["unknown"]) == ("fail", {"race": 1000})
    assert estimated(frame, exclude_missing=True, trust_estimates=True)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((1.2, -0.2), r"row 8: .* is 1\.2, but a probability"),
        ((70, 30), "divide them by 100"),
        ((0.7, 0.29), r"add up to 0\.99, not 1"),
        ((0, 0), "add up to 0, not 1"),
        ((1, np.nan), "is empty, but other"),
    ],
)
def test_what_is_no_probability_is_refused(row, message):
    frame = applicants(200)
    frame.loc[7, ["White", "Black"]] = row
    with pytest.raises(InputError, match=message):
        estimated(frame)


def test_rounded_probabilities_are_taken():
    chances = pd.DataFrame(np.random.default_rng(0).dirichlet([1] * 6, 2000)).round(2)
    assert (chances.sum(axis=1) - 1).abs().max() > 0.015
    report = audit(y_pred=np.arange(2000) % 2, estimated={"race": chances})
    assert sum(entry["rows"] for entry in report["slices"]) == pytest.approx(2000, abs=3)


@pytest.mark.parametrize("option", ["query", "adjust_for"])
def test_what_it_cannot_be_joined_with_is_refused(option):
    frame = applicants(200)
    with pytest.raises(InputError, match="can't both be given"):
        estimated(frame, **{option: frame.sex})


def test_a_pooled_rule_does_not_skip_the_estimated_groups():
    frame = applicants(2000)
    with pytest.raises(InputError, match="can't be pooled"):
        estimated(frame, sensitive_features=frame.sex, within=frame.luck < 0.5, require=f"{FOUR_FIFTHS} pooled")


def test_the_option_the_groups_file_and_python_agree(tmp_path):
    frame = applicants(3000).assign(half=lambda rows: rows.Black / 2, rest=lambda rows: rows.Black / 2)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "g.json").write_text(json.dumps({"estimated": {"race": {"White": "White", "Black": ["half", "rest"]}}}))
    for options in (COLUMNS, (*COLUMNS[:3], "Black=half", "Black=rest"), ("--groups", tmp_path / "g.json")):
        assert evenhand("eval", "--pred", tmp_path / "rows.csv", *options, "--report", tmp_path / "r.json") == 0
        report = json.loads((tmp_path / "r.json").read_text())
        expected = gap_of(estimated(frame), "selection_rate", "race")["range"]
        assert gap_of(report, "selection_rate", "race")["range"] == pytest.approx(expected)


def test_a_stratum_with_true_values_is_corrected_though_the_others_have_none():
    frame = applicants(50_000, rates=(0.6, 0.3), direct=0.3)
    is_branch = frame.sex == "F"
    assert estimated(frame, within=frame.sex, trust_estimates=True)["verdict"] == "pass"
    report = estimated(frame, within=frame.sex, **with_truth(frame, 0.5 * is_branch))
    assert report["verdict"] == "fail"
    assert ["corrected" in part["estimates"] for part in report["strata"]] == [True, False]


def test_being_known_may_depend_on_the_probabilities_in_any_way():
    frame = applicants()
    report = estimated(frame, **with_truth(frame, np.where(frame.Black.between(0.3, 0.7), 0.6, 0.04)))
    assert slice_of(report, race="Black")["rows"] == pytest.approx((frame.truth == "Black").sum(), rel=0.1)
    assert rate(report, race="Black")["low"] < 0.32 < rate(report, race="Black")["high"] < 0.4


def test_being_known_may_depend_on_a_number_in_any_way():
    frame = applicants()
    price = np.random.default_rng(1).normal(6, np.where(frame.truth == "Black", 2.5, 1))
    known = with_truth(frame, np.where(price > 7.5, 0.8, 0.1))
    report = estimated(frame, y_true=price, y_pred=None, task="regression", require=[], **known)
    assert gap_of(report, "mean_outcome", "race")["range"]["low"] == 0
    assert not any(one["is_off"] for one in report["estimated"]["race"]["calibration"])


def test_calibration_is_checked_under_the_weights():
    frame = applicants(100_000)
    frame = frame[(frame.y_pred == 0) | (frame.index % 5 == 0)]
    report = estimated(frame, sample_weight=1 + 4 * frame.y_pred, **with_truth(frame, 0.3))
    assert not any(one["is_off"] for one in report["estimated"]["race"]["calibration"])


def test_a_group_that_is_dropped_whole_gives_no_pass():
    frame = applicants(50_000)
    report = estimated(frame, y_pred=frame.y_pred.where(frame.truth == "White"), drop_incomplete=True)
    assert report["verdict"] == "undecided"
    assert "No complete row is left of 'Black" in report["doubts"][0]
    white, black = (entry["rows"] / entry["of"] for entry in report["incomplete"]["slices"])
    assert (white, black) == pytest.approx((0, 1), abs=0.03)


def test_probabilities_of_0_and_1_give_no_pass():
    frame = applicants(rates=(0.6, 0.44)).round({"White": 0, "Black": 0})
    assert ratio(estimated(frame)) > 0.8
    assert "Every probability is 0 or 1" in estimated(frame)["doubts"][0]


@pytest.mark.parametrize("option", [{"filter": {"race": "Black"}}, {"groups": {"some": {"race": "Black"}}}])
def test_no_condition_picks_the_known_rows_only(option):
    frame = applicants(2000)
    with pytest.raises(InputError, match="only the rows with a true value"):
        estimated(frame, **with_truth(frame, 0.3), **option)


@pytest.mark.parametrize("sensitive", [None, "sex"])
def test_classes_without_labels(sensitive):
    frame = applicants()
    grade = np.where(frame.y_pred, np.where(frame.luck < 0.5, "approve", "counter"), "deny")
    report = estimated(frame, y_pred=grade, sensitive_features=frame.get(sensitive), favourable=["approve", "counter"])
    assert ratio(report["classes"][0]) == pytest.approx(ratio(estimated(frame)))


def test_a_few_true_values_do_not_silence_an_alarm():
    frame = pd.concat([applicants(20_000, (0.6, 0.6)), applicants(5000, seed=1)], ignore_index=True)
    for share in (0, 0.03):
        assert estimated(frame, period=frame.index // 5000, **with_truth(frame, share))["alarm"] == "4"
