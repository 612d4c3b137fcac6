"""Fine-tuning an ordinary classifier, and debiasing one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from evenhand.text.batching import lengths
from evenhand.text.blending import start_blending
from evenhand.text.classifier import Classifier
from evenhand.text.frozen import forward_of
from evenhand.text.loop import Checkpoint, fit
from evenhand.text.objectives import Outputs, class_rewards, debiasing_loss, flip_chance
from evenhand.text.results import CurveStep
from evenhand.text.settings import DebiasSettings, Schedule

CURVE_POINTS = 20


def fine_tune(
    classifier: Classifier,
    rows: pd.DataFrame,
    schedule: Schedule,
    seed: int,
    checkpoint: Checkpoint | None = None,
    watched: Sequence[int] = (),
) -> np.ndarray:
    """Train by cross-entropy. Return the probability of each `watched` row's label at the end of each epoch."""
    encodings = classifier.encode(rows["text"])
    label = torch.tensor(rows["label"].to_numpy(), device=classifier.device)
    forward = forward_of(classifier, encodings, schedule.freeze_layers)
    sample = rows.iloc[list(watched)]

    def step(batch: np.ndarray) -> tuple[Tensor, list[float]]:
        return cross_entropy(forward(batch.tolist()), label[batch]), []

    def probe() -> list[float]:
        return classifier.chances(sample["text"])[np.arange(len(sample)), sample["label"]].tolist()

    watch = probe if len(sample) else list
    _, probes = fit(
        classifier, step, lengths(encodings), schedule, seed, dropout=True, checkpoint=checkpoint, probe=watch
    )
    return probes


def debias(
    classifier: Classifier,
    rows: pd.DataFrame,
    settings: DebiasSettings,
    seed: int,
    checkpoint: Checkpoint | None = None,
    word_pairs: Sequence[Sequence[str]] = (),
) -> list[CurveStep]:
    """Train on texts and their twins, except where `exempt`. Return the learning curve."""
    device, count = classifier.device, len(rows)
    texts = classifier.encode(rows["text"])
    twins = classifier.encode(rows["twin"])
    has_twin = np.array([one != other for one, other in zip(texts, twins, strict=True)]) & ~rows["exempt"].to_numpy()
    twin_at = np.where(has_twin, count + np.cumsum(has_twin) - 1, np.arange(count))
    encodings = texts + [twins[one] for one in np.flatnonzero(has_twin)]
    label, paired = (torch.tensor(values, device=device) for values in (rows["label"].to_numpy(), has_twin))
    reward = class_rewards(label, len(classifier.classes), settings.balance)[label]
    forward = forward_of(classifier, encodings, settings.freeze_layers)
    blend = start_blending(classifier, word_pairs, settings, exempt=bool(rows["exempt"].any()))
    anchor = torch.zeros(len(encodings), len(classifier.classes), device=device)
    if settings.method == "policy_gradient" and settings.kl_weight:
        with torch.no_grad():
            for positions in classifier.batcher.batches(texts):
                anchor[positions] = forward(positions).softmax(-1)

    def step(batch: np.ndarray) -> tuple[Tensor, list[float]]:
        together = forward([*batch.tolist(), *twin_at[batch][has_twin[batch]].tolist()])
        logits = together[: len(batch)]
        twin_logits = logits.index_put((paired[batch],), together[len(batch) :])
        outputs = Outputs(logits, twin_logits, label[batch], paired[batch], reward[batch], anchor[batch])
        chances = logits.softmax(-1)
        flips = flip_chance(chances, twin_logits.softmax(-1), coupled=True)
        right = chances.gather(1, label[batch, None])[:, 0]
        sizes = [len(batch), int(has_twin[batch].sum())]
        return debiasing_loss(outputs, settings).mean(), [right.sum().item(), flips.sum().item(), *sizes]

    # Dropout would differ between a text and its twin, and the penalty would chase that noise.
    steps = fit(classifier, step, lengths(texts), settings, seed, dropout=False, checkpoint=checkpoint)[0]
    if blend:
        blend.fold_in()
    curve, done = [], 0
    for stretch in np.array_split(steps, min(CURVE_POINTS, len(steps))):
        right, flips, seen, seen_with_twin = stretch.sum(axis=0).tolist()
        done += len(stretch)
        curve.append(CurveStep(step=done, right_chance=right / seen, flip_chance=flips / max(seen_with_twin, 1)))
    return curve
