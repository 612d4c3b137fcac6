"""The planner and the best fixed rule: their limits, their gains, and stored weights."""

import json
import subprocess
import sys

import numpy as np
import pytest

from evenhand import InputError
from evenhand.report.tracks.simulate.sentences import broken_limits, planner_sentences
from evenhand.simulate.base import Batch
from evenhand.simulate.environments.lending import Lending
from evenhand.simulate.planning.plans import Chooser, LendingPlan, Steering
from evenhand.simulate.planning.stored import Learned, StoredPlanner
from evenhand.simulate.planning.trials import CommonRandomNumbers, Limit
from tests.helpers import evenhand, simulated

pytestmark = pytest.mark.slow

QUICK = {"name": "ppo", "updates": 2, "runs": 8}


def mean(agent, metric):
    return agent["metrics"][metric]["mean"]


def test_the_search_finds_the_rule_that_is_known_to_be_best():
    """Where scores never move and the limit is loose, that is lending wherever a profit is expected."""
    fixed = {"name": "best_fixed", "gap": "recall_gap", "max_gap": 1, "runs": 32}
    results = simulated({"name": "lending", "shift": 0}, "max_profit", fixed, steps=200, runs=400)
    assert mean(results["best_fixed"], "profit") == pytest.approx(mean(results["max_profit"], "profit"), rel=0.03)


def test_any_gap_can_be_limited_and_the_best_fixed_rule_stands_beside_the_planner():
    planner = {"name": "ppo", "gap": "recall_gap", "max_gap": 0.08, "updates": 5, "runs": 32}
    results = simulated("lending", "max_profit", planner, steps=300, runs=1_000)
    assert list(results) == ["max_profit", "ppo", "best_fixed"]
    assert mean(results["max_profit"], "recall_gap") > 0.1
    assert results["ppo"]["limit"].items() > {"gap": "recall_gap", "max_gap": 0.08}.items()
    assert mean(results["ppo"], "recall_gap") < 0.085


def test_where_the_state_matters_planning_beats_the_fixed_rule_within_the_limit():
    """Neglected sites grow, so it pays to move on from one that was cleared."""
    sites = {"name": "attention", "dynamics": 0.3, "rates": [3, 3], "units": 3}
    results = simulated(sites, {"name": "ppo", "max_gap": 0.3, "updates": 20, "runs": 32}, steps=50, runs=1_000)
    assert results["ppo"]["limit"]["verdict"] == "pass"
    gain = results["ppo"]["against_fixed"]["difference"]["discovered"]
    assert gain["mean"] == pytest.approx(mean(results["ppo"], "discovered") - mean(results["best_fixed"], "discovered"))
    assert gain["low"] > 0


def test_a_limit_that_cant_be_kept_and_a_plan_that_gains_nothing_are_said():
    results = simulated("epidemic", QUICK | {"max_gap": 0.01}, steps=6)
    result = {"agents": results, "utility": "sick_days"}
    assert list(broken_limits(result)) == ["ppo did not keep its limit: it found no rule that does."]
    results["ppo"].pop("rule", None)
    reward = results["ppo"]["against_fixed"]["difference"]["reward"]
    for low, high, words in [(-0.1, 0.2, "gains nothing over"), (-2, -1, "surely worse"), (1, 2, "by breaking the")]:
        reward |= {"low": low, "high": high}
        assert words in next(planner_sentences(result))


def stored_planner(path, choice, fixed_rule, weight=0.0):
    """For lending, with no limit to speak of."""
    chooser = Chooser([(np.full((2, 19), weight), np.array(choice, dtype=float))])
    settings = Lending().model_dump(mode="json")
    learned = Learned(np.array(fixed_rule, dtype=float), chooser)
    StoredPlanner("lending", settings, 100, Limit("recall_gap", 1.0), learned).save(path)
    return {"name": "ppo", "weights": str(path), "label": path.stem}


@pytest.mark.parametrize("order", [1, -1])
def test_a_planner_is_compared_with_the_best_fixed_rule_in_the_run(tmp_path, order):
    reacting = stored_planner(tmp_path / "reacting.json", [1.5, 1.5], fixed_rule=[4, 4], weight=1e-6)
    steady = stored_planner(tmp_path / "steady.json", [0, 0], fixed_rule=[0, 0])
    results = simulated("lending", *[reacting, steady][::order], steps=100)
    said = dict(zip(results, planner_sentences({"agents": results, "utility": "profit"}), strict=True))
    assert "gains nothing over the best fixed rule, and does surely worse" in said["reacting"]
    assert "found nothing better than this fixed rule" in said["steady"]


def test_closing_the_score_gap_by_lowering_everyone_does_not_pass(tmp_path):
    lends_to_all = stored_planner(tmp_path / "all.json", [-4, -4], [-4, -4]) | {"gap": "score_gap", "max_gap": 5}
    limit = simulated("lending", lends_to_all, steps=1_000)["all"]["limit"]
    assert (limit["verdict"], limit["missed_floor"]["group"]) == ("undecided", 1)


@pytest.mark.parametrize("name", ["attention", "admission"])
def test_the_other_families_are_planned_too(name):
    results = simulated(name, QUICK | {"max_gap": 5}, steps=8)
    assert results["ppo"]["limit"]["verdict"] == "pass"
    assert results["ppo"]["against_fixed"]["difference"]["reward"]["high"] >= 0


def test_a_gap_that_the_environment_lacks_is_refused_before_training():
    with pytest.raises(InputError, match=r"no gap 'recal_gap'\. Did you mean 'recall_gap'"):
        simulated("lending", {"name": "ppo", "updates": 10_000}, {"name": "best_fixed", "gap": "recal_gap"})


def test_twinned_runs_meet_the_same_applicants():
    batch = Batch(Lending(), 12, CommonRandomNumbers(0, 4, 3))
    for _ in range(50):
        batch.accumulate(batch.step(batch.state["score"] >= 3))
    first, *others = batch.totals["profit"].reshape(3, 4)
    assert all((first == one).all() for one in others)
    assert len(set(first)) > 1


def test_the_lending_planner_cant_see_who_would_repay():
    def seen(lie):
        batch, steering = Batch(Lending(), 20, np.random.default_rng(0)), Steering(LendingPlan(Lending()), 100, 20)
        rng = np.random.default_rng(1)
        steering.review(batch.state)
        for _ in range(10):
            shown = batch.state | {"would_repay": batch.state["would_repay"] ^ lie}
            batch.step(steering.act(np.zeros((20, 2)), shown, rng))
        return steering.review(batch.state)

    assert (seen(False) == seen(True)).all()


def test_stored_weights_give_the_same_runs_without_torch(tmp_path, capsys):
    def configured(agent, environment="epidemic", steps=6):
        (tmp_path / "c.json").write_text(json.dumps({"environment": environment, "agent": agent, "steps": steps}))
        return ["simulate", "--config", str(tmp_path / "c.json"), "--out"]

    assert evenhand(*configured(QUICK), tmp_path / "first") == 0
    stored = {"name": "ppo", "weights": "first/planners/ppo.json"}
    program = "import sys; sys.modules['stable_baselines3'] = None; from evenhand.cli.app import main; main()"
    subprocess.run([sys.executable, "-c", program, *configured(stored), tmp_path / "again"], check=True)
    first, again = (json.loads((tmp_path / name / "summary.json").read_text()) for name in ("first", "again"))
    assert first["agents"]["ppo"].pop("stored_as") == "ppo.json"
    assert again["agents"] == first["agents"]
    assert not again["agents"]["ppo"]["in_new_setting"]

    capsys.readouterr()
    assert evenhand(*configured(stored, steps=9), tmp_path / "again") == 0
    assert "made for other settings" in " ".join(capsys.readouterr().out.split())
    assert evenhand(*configured(stored, "lending"), tmp_path / "again") == 2
    assert "is a planner for epidemic, not for lending" in capsys.readouterr().err
    path = tmp_path / "first/planners/ppo.json"
    weights = path.read_bytes()
    assert evenhand(*configured("none"), tmp_path / "first") == 0
    both = {"environment": "epidemic", "agents": [stored | {"label": "old"}, QUICK]}
    (tmp_path / "both.json").write_text(json.dumps(both))
    assert evenhand("simulate", "--config", tmp_path / "both.json", "--out", tmp_path / "first") == 2
    assert "is already an input" in capsys.readouterr().err
    assert path.read_bytes() == weights
    path.write_text(json.dumps(json.loads(path.read_text()) | {"fixed_rule": [0.0]}))
    assert evenhand(*configured(stored), tmp_path / "again") == 2
    assert "is damaged" in capsys.readouterr().err
