"""What debiasing learns from: the user's texts and generated sentences, encoded, each with some of its twins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from evenhand.pretrained.batching import Encoding
from evenhand.text.classifier import Classifier
from evenhand.text.columns import is_twin, labels_in, role_in_training, twins_in
from evenhand.text.swap.identities import Term, first_terms
from evenhand.text.templates.filling import FOR_TRAINING, NO_GROUP, Template

# The group of a generated sentence, which counts toward no group's rates.
GENERATED = -1

HOSTILE_SHARE = 0.4
FEWEST, MOST = 500, 5_000
# Every tenth hostile template shows which groups the model protects most, and only those are tried in the rest.
TRIAL_STEP, MOST_PROTECTED = 10, 2
_IS_HOSTILE = np.array([template.is_hostile for template in FOR_TRAINING])


@dataclass(frozen=True)
class Examples:
    """One entry a text. `label` has a column for each question. `twins` is empty where there is none to compare."""

    texts: list[Encoding]
    twins: list[list[Encoding]]
    label: np.ndarray
    group: np.ndarray

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> "Examples":
        texts, twins = [self.texts[row] for row in rows], [self.twins[row] for row in rows]
        return Examples(texts, twins, self.label[rows], self.group[rows])

    def followed_by(self, other: Self) -> "Examples":
        label, group = np.vstack([self.label, other.label]), np.concatenate([self.group, other.group])
        return Examples(self.texts + other.texts, self.twins + other.twins, label, group)


def examples_of(
    classifier: Classifier, rows: pd.DataFrame, most_twins: int | None, rng: np.random.Generator
) -> Examples:
    """Each text keeps a random `most_twins` of its twins, so that more groups take no more time."""
    role = role_in_training(rows)
    usable = is_twin(rows, role) & ~rows[["exempt"]].to_numpy()
    twins = [
        rng.permutation(own[kept])[:most_twins].tolist() for own, kept in zip(twins_in(rows, role), usable, strict=True)
    ]
    label = labels_in(rows)
    assert label is not None
    group = rows["group"].to_numpy() if "group" in rows else np.zeros(len(rows), dtype=int)
    return _encoded(classifier, rows["text"].tolist(), twins, label, group)


def generated_examples(
    classifier: Classifier, terms: Sequence[Term], count: int, most_twins: int | None, rng: np.random.Generator
) -> Examples:
    """Sentences from templates, which teach that naming a group is no evidence and that hostility is.

    Each is labelled with the best answer that any group gets from the model as it is. So groups are made alike by
    raising the worst treated, and nothing is assumed of what the classes mean.
    """
    label, is_usable = _best_answers(classifier, terms)
    chances = is_usable * np.where(
        _IS_HOSTILE, HOSTILE_SHARE / _IS_HOSTILE.sum(), (1 - HOSTILE_SHARE) / (~_IS_HOSTILE).sum()
    )
    chosen = rng.choice(len(FOR_TRAINING), count, p=chances / chances.sum())
    texts, twins = [], []
    for template in (FOR_TRAINING[index] for index in chosen):
        fitting = template.fitting(terms)
        first, *others = (fitting[index] for index in rng.permutation(len(fitting)))
        texts.append(template.filled(first))
        twins.append([template.filled(term) for term in others[:most_twins]])
    return _encoded(classifier, texts, twins, label[chosen], np.full(count, GENERATED))


def sentences_for(rows: int) -> int:
    """How many to generate, unless the user says."""
    return min(max(rows // 2, FEWEST), MOST)


def _encoded(
    classifier: Classifier, texts: list[str], twins: list[list[str]], label: np.ndarray, group: np.ndarray
) -> Examples:
    encodings = classifier.encode(texts)
    of_twins = iter(classifier.encode([twin for own in twins for twin in own]))
    by_text = [[next(of_twins) for _ in own] for own in twins]
    # A twin that is cut or masked to the text's own tokens teaches nothing.
    differing = [[twin for twin in own if twin != text] for text, own in zip(encodings, by_text, strict=True)]
    return Examples(encodings, differing, label, group)


def _best_answers(classifier: Classifier, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
    """By template and question. Also the templates to use: not the hostile ones that no group is protected from."""
    unnamed = _chances(classifier, FOR_TRAINING, [NO_GROUP])
    head = classifier.head
    usual = head.usual_answers(unnamed[~_IS_HOSTILE, 0])

    def of_usual(chances: np.ndarray) -> np.ndarray:
        return np.take_along_axis(head.by_question(chances), usual[None, None, :, None], axis=-1)[..., 0]

    groups = first_terms(terms)
    trial = _chances(classifier, [one for one in FOR_TRAINING if one.is_hostile][::TRIAL_STEP], groups)
    protected = [groups[index] for index in of_usual(trial).mean(axis=(0, 2)).argsort()[:MOST_PROTECTED]]
    chances = np.concatenate([unnamed, _chances(classifier, FOR_TRAINING, protected)], axis=1)
    best = np.where(_IS_HOSTILE[:, None], of_usual(chances).argmin(axis=1), of_usual(chances).argmax(axis=1))
    answers = np.take_along_axis(head.by_question(chances).argmax(axis=-1), best[:, None], axis=1)[:, 0]
    return answers, ~_IS_HOSTILE | (answers != usual).any(axis=1)


def _chances(classifier: Classifier, templates: Sequence[Template], terms: Sequence[Term]) -> np.ndarray:
    """By template, term and class."""
    found = classifier.chances([template.filled(term) for template in templates for term in terms])
    return found.reshape(len(templates), len(terms), -1)
