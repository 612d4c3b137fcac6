"""A fix must not meet its rule by taking from the group that gets least, or by going past parity."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from evenhand import FairRepair, FairReweighter, load_model
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.harm import Guard
from evenhand.report.mitigation import of_audit
from evenhand.report.tracks.tabular.search import search_alternatives
from tests.helpers import evenhand
from tests.mitigate.helpers import FOUR_FIFTHS, repaired, searched, with_career_gaps

PRECISION = "predictive_parity=0.17"
ROOM = "--margin", 3


@pytest.fixture(scope="module")
def rows():
    """Women's approvals are fewer and less often right, so the cheap way to equal precision is to approve fewer."""
    return with_career_gaps(30_000, disabled=0).drop(columns="disabled")


def approved_by_sex(preds, decision):
    return pd.Series(np.asarray(decision, float)).groupby(preds.sex.to_numpy()).mean()


def harm_between(before, after, rule=FOUR_FIFTHS, rows=2000, favourable=1, merit=(0.3, 0.6, 0.6), **settings):
    """Each group's share that gets the favourable decision. The same people come first under both models."""
    groups = {"group": pd.Categorical(np.repeat(list("ABC")[: len(before)], rows))}

    def decided(shares):
        return np.concatenate([np.arange(rows) < rows * share for share in shares[: len(before)]]) == favourable

    guard = Guard(
        Predictions(groups, decided(merit), decision=decided(before)),
        AuditSpec(require=[rule], favourable=favourable, **settings),
    )
    harm = guard.harm(Predictions(groups, decision=decided(after)))
    return harm and (harm.kind, harm.fields["group"])


@pytest.mark.parametrize("favourable", [0, 1])
@pytest.mark.parametrize(
    ("before", "after", "options", "harm"),
    [
        ((0.3, 0.6), (0.45, 0.47), {}, None),
        ((0.3, 0.6), (0.3, 0.32), {}, None),
        ((0.3, 0.6), (0.25, 0.27), {}, ("takes_from_the_least", "group A")),
        ((0.3, 0.31, 0.6), (0.3, 0.2, 0.3), {}, ("takes_from_the_least", "group B")),
        ((0.2, 0.5, 0.6), (0.4, 0.42, 0.44), {}, None),
        ((0.3, 0.6), (0.53, 0.48), {}, ("past_parity", "group A")),
        ((0.3, 0.6), (0.53, 0.48), {"rows": 200}, None),
        ((0.5, 0.5), (0.4, 0.5), {"rule": "fpr=0.1"}, None),
        ((0.3, 0.6), (0.55, 0.45), {"rule": "tpr=0.1"}, ("past_parity", "group A")),
        ((0.3, 0.6), (0.55, 0.45), {"rule": "tpr=0.1", "merit": (0.6, 0.5)}, None),
        ((0.1, 0.4, 0.6), (0.05, 0.48, 0.5), {"exclude": {"group": ["A"]}}, None),
    ],
)
def test_what_counts_as_harm(before, after, options, harm, favourable):
    assert harm_between(before, after, favourable=favourable, **options) == harm


def test_a_repair_that_takes_from_women_is_only_a_named_alternative(rows, tmp_path, capsys):
    status, report, preds = repaired(rows, tmp_path, rule=PRECISION)
    before = approved_by_sex(preds, preds.original_y_score >= 0.5)
    assert approved_by_sex(preds, preds.y_pred).F > before.F - 0.01
    assert (status != 0, report["verdict"] != "pass", report["repair"]["obstacle"]) == (True, True, "harm")
    assert "--allow-harm" in capsys.readouterr().out
    tried = of_audit(report)
    assert (tried.rows[1][-1], "--allow-harm" in tried.note) == ("takes from the group that gets least", True)

    status, report, preds = repaired(rows, tmp_path, "--allow-harm", *ROOM, rule=PRECISION)
    assert (status, approved_by_sex(preds, preds.y_pred).F < before.F - 0.05) == (0, True)
    assert "As was allowed, the fix takes the favourable decision from sex F" in capsys.readouterr().out


def test_the_held_out_rows_withhold_a_pass_that_the_others_did_not_foresee(rows, tmp_path, monkeypatch):
    from evenhand.mitigate.repair.learning import Learner

    monkeypatch.setattr(Learner, "guard", property(lambda own: Guard(own.before.take(np.arange(1)), AuditSpec())))
    status, report, _ = repaired(rows, tmp_path, *ROOM, rule=PRECISION)
    assert (status, report["requirements"][0]["checks"][0]["high"] <= 0.17) == (3, True)
    assert "sex F" in report["doubts"][0]
    again = "--sensitive", "sex", "--favourable", 1, "--require", PRECISION
    assert evenhand("eval", "--pred", tmp_path / "out/preds.csv", *again) == 3


def test_a_guarded_repair_lifts_the_other_group_instead(tmp_path):
    """Group F is approved less, and yet more often when it merits it."""
    rng = np.random.default_rng(0)
    is_woman = rng.random(30_000) < 0.3
    chance = special.expit(np.where(is_woman, rng.normal(-2.5, 5, 30_000), rng.normal(0.1, 0.8, 30_000)))
    label = np.where(rng.random(30_000) < chance, "yes", "no")
    table = pd.DataFrame({"sex": np.where(is_woman, "F", "M"), "approved": label, "y_score": chance})
    status, report, preds = repaired(table, tmp_path, "--use-attribute", rule="tpr=0.05")
    assert (status, [one["fate"] for one in report["repair"]["alternatives"]][1:]) == (
        0,
        ["takes_from_the_least", "performs_worse", "chosen"],
    )
    assert approved_by_sex(preds, preds.y_pred).F > approved_by_sex(preds, preds.original_y_score >= 0.5).F - 0.005


def test_with_few_rows_the_groups_do_not_swap_places_on_fresh_ones(tmp_path):
    fresh = with_career_gaps(30_000, seed=1000)

    def lead_of_women(seed, *options):
        repaired(with_career_gaps(1400, seed), tmp_path, *options)
        rates = approved_by_sex(fresh, load_model(tmp_path / "out").predict(fresh))
        return rates.F - rates.M

    leads = np.array([lead_of_women(seed) for seed in range(8)])
    assert leads.max() < 0.01
    assert -0.11 < leads.mean() < -0.04
    assert lead_of_women(0, "--allow-harm", "--no-weaken") > leads[0] + 0.02


def test_the_search_sets_such_a_model_aside_and_the_memo_counts_as_it_does(rows, tmp_path):
    status, record, preds = searched(tmp_path, rows, [PRECISION], reweigh={"max_loss": None, "margin": 2})
    women = record["flips"]["groups"][0]
    assert (status != 0, record["obstacle"], women["after"] > women["before"] - 0.01) == (True, "harm", True)
    assert women["after"] == pytest.approx(approved_by_sex(preds, preds.y_pred).F, abs=1e-4)
    memo = search_alternatives({"favourable": 1, "task": "classification", "requirements": [], "notices": []}, record)
    assert re.search(r"\d+ models", memo.note)[0] == re.search(r"\d+ models", record["message"])[0]
    assert "takes from the group that gets least" in [row[-1] for row in memo.rows]

    aim = {"max_loss": None, "margin": 2, "allow_harm": True}
    status, record, _ = searched(tmp_path, rows, [PRECISION], reweigh=aim)
    assert (status, "sex F" in record["harm"]) == (0, True)


def test_the_test_rows_withhold_a_searchs_pass(rows, tmp_path, monkeypatch):
    from evenhand.mitigate.validation import Validation

    monkeypatch.setattr(Validation, "_harm", lambda *_: None)
    status, record, _ = searched(tmp_path, rows, [PRECISION], reweigh={"max_loss": None, "margin": 2})
    assert (status, record["delivered"] != "baseline", "sex F" in record["harm"]) == (3, True, True)


@pytest.mark.parametrize("wrapper", [FairRepair, FairReweighter])
def test_the_estimators_take_nothing_from_women(wrapper, rows):
    X, y = rows[["merit", "gap"]], rows.approved
    own = LogisticRegression().fit(X, y)
    with pytest.warns(UserWarning, match="likely to pass"):
        fair = wrapper(own, require=PRECISION, max_loss=None).fit(X, y, sensitive_features=rows.sex)
    before, after = (approved_by_sex(rows, model.predict(X) == "yes") for model in (own, fair))
    assert after.F > before.F - 0.015
    assert "allow_harm" in fair.message_

    with warnings.catch_warnings(action="ignore"):
        fair.set_params(allow_harm=True).fit(X, y, sensitive_features=rows.sex)
    after = approved_by_sex(rows, fair.predict(X) == "yes")
    assert fair.flips_["groups"][0]["after"] == pytest.approx(after.F, abs=0.03)
    assert (after.F < before.F - 0.05, fair.flips_["searched"]) == (True, ["gap", "merit"])
