"""Catalogues: reading them, and what rare items learn from the others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.linear_model import Ridge

from benchmarks.logs import simulated_log
from evenhand import InputError
from evenhand.data.io.export import write_csv
from evenhand.data.spec import SplitSettings
from evenhand.recommend import dataset as offers
from evenhand.recommend.dataset import OfferSpec, item_traits, logged_actions, prepare
from evenhand.recommend.feedback.answers import read_answers
from evenhand.recommend.feedback.asking import Questions
from evenhand.recommend.feedback.sheets import question_sheet, shown_features
from evenhand.recommend.offers import ItemGroups, favourites
from evenhand.recommend.offline.fitting import fit_estimates
from evenhand.recommend.offline.reward_model import CrossFitter, LinearRewards, Penalties
from evenhand.recommend.parity import parity_differences
from evenhand.recommend.settings import RewardModelSettings

CATALOGUE = pd.DataFrame(
    {
        "sku": [13, 12, 11, 10, 99],
        "title": ["Mug", "Lamp", "lamp", "12", "Unsold"],
        "kind": ["Kitchen", "Light", "Light", "Kitchen", "Light"],
        "price": [4, 30, 25, 9, 1],
    }
)
KEYS = {"path": "items.csv", "name": "title", "category": "kind"}


def prepared(folder, items=KEYS, catalogue=CATALOGUE, change=lambda log: log):
    rng = np.random.default_rng(0)
    columns = {"sex": ["F", "M"], "sku": range(10, 14), "click": [0, 1], "debt": range(500), "town": list("ABC")}
    change(pd.DataFrame({name: rng.choice(values, 300) for name, values in columns.items()})).to_csv(
        folder / "log.csv", index=False
    )
    catalogue.to_csv(folder / "items.csv", index=False)
    return prepare(
        OfferSpec(path="log.csv", action="sku", reward="click", sensitive="sex", items=items),
        folder,
        SplitSettings(),
        0,
    )


def test_a_table_of_items_and_the_logs_own_columns_say_the_same(tmp_path):
    apart = prepared(tmp_path)
    assert apart.about["items"]["names"] == ["12 (10)", "Lamp (11)", "Lamp (12)", "Mug"]
    assert apart.about["items"]["categories"] == ["Kitchen", "Light", "Light", "Kitchen"]
    assert "1 item" in " ".join(apart.about["notes"])
    assert list(apart.about["files"]) == ["log.csv", "items.csv"]
    keys = {"name": "title", "category": "kind", "features": "price"}
    joined = prepared(tmp_path, keys, change=lambda log: log.merge(CATALOGUE, how="left"))
    assert joined.about["items"] == apart.about["items"]
    assert list(joined.features) == ["debt", "town"]


@pytest.mark.parametrize(
    ("catalogue", "message"),
    [
        (CATALOGUE[1:], "lacks 1 item of the log: '13'"),
        (pd.concat([CATALOGUE, CATALOGUE[:1].assign(price=5)]), "line 7: the item '13' has another 'price'"),
        (CATALOGUE.rename(columns={"sku": "code"}), "Set `items.id`"),
    ],
)
def test_a_catalogues_faults_are_named(tmp_path, catalogue, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, catalogue=catalogue)


def test_too_many_rows_for_the_items_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(offers, "MAX_CELLS", 1_000)
    with pytest.raises(InputError, match="with 4 items the recommender takes 250 rows, not 300"):
        prepared(tmp_path)


def test_a_sheet_shows_names_and_the_chosen_columns_and_is_read_by_name_or_identifier(tmp_path):
    dataset = prepared(tmp_path)
    train = dataset.part("train")
    sheet = question_sheet(train, Questions(np.arange(10), np.tile([0, 3], (10, 1))), shown_features(["Town"], train))
    assert list(sheet) == ["row", "option_a", "option_b", "choice", "rater", "town", "check"]
    assert {*sheet.option_a, *sheet.option_b} == {"12 (10)", "Mug"}
    for answered in (sheet.assign(choice="mug"), sheet.replace({"Mug": "13", "12 (10)": "10"}).assign(choice="13")):
        write_csv(tmp_path / "kim.csv", answered)
        comparisons = read_answers([tmp_path / "kim.csv"], dataset).pairs
        assert (comparisons.actions.tolist(), comparisons.outcome.tolist()) == ([[0, 3]] * 10, [0] * 10)
    with pytest.raises(InputError, match="raters must not see"):
        shown_features(["sex"], train)


def test_the_reward_model_is_ridge_regression_on_the_whole_design():
    dataset = simulated_log("good logger", 600, 0, 0.4, seed=0, items=7).dataset
    contexts, action, traits = dataset.features.to_numpy(), logged_actions(dataset), item_traits(dataset.about)
    reward, rows = dataset.outcomes.reward.to_numpy(), np.arange(600)
    model = LinearRewards(CrossFitter(rows >= 0, rows, 0), contexts, action, reward, traits)
    model.penalties = penalties = Penalties(2, 3, 50, 7, 110)

    def design(item):
        centred = contexts - contexts.mean(axis=0)
        parts = [centred]
        for levels in (traits[item], np.eye(7)[item]):
            parts += [levels, (levels[:, :, None] * centred[:, None]).reshape(600, -1)]
        return np.hstack([part / np.sqrt(penalty) for part, penalty in zip(parts, penalties, strict=True)])

    ridge = Ridge(1).fit(design(action), reward)
    wanted = np.column_stack([ridge.predict(design(np.full(600, item))) for item in range(7)])
    np.testing.assert_allclose(model.predict(model.fit(rows), rows), wanted, atol=1e-6)


@pytest.mark.slow
def test_among_a_thousand_items_the_rare_ones_share_strength():
    log = simulated_log("real gain", 8_000, 1_000, 0.1, seed=0, items=1_000)
    rows = np.flatnonzero(log.dataset.mask("test"))

    def gain(dataset):
        estimates = fit_estimates(dataset, RewardModelSettings(), 0)[0].take(rows)
        assert estimates.supported.mean() > 0.99
        return log.gain(favourites(estimates.rewards, 10), rows)

    assert gain(log.dataset) > 0.05 + gain(replace(log.dataset, about={**log.dataset.about, "items": {}}))


def test_a_word_among_an_items_numbers_is_pointed_out(tmp_path):
    notes = prepared(tmp_path, catalogue=CATALOGUE.assign(price=[4, 30, "#REF!", 9, 1])).about["notes"]
    assert "items.csv: item features that are read as categories: 'price'." in notes


SHELVED = [["Drama"], ["Action", "Drama"], ["Comedy", "Drama"], ["Action"]]


@pytest.mark.parametrize(
    "kinds",
    [
        ["Action", "Drama|Comedy", "Action|Drama", "Drama"],
        ["Action", "Drama; Comedy", "action; Drama;", "Drama"],
        ["Action", "Drama, Comedy", "Action, Drama", "Drama"],
        ["Action", "Comedy/Drama", "Action/Drama", "Drama"],
        ['["Action"]', "['Drama', 'Comedy']", "['Action' 'Drama']", "{Drama}"],
    ],
)
def test_an_item_is_in_each_category_that_its_cell_lists(tmp_path, kinds):
    about = prepared(tmp_path, catalogue=CATALOGUE[:4].assign(kind=kinds)).about
    assert [[name.title() for name in own] for own in about["items"]["categories"]] == SHELVED
    assert "'kind' lists several values for an item" in " ".join(about["notes"])


@pytest.mark.parametrize("file", ["items.parquet", "items.jsonl", None])
def test_lists_of_parquet_and_json_are_categories_and_features(tmp_path, file):
    listed = CATALOGUE[:4].assign(kind=SHELVED[::-1], tags=[["old"], [], ["old", "long"], None])
    if file:
        listed.to_parquet(tmp_path / "items.parquet")
        listed.to_json(tmp_path / "items.jsonl", orient="records", lines=True)
        about = prepared(tmp_path, KEYS | {"path": file}).about
    else:
        prepared(tmp_path)
        pd.read_csv(tmp_path / "log.csv").merge(listed).to_parquet(tmp_path / "log.parquet")
        items = {"name": "title", "category": "kind", "features": ["price", "tags"]}
        spec = OfferSpec(path="log.parquet", action="sku", reward="click", sensitive="sex", items=items)
        about = prepare(spec, tmp_path, SplitSettings(), 0).about
    assert about["items"]["categories"] == SHELVED
    price = listed.price[::-1].to_numpy()
    # Action, Comedy, Drama, long and old.
    marks = [[0, 0, 1, 0, 0], [1, 0, 1, 1, 1], [0, 1, 1, 0, 0], [1, 0, 0, 0, 1]]
    assert pdist(item_traits(about)) == pytest.approx(pdist(np.column_stack([marks, price / price.std()])), abs=1e-4)


@pytest.mark.parametrize(
    ("kinds", "separator", "last", "is_doubted"),
    [
        (["Food, Drink & Tobacco", "Toys", "Audio/Video", "Toys"], None, "Food, Drink & Tobacco", False),
        (["Food, Drink & Tobacco|Toys", "Toys", "Toys", "Toys"], None, ["Food, Drink & Tobacco", "Toys"], False),
        (["Home/Kitchen", "Home/Garden", "Toys", "Toys"], None, "Home/Kitchen", True),
        (["Home/Kitchen", "Home/Garden", "Toys", "Toys"], "/", ["Home", "Kitchen"], False),
        (["Home|Kitchen", "Home|Garden", "Toys", "Toys"], "", "Home|Kitchen", False),
        (["", "Home|Garden", "Toys", "Toys"], None, ["(missing)"], False),
    ],
)
def test_a_name_with_a_comma_or_a_slash_stays_whole(tmp_path, kinds, separator, last, is_doubted):
    about = prepared(tmp_path, KEYS | {"separator": separator}, CATALOGUE[:4].assign(kind=kinds)).about
    assert about["items"]["categories"][-1] == last
    assert ("items.separator" in " ".join(about["notes"])) == is_doubted


def test_a_gap_in_one_genre_shows_although_each_combination_has_half_of_it(tmp_path):
    kinds = ["Action|Drama", "Comedy|Drama", "Action", "Comedy"]
    groups = ItemGroups.of(prepared(tmp_path, catalogue=CATALOGUE[:4].assign(kind=kinds)).about, "category", 1)
    gaps = parity_differences(groups.exposure(np.array([[0, 0, 0.5, 0.5], [0.5, 0.5, 0, 0]])), np.arange(2))
    assert dict(zip(groups.names, gaps, strict=True)) == {"Action": 0, "Comedy": 0, "Drama": 1}
    assert groups.by_item(np.array([[1, 10, 100]])).tolist() == [[10, 1, 110, 101]]
