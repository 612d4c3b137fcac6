"""False findings and coverage of raters' leans by the customer's group. python -m benchmarks.leans"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.common import print_table, run
from evenhand.recommend.feedback.leans import audit_leans
from evenhand.recommend.feedback.preferences import OfferPairs
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.results import AttributeLean

ITEMS, CUSTOMERS, TRIALS = 3, 3_000, 300


class Survey(NamedTuple):
    """`expected` is each answer's chance by the context alone, and is a little off."""

    train: RowEstimates
    sensitive: pd.DataFrame
    comparisons: OfferPairs
    expected: np.ndarray


def survey(
    raters: int,
    each: int,
    seed: int,
    shift: float = 0.0,
    leaning: int = 0,
    items: int = ITEMS,
    is_one_sheet: bool = False,
) -> Survey:
    """Every rater has a taste that follows a proxy of the first attribute.

    For the first `leaning` raters, the chance of preferring one of the first third of the items over another is `shift`
    higher for group a than for group b. On one sheet all raters get the same questions, and share a whim on each.
    """
    rng, count = np.random.default_rng([seed, raters]), raters * each
    proxy = rng.standard_normal(CUSTOMERS)
    apparent = special.expit(1.5 * proxy)
    first, second = 1 * (rng.random(CUSTOMERS) < apparent), rng.integers(3, size=CUSTOMERS)
    membership = np.column_stack([1 - apparent, apparent]).repeat(3, axis=1) / 3
    unused = np.zeros((CUSTOMERS, items))
    train = RowEstimates(proxy[:, None], unused, unused, unused, 3 * first + second, membership)
    sensitive = pd.DataFrame({"first": np.array(["a", "b"])[first], "second": second})

    rater, rows = np.arange(raters).repeat(each), rng.integers(CUSTOMERS, size=count)
    actions = rng.random((count, items)).argsort(axis=1)[:, :2]
    if is_one_sheet:
        rows, actions = np.tile(rows[:each], raters), np.tile(actions[:each], (raters, 1))
    taste = np.linspace(-1, 1, items) + rng.normal(0, 0.5, (raters, items))
    by_context = 0.25 * np.tanh(proxy[rows] * (taste[rater[:, None], actions] @ [1, -1]))
    by_group = shift * (rater < leaning) * (0.5 - first[rows]) * ((actions < items // 3) @ [1, -1])
    whim = np.tile(rng.choice([-0.25, 0.25], each), raters) if is_one_sheet else 0
    outcome = 1.0 * (rng.random(count) < 0.5 + by_context + by_group + whim)
    comparisons = OfferPairs(np.column_stack([rows, rows]), actions, outcome, rater.astype(str))
    return Survey(train, sensitive, comparisons, 0.5 + 0.7 * by_context)


def leans(one: Survey, categories: int = 0) -> list[AttributeLean]:
    """Each of the `categories` is a run of items."""
    items = np.arange(one.train.rewards.shape[1])
    runs = {str(run): items * categories // len(items) == run for run in range(categories)}
    names = list(map(str, items))
    return audit_leans(one.train, one.sensitive, np.arange(CUSTOMERS), one.comparisons, one.expected, names, runs)


def _row(raters: int, each: int) -> list[object]:
    alarms, found, covered = [], [], []
    for seed in range(TRIALS):
        everyone = [one for result in leans(survey(raters, each, seed)) for one in (result, *result["raters"])]
        alarms.append(any(one["differs"] for one in everyone))
        result = leans(survey(raters, each, seed, shift=0.2, leaning=raters))[0]
        found.append(result["differs"])
        truth, lean = 0.2 if result.get("item") == "0" else -0.1, result["difference"]
        covered += [] if lean["value"] is None else [lean["low"] <= truth <= lean["high"]]
    return [raters, each, *(f"{np.mean(shares):.3f}" for shares in (alarms, found, covered))]


def findings() -> None:
    print_table(
        ["raters", "answers each", "any false finding", "a lean of 0.2 is found", "its interval covers"],
        (_row(*sizes) for sizes in ((1, 600), (8, 200), (30, 60), (500, 2))),
    )


def _among_many(raters: int, leaning: int, categories: int, is_one_sheet: bool, trials: int = 100) -> list[object]:
    alarms, named, wronged = [], [], []
    for seed in range(trials):
        fair, skewed = (
            leans(survey(raters, 100, seed, 0.9, some, 18, is_one_sheet), categories) for some in (0, leaning)
        )
        alarms.append(any(one["differs"] for result in fair for one in (result, *result["raters"])))
        found = np.array([int(one["rater"]) for one in skewed[0]["raters"] if one["differs"]])
        named.append((found < leaning).sum() / leaning)
        wronged.append((found >= leaning).any())
    figures = (f"{np.mean(shares):.3f}" for shares in (alarms, named, wronged))
    return [raters, leaning, categories, "one" if is_one_sheet else "their own", *figures]


def many_items() -> None:
    """Of 18 items, with 100 answers from each rater, some of whom lean by 0.9."""
    print_table(
        ["raters", "leaning", "categories", "sheets", "any false finding", "named", "another is named"],
        (_among_many(*case) for case in ((60, 6, 0, False), (20, 4, 3, False), (20, 1, 3, True))),
    )


if __name__ == "__main__":
    run({"findings": findings, "many_items": many_items})
