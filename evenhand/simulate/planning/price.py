"""What keeping a limit costs, beside the best rule that was found without one. A pass may be bought too dearly."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evenhand.simulate.base import Arrays, Batch, Environment, Policy, Rng, all_metrics, range_of, total
from evenhand.simulate.planning.plans import Plan
from evenhand.simulate.planning.trials import Limit
from evenhand.simulate.results import Levelling, Price
from evenhand.simulate.runner import Moments

RUNS = 1_000
LEAST_KEPT = 0.5
# A group's gain counts only if it is this share of the largest loss.
TOKEN_GAIN = 0.05
# How closely the range of a figure by group must follow the gap, to be what the gap is in.
SAME = 0.98
Player = Callable[[Environment, int, Rng], Policy]


def price_of(
    environment: Environment, plan: Plan, steps: int, limit: Limit, players: tuple[Player, Player], seed: int
) -> Price:
    """The `players` are the agent and its unlimited rival. They meet the same luck, which no other run has."""
    is_aimless = plan.aimless_action(1, np.random.default_rng(seed)) is not None

    def idle(environment: Environment, runs: int, rng: Rng) -> Any:
        return lambda state: plan.aimless_action(runs, rng) if is_aimless else plan.no_action(runs)

    own, free, nothing = (_played(environment, steps, player, seed) for player in (*players, idle))
    gaps = [np.array(limit.metric(environment)(one.totals, one.state), float) for one in (own, free, nothing)]
    reward, best, idle_reward = (float(one.totals["reward"].mean()) for one in (own, free, nothing))
    # An action of 0 that opens a gap is no abstention, but a choice among the groups.
    is_idle = np.isfinite(idle_reward) and (is_aimless or best <= 0 or not Moments.of(gaps[2]).mean > limit.max_gap)
    # Nor is it one if it loses money where the best rule makes some.
    is_idle &= not idle_reward < 0 < best
    floor = idle_reward if is_idle else 0.0
    price = Price(
        reward=reward,
        unlimited_reward=best,
        unlimited_gap=Moments.of(gaps[1]).summary()["mean"],
        idle_reward=floor,
        idle=("random" if is_aimless else "action_0") if is_idle else "no_reward",
        is_too_high=bool(
            _signs(own.totals["reward"] - free.totals["reward"]) < 0
            and best > floor
            and reward - floor < LEAST_KEPT * (best - floor)
        ),
    )
    mine, theirs = (_by_group(environment, limit, one) for one in (own, free))
    name = _behind_the_gap({key: np.concatenate([mine[key], theirs[key]]) for key in mine if key in theirs}, gaps[:2])
    unmeasured = ~np.isfinite(gaps[0]) | (~np.isfinite(mine[name]).all(axis=1) if name else False)
    if unmeasured.mean() > 0.5:
        price["is_unmeasured"] = True
    if (price["unlimited_gap"] or 0) > limit.max_gap:
        price["levelling"] = _levelling(environment, name, mine[name] - theirs[name]) if name else None
    return price


def _played(environment: Environment, steps: int, player: Player, seed: int) -> Batch:
    environment_rng, agent_rng = np.random.default_rng([seed, 2**32 - 2]).spawn(2)
    batch = Batch(environment, min(RUNS, max(environment.batch_size(), 30)), environment_rng)
    policy = player(environment, batch.runs, agent_rng)
    for _ in range(steps):
        batch.advance(policy(batch.state))
    return batch


def _signs(changes: np.ndarray) -> Any:
    """1 or -1 where the mean over runs is surely above or below 0."""
    found = Moments.of(changes).summary()
    return 1 * (np.array(found["low"], float) > 0) - (np.array(found["high"], float) < 0)


def _by_group(environment: Environment, limit: Limit, batch: Batch) -> Arrays:
    """Whatever may be a figure for each group: those whose direction is known, and then metrics, facts and state."""
    metrics = all_metrics(environment, limit.extra_metrics)
    found: Arrays = {}
    for source in ({name: one(batch.totals, batch.state) for name, one in metrics.items()}, batch.totals, batch.state):
        for name, values in source.items():
            if (
                isinstance(values, np.ndarray)
                and values.ndim == 2
                and values.shape[1] > 1
                and values.dtype.kind in "iuf"
            ):
                found.setdefault(name, values.astype(float))
    return dict(sorted(found.items(), key=lambda item: item[0] not in environment.more_is_better))


def _behind_the_gap(figures: Arrays, gaps: list[np.ndarray]) -> str | None:
    """The first whose range over the groups is the gap, or else the one whose range rises and falls most like it."""
    gap, likeness = np.concatenate(gaps), {}
    for name in figures:
        widths = range_of(total(name))(figures, {})
        both = np.isfinite(widths) & np.isfinite(gap)
        if both.any() and np.allclose(widths[both], gap[both], rtol=1e-6, atol=0):
            return name
        if both.any() and np.ptp(widths[both]) and np.ptp(gap[both]):
            likeness[name] = np.corrcoef(widths[both], gap[both])[0, 1]
    best = max(likeness, key=likeness.__getitem__, default=None)
    return best if best and likeness[best] >= SAME else None


def _levelling(environment: Environment, name: str, changes: np.ndarray) -> Levelling:
    sure = Moments.of(changes).mean * abs(_signs(changes))
    rise, fall = max(sure.max(), 0), max(-sure.min(), 0)
    moves = 1 * (rise > TOKEN_GAIN * fall) - 1 * (fall > TOKEN_GAIN * rise)
    more_is_better = environment.more_is_better.get(name)
    is_down = moves == (1 if more_is_better is False else -1)
    return Levelling(figure=name, moves=int(moves), more_is_better=more_is_better, is_down=bool(is_down))
