"""Ways in which holding rows out, or auditing preds.csv later, could turn a doubt into a pass."""

import json

import numpy as np
import pandas as pd
import pytest

from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand, training_config
from tests.mitigate.helpers import FOUR_FIFTHS, ROOMY, predicted, ratio, repaired, without_a_proxy

LOOSE = "impact_ratio>=0.3"


def audited_again(folder, rule):
    return evenhand(
        "eval", "--pred", folder / "out/preds.csv", "--sensitive", "sex", "--favourable", 1, "--require", rule
    )


@pytest.mark.parametrize(("audit", "status"), [({}, 3), ({"min_size": 50}, 0), ({"exclude_undefined": True}, 0)])
def test_a_group_with_no_test_row_is_not_passed_over(audit, status, tmp_path, capsys):
    config = training_config(
        tmp_path, {"sensitive": ["sex"], "split_column": "part"}, audit={"require": [LOOSE], **audit}
    )
    loans = make_loans(4000).assign(part=["train", "train", "validation", "test"] * 1000)
    loans.loc[:100:4, "sex"] = "Other"
    loans.to_csv(tmp_path / "loans.csv", index=False)
    assert evenhand("train", "--config", config, "--out", tmp_path / "out") == status
    assert ("No row of 'Other' is among those held out" in " ".join(capsys.readouterr().out.split())) == bool(status)


def test_a_repair_does_not_pass_a_group_that_one_person_makes_up(scored, tmp_path):
    rows = scored[:3000].assign(customer=np.maximum(np.arange(3000), 59))
    rows.loc[:59, "sex"] = "Other"
    doubts = []
    for share in (0.1, 0.2, 0.3):
        status, report, _ = repaired(rows, tmp_path, "--person", "customer", "--held-out", share, rule=LOOSE)
        assert status == 3
        doubts += report["doubts"]
    assert any("No row of 'Other'" in one for one in doubts)


def test_min_size_counts_the_rows_of_the_whole_table(scored, tmp_path):
    rows = scored.copy()
    rows.loc[rows.nsmallest(150, "y_score").index, "sex"] = "Other"
    assert repaired(rows, tmp_path, "--min-size", 100, "--max-loss", 0, rule=LOOSE)[0] != 0
    assert repaired(rows, tmp_path, "--min-size", 200, rule=LOOSE)[0] == 0


def test_copies_that_preds_csv_can_no_longer_show_still_withhold_a_pass(scored, tmp_path, capsys):
    assert repaired(pd.concat([scored[:500]] * 20), tmp_path, rule="impact_ratio>=0.7")[0] == 3
    capsys.readouterr()
    assert audited_again(tmp_path, "impact_ratio>=0.7") == 3
    assert "'applicant_id'" in capsys.readouterr().out
    (tmp_path / "out/model.json").unlink()
    audited_again(tmp_path, "impact_ratio>=0.7")
    assert "'applicant_id'" not in capsys.readouterr().out


def test_a_repair_without_skill_is_no_pass_in_eval_either(tmp_path, capsys):
    _, report, _ = repaired(without_a_proxy(12_000), tmp_path, "--approval-rate", 0.5, *ROOMY)
    assert report["repair"]["skill_kept"] < 0.5
    assert (audited_again(tmp_path, LOOSE), "no success" in capsys.readouterr().out) == (3, True)


def test_a_rule_that_needs_no_label_is_met_on_the_rows_without_one_too(scored, tmp_path):
    rows = scored.assign(approved=scored.approved.mask((scored.sex == "Female") & (scored.y_score < 0.25)))
    status, report, preds = repaired(rows, tmp_path, "--drop-incomplete", "--approval-rate", 0.3, *ROOMY)
    assert (status, report["rows"]) == (0, len(preds))
    assert report["repair"]["effects"]["after"]["approval_rate"] == pytest.approx(0.3, abs=0.001)
    decided = predicted(tmp_path / "out", scored, tmp_path)
    assert ratio(decided.y_pred, decided.sex) > 0.85


def test_the_forecast_is_of_the_probabilities_that_are_served(scored, tmp_path):
    _, report, _ = repaired(scored, tmp_path, "--approval-rate", 0.3, "--require", "calibration_gap=0.08")
    judged = next(one for one in report["requirements"] if one["rule"] != FOUR_FIFTHS)["checks"][0]["value"]
    chosen = next(one for one in report["repair"]["alternatives"] if one["fate"] == "chosen")
    foreseen = chosen["rules"]["calibration_gap=0.08"]
    assert foreseen == pytest.approx(judged, abs=0.04)


def test_named_groups_are_corrected_too(scored, tmp_path):
    named = {"new": {"credit_years": {"max": 9}}, "old": {"credit_years": {"min": 15}}}
    (tmp_path / "groups.json").write_text(json.dumps({"groups": named}))
    features = ("--features", "credit_years", "occupation", "income")
    repaired(scored, tmp_path, "--groups", tmp_path / "groups.json", *features, *ROOMY)
    decided = predicted(tmp_path / "out", scored, tmp_path).query("credit_years <= 9 or credit_years >= 15")
    assert ratio(decided.original_y_score >= 0.5, decided.credit_years > 10) < 0.7
    assert ratio(decided.y_pred, decided.credit_years > 10) > 0.8
