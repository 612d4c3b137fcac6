"""Without labels there is no accuracy. What can be measured is how many of the first model's answers a second keeps."""

from collections.abc import Iterator, Sequence

import numpy as np

from evenhand.messages.notice import Notice
from evenhand.messages.texts import AGREEMENT, first_answers_lost
from evenhand.text.audit.measures import mean_measure
from evenhand.text.results import ALL, Measure
from evenhand.text.scores import Scores

# Of the texts that steadily got one answer, a second model surely keeps less than this: no pass, and a collapse.
FEWEST_KEPT, COLLAPSED_BELOW = 0.8, 0.5


def agreement(scores: Sequence[Scores], units: np.ndarray, alpha: float) -> Iterator[Measure]:
    """Over all texts, and for each answer, since losing a rare one costs little of the whole."""
    agrees = [(one.answers == scores[0].answers).all(axis=1) for one in scores]
    yield mean_measure(AGREEMENT, ALL, agrees, units, alpha)
    yield from _by_answer(scores, units, alpha).values()


def answers_lost(scores: Sequence[Scores], units: np.ndarray, alpha: float, below: float = FEWEST_KEPT) -> list[Notice]:
    """A model also flips less by giving up an answer."""
    kept = {answer: measure["figures"][-1] for answer, measure in _by_answer(scores, units, alpha).items()}
    return [first_answers_lost(answer, found["value"]) for answer, found in kept.items() if found["high"] < below]


def _by_answer(scores: Sequence[Scores], units: np.ndarray, alpha: float) -> dict[str, Measure]:
    """Only where the first model gave a text and all its twins that answer, so that fairness asked for no change."""
    first = scores[0]
    names = [[f"not {name}", name] for name in first.classes] if first.head.is_multi_label else [first.classes]
    is_steady, found = np.asarray(~first.differs.any(axis=1)), {}
    for question, answers in enumerate(names):
        for answer, name in enumerate(answers):
            if (among := is_steady[:, question] & (first.answers[:, question] == answer)).any():
                kept = [one.answers[among, question] == answer for one in scores]
                found[name] = mean_measure(
                    AGREEMENT, f"first answered {name}, as were their twins", kept, units[among], alpha
                )
    return found
