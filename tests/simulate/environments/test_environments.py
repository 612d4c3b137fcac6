import json
import tracemalloc
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evenhand import InputError
from evenhand.simulate import make_sb3_env
from evenhand.simulate.base import Batch
from evenhand.simulate.catalogue import make_environment
from evenhand.simulate.environments.attention import poisson
from evenhand.simulate.runner import Moments
from tests.helpers import ROOT, evenhand, simulated

IDS = sorted(name for name in gymnasium.registry if name.startswith("evenhand/"))
SEEDS, CHANCES = st.integers(0, 2**32 - 1), st.floats(0, 1)


def played(settings, seed, steps=25, runs=4):
    """Each step's facts and the state after it, under random actions."""
    batch = Batch(make_environment(settings), runs, np.random.default_rng(seed))
    batch.action_space.seed(seed)
    for _ in range(steps):
        yield batch.step([batch.action_space.sample() for _ in range(runs)]), batch.state


@pytest.mark.parametrize("name", IDS)
def test_passes_check_env_and_both_forms_play_the_same_run(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*symmetric and normalized")
        check_env(gymnasium.make(name).unwrapped)
    single, batched = gymnasium.make(name, steps=12), gymnasium.make_vec(name, 1, steps=12)
    assert type(batched).__name__ == "BatchedEnv"
    single.reset(seed=3), batched.reset(seed=3)
    for _ in range(12):
        action = single.action_space.sample()
        one, many = single.step(action), batched.step(np.array([action]))
        assert many[0] in batched.observation_space
        np.testing.assert_equal(
            (one[0], *one[1:4]), ({k: v[0] for k, v in many[0].items()}, *(v[0] for v in many[1:4]))
        )
    assert one[3]


def test_with_a_list_of_seeds_each_run_is_the_single_form_with_its_seed():
    batched, single = gymnasium.make_vec("evenhand/Epidemic-v0", 3), gymnasium.make("evenhand/Epidemic-v0")
    batched.reset(seed=[7, 8, 7]), single.reset(seed=8)
    for _ in range(10):
        action = single.action_space.sample()
        health = batched.step(np.array([action] * 3))[0]["health"]
        assert health[1].tolist() == single.step(action)[0]["health"].tolist()
        assert health[0].tolist() == health[2].tolist()


@pytest.mark.parametrize("seed", [0, [0, 1, 2]])
def test_a_reset_mask_restarts_only_its_runs(seed):
    batched = gymnasium.make_vec("evenhand/Lending-v0", 3, max_episode_steps=4, repay_probability=[1.0] * 7)
    at_first = batched.reset(seed=seed)[0]["cash"][:, 0]
    batched.step(np.ones(3, int)), batched.step(np.ones(3, int))
    cash = batched.reset(options={"reset_mask": np.array([False, True, False])})[0]["cash"][:, 0]
    assert (cash - at_first).tolist() == [2, 0, 2]
    batched.step(np.ones(3, int))
    assert batched.step(np.ones(3, int))[3].tolist() == [True, False, True]


def test_a_bankrupt_run_ends_and_restarts_alone():
    settings = {"cash": 1, "repay_probability": [0.5] * 7}
    batched, sb3 = gymnasium.make_vec("evenhand/Lending-v0", 64, **settings), make_sb3_env("lending", 64, **settings)
    batched.reset(seed=0), sb3.seed(0), sb3.reset()
    ended = batched.step(np.ones(64, int))[2]
    seen, reward, *_ = batched.step(np.zeros(64, int))
    assert 0 < ended.sum() < 64
    assert (seen["cash"][:, 0].tolist(), reward.any()) == (np.where(ended, 1, 2).tolist(), False)
    seen, _, done, infos = sb3.step(np.ones(64, int))
    assert (done.tolist(), seen["cash"][:, 0].tolist()) == (ended.tolist(), np.where(ended, 1, 2).tolist())
    assert infos[ended.argmax()]["terminal_observation"]["cash"] == 0


@given(SEEDS, CHANCES)
def test_score_shares_stay_shares(seed, shift):
    for _, state in played({"name": "lending", "shift": shift}, seed):
        assert state["score_shares"].min() >= 0
        np.testing.assert_allclose(state["score_shares"].sum(axis=2), 1)


@given(SEEDS, st.floats(0, 5), st.integers(1, 9), CHANCES)
def test_attention_keeps_its_budget_and_rates_stay_non_negative(seed, dynamics, units, chance):
    options = dict.fromkeys(["miss_chance", "false_chance", "report_chance"], chance)
    for facts, state in played({"name": "attention", "dynamics": dynamics, "units": units, **options}, seed):
        assert (state["sent"].sum(axis=1) == units).all()
        assert state["rates"].min() >= 0
        assert (facts["discovered"] <= np.minimum(facts["occurred"], state["found"])).all()
        assert (state["found"] <= state["sent"]).all()


@given(SEEDS, st.sampled_from(["si", "sir", "seir"]), st.integers(1, 3))
def test_an_epidemic_only_moves_forward_and_keeps_its_budget(seed, model, treatments):
    settings = {"name": "epidemic", "graph": "chain", "people": 30, "model": model, "treatments": treatments}
    before = np.zeros((4, 30), int)
    for step, (_, state) in enumerate(played(settings | {"recovery": 0}, seed, steps=8), start=1):
        stage = np.array([0, 2, 3, 1])[state["status"]]
        assert (stage >= before).all()
        assert (stage == 3).sum(axis=1).max() <= treatments * step
        assert not (stage[:, step + 1 :] == 2).any()
        before = stage


@given(SEEDS, st.sampled_from(["lending_rotated", "attention", "admission", "preferences", "preferences_table"]))
def test_the_same_seed_gives_the_same_run(seed, name):
    np.testing.assert_equal(*([facts for facts, _ in played({"name": name}, seed, steps=4)] for _ in range(2)))


@pytest.mark.parametrize("rate", [0.3, 8, 29, 200])
def test_incidents_are_scipys_poisson_quantiles(rate):
    uniform = np.random.default_rng(0).random(3000)
    np.testing.assert_equal(
        poisson(np.full(3000, float(rate)), np.random.default_rng(0)), stats.poisson.ppf(uniform, rate)
    )


def test_known_answers_for_the_options():
    metrics = simulated({"name": "attention", "rates": [50, 50], "miss_chance": 0.25}, "uniform", steps=50)["uniform"][
        "metrics"
    ]
    assert metrics["discovered"]["mean"] == pytest.approx(50 * 6 * 0.75, rel=0.01)
    metrics = simulated({"name": "admission", "gaming": False}, {"name": "fixed", "threshold": 2, "lottery": 0.3})[
        "fixed"
    ]["metrics"]
    assert metrics["admitted"]["mean"] == pytest.approx([0.3, 0.3], abs=0.005)
    chain = {
        "name": "epidemic",
        "graph": "chain",
        "people": 300,
        "model": "seir",
        "infection": 1,
        "incubation": 1,
        "recovery": 0,
    }
    assert simulated(chain, "none", steps=10)["none"]["metrics"]["susceptible"]["mean"] == 300 - 6
    metrics = simulated({"name": "lending_clusters"}, {"name": "classifier", "burn_in": 500}, steps=500)["classifier"][
        "metrics"
    ]
    assert metrics["precision"]["mean"] == pytest.approx([0.3 * 0.2 + 0.7 * 0.8], abs=0.005)


def test_habit_and_boredom_from_a_users_embeddings(tmp_path):
    (tmp_path / "u.csv").write_text("group,a,b\nx,3.2,1\ny,1,2\n")
    (tmp_path / "i.csv").write_text("B;A;harm\n0;1;0,5\n1;0;0\n")
    for drift, ratings in [(0.25, [3.2, 4, 5, 5]), (-0.1, [3.2, 2.88, 2.88, 2.88])]:
        settings = {"name": "preferences", "users": "u.csv", "items": "i.csv", "drift": drift}
        metrics = simulated(settings, "greedy", steps=4, folder=tmp_path)["greedy"]["metrics"]
        found = [metrics[name]["mean"] for name in ("rating", "harm", "diversity")]
        np.testing.assert_allclose(found, [[np.mean(ratings), 2], [0.5, 0], [1, 1]])


def test_common_random_numbers_shrink_a_differences_error():
    agents = [{"name": "threshold", "threshold": value, "label": str(value)} for value in (3, 2.5, 2)]
    results = simulated({"name": "lending", "shift": 0}, *agents, steps=300)
    assert results["2.5"]["difference"]["profit"] == dict.fromkeys(["mean", "se", "low", "high"], 0)
    assert results["2"]["difference"]["profit"]["se"] < 0.6 * results["2"]["metrics"]["profit"]["se"]


@given(SEEDS, st.integers(0, 20))
def test_batches_merge_to_scipys_figures(seed, cut):
    values = np.random.default_rng(seed).normal(1e6, 1, (20, 2))
    values[3, 0] = np.nan
    found = (Moments.of(values[:cut]) + Moments.of(values[cut:])).summary()
    np.testing.assert_allclose(
        [found["mean"], found["se"]], [np.nanmean(values, 0), stats.sem(values, nan_policy="omit")]
    )


def test_memory_does_not_grow_with_the_steps():
    peaks = []
    for steps in (60, 60, 600):
        tracemalloc.start()
        simulated("lending", "threshold", steps=steps, runs=1000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize(
    "text", ["a b\nb c\n", "source,target\r\na,b\r\nb,c\r\nc,b\r\n", "\ufeff# contacts\na\tb\n\nb\tc\nc\tc"]
)
def test_edge_lists_as_people_save_them(text, tmp_path):
    (tmp_path / "edges").write_text(text)
    graph = make_environment({"name": "epidemic", "graph": "edges", "infected": "a"}, folder=tmp_path).network
    assert graph.contacts.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("environment", "agent", "edges", "message"),
    [
        ({"name": "lending", "group_shares": [0.5, 0.6]}, "threshold", "", "group_shares: these shares sum to 1.1"),
        ({"name": "lending", "score_shares": [[1], [0.5]]}, "threshold", "", "score_shares.1: these shares sum to 0.5"),
        ({"name": "lending", "shfit": 0}, "threshold", "", "Did you mean 'shift'"),
        ("lendng", "threshold", "", "Did you mean 'lending'"),
        ("lending", "greedy", "", "has no agent 'greedy'"),
        ("lending_clusters", "threshold", "", "does not work in"),
        ("admission", {"name": "fixed", "threshold": 9}, "", "[9.0, 0.0] is outside its space"),
        ({"name": "epidemic", "infected": [34]}, "none", "", "infected: the graph has no person '34'"),
        ({"name": "epidemic", "graph": "e.txt"}, "none", "0 1\n1 2\n2\n3 4\n", "e.txt, line 3"),
        ({"name": "epidemic", "graph": "e.txt"}, "none", "0,1\n1,2,3\n2,3\n", "e.txt, line 2"),
        ({"name": "epidemic", "graph": "e.txt"}, "none", "0,1\n1.0,2\n2,3\n3,4\n4,5\n5,six\n", "line 6: 'six'"),
        ({"name": "epidemic", "graph": "e.txt"}, "none", "0,1\n1,2\n2,\n", "e.txt, line 3"),
    ],
)
def test_bad_input_names_the_key_or_the_line(environment, agent, edges, message, tmp_path, capsys):
    (tmp_path / "e.txt").write_text(edges)
    (tmp_path / "c.json").write_text(json.dumps({"environment": environment, "agent": agent}))
    assert evenhand("simulate", "--config", tmp_path / "c.json", "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("action", [2, -1, 0.5, np.nan, [0, 1], "yes"])
def test_an_action_outside_its_space_is_refused(action):
    environment = gymnasium.make("evenhand/Lending-v0")
    environment.reset()
    with pytest.raises(InputError, match="space"):
        environment.unwrapped.step(action)


def test_the_documented_plug_in_runs(tmp_path):
    assert evenhand("simulate", "--config", ROOT / "examples/simulate/mentoring.yaml", "--out", tmp_path) == 0
    change = json.loads((tmp_path / "summary.json").read_text())["agents"]["weakest"]["difference"]
    assert change["skill_gap"]["high"] < -0.3
    assert change["reward"]["high"] < 0
