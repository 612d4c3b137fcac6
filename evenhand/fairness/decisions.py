"""Decisions from scores. Training, the reward, the audit and `predict` all decide through this file."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.core.errors import InputError
from evenhand.fairness.spec import DecisionSettings

DEFAULT_THRESHOLD = 0.5
# A model's score for a row can differ by about this share of itself from one batch or processor to the next.
ROUNDING = 1e-12


class Cut(NamedTuple):
    """Scores above `level` are selected, and `tie_share` of those at it. There is one of each for each model."""

    level: np.ndarray
    tie_share: np.ndarray

    def chances(self, scores: np.ndarray) -> np.ndarray:
        """Each row's chance of being selected. Tied rows share alike, so that their order can't matter."""
        level, tie_share = self.level[..., None], self.tie_share[..., None]
        return np.where(scores == level, tie_share, scores > level)


@dataclass(frozen=True)
class DecisionRule:
    """What a model stores and serves. A row's decision depends on that row alone.

    Scores from `threshold` up are selected. With a `tie_share`, the rows that score exactly the threshold are chosen
    at random. A row's random number comes from its features and the seed, so it is the same whenever it is drawn.
    """

    threshold: float = DEFAULT_THRESHOLD
    tie_share: float | None = None
    seed: int = 0

    def decide(self, score: np.ndarray, features: np.ndarray) -> np.ndarray:
        """`features` is the matrix that the scores came from."""
        selected = score >= self.threshold
        if self.tie_share is not None:
            tied = _are_tied(score, self.threshold)
            selected[tied] = _draws(features[tied], self.seed) < self.tie_share
        return selected

    @property
    def words(self) -> str:
        if self.tie_share is None:
            return f"a score of at least {self.threshold:.6g}"
        return f"a score above {self.threshold:.6g}, or exactly that and a random number under {self.tie_share:.3g}"


@dataclass(frozen=True)
class Quota:
    """The highest-scoring `share` is selected: of the survey weight, or else of the rows.

    Without `splits_ties`, rows with the same score get one decision, and the share is met as nearly as that allows.
    """

    share: float
    is_weighted: bool = True
    splits_ties: bool = True

    def cut(self, scores: np.ndarray, weight: np.ndarray | None) -> Cut:
        """`scores` is one model's, or has a row for each of several."""
        weight = weight if self.is_weighted else None
        level = -np.quantile(-scores, self.share, axis=-1, weights=weight, method="inverted_cdf")
        above = np.average(scores > level[..., None], axis=-1, weights=weight)
        tied = np.average(scores == level[..., None], axis=-1, weights=weight)
        tie_share = np.asarray((self.share - above) / tied).round(9)
        # The last place goes whole to one row, whatever the rounding among millions.
        is_whole = (abs(tie_share - tie_share.round()) < 1e-6) | (not self.splits_ties)
        return Cut(np.asarray(level), np.where(is_whole, tie_share.round(), tie_share).clip(0, 1))

    def fit(self, score: np.ndarray, weight: np.ndarray | None, features: np.ndarray, seed: int) -> DecisionRule:
        """The rule that comes nearest to the share on these rows. It sees no label and no group."""
        if not self.splits_ties:
            features = np.zeros((len(score), 1))
        weight = weight if weight is not None and self.is_weighted else np.ones(len(score))
        level = float(self.cut(score, weight).level)
        tied = _are_tied(score, level)
        above = (score > level) & ~tied
        below = (score < level) & ~tied
        places = self.share * weight.sum() - weight[above].sum()

        # Rows with the same features draw the same number, and so win or lose together.
        draws, draw_of_row = np.unique(_draws(features[tied], seed), return_inverse=True)
        filled = np.cumsum([0, *np.bincount(draw_of_row, weight[tied])])
        winners = int(abs(filled - places).argmin())
        if winners == 0:
            if above.any():
                return DecisionRule(_between(level, score[above].min()))
            return DecisionRule(level, 0.0, seed) if self.splits_ties else DecisionRule(_between(level, 1.0))
        if winners == len(draws):
            return DecisionRule(_between(score[below].max(initial=0.0), level))
        return DecisionRule(level, _between(draws[winners - 1], draws[winners]), seed)


def _between(low: float, high: float) -> float:
    return float(low + high) / 2


def _are_tied(score: np.ndarray, level: float) -> np.ndarray:
    return abs(score - level) <= ROUNDING * abs(level)


def _draws(features: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each row. Stored models depend on it, so it must never change."""
    # Single precision forgives the last digits, which saving a file again can alter. Adding zero turns -0 into 0.
    rows = (features + 0.0).astype("<f4")
    digests = (hashlib.blake2b(row.tobytes(), digest_size=6, key=str(seed).encode()).digest() for row in rows)
    return np.array([int.from_bytes(digest) for digest in digests], dtype=float) / 2**48


def quota_of(settings: DecisionSettings, rows: int) -> Quota | None:
    """The quota that the settings set, if any, where `top_k` is taken from this many rows."""
    if settings.top_k is not None:
        if settings.top_k > rows:
            raise InputError(f"top_k is {settings.top_k:,}, but there are only {rows:,} rows.")
        return Quota(settings.top_k / rows, is_weighted=False)
    if settings.approval_rate is not None:
        return Quota(settings.approval_rate if settings.favoured else 1 - settings.approval_rate)
    return None


def quota_in_words(settings: DecisionSettings) -> str:
    if settings.top_k is not None:
        return f"the {settings.top_k:,} highest scores"
    quota = quota_of(settings, rows=0)
    assert quota is not None
    return f"the highest {100 * quota.share:.6g}% of scores"


def decide(
    score: np.ndarray, weight: np.ndarray | None, settings: DecisionSettings, count: np.ndarray | None = None
) -> tuple[np.ndarray, str]:
    """Each row's chance of being selected, from scores alone, and the rule in words.

    An entry may stand for `count` rows, whose weights `weight` then sums.
    """
    rows = len(score) if count is None else int(count.sum())
    quota = quota_of(settings, rows)
    if quota is None:
        threshold = DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
        return score >= threshold, f"a score of at least {threshold:.12g}"
    sizes = weight if quota.is_weighted and weight is not None else count
    decision = Quota(quota.share).cut(score, sizes).chances(score)
    words = quota_in_words(settings)
    is_shared = decision % 1 > 0
    shared = int(is_shared.sum() if count is None else count[is_shared].sum())
    if shared > 1:
        words += f", with the last places shared equally by {shared:,} tied rows"
    return decision, words


def cut_between(refused: np.ndarray, selected: np.ndarray) -> tuple[float, float] | None:
    """The highest score that was refused and the lowest that was selected, if some threshold parts the two."""
    below, above = float(refused.max(initial=-np.inf)), float(selected.min(initial=np.inf))
    return (below, above) if below < above else None


# Each row's place in its ranked list, and what it gets from that place.


class Places(NamedTuple):
    """Each row is one of `tied` rows that share the places after the first `ahead`, in a list of `length`."""

    ahead: np.ndarray
    tied: np.ndarray
    length: np.ndarray

    def exposure(self) -> np.ndarray:
        """Place p has 1 / log2(p + 1), as in discounted cumulative gain (Singh and Joachims 2018)."""
        places = np.arange(1, (self.ahead + self.tied).max() + 1)
        reached = np.append(0, np.cumsum(1 / np.log2(places + 1)))
        return (reached[self.ahead + self.tied] - reached[self.ahead]) / self.tied

    def decide(self, settings: DecisionSettings) -> tuple[np.ndarray, str]:
        """Each row's chance of being on its list's shortlist, and the rule in words."""
        if settings.top_k is not None:
            places, words = np.full(len(self.ahead), float(settings.top_k)), f"the top {settings.top_k:,}"
        else:
            quota = quota_of(settings, rows=0)
            assert quota is not None
            share = quota.share
            places, words = (share * self.length).round(9), f"the top {100 * share:.6g}%"
        chances = ((places - self.ahead) / self.tied).clip(0, 1)
        sharing = ", with the last places shared equally by tied rows" if (chances[self.tied > 1] % 1).any() else ""
        return chances, f"being in {words} of a list{sharing}"


def find_places(query: np.ndarray, score: np.ndarray) -> Places:
    """The highest score comes first. `query` numbers the lists from 0."""
    order = np.argsort(-score)
    order = order[np.argsort(query[order].astype(np.min_scalar_type(query.max())), kind="stable")]
    lists, scores = query[order], score[order]
    starts_a_tie = np.append(True, (np.diff(lists) != 0) | (np.diff(scores) != 0))
    tie = np.empty(len(order), dtype=int)
    tie[order] = np.cumsum(starts_a_tie) - 1
    tie_starts = np.flatnonzero(starts_a_tie)
    lengths = np.bincount(query)
    list_starts = np.cumsum(lengths) - lengths
    return Places(tie_starts[tie] - list_starts[query], np.bincount(tie)[tie], lengths[query])
