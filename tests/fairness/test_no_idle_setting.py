"""Every key of a groups file, and so every option and keyword, changes the audit or is refused."""

import inspect

import numpy as np
import pandas as pd
import pytest

from evenhand import InputError, audit
from evenhand.core.options import options_of
from evenhand.fairness.spec import AuditSpec
from tests.data.saving import FORMATS
from tests.helpers import evenhand, people, slice_of, training_config

ROWS = people(400).assign(
    n=np.arange(400) % 3 + 1,
    age=np.arange(400) % 50,
    when=np.tile(["01/02/2024", "01/03/2024"], 200),
    hole=lambda rows: rows.y_pred.mask(rows.index % 9 == 0),
    chance=np.random.default_rng(0).beta(0.3, 0.3, 400),
)
PLAIN = {"y_true": ROWS.y_true, "y_score": ROWS.y_score, "sensitive_features": ROWS[["sex"]]}
NO_SCORES = {"y_true": None, "y_score": None}
COUNTS = NO_SCORES | {"sensitive_features": {"sex": list("FMX")}, "total": [100, 200, 300], "selected": [40, 80, 120]}
PAY = {"y_true": ROWS.y_score + ROWS.age**2, "y_score": None, "task": "regression", "adjust_for": ROWS[["age"]]}
ESTIMATED = {"estimated": {"group": {"a": ROWS.chance, "b": 1 - ROWS.chance}}, "sensitive_features": None}
LENIENT = {"require": "selection_rate=0.9", "favourable": 1}
# Each key with a value, and with whatever else gives it something to act on.
WORKING = {
    "adjust_for": (ROWS[["age"]], {}),
    "adjustment": ("line", PAY),
    "against": ({"y_score": ROWS.y_score**2}, {}),
    "approval_rate": (0.2, {}),
    "bins": ({"age": [25]}, {"sensitive_features": ROWS[["age"]]}),
    "categorical": ("age", {"adjust_for": ROWS[["age"]]}),
    "categories_in": (ROWS.race, {"query": ROWS.index // 10}),
    "confidence": (0.8, {}),
    "count": (ROWS.n, {}),
    "data": (ROWS, {"groups": {"young": {"age": {"max": 20}}}}),
    "dates": ("day-first", {"period": ROWS.when}),
    "decimal": (",", PAY | {"y_true": ["1.250", "2.500"] * 200}),
    "decision": ("y_true", {}),
    "decision_names": (["in", "out"], {}),
    "distinct_people": (True, {**LENIENT, **{key: pd.concat([PLAIN[key]] * 40) for key in PLAIN}}),
    "drop_incomplete": (True, {"y_pred": ROWS.hole}),
    "estimated": (ESTIMATED["estimated"], {}),
    "every": ("year", {"period": ROWS.when, "dates": "day-first"}),
    "exclude": ({"sex": "F"}, {}),
    "exclude_missing": (True, {"sensitive_features": ROWS.hole}),
    "exclude_undefined": (
        True,
        {"sensitive_features": ROWS.race.mask(ROWS.age * ROWS.y_true > 30, "d"), "require": "fpr=0.9"},
    ),
    "favourable": (0, {}),
    "favourable_classes": ("a", NO_SCORES | {"y_pred": ROWS.race}),
    "filter": ({"sex": "F"}, {}),
    "group_columns": (
        {"a": ["(total)", "(selected)"], "b": ["(total)", "(total)"]},
        COUNTS | {"sensitive_features": None},
    ),
    "groups": ({"women": {"sex": "F"}}, {}),
    "label": ("y_pred", {"y_pred": ROWS.y_pred}),
    "match": (ROWS.index // 4, {}),
    "merge": ({"sex": {"women": "F"}}, {}),
    "metrics": ("brier", {}),
    "min_share": (0.5, {}),
    "min_size": (300, {}),
    "missing": ("F", {}),
    "missing_at_random": (
        True,
        {"y_pred": ROWS.hole, "drop_incomplete": True, "favourable": 1, "require": "selection_rate=0.33"},
    ),
    "name_column": (ROWS.age, {"match": ROWS.index // 4}),
    "period": (ROWS.n, {}),
    "person": (ROWS.age, {}),
    "positive": (0, {}),
    "positive_decision": (0, {"y_pred": ROWS.y_pred}),
    "query": (ROWS.index // 10, {}),
    "quota_per": ("stratum", {"top_k": 30, "within": ROWS.race}),
    "rank": (ROWS.index % 10 + 1, {"y_score": None, "query": ROWS.index // 10}),
    "reference": ({"sex": "M"}, {}),
    "require": ("fpr=0.1", {}),
    "sample_weight": (ROWS.n / 2, {}),
    "score": ("y_true", {}),
    "search": (ROWS[["age"]], {}),
    "search_metric": ("fpr", {"search": ROWS[["age"]]}),
    "selected": ([1, 2, 3], COUNTS),
    "sensitive": ("y_pred", {"y_pred": ROWS.y_pred, "sensitive_features": None}),
    "show_small": (True, PAY | {"sensitive_features": ROWS.sex.mask(ROWS.index == 0, "X")}),
    "stage_order": (["a", "b", "c"], NO_SCORES | {"stages": ROWS[["race"]]}),
    "stages": (ROWS[["y_pred"]].add_prefix("first "), {}),
    "task": ("regression", {}),
    "threshold": (0.3, {}),
    "top_k": (30, {}),
    "total": ([500, 500, 500], COUNTS),
    "totals": ("drop", COUNTS),
    "trust_estimates": (True, ESTIMATED | LENIENT),
    "weight": ("y_score", {}),
    "within": (ROWS.race, {}),
    "y_repaired": (ROWS.y_score.map("by proxy: 1 at {:.4f}".format), {}),
}
# Each with nothing to act on.
IDLE = [
    {"columns": ["a"]},
    {"comment": "#"},
    {"data": ROWS},
    {"delimiter": ";"},
    {"encoding": "cp1252"},
    {"sheet": "First"},
    {"adjustment": "line"},
    {"categorical": "sex"},
    {"categorical": "absent", "adjust_for": ROWS[["age"]]},
    {"categorical": "sex", "adjust_for": ROWS[["age"]]},
    {"categories_in": ROWS.race},
    {"distinct_people": True, "person": ROWS.age},
    {"every": "year"},
    {"name_column": ROWS.age},
    {"positive": "yes", "y_true": None},
    {"positive_decision": "yes"},
    {"quota_per": "all"},
    {"quota_per": "stratum", "top_k": 5},
    {"rank": ROWS.index % 10 + 1, "query": ROWS.index // 10},
    {"search_metric": "fpr"},
    {"stage_order": ["a", "b"]},
    {"totals": "drop"},
    {"trust_estimates": True},
    {"weight": "y_score", "sample_weight": ROWS.n},
    {"y_pred": ROWS.y_pred, "stages": {"first": ROWS.y_true}},
]


def found(**arguments):
    return {key: value for key, value in audit(**arguments).items() if key != "provenance"}


def test_every_key_and_option_is_tried():
    keywords = set(inspect.signature(audit).parameters) - {*PLAIN, "y_pred", "options"}
    assert {*options_of(AuditSpec), *keywords} == {*WORKING, *(next(iter(one)) for one in IDLE)} - {"y_pred"}


@pytest.mark.parametrize("key", WORKING)
def test_it_changes_the_audit(key):
    value, others = WORKING[key]
    with_it = found(**PLAIN | others | {key: value})
    try:
        without = found(**PLAIN | others)
    except InputError:
        without = None
    assert with_it != without


@pytest.mark.parametrize("arguments", IDLE, ids=" ".join)
def test_it_is_refused_where_it_would_do_nothing(arguments):
    with pytest.raises(InputError, match=f"{next(iter(arguments)).replace('_', '.')}|absent"):
        audit(**PLAIN | arguments)


@pytest.mark.parametrize(
    ("way", "option"),
    [
        ("csv", "--sheet"),
        ("workbook", "--delimiter"),
        ("parquet", "--encoding"),
        ("json lines", "--columns"),
        ("spss", "--comment"),
    ],
)
def test_an_option_for_another_format_is_refused(way, option, tmp_path, capsys):
    (tmp_path / "p").write_bytes(FORMATS[way](people()))
    assert evenhand("eval", "--pred", tmp_path / "p", "--sensitive", "sex", option, "x") == 2
    assert f"{option} is for" in capsys.readouterr().err


def test_other_commands_refuse_such_an_option_too(tmp_path, capsys):
    assert evenhand("train", "--config", training_config(tmp_path), "--out", tmp_path / "model") == 0
    file = ["--csv", tmp_path / "loans.csv", "--sheet", "First"]
    for command in (
        ["predict", "--model", tmp_path / "model", "--out", tmp_path / "out.csv"],
        ["data.validate", "--infer", "--schema", tmp_path / "s.yaml"],
    ):
        assert evenhand(*command, *file) == 2
        assert "--sheet is for a workbook" in capsys.readouterr().err


def test_a_code_for_no_value_is_no_salary():
    pay, sex = [40_000, 42_000, 50_000, 52_000, -999] * 10, list("FFMMM") * 10
    report = audit(pay, sensitive_features={"sex": sex}, task="regression", missing=[-999], drop_incomplete=True)
    assert slice_of(report, sex="M")["metrics"]["mean_outcome"]["value"] == 51_000


def test_attributes_in_a_list_are_columns():
    as_frame = audit(y_pred=ROWS.y_pred, sensitive_features=ROWS[["sex", "race"]])
    assert audit(y_pred=ROWS.y_pred, sensitive_features=[ROWS.sex, ROWS.race])["slices"] == as_frame["slices"]
    assert len(audit(y_pred=ROWS.y_pred, sensitive_features=[[*ROWS.sex], ROWS.race.to_numpy()])["sensitive"]) == 2
    with pytest.raises(InputError, match="same length") as error:
        audit(y_pred=ROWS.y_pred, sensitive_features=ROWS[["sex", "race"]].to_numpy().T)
    assert len(str(error.value)) < 300
