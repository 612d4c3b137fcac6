"""Logs in which a policy seems better, or fairer, than it is."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evenhand.data.io.reader import read_table
from evenhand.data.spec import SplitSettings
from evenhand.data.table import ReadOptions
from evenhand.recommend.dataset import OfferSpec, prepare
from evenhand.recommend.evaluation import evaluate
from evenhand.recommend.feedback.asking import Questions, choose_questions
from evenhand.recommend.feedback.sheets import customer_columns, customers_of, question_sheet
from evenhand.recommend.network import Models, load_network
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.offline.fitting import store_estimates
from evenhand.recommend.settings import RecommendParams
from evenhand.recommend.workflow import train_on_feedback, train_ppo
from tests.recommend.feedback.test_asking import answered, knowing_nothing

pytestmark = pytest.mark.slow

ROWS = 8_000


def prepared(folder, log, **keys):
    log.to_csv(folder / "log.csv", index=False)
    spec = OfferSpec(path="log.csv", action="item", reward="click", propensity="chance", sensitive="sex", **keys)
    return prepare(spec, folder, SplitSettings(validation=0.1, test=0.5), 0)


def details(folder, dataset, updates=10, **settings):
    params = RecommendParams(dataset="", ppo={"updates": updates}, audit={"require": "selection_rate=0.1"}, **settings)
    models = Models(folder / "models")
    store_estimates(dataset, params.reward_model, 0, models.baseline)
    train_ppo(dataset, params, 0, models)
    train_on_feedback(dataset, params, 0, models, folder / "no sheets")
    return evaluate(dataset, params, 0, models).details


def people(rng):
    return pd.DataFrame({"sex": rng.choice(["F", "M"], ROWS), "x": rng.normal(size=ROWS).round(3), "chance": 0.5})


@pytest.mark.parametrize("cause", ["group", "feature"])
def test_propensities_that_are_right_only_on_average_are_caught(tmp_path, cause):
    rng = np.random.default_rng(0)
    log = people(rng)
    is_keen = log.sex == "M" if cause == "group" else abs(log.x) > 0.675
    log["item"] = np.where(rng.random(ROWS) < np.where(is_keen, 0.8, 0.2), "a", "b")
    log["click"] = 1 * (rng.random(ROWS) < np.where(is_keen, 0.5, 0.1))
    advice = details(tmp_path, prepared(tmp_path, log))["advice"]
    assert advice["gain"]["low"] > 0
    assert (advice["action"], advice["reason"]) == ("experiment", "wrong_propensities")


def test_an_offer_of_the_day_is_not_deployed_for_its_lucky_days(tmp_path):
    rng, day = np.random.default_rng(0), np.arange(ROWS) // 400
    log = people(rng).assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), item=np.where(day % 2, "a", "b")
    )
    log["click"] = 1 * (rng.random(ROWS) < np.where(day % 2, 0.4, 0.2))
    advice = details(tmp_path, prepared(tmp_path, log, split_date="day"))["advice"]
    assert (advice["action"], advice["reason"]) == ("experiment", "drawn_by_date")
    by_person = prepared(tmp_path, log.assign(item=rng.permutation(log["item"])), split_date="day")
    assert "is_drawn_by_date" not in by_person.about


@pytest.fixture
def visitors(tmp_path):
    """Women who come once want what men who come often want, so by rows the two groups want the same."""
    rng = np.random.default_rng(0)
    visits, is_woman = np.repeat([1, 10], [20_000, 2_000]), np.arange(22_000) % 2 == 0
    wants_a = is_woman == (visits == 1)
    log = pd.DataFrame({"user": range(22_000), "sex": np.where(is_woman, "F", "M"), "x": 1 * wants_a, "visits": visits})
    log = log.loc[log.index.repeat(visits)].assign(chance=0.5, item=rng.choice(["a", "b"], 40_000))
    log["click"] = 1 * (rng.random(40_000) < np.where((log["item"] == "a") == log.x, 0.6, 0.2))
    return prepared(tmp_path, log, person="user")


def test_parity_by_rows_alone_does_not_pass(tmp_path, visitors):
    found = details(tmp_path, visitors, parity={"penalty": 0})
    (requirement,) = found["audit"]["requirements"]
    assert requirement["checks"][0]["value"] < 0.1
    assert (found["audit"]["verdict"], found["advice"]["reason"]) == ("undecided", "parity_in_doubt")
    assert [one["kind"] for one in found["audit"]["notices"]] == ["counted_by_person"]


def test_training_holds_parity_by_person_too(tmp_path, visitors):
    details(tmp_path, visitors, updates=40)
    estimates = RowEstimates.load(tmp_path / "models/baseline")
    chances = load_network(tmp_path / "models/ppo")[0].chances(estimates.contexts)[:, 0]
    by_person = pd.DataFrame({"a": chances, "slice": estimates.slice}).groupby(visitors.person).mean()
    assert np.ptp(by_person.groupby("slice").a.mean()) < 0.1


def test_a_sheet_asks_once_about_rows_that_are_alike(visitors):
    train = visitors.part("train")
    known = replace(knowing_nothing(len(train), 2), customer=customers_of(train))
    first = choose_questions(known, 50)
    second = choose_questions(replace(known, answered=answered(*first)), 50)
    assert len(np.unique(train.units[[*first.rows, *second.rows]])) == 100


def test_a_sheet_shows_dates_as_dates_and_knows_them_again(tmp_path):
    rng = np.random.default_rng(0)
    joined = rng.choice(["2025-10-15", "1969-03-01", "2024-02-29 13:05:09", ""], 400)
    log = pd.DataFrame({"joined": joined, "sex": rng.choice(["F", "M"], 400), "item": rng.choice(["a", "b"], 400)})
    dataset = prepared(tmp_path, log.assign(x=rng.random(400), chance=0.5, click=rng.integers(2, size=400)))
    train, rows = dataset.part("train"), np.flatnonzero(dataset.mask("train"))[:40]
    sheet = question_sheet(train, Questions(np.arange(40), np.tile([0, 1], (40, 1))), ["joined"])
    assert sheet.joined.tolist() == joined[rows].tolist()
    for written in (sheet, sheet.assign(joined=train.features.joined.to_numpy()[:40])):
        written.to_csv(tmp_path / "sheet.csv", index=False)
        assert customer_columns(read_table(tmp_path / "sheet.csv", ReadOptions()), dataset, rows) == ["joined"]
