"""`train` and `rl-train` on a folder of partitions, in memory that does not grow with the rows."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.journal import Journal
from evenhand.core.model_store import PREDICTIONS_FILE
from evenhand.core.parallel import spread
from evenhand.core.progress import show_notes
from evenhand.data.io.export import write_frames
from evenhand.tabular.alternatives import Bench
from evenhand.tabular.dataset import LabelledSpec
from evenhand.tabular.fitting import positive_chance
from evenhand.tabular.outputs import TestRows
from evenhand.tabular.reweight.newton import MAX_FEATURES
from evenhand.tabular.settings import Training
from evenhand.tabular.streaming.encoded import Encoding, encode_chunk
from evenhand.tabular.streaming.fitter import ShardedTrainer
from evenhand.tabular.streaming.sample import sample_partitions
from evenhand.tabular.workflow import Problem


class PartitionedProblem(Problem):
    """`dataset` is a sample, whose validation rows choose the model. `scratch` must be visible to every worker."""

    def __init__(self, spec: LabelledSpec, folder: Path, settings: Training, seed: int, scratch: Path) -> None:
        dataset, source, sizes = sample_partitions(spec, folder, settings.split, seed)
        super().__init__(dataset, settings, seed)
        if settings.decision.top_k is not None or callable(self.objective().gap):
            raise InputError("on partitions, use approval_rate in place of top_k, and a built-in objective.")
        if self.rows.features.shape[1] > MAX_FEATURES:
            raise InputError(
                f"the features make {self.rows.features.shape[1]:,} columns; partitions take {MAX_FEATURES}."
            )
        encoding = Encoding(source, dataset.about["inputs"], self.encoder, scratch.resolve())
        tasks = enumerate(np.cumsum([0, *sizes[:-1]]).tolist())
        self.shards = [shard for shards in spread(encode_chunk, encoding, tasks) for shard in shards]
        show_notes(
            [
                *dataset.about["notes"],
                f"{sum(sizes):,} rows; a sample of {len(dataset):,} sets the encoding and validates.",
            ]
        )

    def _trainer(self, **options: Any) -> ShardedTrainer:
        shards = [shard for shard in self.shards if shard.split == "train"]
        return ShardedTrainer(
            self.classifier, self.train, shards, self.objective(), self.settings.reweigh, self.seed, **options
        )

    def baseline(self) -> Any:
        trainer = self._trainer()
        return trainer.fit(trainer.uniform)

    def bench(self, advance: Callable[[], None], journal: Journal | None = None) -> Bench:
        return Bench(self._trainer(journal=journal, advance=advance), self.part("validation"))

    def write_predictions(self, model: Any, folder: Path) -> None:
        """preds.csv for every test row, decided by the rule that the model is stored with."""
        first = np.unique(self.rows.slice, return_index=True)[1]
        groups, rule = self.dataset.sensitive.iloc[first], self.rule(model)

        def frames() -> Iterator[pd.DataFrame]:
            for shard in (shard for shard in self.shards if shard.split == "test"):
                stored = shard.arrays()
                score = positive_chance(model, stored["features"])
                rows = TestRows(
                    row=stored["row"],
                    person=stored.get("person"),
                    label=stored["label"],
                    score=score,
                    decision=rule.decide(score, stored["features"]),
                    sensitive=groups.iloc[stored["slice"]].reset_index(drop=True),
                    weight=stored["weight"] if "weight" in self.dataset.outcomes else None,
                )
                yield rows.frame(self.dataset.about["person"])

        write_frames(folder / PREDICTIONS_FILE, frames())
