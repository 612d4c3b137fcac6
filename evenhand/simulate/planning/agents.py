"""Agents that maximise a run's reward under a limit on its final gap: the best fixed rule, and PPO's planner."""

from functools import partial
from pathlib import Path
from typing import ClassVar, Self

from pydantic import Field, PrivateAttr, model_validator

from evenhand.core import plugins
from evenhand.core.config import Text
from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.simulate.base import Agent, Environment, Policy, Rng, all_metrics, training_rng
from evenhand.simulate.planning.linear import LinearPlan, plan_for
from evenhand.simulate.planning.plans import Chooser
from evenhand.simulate.planning.price import price_of
from evenhand.simulate.planning.probing import check_figures, fitted_plan
from evenhand.simulate.planning.search import Found, search_fixed_rules
from evenhand.simulate.planning.stored import Learned, StoredPlanner, kind_of
from evenhand.simulate.planning.trials import Limit, PlanningProblem
from evenhand.simulate.results import Price


class Limited(Agent):
    """`max_gap` bounds the mean over runs of `gap`, which is any of the scenario's gaps. `runs` sets the effort.

    Where neither they nor the environment name a gap, there is no limit.
    """

    sees_state: ClassVar = True
    gap: Text | None = None
    max_gap: float | None = Field(None, gt=0)
    runs: int = Field(256, ge=8, le=4_096)

    _extra_metrics: tuple[str, ...] = PrivateAttr(())
    _steps: int = PrivateAttr()
    _learned: Learned = PrivateAttr()
    _unlimited: Learned | None = PrivateAttr(None)

    @property
    def learned(self) -> Learned:
        return self._learned

    def knowing(self, extra_metrics: tuple[str, ...]) -> Self:
        """A copy that can limit one of the scenario's plug-in metrics too."""
        agent = self.model_copy()
        agent._extra_metrics = extra_metrics
        return agent

    def limit(self, environment: Environment) -> Limit | None:
        return self._limit(environment, self.gap, self.max_gap)

    def _limit(self, environment: Environment, named: str | None, max_gap: float | None) -> Limit | None:
        plan, metrics = plan_for(environment), list(all_metrics(environment, self._extra_metrics))
        gaps = [name for name in metrics if name.endswith("_gap") or name == environment.gap]
        gap = (plugins.short_name(named) if named in self._extra_metrics else named) or environment.gap
        if gap is None and max_gap is None:
            return None
        if gap is None and len(gaps) != 1:
            known = f"Give `gap`, such as {listing(gaps)}." if gaps else "Give `gap`, and list it under `metrics`."
            raise InputError(f"max_gap: this environment does not say which metric is its gap. {known}")
        gap = gap or gaps[0]
        allowed = metrics if isinstance(plan, LinearPlan) else [*gaps, *map(plugins.short_name, self._extra_metrics)]
        if gap not in allowed:
            hint = did_you_mean(gap, gaps) if gaps else "List it under the scenario's `metrics`."
            raise InputError(f"gap: this environment has no gap {gap!r}. {hint}")
        if (max_gap := max_gap or plan.default_limits.get(gap)) is None:
            raise InputError(
                f"{gap} has no usual limit. Give the agent `max_gap`: the most that the mean of {gap} may be at the "
                "end of a run."
            )
        return Limit(gap, max_gap, self._extra_metrics)

    def check(self, environment: Environment, steps: int, seed: int) -> None:
        """Refuse now what would otherwise fail after minutes of training."""
        limit = self.limit(environment)
        if not limit or limit.gap not in plan_for(environment).default_limits:
            check_figures(environment, steps, limit, training_rng(seed))

    def trained(self, environment: Environment, steps: int, seed: int) -> Self:
        agent, limit = self.model_copy(), self.limit(environment)
        agent._steps, agent._learned = steps, self._learn(environment, steps, limit, seed)
        if limit and not plan_for(environment).is_tuned:
            agent._unlimited = self._learn(environment, steps, None, seed, is_rival=True)
        return agent

    def _learn(
        self, environment: Environment, steps: int, limit: Limit | None, seed: int, *, is_rival: bool = False
    ) -> Learned:
        """The rival without a limit is only a yardstick, and has the easier task, so it gets a quarter of the runs."""
        rng, runs = training_rng(seed), max(self.runs // 4, min(self.runs, 32)) if is_rival else self.runs
        plan = fitted_plan(environment, steps, limit, rng)
        problem = PlanningProblem.of(environment, plan, steps, limit, rng)
        found = search_fixed_rules(problem, runs, rng)
        scales = plan.scales if isinstance(plan, LinearPlan) else None
        return Learned(found.best, self._chooser(problem, found, runs, rng), scales)

    def _chooser(self, problem: PlanningProblem, found: Found, runs: int, rng: Rng) -> Chooser | None:
        return None

    def policy(self, environment: Environment, runs: int, rng: Rng) -> Policy:
        return self._learned.policy(self._steps, environment, runs, rng)

    def price(self, environment: Environment, limit: Limit, seed: int) -> Price | None:
        """What the limit costs, where there is a rival without one."""
        if not self._unlimited or plan_for(environment).is_tuned:
            return None
        players = (self.policy, partial(self._unlimited.policy, self._steps))
        return price_of(environment, self._learned.plan(environment), self._steps, limit, players, seed)


class BestFixed(Limited):
    """The best rule, among those that the planner chooses from, to keep for a whole run."""


class Planner(Limited):
    """An update plays `runs` whole runs. With `weights`, the file of an earlier planner, nothing is trained."""

    updates: int = Field(60, ge=1, le=10_000)
    weights: Text | None = None

    _trained: StoredPlanner = PrivateAttr()
    _source: Path | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _reads_its_weights(self) -> Self:
        if self.weights:
            self._trained = StoredPlanner.load(Path(self.weights).expanduser())
            self._source = Path(self.weights).expanduser().resolve()
        return self

    @property
    def source(self) -> Path | None:
        """The file that it was read from."""
        return self._source

    @property
    def stored(self) -> StoredPlanner:
        return self._trained

    def limit(self, environment: Environment) -> Limit | None:
        """A stored planner is judged by the limit that it was trained for, unless the settings give another."""
        if not self.weights:
            return super().limit(environment)
        self._trained.refuse_misfit(environment, self.weights)
        if not (own := self._trained.limit):
            return super().limit(environment)
        gap = self.gap or own.gap
        is_own = plugins.short_name(gap) == own.gap
        return self._limit(environment, gap, self.max_gap or (own.max_gap if is_own else None))

    def trained(self, environment: Environment, steps: int, seed: int) -> Self:
        if self.weights:
            agent, stored = self.model_copy(), self._trained
            agent._steps, agent._learned = steps, stored.learned
            # One that was trained without a limit is its own yardstick.
            agent._unlimited = stored.unlimited if stored.limit else stored.learned
            return agent
        agent = super().trained(environment, steps, seed)
        agent._trained = StoredPlanner(
            environment.family,
            environment.model_dump(mode="json"),
            steps,
            self.limit(environment),
            agent._learned,
            agent._unlimited,
            kind_of(environment),
            tuple(plan_for(environment).layout()),
        )
        return agent

    def _chooser(self, problem: PlanningProblem, found: Found, runs: int, rng: Rng) -> Chooser:
        from evenhand.simulate.planning.ppo import train  # torch, which playing the result does without.

        return train(problem, found, self.updates, runs, rng)

    def is_in_new_setting(self, environment: Environment) -> bool:
        """Whether it runs with other settings, for another length or to another limit than it was trained for."""
        now = environment.model_dump(mode="json")
        differs = any(now.get(key) != value for key, value in self._trained.environment.items())
        limit, own = (one and one[:2] for one in (self.limit(environment), self._trained.limit))
        return differs or (self._steps, limit) != (self._trained.steps, own)

    def fixed_rival(self) -> BestFixed:
        """The best fixed rule for the same limit, which was found when it was trained."""
        own = self._trained.limit
        agent = (BestFixed(gap=own.gap, max_gap=own.max_gap) if own else BestFixed()).knowing(self._extra_metrics)
        agent._steps, agent._learned, agent._unlimited = (
            self._steps,
            self._learned._replace(chooser=None),
            self._unlimited,
        )
        return agent
