"""How much raters' answers teach, by how the questions are chosen. python -m benchmarks.asking [PART ...]

Simulated raters with a known preference answer four sheets, and the preference model is fitted again after each. The
policy is the optimum of fine-tuning without parity. Its gain in true preference on the test rows is given as a share of
what the true preference itself would gain. The model is also judged by the share of random pairs of items that it
puts in their true order.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from benchmarks.common import SEEDS, mean_and_error, print_table, run, seconds
from benchmarks.logs import simulated_log
from benchmarks.recommender import PARAMS, loaded
from evenhand.recommend.dataset import OfferData, item_traits
from evenhand.recommend.feedback.asking import Knowledge, Questions, choose_questions
from evenhand.recommend.feedback.preferences import OfferPairs, fit_preferences
from evenhand.recommend.feedback.simulated import simulated_raters
from evenhand.recommend.offers import log_reference
from evenhand.recommend.offline.estimates import RowEstimates, stakes
from evenhand.recommend.offline.fitting import fit_estimates
from evenhand.recommend.settings import RaterSettings

ROUNDS = 4
Rule = Callable[[Knowledge, int, int], Questions]


def closest_calls(known: Knowledge, count: int, seed: int) -> Questions:
    """The policy's best two items, for the customers not yet asked about for whom they are closest."""
    worth = known.scores / stakes(known.scores) + known.head_start
    best = np.argsort(-worth)[:, :2]
    order = np.argsort(np.take_along_axis(worth, best, axis=1) @ [1, -1])
    rows = order[~np.isin(order, known.answered.rows)][:count]
    return Questions(rows, best[rows])


def random_pairs(known: Knowledge, count: int, seed: int) -> Questions:
    rng = np.random.default_rng([seed, len(known.answered)])
    rows = rng.choice(np.setdiff1d(np.arange(len(known.scores)), known.answered.rows), count, replace=False)
    return Questions(rows, rng.random((count, len(known.traits))).argsort(axis=1)[:, :2])


RULES: dict[str, Rule] = {"closest calls": closest_calls, "random pairs": random_pairs, "Evenhand": choose_questions}


def _catalogue(items: int, seed: int) -> tuple[OfferData, RowEstimates, np.ndarray]:
    """The raters' taste follows the items' traits in part, and has nothing to do with the log."""
    dataset = simulated_log("real gain", 8_000, 2_000, 0.2, seed, items).dataset
    estimates, rng = fit_estimates(dataset, PARAMS.reward_model, seed)[0], np.random.default_rng([seed, 3])
    traits, people = item_traits(dataset.about), np.column_stack([np.full(len(dataset), 2), estimates.contexts])
    slopes = traits @ rng.standard_normal((traits.shape[1], people.shape[1]))
    truth = people @ (slopes + rng.standard_normal(slopes.shape)).T
    return dataset, estimates, 1.4 * truth / stakes(truth)


def published(name: str, seed: int, *, like_the_log: bool = True) -> tuple[OfferData, RowEstimates, np.ndarray]:
    """Raters who are not `like_the_log` give each item the level of another, drawn at random."""
    dataset, estimates = loaded(name, seed)
    truth = simulated_raters(dataset, estimates, RaterSettings(), seed).true_preference
    levels = truth.mean(axis=0)
    return (
        dataset,
        estimates,
        truth if like_the_log else truth - levels + np.random.default_rng(seed).permutation(levels),
    )


def nothing_asked(dataset: OfferData, estimates: RowEstimates) -> Knowledge:
    """Before feedback, the policy follows the log's estimated rewards."""
    chances = special.softmax(estimates.rewards / stakes(estimates.rewards) / 0.1, axis=1)
    return Knowledge(
        contexts=estimates.contexts,
        traits=item_traits(dataset.about),
        scores=np.zeros(chances.shape),
        head_start=PARAMS.feedback.kl_weight * log_reference(chances),
        supported=np.ones(chances.shape, dtype=bool),
        customer=np.arange(len(chances)),
        answered=OfferPairs.none(),
    )


class Learning(NamedTuple):
    """After each sheet, and the share of the items that were `covered` in the end."""

    gains: list[float]
    ordered: list[float]
    covered: float


def learning(
    dataset: OfferData, estimates: RowEstimates, truth: np.ndarray, rule: Rule, count: int, seed: int
) -> Learning:
    rng, train, test = np.random.default_rng([seed, 4]), np.flatnonzero(dataset.mask("train")), dataset.mask("test")
    everyone, known = nothing_asked(dataset, estimates), nothing_asked(dataset, estimates.take(train))

    def value(scores: np.ndarray) -> float:
        worth = scores[test] / stakes(scores[test]) + everyone.head_start[test]
        return float((special.softmax(worth / PARAMS.feedback.kl_weight, axis=1) * truth[test]).sum(axis=1).mean())

    least, most, gains, ordered = value(everyone.scores), value(truth), [], []
    shuffled = np.flatnonzero(test)[:, None], rng.random(truth[test].shape).argsort(axis=1)
    for _ in range(ROUNDS):
        rows, actions = rule(known, count, seed)
        outcome = rng.random(count) < special.expit(truth[train[rows, None], actions] @ [1, -1])
        new = OfferPairs(np.column_stack([rows, rows]), actions, 1.0 * outcome, np.full(count, "rater"))
        answered = OfferPairs.joined([known.answered, new])
        of_all_rows = replace(answered, rows=train[answered.rows])
        scores = fit_preferences(
            estimates, dataset.units, of_all_rows, seed, group_term=False, traits=known.traits
        ).scores
        known = replace(known, answered=answered, scores=scores[train])
        gains.append((value(scores) - least) / (most - least))
        ordered.append(0.5 + np.sign(np.diff(scores[shuffled]) * np.diff(truth[shuffled])).mean() / 2)
    return Learning(gains, ordered, len(np.unique(known.answered.actions)) / len(known.traits))


CASES = {
    "shopping, 4 items": (partial(published, "shopping"), 375),
    "shopping, raters unlike the log": (partial(published, "shopping", like_the_log=False), 375),
    "demo_offers, 4 items": (partial(published, "demo_offers"), 100),
    "simulated, 30 items": (partial(_catalogue, 30), 250),
    "simulated, 1,000 items": (partial(_catalogue, 1_000), 500),
}


def gain() -> None:
    def rows() -> Iterator[list[object]]:
        for name, (make, count) in CASES.items():
            cases = [make(seed) for seed in SEEDS]
            for title, rule in RULES.items():
                found = [learning(*cases[seed], rule, count, seed) for seed in SEEDS]
                gains, ordered, covered = map(np.array, zip(*found, strict=True))
                figures = map(mean_and_error, [*gains.T, ordered[:, -1]])
                yield [name, count, title, *figures, f"{covered.mean():.0%}"]

    after = [f"gain after sheet {number + 1}" for number in range(ROUNDS)]
    print_table(["data", "questions a sheet", "rule", *after, "pairs in the right order", "items asked about"], rows())


def speed() -> None:
    known = {name: nothing_asked(*make(0)[:2]) for name, (make, _) in CASES.items()}
    print_table(
        ["data", "1,500 questions"],
        ([name, f"{seconds(partial(choose_questions, one, 1_500)):.1f} s"] for name, one in known.items()),
    )


if __name__ == "__main__":
    run({"gain": gain, "speed": speed})
