"""Each stage of a funnel among those who reached it, and the whole funnel."""

import numpy as np
import pandas as pd
import pytest

from evenhand import InputError, audit
from tests.helpers import parity_of, said, slice_of
from tests.partitions import about, figures

STAGES = ["screened", "interviewed", "offered"]


def applicants(women=(0.5, 0.5, 0.5), rows=20_000):
    """Men pass each stage half the time."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "site": rng.choice(["x", "y"], rows)})
    passed = rng.random((rows, 3)) < np.where((frame.sex == "F").to_numpy()[:, None], women, 0.5)
    return frame.join(pd.DataFrame(passed.cumprod(axis=1), columns=STAGES))


def funnel(frame, **options):
    return audit(stages=frame[STAGES], sensitive_features=frame[["sex"]], **options)


def test_each_stage_is_the_audit_of_those_who_reached_it():
    rows = applicants((0.5, 0.3, 0.5), 3000)
    report = funnel(rows, within=rows.site)
    reached = [rows, rows[rows.screened == 1], rows[rows.interviewed == 1], rows]
    for part, name, among in zip([*report["stages"], report], [*STAGES, "offered"], reached, strict=True):
        alone = audit(y_pred=among[name], sensitive_features=among[["sex"]], within=among.site)
        assert figures([part["slices"], part["strata"]]) == about([alone["slices"], alone["strata"]])
    assert set(report.to_frame().stage.dropna()) == set(STAGES)


def test_an_unfair_stage_fails_although_the_next_makes_up_for_it():
    report = funnel(applicants((0.5, 0.3, 0.83)), require="impact_ratio>=0.8")
    verdicts = {check.get("stage"): check["verdict"] for check in report["requirements"][0]["checks"]}
    assert verdicts == {None: "pass", "screened": "pass", "interviewed": "fail", "offered": "fail"}
    assert "by sex at " in said(report)


def test_small_gaps_add_up_over_the_whole_funnel():
    report = funnel(applicants((0.44, 0.44, 0.44), 60_000), require="impact_ratio>=0.8")
    assert [check["verdict"] for check in report["requirements"][0]["checks"]] == ["fail", "pass", "pass", "pass"]


def test_the_ways_that_people_write_a_funnel_agree():
    rows = applicants(rows=600)
    expected = about(funnel(rows)["stages"])
    blank_after_leaving = rows.assign(interviewed=rows.interviewed.where(rows.screened == 1))
    only_passes = rows.assign(**{name: rows[name].map({1: "Yes"}) for name in STAGES})
    mixed = rows.assign(offered=rows.offered.map({1: "offer", 0: "reject"}))
    totals = rows.assign(applied=1).groupby("sex", as_index=False)[["applied", *STAGES]].sum()
    kinds = rows.value_counts().reset_index()
    dated = rows.assign(offered=rows.offered.map({1: "2024-03-18"}))
    reports = [funnel(dated), funnel(blank_after_leaving), funnel(only_passes), funnel(mixed, positive="offer")]
    for report in [*reports, funnel(totals, total=totals.applied), funnel(kinds, count=kinds["count"])]:
        assert figures(report["stages"]) == expected


def test_those_still_waiting_count_in_the_stages_before():
    rows = applicants(rows=2000)
    waiting = (rows.interviewed == 1) & (rows.sex == "M") & (rows.index % 2 == 0)
    holed = rows.assign(offered=rows.offered.mask(waiting))
    with pytest.raises(InputError, match="reached 'offered' but has no result"):
        funnel(holed)
    report = funnel(holed, drop_incomplete=True)
    assert figures(report["stages"][:2]) == about(funnel(rows)["stages"][:2])
    assert report["incomplete"]["rows"] == waiting.sum()
    assert (
        slice_of(report["stages"][2], sex="M")["rows"] == ((rows.interviewed == 1) & (rows.sex == "M") & ~waiting).sum()
    )


@pytest.mark.parametrize("is_counted", [False, True])
def test_the_whole_funnel_is_the_product_of_its_stages_whoever_is_waiting(is_counted):
    kinds = pd.DataFrame({"sex": list("FFFMMMM"), "first": [0, 1, 1, 0, 1, 1, 1], "second": [0, 0, 1, 0, 0, 1, None]})
    counts = [5700, 2473, 1827, 5000, 1500, 1500, 2000]
    rows = kinds if is_counted else kinds.loc[kinds.index.repeat(counts)].reset_index(drop=True)
    options = {"count": counts if is_counted else None, "drop_incomplete": True, "require": "impact_ratio>=0.8"}
    report = audit(stages=rows[["first", "second"]], sensitive_features=rows.sex, **options)
    assert slice_of(report, sex="M")["metrics"]["selection_rate"]["value"] == pytest.approx(0.5 * 0.5)
    assert report["verdict"] == "fail"


def test_a_group_that_is_all_waiting_gives_no_verdict():
    rows = applicants()
    rows = rows.assign(offered=rows.offered.mask((rows.sex == "F") & (rows.interviewed == 1)))
    assert funnel(rows, drop_incomplete=True, require="impact_ratio>=0.8")["verdict"] == "undecided"


def test_a_group_that_never_reaches_a_stage_fails_before_it():
    report = funnel(applicants((0.5, 0, 0), 2000), require="impact_ratio>=0.8")
    assert (report["verdict"], parity_of(report["stages"][2], "sex")["impact_ratio"]["value"]) == ("fail", None)
    assert "not compared at offered" in str(report)


def test_stages_out_of_order_are_refused():
    rows = applicants(rows=100)
    with pytest.raises(InputError, match="passes 'screened' without having passed 'offered'"):
        audit(stages=rows[["offered", "screened"]], sensitive_features=rows.sex)
    with pytest.raises(InputError, match="'b' is 6, which is more than the 5 of 'a'"):
        audit(stages={"a": [5, 5], "b": [6, 1]}, total=[9, 9], sensitive_features=["F", "M"])


@pytest.mark.parametrize(
    "words",
    [
        [("Shortlisted", "Not shortlisted"), ("Interviewed", "No interview"), ("Offer made", "No offer")],
        [("Pass", "Fail"), ("Advanced", "Rejected"), ("Hired", "Unsuccessful")],
    ],
)
def test_each_stage_may_have_its_own_words(words):
    rows = applicants(rows=600)
    worded = rows.assign(**{name: np.where(rows[name], *pair) for name, pair in zip(STAGES, words, strict=True)})
    worded["offered"] = worded.offered.where(rows.interviewed == 1)
    assert figures(funnel(worded)["stages"]) == about(funnel(rows)["stages"])


def test_words_for_waiting_and_words_that_dont_tell():
    def audited(third, **options):
        stages = {"offer": ["Offer made", "No offer", third] * 2}
        return audit(stages=stages, sensitive_features=list("FFFMMM"), **options)

    assert audited("Pending", drop_incomplete=True)["incomplete"]["rows"] == 2
    for third in ("Offer declined", "Interviewed"):
        with pytest.raises(InputError, match=f"not plain whether '{third}'"):
            audited(third)
        assert audited(third, positive_decision="Offer made")["overall"]["selection_rate"]["value"] == 1 / 3


@pytest.mark.parametrize(
    ("names", "is_plain"),
    [
        (["Applied", "Phone screen", "Interviewed", "Offer"], True),
        (["1 - in", "2 - desk", "3 - panel", "4 - out"], True),
        (["form", "test", "panel", "job"], False),
    ],
)
def test_one_column_with_the_furthest_stage(names, is_plain):
    rows = applicants(rows=600)
    furthest = {"stages": {"stage": np.array(names)[rows[STAGES].sum(axis=1)]}, "sensitive_features": rows.sex}
    if not is_plain:
        with pytest.raises(InputError, match=r"stage.order"):
            audit(**furthest)
    report = audit(**furthest, **({} if is_plain else {"stage_order": names}))
    assert [part["stage"] for part in report["stages"]] == names[1:]
    assert figures([part["slices"] for part in report["stages"]]) == about(
        [one["slices"] for one in funnel(rows)["stages"]]
    )
