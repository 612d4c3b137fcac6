"""What debiasing learns from: texts, encoded, each with some of its twins."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from evenhand.text.batching import Encoding
from evenhand.text.classifier import Classifier
from evenhand.text.columns import is_twin, labels_in, role_in_training, twins_in

# The group of a generated sentence, which counts toward no group's rates.
GENERATED = -1


@dataclass(frozen=True)
class Lessons:
    """One entry a text. `label` has a column for each question. `twins` is empty where there is none to compare."""

    texts: list[Encoding]
    twins: list[list[Encoding]]
    label: np.ndarray
    group: np.ndarray

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> "Lessons":
        texts, twins = [self.texts[row] for row in rows], [self.twins[row] for row in rows]
        return Lessons(texts, twins, self.label[rows], self.group[rows])

    def followed_by(self, other: Self) -> "Lessons":
        label, group = np.vstack([self.label, other.label]), np.concatenate([self.group, other.group])
        return Lessons(self.texts + other.texts, self.twins + other.twins, label, group)


def lessons_of(classifier: Classifier, rows: pd.DataFrame, most_twins: int | None, rng: np.random.Generator) -> Lessons:
    """Each text keeps a random `most_twins` of its twins, so that more groups take no more time."""
    role = role_in_training(rows)
    usable = is_twin(rows, role) & ~rows[["exempt"]].to_numpy()
    twins = [
        rng.permutation(own[kept])[:most_twins].tolist() for own, kept in zip(twins_in(rows, role), usable, strict=True)
    ]
    label = labels_in(rows)
    assert label is not None
    group = rows["group"].to_numpy() if "group" in rows else np.zeros(len(rows), dtype=int)
    return encoded(classifier, rows["text"].tolist(), twins, label, group)


def encoded(
    classifier: Classifier, texts: list[str], twins: list[list[str]], label: np.ndarray, group: np.ndarray
) -> Lessons:
    encodings = classifier.encode(texts)
    of_twins = iter(classifier.encode([twin for own in twins for twin in own]))
    by_text = [[next(of_twins) for _ in own] for own in twins]
    # A twin that is cut or masked to the text's own tokens teaches nothing.
    differing = [[twin for twin in own if twin != text] for text, own in zip(encodings, by_text, strict=True)]
    return Lessons(encodings, differing, label, group)
