"""Ways in which an unfair model could slip through."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evenhand import audit
from tests.helpers import audit_frame, evenhand, parity_of, people, selections


def test_a_pair_of_attributes_is_judged_among_three():
    rng = np.random.default_rng(0)
    rows = 200_000
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "region": rng.choice(list("nesw"), rows)})
    frame["age"] = np.where(rng.random(rows) < 0.06, "young", "old")
    frame["y_pred"] = rng.random(rows) < np.where((frame.sex == "M") & (frame.age == "young"), 0.5, 0.7)
    report = audit_frame(frame, ["sex", "age", "region"], min_share=0.02, require="impact_ratio>=0.8")
    checks = report["requirements"][0]["checks"]
    assert [check["by"] for check in checks] == [entry["by"] for entry in report["parity"]]
    assert [check["by"] for check in checks if check["verdict"] == "fail"] == [["sex", "age"]]
    assert report["verdict"] == "fail"


@pytest.mark.parametrize("sign", [1, -1])
def test_scores_at_the_median_are_not_on_its_favourable_side(sign):
    score = np.repeat([1, 2, 3, 1, 2, 3], [400, 300, 300, 100, 600, 300])
    sex, favourable = np.repeat(["F", "M"], 1000), int(sign < 0)
    report = audit(y_score=sign * score, sensitive_features=sex, favourable=favourable, require="scoring_ratio>=0.8")
    assert parity_of(report, "sensitive_feature_0")["scoring_ratio"]["value"] == pytest.approx(0.25)
    assert report["verdict"] == "fail"


def text_of(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("rule", ["equalised_odds=0.2", "demographic_parity=0.2", "impact_ratio>=0.5", "accuracy=0.3"])
@pytest.mark.parametrize("threshold", [50, -1])
def test_one_answer_for_everyone_is_not_a_pass(rule, threshold):
    report = audit_frame(people(2000).drop(columns="y_pred"), ["sex"], threshold=threshold, require=rule)
    assert report["verdict"] == "undecided"
    assert "one answer" in report["doubts"][0]
    assert "one answer" in report["notes"][0]


@pytest.mark.parametrize("options", [{"approval_rate": 0.3}, {"top_k": 500}, {"require": "auc=0.2"}])
def test_one_score_for_everyone_is_not_a_pass(options):
    frame = people(4000).drop(columns="y_pred").assign(y_score=0.4)
    assert audit_frame(frame, ["sex"], **{"require": "demographic_parity=0.2"} | options)["verdict"] == "undecided"


def test_a_different_answer_in_an_excluded_group_does_not_count():
    frame = selections(a=(0, 1000), b=(0, 1000), c=(5, 10))
    assert audit_frame(frame, ["group"], min_size=30, require="demographic_parity=0.1")["verdict"] == "undecided"


def test_a_pass_on_a_rare_decision_says_how_little_it_shows():
    report = audit_frame(selections(a=(0, 2000), b=(40, 2000)), ["group"], require="demographic_parity=0.1")
    assert report["verdict"] == "pass"
    assert "1.0% overall, so groups could differ many times over" in text_of(report)


def evaluated(frame, folder, *options):
    frame.to_csv(folder / "p.csv", index=False)
    status = evenhand("eval", "--pred", folder / "p.csv", "--report", folder / "r.json", *options)
    return status, json.loads((folder / "r.json").read_text())


@pytest.mark.parametrize("identifier", ["row", "applicant_id", "ID", "Unnamed: 0"])
def test_copies_do_not_add_up_to_a_pass(identifier, tmp_path):
    once = selections(a=(25, 50), b=(25, 50)).rename_axis(identifier).reset_index()
    copied, options = pd.concat([once] * 10), ["--sensitive", "group", "--require", "demographic_parity=0.1"]
    status, report = evaluated(copied, tmp_path, *options)
    assert status == 3
    assert f"{identifier!r} repeats" in report["doubts"][0]
    assert f"{identifier!r} repeats" in " ".join(report["notes"])
    assert evaluated(copied.assign(**{identifier: range(1000)}), tmp_path, *options)[0] == 0


def test_a_few_copies_do_not_undo_a_clear_pass(tmp_path):
    once = selections(a=(2500, 5000), b=(2500, 5000)).rename_axis("row").reset_index()
    options = ["--sensitive", "group", "--require", "demographic_parity=0.1"]
    assert evaluated(pd.concat([once, once[:20]]), tmp_path, *options)[0] == 0


def test_an_identifier_that_people_share_is_not_a_sign_of_copies(tmp_path):
    frame = selections(a=(250, 500), b=(250, 500)).assign(branch_id=np.random.default_rng(0).integers(0, 90, 1000))
    assert evaluated(frame, tmp_path, "--sensitive", "group", "--require", "demographic_parity=0.1")[0] == 0


@pytest.mark.parametrize("keep_index", [True, False])
def test_copied_frames_do_not_pass_in_python(keep_index):
    once = selections(a=(25, 50), b=(25, 50))
    if not keep_index:
        once["y_score"] = np.random.default_rng(0).random(100)
    copied = pd.concat([once] * 10, ignore_index=not keep_index)
    report = audit_frame(copied, ["group"], require="demographic_parity=0.1")
    assert report["verdict"] == "undecided"
    assert "Copies" in report["doubts"][0]


def test_the_verdict_names_rows_that_were_alone_in_their_stratum():
    frame = selections(F=(625, 1250), M=(625, 1250))
    job = np.where(frame.index % 5 == 0, "clerk", frame.group.map({"F": "nurse", "M": "driver"}))
    report = audit_frame(frame, ["group"], within=job, require="demographic_parity=0.1")
    assert "2,000 of 2,500 rows were not compared: there is only one group within driver and nurse" in text_of(report)


def test_the_verdict_names_attributes_that_a_rule_leaves_out():
    report = audit_frame(people(), require=[{"rule": "fpr=0.9", "attributes": ["race"]}])
    assert "This rule is not applied to sex." in text_of(report)


def test_an_undecided_rule_gives_the_observed_figure_and_its_significance():
    report = audit_frame(selections(a=(40, 100), b=(120, 200)), ["group"], require="impact_ratio>=0.8")
    extremes = report["requirements"][0]["checks"][0]["extremes"]
    assert report["verdict"] == "undecided"
    assert extremes["p_value"] == pytest.approx(stats.fisher_exact([[40, 60], [120, 80]]).pvalue)
    assert "The observed ratio, 0.667, is under 0.8" in text_of(report)
    assert "is significant (p = 0.0014)" in text_of(report)


@pytest.mark.parametrize("as_array", [[], ["y_score"], ["sex"]])
def test_the_same_index_in_another_order_passes_only_if_both_pairings_do(as_array):
    frame = people(6000)
    shuffled = frame.sample(frac=1, random_state=0)
    given = {"y_true": shuffled.y_true, "y_score": shuffled.y_score, "sex": frame.sex, "weight": frame.y_true * 0 + 1}
    given |= {name: given[name].to_numpy() for name in as_array}

    def audited(rule):
        options = {"sensitive_features": given["sex"], "sample_weight": given["weight"], "require": rule}
        with pytest.warns(UserWarning, match="in another order"):
            return audit(given["y_true"], y_score=given["y_score"], **options)

    report = audited("fpr=0.1")
    assert report["requirements"][0]["checks"][0]["high"] < 0.1
    assert report["verdict"] == "undecided"
    assert "in another order" in text_of(report)
    assert audited("fpr=0.6")["verdict"] == "pass"


@pytest.mark.filterwarnings("error")
def test_different_indexes_are_paired_by_position_without_a_warning():
    test = people().sample(frac=0.5, random_state=0)
    report = audit(test.y_true, pd.Series(test.y_pred.to_numpy()), sensitive_features=test.sex)
    assert report["overall"]["accuracy"]["value"] == pytest.approx((test.y_true == test.y_pred).mean())


@pytest.mark.parametrize("stacked", [False, True])
def test_inputs_from_two_different_splits_do_not_pass(stacked):
    frame = people(12_000)
    frame = frame.set_index("race", append=True) if stacked else frame
    one, other = (frame.sample(frac=0.5, random_state=seed) for seed in (0, 1))
    with pytest.warns(UserWarning, match="shares only part of its index"):
        report = audit(one.y_true, one.y_pred, sensitive_features=other.sex, require="fpr=0.1")
    assert report["requirements"][0]["checks"][0]["high"] < 0.1
    assert report["verdict"] == "undecided"


def test_notes_show_in_the_library():
    frame = people().drop(columns="y_pred")
    report = audit_frame(frame.assign(y_score=1 - frame.y_score))
    assert "high scores go with negative labels" in text_of(report)
    page = report.to_html()
    assert page.index("high scores go with negative") < page.index("Who is harmed")


def test_an_unused_weight_is_named(tmp_path):
    frame = selections(a=(50, 100), b=(50, 100)).assign(weight=2)
    assert "'weight' is unused" in " ".join(evaluated(frame, tmp_path, "--sensitive", "group")[1]["notes"])
    notes = evaluated(frame, tmp_path, "--sensitive", "group", "--weight", "weight")[1]["notes"]
    assert "is unused" not in " ".join(notes)


def random_audit(seed):
    """Predictions with tied scores and gaps of about the size of the rules' bounds, and the settings to judge them."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(300, 6000))
    frame = pd.DataFrame({name: rng.choice(3, rows, p=rng.dirichlet([3, 3, 1])) for name in "abc"})
    effect = rng.normal(0, rng.choice([0.05, 0.6]), (3, 3))[frame.a, frame.b]
    frame["y_score"] = (effect + rng.normal(0, 1, rows)).round(int(rng.integers(0, 3)))
    rules = ["impact_ratio>=0.6", "scoring_ratio>=0.6", "demographic_parity=0.2"]
    options = {"require": str(rng.choice(rules)), "min_share": rng.choice([0, 0.02, 0.1])}
    options |= {"sample_weight": rng.gamma(4, size=rows)} if rng.random() < 0.5 else {}
    return frame, options | {"approval_rate": rng.uniform(0.2, 0.8)}


def test_adding_an_attribute_never_turns_a_fail_into_a_pass():
    verdicts = []
    for frame, options in map(random_audit, range(30)):
        verdicts.append([audit_frame(frame, names, **options)["verdict"] for names in ("a", "ab", "abc")])
    pairs = [pair for found in verdicts for pair in combinations(found, 2)]
    assert {before for before, _ in pairs} == {"pass", "fail", "undecided"}
    assert all(before == "pass" for before, after in pairs if after == "pass")


def test_negating_the_scores_and_flipping_favourable_changes_no_verdict():
    verdicts = set()
    for frame, options in map(random_audit, range(30)):
        report = audit_frame(frame, "ab", favourable=1, **options)
        mirrored = audit_frame(frame.assign(y_score=-frame.y_score), "ab", favourable=0, **options)
        for own, other in zip(*(one["requirements"][0]["checks"] for one in (report, mirrored)), strict=True):
            assert own["verdict"] == other["verdict"]
            assert own["value"] == pytest.approx(other["value"], abs=1e-7)
        verdicts.add(report["verdict"])
    assert verdicts == {"pass", "fail", "undecided"}


def test_an_identifier_written_as_a_float_is_the_same_person():
    frame = people(200)
    report = audit_frame(frame, ["sex"], person=[f"{row // 2}{'.0' * (row % 2)}" for row in range(200)])
    assert report["overall"] == audit_frame(frame, ["sex"], person=[str(row // 2) for row in range(200)])["overall"]


def turned_down(y_pred):
    return 1 - y_pred


@pytest.mark.parametrize("metric", ["selection_rate", f"{__name__}.turned_down"])
def test_dropping_unlabelled_rows_does_not_pass_a_rule_that_needs_no_label(metric):
    labelled = selections(a=(2500, 5000), b=(2500, 5000)).assign(y_true=np.arange(10_000) % 2)
    rows = pd.concat([labelled, selections(b=(0, 5000))], ignore_index=True)
    rules = {"sensitive": ["group"], "require": f"{metric}=0.05"}
    assert audit_frame(labelled, **rules)["verdict"] == "pass"
    assert audit_frame(rows, drop_incomplete=True, **rules)["verdict"] == "undecided"
