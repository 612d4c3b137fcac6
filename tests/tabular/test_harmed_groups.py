"""The pipeline's search, on a mitigation whose harm is known."""

from dataclasses import replace

import numpy as np
import pytest

from evenhand import InputError
from evenhand.data.spec import SplitSettings
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.sources.held_out import Population
from evenhand.fairness.spec import AuditSpec
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.outputs import audit_split, with_search
from evenhand.tabular.settings import TabularParams
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def loans():
    spec = LabelledSpec(path="loans.csv", label="approved", sensitive=["sex"], drop=["applicant_id"])
    return prepare(spec, ROOT / "data/demo_loans", SplitSettings(), 0)


def found_in(loans, **settings):
    test = loans.part("test")
    label, luck = test.outcomes["label"].to_numpy() == 1, np.random.default_rng(7).random(len(test))
    baseline = Predictions(test.attributes(), label, decision=label ^ (luck < 0.1))
    is_harmed = ((test.features.occupation == "driving") & (test.sensitive.sex == "Male")).to_numpy(dtype=bool)
    delivered = replace(baseline, decision=label ^ (luck < np.where(is_harmed, 0.3, 0.1)))
    population = Population.of(loans, with_search(AuditSpec(), loans, TabularParams(dataset="loans", **settings)))
    return audit_split(delivered, loans, "test", population, baseline)


@pytest.mark.parametrize("search", [True, ["Occupation", "sex", "income"]])
def test_it_finds_whom_the_mitigation_made_worse(loans, search):
    (worse,) = found_in(loans, search=search)["made_worse"]
    assert worse["conditions"]["occupation"] == {"one_of": ["driving"]}
    assert worse["value"]["low"] < -0.2 < worse["value"]["high"] < 0


def test_it_is_off_unless_asked_and_refuses_a_slip(loans):
    assert "found" not in found_in(loans)
    with pytest.raises(InputError, match="Did you mean 'income'"):
        found_in(loans, search="incom")
