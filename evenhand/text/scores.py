"""A model's answers for texts and their twins, and what else Evenhand stores beside a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from evenhand.core import storage
from evenhand.text.columns import UNKNOWN
from evenhand.text.dataset import TextData
from evenhand.text.results import TextRecord

MULTI_LABEL = "multi_label_classification"

SCORES_FORMAT = 2
SCORES_FILE, ABOUT_FILE = "scores.parquet", "scores.json"
PROBE_FILE, UNSEEN_FILE = "probe_scores.parquet", "unseen_scores.parquet"
# A model has collapsed when it gives other answers than its commonest this much less often than the labels do.
COLLAPSE = 0.1

RECORD_FORMAT = 1
RECORD_FILE = "evenhand.json"

Kind = Literal["classes", "single_logit", "multi_label"]


@dataclass(frozen=True)
class Head:
    """What a model's outputs mean: one class of several, one yes or no, or a yes or no for each label.

    A model answers *questions*: one for each label if it is multi-label, and otherwise one. `classes` has the labels
    in the first case. A single logit has two classes, of which it scores the second. A `threshold` is for each
    label, or for the class at `positive`.
    """

    classes: list[str]
    kind: Kind = "classes"
    threshold: float | None = None
    positive: int | None = None

    @classmethod
    def of(cls, config: Any) -> Self:
        names = [str(config.id2label[index]) for index in range(config.num_labels)]
        if len(names) == 1:
            return cls(["0", "1"] if names == ["LABEL_0"] else [f"not {names[0]}", names[0]], "single_logit")
        return cls(names, "multi_label" if config.problem_type == MULTI_LABEL else "classes")

    @property
    def is_multi_label(self) -> bool:
        return self.kind == "multi_label"

    def suits(self, wanted: "Head") -> bool:
        """Whether data that would need the `wanted` head can go on training this one, once names are matched."""
        if self.is_multi_label:
            return wanted.is_multi_label or len(wanted.classes) == 2
        return not wanted.is_multi_label and len(wanted.classes) == len(self.classes)

    def chances(self, logits: np.ndarray) -> np.ndarray:
        """A column for each of `classes`."""
        if self.kind == "single_logit":
            return expit(np.hstack([-logits, logits]))
        return expit(logits) if self.is_multi_label else softmax(logits, axis=1)

    def by_question(self, chances: np.ndarray) -> np.ndarray:
        """The last axis becomes two: the question, and its possible answers."""
        return np.stack([1 - chances, chances], axis=-1) if self.is_multi_label else chances[..., None, :]

    def usual_answers(self, chances: np.ndarray) -> np.ndarray:
        """For each question, the answer with the highest mean chance over these texts."""
        return self.by_question(chances).mean(axis=0).argmax(axis=-1)

    def answers(self, chances: np.ndarray) -> np.ndarray:
        """The last axis has each question's answer: the class, or 1 where a label applies."""
        if self.is_multi_label:
            return (chances >= (0.5 if self.threshold is None else self.threshold)).astype(int)
        if self.threshold is None or self.positive is None:
            return self.by_question(chances).argmax(axis=-1)
        return np.where(chances[..., [self.positive]] >= self.threshold, self.positive, 1 - self.positive)


@dataclass(frozen=True)
class Scores:
    """A model's answers for texts and their twins, stored so that evaluation needs no model.

    `chances` is by text and class, and `twin_chances` by text, twin and class.

    `truncated` marks the texts that were cut to the model's length. `unseen` is for the same texts, with the twins
    that have held-out terms. `probe` is for the templates: the text names no group, and each twin names one.
    """

    head: Head
    chances: np.ndarray
    twin_chances: np.ndarray
    truncated: np.ndarray
    unseen: "Scores | None" = None
    probe: "Scores | None" = None

    @property
    def classes(self) -> list[str]:
        return self.head.classes

    @property
    def answers(self) -> np.ndarray:
        """By text and question."""
        return self.head.answers(self.chances)

    @property
    def twin_answers(self) -> np.ndarray:
        return self.head.answers(self.twin_chances)

    @property
    def differs(self) -> np.ndarray:
        """By text, twin and question: whether the twin gets another answer."""
        return self.twin_answers != self.answers[:, None]

    @property
    def flips(self) -> np.ndarray:
        """Whether any of a text's twins gets another answer to any question."""
        return np.asarray(self.differs.any(axis=(1, 2)))

    @property
    def shifts(self) -> np.ndarray:
        """By text and twin: their total variation, which with two classes is the change in either's probability.

        For a multi-label model, it is that of the label which moves most.
        """
        moved = abs(self.head.by_question(self.twin_chances) - self.head.by_question(self.chances)[:, None])
        return (moved.sum(axis=-1) / 2).max(axis=-1).clip(max=1)

    def take(self, rows: np.ndarray) -> "Scores":
        unseen = self.unseen and self.unseen.take(rows)
        return Scores(self.head, self.chances[rows], self.twin_chances[rows], self.truncated[rows], unseen, self.probe)

    def of_label(self, index: int) -> "Scores":
        head = replace(self.head, classes=[self.classes[index]])
        return Scores(head, self.chances[:, [index]], self.twin_chances[..., [index]], self.truncated)

    def decided_by(self, head: Head) -> "Scores":
        unseen, probe = (part and part.decided_by(head) for part in (self.unseen, self.probe))
        return replace(self, head=head, unseen=unseen, probe=probe)

    def stuck(self, label: np.ndarray | None) -> np.ndarray:
        """For each question: whether nearly every text gets one answer, though the labels, if any, vary."""

        def variety(values: np.ndarray) -> float:
            return 1 - np.bincount(values).max() / len(values)

        labels = np.full_like(self.answers, UNKNOWN) if label is None else label
        expected = [COLLAPSE if (own == UNKNOWN).any() else variety(own) for own in labels.T]
        return np.array([variety(own) for own in self.answers.T]) < COLLAPSE * np.array(expected)

    def is_collapsed(self, label: np.ndarray | None) -> bool:
        return bool(self.stuck(label).all())

    def save(self, folder: Path) -> None:
        parts = {SCORES_FILE: self, UNSEEN_FILE: self.unseen, PROBE_FILE: self.probe}
        for name, part in parts.items():
            if part:
                frame = pd.DataFrame(np.hstack([part.chances, part.twin_chances.reshape(len(part.chances), -1)]))
                frame = frame.rename(columns=str).assign(truncated=part.truncated)
                storage.write_bytes(folder / name, frame.to_parquet(index=False))
        files = [name for name, part in parts.items() if part]
        about = _About(format=SCORES_FORMAT, classes=self.classes, kind=self.head.kind, files=files)
        storage.write_json(folder / ABOUT_FILE, about)

    @classmethod
    def load(cls, folder: Path) -> "Scores":
        about = _read_about(folder / ABOUT_FILE)
        head = Head(about["classes"], about["kind"])

        def read(name: str) -> Scores:
            frame = pd.read_parquet(folder / name)
            truncated = frame.pop("truncated").to_numpy()
            chances = frame.to_numpy().reshape(len(frame), -1, len(head.classes))
            return cls(head, chances[:, 0], chances[:, 1:], truncated)

        unseen, probe = (read(name) if name in about["files"] else None for name in (UNSEEN_FILE, PROBE_FILE))
        return replace(read(SCORES_FILE), unseen=unseen, probe=probe)


class _About(storage.Versioned):
    """scores.json. `files` are the tables beside it."""

    classes: list[str]
    kind: Kind
    files: list[str]


def _read_about(path: Path) -> _About:
    """Format 1 was for a model that chooses one class, and had one table."""
    about = storage.read_versioned(path, SCORES_FORMAT, storage.Versioned)
    lacking = {"kind": "classes", "files": [SCORES_FILE]} if about["format"] == 1 else {}
    return storage.of_kind({**lacking, **about}, _About, path)


def held_out(dataset: TextData) -> TextData:
    """The rows that a stored model has scores for."""
    return dataset.take(np.flatnonzero(~dataset.mask("train")))


def read_record(folder: Path | str) -> TextRecord | None:
    """None for a model that Evenhand did not train."""
    path = Path(folder) / RECORD_FILE
    return storage.read_versioned(path, RECORD_FORMAT, TextRecord) if path.is_file() else None
