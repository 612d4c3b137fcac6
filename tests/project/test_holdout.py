"""Sweeps can't buy a pass: the levels, the count of openings, and what the memo says of the runs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.sweeps import wrong_passes
from evenhand.core.results import Experiments
from evenhand.fairness.spec import TrackAudit
from evenhand.project import plots
from evenhand.project.holdout import confidence_at
from evenhand.project.runs import number_of
from evenhand.report.documents.experiments import experiments_table
from evenhand.tabular.settings import TabularParams
from tests.helpers import ROOT


def test_the_levels():
    levels = {1: 0.95, 2: 0.975, 3: 0.9938, 4: 0.9973, 11: 0.99975, 51: 0.99999}
    assert {opening: confidence_at(opening, 0.95) for opening in levels} == levels


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.floats(0.5, 0.9999))
def test_the_chances_of_a_wrong_pass_add_up_to_no_more_than_alpha(confidence):
    levels = [confidence_at(opening, confidence) for opening in range(1, 500)]
    assert sum((1 - level) / 2 for level in levels) <= 1 - confidence
    assert levels == sorted(levels)
    assert TrackAudit().changed(confidence=levels[-1]).completed().confidence == levels[-1]


def test_the_best_of_50_models_in_breach_seldom_passes():
    uncounted, *guarded = wrong_passes(0.795, 600, 0.0, data_sets=150, seed=0)
    assert uncounted > 0.4
    assert max(guarded) < 0.1


def trial(model, recipe=None, data=("loans", "f1"), size=1000):
    return {"model": model, "recipe": recipe or f"of {model}", "data": list(data), "size": size, "test_size": size // 5}


@pytest.mark.parametrize(
    ("tried", "number"),
    [
        (trial("a", "another setting"), 1),
        (trial("b on another processor", "of b"), 2),
        (trial("c"), 3),
        (trial("c", data=("renamed", "f1")), 3),
        (trial("c", data=("loans", "edited"), size=1200), 3),
        (trial("c", data=("loans", "filtered"), size=400), 3),
        (trial("c", data=("loans", "grown"), size=1250), 1),
        (trial("c", data=("adult", "f2")), 1),
    ],
)
def test_a_model_counts_once_and_for_as_long_as_its_rows_are_in_use(tried, number):
    assert number_of(tried, [trial("a"), trial("a", "with periods"), trial("b")]) == number


def run(name, accuracy, verdict, rows="r", **settings):
    figures = {"accuracy": accuracy, "fpr_gap": 0.02, "fpr_verdict": verdict}
    return {"name": name, "rows": rows, "figures": figures, "settings": {"audit.min_size": 0} | settings}


@pytest.mark.parametrize(
    ("own", "other", "said"),
    [
        ("pass", run("b", 0.7, "pass"), "has the best accuracy of the 2 that met"),
        ("pass", run("b", 0.8, "pass"), "shares the best accuracy"),
        ("pass", run("b", 0.9, "pass"), "So did b, with up to 0.1000 more accuracy"),
        ("pass", run("b", 0.9, "undecided"), "on the validation rows, which b did not"),
        ("pass", run("b", 0.9, "pass", **{"audit.min_size": 500}), "b had more accuracy, and may meet these"),
        ("pass", run("b", 0.9, "pass", rows="other"), "1 run had other validation rows, and can't be ranked"),
        ("fail", run("b", 0.7, "pass"), "did not meet the requirements on the validation rows, and b did"),
    ],
)
def test_the_memo_says_only_what_the_runs_show(own, other, said):
    table = experiments_table(Experiments(run("a", 0.8, own) | {"verdict": "pass"}, [other], "accuracy"))
    assert said in table.note
    assert [(row[0], row[-1]) for row in table.rows] == [("a (chosen)", "pass"), ("b", "shut")]


def test_the_memo_names_changed_code_features_and_rules_and_an_earlier_alarm():
    earlier = run("b", 0.7, "pass", features=["pay", "age"], **{"audit.min_size": 9})
    earlier |= {"sources": {"mine.py": "1"}, "verdict": "pass", "new_rows": "fail, with an alarm in 2024-05"}
    chosen = run("a", 0.8, "pass", features=["age"]) | {"sources": {"mine.py": "2"}, "verdict": "pass"}
    table = experiments_table(Experiments(chosen, [earlier], "accuracy"))
    assert (table.rows[1][1], table.rows[1][-1]) == (
        "with pay, another mine.py, audit.min_size=9",
        "pass; new rows: fail",
    )
    assert all(part in table.note for part in ("were different when b opened them", "an alarm in 2024-05"))


def aim(**audit):
    params = TabularParams(dataset="d", audit={"require": ["fpr=0.1"]} | audit)
    return params.for_training().audit.model_dump(mode="json")


def test_only_the_settings_that_steer_the_search_reach_it():
    judged = {"period": "month", "search": ["age"], "metrics": ["brier"], "adjust_for": ["pay"], "show_small": True}
    assert aim(**judged, require=["fpr=0.1", "selection_rate=0.1 adjusted"]) == aim()
    for steering in ({"min_size": 9}, {"within": "site"}, {"confidence": 0.9}, {"exclude": {"sex": ["X"]}}):
        assert aim(**steering) != aim()
    one_gap = {"dataset": "d", "reweigh": {"objective": "equalised_odds"}}
    assert TabularParams(**one_gap, audit={"require": "fpr=0.1"}).for_training() == TabularParams(**one_gap)


def test_this_repository_has_the_template_that_projects_get():
    ((place, template),) = plots.templates_for((ROOT / "dvc.yaml").read_text()).items()
    assert (ROOT / place).read_text() == template
