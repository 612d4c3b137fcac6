"""What a scenario says of its planners: whether each kept its limit, and what it gained over the best fixed rule."""

import re
from collections.abc import Mapping
from pathlib import Path

from evenhand.core.results import Verdict
from evenhand.simulate.base import Agent, Environment
from evenhand.simulate.planner import BestFixed, Limited, Planner
from evenhand.simulate.results import Comparison, Final, KeptLimit

FIXED = "best_fixed"


def with_fixed_rivals(agents: Mapping[str, Agent], environment: Environment) -> tuple[dict[str, Agent], dict[str, str]]:
    """The trained agents, with a best fixed rule added for each limit that lacks one, and each planner's."""
    everyone, rivals = dict(agents), {}
    for label, planner in agents.items():
        if not isinstance(planner, Planner):
            continue
        limit = planner.stored.limit
        fitting = [
            name for name, one in everyone.items() if isinstance(one, BestFixed) and one.limit(environment) == limit
        ]
        name = fitting[0] if fitting else FIXED
        if not fitting:
            while name in everyone:
                name += f" for {label}"
            everyone[name] = planner.fixed_rival()
        rivals[label] = name
    return everyone, rivals


def judge_limits(result: Comparison, agents: Mapping[str, Agent], environment: Environment) -> None:
    """Adds to each limited agent's results."""
    for label, agent in agents.items():
        own = result["agents"][label]
        if isinstance(agent, Limited):
            gap, max_gap = agent.limit(environment)
            own["limit"] = KeptLimit(gap=gap, max_gap=max_gap, verdict=_verdict(own["metrics"][gap], max_gap))
        if isinstance(agent, BestFixed):
            own["rule"] = agent.describe(environment)
        if isinstance(agent, Planner):
            own["in_new_setting"] = agent.is_in_new_setting(environment)


def _verdict(gap: Final, max_gap: float) -> Verdict:
    low, high = gap["low"], gap["high"]
    if isinstance(high, float) and high <= max_gap:
        return "pass"
    return "fail" if isinstance(low, float) and low > max_gap else "undecided"


def store_planners(agents: Mapping[str, Agent], folder: Path) -> None:
    """Each under its label, as far as that suits a file's name."""
    taken: set[str] = set()
    for label, agent in agents.items():
        if isinstance(agent, Planner):
            name = re.sub(r"[^\w.-]+", "_", label).strip("._")[:80] or "ppo"
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            agent.stored.save(folder / f"{name}.json")
