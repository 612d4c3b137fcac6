"""The types in results.py describe the reports exactly: no key is missing from them, and none has another type."""

import json

import numpy as np
import pytest
from pydantic import TypeAdapter

from evenhand.fairness.results import Report
from tests.helpers import audit_frame, people, staff

ROWS = people(400)
GRADES = np.random.default_rng(0).choice(list("ABC"), (2, 400))
CHANCE = np.random.default_rng(0).random(400)
NUMBERS = {"task": "regression", "require": ["mae=900 pooled", "mean_outcome=9000 adjusted"]}
CASES = {
    "plain": (ROWS, {"reference": {"sex": "M"}, "metrics": ["brier"], "min_size": 65}),
    "reference": (ROWS, {"reference": {"sex": "M"}, "require": "fpr=0.3 vs reference"}),
    "paired": (ROWS, {"against": {"y_score": ROWS.y_score**2}, "person": np.arange(400) // 2}),
    "matched": (
        ROWS,
        {"match": np.arange(400) // 4, "name_column": np.arange(400) % 7, "require": ["flip_rate=0.6", "fpr=0.3"]},
    ),
    "strata": (ROWS, {"within": ROWS.race}),
    "incomplete": (ROWS.assign(y_true=ROWS.y_true.where(ROWS.y_score > 0.2)), {"drop_incomplete": True}),
    "funnel": (ROWS.drop(columns="y_pred"), {"stages": {"a": ROWS.y_score > 0.3, "b": ROWS.y_pred}}),
    "lists": (ROWS, {"query": np.arange(400) // 10, "metrics": ["brier"]}),
    "numbers": (staff(), NUMBERS | {"adjust_for": staff().years, "within": staff().grade}),
    "estimated": (ROWS, {"estimated": {"age": {"young": CHANCE, "old": 1 - CHANCE}}}),
    "true values": (ROWS, {"estimated": {"sex": {"F": CHANCE, "M": 1 - CHANCE}}}),
    "search": (ROWS, {"search": ROWS[["sex", "race"]], "search_metric": "fnr", "against": {"y_pred": ROWS.y_true}}),
    "periods": (
        ROWS.assign(y_true=ROWS.y_true.where(ROWS.y_score > 0.2), y_pred=ROWS.y_pred * (ROWS.sex == "M")),
        {"period": np.arange(400) // 100, "drop_incomplete": True},
    ),
    "classes": (ROWS.drop(columns="y_score").assign(y_true=GRADES[0], y_pred=GRADES[1]), {"favourable": ["A", "B"]}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_report_passes_through_its_type_unchanged(case):
    rows, options = CASES[case]
    options = {"require": ["fpr=0.3", "impact_ratio>=0.6"]} | options
    report = json.loads(json.dumps(audit_frame(rows, **options)))
    # Validation drops any key that the type does not have.
    assert TypeAdapter(Report).validate_python(report, strict=True) == report
