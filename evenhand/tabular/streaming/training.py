"""`train` and `rl-train` on a folder of partitions, in memory that does not grow with the rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from evenhand.core.console import show_notes
from evenhand.core.errors import InputError, listing
from evenhand.core.model_store import PREDICTIONS_FILE
from evenhand.core.parallel import spread
from evenhand.data.about import Inputs
from evenhand.data.columns.numbers import read_weights
from evenhand.data.features.inputs import read_inputs
from evenhand.data.io.export import write_frames
from evenhand.messages import models as notices
from evenhand.mitigate.classification.loss import LogLoss, positive_chance
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.problem import Proposal, Reward, Ridge, SummedReward, Sums
from evenhand.mitigate.reweight.fitter import Fitter
from evenhand.mitigate.reweight.newton import MAX_FEATURES, Expansion, NewtonScorer, Units, cells_of, expand
from evenhand.mitigate.rows import CellSizes, Rows, hard_membership
from evenhand.tabular.dataset import LabelledSpec
from evenhand.tabular.outputs import TestRows
from evenhand.tabular.serving import with_marks
from evenhand.tabular.settings import Training
from evenhand.tabular.streaming.sample import (
    DRAW,
    Partitions,
    kept_rows,
    kinds_of,
    people_of,
    sample_partitions,
    splits_of,
)
from evenhand.tabular.workflow import Trainer

FILE_VALUES = 4_000_000
# The final model is iterated until a step moves the log-odds by less than this.
CONVERGED = 1e-4
CHUNKS_A_TASK = 4
_LOSS = LogLoss()


class StreamingTrainer(Trainer):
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

    def _chunks_of(self, split: str) -> list["EncodedChunk"]:
        return [chunk for chunk in self._chunks if chunk.split == split]

    def fitter(self) -> "StreamingFitter":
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


@dataclass(frozen=True)
class Encoder:
    source: Partitions
    inputs: Inputs
    transformer: Any
    scratch: Path


@dataclass(frozen=True)
class EncodedChunk:
    """Some of a chunk's rows of one split, in one file."""

    path: Path
    split: str
    sizes: CellSizes

    def arrays(self) -> dict[str, np.ndarray]:
        with np.load(self.path) as stored:
            return dict(stored)


def encode_chunk(encoder: Encoder, task: tuple[int, int]) -> list[EncodedChunk]:
    number, rows_before = task
    source = encoder.source
    table, kept = kept_rows(source, number, source.table.read(number))
    if not len(table):
        return []
    kind, spellings = kinds_of(source, table)
    if unknown := [one for one in spellings if one[0] not in source.labels or one[1:] not in source.slices]:
        raise InputError(f"{table.name} writes {listing(unknown[0])} unlike the other files. Save the files alike.")
    arrays = {
        "row": rows_before + kept,
        "label": np.array([source.labels[one[0]] for one in spellings])[kind],
        "slice": np.array([source.slices[one[1:]] for one in spellings])[kind],
        "weight": read_weights(table, source.spec.weight, all_zero=True) if source.spec.weight else np.ones(len(table)),
    }
    if source.spec.person:
        people = [column for _, column in people_of(source.spec, table).items()]
        arrays["person"] = reduce(lambda one, other: one + " " + other, people).to_numpy(dtype=str)
    features = read_inputs(table, encoder.inputs)
    split = splits_of(source, table, table.cells[DRAW].to_numpy())
    return list(_write_files(encoder, number, features, arrays, split))


def _write_files(
    encoder: Encoder, number: int, features: pd.DataFrame, arrays: dict[str, np.ndarray], split: np.ndarray
) -> Iterator[EncodedChunk]:
    # A pass holds a row's features and every candidate's score for it.
    size = FILE_VALUES // (len(encoder.transformer.get_feature_names_out()) + 32)
    names = [str(one) for one in encoder.source.slices]
    for name in ("train", "test"):
        members = np.flatnonzero(split == name)
        for start in range(0, len(members), size):
            rows = members[start : start + size]
            own = {key: values[rows] for key, values in arrays.items()}
            path = encoder.scratch / f"{name}-{number}-{start}.npz"
            np.savez(path, allow_pickle=False, features=encoder.transformer.transform(features.iloc[rows]), **own)
            yield EncodedChunk(path, name, _LOSS.cells(_as_rows(own, names)).sizes())


def _as_rows(arrays: dict[str, np.ndarray], slice_names: list[str], weight_unit: float = 1.0) -> Rows:
    membership, weight = hard_membership(arrays["slice"], len(slice_names)), arrays["weight"] / weight_unit
    return Rows(arrays.get("features"), arrays["label"], membership, weight, arrays["row"], slice_names)


class StreamingFitter(Fitter):
    """`rows` is only a sample of the chunks' rows."""

    def __init__(
        self, estimator: Any, sample: Rows, chunks: Sequence[EncodedChunk], objective: ClassifierObjective, seed: int
    ) -> None:
        super().__init__(estimator, sample, objective, seed)
        rows, weight, squares = np.sum([chunk.sizes for chunk in chunks], axis=0)
        mean_weight = weight.sum() / rows.sum()
        self.sizes = CellSizes(rows, weight / mean_weight, squares / mean_weight**2)
        self.reward = objective.trade_off(sample, as_reward=True, sizes=self.sizes)
        self.newton = self._scorer = StreamingScorer(sample, chunks, estimator, mean_weight)

    def fit(self, weights: np.ndarray) -> Any:
        coefficients, intercept = self._scorer.solve(weights)
        model = clone(self.estimator)
        model.coef_ = coefficients[None]
        model.intercept_ = np.array([intercept])
        model.classes_ = np.array([0, 1])
        model.n_features_in_ = len(coefficients)
        return model


@dataclass(frozen=True)
class _Shared:
    units: Units
    slice_names: list[str]
    weight_unit: float


# From one chunk's rows, and what differs from pass to pass, to arrays that add up over chunks.
_Summand = Callable[[_Shared, Rows, Any], Sequence[np.ndarray]]


class StreamingScorer(NewtonScorer):
    """Newton steps whose gradients, Hessians and rewards are summed over all chunks. The sample sets only the units."""

    def __init__(self, sample: Rows, chunks: Sequence[EncodedChunk], estimator: Any, weight_unit: float) -> None:
        super().__init__(sample.features, _LOSS, sample, Ridge(estimator.C, estimator.fit_intercept))
        self._chunks = chunks
        self._shared = _Shared(self.units, sample.slice_names, weight_unit)

    def _sum(self, summand: _Summand, argument: Any) -> list[np.ndarray]:
        starts = range(0, len(self._chunks), CHUNKS_A_TASK)
        tasks = [(summand, self._chunks[start : start + CHUNKS_A_TASK], argument) for start in starts]
        return _added(iter(spread(_over_chunks, self._shared, tasks)))

    def _expand(self) -> Expansion:
        return Expansion(*self._sum(_expansion, self.anchor))

    def outcomes(self, weights: np.ndarray, reward: Reward) -> np.ndarray:
        assert isinstance(reward, SummedReward)
        coefficients = self.coefficients(weights)
        scales = reward.sums.scales(coefficients @ self._matrix.T)
        (sums,) = self._sum(_cell_sums, _Batch(coefficients, scales, reward.sums_for))
        return reward.of_sums(sums)

    def solve(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients and intercept, in the features' own units."""
        self.recentre(weights, CONVERGED)
        return self.units.restore(self.anchor)


def _expansion(shared: _Shared, rows: Rows, anchor: np.ndarray) -> Expansion:
    return expand(cells_of(shared.units.standardise(rows.features), _LOSS, rows), _LOSS, anchor)


class _Batch(NamedTuple):
    coefficients: np.ndarray
    scales: np.ndarray
    sums_for: Callable[[Rows], Sums]


def _cell_sums(shared: _Shared, rows: Rows, candidates: _Batch) -> list[np.ndarray]:
    logits = candidates.coefficients @ shared.units.standardise(rows.features).T
    return [candidates.sums_for(rows).of(logits, candidates.scales)]


def _over_chunks(shared: _Shared, task: tuple[_Summand, Sequence[EncodedChunk], Any]) -> list[np.ndarray]:
    summand, chunks, argument = task
    return _added(
        summand(shared, _as_rows(chunk.arrays(), shared.slice_names, shared.weight_unit), argument) for chunk in chunks
    )


def _added(parts: Iterator[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """In float64, whatever the parts are in."""
    total = [np.array(one, dtype=float) for one in next(parts)]
    for more in parts:
        for one, other in zip(total, more, strict=True):
            one += other
    return total
