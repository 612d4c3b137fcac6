"""Whose decision a fix changed, and the search for groups that lost by it."""

import json

import numpy as np
import pandas as pd
import pytest

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.flips import Described, measure_flips
from evenhand.report.sentences.changes import flip_table, flips_of, who_else_lost
from tests.mitigate.helpers import repaired, searched, with_career_gaps


def flips_between(was, now, features, favourable=1, **people):
    sex = {"sex": pd.Categorical(np.where(np.arange(len(was)) % 2, "F", "M"))}
    before, after = (Predictions(sex, decision=decision, **people) for decision in (was, now))
    return measure_flips(before, after, Described(features), AuditSpec(favourable=favourable))


def test_a_repair_names_a_protected_group_that_is_no_feature_and_no_identifier(tmp_path, capsys):
    rows = with_career_gaps(4000)
    rows["email"] = np.where(rows.disabled == "yes", "a@example.org", [f"p{n}@example.org" for n in range(4000)])
    _, report, preds = repaired(rows, tmp_path, "--html", tmp_path / "page.html")
    held = rows.iloc[preds.row].assign(was=preds.original_y_score.to_numpy() >= 0.5, now=preds.y_pred.to_numpy() == 1)

    def by_hand(part):
        counts = {"rows": len(part), "gained": (part.now & ~part.was).sum(), "lost": (part.was & ~part.now).sum()}
        return pytest.approx(counts | {"before": part.was.mean(), "after": part.now.mean()}, abs=1e-4)

    def figures(entry):
        return {key: entry[key] for key in ("rows", "gained", "lost", "before", "after")}

    flips, disabled = flips_of(report), held[held.disabled == "yes"]
    assert flips["searched"] == ["gap", "merit", "disabled"]
    assert [figures(one) for one in flips["groups"]] == [by_hand(part) for _, part in held.groupby("sex")]
    assert figures(flips["features"][0]) == by_hand(held[held.gap <= flips["features"][0]["conditions"]["gap"]["max"]])
    assert figures(flips["others_lost"][0]) == by_hand(disabled)
    course = f"from {disabled.was.mean():.0%} to {disabled.now.mean():.0%}"
    assert f"fell {course} where disabled is yes" in who_else_lost(report, flips)
    assert "disabled is yes" in [row[0] for row in flip_table(report, flips).rows]
    for shown in (capsys.readouterr().out, (tmp_path / "page.html").read_text()):
        assert "disabled is yes" in shown
        assert "example.org" not in shown + json.dumps(report)


def test_a_search_names_a_group_by_a_dropped_column(tmp_path):
    rows = with_career_gaps(12_000)
    _, record, preds = searched(tmp_path, rows, data={"drop": ["y_score", "disabled"]}, reweigh={"max_loss": None})
    lost = record["flips"]["others_lost"][0]
    assert (lost["conditions"], lost["is_feature"]) == ({"disabled": {"one_of": ["yes"]}}, False)
    assert lost["after"] == pytest.approx(preds.y_pred[rows.disabled[preds.row].to_numpy() == "yes"].mean(), abs=1e-4)


@pytest.mark.parametrize("favourable", [0, 1])
def test_a_code_that_lost_is_found_among_noise(favourable):
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(5000, 20))).add_prefix("x")
    features["occupancy"] = rng.choice([1.0, 2, 3], 5000, p=[0.85, 0.07, 0.08])
    was = rng.random(5000) < 0.77
    now = was ^ (rng.random(5000) < np.where(was & (features.occupancy == 2), 0.5, 0.03))
    flips = flips_between(was == favourable, now == favourable, features, favourable)
    assert [one["conditions"] for one in flips["others_lost"]] == [{"occupancy": {"min": 2, "max": 2}}]
    assert flips["lost"] == (was & ~now).sum()


@pytest.mark.parametrize("rows_each", [1, 10])
def test_columns_of_noise_are_seldom_blamed(rows_each):
    blamed = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        person = np.arange(400).repeat(rows_each)
        features = pd.DataFrame(rng.normal(size=(400, 8))).assign(kind=rng.choice(list("abcdef"), 400)).iloc[person]
        was = rng.random(400) < 0.5
        now = was ^ (rng.random(400) < 0.2)
        blamed += bool(flips_between(was[person], now[person], features, person=person)["others_lost"])
    assert blamed <= 3


def test_no_cut_is_a_persons_own_amount_and_odd_columns_do_no_harm():
    pay = np.random.default_rng(0).integers(20_000, 90_000, 90) + 0.37
    odd = {"blank": np.nan, "same": 1.0, "text": pd.Series([None] * 90, dtype=str), "mostly": np.r_[[0] * 89, np.inf]}
    flips = flips_between(np.ones(90, bool), pay < np.median(pay), pd.DataFrame({"pay": pay, **odd}))
    assert flips["others_lost"][0]["conditions"]["pay"]["min"] % 1000 == 0
    assert flips["searched"] == ["pay"]
