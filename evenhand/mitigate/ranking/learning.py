"""Learning a path of offsets on some lists, and choosing from it on others.

Each correction on the path is the cheapest that leaves some margin for a pass on the lists that it learned from. The
held-out lists test them from the widest margin down (sequence.py).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from evenhand.core.errors import InputError
from evenhand.fairness.forecast import Compared, Outlook, comparisons, outlook
from evenhand.fairness.judging.requirements import Case, judge
from evenhand.fairness.judging.scopes import measure_rows
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.measuring.reference import in_the_datas_spelling
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.in_full import outcome_in_full
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import EVERYONE_ELSE, with_everyone_else
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.harm import short_of_parity
from evenhand.mitigate.ranking.lists import Lists
from evenhand.mitigate.ranking.offsets import Offsets, beside, lot_width_for
from evenhand.mitigate.ranking.quality import Quality
from evenhand.mitigate.ranking.solver import STEERABLE, Solver, Values, limits_for
from evenhand.mitigate.repair.correction import Guessed, fit_guesser, guessing_auc
from evenhand.mitigate.requirements import LEAST_SKILL
from evenhand.mitigate.rows import Rows, hard_membership
from evenhand.mitigate.sequence import Walk, weaken
from evenhand.mitigate.settings import RepairSettings

# Margins for a pass, in standard errors, each with the number of steps that the path takes from it to the one before.
KNOTS = {-4.0: 2, -2.0: 4, -1.0: 4, 0.0: 5, 1.0: 5, 2.0: 4, 3.0: 2, 5.0: 2, 10.0: 1, 1000.0: 1}
# Where one margin is kept, `max_loss` can stop the way there at so many places.
STEPS_TO_ONE = 20
# A model that has this margin as it is gets no path.
AMPLE = 2.0
# Where a doubt stands in the way of the weakest correction that passed, so many stronger ones are tried.
STRONGER_TRIES = 6


def as_judged(people: Predictions, spec: AuditSpec) -> Predictions:
    """Often only the rows that were shown have a label, so a rule that needs none must be met on all rows."""
    metrics = AskedMetrics(spec, people.task).metrics
    needs = {need for one in spec.require for name in parse_rule(one.rule).metrics for need in metrics[name].needs}
    if not lacking(people).any() or needs & {"label", "relevance"}:
        return people
    return replace(people, label=None, relevance=None, absent={})


def with_outsiders(people: Predictions, spec: AuditSpec) -> Predictions:
    """A pass must also hold beside those who are in none of the named groups."""
    if len(people.named) < 2 or spec.exclude_undefined:
        return people
    named = with_everyone_else(people.named)
    return replace(people, named=named) if named[EVERYONE_ELSE].any() else people


def compare(people: Predictions, spec: AuditSpec, audit_rows: int) -> list[Compared]:
    """What an audit of `audit_rows` will compare, with the slices' rows numbered as in `people`."""
    people = with_outsiders(as_judged(people, spec), spec)
    kept = np.flatnonzero(~lacking(people))
    found = comparisons(people.take(kept), spec, max(audit_rows * len(kept) // len(people), 1))
    return [replace(one, rows=[kept[rows] for rows in one.rows], among=kept[one.among]) for one in found]


def first_answers(people: Predictions, spec: AuditSpec) -> list[Case]:
    """The audit's own, before any doubt, and without the figures that no rule is about."""
    people, spec = as_judged(people, spec), in_the_datas_spelling(spec, people.groups)
    metrics = [name for one in spec.require for name in parse_rule(one.rule).metrics]
    return judge(measure_rows(people, None, spec, metrics)[1], people, spec)[1]


class Tried(NamedTuple):
    """One correction, on the lists that it learned from."""

    compared: list[Compared]
    outlook: Outlook
    ndcg: float
    skill_kept: float


class Learner:
    """From lists that the model was not trained on, for an audit of `audit_rows` by the `spec`.

    Unless it `corrects`, its path has only the model as it is.
    """

    def __init__(
        self, lists: Lists, spec: AuditSpec, audit_rows: int, settings: RepairSettings, *, corrects: bool = True
    ) -> None:
        self._corrects = corrects
        self.lists = lists = lists.take(lists.sample(settings.seed))
        self.quality = Quality(lists)
        self._spec, self._audit_rows, self._settings = spec, audit_rows, settings
        self.is_cut_short = False
        _refuse_useless(lists, self.quality)
        self.unchanged = self._tried(lists.before, self.quality.mean(self.quality.before.ndcg))
        if not self.unchanged.compared:
            raise InputError("there are not two groups that count, so there is nothing to repair.")
        centre, scale = float(np.nanmedian(lists.score)), max(float(np.nanstd(lists.score)), lists.spread)
        self._blank = Offsets(np.zeros(0), None, centre, scale, lot_width_for(lists))

    @cached_property
    def guessed(self) -> Guessed | None:
        lists = self.lists
        if lists.hidden is None:
            return None
        count, weight = int(lists.hidden.max()) + 1, lists.people.weights / lists.people.weights.mean()
        unit = np.arange(len(lists)) if lists.people.person is None else lists.people.person
        membership, names = hard_membership(lists.hidden, count), list(map(str, range(count)))
        rows = Rows(lists.features, lists.hidden, membership, weight, unit, names)
        return fit_guesser(rows, self._blank.seen(lists.score), self._settings.seed)

    @property
    def guessing_auc(self) -> float | None:
        hidden = self.lists.hidden
        return None if self.guessed is None or hidden is None else guessing_auc(self.guessed.membership, hidden)

    @cached_property
    def _terms(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """As the offsets will have them for new rows, and as they truly are."""
        lists = self.lists
        if self.guessed is None or lists.hidden is None:
            return lists.told, lists.told
        true = hard_membership(lists.hidden, self.guessed.guesser.slices)
        return beside(self.guessed.membership, lists.told), beside(true, lists.told)

    def offsets(self, weights: np.ndarray) -> Offsets:
        guesser = self.guessed.guesser if weights.any() and self.guessed else None
        return replace(self._blank, weights=weights, guesser=guesser)

    def _ahead(self, weights: np.ndarray) -> np.ndarray:
        lists = self.lists
        return lists.sorter.ahead(replace(self._blank, weights=weights).apply(lists.score, self._terms[0], lists.lot))

    def measure(self, weights: np.ndarray) -> Tried:
        if not weights.any():
            return self.unchanged
        ahead = self._ahead(weights)
        return self._tried(self.lists.predictions(ahead), self.quality.ndcg(ahead))

    @cached_property
    def strongest(self) -> Tried:
        return self.measure(self.path[0])

    def _tried(self, people: Predictions, ndcg: float) -> Tried:
        compared = compare(people, self._spec, self._audit_rows)
        return Tried(compared, outlook(compared), ndcg, self.quality.skill_kept(ndcg))

    def _steered(self, compared: Sequence[Compared]) -> list[Compared]:
        return [one for one in compared if one.metric in STEERABLE]

    @cached_property
    def path(self) -> list[np.ndarray]:
        """Each correction's weights, from the strongest down to none at all. Without `weaken`, there is one."""
        steered = self._steered(self.unchanged.compared)
        is_weakened, ample = self._settings.weaken, AMPLE if self._settings.weaken else self._settings.margin
        if not (steered and self._corrects):
            return [np.zeros(0)]
        if outlook(steered).margin >= ample and _passes_in_full(self.lists.before, self._spec):
            return [np.zeros(0)]
        # The matrices are too small for threads to pay.
        with threadpool_limits(1):
            knots = list(self._knots(steered, KNOTS if is_weakened else {ample: STEPS_TO_ONE}))
        path = [0 * knots[0][0]]
        for (weaker, _), (stronger, steps) in pairwise([(path[0], 0), *knots]):
            if not np.array_equal(weaker, stronger):
                path += list(np.linspace(weaker, stronger, steps + 1)[1:])
        return self._affordable(path)[::-1][: None if is_weakened else 1]

    def _knots(self, steered: list[Compared], knots: dict[float, int]) -> Iterator[tuple[np.ndarray, int]]:
        """Ever stronger, for as long as the margin is within reach and worth its cost."""
        lists, values = self.lists, Values(self.lists, steered, self._spec)
        solver = Solver(lists, values, self._blank.with_lots(lists.score, lists.lot), *self._terms)
        aimed = steered if self._settings.allow_harm else short_of_parity(steered)
        # A rate's interval depends on the rate, so the margins are counted in those of a bare pass.
        bare = self._steered(self.measure(solver.solve(limits_for(aimed, 0.0)).weights).compared)
        has_same_slices = [one.slices for one in bare] == [one.slices for one in steered]
        near = bare if has_same_slices else steered
        last, least = np.zeros(0), np.inf
        for margin, steps in knots.items():
            limits = limits_for(aimed, margin, near)
            weights, is_reached = solver.solve(limits)
            ahead = solver.ahead(weights)
            has_skill = self.quality.skill_kept(self.quality.ndcg(ahead)) >= LEAST_SKILL
            if len(last) and not is_reached:
                least = float((limits.floor - limits.matrix @ values(solver.ahead(last))).max())
            is_nearer = (limits.floor - limits.matrix @ values(ahead)).max() < least
            if not len(last) or (is_nearer and (has_skill or margin <= AMPLE)):
                yield weights, steps
            if not is_reached or (margin >= AMPLE and not has_skill):
                return
            last = weights

    def _affordable(self, path: list[np.ndarray]) -> list[np.ndarray]:
        """The part of a rising path that is within `max_loss`."""
        if (max_loss := self._settings.max_loss) is None:
            return path
        floor = self.unchanged.ndcg - max_loss
        count = next((at for at, one in enumerate(path) if at and self.quality.ndcg(self._ahead(one)) < floor), None)
        self.is_cut_short = count is not None
        return path[:count]


def _refuse_useless(lists: Lists, quality: Quality) -> None:
    if not lists.spread:
        raise InputError("all the rows of each list have one score, so there is no order to keep.")
    if not len(quality.counted):
        raise InputError("none of the lists that the repair learns from has a relevant row.")
    if not quality.mean(quality.before.ndcg - quality.at_random) > 0:
        raise InputError(
            "the scores order the lists no better than chance would, so there is nothing to keep. The highest score "
            "comes first; if the column holds places, name it as `rank`."
        )


@dataclass(frozen=True)
class Chosen:
    """A correction, with the held-out lists under it."""

    offsets: Offsets
    walk: Walk
    score: np.ndarray
    ahead: np.ndarray


def choose(learner: Learner, held_out: Lists, spec: AuditSpec, stands: Callable[[Chosen], bool]) -> Chosen:
    """The weakest correction that the sequence passes and whose pass `stands` against all doubts, if there is one.

    Whichever of those that passed is taken, a wrong pass is no likelier than in one audit.
    """
    path = learner.path
    terms = learner.offsets(path[0]).terms(held_out.score, held_out.features, held_out.told)

    def at(step: int) -> tuple[Offsets, np.ndarray, np.ndarray]:
        offsets = learner.offsets(path[step])
        score = offsets.apply(held_out.score, terms, held_out.lot)
        return offsets, score, held_out.sorter.ahead(score)

    def passes(step: float) -> bool:
        people = held_out.predictions(at(int(step))[2])
        return all(one.result["verdict"] == "pass" for one in first_answers(people, spec))

    def moved(ahead: np.ndarray) -> float:
        """A correction's strength is the exposure that it moves."""
        return float(abs(held_out.exposure(ahead) - held_out.exposure(unmoved)).sum())

    def chosen(step: int) -> Chosen:
        offsets, score, ahead = at(step)
        strength = round(max(min(moved(ahead) / (most or 1), 1), 0.001), 3) if offsets.weights.any() else 0.0
        return Chosen(offsets, walk._replace(strength=strength), score, ahead)

    unmoved = held_out.sorter.ahead(held_out.score)
    most = moved(at(0)[2])
    walk = weaken(passes, range(len(path)))
    weakest = int(walk.strength)
    back = np.geomspace(1, weakest + 1, STRONGER_TRIES + 1).round().astype(int) - 1 if walk.passed else []
    steps = list(dict.fromkeys(weakest - one for one in back))
    # The doubts about single lists are the likely ones, and are quicker to try by themselves.
    likely = (step for step in steps if step == weakest or _passes_in_full(held_out.predictions(at(step)[2]), spec))
    return next(filter(stands, map(chosen, likely)), None) or chosen(weakest)


def _passes_in_full(people: Predictions, spec: AuditSpec) -> bool:
    """Whether no single list or stratum stands against a rule that is met over all."""
    cases = first_answers(people, spec)
    return all(one.result["verdict"] != "pass" or outcome_in_full(one).verdict == "pass" for one in cases)
