"""A forecast of an audit, against the audit itself."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import audit
from evenhand.fairness.forecast import comparisons, outlook, rows_to_pass, too_few_rows
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec


def decided(rows, rng, lead=0.0):
    frame = pd.DataFrame({"a": rng.choice(["f", "m"], rows), "b": rng.choice(["x", "y"], rows, p=[0.3, 0.7])})
    label = rng.random(rows) < 0.4
    return frame, label, rng.random(rows) < np.where(label, 0.7, 0.2) + lead * (frame.a == "m").to_numpy()


def compared(frame, label, decision, audit_rows, **options):
    predictions = Predictions({name: pd.Categorical(frame[name]) for name in frame}, label, None, decision)
    return comparisons(predictions, AuditSpec(**options), audit_rows)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.sampled_from([1000, 4000, 12_000]),
    st.sampled_from([0, 0.03, 0.1]),
    st.sampled_from(["impact_ratio>=0.8", "selection_rate=0.1", "equalised_odds=0.15", "fpr=0.1 vs reference"]),
    st.sampled_from([0, 1]),
)
def test_on_the_audits_own_rows_it_foresees_the_verdict(seed, rows, lead, rule, favourable):
    frame, label, decision = decided(rows, np.random.default_rng(seed), lead)
    options = {"require": [rule], "favourable": favourable, "reference": {"a": "m", "b": "y"}}
    margin = outlook(compared(frame, label, decision, rows, **options)).margin
    is_pass = audit(label, decision, sensitive_features=frame, **options)["verdict"] == "pass"
    assert is_pass == (margin >= 0) or abs(margin) < 0.1


@pytest.mark.slow
def test_the_chance_that_equal_groups_pass_is_what_audits_give():
    rng, rule = np.random.default_rng(0), "tpr=0.1"
    found = too_few_rows(compared(*decided(20_000, rng), 4500, require=[rule]), 4500)

    def share_passed(rows):
        samples = (decided(rows, rng) for _ in range(150))
        return np.mean([audit(y, d, sensitive_features=a, require=rule)["verdict"] == "pass" for a, y, d in samples])

    assert found.weakest["b"] == "x"
    assert found.chance == pytest.approx(share_passed(4500), abs=0.1)
    assert share_passed(found.rows_needed) > 0.88


def test_the_rows_that_it_asks_for_settle_the_same_figures():
    frame, label, decision = decided(500, np.random.default_rng(1))
    frame, rule = frame[["a"]], "selection_rate=0.07"
    times = rows_to_pass(compared(frame, label, decision, 500, require=[rule]), 500) / 500

    def margin(copies):
        many = pd.concat([frame] * copies), np.tile(label, copies), np.tile(decision, copies)
        return outlook(compared(*many, 500 * copies, require=[rule])).margin

    assert margin(int(times / 1.1)) < 0 <= margin(int(times) + 1)
