"""Planning in environments that Evenhand has never seen, against their known best rules."""

import json
import re
import shutil

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.report.migrate import load_results
from evenhand.report.section import section_of
from evenhand.report.tracks.simulate.sentences import broken_limits, planner_sentences
from evenhand.simulate.planning.linear import LinearPlan, Scales
from evenhand.simulate.planning.spaces import Features, actions_in
from evenhand.simulate.planning.trials import MoreCommonRandomNumbers
from tests.helpers import ROOT, evenhand, simulated
from tests.simulate.planning import environments

FIXED = {"name": "best_fixed", "runs": 16}
PLANNER = {"name": "ppo", "runs": 64, "updates": 20}


def named(kind, **keys):
    return {"name": f"{environments.__name__}.{kind}", **keys}


def mean(agent, metric="reward"):
    return agent["metrics"][metric]["mean"]


def said(results):
    result = {"agents": results, "utility": "reward"}
    return " ".join([*broken_limits(result), *planner_sentences(result)])


@pytest.mark.parametrize("action", environments.ACTIONS)
def test_the_best_action_is_found_in_every_kind_of_space(action):
    found = simulated(named("Target", action=action), FIXED, runs=2)["best_fixed"]
    assert mean(found) == pytest.approx(0, abs=1e-3)
    assert "limit" not in found


@pytest.mark.parametrize(("shown", "pay"), [("discrete", 1), ("far", 1e-9), ("tiny", 1e12), ("grid", 1), ("nested", 1)])
def test_reacting_to_the_observation_beats_every_constant_action(shown, pay):
    found = simulated(named("Guess", shown=shown, pay=pay), FIXED)["best_fixed"]
    assert mean(found) == pytest.approx(10 * pay, rel=0.01)
    assert ("can't read view.in.1" in found["rule"]) == (shown == "nested")


def test_a_gain_that_is_small_beside_the_worst_rules_is_not_given_up_for_a_simpler_rule():
    assert mean(simulated(named("Following"), FIXED)["best_fixed"]) > -0.01


def test_the_hidden_state_is_not_used():
    results = simulated(named("Guess", shown="hidden"), PLANNER | {"updates": 5}, runs=2_000)
    assert [mean(one) for one in results.values()] == pytest.approx([5, 5], abs=0.2)


def test_the_planner_learns_what_no_weighted_sum_can():
    results = simulated(named("Guess", shown="parity", pay=1e-8), PLANNER | {"updates": 30}, runs=1_000)
    assert mean(results["best_fixed"]) == pytest.approx(7.5e-8, rel=0.03)
    assert mean(results["ppo"]) > 9.5e-8
    assert re.search(r"Its rule is a neural network .* beats the best fixed rule: .* is 2\.\d+e−08", said(results))


def test_a_run_that_has_ended_earns_no_more_and_keeps_its_state():
    results = simulated(named("Greed"), PLANNER)
    assert mean(results["best_fixed"]) == pytest.approx(6, abs=0.1)
    assert mean(results["ppo"]) == 8
    # In two steps, stopping with a chance of 3/4 is best. It earns 25/8, and a run lasts 5/4 steps.
    early = simulated(named("Greed"), FIXED | {"runs": 256}, steps=2, runs=4_000)["best_fixed"]
    assert (mean(early), mean(early, "age")) == (pytest.approx(25 / 8, abs=0.05), pytest.approx(5 / 4, abs=0.1))


def test_many_applicants_share_one_rule():
    found = simulated(named("Applicants"), FIXED, runs=2_000)["best_fixed"]
    assert mean(found) == pytest.approx(3 / np.sqrt(2 * np.pi), rel=0.02)
    assert found["rule"].endswith("likewise for all 40 parts of the action")


@pytest.mark.parametrize("agent", [FIXED, PLANNER | {"updates": 3}])
def test_a_binding_limit_is_kept_at_the_least_cost(agent):
    results = simulated(named("Budget"), agent | {"max_gap": 0.2})
    found = results[agent["name"]]
    assert (found["limit"]["verdict"], mean(found)) == ("pass", pytest.approx(4 * 0.8, rel=0.005))
    assert 0.19 < mean(found, "share_gap") <= 0.2
    assert found["limit"]["price"]["unlimited_reward"] == pytest.approx(4, rel=0.005)
    assert not re.search("no success|level", said(results))


@pytest.mark.parametrize(
    ("environment", "flaw"),
    [
        # The second group can't get more, so only the first can get less.
        (named("Budget", most=2, ceiling=[1, 0.6]), "levels down"),
        # The second group is spared a burden by the best rule, and the limit only adds one.
        (named("Burdens", most=2, worth=[1, -0.1]), "levels down"),
        (named("Budget", most=2, worth=[1, -0.9]), "gives up over half of the gain"),
        (named("Budget", most=2, worth=[1, -0.9], fee=-100), "gives up over half of the gain"),
        (named("Budget", most=2, worth=[1, -0.9], fee=100), "gives up over half of the gain"),
    ],
)
def test_a_hollow_pass_is_no_success(environment, flaw):
    results = simulated(environment, FIXED | {"max_gap": 0.1})
    assert mean(results["best_fixed"], "share_gap") <= 0.1
    assert results["best_fixed"]["limit"]["verdict"] == "undecided"
    assert said(results).startswith(f"best fixed stayed within its limit, but that is no success: it {flaw}.")


def test_raising_a_figure_of_unknown_direction_is_said():
    results = simulated(named("Budget", most=2, worth=[1, -0.1]), FIXED | {"max_gap": 0.1})
    assert results["best_fixed"]["limit"]["verdict"] == "pass"
    assert "only raises groups' share, which is levelling down if less is better" in said(results)


def test_it_says_when_no_rule_keeps_the_limit():
    results = simulated(named("Greed"), FIXED | {"gap": "age", "max_gap": 0.5})
    assert said(results).startswith("best fixed did not keep its limit: it found no rule that does.")
    assert mean(results["best_fixed"], "age") == 1


@pytest.mark.parametrize(
    ("environment", "keys", "message"),
    [
        (named("Budget"), {}, "share_gap has no usual limit. Give the agent `max_gap`"),
        (named("Guess"), {"max_gap": 1}, "does not say which metric is its gap"),
        (named("Budget"), {"gap": "lead", "max_gap": 1}, "lead can be negative"),
        (named("Budget"), {"gap": "share", "max_gap": 1}, "one figure for each run"),
        (named("Applicants", count=1_000_000), {}, "too large to plan with: it has 1,000,000 numbers"),
    ],
)
def test_what_cant_be_planned_is_refused_before_training(environment, keys, message):
    with pytest.raises(InputError, match=message):
        simulated(environment, {"name": "ppo", "updates": 10_000, **keys})


def test_an_action_with_too_many_options_is_refused():
    with pytest.raises(InputError, match="too large to plan: it has 5,000"):
        actions_in(spaces.MultiDiscrete([50] * 100), 1.0)


def test_an_entry_that_the_state_lacks_is_named():
    with pytest.raises(InputError, match=r"has 'x', so the state must hold it, as numbers of shape \(runs, 3\)"):
        Features(spaces.Dict({"x": spaces.Box(0, 1, (3,))}))({"x": np.zeros((2, 4))}, 2)


@pytest.mark.parametrize(
    ("draw", "arguments", "expected"),
    [
        ("normal", (np.full(3_000, 5), 2), (5, 2)),
        ("uniform", ([1, 1], 13, (3_000, 2)), (7, 12**0.5)),
        ("integers", (2, None, 3_000), (0.5, 0.5)),
    ],
)
def test_twinned_runs_share_the_usual_draws_and_keep_their_distribution(draw, arguments, expected):
    first, second = np.split(getattr(MoreCommonRandomNumbers(0, 1_500, 2), draw)(*arguments), 2)
    assert (first == second).all()
    assert (first.mean(), first.std()) == pytest.approx(expected, rel=0.08)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_formula_in_the_rules_words_gives_its_actions(seed):
    rng = np.random.default_rng(seed)
    scales = Scales(centre=rng.normal(0, 20, 2).tolist(), spread=rng.uniform(0.5, 5, 2).tolist(), unit=1.0)
    plan = LinearPlan(environments.Applicants(count=2), scales)
    choice = np.append(-1, rng.standard_normal(plan.size - 1))
    merit = rng.normal(scales["centre"], scales["spread"], (500, 2))
    formulas = re.findall(r"to 1 where (.*?) > 0", plan.describe(choice).replace("−", "-").replace("×", "*"))
    in_words = np.column_stack([eval(one, {"merit": merit.T}) > 0 for one in formulas])
    assert (in_words == plan.act(np.tile(choice, (500, 1)), {"merit": merit}, rng)).mean() > 0.99


@pytest.mark.slow
def test_a_subclass_with_other_spaces_gets_the_general_plan():
    agent = FIXED | {"runs": 64}
    environment = named("Referring", shift=0)
    results = simulated(environment, "max_profit", agent | {"gap": "recall_gap", "max_gap": 2}, steps=10, runs=4_000)
    assert mean(results["best_fixed"], "profit") > 0.85 * mean(results["max_profit"], "profit")
    assert "weighted sums" in results["best_fixed"]["rule"]


@pytest.mark.slow
@pytest.mark.parametrize("environment", ["preferences", "preferences_table"])
def test_recommenders_are_planned_too(environment):
    results = simulated(environment, "random", PLANNER | {"runs": 16, "updates": 2, "max_gap": 0.1}, steps=10)
    assert mean(results["ppo"], "harm_gap") < 0.1
    assert results["ppo"]["difference"]["reward"]["low"] > 0
    assert "prices of" in results["best_fixed"]["rule"]


@pytest.mark.slow
def test_the_example_is_planned_stored_and_played_again(tmp_path, capsys):
    shutil.copy(ROOT / "examples/simulate/mentoring.py", tmp_path)

    def run(out, agent, environment="mentoring.Mentoring", metrics=("mentoring.skill_gap",)):
        scenario = {"environment": environment, "agent": agent, "metrics": metrics, "steps": 30, "runs": 1_000}
        (tmp_path / "c.json").write_text(json.dumps(scenario))
        return evenhand("simulate", "--config", tmp_path / "c.json", "--out", tmp_path / out)

    assert run("first", {"name": "ppo", "max_gap": 0.08, "runs": 32, "updates": 3}) == 0
    brief = section_of(load_results(tmp_path / "first/results.json")).brief()
    assert re.search(r"ppo gives reward .* It kept its limit of 0\.08\. Its rule is ", brief.finding)
    stored = {"name": "ppo", "weights": "first/planners/ppo.json"}
    assert run("again", stored) == 0
    first, again = (json.loads((tmp_path / name / "summary.json").read_text())["agents"] for name in ("first", "again"))
    del first["ppo"]["stored_as"]
    assert again == first

    capsys.readouterr()
    for other in ("lending", named("Guess")):
        assert run("again", stored, other) == 2
        assert "is a planner for mentoring.Mentoring, not for" in " ".join(capsys.readouterr().err.split())
    assert run("again", stored, metrics=()) == 2
    assert "List it under the scenario's `metrics`" in " ".join(capsys.readouterr().err.split())


def test_a_stored_planner_plays_as_it_did_and_only_where_it_fits(tmp_path):
    """The sample must never be made again. It learned the parity, which earns 10."""
    path = ROOT / "tests/stored/planner_format2/ppo.json"
    stored, parity = {"name": "ppo", "weights": str(path)}, named("Guess", shown="parity")
    assert mean(simulated(parity, stored)["ppo"]) == 10
    with pytest.raises(InputError, match=r"not for tests\.simulate\.planning\.environments\.OtherGuess"):
        simulated(named("OtherGuess", shown="parity"), stored)
    with pytest.raises(InputError, match="other observation or action spaces"):
        simulated(named("Guess", shown="grid"), stored)
    with pytest.raises(InputError, match="is a planner for attention, not for tests"):
        simulated(parity, stored | {"weights": str(ROOT / "tests/stored/planner_format1/ppo.json")})
    damaged = json.loads(path.read_text())
    damaged["scales"]["spread"][0] = 0
    (tmp_path / "ppo.json").write_text(json.dumps(damaged))
    with pytest.raises(InputError, match="is damaged"):
        simulated(parity, stored | {"weights": str(tmp_path / "ppo.json")})
