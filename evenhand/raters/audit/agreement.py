"""How far raters agree at all, and whom their majority overrules."""

import numpy as np

from evenhand.raters.audit.disagreement import BLOCKS
from evenhand.raters.audit.opinions import Opinions, cell_means
from evenhand.raters.estimates import ByRater, Estimate, agreement, jackknife_error
from evenhand.raters.feedback import Feedback

# It takes three raters for a majority that can overrule one.
QUORUM = 3
MOST_LABELS = 10


def krippendorffs_alpha(feedback: Feedback, seed: int = 0) -> Estimate:
    """Ratings are numbers. For pairs, the unit is the question, and a choice of either side or a tie is a category."""
    if feedback.second is None:
        unit, columns = feedback.first, [feedback.answer - feedback.answer.mean()]
    else:
        questions = feedback.comparisons.questions
        unit, columns = questions.of_comparison, [questions.outcome == answer for answer in (0, 0.5, 1)]
    # A rater's first answer counts, since raters are not compared with themselves.
    firsts = np.unique(unit.astype(np.int64) * len(feedback.raters) + feedback.rater, return_index=True)[1]
    firsts = firsts[np.bincount(unit[firsts])[unit[firsts]] > 1]
    unit, values = np.unique(unit[firsts], return_inverse=True)[1], [column[firsts] * 1.0 for column in columns]
    raters, rater = np.unique(feedback.rater[firsts], return_inverse=True)
    if len(raters) < QUORUM:
        what = "item" if feedback.second is None else "pair"
        return Estimate(reason=f"it needs {QUORUM} raters who each judged the same {what} as another")

    @np.errstate(divide="ignore", invalid="ignore")
    def alpha(kept: np.ndarray) -> float:
        count = np.bincount(unit, kept)
        is_paired, within, overall = count > 1, 0.0, 0.0
        size = count[is_paired].sum()
        for column in values:
            total, squares = (np.bincount(unit, kept * column**power)[is_paired] for power in (1, 2))
            within += ((count[is_paired] * squares - total**2) / (count[is_paired] - 1)).sum() / size
            overall += (squares.sum() - total.sum() ** 2 / size) / (size - 1)
        return 1 - within / overall if overall > 1e-12 else np.nan

    blocks = min(BLOCKS, len(raters))
    block = (np.random.default_rng(seed).permutation(len(raters)) % blocks)[rater]
    value, error = alpha(block >= 0), jackknife_error(np.array([alpha(block != at) for at in range(blocks)]))
    if not np.isfinite(value + error):
        return Estimate(reason="the answers that can be compared are too few, or all the same")
    # Raters who agree on each of a few units leave the jackknife nothing to vary.
    return Estimate(value, np.hypot(error, 2 / (len(unit) - unit.max())), blocks - 1, (-1.0, 1.0))


def overruled(feedback: Feedback, opinions: Opinions) -> ByRater:
    """The share of each rater's preferences that the pooled answers reverse. It ignores how harshly anyone rates."""
    comparisons = feedback.comparisons
    margins = comparisons.margins(opinions.consensus)
    has_quorum = np.minimum(opinions.seen_by[comparisons.first], opinions.seen_by[comparisons.second]) >= QUORUM
    if feedback.second is not None:
        # Where the very question was put to enough raters, their votes decide it.
        questions = comparisons.questions
        _, question, votes = cell_means(comparisons.rater, questions.of_comparison, questions.outcome - 0.5)
        lead = np.bincount(question, votes)[questions.of_comparison] * np.sign(comparisons.second - comparisons.first)
        margins = np.where(np.bincount(question)[questions.of_comparison] >= QUORUM, lead, margins)
    # An even vote overrules nobody.
    margins = np.where(abs(margins) < 1e-9, comparisons.outcome - 0.5, margins)
    return agreement(comparisons.take(has_quorum), -margins[has_quorum], len(feedback.raters))


def other_label(feedback: Feedback, opinions: Opinions) -> ByRater | None:
    """The share of each rater's ratings that another rating of that item outnumbers. A harsh rater's often are."""
    if feedback.second is not None or len(labels := np.unique(feedback.answer)) > MOST_LABELS:
        return None
    cell = feedback.first * len(labels) + np.searchsorted(labels, feedback.answer)
    votes = np.bincount(cell, minlength=len(feedback.items) * len(labels))
    is_outvoted = votes[cell] < votes.reshape(-1, len(labels)).max(axis=1)[feedback.first]
    counted = opinions.seen_by[feedback.first] >= QUORUM
    return ByRater.of(feedback.rater[counted], is_outvoted[counted], len(feedback.raters))
