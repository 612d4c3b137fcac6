import numpy as np
import pytest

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
