"""Nobody is offered what they have: in training, in the figures and when a policy is served."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from evenhand import InputError, load_policy
from evenhand.data.columns.sets import known_in_cell
from evenhand.data.io.reader import read_table
from evenhand.data.spec import SplitSettings
from evenhand.recommend.dataset import OfferSpec, already_had, had_in_the_end, logged_actions, prepare
from evenhand.recommend.evaluation import evaluate
from evenhand.recommend.history import History
from evenhand.recommend.holdings import Takings, item_numbers
from evenhand.recommend.network import Models, load_network
from evenhand.recommend.offers import NO_OFFER, ItemGroups, as_served, draw
from evenhand.recommend.offline.baselines import lp_optimum
from evenhand.recommend.offline.fitting import fit_estimates, store_estimates
from evenhand.recommend.offline.value import Valuer
from evenhand.recommend.parity import parity_differences
from evenhand.recommend.ppo import PolicyObjective, learn
from evenhand.recommend.settings import ParitySettings, RecommendParams, RewardModelSettings
from evenhand.recommend.workflow import train_on_feedback, train_ppo
from evenhand.report.section import section_of
from evenhand.report.tracks.recommend.sentences import findings
from evenhand.report.wording import interval
from tests.helpers import evenhand

ITEMS = np.array(["card", "fund", "loan", "plan", "safe"])
KEYS = {"path": "log.csv", "action": "item", "reward": "took", "propensity": "chance", "sensitive": "sex"}


def visits(people=300, each=4, takes_again=False, offers_again=True, owners=0.0):
    """A log in order of time. `had` lists what the person had before the row. `owners` of women begin with a card."""
    rng = np.random.default_rng(0)
    sex, taste = rng.choice(["F", "M"], people), rng.normal(size=people).round(2)
    has, everyone, days = np.zeros((people, 5), dtype=bool), np.arange(people), []
    has[:, 0] = (sex == "F") & (rng.random(people) < owners)
    for day in range(each):
        liking = 1 / (1 + np.exp(1 - np.outer(taste, [0, 1, -1, 0, 0]) - [2, 0, 0, 0, -1])) * (takes_again | ~has)
        logging = (offers_again | ~has) / (offers_again | ~has).sum(axis=1, keepdims=True)
        item = draw(logging, 1, rng)[:, 0]
        took = rng.random(people) < liking[everyone, item]
        columns = {"who": [f"p{one}" for one in everyone], "sex": sex, "taste": taste, "day": f"2024-03-{day + 13}"}
        columns |= {"item": ITEMS[item], "took": took * 1, "chance": logging[everyone, item]}
        columns |= {"had": ["|".join(ITEMS[own]) for own in has], **dict(zip(ITEMS, liking.T, strict=True))}
        days.append(pd.DataFrame(columns))
        has[everyone, item] |= took
    return pd.concat(days, ignore_index=True)


def marks(listed):
    return np.array([np.isin(ITEMS, cell.split("|")) for cell in listed])


def prepared(folder, log, **keys):
    keys = KEYS | {"person": "who", "features": "taste"} | keys
    folder.mkdir(parents=True, exist_ok=True)
    log.to_csv(folder / "log.csv", index=False)
    (folder / "dataset.yaml").write_text(yaml.safe_dump(keys))
    return prepare(OfferSpec(**keys), folder, SplitSettings(), 0)


@pytest.mark.parametrize(
    ("is_shuffled", "keys"),
    [(False, {}), (True, {"order": "day"}), (True, {"features": ["taste", "day"]}), (True, {"has": "had"})],
)
def test_a_row_knows_what_was_taken_before_it_and_nothing_else(tmp_path, is_shuffled, keys):
    log = visits().sample(frac=1, random_state=0) if is_shuffled else visits()
    assert (already_had(prepared(tmp_path, log, **keys)) == marks(log.had)).all()


@given(st.integers(0, 2**32 - 1))
def test_no_outcome_reaches_its_own_list_or_an_earlier_one(seed):
    rng = np.random.default_rng(seed)
    person, visit = rng.integers(3, size=8).repeat(3), np.arange(8).repeat(3)
    position = rng.permuted(np.tile(np.arange(3), (8, 1)), axis=1).ravel()
    taken = Takings(person, rng.integers(4, size=24), rng.random(24) < 0.5, 4)
    earlier = (person[:, None] == person) & (visit[:, None] > visit) & taken.took
    assert (taken.before(taken.visits(position)) == earlier @ np.eye(4, dtype=bool)[taken.item]).all()


def test_groceries_are_offered_again_unless_the_user_says_otherwise(tmp_path):
    groceries = prepared(tmp_path, visits(takes_again=True))
    assert "holdings" not in groceries.about
    assert already_had(groceries) is None
    assert "people take items again" in groceries.about["notes"][-1]
    assert already_had(prepared(tmp_path, visits(takes_again=True), repeats=False)).any()
    assert "holdings" not in prepared(tmp_path, visits(), repeats=True).about


@pytest.mark.parametrize("column", ["item", "took"])
def test_a_file_sorted_by_item_or_outcome_is_not_taken_for_a_history(tmp_path, column):
    dataset = prepared(tmp_path, visits().sort_values(["who", column]))
    assert already_had(dataset) is None
    assert dataset.about["notices"][-1]["kind"] == "order_of_rows_unknown"


@pytest.mark.parametrize(
    ("had", "message"),
    [
        (lambda log: log.had + "|" + log["item"].where(log.took == 1, ""), "what the person had before that row"),
        (lambda log: log.sex, "no cell of 'had' names an item"),
    ],
)
def test_a_column_that_tells_the_outcome_or_no_item_is_refused(tmp_path, had, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, visits().assign(had=had), has="had")


@given(st.integers(0, 2**32 - 1), st.integers(1, 5), st.sampled_from(["sample", "argmax"]), st.sampled_from([1, 300]))
def test_chances_are_those_among_the_items_that_are_left(seed, size, serve, spread):
    rng = np.random.default_rng(seed)
    scores, has = rng.normal(0, spread, (10, 6)), rng.random((10, 6)) < rng.random((10, 1))
    chances = as_served(scores, serve, size, has)
    assert not chances[has].any()
    for own, row, left, offers in zip(chances, scores, ~has, draw(chances, size, rng), strict=True):
        assert own[left] == pytest.approx(as_served(row[None, left], serve, size)[0] if left.sum() > size else 1)
        made, blank = np.split(offers, [min(left.sum(), size)])
        assert set(made) <= set(np.flatnonzero(left))
        assert (len(set(made)), set(blank) - {NO_OFFER}) == (len(made), set())


@pytest.mark.parametrize("keys", [{}, {"propensity": None}])
def test_the_value_of_lists_that_run_short_is_the_true_one(tmp_path, keys):
    log = visits(3_000, 5, offers_again=False)
    dataset = prepared(tmp_path, log, **keys)
    estimates = fit_estimates(dataset, RewardModelSettings(), 0)[0]
    logged = estimates.propensities[np.arange(len(log)), logged_actions(dataset)]
    assert abs(logged - log.chance).mean() < 0.02
    chances = as_served(estimates.rewards, "argmax", 4, estimates.has)
    assert (chances.sum(axis=1) < 4).mean() > 0.1
    value = Valuer(dataset, estimates, alpha=0.001).value(chances)
    assert value["low"] < (chances * log[ITEMS]).sum(axis=1).mean() / 4 < value["high"] < value["low"] + 0.05


@pytest.mark.slow
def test_training_holds_parity_on_what_is_served(tmp_path):
    dataset = prepared(tmp_path, visits(3_000, 1, owners=0.5), has="had")
    train = fit_estimates(dataset, RewardModelSettings(), 0)[0].take(dataset.mask("train"))
    groups = ItemGroups.single(5, 2)
    learned = learn(train, PolicyObjective(train.rewards, 60, 0.015, 0.02, ParitySettings(), item_groups=groups), 0)
    chances = learned.network.chances(train.contexts, has=train.has)
    greedy = as_served(train.rewards, "argmax", 2, train.has)
    assert max(parity_differences(chances, train.slice)) < 0.1 < 0.4 < max(parity_differences(greedy, train.slice))
    observed = torch.tensor(np.hstack([train.contexts, train.has]))
    np.testing.assert_allclose(
        learned.agent.policy.get_distribution(observed).distribution.probs.detach(), chances / 2, atol=1e-4
    )


def test_the_ceiling_comes_as_near_to_parity_as_it_can():
    group = np.arange(100) % 2
    has = np.column_stack([group == 0, (group == 1) & (np.arange(100) < 50)])
    chances = lp_optimum(np.tile([1.0, 0], (100, 1)), group, np.arange(2), ParitySettings(), has=has)
    assert not chances[has].any()
    assert parity_differences(chances, group) == pytest.approx([0.5, 0.5])


def trained(root, log, settings=None, **keys):
    dataset, models = prepared(root / "data/shop", log, **keys), Models(root / "models/recommend")
    usual = {"dataset": "shop", "list_size": 2, "ppo": {"updates": 6}, "audit": {"require": "selection_rate=0.2"}}
    params = RecommendParams(**usual | (settings or {}))
    models.baseline.mkdir(parents=True)
    store_estimates(dataset, params.reward_model, 0, models.baseline)
    train_ppo(dataset, params, 0, models)
    train_on_feedback(dataset, params, 0, models, root / "none")
    return dataset, models, evaluate(dataset, params, 0, models)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    root, log = tmp_path_factory.mktemp("shop"), visits(1_000, 5)
    return root, log, *trained(root, log, true_rewards={str(item): str(item) for item in ITEMS})


@pytest.mark.slow
def test_the_policy_that_is_valued_and_audited_is_the_one_that_is_served(shop):
    _, log, dataset, models, results = shop
    rows = log[dataset.mask("test")]
    chances = load_policy(models.folder("feedback")).chances(rows, has="had")
    assert not chances.to_numpy()[marks(rows.had)].any()
    found = results.details["policies"][-1]
    assert found["true_value"] == pytest.approx((chances * rows[ITEMS]).sum(axis=1).mean() / 2)
    assert np.array(found["offers"]["rates"]) == pytest.approx(chances.groupby(rows.sex).mean().to_numpy())


@pytest.mark.slow
def test_serving_looks_people_up_in_the_projects_log_and_logs_true_chances(shop, tmp_path, capsys):
    _, log, _, models, _ = shop
    taken = log[log.took == 1].groupby("who")["item"].agg(set)
    rich = taken.map(len).idxmax()
    some = taken.index[taken.map(len) == 1][0]
    new = pd.DataFrame({"who": [*taken.index, "stranger", *[some] * 4_000], "taste": 0.5})
    new.to_csv(tmp_path / "new.csv", index=False)
    command = ("recommend", "--model", models.folder("feedback"), "--csv", tmp_path / "new.csv", "--out")
    assert evenhand(*command, tmp_path / "o.csv") == 0
    assert "too few items are left" in capsys.readouterr().err
    offers = pd.read_csv(tmp_path / "o.csv")
    assert not any(item in taken.get(who, ()) for who, item in zip(offers.who, offers.recommendation, strict=True))
    assert offers.recommendation_chance[offers.who == rich].fillna(0).tolist() == [1, 0]
    drawn = offers[offers.who == some].groupby("recommendation").recommendation_chance
    assert (drawn.size() / drawn.size().sum()).tolist() == pytest.approx(drawn.first().tolist(), abs=0.02)


@pytest.mark.slow
def test_a_stored_policy_holds_no_history_and_elsewhere_asks_for_one(shop, tmp_path):
    _, log, _, models, _ = shop
    folder = shutil.copytree(models.folder("feedback"), tmp_path / "policy")
    _, manifest = load_network(folder)
    assert not set(log.who) & set(json.dumps(manifest).split('"'))
    assert json.loads(zipfile.ZipFile(models.root / "ppo.zip").read("data"))["_last_obs"] is None
    policy, rows = load_policy(folder), pd.DataFrame({"who": ["p1", "p2", None], "taste": 0.0})
    with pytest.raises(InputError, match="Give the log as `history`"):
        policy.recommend(rows)
    bought = pd.DataFrame({"who": ["p1", "p1", "p2", None], "item": ["Card", "fund", "gone", "card"]})
    assert (policy.chances(rows, history=bought) == 0).to_numpy().tolist() == marks(["card|fund", "", ""]).tolist()
    declined = policy.chances(rows, history=bought.assign(took=[0, 1, 0, 0]))
    assert (declined == 0).to_numpy().tolist() == marks(["fund", "", ""]).tolist()
    assert declined.equals(policy.chances(rows.assign(own=[["fund"], [], None]), has="own"))
    with pytest.warns(UserWarning, match="leaves nothing out"):
        policy.chances(rows, history=bought.assign(item="gone"))
    with pytest.warns(UserWarning, match="taken for new people"):
        assert policy.chances(rows[["taste"]]).to_numpy().all()


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"has": "had"}, {"has": "had", "person": []}])
def test_a_pass_must_hold_for_the_next_offers_too(tmp_path, keys):
    """Nobody had a card when they came, but most women left with it, and the policy likes it best."""
    log = visits(3_000, 1)
    log.loc[log.sex == "F", ["item", "took", "chance"]] = "card", 1, 1.0
    log.loc[:9, "had"] = "safe"
    *_, results = trained(tmp_path, log, **keys)
    audit = results.details["audit"]
    assert audit["verdict"] == "undecided"
    assert "with_all_they_took" in json.dumps(audit)


@pytest.mark.slow
def test_a_pass_without_a_person_says_what_it_assumes(tmp_path):
    *_, results = trained(
        tmp_path, visits(3_000, 2), {"audit": {"require": "selection_rate=0.4"}}, has="had", person=[]
    )
    assert "set `person`" in " ".join(section_of(results).brief().caveats)


@pytest.mark.parametrize("person", ["who", []])
def test_in_the_end_people_have_what_is_listed_and_what_they_took(tmp_path, person):
    log = visits(owners=0.5).sample(frac=1, random_state=0)
    after = log.had + "|" + log["item"].where(log.took == 1, "")
    if person:
        after = log.who.map(after[log.day == log.day.max()].set_axis(log.who[log.day == log.day.max()]))
    assert (had_in_the_end(prepared(tmp_path, log, has="had", person=person)) == marks(after)).all()


@pytest.mark.slow
def test_the_gap_of_the_next_offers_is_the_served_one_and_is_told(tmp_path):
    log = visits(1_500, 3).sample(frac=0.8, random_state=0).sort_index()
    dataset, models, results = trained(tmp_path, log, {"audit": {"require": "selection_rate=0.4"}})
    assert results.details["audit"]["verdict"] == "pass"
    people = log[dataset.mask("test")].drop_duplicates("who")
    served = load_policy(models.folder("feedback")).chances(people).groupby(people.sex).mean()
    gap = next(one for one in results.details["policies"] if one["policy"] == "feedback")["next_gap"]
    assert gap["value"] == pytest.approx(served.diff().abs().max().max(), abs=1e-4)
    section = section_of(results)
    told = f"now have, the widest gap is {interval(gap)}."
    (found,) = results.details["next_offers"].values()
    assert found["value"] == pytest.approx(gap["value"], abs=1e-4)
    assert f"now have, it is {interval(found)} for " in section.brief().finding
    assert told in " ".join(findings(section))


def test_the_date_that_orders_the_rows_is_no_feature_unless_it_is_asked_for(tmp_path):
    log = visits().drop(columns=[*ITEMS, "had"]).sample(frac=1, random_state=0)
    dataset = prepared(tmp_path, log, features=None)
    assert list(dataset.features) == ["taste"]
    assert (already_had(dataset) == marks(visits().had[log.index])).all()
    assert "day" in prepared(tmp_path, log, features=None, keep=["day"]).features


def history_of(folder, log, rows, **keys):
    columns = prepared(folder, log, **keys).about["holdings"]["log"]
    return History.of(as_read(folder, rows), columns, ITEMS)


def as_read(folder, rows):
    rows.to_csv(folder / "rows.csv", index=False)
    return read_table(folder / "rows.csv")


@pytest.mark.parametrize("keys", [{}, {"positive": "1"}])
def test_a_history_on_another_scale_is_refused(tmp_path, keys):
    log = visits()
    with pytest.raises(InputError, match="'took' has '5', but in training it had only '0', '1'"):
        history_of(tmp_path, log, log.assign(took=log.took * 4 + 1), **keys)
    for same in (log.took * 1.0, log.took.map({0: "no", 1: "Yes"}), log.took.where(log.took == 1)):
        assert history_of(tmp_path, log, log.assign(took=same), **keys).taken.sum() == log.took.sum()


def test_an_amount_may_have_new_values(tmp_path):
    log = visits().assign(took=lambda log: log.took * (log.taste + 10))
    assert history_of(tmp_path, log, log.assign(took=log.took * 3)).taken.sum() == (log.took > 0).sum()


@pytest.mark.parametrize("prefix", ["P", "", "p-"])
def test_people_who_are_spelled_another_way_are_refused_and_strangers_noted(tmp_path, prefix):
    history = history_of(tmp_path, visits(), visits())

    def notes(*people):
        table = as_read(tmp_path, pd.DataFrame({"who": people, "taste": 0}))
        history.of_rows(table, ["who"])
        return " ".join(table.notes)

    with pytest.raises(InputError, match=f"'{prefix}0' is 'p0' there"):
        notes(*(f"{prefix}{one}" for one in range(20)))
    assert f"these rows have '{prefix}7', and the history has 'p7'" in notes(f"{prefix}7")
    assert "these rows have 'new0', and the history has 'p0'" in notes(*(f"new{one}" for one in range(20)))
    assert not notes("new0")


@pytest.mark.slow
def test_the_brief_names_categories_and_says_who_is_not_counted(tmp_path):
    log = visits(1_500, 1).assign(kind=lambda log: log["item"].map(dict(zip(ITEMS, "aabbc", strict=True))))
    log = log.assign(
        took=(log["item"] == "card") * 1, had=np.where((log.index % 10 == 0) & (log["item"] != "card"), "card", "")
    )
    settings = {"list_size": 1, "serve": "argmax", "parity": {"by": "category", "tolerance": 1.0}}
    *_, results = trained(tmp_path, log, settings, has="had", items={"category": "kind"})
    finding = section_of(results).brief().finding
    assert "100% of people are offered the same, 'card', not counting those who have it." in finding
    assert "Also undecided: 2 more categories." in finding


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("Salt, fine", [0]),
        ("salt, fine|7", [0, 1]),
        ("007; gone", [1, -1]),
        ("10,0", [2, 3]),
        ("7 10", [1, 2]),
        ("[ 7 10]", [1, 2]),
        ("['Salt, fine' '10']", [0, 2]),
        ("10.0", [2]),
        ("[]", []),
        ("", []),
    ],
)
def test_a_cell_lists_items_by_identifier_or_name(cell, items):
    assert known_in_cell(cell, item_numbers(["s", "007", "10", "0"], ["Salt, fine", "Tea", "Oil", "Rye"])) == items


@pytest.mark.slow
def test_init_takes_the_column_and_points_it_out_if_it_is_not_named(tmp_path, capsys):
    visits().drop(columns=[*ITEMS, "day"]).to_csv(tmp_path / "log.csv", index=False)
    options = (
        "--csv",
        tmp_path / "log.csv",
        *["--track", "recommend", "--action", "item", "--label", "took", "--sensitive", "sex"],
    )
    options += ("--propensity", "chance", "--person", "who")
    assert evenhand("init", tmp_path / "a", *options) == 0
    assert "'had' lists items" in capsys.readouterr().out
    assert evenhand("init", tmp_path / "b", *options, "--has", "had") == 0
    assert yaml.safe_load((tmp_path / "b/data/log/dataset.yaml").read_text())["has"] == "had"
