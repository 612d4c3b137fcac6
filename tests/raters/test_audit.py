"""The audit of raters, against simulated raters whose opinions are known, published figures, and two real surveys."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import evenhand as library
from benchmarks.simulated_raters import ALIKE, Panel, feedback_of
from evenhand.raters.audit.agreement import krippendorffs_alpha
from evenhand.raters.audit.auditing import audit_raters
from evenhand.raters.audit.disagreement import GroupComparison
from evenhand.raters.audit.opinions import Opinions
from evenhand.raters.settings import RaterJudging
from tests.helpers import evenhand, public_data, said


def audited(frame, *rules, min_size=0, **keys):
    return audit_raters(feedback_of(frame, **keys), RaterJudging(require=list(rules), min_size=min_size))


def group(audit, name):
    return next(one for one in audit["groups"] if one["group"] == name)


def holds(figure, truth):
    return figure["low"] <= truth <= figure["high"]


def p_value(panel, seed):
    feedback = feedback_of(panel.draw(seed)[0], sensitive="group")
    return GroupComparison(Opinions.of(feedback), feedback.groupings[0].codes, 0.05, seed).p_value


@pytest.mark.slow
@pytest.mark.parametrize("name", ALIKE)
def test_groups_of_one_opinion_are_rarely_said_to_differ(name):
    """At a true rate of 5%, five or more of twenty have a chance of 0.3%."""
    assert sum(p_value(ALIKE[name], seed) <= 0.05 for seed in range(20)) <= 4


@pytest.mark.parametrize(
    "panel",
    [
        Panel(taste=0.6),
        Panel("label", taste=1.0, raters=400),
        Panel("pairs", items=8, taste=0.8),
        Panel(items=4000, raters=400, each=30, taste=1.0, harsher=0.5),
        Panel("prompts", items=6000, raters=400, each=30, share=0.5, taste=2.0),
    ],
)
def test_other_tastes_are_found(panel):
    assert p_value(panel, 0) < 0.01


def test_a_group_that_tells_items_apart_disagrees_with_one_that_does_not():
    rng = np.random.default_rng(0)
    rater, item = np.divmod(np.arange(2000), 10)
    rating = rng.normal(size=2000) + (rater < 50) * (item < 3)
    audit = audited(pd.DataFrame({"rater": rater, "group": rater < 50, "item": item, "rating": rating}))
    assert audit["disagreement"][0]["differs"]
    assert holds(audit["groups"][0]["disagreement"], np.sqrt(0.3 * 0.7))
    raised = {one["item"] for one in audit["disagreement"][0]["items"] if one["difference"]["value"] > 0}
    assert raised == {"0", "1", "2"}


@pytest.mark.slow
@pytest.mark.parametrize("shape", [{}, {"items": 1000, "each": 15}, {"raters": 1000, "items": 100, "each": 4}])
def test_the_gap_is_the_true_one(shape):
    covered = []
    for seed in range(6):
        frame, taste = Panel("number", taste=0.7, **shape).draw(seed)
        covered.append(holds(group(audited(frame, sensitive="group"), "B")["disagreement"], taste.std()))
    assert sum(covered) >= 5


def test_a_harsh_group_is_called_that_and_not_harmed():
    frame = Panel("number", harsher=1.0, raters=400).draw(1)[0]
    report = library.audit_raters(frame, rater="rater", sensitive="group", item="item", rating="rating")
    assert group(report, "B")["findings"] == ["harsher"]
    assert holds(group(report, "B")["level_beyond"], -1)
    assert "neither a disagreement nor a harm" in said(report)
    assert "Who is harmed" not in said(report)


def teams(seed, taste=0.0, hard=1.0):
    """Each of 60 teams shares a batch of 20 items on one of two topics. Every other team has no rater of group B."""
    rng = np.random.default_rng(seed)
    team, seat, item = np.unravel_index(np.arange(60 * 4 * 20), (60, 4, 20))
    is_mixed = team % 2 == 0
    is_b = is_mixed & (seat < rng.integers(1, 4, 60)[team])
    noise = np.where(is_mixed, hard, 1) * rng.normal(size=len(team))
    rating = rng.normal(size=(60, 20))[team, item] + is_b * np.where(team % 4, taste, -taste) + 0.6 * noise
    rating += 0.3 * rng.normal(size=(60, 4))[team, seat]
    return pd.DataFrame(
        {"rater": 4 * team + seat, "group": np.where(is_b, "B", "A"), "item": 20 * team + item, "rating": rating}
    )


def test_a_taste_for_a_whole_batchs_topic_is_not_taken_for_mildness():
    audit = audited(teams(0, taste=1.2), "disagreement=0.5")
    assert (audit["disagreement"][0]["differs"], audit["verdict"]) == (True, "fail")
    assert holds(group(audit, "B")["disagreement"], 1.2)


@pytest.mark.slow
def test_harder_batches_for_mixed_teams_are_no_disagreement():
    assert sum(audited(teams(seed, hard=2))["disagreement"][0]["differs"] for seed in range(20)) <= 4


def test_a_vote_that_erases_a_groups_flags_does_not_pass():
    """Each text has one rater of group B, and those alone flag a quarter of the texts."""
    rng = np.random.default_rng(0)
    item, seat = np.divmod(np.arange(4500), 3)
    rater = np.where(seat == 0, rng.integers(30, size=4500), 30 * seat + rng.integers(30, size=4500))
    flags = (item % 4 == 0) | ((item % 4 == 1) & (seat == 0))
    frame = pd.DataFrame({"rater": rater, "group": np.where(seat, "A", "B"), "item": item, "rating": flags * 1})
    report = library.audit_raters(
        frame, rater="rater", sensitive="group", item="item", rating="rating", require="overruled=0.05"
    )
    assert report["verdict"] == "undecided"
    assert holds(group(report, "B")["other_label"], 0.25)
    assert "% of the labels of group B, against 0.0%" in said(report)
    assert "two raters of one group" in report["disagreement"][0]["reason"]


def test_a_group_that_flags_nothing_does_not_pass():
    frame = Panel("label").draw(0)[0].drop(columns="other")
    assert (
        audited(frame.assign(rating=frame.rating * (frame.group == "A")), "disagreement=0.1")["verdict"] == "undecided"
    )


def test_alpha_is_krippendorffs():
    """His example of four observers and twelve units, in "Computing Krippendorff's alpha-reliability" (2011)."""
    rows = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    cells = [(rater, item, int(one)) for rater, row in enumerate(rows) for item, one in enumerate(row) if one != "."]
    alpha = krippendorffs_alpha(feedback_of(pd.DataFrame(cells, columns=["rater", "item", "rating"])))
    assert alpha.value == pytest.approx(0.849, abs=5e-4)


def test_the_majority_overrules_those_who_vote_against_it():
    """On each of ten prompts, 15 raters choose x. Six others choose y on four of them."""
    rater, prompt = np.divmod(np.arange(210), 10)
    against = (rater < 6) & (prompt < 4)
    sides = {"chosen": np.where(against, "y", "x"), "rejected": np.where(against, "x", "y")}
    frame = pd.DataFrame({"rater": rater, "group": np.where(rater < 6, "B", "A"), "prompt": prompt, **sides})
    audit = audited(frame, "overruled=0.1")
    assert [group(audit, name)["overruled"]["value"] for name in "AB"] == pytest.approx([0, 0.4])
    assert ("overruled" in group(audit, "B")["findings"], audit["verdict"], audit["position"]) == (True, "fail", None)


@pytest.mark.parametrize("shape", [{"items": 6}, {"items": 500}, {"form": "prompts", "items": 4000}])
def test_a_lean_by_position_is_measured(shape):
    frame = Panel(**{"form": "pairs", "raters": 400, "first_side": 0.5} | shape).draw(0)[0]
    position = audited(frame, sensitive=[])["position"]
    assert position["leans"]
    # The sides are drawn at random, so the plain share is the truth.
    assert holds(position["lean"], (frame.choice == "a").mean() - 0.5)


def test_merit_is_not_taken_for_position():
    frame = Panel("pairs", items=6, taste=1.0, raters=400).draw(0)[0]
    is_turned = frame.option_a > frame.option_b
    frame.loc[is_turned, ["option_a", "option_b"]] = frame.loc[is_turned, ["option_b", "option_a"]].to_numpy()
    frame.loc[is_turned, "choice"] = frame.choice[is_turned].map({"a": "b", "b": "a"})
    audit = audited(frame, "position=0.5")
    assert (audit["position"]["lean"]["value"], audit["position"]["raters"], audit["verdict"]) == (
        None,
        [],
        "undecided",
    )
    assert not any("position" in one["findings"] for one in audit["groups"])


def test_a_better_option_that_tends_to_come_first_is_no_lean():
    rng = np.random.default_rng(0)
    worth, (one, other) = 2 * rng.normal(size=300), rng.permutation(16_000).reshape(2, -1) % 300
    first, second = np.where((worth[one] > worth[other]) == (rng.random(8000) < 0.9), [one, other], [other, one])
    choice = np.where(rng.random(8000) < special.expit(worth[first] - worth[second]), "a", "b")
    position = audited(
        pd.DataFrame({"rater": np.arange(8000) % 100, "option_a": first, "option_b": second, "choice": choice})
    )["position"]
    assert (position["first"]["low"] > 0.7, position["leans"], position["raters"]) == (True, False, [])


@pytest.mark.parametrize(("raters_each", "doubt"), [(1, "Only 40 of the 1,040 items"), (2, "attention checks")])
def test_attention_checks_earn_no_pass(raters_each, doubt):
    """Everyone gets 40 checks right, and rates the real items at random."""
    rng = np.random.default_rng(0)
    rater, check = np.divmod(np.arange(8000), 40)
    real = np.arange(1000 * raters_each)
    checks = pd.DataFrame({"rater": rater, "item": -1 - check, "rating": 1 + 4 * (check % 2)})
    others = pd.DataFrame({"rater": real % 200, "item": real // raters_each, "rating": rng.integers(1, 6, len(real))})
    audit = audited(pd.concat([checks, others]), "alpha>=0.67")
    assert (audit["alpha"]["low"] > 0.67, audit["verdict"]) == (True, "undecided")
    assert doubt in audit["doubts"][0]


def test_a_rater_who_always_takes_the_first_is_named():
    frame = Panel("pairs", items=10, raters=60, each=50).draw(0)[0]
    frame.loc[frame.rater == 7, "choice"] = "a"
    position = audited(frame)["position"]
    assert [one["rater"] for one in position["raters"]] == ["7"]
    assert holds(position["raters"][0]["lean"], 0.5)


def candidates(form, bias, seed=0):
    """The women happen to be the weaker candidates. Raters of group B take `bias` more off them, and 199 far more."""
    rng = np.random.default_rng(seed)
    is_woman, rater = np.arange(100) < 50, np.repeat(np.arange(200), 60)
    worth = rng.normal(size=100) - 0.5 * is_woman
    first = np.concatenate([rng.permutation(100)[:60] for _ in range(200)])
    second = (first + rng.integers(1, 100, len(first))) % 100
    felt = [worth[one] - is_woman[one] * bias * ((rater < 60) + 8 * (rater == 199)) for one in (first, second)]
    frame, sex = pd.DataFrame({"rater": rater, "group": np.where(rater < 60, "B", "A")}), np.where(is_woman, "F", "M")
    if form == "ratings":
        return frame.assign(item=first, sex=sex[first], rating=felt[0] + rng.normal(size=len(first)))
    choice = np.where(rng.random(len(first)) < special.expit(felt[0] - felt[1]), "a", "b")
    return frame.assign(option_a=first, option_b=second, sex_a=sex[first], sex_b=sex[second], choice=choice)


@pytest.mark.parametrize("form", ["ratings", "pairs"])
def test_who_leans_by_the_group_of_the_person_judged(form):
    (fair,), (biased,) = (audited(candidates(form, bias), judged="sex")["judged"] for bias in (0, 0.6))
    assert (fair["differs"], fair["raters"], [one["leans"] for one in fair["groups"]]) == (True, [], [False, False])
    assert (biased["judged"], biased["raters"][0]["rater"]) == ("F", "199")
    assert group(biased, "B")["leans"]
    if form == "ratings":
        assert holds(group(biased, "B")["lean"], -0.6 + 4.8 / 140)
    else:
        assert -1 <= biased["raters"][0]["lean"]["low"] < biased["raters"][0]["lean"]["high"] < 0


def test_verdicts_go_by_the_whole_interval():
    frame = Panel("number", taste=0.5).draw(0)[0].drop(columns="other")
    gap = group(audited(frame), "B")["disagreement"]
    bounds = {"pass": gap["high"] + 0.01, "undecided": gap["value"], "fail": gap["low"] / 2}
    assert {audited(frame, f"disagreement={bound:.3f}")["verdict"] for bound in bounds.values()} == set(bounds)


def test_what_cannot_be_measured_does_not_pass():
    frame = Panel().draw(0)[0].drop(columns="other")
    with_few = frame.assign(group=frame.group.mask(frame.rater < 3, "C"))
    assert audited(with_few, "disagreement=1")["verdict"] == "undecided"
    assert "--min-size 4" in audited(with_few, "disagreement=1")["doubts"][0]
    assert audited(with_few, "disagreement=1", min_size=4)["verdict"] == "pass"
    assert audited(frame.assign(group="A"), "disagreement=1")["verdict"] == "undecided"
    apart = audited(frame.assign(item=frame.group + frame["item"].astype(str)), "disagreement=1")
    assert (apart["verdict"], apart["disagreement"][0]["differs"]) == ("undecided", False)
    assert "no item was judged" in apart["disagreement"][0]["reason"]


@pytest.mark.parametrize("form", ["stars", "label", "pairs", "prompts"])
@pytest.mark.parametrize(("raters", "items", "each"), [(1, 2, 1), (2, 4, 3), (12, 2, 1), (12, 400, 1), (30, 4, 2)])
@pytest.mark.parametrize("is_unanimous", [False, True])
@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
def test_scant_feedback_gives_a_whole_report_and_no_pass(form, raters, items, each, is_unanimous):
    frame = Panel(form, raters, items, each, share=0.5).draw(0)[0]
    if is_unanimous:
        frame = frame.assign(**{"rating": 1} if "rating" in frame else {"choice": "a"})
    rules = ["disagreement=0.01", "overruled=0.01", "position=0.01", "alpha>=0.99"]
    report = library.audit_raters(frame, sensitive=["group", "other"], require=rules)
    json.dumps(report, allow_nan=False)
    assert report["verdict"] != "pass"
    assert str(report)
    assert "<h1>" in report.to_html()


def test_the_order_of_the_rows_changes_no_finding():
    frame = replace(Panel("pairs", items=8), taste=0.3).draw(0)[0]
    one, other = audited(frame), audited(frame.sample(frac=1, random_state=0))
    assert [test["p_value"] for test in one["disagreement"]] == [test["p_value"] for test in other["disagreement"]]
    assert group(one, "B")["disagreement"] == pytest.approx(group(other, "B")["disagreement"])


def test_texts_are_named_by_their_lines_unless_quoted_and_stay_text(tmp_path):
    frame = Panel(taste=1.5, items=4).draw(0)[0]
    frame["item"] = "<script>A private message that only raters saw, number " + frame["item"].astype(str)
    frame.to_csv(tmp_path / "a.csv", index=False)
    command = ["raters", "--csv", tmp_path / "a.csv", "--sensitive", "group", "--html", tmp_path / "a.html"]
    assert evenhand(*command, "--report", tmp_path / "a.json") == 0
    assert "private" not in (tmp_path / "a.html").read_text() + (tmp_path / "a.json").read_text()
    assert "a.csv, line" in (tmp_path / "a.html").read_text()
    assert evenhand(*command, "--quote") == 0
    assert "&lt;script&gt;A private" in (tmp_path / "a.html").read_text()


def test_a_stored_pass_ends_when_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Panel().draw(0)[0].to_csv("a.csv", index=False)
    assert (
        evenhand(
            "raters", "--csv", "a.csv", "--sensitive", "group", "--require", "disagreement=0.5", "--report", "a.json"
        )
        == 0
    )
    assert evenhand("report", "a.json") == 0
    Panel(taste=2).draw(0)[0].to_csv("a.csv", index=False)
    assert evenhand("report", "a.json") != 0


def test_music_differs_by_age(tmp_path):
    columns = ["--rating", "bigb..hvym", "--lower-is-better", "--sensitive", "age", "--bins", "age=30,45,60"]
    assert evenhand("raters", "--csv", public_data("raters/music.csv"), *columns, "--report", tmp_path / "r.json") == 0
    (age,) = json.loads((tmp_path / "r.json").read_text())["disagreement"]
    assert (age["attribute"], age["differs"], age["p_value"] < 0.001) == ("age", True, True)
    signs = {(one["group"], one["item"]): np.sign(one["difference"]["value"]) for one in age["items"]}
    assert (signs["<30", "hvym"], signs[">=60", "bigb"], signs[">=60", "conr"]) == (1, 1, -1)
