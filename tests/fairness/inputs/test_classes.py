"""Several classes, of which some are good to get."""

import numpy as np
import pandas as pd
import pytest

from evenhand import InputError
from tests.helpers import audit_frame, gap_of, people, slice_of
from tests.partitions import audited


def grades(**groups):
    """Rows from each group's numbers of predicted A, B and F."""
    rows = [(name, grade) for name, counts in groups.items() for grade in np.repeat(list("ABF"), counts)]
    return pd.DataFrame(rows, columns=["group", "y_pred"])


UNEQUAL = grades(north=(500, 400, 100), south=(300, 300, 400))


def worst_off(report):
    return {part["class"]: gap_of(part, "selection_rate", "group")["worst_off"] for part in report["classes"]}


def test_the_group_that_gets_the_bad_class_is_worst_off():
    report = audit_frame(UNEQUAL, ["group"], favourable_classes=["a", "B"])
    assert worst_off(report) == {name: {"group": "south"} for name in ("A or B", "A", "B", "F")}
    assert "north is worst off" not in str(report)
    assert slice_of(report["classes"][0], group="south")["metrics"]["impact_ratio"]["value"] == pytest.approx(6 / 9)


def test_unless_told_nobody_is_called_worst_off():
    report = audit_frame(UNEQUAL, ["group"])
    assert set(worst_off(report).values()) == {None}
    assert " is worst off" not in str(report)
    assert "--favourable-classes" in str(report)


def test_an_impact_ratio_is_about_any_good_class_and_other_rules_about_each():
    swapped = grades(north=(1000, 600, 400), south=(600, 1000, 400))
    report = audit_frame(swapped, ["group"], favourable=["A", "B"], require=["impact_ratio>=0.8", "selection_rate=0.1"])
    assert [one["verdict"] for one in report["requirements"]] == ["pass", "fail"]


def test_more_of_a_bad_class_is_a_loss():
    worse = grades(north=(500, 400, 100), south=(300, 100, 600))
    report = audit_frame(worse, ["group"], favourable="A", against={"y_pred": UNEQUAL.y_pred})
    (failing,) = [part for part in report["classes"] if part["class"] == "F"]
    assert [loss["slice"] for loss in failing["changes"]["worse"]] == [{"group": "south"}]


def test_numbered_classes_on_the_command_line(tmp_path):
    UNEQUAL.replace({"A": "2", "B": "1", "F": "0"}).to_csv(tmp_path / "p.csv", index=False)
    report = audited(tmp_path / "p.csv", "--sensitive", "group", "--favorable-classes", 1, 2)
    assert (report["favourable_classes"], worst_off(report)["0"]) == (["1", "2"], {"group": "south"})


@pytest.mark.parametrize(
    ("frame", "good", "cause"),
    [
        (UNEQUAL, "C", "no class 'C'"),
        (UNEQUAL, list("ABF"), "every class"),
        (people().assign(group="a"), "A", "yes or no"),
    ],
)
def test_a_slip_is_named(frame, good, cause):
    with pytest.raises(InputError, match=cause):
        audit_frame(frame, ["group"], favourable=good)
