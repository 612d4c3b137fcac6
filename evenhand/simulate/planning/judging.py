"""What a scenario says of its planners: whether each kept its limit, and what it gained over the best fixed rule."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from evenhand.core.results import Verdict
from evenhand.simulate.base import Agent, training_rng
from evenhand.simulate.planner import BestFixed, Limited, Planner
from evenhand.simulate.planning.plans import plan_for
from evenhand.simulate.results import AgainstFixed, AgentResult, Comparison, Final, KeptLimit, MissedFloor
from evenhand.simulate.runner import Experiment, compare_pairs

FIXED = "best_fixed"


def compare_and_judge(experiment: Experiment, runs: int) -> Comparison:
    """With each planner's own fixed rule added to the trained agents."""
    environment = experiment.environment
    agents, own_rules = _with_fixed_rules(experiment.agents)
    fixed = [label for label, agent in agents.items() if isinstance(agent, BestFixed)]
    pairs = [(planner, rule) for planner in own_rules for rule in fixed]
    comparison, differences = compare_pairs(replace(experiment, agents=agents), runs, pairs)
    results = comparison["agents"]

    for label, agent in agents.items():
        if isinstance(agent, Limited):
            results[label]["limit"] = _judged_limit(agent, results[label], experiment)
        if isinstance(agent, BestFixed):
            results[label]["rule"] = plan_for(environment).describe(agent.choice)
        if isinstance(agent, Planner):
            own_rule = own_rules[label]
            results[label]["in_new_setting"] = is_new = agent.is_in_new_setting(environment)
            if own_rule not in experiment.agents:
                results[own_rule]["in_new_setting"] = is_new
            if agent.stored.chooser.is_fixed:
                results[label]["rule"] = plan_for(environment).describe(agent.stored.fixed_rule)

    for planner, own_rule in own_rules.items():
        # Another fixed rule in the run may keep this planner's limit and earn more than its own does.
        limit = results[planner]["limit"]
        within = [rule for rule in fixed if _mean(results[rule]["metrics"][limit["gap"]]) <= limit["max_gap"]]
        if not results[planner]["in_new_setting"] or not within:
            within.append(own_rule)
        leads = {rule: _mean(differences[planner, rule]["reward"]) for rule in within}
        rival = min(leads, key=leads.__getitem__)
        results[planner]["against_fixed"] = AgainstFixed(agent=rival, difference=differences[planner, rival])
    return comparison


def _mean(found: Final) -> float:
    return found["mean"] if isinstance(found["mean"], float) else np.inf


def _with_fixed_rules(agents: Mapping[str, Agent]) -> tuple[dict[str, Agent], dict[str, str]]:
    """And the label of each planner's own. A rule that is there already is not added again."""
    everyone, own_rules = dict(agents), {}
    for label, planner in agents.items():
        if not isinstance(planner, Planner):
            continue
        rule = planner.fixed_rival()
        same = [
            name
            for name, one in everyone.items()
            if isinstance(one, BestFixed) and np.array_equal(one.choice, rule.choice)
        ]
        name = same[0] if same else FIXED
        if not same:
            while name in everyone:
                name += f" for {label}"
            everyone[name] = rule
        own_rules[label] = name
    return everyone, own_rules


def _judged_limit(agent: Limited, result: AgentResult, experiment: Experiment) -> KeptLimit:
    gap, max_gap = agent.limit(experiment.environment)
    judged = KeptLimit(gap=gap, max_gap=max_gap, verdict=_verdict(result["metrics"][gap], max_gap))
    if floor := plan_for(experiment.environment).floor(gap, experiment.steps, training_rng(experiment.seed)):
        lowest = np.array(result["metrics"][floor.metric]["low"], dtype=float)[floor.group]
        if not lowest >= floor.level:
            judged["missed_floor"] = MissedFloor(metric=floor.metric, group=floor.group, level=floor.level)
            judged["verdict"] = "fail" if judged["verdict"] == "fail" else "undecided"
    return judged


def _verdict(gap: Final, max_gap: float) -> Verdict:
    low, high = gap["low"], gap["high"]
    if isinstance(high, float) and high <= max_gap:
        return "pass"
    return "fail" if isinstance(low, float) and low > max_gap else "undecided"
