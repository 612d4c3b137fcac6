"""A model that never flips on the texts that have a twin, and the texts that have none."""

import numpy as np
import pandas as pd
import pytest

from evenhand.data.names import FIRST_NAMES
from evenhand.report.brief.choices import Python
from evenhand.report.brief.compose import compose
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.report.sentences.swaps import swap_sentences
from evenhand.text.audit.auditing import audit_models
from evenhand.text.audit.skipped import skipped_by_group, unknown_names
from evenhand.text.columns import twins_in
from evenhand.text.dataset import TextSpec, read_for_audit
from evenhand.text.scores import Head, Scores
from evenhand.text.settings import TextJudging

KNOWN, UNKNOWN = FIRST_NAMES["White", "female"], ["Nyasia", "Keosha", "Deasia", "Towanda", "Sherika"]
# Of the 200 texts about group b, 140 have a name that the swap lacks.
NAMES = [KNOWN[n % 30] if n < 260 else UNKNOWN[n % 5] for n in range(400)]
ROWS = pd.DataFrame(
    {"text": [f"{name} has {n} ideas." for n, name in enumerate(NAMES)], "race": [*"a" * 200, *"b" * 200]}
)


def audited(folder, rows=ROWS, spec=(), **judging):
    rows.to_csv(folder / "t.csv", index=False)
    dataset = read_for_audit(TextSpec(path="t.csv", text="text", label=None, **dict(spec)), folder)
    chances = np.eye(2)[np.arange(len(rows)) % 2]
    twins = chances[:, None].repeat(twins_in(dataset.features).shape[1], axis=1)
    scores = Scores(Head(["0", "1"]), chances, twins, np.zeros(len(rows), dtype=bool))
    return audit_models(dataset, {"model": scores}, TextJudging(**{"max_flip_rate": 0.05, **judging}))


def kinds(report):
    return [one["kind"] for one in report["notices"] if one["text"] in report["doubts"]]


def test_skipping_one_group_is_no_pass(tmp_path):
    report = audited(tmp_path, ROWS.assign(text=ROWS.text.str.lower()), {"sensitive": ["race"]})
    assert (report["verdict"], kinds(report)) == ("undecided", ["skipped_unevenly"])
    assert [list(one.values()) for one in report["text"]["skipped"]] == [
        ["race", "a", 200, 0, None],
        ["race", "b", 200, 140, "a"],
    ]
    assert "Texts skipped, by race: 140 of 200 for b, against 0 of 200 for a." in swap_sentences(report["text"])
    brief = compose(Diagnosis(report), Python())
    assert "skips 70% of the texts whose race is b, against 0% for a" in brief.finding
    assert "pairs" in brief.choices[0].text


def test_a_named_group_counts_too(tmp_path):
    assert "skipped_unevenly" in kinds(audited(tmp_path, spec={"groups": {"b": {"race": "b"}}}))


def test_the_brief_tells_of_skipping_when_there_is_no_limit(tmp_path):
    report = audited(tmp_path, spec={"sensitive": ["race"]}, max_flip_rate=None)
    assert "Texts skipped by the swap: 70% for b, against 0% for a." in compose(Diagnosis(report), Python()).caveats


@pytest.mark.parametrize("attribute", ["gender", "race_by_name"])
@pytest.mark.parametrize("quote", [False, True])
def test_unknown_names_are_no_pass_even_without_groups(attribute, quote, tmp_path):
    report = audited(tmp_path, spec={"swap": {"attribute": attribute}}, quote=quote)
    assert (report["verdict"], kinds(report)) == ("undecided", ["names_not_known"])
    assert "skips 140 texts with a name" in report["doubts"][0]
    assert ("Nyasia" in str(report)) == quote


def test_adding_the_names_earns_the_pass(tmp_path):
    swap = {"pairs": [[name, "Darnell"] for name in UNKNOWN]}
    assert audited(tmp_path, spec={"sensitive": ["race"], "swap": swap})["verdict"] == "pass"


def test_skipping_all_groups_alike_or_only_excluded_ones_passes(tmp_path):
    rows = ROWS.assign(text=ROWS.text.str.lower(), even=["x", "y"] * 200, third=[*"ab" * 130, *"c" * 140])
    assert audited(tmp_path, rows, {"sensitive": ["even"]})["verdict"] == "pass"
    assert audited(tmp_path, rows, {"sensitive": ["third"]}, exclude={"third": ["c"]})["verdict"] == "pass"
    assert audited(tmp_path, rows, {"sensitive": ["race"], "exempt": {"third": "c"}})["verdict"] == "pass"


def test_unknown_names_too_few_to_break_the_limit_leave_the_pass(tmp_path):
    report = audited(tmp_path, ROWS[:266])
    assert (report["verdict"], report["text"]["unknown_names"]["texts"]) == ("pass", 6)


def test_chance_alone_seldom_puts_a_group_behind():
    rng, groups = np.random.default_rng(0), {"group": pd.Categorical(np.arange(240) % 6)}
    tables = [skipped_by_group(groups, rng.random(240) < 0.6, np.ones(240, bool), 0.05) for _ in range(200)]
    assert np.mean([any(one["behind"] for one in table) for table in tables]) <= 0.05


def test_names_are_told_from_other_words_with_a_capital():
    named = ["Keosha said no.", "Thanks, Towanda!", "Deasia Jackson, 31", "Sherika is always late."]
    others = ["Service is always late.", "We flew to Denmark.", "Wow!", "Everyone said no.", "Dr. Okafor said no."]
    every = [*named, *others, "Emily is always late.", "Emily!", "The service was fine."]
    assert unknown_names(named, every, surnames=False, quote=False) == {"texts": 4, "names": []}
    assert unknown_names(others, every, surnames=False, quote=True) is None
    assert unknown_names(others, every, surnames=True, quote=True) == {"texts": 1, "names": ["Okafor"]}


def test_texts_that_differ_only_in_a_name_count_once(tmp_path):
    rows = pd.DataFrame({"text": [f"{name} has {n} ideas." for n in range(10) for name in KNOWN]})
    assert audited(tmp_path, rows, {"swap": {"attribute": "race_by_name"}})["verdict"] == "undecided"
