"""From feedback to a stored reward model, and to the scores of everything that it is to be judged beside."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError, counted, needing
from evenhand.core.results import StoredNotice
from evenhand.data.dataset import read_frame
from evenhand.data.splits import SPLITS, split_rows
from evenhand.messages import raters as said
from evenhand.messages.notice import Notice, as_stored
from evenhand.raters.bradley_terry import Design
from evenhand.raters.estimates import agreement
from evenhand.raters.feedback import Comparisons, Feedback, raters_of_items
from evenhand.raters.reading import FeedbackData
from evenhand.raters.reward.linear import Layout
from evenhand.raters.reward.methods import FOLDS, Group, Learner, OwnModels, groups_of
from evenhand.raters.reward.serving import REWARD_FORMAT, Linear, Manifest, save_reward_model
from evenhand.raters.settings import METHODS, Method, RewardSettings

CANDIDATES_FORMAT = 1
MOST_GROUPS = 100
FEWEST_PREFERENCES = 20
# With this share of the held-out answers about items that training never saw, a pass must hold on those too.
# Texts are withheld to make up for less.
NEW_SHARE = 0.1
WITHHELD = 0.2
# A fifth of fewer would show nothing.
FEWEST_TEXTS = 50


class Training(storage.Versioned):
    """`split` has each rater's place in SPLITS, and `weights` each group's part of the weight, if they were weighed."""

    model: str
    reads_texts: bool
    is_fine_tuned: bool
    method: Method
    split: list[int]
    weights: list[float] | None
    notices: list[StoredNotice]


@dataclass(frozen=True)
class Candidates:
    """`scores` has a row for each item.

    Its columns are the methods, the N-th group's `OwnModels` as in "own N", and whether it was "seen" in training.
    """

    scores: pd.DataFrame
    training: Training

    def raters_in(self, split: str) -> np.ndarray:
        return np.array(self.training["split"]) == SPLITS.index(split)

    def save(self, folder: Path) -> None:
        storage.write_bytes(folder / "scores.parquet", self.scores.to_parquet(index=False))
        storage.write_json(folder / "training.json", self.training)

    @classmethod
    def load(cls, folder: Path) -> Self:
        training = storage.read_versioned(folder / "training.json", CANDIDATES_FORMAT, Training)
        return cls(read_frame(folder / "scores.parquet"), training)


def split_raters(feedback: Feedback, settings: RewardSettings, seed: int) -> np.ndarray:
    """Each rater's split, with every group shared out in proportion."""
    strata = feedback.groupings[-1].codes if feedback.groupings else np.zeros(len(feedback.raters), int)
    split = split_rows(strata, None, settings.split, seed)
    if len(set(split)) < len(SPLITS) or (split == "train").sum() < FOLDS:
        raise InputError(
            f"there are {counted(len(split), 'rater')}: too few to train on some and to judge the model on others."
        )
    return split


class _Fitted(NamedTuple):
    learner: Learner
    coefficients: np.ndarray
    scores: dict[str, np.ndarray]


@dataclass
class _Trainer:
    feedback: Feedback
    settings: RewardSettings
    seed: int
    split: np.ndarray
    groups: list[Group]
    # Those of the training raters that may be learned from.
    comparisons: Comparisons

    def fit(self, design: Design) -> _Fitted:
        learner = Learner(self.comparisons, design, self.groups, self.split == "train", self.seed)
        coefficients = {method: learner.coefficients(method) for method in METHODS}
        scores: dict[str, np.ndarray] = {method: design @ one for method, one in coefficients.items()}
        places = {id(group): at for at, group in enumerate(self.groups)}
        for group, own in learner.own_models():
            scores |= {f"{kind} {places[id(group)]}": design @ one for kind, one in own._asdict().items()}
        return _Fitted(learner, coefficients[self.settings.method], scores)

    def validated(self, scores: np.ndarray, groups: list[Group]) -> float:
        """The validation raters' agreement, with each of these groups counting alike."""
        held = self.feedback.comparisons
        agreed = agreement(held, held.margins(scores), len(self.split))
        everyone = (self.split == "validation") & (agreed.counts > 0)
        members = [one for one in (everyone & group.members for group in groups) if one.any()] or [everyone]
        return float(np.mean([agreed.means[one].sum() / max(one.sum(), 1) for one in members]))


def train(
    data: FeedbackData, settings: RewardSettings, seed: int, folder: Path, checkpoint: Path | None = None
) -> Candidates:
    """Writes the model into the `folder`."""
    feedback, notes = data.feedback, []
    if len(groups := groups_of(feedback.groupings)) > MOST_GROUPS:
        raise InputError(
            f"the raters fall into {len(groups):,} groups, with the intersections; the limit for a reward model is "
            f"{MOST_GROUPS}. Join values with `merge` or `bins`, or name fewer attributes."
        )
    split = split_raters(feedback, settings, seed)
    reads_texts = bool(settings.model.name) or feedback.has_texts
    comparisons = feedback.comparisons.take((split == "train")[feedback.comparisons.rater])
    if reads_texts and (withheld := _texts_to_withhold(feedback, comparisons, split, seed)).any():
        notes.append(said.texts_withheld(int(withheld.sum())))
        comparisons = comparisons.take(~(withheld[comparisons.first] | withheld[comparisons.second]))
    if (preferences := int((comparisons.outcome != 0.5).sum())) < FEWEST_PREFERENCES:
        raise InputError(
            f"the training raters state {counted(preferences, 'preference')}, and a reward model needs "
            f"{FEWEST_PREFERENCES}. A tie is none, and a rating counts only beside another of the same rater."
        )
    trainer = _Trainer(feedback, settings, seed, split, groups, comparisons)
    raters_of_item = _raters_of_item(comparisons, len(feedback.items))
    columns = [name for name in ("text", "prompt") if name in feedback.items]
    manifest = Manifest(
        format=REWARD_FORMAT,
        kind="linear",
        method=settings.method,
        columns=["item", *columns],
        inputs=data.about["inputs"],
        data=data.about["files"],
    )
    seen, is_fine_tuned = feedback.raters.index[split != "test"], False
    if settings.model.name:
        with needing("text"):
            fitted, is_fine_tuned = _train_encoder(trainer, folder, checkpoint, repr(manifest), notes)
        columns = columns if "text" in columns else ["item", *columns]
        save_reward_model(folder, {**manifest, "kind": "encoder", "columns": columns, "inputs": {}}, seen)
    else:
        layout, design = Layout.fit(feedback, raters_of_item)
        fitted = trainer.fit(design)
        is_known = (raters_of_item > 0) | (layout.encoder is not None or layout.words is not None)
        is_named = is_known & (not feedback.has_texts and "prompt" not in feedback.items)
        rewards = pd.Series(fitted.scores[settings.method], feedback.items["name"])[is_named]
        save_reward_model(folder, manifest, seen, Linear(layout, fitted.coefficients, rewards))
    show_notes(notes)
    training = Training(
        format=CANDIDATES_FORMAT,
        model=settings.model.name or "linear",
        reads_texts=reads_texts,
        is_fine_tuned=is_fine_tuned,
        method=settings.method,
        split=pd.Index(SPLITS).get_indexer(split).tolist(),
        weights=_weights_of(groups, fitted.learner.weights(settings.method), comparisons),
        notices=as_stored(notes),
    )
    return Candidates(pd.DataFrame({**fitted.scores, "seen": raters_of_item > 0}), training)


def _weights_of(groups: list[Group], weights: np.ndarray | None, comparisons: Comparisons) -> list[float] | None:
    if weights is None:
        return None
    by_rater = weights * np.bincount(comparisons.rater, minlength=len(weights))
    return [float(by_rater[group.members].sum() / by_rater.sum()) for group in groups]


def _raters_of_item(comparisons: Comparisons, items: int) -> np.ndarray:
    sides = np.concatenate([comparisons.first, comparisons.second])
    return raters_of_items(np.tile(comparisons.rater, 2), sides, items)


def _texts_to_withhold(feedback: Feedback, training: Comparisons, split: np.ndarray, seed: int) -> np.ndarray:
    """Where held-out raters saw the same texts as the others, a model that only remembered them would look good."""
    items, pairs = len(feedback.items), feedback.comparisons
    is_new, held = _raters_of_item(training, items) == 0, pairs.take((split != "train")[pairs.rater])
    if items < FEWEST_TEXTS or np.sum(is_new[held.first] & is_new[held.second]) >= NEW_SHARE * len(held):
        return np.zeros(items, bool)
    # Texts that are compared with each other go together, unless that ties most of them into one.
    links = sparse.coo_array((np.ones(len(pairs)), (pairs.first, pairs.second)), (items, items))
    _, units = connected_components(links)
    if np.bincount(units).max() > WITHHELD * items:
        units = np.arange(items)
    return (np.random.default_rng([seed, 3]).permutation(units.max() + 1) < round(WITHHELD * (units.max() + 1)))[units]


def _train_encoder(
    trainer: _Trainer, folder: Path, checkpoint: Path | None, inputs: str, notes: list[Notice]
) -> tuple[_Fitted, bool]:
    """The last layer is learned, then the whole model, and then that layer again. The validation raters pick one.

    Each group's own model is the better of the two, since fine-tuning for all may lose what one group cares about.
    """
    from evenhand.pretrained.training import Checkpoint
    from evenhand.raters.reward.encoder import Encoder, inputs_of

    settings, method = trainer.settings.model, trainer.settings.method
    encoder, texts = Encoder(settings, trainer.seed), inputs_of(trainer.feedback.items)
    if cut := int(encoder.truncated(texts).sum()):
        notes.append(said.texts_cut(cut, len(texts), encoder.max_length))
    if trainer.feedback.features.shape[1]:
        notes.append(said.features_unread())
    # A decoder gets its padding token here, without which transformers can't score a batch.
    encoder.batcher.settle_padding(encoder.tokenizer, encoder.encode(texts[:: len(texts) // 200 + 1]))

    def with_last_layer() -> _Fitted:
        embeddings = encoder.embed(texts)
        centre = embeddings[np.union1d(trainer.comparisons.first, trainer.comparisons.second)].mean(axis=0)
        # Scaled so that two texts are about as far apart as two items that have nothing in common.
        scale = max(np.linalg.norm(embeddings - centre) / np.sqrt(len(texts)), 1e-9) / 3
        fitted = trainer.fit((embeddings - centre) / scale)
        encoder.set_head(fitted.coefficients / scale, centre)
        return fitted

    frozen = with_last_layer()
    encoder.save(folder)
    if not settings.epochs:
        return frozen, False
    weights = frozen.learner.weights(method)
    key = storage.sha256(repr([inputs, trainer.settings.model_dump(exclude={"audit"}), trainer.seed]).encode())
    by_rater = np.ones(len(trainer.split)) if weights is None else weights
    encoder.fine_tune(
        texts,
        trainer.comparisons,
        by_rater[trainer.comparisons.rater],
        settings,
        trainer.seed,
        Checkpoint(checkpoint, key) if checkpoint else None,
    )
    tuned = with_last_layer()
    best = max(frozen, tuned, key=lambda one: trainer.validated(one.scores[method], trainer.groups))
    if best is tuned:
        encoder.save(folder)
    for at, group in enumerate(trainer.groups):
        if f"own {at}" in best.scores:
            better = max(frozen, tuned, key=lambda one: trainer.validated(one.scores[f"own {at}"], [group]))
            best.scores.update({f"{kind} {at}": better.scores[f"{kind} {at}"] for kind in OwnModels._fields})
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return best, best is tuned
