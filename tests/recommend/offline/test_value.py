"""Estimates from a log, against the synthetic log's known truth."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference

from evenhand import InputError
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.recommend.dataset import OfferSpec, logged_actions, prepare, true_rewards
from evenhand.recommend.offline import baselines
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.offline.fitting import fit_estimates
from evenhand.recommend.offline.reward_model import CrossFitter
from evenhand.recommend.offline.value import Valuer
from evenhand.recommend.parity import parity_differences
from evenhand.recommend.settings import ParitySettings, RewardModelSettings
from evenhand.recommend.synthetic import make_offers
from tests.helpers import ROOT

pytestmark = pytest.mark.slow


def test_the_demo_file_is_what_its_generator_makes():
    pd.testing.assert_frame_equal(pd.read_csv(ROOT / "data/demo_offers/offers.csv"), make_offers())


def test_the_estimates_are_near_the_truth(demo):
    dataset, estimates = demo
    assert np.abs(estimates.rewards - true_rewards(dataset)).mean() < 0.05
    estimated = estimates.propensities[np.arange(len(dataset)), logged_actions(dataset)]
    assert np.abs(estimated - dataset.outcomes.propensity).mean() < 0.03
    new = (dataset.features.years_as_customer == 0).to_numpy()
    assert estimates.supported[new, 3].mean() < 0.1 < 0.99 < estimates.supported[~new].mean()
    assert not {"gender", "propensity", "true_credit", "accepted"} & set(dataset.features)


def test_no_row_is_predicted_by_a_model_that_saw_its_person():
    person, is_train = np.arange(300) // 3, np.arange(300) < 240

    def learner(penalty, fit, predict):
        assert is_train[fit].all()
        return np.column_stack([predict, np.isin(person[predict], person[fit])])

    found, _ = CrossFitter(is_train, person, 0).predict(learner, lambda table: 0.0)
    assert (found[:, 0] == np.arange(300)).all()
    assert not found[:, 1].any()


@pytest.mark.parametrize("logged_propensities", [True, False])
def test_the_doubly_robust_interval_covers_the_true_value(tmp_path, logged_propensities):
    keys = {"propensity": "propensity"} if logged_propensities else {}
    make_offers(100_000, seed=1).to_csv(tmp_path / "offers.csv", index=False)
    spec = load_spec(OfferSpec, ROOT / "data/demo_offers")
    spec = spec.model_copy(update={"propensity": None, "drop": ["age_band", "propensity"]} | keys)
    dataset = prepare(spec, tmp_path, SplitSettings(validation=0.01, test=0.94), 0)
    test, estimates = (
        dataset.part("test"),
        fit_estimates(dataset, RewardModelSettings(), 0)[0].take(dataset.mask("test")),
    )
    hits = []
    for rows in np.array_split(np.arange(len(test)), 150):
        found = Valuer(test.take(rows), estimates.take(rows)).describe(baselines.greedy(estimates.take(rows)))
        hits.append(found["doubly_robust"]["low"] <= found["true_value"] <= found["doubly_robust"]["high"])
    assert np.mean(hits) >= 0.9


def test_doubly_robust_survives_a_wrong_reward_model(demo):
    dataset, estimates = demo
    wrong = RowEstimates(**vars(estimates) | {"rewards": 1 - estimates.rewards})
    found = Valuer(dataset, wrong).describe(baselines.greedy(estimates))
    assert found["direct"]["high"] < found["true_value"] - 0.1
    for name in ("doubly_robust", "self_normalised"):
        assert found[name]["value"] == pytest.approx(found["true_value"], abs=0.02)


def test_poor_overlap_is_flagged(demo):
    dataset, estimates = demo
    valuer = Valuer(dataset, estimates)
    assert not valuer.describe(baselines.greedy(estimates))["poor_overlap"]
    assert valuer.describe(np.tile([0, 0, 0, 1.0], (len(dataset), 1)))["poor_overlap"]


def test_parity_differences_equal_fairlearns_on_every_row():
    rng = np.random.default_rng(0)
    offers, slices = rng.integers(0, 3, 400), rng.integers(0, 4, 400)
    wanted = [demographic_parity_difference(offers == a, offers == a, sensitive_features=slices) for a in range(3)]
    assert parity_differences(np.eye(3)[offers], slices) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("settings", "gap"), [({"tolerance": 0.2}, 0.2), ({"penalty": 0.01}, 1.0), ({"penalty": 5.0}, 0.0)]
)
def test_the_lp_solves_a_case_that_can_be_done_by_hand(settings, gap):
    slices, rewards = np.array([0, 0, 1, 1]), np.array([[1, 0], [1, 0], [0, 0.5], [0, 0.5]])
    chances = baselines.lp_optimum(rewards, slices, np.array([0, 1]), ParitySettings(**settings))
    assert chances[:, 0].reshape(2, 2).mean(axis=1) == pytest.approx([1, 1 - gap])


def test_shadow_prices_stand_in_for_a_large_lp(train, monkeypatch):
    arguments = train.rewards, train.slice, np.array([0, 1]), ParitySettings()
    exact = baselines.lp_optimum(*arguments)
    monkeypatch.setattr(baselines, "MOST_LP_VARIABLES", 20_000)
    priced = baselines.lp_optimum(*arguments)
    assert max(parity_differences(priced, train.slice)) < 0.04
    assert (priced * train.rewards).sum() == pytest.approx((exact * train.rewards).sum(), rel=0.005)


def from_frame(folder, frame, **keys):
    frame.to_csv(folder / "log.csv", index=False)
    spec = OfferSpec(path="log.csv", action="offer", sensitive="gender", features=["balance", "browsing"], **keys)
    return prepare(spec, folder, SplitSettings(), 0)


def test_rewards_may_be_words_and_propensities_partly_missing(tmp_path):
    frame = make_offers(600)
    untidy = frame.assign(accepted=frame.accepted.map({0: "No", 1: "Yes"}), propensity=frame.propensity.iloc[::2])
    dataset = from_frame(tmp_path, untidy, reward="accepted", propensity="propensity")
    assert list(dataset.outcomes.reward) == list(frame.accepted)
    estimates = fit_estimates(dataset, RewardModelSettings(kind="boosting"), 0)[0]
    assert 0.2 < Valuer(dataset, estimates).describe(baselines.greedy(estimates))["value"]["value"] < 0.9
    with pytest.raises(InputError, match="line 2: 'propensity' must be above 0"):
        from_frame(tmp_path, frame.assign(propensity=35), reward="accepted", propensity="propensity")


def test_a_feature_that_gives_the_action_away_is_pointed_out(tmp_path):
    frame = make_offers(600)
    assert from_frame(tmp_path, frame).about["notes"] == []
    assert (
        "'browsing' gives the action away"
        in from_frame(tmp_path, frame.assign(browsing=frame.offer + frame.browsing)).about["notes"][0]
    )


def test_the_public_data_sets_load_as_published(real_data):
    def load(name, **changes):
        spec = load_spec(OfferSpec, ROOT / "data" / name).model_copy(update=changes)
        return prepare(spec, real_data / name, SplitSettings(), 0)

    coupons = load("coupons")
    assert (len(coupons), len(set(coupons.person)), len(coupons.about["actions"])) == (12_684, 567, 5)
    assert coupons.rows.groupby("person").split.nunique().max() == 1
    assert "'Item Purchased' gives the action away" in load("shopping", drop=["Customer ID"]).about["notes"][-1]
