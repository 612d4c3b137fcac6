"""From a data set to stored models. The commands and the stages share these functions."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError, counted
from evenhand.core.progress import show_notes
from evenhand.text.classes import model_rows, positive_class
from evenhand.text.classifier import Classifier
from evenhand.text.dataset import TextData
from evenhand.text.loop import Checkpoint
from evenhand.text.masking import mask_words
from evenhand.text.methods import debias, fine_tune
from evenhand.text.records import RECORD_FILE, RECORD_FORMAT, held_out
from evenhand.text.results import Dynamics, TextRecord, Training
from evenhand.text.scores import Scores
from evenhand.text.settings import ModelSettings, Schedule, TextTraining

MAPPED_ROWS = 1_000


def sample_of(count: int, most: int | None, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def load_trained(settings: ModelSettings, source: Path | str | None = None) -> Classifier:
    if source is not None:
        settings = settings.model_copy(update={"name": str(source), "revision": None})
    classifier = Classifier(settings)
    if not classifier.is_trained:
        raise InputError(
            f"{settings.name} is not a trained classifier. Fine-tune it first, with `evenhand text-train`."
        )
    return classifier


def score(classifier: Classifier, dataset: TextData) -> Scores:
    texts = dataset.features["text"].tolist()
    twins = dataset.features["twin"].tolist()
    chances, twin_chances = np.split(classifier.chances(texts + twins), 2)
    return Scores(classifier.classes, chances, twin_chances, classifier.truncated(texts))


def fit_baseline(
    dataset: TextData, model: ModelSettings, schedule: Schedule, seed: int, checkpoint: Path
) -> tuple[Classifier, Dynamics]:
    """The classifier, and its training dynamics for a sample of the training rows."""
    classifier = Classifier(model, dataset.about["classes"], seed)
    train = dataset.part("train")
    positive_class(dataset, classifier.classes)
    rows = model_rows(train, classifier.classes)
    if not schedule.num_epochs:
        if not classifier.is_trained:
            raise InputError(f"baseline.num_epochs is 0, but {model.name} is not yet trained for these classes.")
        return classifier, Dynamics(rows=[], chances=[])
    if classifier.is_trained:
        show_notes([f"{model.name} is already a classifier. With baseline.num_epochs 0, it is taken as it is."])
    _note_truncated(classifier, train)
    watched = sample_of(len(train), MAPPED_ROWS if schedule.num_epochs > 1 else 0, seed)
    resumable = _checkpoint(checkpoint, classifier, rows, schedule, seed)
    chances = fine_tune(classifier, rows, schedule, seed, resumable, watched.tolist())
    return classifier, Dynamics(rows=train.rows["row"].iloc[watched].tolist(), chances=chances.round(5).tolist())


def train_baseline(dataset: TextData, settings: TextTraining, seed: int, folder: Path, checkpoint: Path) -> None:
    classifier, dynamics = fit_baseline(dataset, settings.model, settings.baseline, seed, checkpoint)
    _store(classifier, score(classifier, held_out(dataset)), Training(dynamics=dynamics), dataset, folder)
    checkpoint.unlink(missing_ok=True)


def train_debiased(
    dataset: TextData, settings: TextTraining, seed: int, start: Path | str | None, folder: Path, checkpoint: Path
) -> None:
    """A model that collapses on the validation rows is not stored: the one that it started from is."""
    how = settings.debias
    classifier = load_trained(settings.model, start)
    positive_class(dataset, classifier.classes)
    train = dataset.part("train")
    train = train.take(sample_of(len(train), how.rows, seed))
    rows = model_rows(train, classifier.classes, how.exempt_classes)
    if not ((rows["text"] != rows["twin"]) & ~rows["exempt"]).any():
        raise InputError("every training row is exempt or has no twin, so there is nothing to debias with.")
    _note_truncated(classifier, train)
    if how.method == "masking":
        mask_words(classifier, dataset.about["swap"]["words"])
    resumable = _checkpoint(checkpoint, classifier, rows, how, seed)
    curve = debias(classifier, rows, how, seed, resumable, dataset.about["swap"]["pairs"])
    judged = held_out(dataset)
    scores = score(classifier, judged)
    validation = judged.mask("validation")
    record = Training(outcome="debiased", settings=how.model_dump(), curve=curve)
    if scores.take(validation).is_collapsed(judged.outcomes["label"].to_numpy()[validation]):
        record["outcome"] = "collapsed"
        classifier = load_trained(settings.model, start)
        scores = score(classifier, judged)
    _store(classifier, scores, record, dataset, folder)
    checkpoint.unlink(missing_ok=True)


def _note_truncated(classifier: Classifier, train: TextData) -> None:
    if count := int(classifier.truncated(train.features["text"].tolist()).sum()):
        show_notes([f"cut to {classifier.max_length} tokens (max_length): {counted(count, 'training text')}."])


def _checkpoint(path: Path, classifier: Classifier, rows: pd.DataFrame, schedule: Schedule, seed: int) -> Checkpoint:
    weights = [float(value.detach().cpu().numpy().sum(dtype=np.float64)) for value in classifier.model.parameters()]
    inputs = (
        rows.to_csv(),
        schedule.model_dump_json(),
        seed,
        classifier.max_length,
        weights,
        storage.versions("torch"),
    )
    return Checkpoint(path, joblib.hash(inputs))


def _store(classifier: Classifier, scores: Scores, training: Training, dataset: TextData, folder: Path) -> None:
    classifier.save(folder)
    scores.save(folder)
    versions = storage.versions("torch", "transformers")
    record: TextRecord = {"format": RECORD_FORMAT, "versions": versions, "data": dataset.about["files"], **training}
    storage.write_json(folder / RECORD_FILE, record)
