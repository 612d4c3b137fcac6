"""Medians and the distribution gap, on simulated pay with a known truth. python -m benchmarks.quantiles [PART ...]

A wrong pass is counted at a bound just inside the true gap, and a wrong fail at a bound that the truth just meets.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.common import print_table, run
from evenhand import audit
from evenhand.fairness.analyses.periods.alarm import Book, Bound, grant
from evenhand.fairness.metrics.quantiles import Quantiles
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure
from evenhand.fairness.stats.changes import Change, change_in_distance, correlation
from evenhand.fairness.stats.deciding import ComparedPairs, deciding_interval

ALPHA, TRIALS, SEED = 0.05, 2_000, 1
MEDIAN, DISTANCE = "median_prediction", "distribution_gap"
_RULES = ("median gap", "median ratio", "distribution gap")
RATES = ["median: least coverage", *(f"{rule}: wrong {verdict}" for rule in _RULES for verdict in ("pass", "fail"))]
_GRID = np.linspace(-8, 8, 160_001)


def skewed(latent: np.ndarray) -> np.ndarray:
    return np.asarray(40_000 * np.exp(latent))


def graded(latent: np.ndarray) -> np.ndarray:
    """A pay scale with a few steps, one of which begins at 0."""
    return skewed(np.floor(latent.clip(-2, 2)))


def mostly_nothing(latent: np.ndarray) -> np.ndarray:
    """A bonus that about one in ten gets."""
    return np.where(latent > 1.3, skewed(latent), 0.0)


@dataclass(frozen=True)
class Setting:
    """Each group's pay is a rising function of a normal number, with the group's `shifts` and `spreads`.

    Attributes:
        tilt: How strongly the sample favours low pay, which the weights undo. `noise` varies them at random besides.
        rows: The most that one person has. `alike` is the share of the variance that a person's rows have in common.
        rivals: Whether each person is in both groups, and fares the opposite way in the second.
    """

    sizes: tuple[int, ...]
    shifts: tuple[float, ...] = (0.0, 0.4)
    spreads: tuple[float, ...] = (1.0,)
    pay: Callable[[np.ndarray], np.ndarray] = skewed
    tilt: float = 0.0
    noise: float = 0.0
    rows: int = 1
    alike: float = 0.0
    rivals: bool = False

    def _of_groups(self, values: tuple[float, ...]) -> np.ndarray:
        return np.resize(values, len(self.sizes))

    @property
    def medians(self) -> np.ndarray:
        return self.pay(self._of_groups(self.shifts))

    @property
    def distance(self) -> float:
        steps = _GRID[1:][np.diff(self.pay(_GRID)) > 0]
        kinds = set(zip(self._of_groups(self.shifts), self._of_groups(self.spreads), strict=True))
        curves = [special.ndtr((steps - shift) / spread) for shift, spread in kinds]
        return max((abs(one - other).max() for one, other in combinations(curves, 2)), default=0.0)

    def draw(self, rng: np.random.Generator) -> tuple[Predictions, list[np.ndarray], np.ndarray]:
        """The rows, each group's row numbers, and the normal numbers behind their pay."""
        of_person = np.repeat(np.arange(len(self.sizes)), self.sizes)
        person = np.repeat(np.arange(len(of_person)), rng.integers(1, self.rows + 1, len(of_person)))
        group, shared = of_person[person], rng.normal(size=len(of_person))
        if self.rivals:
            shared[self.sizes[0] :] = -shared[: self.sizes[0]]
        normal = self.alike**0.5 * shared[person] + (1 - self.alike) ** 0.5 * rng.normal(size=len(person)) - self.tilt
        latent = self._of_groups(self.shifts)[group] + self._of_groups(self.spreads)[group] * normal
        people = Predictions({}, score=self.pay(latent), task="regression")
        if self.tilt or self.noise:
            people = replace(people, weight=np.exp(self.tilt * normal + self.noise * rng.normal(size=len(person))))
        if self.alike:
            people = replace(people, person=person % self.sizes[0] if self.rivals else person)
        return people, [np.flatnonzero(group == one) for one in range(len(self.sizes))], latent


SETTINGS = {
    "skewed, 1,000 each": Setting((1000, 1000)),
    "skewed, 50 each": Setting((50, 50)),
    "skewed, 12 against 1,000": Setting((12, 1000)),
    "skewed, 10 each": Setting((10, 10)),
    "equal groups, 500 each": Setting((500, 500), (0.0,)),
    "ten equal groups of 300": Setting((300,) * 10, (0.0,)),
    "ten groups, 15 to 500": Setting((15, 30, 60, 100, 500) * 2, (0.0, 0.0, 0.5)),
    "same median, twice the spread": Setting((1000, 1000), (0.0,), (0.5, 1.0)),
    "five grades, 500 each": Setting((500, 500), (0.3, 0.8), pay=graded),
    "five grades, 25 each": Setting((25, 25), (-0.2, 0.3), pay=graded),
    "five grades, both medians on the edge of one": Setting((2000, 2000), (-0.001, 1.001), pay=graded),
    "five grades, medians at both edges of the same": Setting((2000, 2000), (0.001, 0.999), pay=graded),
    "two amounts, 400 each": Setting((400, 400), pay=lambda latent: skewed(1.0 * (latent > 0.2))),
    "nine in ten get 0": Setting((500, 500), pay=mostly_nothing),
    "random weights, 300 each": Setting((300, 300), noise=1.0),
    "weights that rise with pay, 300 each": Setting((300, 300), tilt=0.7),
    "weights that rise with pay, 40 each": Setting((40, 40), tilt=0.7),
    "weights and grades": Setting((300, 300), (0.1, 0.6), pay=graded, tilt=0.7),
    "200 people each, up to 12 rows": Setting((200, 200), rows=12, alike=0.8),
    "15 people each, up to 12 rows": Setting((15, 15), rows=12, alike=0.8),
    "20 people each, up to 40 loosely alike rows": Setting((20, 20), rows=40, alike=0.2),
    "people, weights and grades": Setting((60, 60), (0.1, 0.6), pay=graded, noise=0.7, rows=8, alike=0.6),
    "200 people in both groups, as rivals": Setting((200, 200), alike=0.9, rivals=True),
}


def _errors(pairs: ComparedPairs, truth: float, *, is_ratio: bool) -> tuple[bool, bool]:
    """Whether it would wrongly pass, and wrongly fail. A thin slice gives no pass, and causes no fail."""
    found, reliable = (
        deciding_interval([one], ALPHA, ALPHA, is_ratio=is_ratio) for one in (pairs, pairs.without_thin())
    )
    passes = _misses(found, truth, is_under=not is_ratio) and not pairs.estimates.is_thin.any()
    return passes, _misses(reliable, truth, is_under=is_ratio)


def _misses(found: Figure, truth: float, *, is_under: bool) -> bool:
    if found["value"] is None:
        return False
    slack = 1e-9 * max(abs(truth), 1)
    return found["high"] < truth - slack if is_under else found["low"] > truth + slack


def error_rates(setting: Setting, trials: int, seed: int = SEED) -> dict[str, float]:
    rng, medians, distance = np.random.default_rng(seed), setting.medians, setting.distance
    covered, errors = [], []
    for _ in range(trials):
        people, slices, _latent = setting.draw(rng)
        found = Quantiles(people).measure(slices, ALPHA).metrics
        low, high = found[MEDIAN].estimates.limits(ALPHA)
        covered.append((low <= medians * (1 + 1e-9)) & (medians <= high * (1 + 1e-9)))
        pairs = ComparedPairs(found[MEDIAN].estimates)
        errors.append(
            [
                *_errors(pairs, np.ptp(medians), is_ratio=False),
                *_errors(pairs, medians.min() / (medians.max() or 1), is_ratio=True),
                *_errors(ComparedPairs(found[DISTANCE].estimates), distance, is_ratio=False),
            ]
        )
    return dict(zip(RATES, [np.mean(covered, axis=0).min(), *np.mean(errors, axis=0)], strict=True))


def coverage() -> None:
    rates = pd.DataFrame({name: error_rates(setting, TRIALS) for name, setting in SETTINGS.items()}).T
    print_table(["setting", *rates], ([name, *(f"{one:.3f}" for one in row)] for name, *row in rates.itertuples()))


def change_coverage(setting: Setting, kept: float, trials: int, seed: int = SEED) -> tuple[float, float]:
    """Of a change in a median, and in the distribution gap. The second model halves the shifts, and adds noise."""
    rng, after = np.random.default_rng(seed), replace(setting, shifts=tuple(one / 2 for one in setting.shifts))
    truth, closed = after.medians - setting.medians, after.distance - setting.distance
    of_medians, of_distance = [], []
    for _ in range(trials):
        people, slices, latent = setting.draw(rng)
        shift = np.repeat(np.resize(setting.shifts, len(slices)), list(map(len, slices)))
        moved = shift / 2 + kept * (latent - shift) + (1 - kept**2) ** 0.5 * rng.normal(size=len(latent))
        models = [Quantiles(one) for one in (people, replace(people, score=setting.pay(moved)))]
        old, new = (one.measure(slices, ALPHA).metrics for one in models)
        together = [correlation(*(one.influences(rows)[MEDIAN] for one in models)) for rows in slices]
        changes = Change(old[MEDIAN].estimates, new[MEDIAN].estimates, np.array(together)).figures(ALPHA)
        of_medians.append([_covers(one, true) for one, true in zip(changes, truth, strict=True)])
        of_distance.append(_covers(change_in_distance(old[DISTANCE].estimates, new[DISTANCE].estimates, ALPHA), closed))
    return np.mean(of_medians, axis=0).min(), float(np.mean(of_distance))


def _covers(found: Figure, truth: float) -> bool:
    return not any(_misses(found, truth, is_under=one) for one in (True, False))


def changes() -> None:
    settings = {
        "skewed, 1,000 each": Setting((1000, 1000)),
        "skewed, 50 each": Setting((50, 50)),
        "five grades, 500 each": Setting((500, 500), (0.02, 1.9), pay=graded),
        "200 people each, up to 12 rows": Setting((200, 200), rows=12, alike=0.8),
    }
    rows = (
        [name, kept, *(f"{one:.3f}" for one in change_coverage(setting, kept, TRIALS // 2))]
        for name, setting in settings.items()
        for kept in (0.5, 0.99, 0.9999)
    )
    print_table(["setting", "correlation", "coverage of a median's change", "of the distribution gap's"], rows)


def rings(setting: Setting, allowed: float, trials: int, months: int = 36) -> list[float]:
    """How often the alarm ever rings, on the median and on the distribution gap, if this share of each is `allowed`."""
    rng = np.random.default_rng(SEED)
    names: list[tuple[str, ...]] = [(str(one),) for one in range(len(setting.sizes))]
    bounds = {MEDIAN: Bound(1.0, allowed * np.ptp(setting.medians)), DISTANCE: Bound(1.0, allowed * setting.distance)}
    is_pair, rang = ~np.eye(len(names), dtype=bool), np.zeros((trials, len(bounds)), dtype=bool)
    for trial in range(trials):
        books = {metric: Book() for metric in bounds}
        for month in range(months):
            people, slices, _latent = setting.draw(rng)
            found = Quantiles(people).measure(slices, ALPHA).metrics
            for metric, book in books.items():
                book.bet(names, found[metric].estimates, is_pair, bounds[metric], grant(month, 12) / is_pair.sum())
            rang[trial] |= [book.capital.sum() * ALPHA >= 1 for book in books.values()]
    return list(rang.mean(axis=0))


def alarm() -> None:
    names = ["skewed, 1,000 each", "skewed, 50 each", "five grades, medians at both edges of the same"]
    rows = (
        [name, truth, *(f"{one:.3f}" for one in rings(SETTINGS[name], allowed, trials))]
        for name in names
        for truth, allowed, trials in (("on the bound", 1.0, 300), ("twice the bound", 0.5, 50))
    )
    print_table(["setting, each month", "true gap", "rings in 3 years: median", "distribution gap"], rows)


def _named(groups: int, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Two attributes, which make so many groups together."""
    second = min(groups // 2, 40)
    counts = {"first": groups // second, "second": second}
    names = {name: [f"{name} {one}" for one in range(count)] for name, count in counts.items()}
    return pd.DataFrame(
        {name: pd.Categorical.from_codes(rng.integers(0, len(own), rows), own) for name, own in names.items()}
    )


def _timings() -> Iterator[list[object]]:
    rng = np.random.default_rng(SEED)
    for rows, groups in ((1_000_000, 10), (1_000_000, 80), (100_000, 2_000), (1_000_000, 2_000)):
        pay = skewed(rng.normal(size=rows))
        given = {"y_score": pay * rng.lognormal(0, 0.3, rows), "sensitive_features": _named(groups, rows, rng)}
        rules = ["distribution_gap=0.1", "median_prediction_ratio>=0.9"]
        start = time.process_time()
        audit(pay, **given, task="regression", require=rules)
        yield [f"{rows:,}", f"{groups:,}", f"{time.process_time() - start:.1f}"]


def speed() -> None:
    print_table(["rows", "groups", "CPU seconds for the whole audit"], _timings())


if __name__ == "__main__":
    run({"coverage": coverage, "changes": changes, "alarm": alarm, "speed": speed})
