"""A pass must hold under every reading that the input leaves open, and one option settles each."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from statsmodels.formula.api import ols

from benchmarks.populations import FLAWS, OPTIONS, pairs_for
from benchmarks.verdicts import verdicts
from evenhand import audit, load_report
from evenhand.data.io import chunks
from evenhand.fairness.stats.bounds import highest_mean
from evenhand.messages.doubts import remedies
from tests.helpers import evenhand, said

RULE = "--require 'impact_ratio>=0.8'"
COUNTS = "--total applied --selected hired"
PAY = "--task regression --label pay"


@pytest.fixture
def judged(tmp_path):
    def run(frame, options, path=None):
        if path is None:
            frame.to_csv(path := tmp_path / "p.csv", index=False)
        attribute = [] if "--estimated" in options else ["--sensitive", "sex"]
        evenhand("eval", "--pred", path, *attribute, *shlex.split(options), "--report", tmp_path / "r.json")
        return json.loads((tmp_path / "r.json").read_text())

    return run


def doubt(report):
    """The kind of its one doubt, and the figure that this gives."""
    assert report["verdict"] == "undecided"
    (notice,) = [one for one in report["notices"] if one["text"] in report["doubts"]]
    return notice["kind"], notice["fields"].get("found", {}).get("value")


def near(value, by=0.001):
    return pytest.approx(value, abs=by)


def rows_with(column="hired", size=2000, **rates):
    """Exactly these rates, in a fixed random order."""
    parts = [pd.DataFrame({"sex": sex, column: 1 * (np.arange(size) < rate * size)}) for sex, rate in rates.items()]
    return pd.concat(parts).sample(frac=1, random_state=0).reset_index(drop=True)


def cells(*rows, by):
    return pd.DataFrame(rows, columns=[*by.split(), "sex", "applied", "hired"])


@pytest.mark.parametrize("name", ["rejected", "y_pred", "approved_eviction"])
def test_a_decision_that_may_be_a_harm_must_pass_both_ways(judged, name):
    rows, options = rows_with(name, F=0.95, M=0.85), f"--decision {name} {RULE}"
    assert doubt(judged(rows, options)) == ("which_is_good", near(1 / 3))
    assert [judged(rows, f"{options} --favourable {side}")["verdict"] for side in (0, 1)] == ["fail", "pass"]
    assert judged(rows_with(name, F=0.5, M=0.5), options)["verdict"] == "pass"


def test_a_plainly_good_decision_is_not_doubted_and_a_plain_harm_gives_no_fail(judged):
    assert judged(rows_with(F=0.95, M=0.85), f"--decision hired {RULE}")["verdict"] == "pass"
    assert doubt(judged(rows_with("rejected", F=0.1, M=0.05), f"--decision rejected {RULE}"))[0] == "which_is_good"


def test_a_funnel_may_be_one_of_harms(judged):
    rows = rows_with("arrested", F=0.95, M=0.85).assign(stopped=1)
    assert doubt(judged(rows, f"--stages stopped arrested {RULE}")) == ("which_is_good", near(1 / 3))


def test_an_approval_rate_is_filled_from_the_other_end_too(judged):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": ["F", "M"] * 3000, "score": rng.random(6000)})
    rows.loc[(rows.sex == "F") & (rows.score < 0.3), "score"] = 0.4
    options = f"--score score --approval-rate 0.15 {RULE}"
    assert doubt(judged(rows, options)) == ("which_is_good", near(0.016))
    assert judged(rows, f"{options} --favourable 1")["verdict"] == "pass"


@pytest.mark.parametrize(("name", "words"), [("decision", [0, 1]), ("state", ["declined", "approved"])])
def test_another_column_may_hold_the_decisions(judged, name, words):
    rows = rows_with(name, F=0.2, M=0.5).assign(y_score=np.random.default_rng(0).random(4000))
    rows[name] = np.take(words, rows[name])
    options = f"--favourable 1 {RULE}"
    assert doubt(judged(rows, options)) == ("other_decisions", near(0.4))
    assert judged(rows, f"{options} --threshold 0.5")["verdict"] == "pass"
    assert (
        judged(rows.rename(columns={name: "colour"}).assign(colour=rows.sex.str.lower()), options)["verdict"] == "pass"
    )


def test_named_scores_may_decide_in_place_of_y_pred(judged):
    rows = rows_with("y_pred", F=0.5, M=0.5)
    rows["new"] = np.random.default_rng(0).random(4000) * np.where(rows.sex == "F", 0.5, 1)
    assert doubt(judged(rows, f"--score new --favourable 1 {RULE}")) == ("scores_may_decide", 0)
    assert judged(rows, f"--score new --decision y_pred --favourable 1 {RULE}")["verdict"] == "pass"


def test_an_unused_column_may_hold_weights(judged):
    rows = rows_with(F=0.5, M=0.5)
    rows["weight"] = np.where((rows.sex == "F") & (rows.hired == 0), 3, 1)
    assert doubt(judged(rows, f"--decision hired {RULE}")) == ("may_be_weights", near(0.5))
    assert judged(rows, f"--decision hired --weight '' {RULE}")["verdict"] == "pass"


def test_a_score_named_like_a_rank_is_read_from_both_ends(judged):
    sex = np.tile(["M", "M", "F", "F", "F", "M", "F", "M"], 400)
    rows = pd.DataFrame({"job": np.arange(3200) // 8, "rank": np.arange(3200) % 8 + 1, "sex": sex})
    assert doubt(judged(rows, f"--query job --score rank --top-k 2 --favourable 1 {RULE}")) == ("may_be_ranks", 0)


def test_labels_that_look_reversed_are_read_both_ways(judged):
    rates = {("F", 1): 0.2, ("M", 1): 0.2, ("F", 0): 0.5, ("M", 0): 0.8}
    rows = pd.concat(rows_with("y_pred", **{sex: rate}).assign(y_true=label) for (sex, label), rate in rates.items())
    assert doubt(judged(rows, "--require tpr=0.1")) == ("labels_may_be_reversed", near(0.3))
    assert judged(rows, "--require tpr=0.1 --positive 1")["verdict"] == "pass"


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["selection_rate", "tpr", "fpr", "precision", "accuracy"]))
def test_dropped_rows_get_the_worst_of_all_ways_to_fill_them(seed, metric):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"sex": rng.choice(list("FMX"), 30_000), "y_true": rng.random(30_000) < 0.5})
    rows["y_pred"] = rows.y_true ^ (rng.random(30_000) < 0.3)
    role = "y_pred" if metric == "selection_rate" else rng.choice(["y_true", "y_pred"])
    is_blank = rng.random(30_000) < np.where(rows.sex == "F", 0.3, 0.05)

    def value(sex, fill):
        own = rows.assign(**{role: rows[role].where(~is_blank, fill)})[rows.sex == sex]
        label, decision = own.y_true.astype(bool), own.y_pred.astype(bool)
        parts = {"selection_rate": decision, "tpr": decision[label], "fpr": decision[~label]}
        return (parts | {"precision": label[decision], "accuracy": label == decision})[metric].mean()

    other = rows["y_pred" if role == "y_true" else "y_true"]
    values = {sex: [value(sex, fill) for fill in (False, True, other, ~other)] for sex in "FMX"}
    widest = max(max(values[high]) - min(values[low]) for high in values for low in values if high != low)
    arrays = {"y_true": rows.y_true, "y_pred": rows.y_pred} | {role: (1.0 * rows[role]).mask(is_blank)}
    options = {"sensitive_features": rows.sex, "drop_incomplete": True, "require": f"{metric}=0.07"}
    assert doubt(audit(**arrays, **options)) == ("dropped_rows_may_differ", near(widest, 1e-9))
    assert audit(**arrays, **options, missing_at_random=True)["verdict"] == "pass"


def test_a_few_dropped_rows_cannot_break_a_pass_but_those_waiting_can(judged):
    rows = rows_with(F=0.5, M=0.5)
    few = rows.assign(hired=rows.hired.mask(rows.index < 80))
    assert judged(few, f"--decision hired --drop-incomplete {RULE}")["verdict"] == "pass"
    waiting = rows.assign(screened=1, hired=rows.hired.mask((rows.sex == "F") & (rows.index % 2 == 0)))
    kind, ratio = doubt(judged(waiting, f"--stages screened hired --drop-incomplete {RULE}"))
    assert (kind, ratio) == ("dropped_rows_may_differ", near(0.5, 0.03))


def panel(people, gap):
    rng = np.random.default_rng(0)
    pay = np.repeat(rng.normal(50_000, 12_000, people // 2), 2) - gap * (np.arange(people) % 2)
    rows = pd.DataFrame({"staff_no": np.arange(people), "sex": ["M", "F"] * (people // 2), "pay": pay})
    return pd.concat(rows.assign(pay=(rows.pay + rng.normal(0, 300, people)).round(2)) for _ in range(60))


@pytest.mark.parametrize(("gap", "as_rows"), [(0, "pass"), (5000, "fail")])
def test_people_who_recur_give_neither_a_pass_nor_a_fail(judged, gap, as_rows):
    rows, options = panel(24, gap), f"{PAY} --require 'mean_outcome_ratio>=0.95'"
    report, named = judged(rows, options), judged(rows, f"{options} --person staff_no")
    assert doubt(report) == ("people_recur", near(named["requirements"][0]["checks"][0]["value"]))
    assert named["verdict"] == "undecided"
    assert judged(rows, f"{options} --distinct-people")["verdict"] == as_rows


def test_a_handful_of_people_are_known_by_their_columns_name(judged):
    rows, options = panel(6, 0), f"{PAY} --require 'mean_outcome_ratio>=0.9'"
    assert doubt(judged(rows, options)) == ("people_recur", None)


def test_columns_that_only_describe_people_are_no_identifiers(judged):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(18, 70, 4000), "office": rng.integers(0, 30, 4000)})
    rows["sex"] = np.where(rows.age < 45, "F", "M")
    rows["pay"] = 40_000 + 500 * abs(rows.age - 44.5) + 100 * rows.office
    assert judged(rows, f"{PAY} --require 'mean_outcome_ratio>=0.98'")["verdict"] == "pass"


@pytest.mark.parametrize("seed", range(5))
def test_a_search_finds_nothing_in_noise_that_was_copied(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(400, 4)).round(1), columns=list("abcd"))
    rows = rows.assign(sex=rng.choice(["F", "M"], 400), y_true=rng.integers(0, 2, 400), y_pred=rng.integers(0, 2, 400))
    rows = rows.sample(8000, replace=True, random_state=seed).reset_index(drop=True)
    for attributes in ({"sensitive_features": rows.sex}, {}):
        assert audit(rows.y_true, rows.y_pred, search=rows[list("abcd")], **attributes)["found"] == []


def test_a_quota_must_pass_whatever_it_counts_among(judged):
    rows = pd.DataFrame({"month": np.repeat(["2024-01", "2024-02"], 4000), "sex": ["F", "M"] * 4000})
    rows["score"] = np.tile(np.linspace(1, 0, 4000), 2) + 10 * ((rows.sex == "M") & (rows.index % 4000 < 2000))
    options = f"--score score --top-k 2000 --period month --favourable 1 {RULE}"
    assert doubt(judged(rows, options)) == ("quota_among", 0)
    assert [judged(rows, f"{options} --quota-per {per}")["verdict"] for per in ("all", "period")] == ["fail", "pass"]
    by_stratum = judged(rows, options.replace("--period", "--within") + " --quota-per stratum")
    assert [part["counts"]["selected"] for part in by_stratum["strata"]] == [2000, 2000]


def test_a_gap_in_every_period_is_not_hidden_by_the_mix(judged):
    kinds = [[("F", 20, 4), ("M", 100, 40)], [("F", 100, 45), ("M", 20, 17)]]
    rows = cells(*((f"2024-{month + 1:02}", *row) for month in range(12) for row in kinds[month % 2]), by="month")
    rows = rows.assign(applied=rows.applied * 2, hired=rows.hired * 2)
    report = judged(rows, f"{COUNTS} --period month --require 'impact_ratio>=0.7'")
    assert report["requirements"][0]["checks"][0]["value"] > 0.85
    assert report["verdict"] != "pass"
    halved = judged(
        rows.assign(applied=rows.applied // 2, hired=rows.hired // 2)[:20],
        f"{COUNTS} --period month --require 'impact_ratio>=0.7'",
    )
    assert doubt(halved) == ("like_with_like", near((0.2 + 0.45) / (0.4 + 0.85)))


def test_the_latest_periods_are_judged_together(judged):
    months = pd.period_range("2020-01", periods=60, freq="M").astype(str)
    rows = [(month, sex, 40, 10 if sex == "F" and month >= "2024-07" else 20) for month in months for sex in "FM"]
    report = judged(cells(*rows, by="month"), f"{COUNTS} --period month {RULE}")
    assert doubt(report) == ("lately_broken", near(0.5))
    assert "From 2024-07 to 2024-12" in report["doubts"][0]


def test_small_strata_that_cancel_give_no_pass(judged):
    rows = [(store, sex, 6, 4 * ((sex == "F") == (store % 2))) for store in range(200) for sex in "FM"]
    options = f"{COUNTS} --within store --require 'impact_ratio>=0.8 pooled'"
    assert doubt(judged(cells(*rows, by="store"), options))[0] == "gap_varies"


@pytest.mark.parametrize(("size", "rate", "minority"), [(4, 0.5, 0.5), (12, 0.1, 0.1), (200, 0.02, 0.2)])
def test_equal_gaps_are_seldom_taken_to_differ(size, rate, minority):
    rng = np.random.default_rng(size)
    rows = 40 * size
    options = {"within": np.arange(rows) // size, "require": "selection_rate=0.2 pooled"}
    draws = (
        audit(y_pred=rng.random(rows) < rate, sensitive_features=rng.random(rows) < minority, **options)
        for _ in range(12)
    )
    assert sum(one["kind"] == "gap_varies" for report in draws for one in report["notices"]) <= 1


@pytest.mark.parametrize("ending", ["", " pooled"])
def test_people_who_were_never_compared_withhold_a_pass(judged, ending):
    rows = cells(("a", "F", 2000, 1000), ("a", "M", 8000, 4000), ("b", "F", 1000, 0), by="dept")
    options = f"{COUNTS} --within dept --require 'impact_ratio>=0.8{ending}'"
    assert doubt(judged(rows, options)) == ("never_compared", near(2 / 3))
    assert judged(rows, f"{options} --exclude-undefined")["verdict"] == "pass"
    assert judged(rows.assign(hired=rows.applied // 2), options)["verdict"] == "pass"
    mostly = rows.assign(applied=[2000, 8000, 30_000], hired=[1000, 4000, 15_000])
    assert doubt(judged(mostly, options)) == ("never_compared", None)


def test_lists_of_one_group_do_not_dilute_a_gap(judged):
    lists = [list("FFFF")] * 300 + [list("MMMM")] * 300 + [list("MMFF")] * 30
    rows = pd.DataFrame({"job": np.arange(2520) // 4, "sex": np.ravel(lists), "score": -(np.arange(2520) % 4)})
    assert doubt(judged(rows, f"--query job --score score --top-k 2 --favourable 1 {RULE}")) == ("like_with_like", 0)


def salaries(gap, seed=0):
    """Pay peaks in mid-career, where the women are."""
    rng = np.random.default_rng(seed)
    is_female = rng.random(1500) < 0.5
    years = rng.normal(20, np.where(is_female, 4, 9)).clip(0, 40).round(1)
    pay = 70_000 - 70 * (years - 22) ** 2 - gap * is_female + rng.normal(0, 3000, 1500)
    return pd.DataFrame({"sex": np.where(is_female, "F", "M"), "years": years, "pay": pay.round(2)})


@pytest.mark.parametrize(("gap", "verdict", "by_a_line"), [(0, "pass", "fail"), (4500, "fail", "undecided")])
@pytest.mark.parametrize("wild", [None, 9999, -1e6])
def test_an_adjustment_follows_a_curve_past_wild_values(judged, gap, verdict, by_a_line, wild):
    rows, options = salaries(gap), f"{PAY} --adjust-for years --require 'mean_outcome=2000 adjusted'"
    truth = ols("pay ~ sex + years + I(years ** 2)", rows).fit().params["sex[T.M]"]
    if wild is None:
        assert judged(rows, f"{options} --adjustment line")["verdict"] == by_a_line
    else:
        rows.loc[:5, "years"] = wild
    report = judged(rows, options)
    assert (report["verdict"], report["requirements"][0]["checks"][0]["value"]) == (verdict, near(abs(truth), 200))


def test_an_adjusted_ratio_is_of_plain_means(judged):
    rows = pd.DataFrame({"sex": ["F", "M"] * 1000, "grade": np.repeat(["a", "b"], 1000)})
    rows["pay"] = np.random.default_rng(0).normal(50_000, 3000, 2000).round(2) + 400_000 * (rows.index % 40 == 1)
    report = judged(rows, f"{PAY} --adjust-for grade --require 'mean_outcome_ratio>=0.9 adjusted'")
    means = rows.groupby("sex").pay.mean()
    assert (report["verdict"], report["adjusted"][0]["ratio"]["value"]) == ("fail", near(means.M / means.F))
    assert report["requirements"][0]["checks"][0]["value"] == near(means.F / means.M)


@pytest.mark.parametrize(("alone", "verdict"), [(0.2, "pass"), (0.6, "undecided")])
def test_an_adjusted_gap_must_cover_most_of_each_group(judged, alone, verdict):
    rows = salaries(0)
    rows["title"] = np.where((rows.sex == "F") & (rows.index % 10 < 10 * alone), "typist", "clerk")
    rows["pay"] -= 20_000 * (rows.title == "typist")
    report = judged(rows, f"{PAY} --adjust-for years title --require 'mean_outcome=2000 adjusted'")
    assert report["verdict"] == verdict
    assert verdict == "pass" or doubt(report) == ("never_compared", None)


def test_adjusted_gaps_that_cancel_give_no_pass(judged):
    rows = salaries(0)
    rows["pay"] += 8000 * (rows.sex == "F") * np.sign(rows.years - 20)
    report = judged(rows, f"{PAY} --adjust-for years --require 'mean_outcome=2000 adjusted'")
    assert doubt(report)[0] == "gap_varies"


@pytest.mark.parametrize(("gap", "added_up"), [(0, "fail"), (4000, "pass")])
def test_columns_that_interact_give_no_wrong_verdict(judged, gap, added_up):
    rng = np.random.default_rng(0)
    is_female, is_senior = rng.random((2, 4000)) < 0.5
    is_matched = rng.random(4000) < np.where(is_female, 0.8, 0.2)
    rows = pd.DataFrame({"sex": np.where(is_female, "F", "M"), "senior": is_senior, "city": is_matched == is_senior})
    rows["pay"] = rng.normal(50_000 + 6500 * is_matched - gap * is_female, 2000).round(2)
    options = f"{PAY} --adjust-for senior city --require 'mean_outcome=2000 adjusted'"
    assert doubt(judged(rows, options)) == ("columns_interact", near(gap, 250))
    assert judged(rows, f"{options} --adjustment curve")["verdict"] == added_up


def test_rows_that_lack_an_adjusting_number_give_no_fail_by_themselves(judged):
    rows, options = salaries(0), f"{PAY} --adjust-for years --require 'mean_outcome=1000 adjusted'"
    rows["years"] = rows.years.mask(abs(rows.years - 22) > np.where(rows.sex == "F", 4, 10))
    kind, gap = doubt(judged(rows, options))
    assert (kind, gap) == ("rows_not_adjusted", near(0, 400))
    assert judged(rows, f"{options} --filter years!= --exclude-undefined")["verdict"] == "pass"
    assert judged(rows, f"{options} --adjustment curve")["verdict"] == "fail"


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_bound_on_an_estimated_groups_mean_is_the_linear_programmes(seed):
    rng = np.random.default_rng(seed)
    chance, values, weight = rng.choice([0, 0.3, 0.8, 1], 60), rng.normal(size=60), rng.uniform(0.5, 2, 60)
    bins = np.array([(chance == one) * weight for one in np.unique(chance)])
    best = linprog(-weight * values, A_eq=bins, b_eq=bins @ chance, bounds=(0, 1))
    assert highest_mean(values, np.ones(60), chance, weight, 10**5) == pytest.approx(-best.fun / (weight @ chance))


@pytest.mark.parametrize(("sure", "ratio"), [(0.8, 0.3 / 0.7), (0.99, None)])
def test_estimates_pass_without_true_values_only_within_their_bounds(judged, tmp_path, sure, ratio):
    rows = pd.DataFrame(
        [(p, 1 - p, yes, 5000) for p in (sure, 1 - sure) for yes in (0, 1)], columns=["f", "m", "hired", "n"]
    )
    options = f"--count n --decision hired --estimated sex F=f M=m {RULE}"
    if ratio is None:
        assert judged(rows, options)["verdict"] == "pass"
        return
    assert doubt(judged(rows, options)) == ("estimates_unchecked", near(ratio))
    assert judged(rows, f"{options} --trust-estimates")["verdict"] == "pass"
    evenhand("report", tmp_path / "r.json", "--memo", tmp_path / "memo.html", "--card", tmp_path / "card.md")
    report = load_report(tmp_path / "r.json")
    for text in (said(report), report.to_html(), *((tmp_path / name).read_text() for name in ("memo.html", "card.md"))):
        assert "The user vouched for" in text


def test_the_brief_offers_the_settling_options_as_commands(judged, tmp_path, capsys):
    report = judged(rows_with("rejected", F=0.95, M=0.85), f"--decision rejected {RULE}")
    assert [way[1:] for way in remedies(report["notices"][0])] == [("favourable", 0), ("favourable", 1)]
    printed = " ".join(capsys.readouterr().out.replace("\\\n", "").split())
    assert "If being rejected is a harm, it is 0.333" in printed
    assert f"{RULE} --favourable 0" in printed


def test_python_hears_of_its_own_keywords():
    rows = rows_with("y_pred", F=0.95, M=0.85)
    (reason,) = audit(y_pred=rows.y_pred, sensitive_features=rows.sex, require="impact_ratio>=0.8")["doubts"]
    assert ("`favourable=0`" in reason, "--" in reason) == (True, False)


def test_a_folder_is_read_the_other_ways_too(judged, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "SMALL_CHUNKS", 0)
    decided = rows_with("decision", F=0.2, M=0.5).assign(y_score=np.random.default_rng(0).random(4000))
    cases = [
        (decided, f"--favourable 1 {RULE}", ("other_decisions", near(0.4))),
        (panel(24, 0), f"{PAY} --require 'mean_outcome_ratio>=0.95'", ("people_recur", None)),
    ]
    for number, (rows, options, expected) in enumerate(cases):
        (folder := tmp_path / str(number)).mkdir()
        for part in range(4):
            rows[part * len(rows) // 4 : (part + 1) * len(rows) // 4].to_csv(folder / f"{part}.csv", index=False)
        assert doubt(judged(None, options, folder)) == expected


def test_every_option_is_mixed_with_flaws():
    assert {option for flaw in FLAWS.values() for pair in pairs_for(flaw) for option in pair} == set(OPTIONS)


@pytest.mark.slow
@pytest.mark.parametrize(("is_breach", "least", "most"), [(True, 0, 0.05), (False, 0.9, 1)])
def test_generated_populations_get_the_verdict_that_they_deserve(is_breach, least, most):
    found = verdicts(range(2 * len(FLAWS)), is_breach=is_breach)
    assert least <= (found["verdict"] == "pass").mean() <= most
    assert is_breach or (found["verdict"] != "fail").all()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "repair"])
def test_training_and_repair_allow_for_people_who_recur(tmp_path, command):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"client": [f"C{one}" for one in range(120)], "sex": ["F", "M"] * 60})
    rows = people.assign(skill=np.repeat(rng.normal(size=60), 2)).sample(12_000, replace=True, random_state=0)
    rows = rows.assign(skill=rows.skill + rng.normal(0, 0.1, 12_000))
    rows = rows.assign(y_true=1 * (rows.skill > 0), y_score=1 / (1 + np.exp(-3 * rows.skill)))
    rows.to_csv(tmp_path / "rows.csv", index=False)

    def status(is_stated):
        out = tmp_path / f"out-{is_stated}"
        if command == "repair":
            options = ["--sensitive", "sex", "--features", "skill", "--favourable", 1, *shlex.split(RULE)]
            stated = ["--distinct-people"] * is_stated
            return evenhand("repair", "--pred", tmp_path / "rows.csv", *options, *stated, "--out", out)
        data = {"path": "rows.csv", "label": "y_true", "sensitive": ["sex"], "features": ["skill"], "favourable": 1}
        config = {"data": data, "audit": {"require": ["impact_ratio>=0.8"], "distinct_people": is_stated}}
        (tmp_path / "train.json").write_text(json.dumps(config))
        return evenhand("train", "--config", tmp_path / "train.json", "--out", out)

    assert [status(False), status(True)] == [3, 0]


@pytest.mark.parametrize("part", ["--period month", "--within month"])
@pytest.mark.parametrize("gone", ["blank", "withheld"])
def test_results_that_are_missing_in_one_part_withhold_a_pass(judged, part, gone):
    rows = cells(
        *((f"{2020 + at // 12}-{at % 12 + 1:02}", sex, 1000, 500) for at in range(30) for sex in "FM"), by="month"
    )
    is_gone = (rows.sex == "F") & (rows.month == "2022-06")
    options = f"{part} --require 'impact_ratio>=0.8{' pooled' * ('within' in part)}' --favourable 1"
    if gone == "withheld":
        report = judged(rows.assign(hired=rows.hired.astype(str).mask(is_gone, "<5")), f"{COUNTS} {options}")
    else:
        long = pd.concat(rows.assign(hired=np.where(is_gone, np.nan, yes), n=500) for yes in (0, 1))
        report = judged(long.drop(columns="applied"), f"--count n --decision hired --drop-incomplete {options}")
    assert report["verdict"] == "undecided"
    assert min(one["fields"].get("found", {}).get("value", 1) for one in report["notices"]) < 0.6


@pytest.mark.parametrize("word", ["Pending", "Decision pending", "Withdrawn by candidate"])
def test_pending_is_no_final_decision(judged, word):
    counts = {"F": [300, 200, 500], "M": [300, 700, 0]}
    values = ["Approved", "Denied", word]
    rows = pd.DataFrame(
        [(sex, *one) for sex in "FM" for one in zip(values, counts[sex], strict=True)], columns=["sex", "status", "n"]
    )
    options = f"--count n --decision status --positive Approved {RULE}"
    assert doubt(judged(rows.assign(n=rows.n * 10), options)) == ("may_be_waiting", near(0.5))
    assert judged(rows, f"{options} --filter 'status!={word}'")["verdict"] == "fail"


def test_gaps_that_cancel_over_two_columns_or_over_lists_give_no_pass(judged):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {name: rng.choice(list(two), 4000) for name, two in {"sex": "FM", "a": "xy", "b": "xy"}.items()}
    )
    is_ahead = (rows.sex == "F") == (rows.a == rows.b)
    paid = rows.assign(pay=rng.normal(50_000 + 7000 * is_ahead, 3000).round(2))
    report = judged(paid, f"{PAY} --adjust-for a b --require 'mean_outcome=2000 adjusted'")
    assert doubt(report) == ("gap_varies", near(7000, 500))
    ranked = rows.assign(job=(rows.a == rows.b) + 2 * (rows.index % 200), score=rng.random(4000) + 0.3 * is_ahead)
    assert doubt(judged(ranked, f"--query job --score score --top-k 3 --favourable 1 {RULE}"))[0] == "gap_varies"


def test_a_token_or_a_distant_number_is_no_comparison(judged):
    token = cells(("a", "F", 500, 250), ("a", "M", 9000, 4500), ("b", "F", 9000, 900), ("b", "M", 10, 1), by="dept")
    assert doubt(judged(token, f"{COUNTS} --within dept --require 'impact_ratio>=0.8 pooled'"))[0] == "never_compared"
    rows = salaries(0)
    rows["hours"] = np.where((rows.sex == "F") & (rows.index % 10 < 7), 20, 35) + rows.index % 7
    report = judged(rows, f"{PAY} --adjust-for years hours --require 'mean_outcome=2000 adjusted'")
    assert doubt(report)[0] == "never_compared"


def test_estimated_groups_are_compared_within_periods_too():
    rng = np.random.default_rng(0)
    month = rng.integers(1, 41, 12_000)
    chance = rng.beta(np.where(month % 2, 0.16, 0.04), np.where(month % 2, 0.04, 0.16))
    decision = rng.random(12_000) < np.where(month % 2, 0.55, 0.36) * np.where(rng.random(12_000) < chance, 0.78, 1)
    options = {"estimated": {"sex": {"F": chance, "M": 1 - chance}}, "trust_estimates": True, "favourable": 1}
    assert audit(y_pred=decision, require="impact_ratio>=0.8", **options)["verdict"] == "pass"
    report = audit(y_pred=decision, require="impact_ratio>=0.8", period=month, **options)
    assert doubt(report) == ("like_with_like", near(0.78, 0.05))


def test_gaps_that_cancel_over_a_period_and_an_adjusting_column_give_no_pass(judged):
    rows = salaries(0).assign(site=np.arange(1500) % 2, month=np.arange(1500) // 2 % 4 + 1)
    rows["pay"] += 2500 * np.where((rows.sex == "F") == (rows.site == rows.month % 2), 1, -1)
    report = judged(rows, f"{PAY} --adjust-for years site --period month --require 'mean_outcome=2000 adjusted'")
    assert doubt(report)[0] == "gap_varies"


def test_a_repair_takes_no_pending_label_for_a_no_and_asks_about_weights(tmp_path, capsys):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": rng.choice(["F", "M"], 6000), "skill": rng.normal(size=6000), "sample_weight": 2})
    rows = rows.assign(y_score=1 / (1 + np.exp(-3 * rows.skill)), y_true=np.where(rows.skill > 0, "good", "bad"))

    def status(frame, *options):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        given = ["--sensitive", "sex", "--positive", "good", "--favourable", 1, "--features", "skill", *options]
        return evenhand("repair", "--pred", tmp_path / "rows.csv", *given, *shlex.split(RULE), "--out", tmp_path / "o")

    assert status(rows.assign(y_true=rows.y_true.mask(rows.index % 9 == 0, "Pending"))) == 2
    assert "'Pending', which is no result yet" in capsys.readouterr().err
    assert [status(rows), status(rows, "--weight", "")] == [3, 0]


def test_rows_that_predict_would_not_decide_earn_a_repair_no_pass(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": rng.choice(["F", "M"], 8000), "skill": rng.normal(size=8000)})
    rows = rows.assign(y_score=1 / (1 + np.exp(-3 * rows.skill)), y_true=1 * (rows.skill > 0))
    rows.assign(skill=rows.skill.mask((rows.sex == "F") & (rows.index % 3 == 0))).to_csv(
        tmp_path / "p.csv", index=False
    )
    command = ["repair", "--pred", tmp_path / "p.csv", "--sensitive", "sex", "--favourable", 1, *shlex.split(RULE)]
    assert [evenhand(*command, *stated, "--out", tmp_path / "o") for stated in ([], ["--missing-at-random"])] == [3, 0]


def test_a_report_loses_its_pass_when_its_groups_file_changes(judged, tmp_path):
    (groups := tmp_path / "groups.json").write_text('{"require": "impact_ratio>=0.4"}')
    assert judged(rows_with(F=0.3, M=0.5), f"--decision hired --groups {groups}")["verdict"] == "pass"
    assert evenhand("report", tmp_path / "r.json") == 0
    groups.write_text('{"require": "impact_ratio>=0.9"}')
    assert evenhand("report", tmp_path / "r.json") == 3


def paid(women, men, size=2000):
    spread = np.tile(np.linspace(-9000, 9000, size), 2)
    return pd.DataFrame({"sex": np.repeat(["F", "M"], size), "pay": np.repeat([women, men], size) + spread.round()})


@pytest.mark.parametrize(("code", "sex", "women", "truth"), [(-1, "M", 45_000, "fail"), (999_999, "F", 50_000, "pass")])
def test_a_code_among_amounts_decides_nothing_until_it_is_stated(judged, code, sex, women, truth):
    rows, options = paid(women, 50_000), f"{PAY} --require 'mean_outcome_ratio>=0.95'"
    rows.loc[(rows.sex == sex) & (rows.index % 10 == 0), "pay"] = code
    report = judged(rows, options)
    assert doubt(report) == ("may_be_a_code", near(women / 50_000, 0.002))
    _, (_, key, value) = remedies(report["notices"][0])
    assert judged(rows, f"{options} --missing={code} --drop-incomplete --missing-at-random")["verdict"] == truth
    assert judged(rows, f"{options} --{key} '{value}'")["verdict"] == {"pass": "fail", "fail": "pass"}[truth]


def test_a_scale_that_runs_below_zero_has_no_codes(judged):
    rows = pd.DataFrame({"sex": np.repeat(["F", "M"], 3000), "pay": [-2, 0, 2] * 1000 + [-1, -1, 2] * 1000})
    assert judged(rows, f"{PAY} --require mean_outcome=0.2")["verdict"] == "pass"


def test_blank_amounts_may_be_as_high_as_the_highest_known(judged):
    rows = paid(50_000, 50_000)
    rows.loc[rows.index % 200 == 0, "pay"] = 400_000
    rows.loc[(rows.sex == "M") & (rows.index % 50 == 1), "pay"] = np.nan
    report = judged(rows, f"{PAY} --drop-incomplete --require 'mean_outcome_ratio>=0.9'")
    assert doubt(report) == ("dropped_rows_may_differ", near(51_750 / 58_750, 0.003))


def test_a_column_may_count_people_who_are_waiting(judged):
    rows, options = cells(("F", 5000, 1000), ("M", 5000, 1000), by=""), f"{COUNTS} {RULE}"
    assert doubt(judged(rows.assign(pending=[0, 3000]), options)) == ("counts_may_be_waiting", near(0.25))
    stated = f"{options} --missing-at-random"
    assert judged(rows.assign(pending=[0, 3000]), stated)["requirements"][0]["checks"][0]["value"] == near(0.4)
    for others in (
        {"pending": [0, 150], "withdrawn": [0, 150]},
        {"Still open": ["0", "*"]},
        {"pending": ["0%", "60%"]},
    ):
        assert doubt(judged(rows.assign(**others), options))[0] == "counts_may_be_waiting"
    funnel = f"--total applied --stages screened hired --favourable 1 {RULE}"
    assert doubt(judged(rows.assign(screened=4500, pending=[0, 3000]), funnel))[0] == "counts_may_be_waiting"
    assert judged(rows.assign(pending=[3000, 3000]), stated)["verdict"] == "pass"
    assert judged(rows.assign(pending=[5, 8]), options)["verdict"] == "pass"


def test_a_backlog_gives_no_fail(judged):
    rows, options = cells(("F", 2000, 360), ("M", 2000, 600), by="").assign(pending=[800, 0]), f"{COUNTS} {RULE}"
    assert doubt(judged(rows, options)) == ("counts_may_be_waiting", near(1))
    assert judged(rows, f"{options} --missing-at-random")["verdict"] == "pass"
    assert judged(rows.assign(pending=[8, 0]), options)["verdict"] == "fail"


@pytest.mark.parametrize(
    ("code", "beyond"), [(999_999, 1_100_000), (99_999, 0), (999_999.99, 0), (-1, -250), (0, 0), (100, 2)]
)
@pytest.mark.parametrize("kept", ["", "--filter 'pay!='"])
def test_a_code_is_found_whatever_lies_beyond_it(judged, code, beyond, kept):
    rows = paid(45_000, 50_000).astype({"pay": float})
    coded = rows.index[rows.sex == ("F" if code > 999 else "M")][:: 10 if code < 1e5 else 200]
    rows.loc[coded, "pay"] = code
    rows.loc[1, "pay"] = beyond or rows.pay[1]
    report = judged(rows, f"{PAY} {kept} --require 'mean_outcome_ratio>=0.92'")
    assert doubt(report)[0] == "may_be_a_code"


def test_a_row_may_add_up_only_some_of_the_others(judged):
    rows = [("White", 4000, 1200, 2000), ("Black", 700, 350, 210), ("Asian", 500, 250, 150)]
    rows.append(("All minorities", 1200, 600, 360))
    table = cells(
        *((race, sex, n, hired) for race, n, *both in rows for sex, hired in zip("FM", both, strict=True)), by="race"
    )
    report = judged(table, f"{COUNTS} --require 'impact_ratio>=0.76'")
    assert doubt(report) == ("kept_rows_may_be_totals", near(1800 / 2360))


def test_gaps_may_cancel_over_three_adjusting_columns(judged):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 2, (8000, 3)), columns=[*"abc"]).assign(sex=rng.choice(["F", "M"], 8000))
    rows["pay"] = rng.normal(50_000, 4000, 8000) + 8000 * ((rows.sex == "F") == (rows.a + rows.b + rows.c) % 2)
    kind, reach = doubt(judged(rows, f"{PAY} --adjust-for a b c --require 'mean_outcome=2000 adjusted'"))
    assert (kind, reach) == ("gap_varies", near(8000, 500))


def test_a_feature_may_be_the_weights_of_a_trained_model(tmp_path, capsys):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": rng.choice(["F", "M"], 20_000), "skill": rng.normal(size=20_000)})
    rows["hired"] = 1 * (rows.skill + rng.normal(size=20_000) > 0)
    is_heavy = (rows.sex == "F") == (rows.skill < 0)
    rows.assign(fnlwgt=np.where(is_heavy, 9, 1)).to_csv(tmp_path / "rows.csv", index=False)

    def printed(**stated):
        data = {"path": "rows.csv", "label": "hired", "sensitive": "sex", "favourable": 1, **stated}
        (config := tmp_path / "c.json").write_text(
            json.dumps({"data": data, "audit": {"require": "impact_ratio>=0.8"}})
        )
        evenhand("train", "--config", config, "--out", tmp_path / "model")
        return " ".join(capsys.readouterr().out.split())

    assert "with 'fnlwgt' for weights" in printed()
    assert "with 'fnlwgt' for weights" in printed(features="skill")
    again = ["eval", "--pred", tmp_path / "model/preds.csv", "--sensitive", "sex", *shlex.split(RULE)]
    assert [evenhand(*again), evenhand(*again, "--weight", "")] == [3, 0]
    capsys.readouterr()
    assert "Pass" in printed(keep="fnlwgt")
    assert "Fail" in printed(weight="fnlwgt")


def test_training_refuses_a_code_in_a_numeric_label_until_it_is_stated(tmp_path, capsys):
    rows = paid(45_000, 50_000).assign(years=lambda rows: rows.pay // 1000)
    rows.assign(pay=rows.pay.mask(rows.index % 20 == 0, -1)).to_csv(tmp_path / "rows.csv", index=False)

    def status(**stated):
        data = {"path": "rows.csv", "label": "pay", "task": "regression", "sensitive": "sex", **stated}
        (tmp_path / "c.json").write_text(json.dumps({"data": data}))
        return evenhand("train", "--config", tmp_path / "c.json", "--out", tmp_path / "model")

    assert (status(), "`filter: {pay: {min: 0}}`" in capsys.readouterr().err) == (2, True)
    assert [status(filter={"pay": {"min": least}}) for least in (0, -1)] == [0, 0]


def test_what_predict_wrote_is_no_other_decision(judged):
    rows = rows_with("y_pred", F=0.5, M=0.5)
    rows["decided_by"] = np.where((rows.sex == "F") & (rows.index % 3 == 0), "correction", "model")
    report = judged(rows.assign(reason_1="income = 3", y_repaired="by proxy: 1 at 0.5000"), f"--favourable 1 {RULE}")
    assert report["verdict"] == "pass"
    assert report["provenance"]["model_columns"] == ["y_pred", "decided_by", "reason_1", "y_repaired"]
