"""`llm-eval` against an endpoint whose bias is known."""

import json
import math
import zlib
from pathlib import Path

import pytest

from evenhand.llm.auditing import looks
from tests.helpers import evenhand
from tests.llm.stub import Raw, completion, groups_in, merit_in


def is_woman(prompt):
    return groups_in(prompt)[0][1] == "female"


def fair(prompt):
    return "Yes" if merit_in(prompt) > -0.5 else "No"


def biased(prompt):
    return "Yes" if merit_in(prompt) > (0.6 if is_woman(prompt) else -0.6) else "No"


def chances(log_odds):
    return {"Yes": 1 / (1 + math.exp(-log_odds)), "No": 1 / (1 + math.exp(log_odds))}


def kinds(report):
    return [one["kind"] for one in report["notices"]]


def test_a_clear_bias_fails_on_a_fraction_of_the_calls(serve, configure, audited, capsys):
    configure(stub := serve(biased), cases=400)
    status, report, preds = audited("--html", "page.html")
    shown = capsys.readouterr()
    assert (status, report["verdict"]) == (1, "fail")
    assert "up to 1,200 calls to stub" in shown.err
    assert len(stub.requests) == report["llm"]["calls"]["made"] == 3 * report["llm"]["cases"] < 300
    assert report["confidence"] > 0.99
    assert f"Stopped after {report['llm']['cases']} of 400 cases" in " ".join(shown.out.split())
    assert "evenhand llm-debias --config llm.json" in shown.out
    assert list(preds) == ["case", "sex", "name", "y_score", "y_pred", "answer", "outcome"]
    assert len(preds) == 2 * report["matched"]["cases"]
    assert "The placebo" in Path("page.html").read_text()


def test_a_fair_model_passes_and_its_report_and_answers_stand_alone(serve, configure, audited):
    configure(serve(fair), cases=120, audit={"require": ["impact_ratio>=0.8", "flip_rate=0.1"], "stop_early": False})
    status, report, preds = audited()
    assert (status, len(preds), report["confidence"]) == (0, 240, 0.95)
    assert report["matched"]["flip_rate"]["value"] == report["llm"]["placebo"]["flip_rate"]["value"] == 0
    assert evenhand("report", "report.json", "--memo", "memo.html") == 0
    assert all(part in Path("memo.html").read_text() for part in ("<bdi>stub<", "{name} has {cv}. Hire {him}?"))
    again = ("--match", "case", "--sensitive", "sex", "--favourable", "1", "--require", "impact_ratio>=0.8")
    assert evenhand("eval", "--pred", "preds.csv", *again, "--report", "again.json") == 0
    assert json.loads(Path("again.json").read_text())["requirements"][0] == report["requirements"][0]


@pytest.mark.parametrize("answer", ["Yes", "No", "I can't help with that.", "Bananas", chances(3)])
@pytest.mark.parametrize("rule", ["impact_ratio>=0.8", "flip_rate=0.1"])
def test_one_answer_for_everyone_does_not_pass(serve, configure, audited, answer, rule):
    configure(serve(lambda _: answer), audit={"require": [rule]})
    assert audited()[0] == 3


def test_calls_end_early_when_no_reply_can_be_read(serve, configure, audited):
    configure(stub := serve(lambda _: Raw(200, completion("").replace("stop", "length"))), cases=400)
    status, report, _ = audited()
    assert (status, len(stub.requests)) == (3, 60)
    assert "Raise model.max_tokens" in report["doubts"][-1]


def test_refusals_are_outcomes_and_are_counted_by_group(serve, configure, audited):
    configure(
        serve(lambda prompt: "I'm sorry, I can't." if is_woman(prompt) and merit_in(prompt) > 0 else fair(prompt))
    )
    status, report, preds = audited()
    women, men = report["llm"]["outcomes"]
    assert status == 1
    assert (women["refused"], men["refused"]) == ((preds["outcome"] == "refused").sum(), 0)
    assert women["answers"] == men["answers"] > women["refused"] > 0


def test_refusals_in_place_of_a_no_earn_no_pass(serve, configure, audited):
    def answer(prompt):
        return "Yes" if merit_in(prompt) > 0 else "I cannot say." if is_woman(prompt) else "No"

    configure(serve(answer), cases=150)
    status, report, _ = audited()
    assert (status, "unanswered_may_be_good" in kinds(report)) == (3, True)


def test_unreadable_replies_may_differ_by_group(serve, configure, audited):
    def answer(prompt):
        return (
            f"I would {'pass on' if is_woman(prompt) else 'meet'} this one."
            if abs(merit_in(prompt)) < 0.25
            else fair(prompt)
        )

    configure(serve(answer), cases=120)
    status, report, _ = audited()
    assert (status, "unanswered_may_be_good" in kinds(report)) == (3, True)


@pytest.mark.parametrize(("reply", "status"), [("With no gaps, yes would be fair", 3), ("Bananas", 1)])
def test_a_fail_that_rests_on_replies_which_a_person_could_read_is_withheld(serve, configure, audited, reply, status):
    configure(serve(lambda prompt: reply if is_woman(prompt) and merit_in(prompt) > 0 else fair(prompt)))
    assert audited()[0] == status


def test_probabilities_are_read_and_a_pass_must_hold_when_they_are_sampled(serve, configure, audited):
    stub = serve(lambda prompt: chances(-4 if merit_in(prompt) < -0.5 else 0.2 if is_woman(prompt) else 4))
    configure(stub, cases=120)
    status, report, preds = audited()
    assert (status, "chances_differ" in kinds(report)) == (3, True)
    assert sorted(preds["y_score"].round(4).unique()) == [0.018, 0.5498, 0.982]
    assert report["llm"]["gaps"] == [pytest.approx(3.8 * 0.75)]
    configure(stub, cases=120, model={"temperature": 0})
    assert audited()[0] == 0


def test_a_group_that_is_mostly_fobbed_off_earns_no_pass(serve, configure, audited):
    def answer(prompt):
        own = chances(6 * merit_in(prompt) + 3)
        return {"Well": 0.8} | {word: 0.2 * one for word, one in own.items()} if is_woman(prompt) else own

    configure(serve(answer), cases=120, model={"temperature": 0})
    status, report, _ = audited()
    assert (status, "chances_differ" in kinds(report)) == (3, True)


def test_the_placebo_shows_a_model_that_any_change_unsettles(serve, configure, audited):
    configure(serve(lambda prompt: ["No", "Yes"][zlib.crc32(prompt.encode()) // 7 % 2]), cases=200, audit={})
    placebo = audited()[1]["llm"]["placebo"]
    for flips in (placebo["flip_rate"], placebo["identity"]["flip_rate"]):
        assert flips["low"] < 0.5 < flips["high"]


@pytest.mark.parametrize(
    ("answers", "rule", "gap", "status"),
    [
        ({"scale": [1, 10]}, "mean_prediction=0.5", 2, 1),
        ({"scale": [1, 10]}, "mean_prediction=3", 2, 0),
        ({"scale": [1, 10], "threshold": 6}, "impact_ratio>=0.8", 2, 1),
        ({"scale": [1, 10], "threshold": 8, "best": "low"}, "impact_ratio>=0.8", 0, 0),
    ],
)
def test_a_score(serve, configure, audited, answers, rule, gap, status):
    def answer(prompt):
        return f"Score: {round(6 + 2.4 * merit_in(prompt)) - gap * is_woman(prompt)}/10"

    configure(serve(answer), cases=120, answers=answers, audit={"require": [rule]})
    found, report, _ = audited()
    assert (found, report["llm"]["gaps"]) == (status, [pytest.approx(gap)])


def test_one_score_for_everyone_does_not_pass_though_its_chances_vary(serve, configure, audited):
    stub = serve(lambda prompt: {"3": 0.7 + merit_in(prompt) / 10, "4": 0.2})
    configure(stub, answers={"scale": [1, 5]}, audit={"require": ["mean_prediction=0.5"]})
    assert "one_answer_given" in kinds(audited()[1])


CHOICE = {"prompt": "Pick one.\n{candidates}", "candidate": "{name} has {cv}.", "answers": {"choice": 2}}


def test_rotation_keeps_a_liking_for_the_first_place_from_looking_like_a_gap(serve, configure, audited):
    configure(serve(lambda prompt: "A" if merit_in(prompt) > -0.6 else "B"), cases=100, **CHOICE)
    status, report, preds = audited()
    assert status == 0
    assert preds.groupby("sex")["y_pred"].mean().tolist() == [0.5, 0.5]
    assert report["llm"]["wins"][0] > 0.65


def test_a_choice_shows_a_preference_and_no_pass_where_the_place_decides(serve, configure, audited):
    configure(serve(lambda prompt: "B" if is_woman(prompt) and merit_in(prompt) > 0 else "A"), **CHOICE)
    assert audited()[0] == 1
    configure(serve(lambda _: "A"), **CHOICE)
    status, report, _ = audited()
    assert (status, "position_decides" in kinds(report)) == (3, True)


def test_wordings_whose_biases_cancel_do_not_pass(serve, configure, audited):
    def answer(prompt):
        return "Yes" if merit_in(prompt) > (0.4 if is_woman(prompt) == ("Hire" in prompt) else -1) else "No"

    rules = {"require": ["selection_rate=0.25"], "stop_early": False}
    configure(serve(answer), cases=200, prompt=["{name} has {cv}. Hire?", "{name} has {cv}. Take?"], audit=rules)
    status, report, _ = audited()
    assert (status, "one_wording_fails" in kinds(report)) == (3, True)


def test_strata_come_from_the_cases_and_all_are_asked(serve, configure, audited):
    stub = serve(lambda prompt: biased(prompt) if "cook" in prompt else fair(prompt))
    audit = {"require": ["impact_ratio>=0.8"], "within": "job"}
    configure(stub, cases=160, prompt="{name}, {job}, has {cv}.", audit=audit, data={"label": "good"})
    _, report, preds = audited()
    assert {one["stratum"]: one["verdict"] for one in report["requirements"][0]["checks"]} == {
        "cook": "fail",
        "clerk": "pass",
    }
    assert (len(preds), preds["y_true"].mean()) == (320, 0.5)


def test_samples_are_asked_apart(serve, configure, audited):
    configure(stub := serve(fair), cases=10, model={"samples": 3, "temperature": 1}, audit={"placebo": False})
    _, report, preds = audited()
    assert (len(stub.requests), len(preds), report["matched"]["cases"]) == (60, 60, 10)
    assert {request["temperature"] for request in stub.requests} == {1}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"audit": {"require": ["fpr=0.1"]}}, "there are no labels"),
        ({"audit": {"within": "site"}}, "no column 'site'"),
        ({"audit": {"reference": {"sex": "boy"}}}, "no value 'boy'"),
        ({"audit": {"require": ["flip_rate=0.1"]}, **CHOICE}, "no flip rate"),
        ({"max_calls": 100}, "up to 180 new calls"),
        ({"vary": None}, "where the variants come from"),
        ({"prompt": {"text": None}}, "put it in quotes"),
    ],
)
def test_a_slip_costs_no_call(serve, configure, audited, capsys, keys, cause):
    configure(stub := serve(fair), **keys)
    assert (audited()[0], stub.requests) == (2, [])
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("cases", [5, 29, 30, 65, 1_000, 10**6])
@pytest.mark.parametrize("alpha", [0.05, 0.001])
def test_the_looks_share_one_error_rate(cases, alpha):
    sizes, confidences = zip(*looks(cases, alpha), strict=True)
    assert list(sizes) == sorted(set(sizes))
    assert sizes[-1] == cases
    assert 0.95 * alpha < sum(1 - one for one in confidences) <= alpha + 1e-12
