"""Fixes for groups that are only probabilities. The true groups are simulated, and no fix is given them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from evenhand import FairRepair, FairReweighter, InputError, load_model
from evenhand.fairness.analyses.estimated.correction import as_audited
from evenhand.fairness.analyses.estimated.dependence import evidence_in
from evenhand.fairness.forecast import comparisons
from evenhand.fairness.predictions import UNKNOWN, Membership, Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.harm import Guard
from evenhand.mitigate.repair import correction
from evenhand.mitigate.rows import Rows, hard_membership
from evenhand.mitigate.slices import compared_slices, summed_slices, with_estimated_groups
from tests.helpers import evenhand
from tests.mitigate.helpers import FOUR_FIFTHS, predicted, ratio

FEATURES = ["area", "merit"]
ESTIMATED = ["--estimated", "race", "White=p_white", "Black=p_black"]
JUDGING = ["--favourable", 1, "--require", FOUR_FIFTHS]


def applicants(rows, seed=0):
    """The probabilities are calibrated, and bear on nothing but through the group."""
    rng = np.random.default_rng(seed)
    p_black = rng.beta(0.3, 0.5, rows)
    is_black = rng.random(rows) < p_black
    merit, area = rng.normal(-0.7 * is_black), rng.normal(2.5 * is_black)
    chance = special.expit(2 * merit + 0.5)
    columns = {"merit": merit, "area": area, "y_true": 1 * (rng.random(rows) < chance), "y_score": chance}
    race = np.where(is_black, "Black", "White")
    return pd.DataFrame(columns | {"p_white": 1 - p_black, "p_black": p_black, "race": race})


@pytest.fixture(scope="module")
def rows():
    return applicants(16_000)


@pytest.fixture(scope="module")
def population():
    return applicants(100_000, seed=1)


def probabilities(rows):
    return {"race": {"White": rows.p_white, "Black": rows.p_black}}


def repaired(rows, folder, *options):
    rows.to_csv(folder / "scores.csv", index=False)
    status = evenhand(
        "repair", "--pred", folder / "scores.csv", *ESTIMATED, *JUDGING, "--out", folder / "out", *options
    )
    return status, json.loads((folder / "out/report.json").read_text()) if status != 2 else None


def figures(report):
    return {check["estimate"]: check["value"] for check in report["requirements"][0]["checks"]}


def people_of(rows, known=0.0, **outcomes):
    is_known = np.random.default_rng(0).random(len(rows)) < known
    truth = np.where(is_known, rows.race == "Black", UNKNOWN) if known else None
    race = Membership(["White", "Black"], rows[["p_white", "p_black"]].to_numpy(), truth)
    return Predictions({}, estimated={"race": race}, **outcomes)


@pytest.mark.filterwarnings("ignore:.*outside its training range")
@pytest.mark.parametrize("known", [0.0, 0.4])
def test_a_repair_truly_meets_the_rule_and_decides_without_the_probabilities(known, rows, population, tmp_path):
    given = rows.assign(race=rows.race.where(np.arange(len(rows)) % 10 < 10 * known))
    options = ["--sensitive", "race"] if known else ["--trust-estimates"]
    status, report = repaired(given if known else given.drop(columns="race"), tmp_path, *options, "--margin", 4)
    assert (status, report["repair"]["features"]) == (0, FEATURES)
    assert set(figures(report)) == {"regression", "weighted", *["corrected"] * bool(known)}
    assert report["repair"]["path"]["strength"] < 1
    assert report["repair"]["guessing_auc"] == pytest.approx(0.96, abs=0.02)
    assert {one["slice"]["race"] for one in report["repair"]["flips"]["groups"]} == {"White", "Black"}

    decided = load_model(tmp_path / "out").predict(population[["y_score", *FEATURES]])
    assert ratio(population.y_score >= 0.5, population.race) < 0.65
    assert 0.79 < ratio(decided, population.race) < 0.93
    preds = pd.read_csv(tmp_path / "out/preds.csv")
    again = predicted(tmp_path / "out", rows.iloc[preds.row][["y_score", *FEATURES]], tmp_path)
    assert again.y_pred.tolist() == preds.y_pred.tolist()
    repeated = ["--pred", tmp_path / "out/preds.csv", "--report", tmp_path / "again.json"]
    assert evenhand("eval", *repeated, *ESTIMATED, *JUDGING, *options) == 0
    assert figures(json.loads((tmp_path / "again.json").read_text())) == pytest.approx(figures(report))


def test_without_trust_or_true_values_the_whole_correction_stays_and_the_report_says_what_is_missing(rows, tmp_path):
    status, report = repaired(rows.drop(columns="race"), tmp_path, "--margin", 4)
    assert (status, report["repair"]["path"]) == (3, {"strength": 1, "tested": 1, "passed": False})
    assert "--trust-estimates" in report["repair"]["message"]
    assert "No true values check the estimates of 'race'" in report["doubts"][0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--use-attribute"], "only estimated"), (["--features", "merit", "p_black"], "--features lists 'p_black'")],
)
def test_a_repair_never_decides_by_the_probabilities(options, cause, rows, tmp_path, capsys):
    assert repaired(rows[:1000].drop(columns="race"), tmp_path, *options)[0] == 2
    assert cause in " ".join(capsys.readouterr().err.split())


def test_the_search_shows_the_agent_beside_the_repair_where_no_column_has_the_attribute(rows, population, tmp_path):
    rows.drop(columns=["race", "y_score"]).to_csv(tmp_path / "rows.csv", index=False)
    audit = {"require": [FOUR_FIFTHS], "estimated": {"race": {"White": "p_white", "Black": "p_black"}}}
    config = {
        "data": {"path": "rows.csv", "label": "y_true", "favourable": 1},
        "split": {"test": 0.4},
        "audit": audit | {"trust_estimates": True},
        "reweigh": {"episodes": 20, "margin": 3},
    }
    (tmp_path / "train.json").write_text(json.dumps(config))
    assert evenhand("rl-train", "--config", tmp_path / "train.json", "--out", tmp_path / "out") == 0
    baseline, *others = json.loads((tmp_path / "out/search.json").read_text())["alternatives"]
    assert {one["method"] for one in others if one["would_pass"]} >= {"policy gradient", "repair"}
    true_gap = np.ptp((population.y_score >= 0.5).groupby(population.race).mean())
    assert baseline["demographic_parity"] == pytest.approx(true_gap, abs=0.07)
    assert ratio(load_model(tmp_path / "out").predict(population[FEATURES]), population.race) > 0.8
    assert evenhand("eval", "--pred", tmp_path / "out/preds.csv", *ESTIMATED, *JUDGING, "--trust-estimates") == 0


def test_both_estimators_take_them_in_fit_alone(rows, population):
    model = LogisticRegression().fit(population[FEATURES], population.y_true)
    aim = {"require": FOUR_FIFTHS, "favourable": 1, "audit": {"trust_estimates": True}, "margin": 3}
    first, second = rows[:8000], rows[8000:]
    repair = FairRepair(model, **aim).fit(first[FEATURES], first.y_true, estimated=probabilities(first))
    assert repair.judge(second[FEATURES], second.y_true, estimated=probabilities(second))["verdict"] == "pass"
    weights = FairReweighter(LogisticRegression(), **aim, episodes=20)
    weights.fit(rows[FEATURES], rows.y_true, estimated=probabilities(rows))
    assert weights.weights_.slice.unique().tolist() == ["White", "Black"]
    for fair in (repair, weights):
        assert 0.79 < ratio(fair.predict(population[FEATURES]), population.race) < 1


def by_address(rows):
    """The address is what the probabilities were made from, so a fix by it moves the estimate more than the truth."""
    return rows.assign(area=special.logit(rows.p_black.clip(0.01, 0.99)))


@pytest.mark.filterwarnings("ignore:.*outside its training range")
def test_trust_earns_no_pass_for_a_fix_that_goes_by_the_address(rows, population, tmp_path):
    status, report = repaired(by_address(rows).drop(columns="race"), tmp_path, "--trust-estimates")
    decided = load_model(tmp_path / "out").predict(by_address(population)[["y_score", *FEATURES]])
    assert ratio(decided, population.race) < 0.8 < figures(report)["regression"]
    assert status == 3
    assert "they go with 'area' by another way" in report["doubts"][0]
    assert evenhand("eval", "--pred", tmp_path / "out/preds.csv", *ESTIMATED, *JUDGING, "--trust-estimates") == 3
    flips = report["repair"]["flips"]
    assert all(one[way] <= flips[way] for one in flips["groups"] for way in ("gained", "lost"))


@pytest.mark.filterwarnings("ignore")
def test_nor_does_it_in_python(rows):
    first, second = by_address(rows[:8000]), by_address(rows[8000:])
    model = LogisticRegression().fit(first[FEATURES], first.y_true)
    fair = FairRepair(model, require=FOUR_FIFTHS, favourable=1, audit={"trust_estimates": True})
    fair.fit(first[FEATURES], first.y_true, estimated=probabilities(first))
    report = fair.judge(second[FEATURES], second.y_true, estimated=probabilities(second))
    assert (report["verdict"], "'area'" in report["doubts"][0]) == ("undecided", True)


@pytest.mark.parametrize("rows_a_person", [1, 5])
def test_features_that_follow_only_the_group_are_not_held_against_the_estimates(rows_a_person):
    for seed in range(30):
        own = applicants(2000, seed)
        # A job that only one group has puts the other's share at exactly 0.
        own["job"] = np.where((own.race == "Black") & (own.merit > 0.5), "pilot", "other")
        own = own.loc[own.index.repeat(rows_a_person)]
        people = people_of(own, score=own.y_score.to_numpy(), person=own.index.to_numpy())
        assert evidence_in(own[[*FEATURES, "job"]], people.estimated["race"], people).following() == []


def test_an_address_is_found_where_the_probabilities_have_only_two_values():
    town = np.random.default_rng(0).random(2000) < 0.5
    own = pd.DataFrame({"p_black": np.where(town, 0.7, 0.2), "p_white": np.where(town, 0.3, 0.8), "town": town})
    people = people_of(own, score=np.zeros(len(own)))
    assert evidence_in(own[["town"]], people.estimated["race"], people).following() == ["town"]


def test_what_the_estimators_refuse(rows):
    few, model = rows[:500], LogisticRegression().fit(rows[FEATURES], rows.y_true)
    given = {"y": few.y_true, "estimated": probabilities(few)}
    with pytest.raises(InputError, match="only through rules"):
        FairReweighter(model).fit(few[FEATURES], **given)
    with pytest.raises(InputError, match="as its column 'p_black'"):
        FairReweighter(model, require=FOUR_FIFTHS).fit(few[[*FEATURES, "p_black"]], **given)
    with pytest.raises(InputError, match="only estimated"):
        FairRepair(model, require=FOUR_FIFTHS, use_attribute=True).fit(few[FEATURES], **given)


@pytest.mark.parametrize("seed", range(3))
def test_the_sums_that_a_fix_steers_by_give_every_estimate_of_the_audit(seed):
    rows, rng = applicants(3000, seed), np.random.default_rng(seed)
    sex, office = (pd.Categorical(rng.choice(list(values), len(rows))) for values in ("FM", "ab"))
    decision, weight = (rows.y_score >= 0.5).to_numpy(), rng.uniform(0.5, 2, len(rows))
    people = people_of(rows, 0.5, decision=decision, weight=weight, stratum=office)
    people.attributes["sex"] = sex
    people = as_audited(people, 0.05)
    summed = Rows(None, decision, None, weight, None, []).in_shares(summed_slices(people))
    selected, totals = (values @ summed.membership for values in (weight * decision, weight))
    compared = comparisons(people, AuditSpec(require=[FOUR_FIFTHS], favourable=1), 3000)
    # In each office: sex, and race alone and by sex by three estimators.
    assert len(compared) == 2 * (1 + 2 * 3)
    for one in compared:
        slices = compared_slices(one, summed)[:-1]
        np.testing.assert_allclose(slices @ selected / (slices @ totals), one.estimates.value, atol=1e-8)


def test_the_guard_finds_harm_to_an_estimated_group_at_its_true_size(population):
    before = (population.y_score >= 0.5).to_numpy()
    is_black = (population.race == "Black").to_numpy()
    guard = Guard(people_of(population, decision=before), AuditSpec(require=[FOUR_FIFTHS], favourable=1))

    def harm(threshold):
        after = np.where(is_black, population.y_score >= threshold, before)
        return guard.harm(people_of(population, decision=after)), after[is_black].mean()

    assert harm(0.3)[0] is None
    assert harm(0.1)[0].kind == "past_parity"
    taken, true_rate = harm(0.6)
    assert taken.kind == "takes_from_the_least"
    assert taken.fields["after"] == pytest.approx(true_rate, abs=0.01)


@pytest.mark.parametrize("most_entries", [300_000, 20_000])
def test_guesses_that_are_taught_by_probabilities_are_nearly_as_good(most_entries, rows, monkeypatch):
    monkeypatch.setattr(correction, "MOST_ENTRIES", most_entries)
    truth, everyone = (rows.race == "Black").to_numpy(dtype=int), np.zeros(len(rows), dtype=int)
    known = Rows(
        rows[FEATURES].to_numpy(), truth, hard_membership(truth, 2), np.ones(len(rows)), rows.index, ["W", "B"]
    )
    soft = known.in_shares(with_estimated_groups(everyone, ["everyone"], people_of(rows))[0])
    told, guessed = (correction.fit_guesser(one, np.zeros((len(rows), 1)), 0) for one in (known, soft))
    # Guesses of the probabilities themselves would be 0.15 off.
    assert abs(guessed.membership - told.membership).mean() < 0.06
    assert guessed.auc == pytest.approx(correction.guessing_auc(guessed.membership, truth), abs=0.01)
