"""Which comparisons to put to raters: every item first, and then those that teach most about what to offer.

The preference model's posterior is taken as normal (Laplace). A draw from it that would change a customer's offers
makes a contest between two items, which answers could settle. A question is worth the variance that it is expected to
take out of all contests, as in an I-optimal design.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special
from threadpoolctl import threadpool_limits

from evenhand.recommend.feedback.preferences import MOST_TRAITS, OfferPairs
from evenhand.recommend.offline.estimates import stakes

# A batch of questions is picked among a few for each of these customers, on one set of draws.
BATCH, CUSTOMERS, DRAWS, CONTESTS_EACH = 25, 300, 192, 3
# So many coefficients have a joint covariance. Past FEW_ITEMS, each item's own have one apart.
MOST_JOINT, FEW_ITEMS, MOST_FEATURES = 600, 12, 32
MOST_ANSWERS = 20_000


class Questions(NamedTuple):
    """Each has a customer's row, and two `actions`."""

    rows: np.ndarray
    actions: np.ndarray


@dataclass(frozen=True)
class Knowledge:
    """What is known before asking. The tables have a row for each training row.

    Attributes:
        scores: The preference model's, in log-odds, which are 0 before any answer.
        head_start: What fine-tuning adds to an item for the earlier policy's sake, in units of the scores' spread.
        supported: Whether the item may be offered.
        customer: Rows that would ask the same question have the same number.
        has: What each customer has already, and is not asked about.
        person: Whose each row is, where a person can be several customers, as on different days.
    """

    contexts: np.ndarray
    traits: np.ndarray
    scores: np.ndarray
    head_start: np.ndarray
    supported: np.ndarray
    customer: np.ndarray
    answered: OfferPairs
    list_size: int = 1
    has: np.ndarray | None = None
    person: np.ndarray | None = None


@threadpool_limits.wrap(1)
def choose_questions(known: Knowledge, count: int, seed: int = 0) -> Questions:
    """Up to `count`, in the order of their worth. No person comes twice until all have come, and no question does."""
    answered, rng = known.answered, np.random.default_rng([seed, len(known.answered)])
    posterior = _Posterior(known, rng)
    rows = np.unique(known.customer, return_index=True)[1]
    person = np.unique(known.customer if known.person is None else known.person, return_inverse=True)[1]
    has_customer = answered.has_customer
    earlier = Questions(answered.rows[has_customer, 0], answered.actions[has_customer])
    asked = set(_keys(known, earlier).tolist())
    turns = np.zeros(person.max() + 1, dtype=int)
    turns[person[earlier.rows]] = 1
    is_covered = np.bincount(answered.actions.ravel(), minlength=len(known.traits)) > 0
    if known.has is not None:
        is_covered |= known.has.all(axis=0)

    batches = [Questions(rows[:0], np.zeros((0, 2), dtype=int))]
    while (left := count - sum(len(one.rows) for one in batches)) > 0:
        waiting = _one_each(rows[turns[person[rows]] == turns.min()], person, rng)
        waiting = rng.choice(waiting, min(CUSTOMERS, len(waiting)), replace=False)
        draws = posterior.draw()
        contests = _contests(known, posterior.features, draws, waiting)
        candidates = _joined([contests, _at_random(waiting, is_covered, rng)])
        is_new = np.array([key not in asked for key in _keys(known, candidates).tolist()])
        if known.has is not None:
            is_new &= ~known.has[candidates.rows[:, None], candidates.actions].any(axis=1)
        if not is_new.any():
            break
        candidates = Questions(candidates.rows[is_new], candidates.actions[is_new])
        batch = _pick(known, posterior, draws, contests, candidates, is_covered, min(left, BATCH))
        if not len(batch.rows):
            # Nearly everyone has the items that are left.
            is_covered[:] = True
            continue
        posterior.expect(batch)
        # Those on this sheet wait behind those on earlier ones.
        turns[person[batch.rows]] += 2
        asked.update(_keys(known, batch).tolist())
        batches.append(batch)
    return _joined(batches)


def _one_each(rows: np.ndarray, person: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Any one of each person's rows."""
    if len(np.unique(person[rows])) < len(rows):
        rows = rng.permutation(rows)
    return rows[np.unique(person[rows], return_index=True)[1]]


def _joined(parts: list[Questions]) -> Questions:
    return Questions(*map(np.concatenate, zip(*parts, strict=True)))


def _keys(known: Knowledge, questions: Questions) -> np.ndarray:
    items = len(known.traits)
    return known.customer[questions.rows] * items**2 + np.sort(questions.actions) @ [items, 1]


class _Posterior:
    """Of the error in the scores. At first, items' levels and customers' tastes each vary by 1 in log-odds."""

    def __init__(self, known: Knowledge, rng: np.random.Generator) -> None:
        self._scores, self._rng = known.scores, rng
        items, traits = len(known.traits), known.traits[:, :MOST_TRAITS]
        traits = traits / np.sqrt((traits**2).sum(axis=1).mean() or 1)
        self._own_size = np.sqrt(0.5) if traits.any() else 1.0
        self._joint = self._own_size * traits
        if is_few := items <= FEW_ITEMS:
            self._joint = np.linalg.cholesky(self._joint @ self._joint.T + self._own_size**2 * np.eye(items))
        width = MOST_JOINT // items if is_few else MOST_FEATURES
        tastes = _principal(known.contexts, width - 1)
        # The last row is for answers that name no customer.
        self.features = np.column_stack([np.ones(len(tastes) + 1), np.vstack([tastes, 0 * tastes[:1]])])
        width = self.features.shape[1]
        self._precision = np.eye(self._joint.shape[1] * width)
        self._own_precision = None if is_few else np.tile(np.eye(width) / self._own_size**2, (items, 1, 1))
        answered = known.answered
        if len(answered):
            some = rng.permutation(len(answered))[:MOST_ANSWERS]
            information = _information(answered.margin(known.scores)[some]) * len(answered) / len(some)
            self._add(answered.rows[some].clip(-1), answered.actions[some], information)

    def expect(self, questions: Questions) -> None:
        """What an answer teaches hardly depends on which it is, so it can be counted before it is given."""
        self._add(np.column_stack([questions.rows] * 2), questions.actions, self.information(questions))

    def information(self, questions: Questions) -> np.ndarray:
        return _information(self._scores[questions.rows[:, None], questions.actions] @ [1, -1])

    def _add(self, rows: np.ndarray, actions: np.ndarray, information: np.ndarray) -> None:
        features = self.features[rows] * np.sqrt(information)[:, None, None]
        design = np.einsum("qsj,qsf,s->qjf", self._joint[actions], features, [1, -1]).reshape(len(rows), -1)
        self._precision += design.T @ design
        if self._own_precision is not None:
            for item in np.unique(actions):
                own = features[actions == item]
                self._own_precision[item] += own.T @ own

    def draw(self) -> np.ndarray:
        """Errors in the coefficients, by item, feature and draw."""
        items, width = len(self._joint), self.features.shape[1]
        noise = self._rng.standard_normal((len(self._precision), DRAWS))
        joint = linalg.solve_triangular(np.linalg.cholesky(self._precision).T, noise) if len(noise) else noise
        draws = np.tensordot(self._joint, joint.reshape(-1, width, DRAWS), 1)
        if self._own_precision is not None:
            spread = np.linalg.cholesky(np.linalg.inv(self._own_precision))
            draws += spread @ self._rng.standard_normal((items, width, DRAWS))
        return draws


def _principal(contexts: np.ndarray, most: int) -> np.ndarray:
    """The first principal components, with variances that add up to 1."""
    centred = contexts - contexts.mean(axis=0)
    components = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :most]
    return components / np.sqrt(components.var(axis=0).sum() or 1)


def _information(margin: np.ndarray) -> np.ndarray:
    """An answer that can be foreseen teaches little."""
    return special.expit(margin) * special.expit(-margin)


def _contests(known: Knowledge, features: np.ndarray, draws: np.ndarray, rows: np.ndarray) -> Questions:
    """Wherever a draw would put an item on the list in place of one that is on it now."""

    def worth(scores: np.ndarray) -> np.ndarray:
        return np.where(known.supported[rows], scores + stakes(scores) * known.head_start[rows], -np.inf)

    found, each = [], np.arange(len(rows))
    listed = np.argpartition(-worth(known.scores[rows]), known.list_size - 1)[:, : known.list_size]
    for turn in range(CONTESTS_EACH):
        drawn = worth(known.scores[rows] + features[rows] @ draws[:, :, turn].T)
        weakest = listed[each, np.take_along_axis(drawn, listed, axis=1).argmin(axis=1)]
        to_beat = drawn[each, weakest]
        np.put_along_axis(drawn, listed, -np.inf, axis=1)
        rival = drawn.argmax(axis=1)
        is_open = drawn[each, rival] > to_beat
        found.append(Questions(rows[is_open], np.column_stack([weakest, rival])[is_open]))
    return _joined(found)


def _at_random(rows: np.ndarray, is_covered: np.ndarray, rng: np.random.Generator) -> Questions:
    """Pairs of the items that nobody was asked about, as far as there are any."""
    rows, missing = np.resize(rows, CUSTOMERS), np.flatnonzero(~is_covered)
    among = missing if len(missing) > 1 else np.arange(len(is_covered))
    first = np.full(len(rows), missing[0]) if len(missing) == 1 else rng.integers(len(among), size=len(rows))
    second = (first + rng.integers(1, len(among), size=len(rows))) % len(among)
    return Questions(rows, among[np.column_stack([first, second])])


def _pick(
    known: Knowledge,
    posterior: _Posterior,
    draws: np.ndarray,
    contests: Questions,
    candidates: Questions,
    is_covered: np.ndarray,
    count: int,
) -> Questions:
    """One at a time, each given those before it. `is_covered` is kept up to date."""

    def errors(questions: Questions) -> np.ndarray:
        """In each one's margin. Their products with each other are covariances."""
        features = posterior.features[questions.rows]
        places = (questions.actions[:, :, None] * features.shape[1] + np.arange(features.shape[1])).ravel()
        starts = 2 * features.shape[1] * np.arange(len(features) + 1)
        coefficients = draws.reshape(-1, DRAWS)
        values = np.hstack([features, -features]).ravel()
        design = sparse.csr_array((values, places, starts), shape=(len(features), len(coefficients)))
        return design @ coefficients / DRAWS**0.5

    own, noise = errors(candidates), 1 / posterior.information(candidates).clip(min=1e-6)
    # The covariances of each candidate with the contests, in as few columns as keep their sums of squares.
    at_stake = errors(contests) if len(contests.rows) else own
    shared = own @ linalg.qr(at_stake, mode="r")[0][:DRAWS].T
    picked: list[int] = []
    is_free = np.ones(len(own), dtype=bool)
    for _ in range(count):
        covers = (~is_covered[candidates.actions]).sum(axis=1)
        is_eligible = is_free & (covers == min((~is_covered).sum(), 2))
        if not is_eligible.any():
            break
        total = np.einsum("qd,qd->q", own, own) + noise
        worth = np.einsum("qc,qc->q", shared, shared) / total
        picked.append(best := int(np.where(is_eligible, worth, -1).argmax()))
        # The draws shrink along the question's own errors, as in a square-root Kalman filter.
        with_best = own @ own[best]
        shared -= np.outer(with_best, shared[best] / total[best])
        own -= np.outer(with_best, own[best] / (total[best] + np.sqrt(total[best] * noise[best])))
        is_free &= candidates.rows != candidates.rows[best]
        is_covered[candidates.actions[best]] = True
    return Questions(candidates.rows[picked], candidates.actions[picked])
