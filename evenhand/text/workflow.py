"""From a data set to stored models. The commands and the stages share these functions."""

from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.messages import models as notices
from evenhand.pretrained.training import Checkpoint
from evenhand.text.audit.agreement import COLLAPSED_BELOW, answers_lost
from evenhand.text.audit.auditing import deciding_head, levelling_down
from evenhand.text.audit.probe import probe_texts
from evenhand.text.classes import model_rows, positive_class
from evenhand.text.classifier import Classifier
from evenhand.text.columns import TWIN, UNSEEN_TWIN, columns_in, has_twin, labels_in, role_in_training, twins_in
from evenhand.text.dataset import TextData, clustering
from evenhand.text.results import CurveStep, Dynamics, TextRecord, Training
from evenhand.text.scores import RECORD_FILE, RECORD_FORMAT, Head, Scores, held_out
from evenhand.text.settings import DebiasSettings, ModelSettings, Schedule, TextTraining
from evenhand.text.swap.settings import terms_of
from evenhand.text.training.debiasing import debias
from evenhand.text.training.fine_tuning import fine_tune
from evenhand.text.training.peers import mask_words, retrain_last_layer
from evenhand.text.training.stand_in import labelled_by, mean_chances, without_labels

MAPPED_ROWS = 1_000


def train_baseline(dataset: TextData, settings: TextTraining, seed: int, folder: Path, checkpoint: Path) -> None:
    """Fine-tune a model into `folder`, with its scores for the held-out rows."""
    classifier, dynamics = fit_baseline(dataset, settings.model, settings.baseline, seed, checkpoint)
    _store(classifier, score(classifier, held_out(dataset)), Training(dynamics=dynamics), dataset, folder)
    checkpoint.unlink(missing_ok=True)


def fit_baseline(
    dataset: TextData, model: ModelSettings, schedule: Schedule, seed: int, checkpoint: Path
) -> tuple[Classifier, Dynamics]:
    """The classifier, and its training dynamics for a sample of the training rows."""
    is_labelled = bool(dataset.about["labels"])
    if schedule.num_epochs and not is_labelled:
        raise InputError(
            "training a classifier needs a `label` column. To debias one that is already trained, which needs none, "
            "name it as the model and set baseline.num_epochs to 0."
        )
    classifier = Classifier(model, wanted_head(dataset) if is_labelled else None, seed)
    train = dataset.part("train")
    positive_class(dataset, classifier.head)
    rows = model_rows(train, classifier.head)
    if not schedule.num_epochs:
        if not classifier.is_trained:
            raise InputError(f"baseline.num_epochs is 0, but {model.name} is not yet trained for these classes.")
        return classifier, Dynamics(rows=[], chances=[])
    if classifier.is_trained:
        show_notes([notices.already_a_classifier(model.name)])
    _note_truncated(classifier, train)
    watched = sample_of(len(train), MAPPED_ROWS if schedule.num_epochs > 1 else 0, seed)
    resumable = _checkpoint(checkpoint, classifier, rows, schedule, seed)
    chances = fine_tune(classifier, rows, schedule, seed, resumable, watched.tolist())
    return classifier, Dynamics(rows=train.rows["row"].iloc[watched].tolist(), chances=chances.round(5).tolist())


def train_debiased(
    dataset: TextData, settings: TextTraining, seed: int, start: Path | str | None, folder: Path, checkpoint: Path
) -> Scores | None:
    """Debias a model into `folder`. Returns the probe of the model that it started from, if the swap has terms.

    A model that collapses on the validation rows is not stored: the one that it started from is.
    """
    classifier = load_trained(settings.model, start)
    first_probe = _score_probe(classifier, dataset)
    judged, alpha = held_out(dataset), settings.audit.alpha
    validation, is_validation = judged.part("validation"), judged.mask("validation")
    label = labels_in(model_rows(validation, classifier.head))
    before = _first_answers(classifier, validation, settings.audit.threshold) if label is None else None
    curve = fit_debiased(classifier, dataset, settings.debias, seed, checkpoint, settings.audit.threshold)
    scores = score(classifier, judged)
    record = Training(outcome="debiased", settings=settings.debias.model_dump(), curve=curve)

    after = scores.take(is_validation)
    if before:
        after = after.decided_by(before.head)
        has_collapsed = after.is_collapsed(before.answers) or bool(
            answers_lost([before, after], clustering(validation), alpha, COLLAPSED_BELOW)
        )
    else:
        has_collapsed = after.is_collapsed(label)
        if not has_collapsed and (stuck := after.stuck(label)).any():
            # A rare label that the first model never gave is no collapse.
            first = score_twins(load_trained(settings.model, start), validation.features)
            has_collapsed = bool((stuck & ~first.stuck(label)).any())
    if has_collapsed:
        record["outcome"], classifier = "collapsed", load_trained(settings.model, start)
        scores = score(classifier, judged, first_probe)
    if first_probe and scores.probe:
        record["doubts"] = levelling_down(dataset, [first_probe, scores.probe], settings.audit)
    if before and not has_collapsed:
        record.setdefault("doubts", []).extend(map(str, answers_lost([before, after], clustering(validation), alpha)))
    _store(classifier, scores, record, dataset, folder)
    checkpoint.unlink(missing_ok=True)
    return first_probe


def _first_answers(classifier: Classifier, validation: TextData, threshold: float | None) -> Scores:
    """With no labels, these are all that a collapse can be told by."""
    head = deciding_head(validation, [classifier.head], threshold)
    scores = score_twins(classifier, validation.features).decided_by(head)
    if scores.is_collapsed(None):
        raise InputError(
            f"{classifier.name} gives nearly every validation text one answer, and there is no `label` column, so "
            "nothing would teach it the others. Add texts that get other answers, or labels."
        )
    return scores


def fit_debiased(
    classifier: Classifier,
    dataset: TextData,
    how: DebiasSettings,
    seed: int,
    checkpoint: Path | None = None,
    threshold: float | None = None,
) -> list[CurveStep]:
    """Debias the classifier on the training rows, and return the learning curve.

    Without labels, its own mean answers stand in, decided at any `threshold`.
    """
    swap, head = dataset.about["swap"], classifier.head
    positive = 1 if head.is_multi_label else positive_class(dataset, head)
    train = dataset.part("train")
    train = train.take(sample_of(len(train), how.rows, seed))
    rows = model_rows(train, head, how.exempt_classes)
    if not (has_twin(rows, role_in_training(rows)) & ~rows["exempt"]).any():
        raise InputError("every training row is exempt or has no twin, so there is nothing to debias with.")
    _note_truncated(classifier, train)
    stand_in = None
    if labels_in(rows) is None:
        how, stand_in = without_labels(how), mean_chances(classifier, rows)
        rows = labelled_by(rows, deciding_head(dataset, [head], threshold), stand_in)
    if how.method == "last_layer":
        retrain_last_layer(classifier, rows)
        return []
    if how.method == "masking":
        mask_words(classifier, swap["words"])
    resumable = _checkpoint(checkpoint, classifier, rows, how, seed, (swap, positive)) if checkpoint else None
    terms = terms_of(swap, for_training=True)
    return debias(classifier, rows, how, seed, resumable, swap["pairs"], terms, positive, stand_in)


def load_trained(settings: ModelSettings, source: Path | str | None = None) -> Classifier:
    """The classifier that the settings name, or the one at `source`."""
    if source is not None:
        settings = settings.model_copy(update={"name": str(source), "revision": None})
    classifier = Classifier(settings)
    if not classifier.is_trained:
        raise InputError(
            f"{settings.name} is not a trained classifier. Fine-tune it first, with `evenhand text-train`."
        )
    return classifier


def score(classifier: Classifier, dataset: TextData, probe: Scores | None = None) -> Scores:
    """The model's answers for the texts, their twins and the templates. `probe` has the last, if they are known."""
    return replace(score_twins(classifier, dataset.features), probe=probe or _score_probe(classifier, dataset))


def score_twins(classifier: Classifier, features: pd.DataFrame) -> Scores:
    """Twins with held-out terms go in the same pass, since they are often among the others."""
    texts = features["text"].tolist()
    roles = [TWIN, UNSEEN_TWIN] if columns_in(features, UNSEEN_TWIN) else [TWIN]
    tables = [np.column_stack([np.array(texts, dtype=object), twins_in(features, role)]) for role in roles]
    chances = classifier.chances([version for table in tables for version in table.ravel()])
    truncated = classifier.truncated(texts)

    def scores_of(part: np.ndarray, table: np.ndarray) -> Scores:
        by_text = part.reshape(*table.shape, -1)
        return Scores(classifier.head, by_text[:, 0], by_text[:, 1:], truncated)

    whole, *unseen = map(scores_of, np.split(chances, [tables[0].size]), tables)
    return replace(whole, unseen=unseen[0]) if unseen else whole


def _score_probe(classifier: Classifier, dataset: TextData) -> Scores | None:
    terms = terms_of(dataset.about["swap"])
    return score_twins(classifier, probe_texts(terms)) if terms else None


def sample_of(count: int, most: int | None, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def wanted_head(dataset: TextData) -> Head:
    classes = dataset.about["classes"]
    return Head(classes) if classes else Head(dataset.about["labels"], "multi_label")


def _note_truncated(classifier: Classifier, train: TextData) -> None:
    if count := int(classifier.truncated(train.features["text"].tolist()).sum()):
        show_notes([notices.training_texts_cut(classifier.max_length, count)])


def _checkpoint(
    path: Path, classifier: Classifier, rows: pd.DataFrame, schedule: Schedule, seed: int, words: object = None
) -> Checkpoint:
    weights = [float(value.detach().cpu().numpy().sum(dtype=np.float64)) for value in classifier.model.parameters()]
    inputs = (
        rows.to_csv(),
        schedule.model_dump_json(),
        seed,
        words,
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
