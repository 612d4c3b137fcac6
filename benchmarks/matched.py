"""Matched audits on simulated cases whose true gaps are known: python -m benchmarks.matched

Every trial draws new cases and new names, so the truth is the gap over all cases and all names.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.common import print_table, run, seconds
from evenhand import audit
from evenhand.fairness.metrics.family import by_slice
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure
from evenhand.fairness.slicing import rows_by_code
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.deciding import ComparedPairs, deciding_interval
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.multiplicity import bonferroni_z
from evenhand.fairness.stats.names import Names
from evenhand.fairness.stats.pairing import Pairing

ALPHA, TRIALS, SEED = 0.05, 2_000, 1
Noise = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def normal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_normal(shape)


def heavy(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_t(3, shape) / 3**0.5


def exponential(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return 1 - rng.exponential(size=shape)


def log_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return (np.exp(0.5) - rng.lognormal(size=shape)) / 2.16


class World(NamedTuple):
    """A row's merit is its case's, plus its group's, its name's and its position's effects, plus noise.

    Group 0 is behind all the others by `behind`, and by `uneven` times `shape` more or less from case to case.

    Attributes:
        outcome: The merit as a "score", a "decision" for merit over 0, or the one "winner" of each case.
        names: In each group. Each has an effect of size `name_effect`, of the shape `name_shape`.
        position: What the first place in a case is worth. Places are dealt at random.
        lost: The chance that group 0 is missing from a case whose merit is below 0.
    """

    cases: int
    outcome: str = "score"
    groups: int = 2
    behind: float = 0.2
    noise: float = 0.1
    uneven: float = 0.0
    shape: Noise = normal
    names: int = 0
    name_effect: float = 0.0
    name_shape: Noise = normal
    position: float = 0.0
    lost: float = 0.0

    def draw(self, rng: np.random.Generator) -> tuple[Predictions, np.ndarray]:
        """The rows, and their outcomes."""
        size = self.cases, self.groups
        of_case = rng.standard_normal((self.cases, 1))
        merit = of_case + self.noise * rng.standard_normal(size)
        merit[:, 0] += self.uneven * self.shape(rng, (self.cases,)) - self.behind
        merit[np.arange(self.cases), rng.integers(self.groups, size=self.cases)] += self.position
        name = rng.integers(max(self.names, 1), size=size) + self.names * np.arange(self.groups)
        if self.names:
            merit += self.name_effect * self.name_shape(rng, (self.names * self.groups,))[name]
        outcomes = {"score": merit + 5, "decision": merit > 0, "winner": merit == merit.max(axis=1, keepdims=True)}
        is_kept = np.ones(size, dtype=bool)
        is_kept[:, 0] = (of_case[:, 0] > 0) | (rng.random(self.cases) >= self.lost)
        case, group = np.nonzero(is_kept)
        people = Predictions(
            {"group": pd.Categorical.from_codes(group, range(self.groups))},
            person=case,
            case=case,
            name=pd.Categorical(name[is_kept]) if self.names else None,
        )
        return people, outcomes[self.outcome][is_kept].astype(float)

    def estimates(self, people: Predictions, values: np.ndarray) -> Estimates:
        averaged = Averaged(values, is_yes_or_no=self.outcome != "score")
        slices = rows_by_code(people.attributes["group"].codes, self.groups)
        pairing = Pairing(people, slices, None if people.name is None else Names(people))
        return pairing.paired(by_slice(averaged, people, slices, "").estimates, averaged)


def by_case(people: Predictions, values: np.ndarray) -> np.ndarray:
    """The outcomes of groups 0 and 1, in the cases that have both."""
    assert people.case is not None
    table = np.full((people.case.max() + 1, len(people.attributes["group"].categories)), np.nan)
    table[people.case, people.attributes["group"].codes] = values
    return table[~np.isnan(table[:, 0]), :2]


@cache
def true_levels(world: World) -> np.ndarray:
    """Of groups 0 and 1, from eight million cases under 400,000 names a group."""
    rng, large = np.random.default_rng(0), world._replace(cases=500_000, names=world.names and 25_000)
    return np.mean([by_case(*large.draw(rng)).mean(axis=0) for _ in range(16)], axis=0)


def trials(world: World, count: int, seed: int) -> Iterator[tuple[Estimates, np.ndarray]]:
    """Evenhand's estimates, and the cases' differences, group 1 less group 0."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        people, values = world.draw(rng)
        yield world.estimates(people, values), np.diff(by_case(people, values))[:, 0]


def coverage_of(world: World, count: int = TRIALS, seed: int = SEED, alpha: float = ALPHA) -> pd.Series:
    """How often the gap's and the ratio's intervals and the paired t-interval hold the truth, and their widths."""
    lower, higher = true_levels(world._replace(cases=0))
    z, found = bonferroni_z(1, alpha), []
    for estimates, differences in trials(world, count, seed):
        floors, ratios = estimates.difference_floors(z), estimates.ratio_floors(z)
        cases = len(differences)
        reach = special.stdtrit(cases - 1, 1 - alpha / 2) * differences.std(ddof=1) / cases**0.5
        found.append(
            {
                "gap": floors[1, 0] <= higher - lower <= -floors[0, 1],
                "ratio": ratios[0, 1] <= lower / higher and ratios[1, 0] <= higher / lower,
                "t": abs(differences.mean() - higher + lower) <= reach,
                "width": -floors[0, 1] - floors[1, 0],
                "t width": 2 * reach,
            }
        )
    means = pd.DataFrame(found).mean()
    return pd.Series({**means[["gap", "ratio", "t"]], "width": means["width"] / means["t width"]})


def wrong_verdicts(world: World, count: int = TRIALS, seed: int = SEED, alpha: float = ALPHA) -> pd.Series:
    """With the bound at the true figure, where either verdict is nearest to being wrong."""
    lower, higher = true_levels(world._replace(cases=0))
    found = []
    for estimates, differences in trials(world, count, seed):
        gap: Figure = deciding_interval([ComparedPairs(estimates)], alpha, alpha, is_ratio=False)
        ratio: Figure = deciding_interval([ComparedPairs(estimates)], alpha, alpha, is_ratio=True)
        reach = stats.norm.isf(alpha / 2) * differences.std(ddof=1) / len(differences) ** 0.5
        found.append(
            {
                "gap pass": gap["value"] is not None and gap["high"] <= higher - lower,
                "gap fail": gap["value"] is not None and gap["low"] > higher - lower,
                "ratio pass": ratio["value"] is not None and ratio["low"] >= lower / higher,
                "ratio fail": ratio["value"] is not None and ratio["high"] < lower / higher,
                "cases only": abs(differences.mean()) + reach <= higher - lower,
            }
        )
    return pd.DataFrame(found).mean()


_skewed = partial(World, noise=0.02, uneven=0.2)
COVERED = {
    **{f"normal scores, {cases} cases": World(cases) for cases in (10, 20, 65, 500)},
    "heavy tails, 40": _skewed(40, shape=heavy),
    **{f"exponential gaps, {cases}": _skewed(cases, shape=exponential) for cases in (20, 65)},
    **{f"log-normal gaps, {cases}": _skewed(cases, shape=log_normal) for cases in (20, 65, 500)},
    **{f"3% flip one way, {cases}": World(cases, "decision", behind=0.075, noise=0.0) for cases in (20, 65, 500)},
    **{f"22% flip both ways, {cases}": World(cases, "decision", noise=0.5) for cases in (20, 65, 500)},
    "a group lost from hard cases, scores, 65": World(65, lost=0.8),
    "a group lost from hard cases, decisions, 500": World(500, "decision", noise=0.5, lost=0.8),
    **{f"8 rivals, {cases}": World(cases, "winner", 8, noise=1.0, position=1.5) for cases in (65, 1000)},
}
_named = partial(World, behind=0.4, noise=0.3, name_effect=0.15, position=0.3)
JUDGED = {
    "scores, 40 cases": World(40, position=0.3),
    "decisions, 100 cases": World(100, "decision", behind=0.4, noise=0.3, position=0.3),
    "decisions, 4 groups, a group lost from hard cases": World(300, "decision", 4, 0.4, 0.3, lost=0.8),
    **{f"scores, 200 cases, {names} names": _named(200, names=names) for names in (3, 5, 20)},
    "scores, 5,000 cases, 3 names": _named(5000, names=3),
    "scores, 200 cases, 5 names that don't matter": _named(200, names=5, name_effect=0.0),
    "scores, 200 cases, 5 names with skewed effects": _named(200, names=5, name_shape=exponential),
    **{f"decisions, 500 cases, {names} names": _named(500, "decision", names=names) for names in (3, 10)},
    "decisions, 8 groups, 200 cases, 5 names": _named(200, "decision", 8, names=5),
    "8 rivals, 1,000 cases, 10 names": _named(1000, "winner", 8, noise=1.0, names=10, position=1.5),
}
FAR = ("normal scores, 20 cases", "exponential gaps, 65", "3% flip one way, 65", "22% flip both ways, 20")


def coverage() -> None:
    rows = ([name, *(f"{one:.3f}" for one in coverage_of(world))] for name, world in COVERED.items())
    print_table(["cases", "gap covered", "ratio covered", "paired t covered", "width over the paired t's"], rows)


def verdicts() -> None:
    rows = ([name, *(f"{one:.3f}" for one in wrong_verdicts(world))] for name, world in JUDGED.items())
    headings = ["gap: wrong pass", "gap: wrong fail", "ratio: wrong pass", "ratio: wrong fail"]
    print_table(["cases", *headings, "gap: wrong pass if names are ignored"], rows)


def tails() -> None:
    """At 99.9%, as a run that may stop early asks for."""
    worlds = {name: COVERED[name] for name in FAR} | {"decisions, 100 cases, 5 names": _named(100, "decision", names=5)}
    worlds["scores, 200 cases, 5 names"] = _named(200, names=5)
    found = {name: coverage_of(world, 5 * TRIALS, alpha=0.001) for name, world in worlds.items()}
    rows = ([name, *(f"{1 - one[key]:.4f}" for key in ("gap", "ratio", "t"))] for name, one in found.items())
    print_table(["cases", "gap missed", "ratio missed", "paired t missed"], rows)


def speed() -> None:
    def timed(rows: int) -> str:
        people, merit = _named(rows // 8, groups=8, names=10).draw(np.random.default_rng(SEED))
        group = people.attributes["group"].codes
        whole_audit = partial(
            audit,
            y_score=special.expit(merit - 5),
            sensitive_features={"race": group // 2, "sex": group % 2},
            match=people.case,
            name_column=np.asarray(people.name),
            favourable=1,
            require=["impact_ratio>=0.8", "flip_rate=0.05"],
        )
        return f"{seconds(whole_audit, 3 if rows < 10**6 else 1):.2f}"

    print_table(["rows", "seconds"], ([f"{rows:,}", timed(rows)] for rows in (10_000, 1_000_000)))


if __name__ == "__main__":
    run({"coverage": coverage, "verdicts": verdicts, "tails": tails, "speed": speed})
