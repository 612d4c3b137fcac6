"""A first look at an environment that has no plan of its own: the size of its numbers, and the sense of its gap."""

from collections.abc import Iterator

import numpy as np

from evenhand.core.errors import InputError
from evenhand.simulate.base import Batch, Environment, Rng
from evenhand.simulate.planning.linear import LinearPlan, Scales, plan_for
from evenhand.simulate.planning.plans import REACH, Plan, own_plan
from evenhand.simulate.planning.spaces import Amounts
from evenhand.simulate.planning.trials import Limit, PlanningProblem

RUNS, MOST_LOOKS = 256, 50
# Where an action has no bounds, its unit is sought in steps of this factor, and this many of them each way.
UNIT_FACTOR, UNIT_STEPS, UNIT_RULES = 4.0, 15, 96


def fitted_plan(environment: Environment, steps: int, limit: Limit | None, rng: Rng) -> Plan:
    """A family's own plan takes nothing from `rng`."""
    if plan := own_plan(environment):
        return plan
    linear = _standardised(environment, 1.0, steps, rng)
    if isinstance(linear.actions, Amounts) and linear.actions.is_open.any():
        return _with_best_unit(environment, linear, steps, limit, rng)
    return linear


def _blind_play(plan: Plan, batch: Batch, steps: int, rng: Rng) -> Iterator[int]:
    """Each run keeps a random rule of its own. It yields before each step."""
    choices = rng.standard_normal((batch.runs, plan.size))
    if isinstance(plan, LinearPlan):
        choices = plan.forms()[0].choices(choices)
    for step in range(steps):
        yield step
        batch.advance(plan.act(choices, batch.state, rng))


def _standardised(environment: Environment, unit: float, steps: int, rng: Rng) -> LinearPlan:
    plan = LinearPlan(environment, LinearPlan(environment).scales | {"unit": unit})
    batch = Batch(environment, min(RUNS, environment.batch_size()), rng)
    looks = set(np.linspace(0, steps - 1, MOST_LOOKS).round())
    seen = [
        plan.seen(batch.state, batch.runs)[~batch.ended]
        for step in _blind_play(plan, batch, steps, rng)
        if step in looks
    ]
    values = np.ma.masked_invalid(np.concatenate(seen))
    centre, spread = (np.ma.filled(one, 0.0) for one in (values.mean(axis=0), values.std(axis=0)))
    # What never varied gets its own size, and a rare category is not blown up.
    spread = np.where(spread > 1e-12 * abs(centre), spread, np.where(centre == 0, 1, abs(centre)))
    spread = np.where(plan.seen.is_category, 0.5, spread)
    return LinearPlan(environment, Scales(centre=centre.tolist(), spread=spread.tolist(), unit=unit))


def _with_best_unit(environment: Environment, plan: LinearPlan, steps: int, limit: Limit | None, rng: Rng) -> Plan:
    """Larger and then smaller units are tried, for as long as the best of the same random rules gains by them."""
    form, seed = plan.forms()[-1], int(rng.integers(2**63))
    choices = form.choices(form.spread * rng.standard_normal((UNIT_RULES, len(form.spread)))).clip(-REACH, REACH)

    def merit(unit: float) -> tuple[float, float]:
        own = np.random.default_rng(seed)
        problem = PlanningProblem.of(environment, _standardised(environment, unit, steps, own), steps, limit, own)
        outcomes = problem.try_fixed(choices, 8, own)
        best = outcomes.best_first()[0]
        return -outcomes.excess[best], outcomes.reward[best]

    merits = {1.0: merit(1.0)}
    for factor in (UNIT_FACTOR, 1 / UNIT_FACTOR):
        unit = 1.0
        for _ in range(UNIT_STEPS):
            before, unit = merits[unit], unit * factor
            merits[unit] = merit(unit)
            if not merits[unit] >= before:
                break
    return _standardised(environment, max(merits, key=merits.__getitem__), steps, rng)


def check_figures(environment: Environment, steps: int, limit: Limit | None, rng: Rng) -> None:
    """Refuse, before any training, a reward that can't be maximised or a gap that can't be limited."""
    batch = Batch(environment, min(RUNS // 4, environment.batch_size()), rng)
    for _ in _blind_play(plan_for(environment), batch, steps, rng):
        pass
    if not np.isfinite(batch.totals["reward"]).any():
        raise InputError("the reward was missing or infinite in every run with random actions, so none is best.")
    if not limit:
        return
    gaps = np.array(limit.metric(environment)(batch.totals, batch.state), dtype=float)
    if gaps.shape != (batch.runs,):
        raise InputError(f"gap: {limit.gap} must give one figure for each run, such as the range over the groups.")
    if (gaps < 0).any():
        raise InputError(
            f"gap: {limit.gap} can be negative, so an upper limit would allow any gap in the other direction. Give its "
            "absolute value."
        )
