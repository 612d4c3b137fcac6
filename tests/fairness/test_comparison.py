import numpy as np
import pytest

from evenhand.fairness.stats.changes import Change
from evenhand.fairness.stats.proportions import Proportions
from tests.helpers import audit_frame, gap_of, people, selections


def test_levelling_down_is_named():
    before, after = selections(a=(600, 1000), b=(300, 1000)), selections(a=(250, 1000), b=(240, 1000))
    changes = audit_frame(after, ["group"], against={"y_pred": before.y_pred})["changes"]
    assert [(loss["slice"]["group"], loss["sure"]) for loss in changes["worse"]] == [("a", True), ("b", True)]
    assert changes["levelling_down"] == [{"by": ["group"], "metric": "selection_rate"}]
    narrowed = gap_of(changes, "selection_rate", "group")["range"]
    assert narrowed["value"] == pytest.approx(-0.29)
    assert narrowed["high"] < 0


def test_levelling_up_is_not():
    before, after = selections(a=(600, 1000), b=(300, 1000)), selections(a=(600, 1000), b=(590, 1000))
    changes = audit_frame(after, ["group"], against={"y_pred": before.y_pred})["changes"]
    assert changes["worse"] == changes["levelling_down"] == []
    flagged = audit_frame(after, ["group"], against={"y_pred": before.y_pred}, favourable=0)["changes"]
    assert [loss["slice"] for loss in flagged["worse"]] == [{"group": "b"}]


def test_pairing_sees_a_change_that_separate_intervals_would_miss():
    frame = people(3000)
    blurred = frame.y_score + np.random.default_rng(1).normal(0, 0.06, len(frame))
    report = audit_frame(frame, against={"y_score": blurred.clip(0, 1)})
    old, new, change = (part["overall"]["auc"] for part in (report["against"], report, report["changes"]))
    assert change["value"] == pytest.approx(new["value"] - old["value"])
    assert new["low"] < old["high"]
    assert change["low"] > 0


def test_a_model_does_not_differ_from_itself():
    frame = people()
    changes = audit_frame(frame, against={"y_score": frame.y_score})["changes"]
    assert changes["worse"] == []
    assert all(gap["range"]["low"] <= 0 == gap["range"]["value"] <= gap["range"]["high"] for gap in changes["gaps"])


def range_change(before, after, correlation, size=1e6):
    old, new = (Proportions(np.array(rates), np.full(len(rates), size)) for rates in (before, after))
    return Change(old, new, np.full(len(before), correlation)).of_range(np.arange(len(before)), 0.05)


@pytest.mark.parametrize("between", [0, 20])
@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_a_pair_that_is_clearly_widest_gets_the_plain_paired_interval(between, correlation):
    found = range_change([0.3, 0.7, *[0.5] * between], [0.4, 0.6, *[0.5] * between], correlation)
    error = np.sqrt(2 * (0.21 + 0.24 - 2 * correlation * np.sqrt(0.21 * 0.24)) / 1e6)
    assert [found["low"] + 0.2, found["high"] + 0.2] == pytest.approx([-1.96 * error, 1.96 * error], rel=0.01)


def test_the_errors_add_up_when_a_gap_is_reversed():
    found = range_change([0.3, 0.7], [0.7, 0.3], 0.9)
    error = np.sqrt(2 * 0.21 * (2 + 2 * 0.9) / 1e6)
    assert [found["low"], found["high"]] == pytest.approx([-1.96 * error, 1.96 * error], rel=0.01)


def test_a_gap_that_closes_among_many_slices_is_seen():
    """A fall of 0.12, where the standard error of one pair's difference is 0.022."""
    found = range_change(np.linspace(0.44, 0.56, 8), [0.5] * 8, 0.8, size=1000)
    assert found["low"] < found["value"] == pytest.approx(-0.12)
    assert found["high"] < 0
