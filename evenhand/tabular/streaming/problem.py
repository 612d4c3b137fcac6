"""`train` and `rl-train` on a folder of partitions, in memory that does not grow with the rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.model_store import PREDICTIONS_FILE
from evenhand.core.parallel import spread
from evenhand.core.progress import show_notes
from evenhand.data.io.export import write_frames
from evenhand.messages import training as notices
from evenhand.tabular.dataset import LabelledSpec
from evenhand.tabular.fitting import positive_chance
from evenhand.tabular.mitigation import Proposal
from evenhand.tabular.outputs import TestRows
from evenhand.tabular.problem import Problem
from evenhand.tabular.reweight.newton import MAX_FEATURES
from evenhand.tabular.serving import with_marks
from evenhand.tabular.settings import Training
from evenhand.tabular.streaming.encoded import EncodedChunk, Encoder, encode_chunk
from evenhand.tabular.streaming.fitter import StreamingFitter
from evenhand.tabular.streaming.sample import sample_partitions


class StreamingProblem(Problem):
    """`dataset` is a sample, whose validation rows choose the model. `scratch` must be visible to every worker."""

    def __init__(self, spec: LabelledSpec, folder: Path, settings: Training, seed: int, scratch: Path) -> None:
        dataset, source, sizes = sample_partitions(spec, folder, settings.split, seed)
        super().__init__(dataset, settings, seed)
        self._all_rows = sum(sizes)
        if settings.decision.top_k is not None or callable(self.objective.gap):
            raise InputError("on partitions, use approval_rate in place of top_k, and a built-in objective.")
        if self.rows.features.shape[1] > MAX_FEATURES:
            raise InputError(
                f"the features make {self.rows.features.shape[1]:,} columns; partitions take {MAX_FEATURES}."
            )
        encoder = Encoder(source, dataset.about["inputs"], self.encoder, scratch.resolve())
        rows_before = np.cumsum([0, *sizes[:-1]]).tolist()
        self._chunks = [one for some in spread(encode_chunk, encoder, enumerate(rows_before)) for one in some]
        sampled = notices.trained_on_a_sample(sum(sizes), len(dataset))
        show_notes([*dataset.about["notes"], sampled])

    @property
    def test_rows(self) -> int:
        """By the sample's share of them."""
        return round(super().test_rows * self._all_rows / len(self.dataset))

    def _chunks_of(self, split: str) -> list[EncodedChunk]:
        return [chunk for chunk in self._chunks if chunk.split == split]

    def fitter(self) -> StreamingFitter:
        return StreamingFitter(self.classifier, self.train, self._chunks_of("train"), self.objective, self.seed)

    def fit_baseline(self) -> Any:
        fitter = self.fitter()
        return fitter.fit(fitter.uniform)

    def write_predictions(self, served: Proposal, folder: Path) -> None:
        """preds.csv for every test row, decided by the rule that the model is stored with."""
        first_of_slice = np.unique(self.rows.slice, return_index=True)[1]
        groups = self.dataset.sensitive.iloc[first_of_slice]

        numbers: dict[str, int] = {}

        def numbered(people: np.ndarray) -> np.ndarray:
            return np.array([numbers.setdefault(person, len(numbers)) for person in people.tolist()])

        def frames() -> Iterator[pd.DataFrame]:
            for chunk in self._chunks_of("test"):
                stored = chunk.arrays()
                score = positive_chance(served.model, stored["features"])
                rows = TestRows(
                    row=stored["row"],
                    person=numbered(stored["person"]) if "person" in stored else None,
                    label=stored["label"],
                    score=score,
                    decision=served.rule.decide(score, stored["features"]),
                    sensitive=groups.iloc[stored["slice"]].reset_index(drop=True),
                    weight=stored["weight"] if "weight" in self.dataset.outcomes else None,
                )
                yield with_marks(rows.frame(self.dataset.about["person"]), served.model)

        write_frames(folder / PREDICTIONS_FILE, frames())
