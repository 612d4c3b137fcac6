"""What debiasing changed inside the model, and for which kinds of example."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.core.results import ANALYSIS_FILE, RESULTS_FORMAT
from evenhand.data.io.export import write_csv
from evenhand.fairness.stats.proportions import Proportions
from evenhand.messages import models as notices
from evenhand.text.classifier import Classifier
from evenhand.text.columns import has_twin
from evenhand.text.dataset import TextData, clustering
from evenhand.text.results import Analysis, Attention, DataMap, Dynamics, MapPoints, MapRegion, ModelAttention
from evenhand.text.scores import read_record
from evenhand.text.settings import TextTraining
from evenhand.text.workflow import fit_baseline, sample_of

ATTENTION_FILE = "attention.csv"
EPOCHS_FOR_A_MAP = 3

TOP = 5

KINDS = ("easy", "ambiguous", "hard")
Weights = list[tuple[str, float]]


def analyse(
    dataset: TextData,
    settings: TextTraining,
    seed: int,
    models: Mapping[str, Classifier],
    folder: Path,
    checkpoint: Path,
) -> None:
    """Write analysis.json, and attention.csv with each analysed test text's five tokens under both models."""
    mapped = _mapped(dataset, settings, seed, models, checkpoint) if dataset.about["labels"] else None
    test = dataset.part("test")
    attention, table = _attention(test.take(sample_of(len(test), settings.analysis.rows, seed)), settings, models)
    write_csv(folder / ATTENTION_FILE, table)
    storage.write_json(folder / ANALYSIS_FILE, Analysis(format=RESULTS_FORMAT, data_map=mapped, attention=attention))
    checkpoint.unlink(missing_ok=True)


def _mapped(
    dataset: TextData, settings: TextTraining, seed: int, models: Mapping[str, Classifier], checkpoint: Path
) -> DataMap:
    baseline, debiased = models.values()
    dynamics = _dynamics(dataset, settings, seed, baseline.name, checkpoint)
    text_of_row = dataset.features["text"].set_axis(dataset.rows["row"])
    texts = text_of_row[dynamics["rows"]].tolist()
    has_changed = (
        baseline.head.answers(baseline.chances(texts)) != debiased.head.answers(debiased.chances(texts))
    ).any(axis=1)
    return data_map(np.array(dynamics["chances"]), has_changed, settings.audit.alpha)


def _dynamics(dataset: TextData, settings: TextTraining, seed: int, baseline: str, checkpoint: Path) -> Dynamics:
    """The baseline's own dynamics where they serve. Otherwise a classifier is trained for the map alone."""
    epochs = settings.analysis.num_epochs_classifier
    record = read_record(baseline)
    if record and "dynamics" in record and dataset.is_from(record["data"]):
        dynamics = record["dynamics"]
        are_training_rows = set(dynamics["rows"]) <= set(dataset.part("train").rows["row"])
        if dynamics["rows"] and are_training_rows and epochs in (None, len(dynamics["chances"])):
            return dynamics
    schedule = settings.baseline.model_copy(update={"num_epochs": epochs or EPOCHS_FOR_A_MAP})
    show_notes([notices.training_for_the_map(schedule.num_epochs)])
    return fit_baseline(dataset, settings.model, schedule, seed, checkpoint)[1]


def data_map(chances: np.ndarray, changed: np.ndarray, alpha: float) -> DataMap:
    """A data map from training dynamics (Swayamdipta et al. 2020).

    `chances` has the label's probability by epoch and row. `changed` marks the answers that debiasing changed. The
    third of the rows that vary most are ambiguous. The rest are easy or hard by their mean probability.
    """
    confidence = chances.mean(axis=0)
    variability = chances.std(axis=0)
    kind = np.where(confidence >= 0.5, 0, 2)
    kind[np.argsort(-variability, kind="stable")[: len(kind) // 3]] = 1
    kinds = []
    for code, name in enumerate(KINDS):
        rows, share = int((kind == code).sum()), None
        if rows:
            rate = Proportions(np.array([changed[kind == code].mean()]), np.array([float(rows)]))
            (share,) = rate.figures(alpha)
        kinds.append(MapRegion(kind=name, rows=rows, changed=share))
    points = MapPoints(
        confidence=confidence.round(4).tolist(),
        variability=variability.round(4).tolist(),
        kind=kind.tolist(),
        changed=changed.tolist(),
    )
    return DataMap(epochs=len(chances), kinds=kinds, points=points)


def _attention(
    test: TextData, settings: TextTraining, models: Mapping[str, Classifier]
) -> tuple[Attention, pd.DataFrame]:
    """The summary, and a table of every text. Unless asked to quote, they have no text and no rare word."""
    try:
        weights = {name: attention_weights(model, test.features["text"].tolist()) for name, model in models.items()}
    except InputError as error:
        show_notes([notices.no_attention(str(error))])
        weights = {}
    table = pd.DataFrame({"row": test.rows["row"], "text": test.features["text"]})
    quote = settings.audit.quote
    shown = weights if quote else {name: _shared_tokens(found, clustering(test)) for name, found in weights.items()}
    for name, found in shown.items():
        table[name] = [" ".join(token for token, _ in _top_tokens([one])) for one in found]

    with_twin = table[has_twin(test.features)].drop_duplicates("text")
    examples = with_twin.head(settings.analysis.examples).to_dict("records") if quote else []
    words = test.about["swap"]["words"]
    by_model = {name: _summarise_attention(found, shown[name], words) for name, found in weights.items()}
    return Attention(rows=len(test), models=by_model, examples=examples), table if quote else table.assign(text="")


def attention_weights(classifier: Classifier, texts: Sequence[str]) -> list[Weights]:
    """What the classification token attends to in each text, in the last layer and on average over its heads.

    Special tokens and punctuation, where attention idles, are left out.
    """
    model = classifier.model
    tokenizer = classifier.tokenizer
    encodings = classifier.encode(texts)
    # The fused attention kernels never form the weights.
    model.set_attn_implementation("eager")
    special = set(tokenizer.all_special_ids)
    found = [Weights() for _ in texts]
    for batch in classifier.batcher.batches(encodings):
        texts_alike = [encodings[one] for one in batch]
        with torch.inference_mode():
            layers = getattr(classifier.batcher.run(texts_alike, output_attentions=True), "attentions", None)
        if not layers or layers[-1] is None or layers[-1].shape[-1] != len(texts_alike[0]["input_ids"]):
            raise InputError(f"{classifier.name} gives no attention weights between its tokens.")
        for position, square in zip(batch, layers[-1].mean(1), strict=True):
            ids = encodings[position]["input_ids"]
            # A model without a classification token, such as GPT-2, decides at its last token.
            reader = ids.index(tokenizer.cls_token_id) if tokenizer.cls_token_id in ids else -1
            pairs = zip(ids, square[reader].tolist(), strict=True)
            tokens = [(tokenizer.decode([one]).strip(), weight) for one, weight in pairs if one not in special]
            found[position] = [(token, weight) for token, weight in tokens if any(map(str.isalnum, token))]
    return found


def _top_tokens(texts: Sequence[Weights]) -> Weights:
    """The five tokens with the most attention, as a mean over the texts."""
    total: Counter[str] = Counter()
    for weights in texts:
        for token, weight in weights:
            total[token] += weight / len(texts)  # type: ignore[assignment]
    return [(token, round(weight, 5)) for token, weight in total.most_common(TOP)]


def _shared_tokens(texts: Sequence[Weights], units: np.ndarray) -> list[Weights]:
    """Without the tokens that only a few people's texts have, such as a name or a number."""
    for way in units.reshape(len(units), -1).T:
        used = {(unit, token) for unit, weights in zip(way, texts, strict=True) for token, _ in weights}
        people = Counter(token for _, token in used)
        texts = [[pair for pair in weights if people[pair[0]] >= FEWEST_PEOPLE] for weights in texts]
    return list(texts)


def _summarise_attention(
    texts: Sequence[Weights], shown: Sequence[Weights], swapped_words: Sequence[str]
) -> ModelAttention:
    """`shown` are the same texts with the tokens that may be named."""
    words = {word.lower() for word in swapped_words}
    on_words = [sum(weight for token, weight in one if token.lower() in words) for one in texts]
    top: list[list[str | float]] = [[token, weight] for token, weight in _top_tokens(shown)]
    return ModelAttention(top=top, on_swapped_words=float(np.mean(on_words)))
