"""What debiasing changed inside the model, and for which kinds of example."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.core.progress import show_notes
from evenhand.core.results import ANALYSIS_FILE, RESULTS_FORMAT
from evenhand.data.io.export import write_csv
from evenhand.messages import training as notices
from evenhand.text.attention import attention_weights, shared_tokens, summarise_attention, top_tokens
from evenhand.text.classifier import Classifier
from evenhand.text.columns import has_twin
from evenhand.text.data_map import data_map
from evenhand.text.dataset import TextData
from evenhand.text.records import read_record
from evenhand.text.results import Analysis, Attention, Dynamics
from evenhand.text.settings import TextTraining
from evenhand.text.workflow import fit_baseline, sample_of

ATTENTION_FILE = "attention.csv"
EPOCHS_FOR_A_MAP = 3


def analyse(
    dataset: TextData,
    settings: TextTraining,
    seed: int,
    models: Mapping[str, Classifier],
    folder: Path,
    checkpoint: Path,
) -> None:
    """Write analysis.json, and attention.csv with each analysed test text's five tokens under both models."""
    baseline, debiased = models.values()
    dynamics = _dynamics(dataset, settings, seed, baseline.name, checkpoint)
    text_of_row = dataset.features["text"].set_axis(dataset.rows["row"])
    texts = text_of_row[dynamics["rows"]].tolist()
    has_changed = (
        baseline.head.answers(baseline.chances(texts)) != debiased.head.answers(debiased.chances(texts))
    ).any(axis=1)
    mapped = data_map(np.array(dynamics["chances"]), has_changed, settings.audit.alpha)

    test = dataset.part("test")
    attention, table = _attention(test.take(sample_of(len(test), settings.analysis.rows, seed)), settings, models)
    write_csv(folder / ATTENTION_FILE, table)
    storage.write_json(folder / ANALYSIS_FILE, Analysis(format=RESULTS_FORMAT, data_map=mapped, attention=attention))
    checkpoint.unlink(missing_ok=True)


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
    shown = weights if quote else {name: shared_tokens(found, test.units) for name, found in weights.items()}
    for name, found in shown.items():
        table[name] = [" ".join(token for token, _ in top_tokens([one])) for one in found]

    with_twin = table[has_twin(test.features)].drop_duplicates("text")
    examples = with_twin.head(settings.analysis.examples).to_dict("records") if quote else []
    words = test.about["swap"]["words"]
    by_model = {name: summarise_attention(found, shown[name], words) for name, found in weights.items()}
    return Attention(rows=len(test), models=by_model, examples=examples), table if quote else table.assign(text="")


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
