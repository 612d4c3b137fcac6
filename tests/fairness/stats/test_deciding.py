"""Each end of a check's interval, and rules against the reference, beside the textbook's figures for large samples."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evenhand import InputError
from evenhand.fairness.measuring.reference import reference_slice
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.spec import AuditSpec
from tests.helpers import audit_frame, evenhand, gap_of, selections

SIZE = 4000
PLAIN_Z = stats.norm.isf(0.025)
# Each is within 0.1 and four fifths of the middle one, but not of the other.
AROUND = {"high": 0.56, "low": 0.44, "middle": 0.5}
MIDDLE = {"group": "middle"}


def with_rates(size=SIZE, **rates):
    return selections(**{name: (round(rate * size), size) for name, rate in rates.items()})


def judged(frame, rule, **options):
    return audit_frame(frame, ["group"], require=rule, **options)


def checks(report):
    return report["requirements"][0]["checks"]


def text_of(report):
    return " ".join(str(report).split())


def wald_gap(one, other, z):
    return abs(one - other) + z * math.sqrt((one * (1 - one) + other * (1 - other)) / SIZE)


def katz_ratio(lower, higher, z):
    return lower / higher * math.exp(z * math.sqrt(((1 - lower) / lower + (1 - higher) / higher) / SIZE))


@pytest.mark.parametrize("slices", [2, 5, 12])
def test_only_the_failing_end_allows_for_the_number_of_pairs(slices):
    frame = with_rates(a=0.4, b=0.5, **{f"c{number}": 0.45 for number in range(slices - 2)})
    tukey = stats.studentized_range.isf(0.05, slices, np.inf) / 2**0.5
    report = judged(frame, "selection_rate=0.1")
    (gap,), (ratio,) = checks(report), checks(judged(frame, "impact_ratio>=0.8"))
    assert gap["pairs"] == math.comb(slices, 2)
    assert [gap["low"], gap["high"]] == pytest.approx([wald_gap(0.4, 0.5, z) for z in (-tukey, PLAIN_Z)], abs=3e-4)
    wanted = [katz_ratio(0.4, 0.5, z) for z in (-PLAIN_Z, tukey)]
    assert [ratio["low"], ratio["high"]] == pytest.approx(wanted, abs=1e-3)
    shown = gap_of(report, "selection_rate", "group")["range"]
    assert shown["high"] == pytest.approx(wald_gap(0.4, 0.5, tukey), abs=3e-4)


def test_a_pass_waits_for_the_least_certain_pair_and_not_the_widest():
    frame = pd.concat([with_rates(a=0.48, b=0.52), with_rates(60, c=0.5)])
    assert judged(frame, "selection_rate=0.1")["verdict"] == "undecided"


def test_the_metrics_of_equalised_odds_share_only_the_failing_ends_error():
    frame = pd.concat([with_rates(a=0.7, b=0.8).assign(y_true=1), with_rates(a=0.2, b=0.2).assign(y_true=0)])
    (check,) = checks(judged(frame.reset_index(drop=True), "equalised_odds=0.1"))
    wanted = [wald_gap(0.7, 0.8, z) for z in (-stats.norm.isf(0.025 / 2), PLAIN_Z)]
    assert [check["low"], check["high"]] == pytest.approx(wanted, abs=2e-4)


def test_a_pass_may_stand_beside_a_gap_whose_joint_interval_crosses_the_bound():
    report = judged(with_rates(300, **dict.fromkeys("abcdef", 0.5)), "selection_rate=0.1")
    assert report["verdict"] == "pass"
    assert gap_of(report, "selection_rate", "group")["range"]["high"] > 0.1
    assert report["requirements"][0]["checks"][0]["high"] < 0.1


def test_the_rows_needed_for_a_pass_are_those_of_one_pair():
    (check,) = checks(judged(with_rates(50, **dict.fromkeys("abcdefgh", 0.5)), "selection_rate=0.05"))
    each = 2 * 0.25 * (PLAIN_Z / 0.05) ** 2
    assert 8 * each <= check["rows_needed"] <= 1.1 * 8 * each


@pytest.mark.parametrize("suffix", [" vs reference", "  VS  Reference ", " vs. reference"])
def test_the_suffix_changes_nothing_else_in_a_rule(suffix):
    plain = parse_rule("impact_ratio>=0.8")
    assert not plain.against_reference
    assert parse_rule(f"impact_ratio>=0.8{suffix}") == plain._replace(against_reference=True)


@pytest.mark.parametrize(
    ("rule", "message"),
    [("selection_rate=0.1 vs reference", "needs a reference group"), ("fpr=0.1 vs middle", "end in 'vs reference'")],
)
def test_a_rule_with_no_reference_to_go_by_is_refused(rule, message):
    with pytest.raises(InputError, match=message):
        judged(with_rates(50, **AROUND), rule)


def test_the_reference_slice_needs_a_value_for_every_attribute():
    settings = AuditSpec(reference={"sex": "M", "race": "b"})
    both = [{"sex": "F", "race": "b"}, {"sex": "M", "race": "a"}, {"sex": "M", "race": "b"}]
    assert reference_slice(["sex", "race"], both, settings) == 2
    assert reference_slice(["sex", "race"], both[:2], settings) is None
    assert reference_slice(["sex", "age"], [{"sex": "M", "age": ""}], settings) is None
    assert reference_slice([], [{}], settings) is None


@pytest.mark.parametrize("rule", ["selection_rate=0.09", "impact_ratio>=0.83"])
def test_only_a_rule_that_asks_is_held_to_the_reference(rule):
    frame = with_rates(**AROUND)
    assert judged(frame, rule, reference=MIDDLE)["verdict"] == "fail"
    report = judged(frame, f"{rule} vs reference", reference={"GROUP": "Middle"})
    assert (report["verdict"], checks(report)[0]["reference"]) == ("pass", MIDDLE)
    said = "the reference (middle), whether above or below it. Other groups are not compared with each other."
    assert said in text_of(report)


@pytest.mark.parametrize("rule", ["selection_rate=0.09", "impact_ratio>=0.83"])
@pytest.mark.parametrize("reference", ["low", "high"])
def test_an_extreme_group_as_the_reference_gives_no_pass(rule, reference):
    assert judged(with_rates(**AROUND), f"{rule} vs reference", reference={"group": reference})["verdict"] == "fail"


def test_a_reference_that_is_never_selected_gives_no_pass():
    options = {"rule": "impact_ratio>=0.8 vs reference", "reference": {"group": "a"}}
    assert judged(with_rates(500, a=0, b=0, c=0.3), **options)["verdict"] == "fail"
    assert judged(with_rates(500, a=0, b=0, c=0), **options)["verdict"] == "undecided"


def test_the_failing_end_allows_for_the_pairs_with_the_reference_only():
    frame = with_rates(a=0.42, b=0.5, c=0.59, d=0.5, e=0.5, f=0.5, g=0.5, h=0.5)
    z, options = stats.norm.isf(0.025 / 7), {"reference": {"group": "b"}}
    (gap,) = checks(judged(frame, "selection_rate=0.08 vs reference", **options))
    wanted = [wald_gap(0.5, 0.59, one) for one in (0, -z, PLAIN_Z)]
    assert [gap["value"], gap["low"], gap["high"]] == pytest.approx(wanted, abs=3e-4)
    # The widest difference is above the reference, and the lowest ratio below it.
    (ratio,) = checks(judged(frame, "impact_ratio>=0.85 vs reference", **options))
    assert ratio["value"] == pytest.approx(0.42 / 0.5)
    assert ratio["low"] == pytest.approx(katz_ratio(0.42, 0.5, -PLAIN_Z), abs=1e-3)
    for check, pair in ((gap, "bc"), (ratio, "ab")):
        extremes = check["extremes"]
        assert (extremes["lowest"]["group"], extremes["highest"]["group"], extremes["pairs"]) == (*pair, 7)


def test_an_impact_ratio_against_the_reference_is_about_the_favourable_side():
    frame = with_rates(a=0.1, b=0.2, c=0.25)
    (check,) = checks(judged(frame, "impact_ratio>=0.8 vs reference", reference={"group": "b"}, favourable=0))
    assert (check["value"], check["verdict"]) == (pytest.approx(0.8 / 0.9), "pass")


def test_slices_that_are_left_out_do_not_move_the_reference():
    frame = pd.concat([with_rates(10, few=0.1), with_rates(**AROUND)])
    (check,) = checks(judged(frame, "selection_rate=0.09 vs reference", reference=MIDDLE, min_size=30))
    assert (check["value"], check["pairs"], check["verdict"]) == (pytest.approx(0.06), 2, "pass")


def test_without_a_counted_reference_all_pairs_are_compared():
    options = {"reference": MIDDLE, "exclude": {"group": ["middle"]}}
    report = judged(with_rates(**AROUND), "selection_rate=0.09 vs reference", **options)
    assert (report["verdict"], checks(report)[0]["reference"]) == ("fail", None)
    assert "By group, no reference group is counted, so all pairs are compared." in text_of(report)
    assert "not compared with each other" not in text_of(report)


def test_a_reference_that_lacks_one_of_the_metrics_is_not_used():
    frame = pd.concat([with_rates(**AROUND).assign(y_true=1), with_rates(high=0.2, low=0.2).assign(y_true=0)])
    options = {"reference": MIDDLE, "exclude_undefined": True}
    (check,) = checks(judged(frame.reset_index(drop=True), "equalised_odds=0.09 vs reference", **options))
    assert (check["reference"], check["verdict"]) == (None, "fail")


def test_an_intersection_needs_a_reference_in_each_attribute():
    frame = with_rates(**AROUND).assign(sex=np.tile(["F", "M"], 3 * SIZE // 2))

    def references(**reference):
        report = audit_frame(frame, ["group", "sex"], require="selection_rate=0.1 vs reference", reference=reference)
        return [(check["reference"], check["pairs"]) for check in checks(report)]

    assert references(group="middle") == [(MIDDLE, 2), (None, 1), (None, 15)]
    assert references(group="middle", sex="M") == [(MIDDLE, 2), ({"sex": "M"}, 1), (MIDDLE | {"sex": "M"}, 5)]


def test_each_stratum_has_its_own_reference_slice_or_none():
    jobs = {"clerk": AROUND, "driver": {"high": 0.56, "low": 0.44}, "nurse": {"middle": 0.2, "other": 0.22}}
    frame = pd.concat([with_rates(**rates).assign(job=job) for job, rates in jobs.items()], ignore_index=True)
    report = judged(frame, "selection_rate=0.09 vs reference", reference=MIDDLE, within=frame.job)
    found = [(check["reference"], check["verdict"]) for check in checks(report)]
    assert found == [(MIDDLE, "pass"), (None, "fail"), (MIDDLE, "pass")]
    assert "But by group within driver, no reference group is counted" in text_of(report)


def test_each_class_is_compared_with_the_reference():
    counts = {"a": [300, 300, 400], "b": [350, 320, 330], "c": [420, 330, 250]}
    frame = pd.concat(pd.DataFrame({"group": name, "y_pred": np.repeat(list("XYZ"), n)}) for name, n in counts.items())
    report = judged(frame, "selection_rate=0.2 vs reference", reference={"group": "b"})
    assert {one["class"]: one["value"] for one in checks(report)} == pytest.approx({"X": 0.07, "Y": 0.02, "Z": 0.08})


@pytest.mark.parametrize(("size", "verdict"), [(SIZE, "pass"), (1000, "undecided")])
def test_copies_are_discounted_against_the_reference_too(size, verdict):
    copied = pd.concat([with_rates(size, **AROUND)] * 4)
    report = judged(copied, "selection_rate=0.09 vs reference", reference=MIDDLE)
    assert report["verdict"] == verdict
    assert ["Copies" in doubt for doubt in report["doubts"]] == [True] * (verdict == "undecided")


@pytest.mark.parametrize("in_chunks", [False, True])
def test_the_rule_may_come_from_a_file_and_the_reference_from_an_option(in_chunks, tmp_path, monkeypatch):
    frame, folder, report = with_rates(**AROUND), tmp_path / "preds", tmp_path / "report.json"
    folder.mkdir()
    for part in range(3):
        frame[part::3].to_csv(folder / f"{part}.csv", index=False)
    if in_chunks:
        monkeypatch.setattr("evenhand.data.io.chunks.SMALL_CHUNKS", 0)
    (tmp_path / "groups.yaml").write_text("sensitive: [group]\nrequire: [impact_ratio>=0.83 vs reference]\n")
    command = ["eval", "--pred", folder, "--groups", tmp_path / "groups.yaml", "--report", report]
    assert evenhand(*command) == 2
    assert evenhand(*command, "--reference", "group=middle", "--require", "selection_rate=0.09 vs reference") == 0
    found = [one["checks"][0]["value"] for one in json.loads(report.read_text())["requirements"]]
    assert found == pytest.approx([0.06, 0.44 / 0.5])
