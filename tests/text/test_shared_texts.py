"""Raters who label the same texts: both are counted, and intervals allow for both."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

from evenhand.data.spec import SplitSettings
from evenhand.fairness.analysis import AuditRows
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.run import run
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.macro_f1 import f1_figure, macro_f1
from evenhand.text.audit.measures import mean_measure
from evenhand.text.dataset import TextSpec, prepare
from tests.helpers import evenhand
from tests.text.architectures import tiny_classifier


def ratings(raters=250, texts=120, each=8):
    rng = np.random.default_rng(0)
    rater = np.arange(raters).repeat(each)
    text = rng.random((raters, texts)).argsort(axis=1)[:, :each].ravel()
    words = [f"{['he', 'she'][one % 2]} is good {one // 2}" for one in text]
    return pd.DataFrame({"rater": rater, "age": np.where(rater < 100, "old", "young"), "text": words}).assign(
        label=rng.integers(2, size=len(text)), twins=text // 2
    )


def prepared(folder, rows):
    rows.to_csv(folder / "t.csv", index=False)
    return prepare(TextSpec(path="t.csv", text="text", label="label", person="rater"), folder, SplitSettings(), 0)


def test_shared_texts_are_split_by_text_with_their_twins(tmp_path):
    rows = ratings()
    dataset = prepared(tmp_path, rows)
    assert dataset.rows.groupby(rows.twins).split.nunique().max() == 1
    assert dataset.rows.groupby(rows.twins).split.first().value_counts().tolist() == [36, 12, 12]
    assert "250 people share 60 texts" in " ".join(dataset.about["notes"])


def test_a_few_shared_texts_still_keep_each_persons_rows_in_one_split(tmp_path):
    rows = ratings(raters=100, texts=8_000, each=3)
    assert rows.twins.duplicated().any()
    split = prepared(tmp_path, rows).rows.split
    assert [split.groupby(rows[unit]).nunique().max() for unit in ("rater", "twins")] == [1, 1]


@pytest.mark.slow
def test_the_report_counts_the_raters(tmp_path):
    ratings().to_csv(tmp_path / "t.csv", index=False)
    options = ("--label", "label", "--sensitive", "age", "--person", "rater", "--report", tmp_path / "r.json")
    evenhand("text-eval", "--model", tiny_classifier(tmp_path / "m", "bert"), "--csv", tmp_path / "t.csv", *options)
    slices = json.loads((tmp_path / "r.json").read_text())["slices"]
    assert [(one["rows"], one["people"]) for one in slices] == [(800, 100), (1_200, 150)]


@pytest.mark.slow
@pytest.mark.parametrize("grouped_by", ["rater", "text"])
def test_intervals_cover_where_raters_and_texts_both_vary(grouped_by):
    """Each of the two groups is right half of the time. Raters and texts differ overall, and by group."""
    rng = np.random.default_rng(0)
    rater, text = np.divmod(np.arange(60 * 60), 60)
    group, other = (rater % 2, text) if grouped_by == "rater" else (text % 2, rater)
    missed = []
    for _ in range(80):
        ease = 2 * rng.normal(size=60)[rater] + rng.normal(size=60)[text] + rng.normal(size=(60, 2))[other, group] * 0.7
        is_right, label = rng.random(len(text)) < special.expit(ease), rng.random(len(text)) < 0.5
        units, answer = np.column_stack([text, rater]), label == is_right
        people = Predictions(
            {"g": pd.Categorical(group.astype(str))}, label, decision=answer, person=text, individual=rater
        )
        audit = run(AuditRows(people), AuditSpec(metrics=[]))
        gap = next(one["range"] for one in audit["gaps"] if one["metric"] == "accuracy")
        figures = [
            audit["slices"][0]["metrics"]["accuracy"],
            mean_measure("accuracy", "all", [is_right], units, 0.05)["figures"][0],
            f1_figure(*macro_f1(label, answer, units), 0.05),
            mean_measure("accuracy", "all", [is_right], text, 0.05)["figures"][0],
        ]
        missed.append([gap["low"] > 0, *(not one["low"] < 0.5 < one["high"] for one in figures)])
    *both_ways, by_text_alone = np.mean(missed, axis=0)
    assert max(both_ways) <= 0.1 < by_text_alone
