"""A family that is added to the catalogue can't pass on data that it does not allow for."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evenhand import InputError
from evenhand.fairness import rules
from evenhand.fairness.analysis import AuditRows
from evenhand.fairness.metrics import catalogue, plug_ins
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.run import run
from evenhand.fairness.spec import AuditSpec
from evenhand.report.sentences.changes import change_sentences
from tests.helpers import ROOT, gap_of

GROUP = np.repeat(["a", "b"], 200)
PAY = np.where(GROUP == "a", 500, 300) + np.random.default_rng(0).normal(0, 10, 400)


@pytest.fixture
def family(monkeypatch):
    """The manual's example."""
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r'(?s)```python title="[^"]*mean_score.py"\n(.*?)```', page)[1], names)
    added = names["MeanScore"]
    for module in (catalogue, plug_ins):
        monkeypatch.setattr(module, "FAMILIES", [*module.FAMILIES, added])
    monkeypatch.setitem(catalogue.METRICS, "mean_score", added.metrics["mean_score"])
    monkeypatch.setitem(rules._RULES, "mean_score", ("mean_score",))
    return added


def paid(pay=PAY, group=GROUP, **design):
    return Predictions({"group": pd.Categorical(group)}, score=pay, **design)


def test_plain_rows_are_judged(family):
    verdicts = [run(AuditRows(paid()), AuditSpec(require=[f"mean_score={most}"]))["verdict"] for most in (150, 250)]
    assert verdicts == ["fail", "pass"]


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        ({"weight": np.linspace(1, 2, 400)}, "weights"),
        ({"person": np.arange(400) // 2}, "one person"),
        ({"count": np.full(400, 3), "weight": np.full(400, 3.0), "squares": np.full(400, 3.0)}, "folder"),
    ],
)
def test_a_requirement_is_refused_on_entries_that_the_family_does_not_allow_for(family, design, cause):
    with pytest.raises(InputError, match=f"can't be judged: it does not allow for .*{cause}"):
        run(AuditRows(paid(**design)), AuditSpec(require=["mean_score=250"]))


def test_a_slice_of_one_row_prevents_a_pass(family):
    group = np.append(GROUP[:-1], "c")
    assert run(AuditRows(paid(group=group)), AuditSpec(require=["mean_score=250"]))["verdict"] == "undecided"


def test_negative_values_have_no_ratio(family, monkeypatch):
    monkeypatch.setitem(catalogue.METRICS, "mean_score", replace(family.metrics["mean_score"], can_be_negative=False))
    assert gap_of(run(AuditRows(paid(-PAY)), AuditSpec()), "mean_score", "group")["ratio"]["value"] is None


def test_a_loss_in_its_metric_is_levelling_down(family):
    lowered = PAY - np.where(GROUP == "a", 220, 30)
    changes = run(AuditRows(paid(lowered), paid()), AuditSpec())["changes"]
    assert [(loss["slice"]["group"], loss["sure"]) for loss in changes["worse"]] == [("a", True), ("b", True)]
    assert changes["levelling_down"] == [{"by": ["group"], "metric": "mean_score"}]


def test_nobody_is_called_unharmed_where_no_felt_metric_was_compared():
    audit = run(AuditRows(paid(PAY - 100), paid()), AuditSpec())
    assert not any("worse off" in sentence for sentence in change_sentences(audit))
