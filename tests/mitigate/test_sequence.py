"""Fixed-sequence testing, on normal estimates whose truth is known."""

import numpy as np
import pytest

from evenhand import audit
from evenhand.mitigate.sequence import STRENGTHS, Walk, as_selected, weaken


@pytest.mark.parametrize(
    ("passing", "walk"),
    [([], (1, 1, False)), ([1, 0.5], (0.5, 3, True)), ([1, 0.25, 0], (1, 2, True)), ([1, 0.5, 0.25, 0], (0, 4, True))],
)
def test_it_stops_at_the_first_that_does_not_pass(passing, walk):
    assert weaken(passing.__contains__, [1, 0.5, 0.25, 0]) == walk


def test_wrong_passes_stay_at_one_tests_rate_where_taking_any_that_passes_would_not():
    rng, runs = np.random.default_rng(0), 4000
    # The rule is truly met down to a strength of a half, and then just missed. Each step has noise of its own.
    excess = np.where(np.array(STRENGTHS) >= 0.5, -6.0, 0.0)
    passes = excess + rng.normal(size=(runs, len(excess))) + 1.96 < 0
    chosen = [weaken(dict(zip(STRENGTHS, one, strict=True)).get).strength for one in passes]
    assert np.mean(np.less(chosen, 0.5)) == pytest.approx(0.025, abs=0.008)
    assert passes[:, excess == 0].any(axis=1).mean() > 0.3


def test_a_chosen_models_interval_claims_only_the_bound():
    group, rules = np.arange(4000) % 2, ["impact_ratio>=0.8", "selection_rate=0.1"]
    report = audit(y_pred=np.arange(4000) % 4 < 2, sensitive_features=group, require=rules, favourable=1)
    ratio, gap = (one["checks"][0] for one in as_selected(report, Walk(0.5, 3, True))["requirements"])
    assert (ratio["low"], ratio["telling"]["figure"]["low"], gap["high"]) == (0.8, 0.8, 0.1)
    assert report["requirements"][0]["checks"][0]["low"] > 0.9
    assert as_selected(report, Walk(1, 1, False)) == report
