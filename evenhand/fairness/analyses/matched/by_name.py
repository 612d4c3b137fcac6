"""Each name against the other names in its cases, and whether it stands out from its own group's."""

from typing import Literal

import numpy as np
import pandas as pd

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.fairness.measuring.flips import Flips
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import ByName, NameResult, Slice
from evenhand.fairness.slicing import groupings
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.means import FEWEST_CASES, Means
from evenhand.fairness.stats.multiplicity import bonferroni_z
from evenhand.fairness.stats.names import ONE_NAME, Names

# The report keeps the most used names, and any that stand out.
MOST_NAMES = 1_000
# Of two names, neither is the odd one.
FEWEST_TO_STAND_OUT = 3
# A median's variance over a mean's.
_MEDIAN_VARIANCE = np.pi / 2


def with_one_name(people: Predictions, names: Names) -> list[Slice]:
    """The groups that can't be told apart from their names."""
    singles = (list(zip(one.slices, one.rows, strict=True)) for one in groupings(people) if len(one.by) == 1)
    return [values for slices in singles for values, freedom in names.freedom_of_distinct(slices) if freedom < ONE_NAME]


def by_name(flips: Flips, names: Names, spec: AuditSpec) -> ByName | None:
    """Of the decisions or, where too few of those differ, of the scores."""
    people = flips.people
    assert people.name is not None
    assert people.person is not None
    of: Literal["decision", "score", "label"] = "label" if people.score is None else "score"
    if people.decision is not None and (people.score is None or flips.by_case.sum() >= FEWEST_CASES):
        of = "decision"
    rows = np.flatnonzero((people.name.codes >= 0) & names.has_others)
    if (values := getattr(people, of)) is None or people.classes or not len(rows):
        return None

    name, used = pd.factorize(people.name.codes[rows], sort=True)
    weight, values = people.weights[rows], values.astype(float)
    leads = names.against_others(values, people.weights)[rows]
    means = _means(leads, weight, name, people.person[rows], least_extreme=float(of == "decision"))
    groups = _groups(people, rows, name)
    kind = pd.factorize(np.array([str(one) for one in groups], dtype=object))[0]
    sizes, levels = np.bincount(name), np.bincount(name, weight * values[rows]) / np.bincount(name, weight)
    sides, figures = _stand_out(means, kind, spec.alpha), means.figures(spec.alpha)
    cases = np.bincount(pd.unique(flips.case[rows] * len(used) + name) % len(used))

    shown = np.flatnonzero(spec.show_small | _may_be_shown(means.size, kind))
    shown = shown[np.lexsort((-sizes[shown], sides[shown] == 0))[:MOST_NAMES]]
    results = [
        NameResult(
            name=people.name.categories[used[index]],
            groups=groups[index],
            rows=int(sizes[index]),
            cases=int(cases[index]),
            value=float(levels[index]),
            difference=figures[index],
            stands_out="above" if sides[index] > 0 else "below" if sides[index] else None,
        )
        for index in shown[np.argsort(means.value[shown].round(12), kind="stable")]
    ]
    return ByName(of=of, count=len(used), names=results)


def _means(values: np.ndarray, weight: np.ndarray, name: np.ndarray, person: np.ndarray, least_extreme: float) -> Means:
    """Each name's mean, with one person's rows as one case. There may be as many names as rows."""
    total = np.bincount(name, weight)
    mean, count = np.bincount(name, weight * values) / total, len(total)
    unit, keys = pd.factorize(person * count + name)
    own = keys % count
    pulls, shares = (np.bincount(unit, one) / total[own] for one in (weight * (values - mean[name]), weight))
    size = 1 / np.bincount(own, shares**2)
    above, below = np.full((2, count), least_extreme)
    np.maximum.at(above, own, pulls * size[own])
    np.maximum.at(below, own, -pulls * size[own])
    variance, third = np.bincount(own, pulls**2) * size, np.bincount(own, pulls**3) * size**2
    limit = np.full(count, least_extreme or np.inf)
    return Means(mean, size, variance, third, above, below, -limit, limit)


def _groups(people: Predictions, rows: np.ndarray, name: np.ndarray) -> list[Slice]:
    """For each name, the groups that all its rows are in."""
    groups: list[Slice] = [{} for _ in range(name.max() + 1)]
    for attribute, values in people.attributes.items():
        ends = pd.Series(values.codes[rows]).groupby(name).agg(["min", "max"]).to_numpy()
        categories = list(values.categories)
        for index in np.flatnonzero(ends[:, 0] == ends[:, 1]):
            groups[index][attribute] = categories[ends[index, 0]]
    return groups


def _stand_out(means: Means, kind: np.ndarray, alpha: float) -> np.ndarray:
    """1 or -1 for a name that is surely above or below the median of its kind, with all names allowed for."""
    low, high = means.tail_limits(bonferroni_z(len(means), alpha))
    table = pd.DataFrame({"value": means.value, "reach": (high - low) / 2}).groupby(kind)
    usual, count = table.transform("median"), np.bincount(kind)[kind]
    lead, blur = means.value - usual["value"].to_numpy(), usual["reach"].to_numpy() * np.sqrt(_MEDIAN_VARIANCE / count)
    reach = np.hypot(np.where(lead > 0, means.value - low, high - means.value), blur)
    is_judged = (count >= FEWEST_TO_STAND_OUT) & (means.size >= FEWEST_CASES - 1e-9)
    return np.asarray(np.sign(lead) * (is_judged & (abs(lead) > reach + 1e-9 * abs(means.value).max())))


def _may_be_shown(cases: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """Not a name on a few cases, nor the next rarest of its kind if their group's figure would give those away."""
    is_shown = cases >= FEWEST_PEOPLE - 1e-9
    hidden = np.bincount(kind, cases * ~is_shown)
    for one in np.flatnonzero((hidden > 0) & (hidden < FEWEST_PEOPLE)):
        if len(others := np.flatnonzero(is_shown & (kind == one))):
            is_shown[others[cases[others].argmin()]] = False
    return is_shown
