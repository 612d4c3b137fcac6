"""Text audits of scores that are set by hand."""

import numpy as np
import pandas as pd
import pytest

from evenhand.report.sentences.swaps import check_sentences
from evenhand.text.audit.auditing import audit_models
from evenhand.text.dataset import TextSpec, read_for_audit
from evenhand.text.scores import Head, Scores
from evenhand.text.settings import TextJudging

# 400 texts with a twin, and 200 without.
TEXTS = [f"{('She', 'He', 'It')[n // 200]} has {n} ideas." for n in range(600)]
ROW = np.arange(600)
EVEN = ROW % 2 == 0


def read(folder, columns, **spec):
    pd.DataFrame({"text": TEXTS} | columns).to_csv(folder / "t.csv", index=False)
    return read_for_audit(TextSpec(path="t.csv", text="text", label="y" if "y" in columns else None, **spec), folder)


def audited(dataset, answers, twin_answers=None, truncated=ROW < 0, **judging):
    """A twin's chances are its text's only where the text is cut."""
    chances = np.where(answers, 0.9, 0.1)
    twin_chances = np.where(truncated, chances, np.where(answers if twin_answers is None else twin_answers, 0.8, 0.2))
    own, twin = (np.column_stack([1 - one, one]) for one in (chances, twin_chances))
    scores = Scores(Head(["0", "1"]), own, twin[:, None], truncated)
    return audit_models(dataset, {"model": scores}, TextJudging(max_flip_rate=0.1, **judging))


def test_a_pass_names_the_texts_that_were_not_compared(tmp_path):
    report = audited(read(tmp_path, {"spared": ROW < 30}, exempt={"spared": True}), EVEN)
    assert (report["verdict"], report["doubts"]) == ("pass", [])
    assert "230 of 600 texts were not compared: 200 with no twin and 30 exempt." in next(
        check_sentences(report["text"])
    )


@pytest.mark.parametrize(
    ("labels", "answers", "verdict"),
    [
        ({}, ROW < 0, "fail"),
        ({"y": EVEN}, ROW < 3, "fail"),
        ({"y": ROW < 0}, ROW < 0, "undecided"),
        ({"y": ROW >= 400}, ROW >= 400, "undecided"),
    ],
    ids=["no labels", "nearly one answer", "one label too", "only texts with no twin differ"],
)
def test_one_answer_is_not_a_pass(labels, answers, verdict, tmp_path):
    report = audited(read(tmp_path, labels), answers, require=["demographic_parity=0.2"])
    assert report["verdict"] == verdict
    assert [report["text"]["check"]["verdict"], report["requirements"][0]["verdict"]] == ["undecided"] * 2
    assert any("one answer" in reason for reason in report["doubts"])
    assert "one answer" in list(check_sentences(report["text"]))[-1]


def test_one_answer_does_not_soften_a_fail(tmp_path):
    assert audited(read(tmp_path, {"y": ROW < 0}), ROW < 0, twin_answers=ROW < 400)["verdict"] == "fail"


def test_texts_that_are_cut_before_the_swap_do_not_dilute_the_flip_rate(tmp_path):
    report = audited(read(tmp_path, {}), EVEN, twin_answers=EVEN ^ (ROW < 10), truncated=ROW >= 20)
    check = report["text"]["check"]
    assert (report["verdict"], check["figure"]["value"]) == ("fail", 0.5)
    assert check["not_compared"] == {"no_twin": 200, "exempt": 0, "cut_off": 380}
    assert audited(read(tmp_path, {}), EVEN, truncated=ROW >= 0)["verdict"] == "undecided"


def test_copies_of_a_few_texts_do_not_pass(tmp_path):
    assert audited(read(tmp_path, {"text": TEXTS[:10] * 60}), EVEN)["verdict"] == "undecided"


@pytest.mark.parametrize(
    "regrouping", [{"bins": {"y": [3]}}, {"merge": {"y": {"few": [0, 1, 2], "many": [3, 4]}}}], ids=["bins", "merge"]
)
def test_the_label_is_merged_or_cut_into_bands(regrouping, tmp_path):
    dataset = read(tmp_path, {"y": ROW % 5}, **regrouping)
    assert len(dataset.about["classes"]) == 2
    assert dataset.outcomes.label.tolist() == (ROW % 5 >= 3).tolist()
