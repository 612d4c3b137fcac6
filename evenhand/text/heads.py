"""What a model's outputs mean: one class of several, one yes or no, or a yes or no for each label."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy.special import expit, softmax

Kind = Literal["classes", "single_logit", "multi_label"]
MULTI_LABEL = "multi_label_classification"


@dataclass(frozen=True)
class Head:
    """A model answers *questions*: one for each label if it is multi-label, and otherwise one.

    `classes` has the labels in the first case. A single logit has two classes, of which it scores the second.
    A `threshold` is for each label, or for the class at `positive`.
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

    def answers(self, chances: np.ndarray) -> np.ndarray:
        """The last axis has each question's answer: the class, or 1 where a label applies."""
        if self.is_multi_label:
            return (chances >= (0.5 if self.threshold is None else self.threshold)).astype(int)
        if self.threshold is None or self.positive is None:
            return self.by_question(chances).argmax(axis=-1)
        return np.where(chances[..., [self.positive]] >= self.threshold, self.positive, 1 - self.positive)
