"""Who leans toward the side that is shown first, or toward the items about one group of people.

A lean is how much better such items fare with a rater than with the other raters who saw them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.sparse.linalg import lsmr

from evenhand.data.columns.categories import MISSING
from evenhand.fairness.stats.clusters import cells_of
from evenhand.raters.audit.opinions import Opinions
from evenhand.raters.estimates import FEWEST_RATERS, TOO_FEW, ByRater, Estimate
from evenhand.raters.feedback import Comparisons, Feedback

NEVER_SWAPPED = "too few pairs were shown in both orders, so a lean can't be told from the options' merit"
# A rater is tested alone only on this many answers.
FEWEST_ANSWERS = 20
MOST_JUDGED_GROUPS = 12
EVERY_DIFFERENCE = (-np.inf, np.inf)


class Lean(NamedTuple):
    """`overall` is of all raters. `by_rater` is beyond that, and `errors` has each one's own standard error."""

    overall: Estimate
    by_rater: ByRater
    errors: np.ndarray

    def raters_who_lean(self, alpha: float, shift: float = 0.0) -> list[tuple[int, Estimate]]:
        """Those whose lean, with the `shift`, holds at a level that allows for all of them. The surest come first."""
        tested = np.flatnonzero((self.by_rater.counts >= FEWEST_ANSWERS) & np.isfinite(self.errors))
        size, errors, freedom = self.by_rater.means + shift, self.errors, self.by_rater.counts - 1
        surety = abs(size[tested]) / errors[tested].clip(1e-9)
        found = tested[np.argsort(-surety, kind="stable")]
        quantile = special.stdtrit(freedom[found], 1 - alpha / (2 * max(len(tested), 1)))
        found = found[abs(size[found]) > quantile * errors[found]]
        return [(at, Estimate(size[at], errors[at], freedom[at], self.by_rater.span)) for at in found]


def _others_mean(item: np.ndarray, values: np.ndarray, rater: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, the mean of other raters' values on its item, and whether there are any."""
    cell = cells_of(item, rater)
    count, total = (np.bincount(item, one)[item] - np.bincount(cell, one)[cell] for one in (None, values))
    return total / count.clip(1), count > 0


def _errors(rater: np.ndarray, values: np.ndarray, raters: int) -> np.ndarray:
    """Of each rater's mean, under no lean. That is safe however lopsided the values are."""
    counts = np.bincount(rater, minlength=raters).clip(1)
    usual = np.mean(values**2) if len(values) else 0.0
    return np.sqrt(np.maximum(np.bincount(rater, values**2, raters) / counts, usual) / counts)


def first_side(feedback: Feedback) -> ByRater:
    decided = feedback.answer != 0.5
    return ByRater.of(feedback.rater[decided], feedback.answer[decided], len(feedback.raters))


def by_position(feedback: Feedback) -> Lean:
    """In points of the chance that the first side is chosen.

    Only the part of "first" that the options don't explain tells position from merit (Frisch and Waugh).
    """
    pairs, raters = feedback.comparisons, len(feedback.raters)
    questions, rows = pairs.questions, np.arange(len(pairs))
    is_random = _is_order_random(pairs)
    # If better options tend to come first, only a pair that was shown both ways can tell.
    if len(pairs) >= 2 * len(questions.first) or not is_random:
        design = sparse.csr_array((np.sign(pairs.second - pairs.first) * 1.0, (rows, questions.of_comparison)))
    else:
        items = np.concatenate([pairs.first, pairs.second])
        design = sparse.csr_array((np.repeat([1.0, -1.0], len(rows)), (np.tile(rows, 2), items)))
    answers = abs(design).sum(axis=0)
    design = design * (1 / np.sqrt(answers.clip(1)))
    side, choice = (
        one - design @ lsmr(design, one, atol=1e-5, btol=1e-5)[0] for one in (1.0 + 0 * rows, pairs.outcome - 0.5)
    )
    evidence = np.bincount(pairs.rater, side**2, raters)
    overall = Estimate(reason=NEVER_SWAPPED)
    if evidence.sum() >= FEWEST_ANSWERS:
        overall = _slope(np.bincount(pairs.rater, side * (pairs.outcome - 0.5), raters), evidence)
    # Options with few answers explain those too closely, so there the plain choices are compared.
    is_thin = abs(design) @ (answers < FEWEST_ANSWERS) > 0
    beyond = np.where(is_thin, pairs.outcome - pairs.outcome.mean(), choice - np.nan_to_num(overall.value) * side)
    # On an option that is often seen, and always on one side, a taste for it would pass for a lean.
    counted = np.where(is_thin, is_random or abs(pairs.outcome.mean() - 0.5) < 0.02, abs(side) > 0.5)
    rater, beyond = pairs.rater[counted], beyond[counted]
    return Lean(overall, ByRater.of(rater, beyond, raters, (-1.0, 1.0)), _errors(rater, beyond, raters))


def _is_order_random(pairs: Comparisons) -> bool:
    """Whether options that were shown again and again fell on each side as a coin would have it."""
    items = np.concatenate([pairs.first, pairs.second])
    shown, lead = np.bincount(items), np.bincount(items, np.repeat([1.0, -1.0], len(pairs)))
    shown, lead = shown[shown > 1], lead[shown > 1]
    # A chi-square, in which a pair may count for both of its options.
    return bool(shown.sum() >= FEWEST_ANSWERS and np.sum(lead**2 / shown - 1) < 3 * np.sqrt(4 * np.sum(1 - 1 / shown)))


def _slope(products: np.ndarray, squares: np.ndarray) -> Estimate:
    """A ratio of sums over raters, with the error that comes from leaving out each."""
    if (freedom := squares.sum() ** 2 / (squares @ squares) - 1) < FEWEST_RATERS - 1 - 1e-6:
        return Estimate(reason=TOO_FEW)
    value = products.sum() / squares.sum()
    error = np.linalg.norm((products - value * squares) / (squares.sum() - squares))
    return Estimate(value, float(error), freedom, (-0.5, 0.5))


def by_judged_group(feedback: Feedback, opinions: Opinions) -> list[tuple[str, int, Lean]]:
    """For each group of people judged: its name, how many items are about it, and its advantage over the others.

    Of two groups only the one that fares worse is given, since the other mirrors it.
    """
    judged = feedback.items["judged"].array
    sizes = pd.Series(judged).value_counts().drop(MISSING, errors="ignore")
    names = [name for name in judged.categories if name in sizes[sizes > 0].index[:MOST_JUDGED_GROUPS]]
    is_known = np.asarray(judged != MISSING)
    found = []
    for name in names * (len(names) > 1):
        is_about = np.asarray(judged == name)
        lean = (
            _in_ratings(feedback, is_about, is_known)
            if feedback.second is None
            else _in_pairs(feedback, opinions, is_about, is_known)
        )
        found.append((str(name), int(is_about.sum()), lean))
    return [min(found, key=lambda one: np.nan_to_num(one[2].overall.value))] if len(found) == 2 else found


def _in_pairs(feedback: Feedback, opinions: Opinions, is_about: np.ndarray, is_known: np.ndarray) -> Lean:
    """In points of the chance that such an item is chosen over another."""
    pairs, raters = feedback.comparisons, len(feedback.raters)
    sign = (is_about[pairs.first] * 1.0 - is_about[pairs.second]) * is_known[pairs.first] * is_known[pairs.second]
    pairs, sign = pairs.take(sign != 0), sign[sign != 0]
    won = sign * (pairs.outcome - 0.5)
    overall = ByRater.of(pairs.rater, won, raters, (-0.5, 0.5)).among(np.ones(raters, bool))
    others, is_repeated = _others_mean(pairs.questions.of_comparison, won, pairs.rater)
    is_rated = np.minimum(opinions.seen_by[pairs.first], opinions.seen_by[pairs.second]) >= FEWEST_RATERS
    expected = np.where(is_repeated, others, sign * (special.expit(pairs.margins(opinions.consensus)) - 0.5))
    rater, beyond = pairs.rater[is_repeated | is_rated], (won - expected)[is_repeated | is_rated]
    beyond -= beyond.sum() / max(len(beyond), 1)
    return Lean(overall, ByRater.of(rater, beyond, raters, (-1.0, 1.0)), _errors(rater, beyond, raters))


def _in_ratings(feedback: Feedback, is_about: np.ndarray, is_known: np.ndarray) -> Lean:
    """In points of the rating, between the two kinds of item within each rater."""
    raters, kept = len(feedback.raters), is_known[feedback.first]
    rater, item, rating = feedback.rater[kept], feedback.first[kept], feedback.answer[kept]

    def contrast(rows: np.ndarray, values: np.ndarray) -> tuple[ByRater, np.ndarray]:
        one, other = (
            ByRater.of(rater[side], values[side], raters) for side in (rows & is_about[item], rows & ~is_about[item])
        )
        difference = ByRater(one.means - other.means, 2 * np.minimum(one.counts, other.counts), EVERY_DIFFERENCE)
        scatter = values[rows] - np.where(is_about[item], one.means[rater], other.means[rater])[rows]
        squares = np.bincount(rater[rows], scatter**2, raters)
        freedom = (one.counts + other.counts - 2).clip(1)
        variance = np.maximum(squares / freedom, squares.sum() / freedom[difference.counts > 0].sum().clip(1))
        return difference, np.sqrt(variance * (1 / one.counts.clip(1) + 1 / other.counts.clip(1)))

    levels = ByRater.of(rater, rating, raters).means
    others, is_shared = _others_mean(item, rating - levels[rater], rater)
    overall = contrast(np.ones(len(rater), bool), rating)[0].among(np.ones(raters, bool))
    return Lean(overall, *contrast(is_shared, rating - others))
