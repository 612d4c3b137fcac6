"""A model's answers for texts and their twins, stored so that evaluation needs no model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core import storage

SCORES_FORMAT = 1
SCORES_FILE, ABOUT_FILE = "scores.parquet", "scores.json"
# A model has collapsed when it gives other answers than its commonest this much less often than the labels do.
COLLAPSE = 0.1


class _About(storage.Versioned):
    classes: list[str]


@dataclass(frozen=True)
class Scores:
    """One row a text and one column a class. `truncated` marks the texts that were cut to the model's length."""

    classes: list[str]
    chances: np.ndarray
    twin_chances: np.ndarray
    truncated: np.ndarray

    @property
    def answers(self) -> np.ndarray:
        return self.chances.argmax(axis=1)

    @property
    def flips(self) -> np.ndarray:
        return self.answers != self.twin_chances.argmax(axis=1)

    @property
    def shifts(self) -> np.ndarray:
        """The total variation between text and twin. With two classes, the change in either's probability."""
        return (abs(self.chances - self.twin_chances).sum(axis=1) / 2).clip(max=1)

    def take(self, rows: np.ndarray) -> "Scores":
        return Scores(self.classes, self.chances[rows], self.twin_chances[rows], self.truncated[rows])

    def is_collapsed(self, label: np.ndarray | None) -> bool:
        def variety(values: np.ndarray) -> float:
            return 1 - np.bincount(values).max() / len(values)

        return bool(variety(self.answers) < COLLAPSE * (COLLAPSE if label is None else variety(label)))

    def save(self, folder: Path) -> None:
        frame = pd.DataFrame(np.hstack([self.chances, self.twin_chances])).rename(columns=str)
        storage.write_bytes(folder / SCORES_FILE, frame.assign(truncated=self.truncated).to_parquet(index=False))
        storage.write_json(folder / ABOUT_FILE, _About(format=SCORES_FORMAT, classes=self.classes))

    @classmethod
    def load(cls, folder: Path) -> "Scores":
        classes = storage.read_versioned(folder / ABOUT_FILE, SCORES_FORMAT, _About)["classes"]
        frame = pd.read_parquet(folder / SCORES_FILE)
        truncated = frame.pop("truncated").to_numpy()
        chances, twin_chances = np.hsplit(frame.to_numpy(), 2)
        return cls(classes, chances, twin_chances, truncated)
