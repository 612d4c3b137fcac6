"""What the first screen says, against counts that can be checked by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import audit, load_report
from evenhand.messages.numbers import number
from evenhand.report.brief.choices import Python
from evenhand.report.brief.compose import brief_of
from evenhand.report.favourable import as_shown
from evenhand.report.wording import amount, level
from tests.helpers import ROOT, audit_frame, evenhand, people, said, selections, staff
from tests.report.cases import CASES, FOUR_FIFTHS, case, commands_in, loans, pay


def brief(report):
    return brief_of(report, Python())


def test_a_fail_counts_the_harm_and_the_fix_in_people():
    found = brief(case("fail"))
    assert found.harm == (
        "Women: 30.0% approved, against 60.0% for Men. That is 30.0 points, or about 300 fewer people approved. "
        "Also beyond the limit: Others."
    )
    # Four fifths of 60% is 48%: 180 more of the women, and 30 of the others.
    assert found.cost.startswith("Reaching the limit takes about 210 more people approved (7.0% of all).")
    assert found.picture.limit == pytest.approx(0.48)


def test_a_harmful_decision_reads_as_the_favourable_one_does():
    counts = {"Women": (300, 1000), "Men": (600, 1000)}
    for rule in (FOUR_FIFTHS, "selection_rate=0.1", []):
        good, bad = (brief(loans(favourable, rule, **counts)) for favourable in (1, 0))
        assert (bad.finding, bad.harm, bad.cost) == (good.finding, good.harm, good.cost)
    assert "Women 1,000 0.300 [0.27, 0.33]" in said(case("harmful"))


def test_a_ratio_of_the_harm_itself_says_so():
    found = brief(loans(0, "selection_rate_ratio>=0.8", Women=(300, 1000), Men=(600, 1000)))
    assert found.finding.startswith("The ratio of the shares declined must be at least 0.8. It is 0.571")
    assert found.harm.startswith("Women: 70.0% declined, against 40.0% for Men")
    assert "200 fewer people declined" in found.cost


def test_the_shown_report_is_the_audit_of_the_opposite_decision():
    frame, earlier = people(3000), people(3000, seed=1).y_pred
    options = {"sensitive_features": frame[["sex"]], "within": frame.race, "reference": {"sex": "M"}}
    options["adjust_for"] = {"merit": frame.y_score}
    shown = as_shown(audit(y_pred=frame.y_pred, against={"y_pred": earlier}, favourable=0, **options))
    opposite = audit(y_pred=1 - frame.y_pred, against={"y_pred": 1 - earlier}, favourable=1, **options)

    def figures(report):
        parts = [report, report["against"], *report["strata"]]
        found = [one["metrics"]["selection_rate"] for part in (*parts, report["changes"]) for one in part["slices"]]
        found += [report["slices"][0]["against_reference"]["selection_rate"]["difference"]]
        found += [report["pooled"][0][key] for key in ("difference", "ratio", "change")]
        found += [report["adjusted"][0][key] for key in ("raw", "difference")]
        found += [part["gaps"][0]["ratio"] for part in parts] + [one["change"] for one in report["changes"]["worse"]]
        return np.array([[one["value"], one["low"], one["high"]] for one in found])

    assert figures(shown) == pytest.approx(figures(opposite), abs=1e-6)
    assert shown["gaps"][0]["lowest"] == opposite["gaps"][0]["lowest"] == shown["gaps"][0]["clearest"]["lower"]


def test_one_row_does_not_make_the_headline():
    failed = brief(loans(Women=(300, 1000), Men=(600, 1000), Others=(0, 1)))
    assert "It is 0.500 (" in failed.finding
    assert failed.finding.endswith("The lowest is 0.000, but rests on 1 row of Others.")
    assert failed.harm.startswith("Women: 30.0% approved")

    undecided = brief(loans(Women=(2400, 5000), Men=(2500, 5000), Others=(0, 1)))
    assert "It is 0.960 (" in undecided.finding
    assert "With 1 case, Others can't be judged." in undecided.finding
    assert "evenhand.audit(..., min_size=10)" in [choice.command for choice in undecided.choices]


def test_leaving_out_the_group_that_looks_harmed_is_never_advised():
    found = brief(loans(Women=(2400, 5000), Men=(2500, 5000), Others=(12, 45)))
    assert (found.verdict, found.harm.split(":")[0]) == ("undecided", "Others")
    assert not any("min_size" in choice.command for choice in found.choices)


def test_millions_of_rows_are_not_advised():
    report = loans(Women=(4001, 10_000), Men=(5000, 10_000))
    assert report["requirements"][0]["rows_needed"] > 10_000_000
    assert [choice.text for choice in brief(report).choices] == ["Repair the model, which also measures the cost."]


def test_a_pass_shows_its_worst_figure_and_what_it_left_out():
    report = loans(Women=(4500, 10_000), Men=(5000, 10_000), Others=(0, 20), settings={"min_size": 30})
    found = brief(report).shortened()
    assert (found.verdict, found.caveats) == ("pass", ("Not judged: Others (20 rows).",))
    assert "It is 0.900 (" in found.finding


def test_a_pass_names_a_group_that_was_left_out_and_is_beyond_the_limit():
    found = brief(loans(Women=(2500, 5000), Men=(2520, 5000), Others=(5, 90), settings={"min_share": 0.02}))
    assert (found.verdict, found.cost) == ("pass", "Nothing more, for the groups that were judged: the limit is met.")
    assert found.as_card().harm == "Others was left out, and is beyond the limit (share approved 5.6%)."


@pytest.mark.parametrize(
    ("groups", "rule", "needed"),
    [
        # 52% of 5,000, since the small group is the best off.
        ({"White": (5000, 10_000), "Native": (26, 40), "Black": (1500, 5000)}, FOUR_FIFTHS, 1100 + 200),
        # The reference rises to 56%, and the other must then reach 44.8%.
        ({"Base": (1200, 3000), "High": (2100, 3000), "Low": (1200, 3000)}, f"{FOUR_FIFTHS} vs reference", 480 + 144),
    ],
)
def test_the_cost_brings_every_group_to_its_limit(groups, rule, needed):
    report = loans(require=rule, settings={"reference": {"group": next(iter(groups))}}, **groups)
    assert f"about {needed:,} more people approved" in brief(report).cost


def test_the_cost_is_for_all_strata_that_fall_short():
    counts = {"total": [1000] * 6, "selected": [200, 500, 300, 1000, 500, 500], "within": list("AABBCC")}
    found = brief(audit(sensitive_features=["Women", "Men"] * 3, require=FOUR_FIFTHS, **counts))
    assert found.cost.startswith("Reaching the limit in 2 strata takes about 700 more people selected.")


def test_an_adjusted_ratio_of_pay_is_told_in_money():
    frame = staff(3000)
    report = pay("mean_outcome_ratio>=0.99 adjusted", adjust_for=frame[["grade", "years"]])
    men, ratio = frame.y_true[frame.sex == "M"].mean(), report["requirements"][0]["checks"][0]["value"]
    assert f"That is {men * (1 - ratio):,.0f} each" in brief(report).harm


def test_scores_at_the_median_are_on_neither_side_of_the_picture():
    scores = [1] * 100 + [2] * 400 + [3] * 500 + [1] * 500 + [2] * 400 + [3] * 100
    report = audit(
        y_score=scores, sensitive_features=["Women"] * 1000 + ["Men"] * 1000, favourable=0, require="scoring_ratio>=0.8"
    )
    assert [bar.now["value"] for bar in brief(report).picture.bars] == pytest.approx([0.1, 0.5])


def test_an_error_rate_counts_only_those_whom_it_is_about():
    rows = [("Black", 0, 1, 400), ("Black", 0, 0, 600), ("White", 0, 1, 200), ("White", 0, 0, 800)]
    rows += [("Black", 1, 1, 3000), ("White", 1, 1, 500)]
    race, label, decision, count = map(list, zip(*rows, strict=True))
    found = brief(audit(label, decision, count=count, sensitive_features=race, favourable=0, require="fpr=0.05"))
    assert found.harm.endswith("That is 20.0 points, or about 200 more people wrongly flagged.")
    assert "about 150 more people not flagged" in found.cost


def test_pay_is_counted_in_its_own_units():
    frame = staff(3000)
    women, men = (frame.y_true[frame.sex == sex] for sex in "FM")
    found = brief(case("pay"))
    assert f"That is {men.mean() - women.mean():,.0f} each, for {len(women):,} people." in found.harm
    total = float(re.search(r"about ([\d,]+) more in all", found.cost)[1].replace(",", ""))
    assert total == pytest.approx(len(women) * 0.95 * men.mean() - women.sum(), rel=0.005)


def test_a_funnel_names_the_stage():
    found = brief(case("funnel"))
    assert "“interviewed” stage" in found.harm
    assert found.choices[0].text == "Change how people are chosen at the “interviewed” stage, and audit again."


def test_an_alarm_shows_its_own_month_although_the_total_passes():
    report = case("alarm")
    assert [check["verdict"] for check in report["requirements"][0]["checks"]] == ["pass"]
    found = brief(report)
    assert f"The alarm rang in {report['alarm']}" in found.finding
    assert found.harm.startswith("Women: 25.0% selected in 2025-02, against 50.0% for Men.")


def test_after_an_alarm_the_latest_harm_leads():
    approved = [500, 500] * 3 + [250, 500] + [500, 500] * 6 + [500, 300] * 2
    months = np.repeat(pd.period_range("2024-01", periods=12, freq="M").astype(str), 2)
    counts = {"total": [1000] * 24, "selected": approved, "period": months}
    found = brief(audit(sensitive_features=["Women", "Men"] * 12, require=FOUR_FIFTHS, **counts))
    assert "rang in 2024-04" in found.finding
    assert found.finding.endswith("It was broken in 2 later months, last in 2024-12.")
    assert found.harm.startswith("Men: 30.0% selected in 2024-12")


def flags(**groups):
    """From each group's (false positives, negatives, true positives, positives)."""
    rows = [
        (name, label, decision, count)
        for name, (fp, negatives, tp, positives) in groups.items()
        for label, decision, count in ((0, 1, fp), (0, 0, negatives - fp), (1, 1, tp), (1, 0, positives - tp))
    ]
    names, label, decision, count = map(list, zip(*rows, strict=True))
    return {"y_true": label, "y_pred": decision, "count": count, "sensitive_features": names, "favourable": 0}


def test_equalised_odds_cost_both_rates():
    report = audit(**flags(Ants=(400, 1000, 850, 1000), Bees=(100, 1000, 600, 1000)), require="equalised_odds=0.05")
    assert "about 450 more people not flagged" in brief(report).cost


@pytest.mark.parametrize("rules", [["equalised_odds=0.05"], ["tpr=0.05", "fpr=0.05"]])
@pytest.mark.parametrize(("flagged", "said"), [(95, "is beyond the limit"), (2, "is further ahead than the limit")])
def test_a_left_out_group_is_named_whichever_rule_or_rate_it_breaks(rules, flagged, said):
    alike = (2000, 5000, 3000, 5000)
    found = brief(audit(**flags(Ants=alike, Bees=alike, Cats=(flagged, 100, 60, 100)), min_share=0.02, require=rules))
    assert (found.verdict, found.harm.startswith(f"Cats was left out, and {said}")) == ("pass", True)


def test_a_change_has_its_cost_in_people():
    frame = people(4000)
    fairer = (frame.y_score >= np.where(frame.sex == "F", 0.7, 0.85)).astype(int)
    found = brief(audit(frame.y_true, fairer, sensitive_features=frame.sex, against={"y_pred": frame.y_pred}))
    lost = (frame.y_pred == frame.y_true).sum() - (fairer == frame.y_true).sum()
    assert f": {lost:,} more people misjudged." in found.cost
    assert sorted(bar.before for bar in found.picture.bars) == pytest.approx(sorted(frame.groupby("sex").y_pred.mean()))


def test_a_figure_is_not_rounded_onto_the_bound():
    assert "It is 0.7996 (" in brief(loans(Women=(3998, 10_000), Men=(5000, 10_000))).finding


def test_a_click_rate_keeps_its_digits():
    clicks = {"total": [200_000] * 2, "selected": [900, 1040], "sensitive_features": ["Women", "Men"]}
    report = audit(**clicks)
    assert "0.45% selected, against 0.52% for Men. That is 0.070 points" in said(report)
    assert re.search(r">0\.0045</text>|>0\.005</text>", report.to_html())
    assert [number(0.0004), level("fpr", 0.00003), amount("fpr", 0.25), number(1e-17)] == [
        *("0.00040", "0.0030%", "25.0 points", "0.000")
    ]


@pytest.mark.parametrize(
    ("column", "values", "options", "words"),
    [
        ("outcome", ["Approved", "Declined"], "--decision outcome --positive Approved", ("approved", "declined")),
        (
            "outcome",
            ["Approved", "Declined"],
            "--decision outcome --positive Declined --favourable 0",
            ("approved", "declined"),
        ),
        ("is_hired", ["yes", "no"], "--decision is_hired", ("hired", "not hired")),
        ("hired", [1, 0], "--decision hired --positive 0 --favourable 0", ("hired", "not hired")),
        ("declined", [0, 1], "--decision declined --favourable 0", ("not declined", "declined")),
        ("default", [0, 1], "--label default --favourable 0", ("not flagged for default", "flagged for default")),
        ("personSearch", ["NO", "YES"], "--decision personSearch --favourable 0", ("not searched", "searched")),
        ("y_pred", [1, 0], "--decision-names granted refused", ("granted", "refused")),
        ("prediction", [1, 0], "--decision prediction", None),
    ],
)
def test_the_words_are_the_users(tmp_path, capsys, column, values, options, words):
    frame = selections(Women=(300, 1000), Men=(600, 1000))
    is_good = frame.pop("y_pred") == 1
    frame[column] = np.where(is_good, *values)
    frame.assign(**({"y_score": 0.9 - 0.8 * is_good} if "--label" in options else {})).to_csv(
        tmp_path / "p.csv", index=False
    )
    stored = tmp_path / "r.json"
    evenhand("eval", "--pred", tmp_path / "p.csv", "--sensitive", "group", *options.split(), "--report", stored)
    assert load_report(stored).get("words") == (words and dict(zip(("favourable", "unfavourable"), words, strict=True)))
    good, bad = words or ("selected", "")
    told = f"70.0% were {bad}, against 40.0%" if good == f"not {bad}" else f"30.0% {good}, against 60.0%"
    assert f"Women: {told}" in capsys.readouterr().out


@pytest.mark.parametrize("name", CASES)
def test_the_terminal_says_the_same_within_100_columns(name):
    report = case(name)
    assert max(map(len, str(report).splitlines())) <= 100
    found = brief(report).shortened()
    for text in (found.headline, found.finding, found.harm, found.cost, *(one.text for one in found.choices)):
        assert " ".join(text.split()) in said(report)


def test_the_first_releases_report_has_a_brief():
    report = load_report(ROOT / "tests/stored/format1/report.json")
    found = brief(report)
    assert (found.verdict, len(found.picture.bars) > 1) == (report["verdict"], True)


@pytest.mark.slow
def test_the_commands_lead_from_a_fail_to_a_memo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = people(20_000).drop(columns=["y_pred", "race"]).rename(columns={"sex": "the sex; ls"})
    frame["proxy"] = (frame["the sex; ls"] == "F") + np.random.default_rng(0).normal(0, 0.3, len(frame))
    frame.to_csv("my scores.csv", index=False)
    assert evenhand("eval", "--pred", "my scores.csv", "--sensitive", "the sex; ls", "--require", FOUR_FIFTHS) == 1
    repair, init, *_ = commands_in(capsys.readouterr().out)
    assert (repair[0], evenhand(*repair)) == ("repair", 0)
    memo, _ = commands_in(capsys.readouterr().out)
    assert evenhand(*memo) == 0
    assert "The repair guesses" in (tmp_path / "memo.html").read_text()

    assert evenhand(*init) == 0
    assert FOUR_FIFTHS in (tmp_path / "fair-model/params.yaml").read_text()
    assert re.search(r"drop: .*y_score", next((tmp_path / "fair-model/data").glob("*/dataset.yaml")).read_text())


def test_a_new_model_is_to_be_judged_as_the_audited_one_was(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = people(3000).drop(columns="y_pred").assign(income=np.arange(3000) % 70)
    frame.to_csv("p.csv", index=False)
    options = ["--threshold", "0.7", "--favourable", "0", "--min-size", "30", "--require", "impact_ratio>=0.95"]
    evenhand("eval", "--pred", "p.csv", "--sensitive", "sex", "--reference", "sex=M", *options)
    init = " ".join(next(one for one in commands_in(capsys.readouterr().out) if one[0] == "init"))
    assert init.endswith(f" --approval-rate {(frame.y_score < 0.7).mean():.3g}")
    for part in ("--drop y_score", "--sensitive sex", "--favourable 0", "--reference sex=M", "--min-size 30"):
        assert part in init


def test_a_report_can_stand_in_for_its_groups_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people().assign(age=np.arange(600) % 60).to_csv("p.csv", index=False)
    options = "--sensitive sex age --bins age=30 --filter race=a,b --threshold 0.4 --favourable 0 --require fpr=0.1"
    evenhand("eval", "--pred", "p.csv", *options.split(), "--report", "first.json")
    evenhand("eval", "--pred", "p.csv", "--groups", "first.json", "--report", "second.json")
    first, second = load_report("first.json"), load_report("second.json")
    assert list(second["provenance"].pop("made_from")) == ["first.json"]
    assert second == first


RULES = [
    *(FOUR_FIFTHS, "scoring_ratio>=0.8", "equalised_odds=0.1", "fpr_ratio>=0.7", "auc=0.05", "precision=0.2"),
    *("selection_rate=0.1 vs reference", "calibration_gap=0.05", "impact_ratio>=0", "base_rate=0.3", "accuracy=0.02"),
]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    rows=st.sampled_from([12, 200, 3000]),
    seed=st.integers(0, 50),
    rules=st.lists(st.sampled_from(RULES), max_size=2, unique=True),
    favourable=st.sampled_from([0, 1]),
    extras=st.sets(st.sampled_from(["within", "sample_weight", "person", "against", "min_size", "period"]), max_size=3),
)
def test_any_audit_has_a_short_brief_whose_harmed_group_is_behind(rows, seed, rules, favourable, extras):
    frame, rng = people(rows, seed), np.random.default_rng(seed)
    options = {
        "within": rng.choice(["North", "South"], rows),
        "sample_weight": rng.uniform(0.5, 2, rows),
        "person": np.arange(rows) // 2,
        "against": {"y_score": frame.y_score**2},
        "min_size": 30,
        "period": pd.Series(np.arange(rows) * 3 // rows + 2020).astype(str) + "-01",
    }
    chosen = {name: options[name] for name in extras}
    report = audit_frame(frame, require=rules, favourable=favourable, reference={"sex": "M"}, **chosen)
    found = brief(report)
    assert found.shortened().count_words() < 146
    assert not re.search(r"\b(nan|None|inf)\b|[a-z]_[a-z]", " ".join([found.harm, found.cost, *found.caveats]))
    if found.verdict == "fail" and found.picture and not report.get("alarm"):
        worse = next(bar for bar in found.picture.bars if bar.is_marked)
        assert worse.owed == found.picture.limit


def test_the_worst_stratum_leads_where_none_is_sure():
    counts = {"total": [8, 25, 15, 43], "selected": [3, 16, 3, 25], "within": ["Captain"] * 2 + ["Lieutenant"] * 2}
    found = brief(audit(sensitive_features=["Bees", "Wasps"] * 2, require=FOUR_FIFTHS, favourable=1, **counts))
    assert re.search(r"It is 0\.344 \(.*\) by \w+ within Lieutenant", found.finding)


def test_the_lowest_figure_and_the_surest_are_both_given():
    found = brief(loans(Men=(6000, 10_000), Women=(3600, 10_000), Others=(12, 50)))
    assert re.search(r"It is 0\.400 .* The surest figure is 0\.600 .*, between Women and Men\.", found.finding)
    assert found.harm.endswith("Also beyond the limit: Women, with 1,200 of the 1,212 people affected.")


def test_the_cost_is_that_of_the_dearest_grouping():
    groups = {"sex": ["F", "F", "M", "M"], "race": ["a", "b", "a", "b"]}
    report = audit(total=[1000] * 4, selected=[200, 200, 300, 700], sensitive_features=groups, require=FOUR_FIFTHS)
    assert "about 980 more people selected" in brief(report).cost


def test_an_adjusted_rule_has_its_raw_gap_and_every_groups_cost():
    rng = np.random.default_rng(0)
    group, grade = np.repeat(["Ants", "Bees", "Cats"], 1000), rng.integers(0, 2, 3000)
    grade[group == "Ants"] |= rng.integers(0, 2, 1000)
    amounts = 100 * grade + np.repeat([1000, 900, 800], 1000) + rng.normal(0, 0.1, 3000)
    options = {"task": "regression", "adjust_for": {"grade": grade}, "require": "mean_outcome=50 adjusted"}
    found = brief(audit(amounts, sensitive_features=group, **options))
    assert f"Before adjusting, it is {amounts[:1000].mean() - amounts[2000:].mean():.2f}." in found.finding
    assert "about 200,000 more in all, over 2,000 people" in found.cost


def test_a_wage_model_is_not_to_be_corrected_in_favour_of_those_paid_more():
    frame = staff(3000)
    report = audit(
        frame.y_true, frame.y_score, sensitive_features=frame.sex, task="regression", require="mean_error=500"
    )
    found = brief(report)
    assert (found.verdict, "But it is sex F who fare worse in fact" in found.harm) == ("fail", True)
    assert not re.search("Correct|Reaching", " ".join([found.cost, *(choice.text for choice in found.choices)]))


def test_the_brief_says_what_was_audited(tmp_path, capsys):
    frame = people(1000).assign(age=np.arange(1000) % 50)
    frame.to_csv(tmp_path / "p.csv", index=False)
    options = ["--sensitive", "sex", "--filter", "age>9", "race!=c", "--threshold", 0.4, "--require", FOUR_FIFTHS]
    evenhand("eval", "--pred", tmp_path / "p.csv", *options, "--report", tmp_path / "r.json")
    caveats, kept = brief(load_report(tmp_path / "r.json")).caveats, ((frame.age > 9) & (frame.race != "c")).sum()
    assert caveats[:2] == (
        f"Only rows where age is over 9 and race is not c: {kept} of 1,000.",
        "“Selected” means a score of at least 0.4.",
    )


def test_a_table_by_month_says_which_grouping_each_figure_is_of():
    frame = people(6000)
    printed = said(audit_frame(frame, require=FOUR_FIFTHS, period=np.resize(["2024-01", "2024-02"], 6000)))
    lines = re.findall(r"(2024-0\d) 3,000 ([\d.]+) \[[^]]*\] (?:alarm; )?by (sex(?: × race)?)", printed)
    assert {by for _, _, by in lines} == {"sex", "sex × race"}
    for month, figure, by in lines:
        rates = frame[np.resize(["2024-01", "2024-02"], 6000) == month].groupby(by.split(" × ")).y_pred.mean()
        assert figure == f"{rates.min() / rates.max():.3f}"


def test_two_long_names_are_never_cut_to_one_text():
    start = "Applicants who came through the regional office in "
    found = brief(loans(**{f"{start}Leeds": (300, 1000), f"{start}York": (600, 1000)}))
    assert ["Leeds" in found.harm, "York" in found.harm, start in found.harm] == [True, True, False]


def test_unknowns_of_two_attributes_are_not_added_up():
    groups = {"sex": ["F", "M", "Unknown", "Unknown"], "race": ["Ants", "Bees", "Unknown", "Ants"]}
    options = {"exclude": {"sex": ["Unknown"], "race": ["Unknown"]}, "require": FOUR_FIFTHS, "favourable": 1}
    report = audit(total=[1000, 1000, 400, 100], selected=[200, 500, 0, 0], sensitive_features=groups, **options)
    assert brief(report).caveats[0] == (
        "Not judged: Unknown in sex (500 rows) and Unknown in race (400 rows); 500 rows were not compared, 20% of all."
    )


def test_the_group_nearest_the_limit_leads_where_nobody_is_beyond_it():
    found = brief(loans(White=(600, 1000), Black=(599, 1000), Asian=(52, 99)))
    assert (found.verdict, "Asian may be" in found.harm) == ("undecided", True)


def test_nobody_is_named_as_harmed_under_a_reading_that_is_in_doubt():
    found = brief(audit(total=[5000, 5000], selected=[4250, 4750], sensitive_features=["A", "B"], require=FOUR_FIFTHS))
    assert (found.verdict, found.harm) == ("undecided", "Not known until the doubt is settled.")
