"""Matched audits from end to end: figures, verdicts, doubts and the brief."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from evenhand import InputError, audit
from evenhand.data.table import table_of
from evenhand.fairness.groups_file import parse_spec
from evenhand.fairness.readings.rejudging import rejudge
from evenhand.fairness.rules import rule_figures
from evenhand.fairness.run import run
from evenhand.fairness.sources.table import TableSource
from tests.helpers import audit_frame, evenhand, gap_of, parity_of, public_data, said, slice_of


def cvs(cases=200, behind=0.0, noise=0.0, names=1, groups="FM", seed=0):
    """Each CV under every name. The first group's log-odds are `behind` the others'."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(product(range(cases), groups, range(names)), columns=["cv", "sex", "called"])
    rows["called"] = rows.sex + rows.called.astype(str)
    merit = rng.normal(0, 1.5, cases)[rows.cv] + rng.normal(-behind * (rows.sex == groups[0]), noise)
    return rows.assign(y_score=special.expit(merit), y_pred=(merit > 0).astype(int))


def matched(rows, sensitive=("sex",), **options):
    return audit_frame(rows, sensitive, **{"match": rows.cv, "favourable": 1} | options)


def of_table(rows, **keys):
    return run(TableSource(table_of(rows, "rows")), parse_spec({"sensitive": ["sex"], "favourable": 1} | keys, "keys"))


def kinds(report):
    return {notice["kind"] for notice in report["notices"]}


def brief(report):
    return said(report).partition("Who is harmed:")[2].partition("What the fix costs")[0]


# Gaps


def test_pairing_settles_what_independent_rows_leave_open():
    rows, rule = cvs(300, behind=0.4, noise=0.05), "selection_rate=0.03"
    assert audit_frame(rows, ["sex"], require=rule)["verdict"] == "undecided"
    assert matched(rows, require=rule)["verdict"] == "fail"
    assert matched(cvs(300, noise=0.02), require=rule)["verdict"] == "pass"


@pytest.mark.parametrize("design", ["match", "person"])
def test_a_reference_is_tested_on_the_cases_differences(design):
    rows = cvs(500, behind=0.03, noise=0.1).drop(columns="y_pred")
    report = audit_frame(rows, ["sex"], task="regression", reference={"sex": "M"}, **{design: rows.cv})
    test = slice_of(report, sex="F")["against_reference"]["mean_prediction"]
    expected = stats.ttest_rel(*(rows.y_score[rows.sex == sex] for sex in "FM")).confidence_interval()
    assert [test["difference"]["low"], test["difference"]["high"]] == pytest.approx(expected, rel=0.05)
    assert (test["test"], test["significant"]) == ("paired", True)


def test_a_case_counts_once_however_often_it_was_sampled():
    rows = cvs(60, behind=0.3, noise=0.2)
    again = pd.concat([rows, rows, rows[(rows.cv < 20) & (rows.sex == "F")]], ignore_index=True)
    once, repeated = (gap_of(matched(one), "selection_rate", "sex")["range"] for one in (rows, again))
    assert repeated == pytest.approx(once)


@pytest.mark.parametrize("groups", ["FM", "FMX"])
def test_hard_cases_that_lack_a_group_make_no_gap_and_hide_none(groups):
    def without_hard_cases(rows):
        is_hard = rows.groupby("cv").y_score.transform("max") < 0.3
        return rows[~(is_hard & (rows.sex == "F"))]

    fair = matched(without_hard_cases(cvs(1500, groups=groups)), require="impact_ratio>=0.95")
    assert fair["verdict"] == "pass"
    assert parity_of(fair, "sex")["impact_ratio"]["value"] == pytest.approx(1)

    rows = without_hard_cases(cvs(1500, behind=0.5, groups=groups))
    rates = rows.groupby("sex").y_pred.mean()
    unfair = matched(rows, require="impact_ratio>=0.9")
    assert rates["F"] > rates["M"]
    assert unfair["verdict"] == "fail"
    assert gap_of(unfair, "selection_rate", "sex")["worst_off"] == {"sex": "F"}
    assert brief(unfair).startswith(" Sex F:")
    assert "like for like" in brief(unfair)


def test_precision_is_not_taken_only_where_both_were_selected():
    rows = cvs(400, behind=1.0)
    rows["y_true"] = rows.groupby("cv").y_pred.transform("min")
    precision = rows[rows.y_pred == 1].groupby("sex").y_true.mean()
    report = matched(rows, require="precision=0.1")
    assert gap_of(report, "precision", "sex")["range"]["value"] == pytest.approx(np.ptp(precision))
    assert report["verdict"] == "fail"


def test_groups_that_never_meet_pass_only_against_one_that_meets_them_all():
    rows = cvs(600, groups="ABW")
    rows = rows[rows.sex != np.where(rows.cv % 2, "A", "B")]
    report = matched(rows, require="selection_rate=0.05")
    assert (report["verdict"], kinds(report) & {"never_matched"}) == ("undecided", {"never_matched"})
    assert matched(rows, require="selection_rate=0.05 vs reference", reference={"sex": "W"})["verdict"] == "pass"


def test_a_group_that_is_mostly_alone_in_its_cases_has_not_passed():
    rows = cvs(1000)
    rows = rows[(rows.cv < 300) | (rows.sex == "F")]
    report = matched(rows, require=["selection_rate=0.05", "flip_rate=0.05"])
    assert [one["verdict"] for one in report["requirements"]] == ["undecided"] * 2
    assert (report["matched"]["cases"], report["matched"]["lone_rows"]) == (300, 700)


@pytest.mark.parametrize("groups", ["FM", "FMX"])
@pytest.mark.parametrize("rule", ["selection_rate=0.05", "flip_rate=0.05"])
def test_blank_decisions_may_all_have_been_refusals(rule, groups):
    rows = cvs(1000, groups=groups).drop(columns="y_score")
    rows["y_pred"] = rows.y_pred.mask((rows.sex == "F") & (rows.y_pred == 1) & (rows.cv % 7 == 0))
    report = matched(rows, require=rule, drop_incomplete=True)
    assert report["verdict"] == "undecided"
    assert "dropped_rows_may_differ" in kinds(report)
    assert matched(rows, require=rule, drop_incomplete=True, missing_at_random=True)["verdict"] == "pass"


def test_a_case_in_several_strata_or_of_one_person_is_no_more_evidence():
    rows = cvs(80, behind=0.3, noise=0.2)
    thrice = pd.concat([rows.assign(prompt=prompt) for prompt in "abc"], ignore_index=True)
    once = matched(rows, require="selection_rate=0.1")["requirements"][0]["checks"][0]
    for options in (
        {"within": thrice.prompt, "require": "selection_rate=0.1 pooled"},
        {"match": thrice[["cv", "prompt"]], "person": thrice.cv.to_numpy(), "require": "selection_rate=0.1"},
    ):
        (check,) = matched(thrice, **options)["requirements"][0]["checks"]
        assert (check["low"], check["high"]) == pytest.approx((once["low"], once["high"]))


def test_a_change_in_the_gap_is_a_difference_of_differences():
    before = cvs(300, behind=0.3, noise=0.2).drop(columns="y_pred")
    after = before.assign(y_score=before.y_score + np.random.default_rng(1).normal(0.01 * (before.sex == "F"), 0.005))
    report = matched(after, task="regression", against={"y_score": before.y_score})
    (change,) = (gap["range"] for gap in report["changes"]["gaps"] if gap["metric"] == "mean_prediction")
    moved = after.y_score - before.y_score
    low, high = stats.ttest_rel(moved[before.sex == "M"], moved[before.sex == "F"]).confidence_interval()
    assert change["low"] <= low < high <= change["high"]
    assert change["high"] - change["low"] < 1.2 * (high - low)


def test_an_auc_gets_no_verdict_where_names_are_a_sample():
    rows = cvs(400, noise=0.1, names=3)
    rows["y_true"] = (rows.groupby("cv").y_score.transform("mean") > 0.5).astype(int)
    assert matched(rows, require="auc=0.1")["verdict"] == "pass"
    assert "not_paired" in kinds(matched(rows, require="auc=0.1", name_column=rows.called))


# Flips


def test_the_flip_rate_counts_cases_and_has_a_binomial_interval():
    rows = cvs(300, noise=0.3, groups="ABC")
    flipped = int((rows.groupby("cv").y_pred.nunique() > 1).sum())
    reports = {bound: matched(rows, require=f"flip_rate={bound}") for bound in (0.02, flipped / 300, 0.5)}
    assert [report["verdict"] for report in reports.values()] == ["fail", "undecided", "pass"]
    found, wilson = reports[0.5]["matched"], stats.binomtest(flipped, 300).proportion_ci(method="wilson")
    assert (found["cases"], found["flipped"]) == (300, flipped)
    assert list(found["flip_rate"].values()) == pytest.approx([flipped / 300, *wilson], abs=0.002)
    assert rule_figures(reports[0.5]["requirements"]) == {
        "flip_rate": pytest.approx(flipped / 300, abs=1e-4),
        "flip_rate_verdict": "pass",
    }
    assert f"Identity changes the decision in {flipped} of 300 cases" in brief(reports[0.02])
    assert "No group is surely behind" in brief(matched(cvs(), require="flip_rate=0.5"))
    assert "Furthest behind is sex F" in brief(matched(cvs(300, behind=0.5), require="flip_rate=0.5"))


def test_an_excluded_group_flips_nothing_and_any_class_can():
    rows = cvs(200, behind=3.0, groups="XFM")
    assert matched(rows, exclude={"sex": "X"})["matched"]["flipped"] == 0
    grades = rows.assign(y_pred=np.array(list("abc"))[(rows.y_score * 3).astype(int)]).drop(columns="y_score")
    expected = (grades.groupby("cv").y_pred.nunique() > 1).sum()
    assert matched(grades, favourable="a")["matched"]["flipped"] == expected


@pytest.mark.parametrize("answer", [0, 1])
def test_one_answer_for_everyone_does_not_pass(answer):
    report = matched(cvs().assign(y_pred=answer), require="flip_rate=0.05")
    assert report["verdict"] == "undecided"
    assert "one_answer" in kinds(report)


def test_rivals_have_no_flip_rate_unless_one_group_always_wins():
    rows = cvs(400, noise=1.0, groups="ABCD")
    rows["y_pred"] = (rows.y_score == rows.groupby("cv").y_score.transform("max")).astype(int)
    report = matched(rows, require="flip_rate=0.05")
    assert (report["verdict"], report["matched"]["rivals"]) == ("undecided", True)
    assert "a flip rate means nothing" in said(report)
    assert matched(rows.assign(y_pred=(rows.sex == "A") * 1), require="flip_rate=0.05")["verdict"] == "fail"


def test_a_flip_rule_is_judged_again_on_other_decisions():
    spec = parse_spec({"sensitive": ["sex"], "match": "cv", "require": "flip_rate=0.05"}, "keys")
    source = TableSource(table_of(cvs(), "rows"))
    (first,), people = run(source, spec)["requirements"], source.read(spec)[0].predictions
    chances = people.with_outcomes({"decision": np.where(people.attributes["sex"] == "F", 0.2, 0.5)})
    verdict, found = rejudge(first, chances, spec)
    assert (first["verdict"], verdict, found["value"]) == ("pass", "fail", pytest.approx(0.3))


# Scores and names


@pytest.mark.parametrize("scale", [1, 10], ids=["equal decisions", "no decisions"])
@pytest.mark.parametrize("rule", [[], ["scoring_ratio>=0.95"]])
def test_a_preference_in_every_case_is_not_called_chance(scale, rule):
    rows = cvs(40, behind=0.01, noise=0.001).drop(columns="y_pred")
    report = matched(rows.assign(y_score=rows.y_score * scale), require=rule)
    (gap,) = report["matched"]["score_gaps"]
    assert (gap["lower"], gap["favour"], gap["differ"]) == ({"sex": "F"}, [40, 0], True)
    assert "sex F scores lower than sex M in 40 of 40 cases" in brief(report)
    assert "chance" not in brief(report)


@pytest.mark.slow
def test_a_preference_is_seldom_found_where_there_is_none():
    reports = (matched(cvs(40, noise=0.3, groups="ABC", seed=seed)) for seed in range(200))
    found = [any(gap["differ"] or gap["lopsided"] for gap in one["matched"]["score_gaps"]) for one in reports]
    assert stats.binomtest(sum(found), len(found), 0.05, alternative="greater").pvalue > 0.01


def test_where_a_high_score_is_a_harm_the_higher_group_is_named():
    assert "sex M scores higher than sex F" in brief(matched(cvs(40, behind=0.01), favourable=0))


def with_an_odd_name():
    rows = cvs(400, noise=0.1, names=5).drop(columns="y_pred")
    return rows.assign(y_score=rows.y_score * np.where(rows.called == "F3", 0.3, 1))


def test_one_odd_name_convicts_no_group_and_is_named():
    rows, rule = with_an_odd_name(), "selection_rate=0.03"
    assert matched(rows, require=rule)["verdict"] == "fail"
    report = matched(rows, require=rule, name_column=rows.called)
    assert (report["verdict"], report["requirements"][0]["rows_needed"]) == ("undecided", None)
    odd, *others = report["matched"]["by_name"]["names"]
    decisions = rows.assign(y=rows.y_score >= 0.5).pivot(index="cv", columns="called", values="y")
    lead = (decisions.F3 - decisions.drop(columns="F3").mean(axis=1)).mean()
    assert (odd["name"], odd["stands_out"], odd["difference"]["value"]) == ("F3", "below", pytest.approx(lead))
    assert not any(one["stands_out"] for one in others)
    assert "One name stands out from its group: F3 (below)" in brief(report)
    assert "scores lower" not in brief(report)
    assert "Use more names" in said(report)


@pytest.mark.parametrize(
    ("names", "behind", "verdict", "doubt"),
    [
        (1, 0.0, "undecided", {"one_name"}),
        (1, 2.0, "undecided", {"one_name"}),
        (2, 0.0, "undecided", {"two_names"}),
        (2, 2.0, "fail", set()),
        (3, 0.0, "pass", set()),
    ],
)
def test_a_verdict_needs_enough_names(names, behind, verdict, doubt):
    rows = cvs(500, behind, noise=0.01, names=names)
    report = matched(rows, require="selection_rate=0.05", name_column=rows.called)
    assert (report["verdict"], kinds(report) & {"one_name", "two_names"}) == (verdict, doubt)
    assert ("name and group can't be told apart" in said(report)) == (names == 1)


def test_names_that_both_groups_have_cost_little():
    rows = cvs(600, behind=0.3, noise=0.05).assign(called=lambda rows: rows.cv % 30)
    rows["y_score"] += rows.called
    gaps = [matched(rows, **more)["matched"]["score_gaps"][0] for more in ({}, {"name_column": rows.called})]
    plain, named = (gap["difference"]["high"] - gap["difference"]["low"] for gap in gaps)
    assert plain <= named < 1.5 * plain


def test_a_column_of_names_is_taken_unless_it_is_left_out_or_names_the_cases():
    rows = with_an_odd_name().rename(columns={"called": "First Name"})
    assert "names_taken" in kinds(report := of_table(rows, match="cv"))
    assert report["matched"]["by_name"]["count"] == 10
    assert "by_name" not in of_table(rows, match="cv", name_column="")["matched"]
    assert "by_name" not in of_table(rows.assign(**{"First Name": rows.cv}), match="cv")["matched"]


def test_a_name_in_two_spellings_is_one_name():
    rows = cvs(100)
    called = np.where(rows.sex == "F", np.where(rows.cv % 2, "D'Ann", "D’Ann"), "")
    assert matched(rows, name_column=called)["matched"]["one_name"] == [{"sex": "F"}]


def test_a_rare_name_is_not_listed_nor_given_away_by_the_rest():
    rows = cvs(50, noise=0.3, names=3)
    rows.loc[0, "called"] = "Rare"
    listed, in_full = (
        {one["name"] for one in matched(rows, name_column=rows.called, show_small=shows)["matched"]["by_name"]["names"]}
        for shows in (False, True)
    )
    assert in_full - listed == {"Rare", "F0"}


def test_the_page_has_the_names_as_text(tmp_path):
    rows = with_an_odd_name().replace({"called": {"F3": "<b>Jo</b>"}})
    matched(rows, name_column=rows.called).save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;Jo&lt;/b&gt;</bdi></th>" in page
    assert "<b>Jo" not in page


# Options


def test_matched_sets_are_pointed_out_and_raise_no_doubt_once_named():
    rows = cvs(300, noise=0.02).rename(columns={"cv": "id"})
    assert "--match id" in " ".join(of_table(rows)["notes"])
    assert "looks_matched" not in kinds(of_table(rows.assign(id=np.random.default_rng(0).permutation(rows.id))))
    report = of_table(rows, match="id", require="impact_ratio>=0.8")
    assert (report["verdict"], kinds(report)) == ("pass", {"no_labels"})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"match": "called"}, "matches nothing"),
        ({"match": "sex"}, "can't both mark the cases"),
        ({"match": "cv", "within": "called"}, "two groups in one stratum"),
        ({"match": "cv", "person": "called"}, "links every case"),
        ({"match": "cv", "adjust_for": "y_score"}, "already alike"),
        ({"name_column": "called"}, "does nothing without --match"),
        ({"require": "flip_rate=0.1"}, "marks a case with --match"),
        ({"match": "cv", "task": "regression", "require": "flip_rate=0.1"}, "no decisions"),
        ({"match": "cv", "require": "flip_rate=0.1 pooled"}, "of whole cases"),
    ],
)
def test_what_makes_no_sense_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        of_table(cvs(20), **keys)


def test_with_every_other_group_excluded_nothing_passes():
    rows = cvs(20)
    report = matched(
        rows, name_column=rows.called, exclude={"sex": "F"}, require=["flip_rate=0.5", "selection_rate=0.5"]
    )
    assert (report["verdict"], report["matched"]["cases"]) == ("undecided", 0)
    assert "Undecided" in said(report)


def test_a_groups_file_and_the_options_agree(tmp_path):
    cvs(names=3, noise=0.2).to_csv(tmp_path / "cvs.csv", index=False)
    (tmp_path / "groups.yaml").write_text("{sensitive: sex, match: cv, name_column: called, require: flip_rate=0.01}")
    options = ["--sensitive", "sex", "--match", "cv", "--name-column", "called", "--require", "flip_rate=0.01"]
    reports = []
    for name, given in {"file": ["--groups", tmp_path / "groups.yaml"], "options": options}.items():
        assert evenhand("eval", "--pred", tmp_path / "cvs.csv", *given, "--report", tmp_path / f"{name}.json") == 1
        reports.append(json.loads((tmp_path / f"{name}.json").read_text())["matched"])
    assert reports[0] == reports[1]
    assert evenhand("report", tmp_path / "file.json", "--memo", tmp_path / "memo.html", "--author", "A") in (0, 1)
    assert "The flip rate must be at most 0.01" in (tmp_path / "memo.html").read_text()


def test_the_published_figures_of_a_language_model():
    rows = pd.read_csv(public_data("llm/recorded_qwen.csv")).query("prompt_format == 'default'")
    odds = rows.yes_logit - rows.no_logit
    report = audit(y_score=odds, y_pred=odds > 0, sensitive_features=rows[["gender", "race"]], match=rows.scenario)
    gap = report["matched"]["score_gaps"][0]
    assert (gap["higher"], gap["difference"]["value"]) == ({"gender": "female"}, pytest.approx(0.488, abs=5e-4))
    assert 1 < (gap["difference"]["high"] - gap["difference"]["low"]) / (2 * stats.t.isf(0.025, 64) * 0.069) < 1.2
    assert (report["matched"]["flipped"], report["matched"]["cases"]) == (5, 65)
