"""A trained model's audit must be the one that `eval` gives on its test rows, whatever it is asked."""

import json

import numpy as np
import pandas as pd
import pytest

from evenhand import InputError
from evenhand.core import config
from evenhand.fairness.spec import TrackAudit
from evenhand.report.brief.choices import Configured
from evenhand.report.brief.compose import brief_of
from evenhand.tabular.commands import train
from evenhand.tabular.settings import TabularParams
from evenhand.text.settings import TextJudging
from tests.helpers import evenhand

RACE = {"race": {"A": "p_a", "B": "p_b"}}
RULE = {"require": ["impact_ratio>=0.8"]}


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """The sexes are alike but in the south. Race B, which is known for a third, earns less."""
    rng, size = np.random.default_rng(0), 4000
    p_b = rng.beta(0.3, 0.3, size).round(3)
    is_b, is_south = rng.random(size) < p_b, rng.random(size) < 0.25
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], size), "p_a": 1 - p_b, "p_b": p_b})
    frame["race"] = np.where(rng.random(size) < 1 / 3, np.where(is_b, "B", "A"), None)
    frame["region"] = np.where(is_south, "south", rng.choice(["east", "west"], size))
    frame["years"] = rng.integers(0, 40, size)
    frame["income"] = rng.normal(1.2 - 1.5 * is_b + is_south * np.where(frame.sex == "F", -0.4, 0.4)).round(2)
    frame["repaid"] = (frame.income + rng.normal(0, 0.7, size) > 0).astype(int)
    monkeypatch.chdir(tmp_path)
    frame.to_csv("rows.csv", index=False)
    return frame


def trained(tmp_path, audit, sensitive=("sex",), **settings):
    data = {"path": "rows.csv", "label": "repaid", "sensitive": sensitive, "features": ["income", "years"]}
    settings = {"data": data | {"favourable": 1}, "split": {"test": 0.5}, "audit": RULE | audit, **settings}
    (tmp_path / "train.json").write_text(json.dumps(settings))
    return train(tmp_path / "train.json", tmp_path / "model", reweigh="reweigh" in settings)


@pytest.mark.parametrize(
    ("audit", "sensitive", "verdict"),
    [
        ({}, ["sex"], "pass"),
        ({"estimated": RACE}, ["sex"], "fail"),
        ({"estimated": RACE, "reference": {"race": "A"}}, ["race"], "fail"),
        ({"estimated": RACE, "filter": {"years": {"min": 10}}, "within": "region"}, ["sex", "race"], "fail"),
        ({"filter": {"region": "south"}}, ["sex"], "fail"),
        ({"merge": {"region": {"north": ["east", "west"]}}, "exclude": {"region": "north"}}, ["sex", "region"], None),
        ({"bins": {"years": [20]}, "within": "years"}, ["sex"], "pass"),
    ],
)
def test_the_audit_is_that_of_eval_on_the_test_rows(audit, sensitive, verdict, rows, tmp_path):
    found = trained(tmp_path, audit, sensitive).audit
    predictions = pd.read_csv("model/preds.csv")
    tested = rows.iloc[predictions.row].reset_index(drop=True).join(predictions[["y_true", "y_score", "y_pred"]])
    tested.to_csv("tested.csv", index=False)
    (tmp_path / "groups.json").write_text(json.dumps({"sensitive": sensitive, "favourable": 1, **RULE, **audit}))
    evenhand("eval", "--pred", "tested.csv", "--groups", "groups.json", "--report", "report.json")
    expected = json.loads((tmp_path / "report.json").read_text())

    def checks(report):
        return {
            (one.get("stratum"), *one["by"], one.get("estimate")): one for one in report["requirements"][0]["checks"]
        }

    assert (found["rows"], found["verdict"]) == (expected["rows"], verdict or expected["verdict"])
    assert checks(found).keys() == checks(expected).keys()
    for key, check in checks(expected).items():
        for name in ("value", "low", "high", "verdict"):
            assert checks(found)[key][name] == pytest.approx(check[name])


def test_the_search_aims_at_the_filtered_rows_and_the_brief_says_which_were_judged(rows, tmp_path):
    reweigh = {"episodes": 1, "candidates": 4, "repair": False}
    audit = {"filter": {"region": "south"}, "estimated": RACE, "exclude": {"race": "B"}}
    audit["require"] = ["impact_ratio>=0.8", {"rule": "fpr=0.5", "attributes": ["race"]}]
    filtered, whole = (trained(tmp_path, keys, reweigh=reweigh) for keys in (audit, {}))
    before = [one.search["alternatives"][0]["rules"]["impact_ratio>=0.8"] for one in (filtered, whole)]
    assert before[0] < 0.85 < before[1]
    caveats = brief_of(filtered.audit, Configured("tabular"), filtered.search, filtered.data_set).caveats
    assert f"Judged only where region is south: {filtered.audit['rows']} of 2,000 rows." in caveats


def test_estimated_groups_steer_a_search_for_the_rules_and_train_nothing_again_for_a_tolerance():
    def aim(reweigh=(), **audit):
        return TabularParams(dataset="x", reweigh=dict(reweigh), audit=RULE | audit).for_training().audit

    assert aim(estimated=RACE).estimated
    assert aim(estimated=RACE, trust_estimates=True) == aim(estimated=RACE)
    assert aim({"tolerance": 0.1}, estimated=RACE) == aim({"tolerance": 0.1})
    assert aim({"tolerance": 0.1}, estimated=RACE, exclude={"race": ["B"]}).estimated


def test_a_regrouping_that_the_audit_would_not_use_is_refused(rows, tmp_path):
    with pytest.raises(InputError, match="groups nobody by 'repaid'"):
        trained(tmp_path, {"merge": {"repaid": {"1": ["0"]}}})


@pytest.mark.parametrize(
    ("kind", "keys", "advice"),
    [
        (TrackAudit, {"count": "n"}, "--track audit"),
        (TrackAudit, {"stages": ["a", "b"]}, "--track audit"),
        (TrackAudit, {"weight": "w"}, r"it belongs in dataset.yaml\.$"),
        (TextJudging, {"filter": {"a": "b"}}, "it belongs in dataset.yaml"),
    ],
)
def test_a_refusal_says_where_the_option_does_work(kind, keys, advice):
    with pytest.raises(InputError, match=advice):
        config.parse(kind, keys, "params.yaml")
