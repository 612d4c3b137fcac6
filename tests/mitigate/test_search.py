"""Any mitigator's proposals are measured, chosen and served by their own decision rule."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from evenhand import InputError
from evenhand.fairness.decisions import DecisionRule
from evenhand.mitigate import search
from evenhand.mitigate.problem import Mitigator, Proposal
from evenhand.tabular.commands import train
from tests.helpers import training_config


def lower_threshold(problem, baseline):
    yield Proposal(baseline.proposal.model, DecisionRule(0.1))


def one_answer(problem, baseline):
    rows = problem.rows
    yield Proposal(DummyClassifier().fit(rows.features, rows.outcome.astype(int)), DecisionRule())


@pytest.mark.parametrize("aim", [{"fairness_weight": 2}, {"tolerance": 0.35}])
def test_the_best_sound_proposal_is_delivered_with_its_rule(aim, tmp_path, monkeypatch):
    mitigators = [Mitigator("one answer", one_answer), Mitigator("a lower threshold", lower_threshold)]
    monkeypatch.setattr(
        "evenhand.tabular.workflow.search", lambda problem, rows, _: search.search(problem, rows, mitigators)
    )
    config = training_config(tmp_path, reweigh={"objective": "demographic_parity", **aim})
    train(config, tmp_path / "out", reweigh=True)

    record = json.loads((tmp_path / "out/search.json").read_text())
    assert "a lower threshold" in record["message"].lower()
    assert "a threshold of 0.1, in place of 0.5" in record["message"]
    baseline, constant, lowered = record["alternatives"]
    assert (constant["collapsed"], constant["gap"], constant["chosen"]) == (True, 0, False)
    assert lowered["chosen"]
    assert lowered["gap"] < baseline["gap"] - 0.1
    assert lowered["auc"] == baseline["auc"]
    served = pd.read_csv(tmp_path / "out/preds.csv")
    np.testing.assert_array_equal(served.y_pred, served.y_score >= 0.1)
    assert (pd.read_csv(tmp_path / "out/weights.csv").weight == 1).all()


def test_a_rule_that_the_search_cannot_measure_is_refused(tmp_path, monkeypatch):
    def random_ties(problem, baseline):
        yield Proposal(baseline.proposal.model, DecisionRule(0.4, tie_share=0.5, seed=7))

    mitigators = [Mitigator("random ties", random_ties)]
    monkeypatch.setattr(
        "evenhand.tabular.workflow.search", lambda problem, rows, _: search.search(problem, rows, mitigators)
    )
    with pytest.raises(InputError, match="breaks ties at random"):
        train(training_config(tmp_path), tmp_path / "out", reweigh=True)
