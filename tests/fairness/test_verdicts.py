import numpy as np
import pandas as pd
import pytest

from evenhand import InputError, audit
from tests.helpers import audit_frame, gap_of, parity_of, people, selections, slice_of


def judged(frame, rule, **options):
    return audit_frame(frame, ["group"], require=rule, **options)


def first_check(report):
    return report["requirements"][0]["checks"][0]


@pytest.mark.parametrize(
    ("counts", "rule", "verdict"),
    [
        ({"a": (2500, 5000), "b": (2510, 5000)}, "selection_rate=0.05", "pass"),
        ({"a": (500, 1000), "b": (350, 1000)}, "demographic_parity<=0.05", "fail"),
        ({"a": (25, 50), "b": (25, 50)}, "selection_rate=0.05", "undecided"),
        ({"a": (500, 1000), "b": (300, 1000)}, "impact_ratio>=0.8", "fail"),
        ({"a": (500, 1000), "b": (490, 1000)}, "impact_ratio>=0.8", "pass"),
        ({"a": (10, 20), "b": (6, 20)}, "impact_ratio>=0.8", "undecided"),
        ({"a": (0, 500), "b": (0, 500)}, "impact_ratio>=0.8", "undecided"),
        ({"a": (500, 1000)}, "selection_rate=0.05", "undecided"),
    ],
)
def test_verdicts(counts, rule, verdict):
    assert judged(selections(**counts), rule)["verdict"] == verdict


@pytest.mark.parametrize(("chosen", "verdict"), [(51, "pass"), (60, "fail")])
def test_the_rows_needed_do_decide(chosen, verdict):
    def report(times):
        return judged(selections(a=(50 * times, 100 * times), b=(chosen * times, 100 * times)), "selection_rate=0.05")

    times = first_check(report(1))["rows_needed"] / 200
    assert report(int(np.ceil(times)))["verdict"] == verdict
    assert report(int(times * 0.8))["verdict"] == "undecided"


def test_a_tiny_slice_blocks_a_pass_until_it_is_explicitly_left_out():
    frame = selections(a=(2500, 5000), b=(2500, 5000), c=(1, 3))
    assert judged(frame, "selection_rate=0.05")["verdict"] == "undecided"
    for setting in ({"min_size": 30}, {"min_share": 0.02}):
        report = judged(frame, "selection_rate=0.05", **setting)
        assert report["verdict"] == "pass"
        assert first_check(report)["left_out"][0]["slice"] == {"group": "c"}
        assert slice_of(report, group="c")["metrics"]["selection_rate"]["value"] == pytest.approx(1 / 3)


def test_a_one_class_slice_blocks_a_pass_but_not_a_fail():
    frame = selections(a=(2500, 5000), b=(2500, 5000), c=(50, 100))
    frame["y_true"] = (frame.group == "c").astype(int)
    assert judged(frame, "fpr=0.05")["verdict"] == "undecided"
    report = judged(frame, "fpr=0.05", exclude_undefined=True)
    assert report["verdict"] == "pass"
    assert first_check(report)["left_out"][0]["reason"] == "it has no negative labels"
    frame.loc[frame.group == "a", "y_pred"] = 1
    assert judged(frame, "fpr=0.05")["verdict"] == "fail"


def test_unknown_attributes_form_a_counted_slice():
    frame = selections(a=(500, 1000), b=(500, 1000), c=(100, 1000)).replace({"c": None})
    report = judged(frame, "impact_ratio>=0.8")
    assert (report["verdict"], report["unknown"]) == ("fail", {"group": 1000})
    assert slice_of(report, group="(missing)")["metrics"]["impact_ratio"]["value"] == pytest.approx(0.2)
    assert judged(frame, "impact_ratio>=0.8", exclude_missing=True)["verdict"] == "pass"


@pytest.mark.parametrize(("favourable", "worst", "ratio"), [(1, "b", 0.2 / 0.6), (0, "a", 0.4 / 0.8)])
def test_worst_off_and_impact_follow_the_favourable_decision(favourable, worst, ratio):
    report = audit_frame(selections(a=(60, 100), b=(20, 100)), ["group"], favourable=favourable)
    assert gap_of(report, "selection_rate", "group")["worst_off"] == {"group": worst}
    assert parity_of(report, "group")["impact_ratio"]["value"] == pytest.approx(ratio)
    assert slice_of(report, group=worst)["metrics"]["impact_ratio"]["value"] == pytest.approx(ratio)


def test_scores_alone_give_the_share_above_the_median():
    report = audit(y_score=[10, 20, 30, 60, 40, 50, 70, 80], sensitive_features={"group": list("aaaabbbb")})
    assert parity_of(report, "group")["scoring_ratio"]["value"] == pytest.approx(1 / 3)
    assert report["overall"]["selection_rate"] == {
        "value": None,
        "low": None,
        "high": None,
        "reason": "there are no decisions",
    }


def test_a_gap_hidden_in_the_intersection_fails_unless_the_rule_names_its_attributes():
    frame = selections(Fx=(1400, 2000), Fy=(600, 2000), Mx=(600, 2000), My=(1400, 2000))
    frame = frame.assign(sex=frame.group.str[0], race=frame.group.str[1])
    report = audit_frame(frame, require="selection_rate=0.05")
    assert [check["verdict"] for check in report["requirements"][0]["checks"]] == ["pass", "pass", "fail"]
    assert audit_frame(frame, require={"rule": "selection_rate=0.05", "attributes": "sex"})["verdict"] == "pass"


@pytest.mark.parametrize(
    ("easy", "hard", "pooled", "within"),
    [
        ({"a": (6400, 8000), "b": (1600, 2000)}, {"a": (400, 2000), "b": (1600, 8000)}, "fail", "pass"),
        ({"a": (4000, 5000), "b": (3000, 5000)}, {"a": (1000, 5000), "b": (2000, 5000)}, "pass", "fail"),
    ],
)
def test_strata_undo_simpsons_paradox(easy, hard, pooled, within):
    frame = pd.concat([selections(**easy).assign(job="easy"), selections(**hard).assign(job="hard")])
    assert judged(frame, "selection_rate=0.05")["verdict"] == pooled
    assert judged(frame, "selection_rate=0.05", within=frame.job)["verdict"] == within


def test_named_groups_may_overlap():
    frame = people()
    groups = {"women": {"sex": "F"}, "women of a or b": {"sex": "F", "race": ["a", "b"]}}
    entry = slice_of(audit_frame(frame, groups=groups), **{"named group": "women of a or b"})
    members = frame[(frame.sex == "F") & (frame.race != "c")]
    assert entry["rows"] == len(members)
    assert entry["metrics"]["selection_rate"]["value"] == pytest.approx(members.y_pred.mean())


@pytest.mark.parametrize(
    ("rule", "rates"),
    [
        ({"threshold": 5}, [1, 0.5]),
        ({"top_k": 2}, [0.75, 0.25]),
        ({"approval_rate": 0.25}, [0.5, 0]),
        ({"approval_rate": 0.25, "favourable": 0}, [1, 0.5]),
    ],
)
def test_decision_rules_treat_ties_alike(rule, rates):
    report = audit(y_score=[9, 5, 5, 1], sensitive_features=list("aabb"), **rule)
    assert [entry["metrics"]["selection_rate"]["value"] for entry in report["slices"]] == rates


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("fpt=0.05", "Did you mean 'fpr'"),
        ("impact_ratio", "needs its quotes"),
        ("impact_ratio=0.8", "lower bound"),
        ("fpr=5", "5% is 0.05"),
        ("fpr=0.05", "there are no labels"),
        ({"rule": "selection_rate=0.05", "attributes": ["age"]}, "not one of the sensitive"),
    ],
)
def test_a_bad_rule_is_explained(rule, message):
    with pytest.raises(InputError, match=message):
        judged(selections(a=(1, 5), b=(2, 5)), rule)


def test_an_identifier_as_attribute_is_refused():
    with pytest.raises(InputError, match="Is it an identifier"):
        audit(y_pred=[0, 1] * 400, sensitive_features={"id": range(800)})
    with pytest.raises(InputError, match="limit is 2,000"):
        audit(y_pred=[0, 1] * 2000, sensitive_features={"a": np.arange(4000) % 400, "b": np.arange(4000) // 400})


def test_an_attribute_that_is_compared_nowhere_has_not_passed():
    frame = people()
    report = audit_frame(frame, within=frame.sex, require="fpr=0.9")
    assert report["verdict"] == "undecided"
    assert "only one group of sex" in " ".join(str(report).split())


def test_a_stratum_without_weight_has_no_figures():
    frame = people()
    women, men = audit_frame(frame, ["race"], sample_weight=(frame.sex == "F") * 1.0, within=frame.sex)["strata"]
    assert women["overall"]["selection_rate"]["value"] == pytest.approx(frame.y_pred[frame.sex == "F"].mean())
    assert men["overall"]["selection_rate"]["reason"] == "its weights are all zero"
