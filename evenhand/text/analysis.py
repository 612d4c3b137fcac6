"""What debiasing changed inside the model, and for which kinds of example."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.core.progress import show_notes
from evenhand.core.results import ANALYSIS_FILE, RESULTS_FORMAT
from evenhand.data.dataset import Dataset
from evenhand.data.io.export import write_csv
from evenhand.text.attention import attention_weights, summarise_attention, top_tokens
from evenhand.text.classifier import Classifier
from evenhand.text.data_map import data_map
from evenhand.text.records import read_record
from evenhand.text.settings import TextTraining
from evenhand.text.workflow import fit_baseline, sample_of

ATTENTION_FILE = "attention.csv"
EPOCHS_FOR_A_MAP = 3


def analyse(
    dataset: Dataset,
    settings: TextTraining,
    seed: int,
    models: Mapping[str, Classifier],
    folder: Path,
    checkpoint: Path,
) -> None:
    """Write analysis.json, and attention.csv with each analysed test text's five tokens under both models."""
    dynamics = _dynamics(dataset, settings, seed, next(iter(models.values())).name, checkpoint)
    texts = dataset.features["text"].set_axis(dataset.rows["row"])[dynamics["rows"]].tolist()
    before, after = (model.chances(texts).argmax(axis=1) for model in models.values())
    analysis: dict[str, Any] = {
        "data_map": data_map(np.array(dynamics["chances"]), before != after, settings.audit.alpha)
    }
    test = dataset.part("test")
    test = test.take(sample_of(len(test), settings.analysis.rows, seed))
    try:
        weights = {name: attention_weights(model, test.features["text"].tolist()) for name, model in models.items()}
    except InputError as error:
        show_notes([str(error)])
        weights = {}
    table = pd.DataFrame({"row": test.rows["row"], "text": test.features["text"]})
    for name, found in weights.items():
        table[name] = [" ".join(token for token, _ in top_tokens([one])) for one in found]
    shown = (
        table[test.features["text"] != test.features["twin"]].drop_duplicates("text").head(settings.analysis.examples)
    )
    analysis["attention"] = {
        "rows": len(test),
        "models": {name: summarise_attention(found, dataset.about["swap"]["words"]) for name, found in weights.items()},
        "examples": shown.to_dict("records"),
    }
    write_csv(folder / ATTENTION_FILE, table)
    storage.write_json(folder / ANALYSIS_FILE, {"format": RESULTS_FORMAT, **analysis})
    checkpoint.unlink(missing_ok=True)


def _dynamics(dataset: Dataset, settings: TextTraining, seed: int, baseline: str, checkpoint: Path) -> dict[str, Any]:
    """The baseline's own dynamics where they serve. Otherwise a classifier is trained for the map alone."""
    record, epochs = read_record(baseline), settings.analysis.num_epochs_classifier
    dynamics: dict[str, Any] = record.get("dynamics", {"rows": [], "chances": []})
    same_rows = dataset.is_from(record.get("data")) and set(dynamics["rows"]) <= set(dataset.part("train").rows["row"])
    if same_rows and dynamics["rows"] and epochs in (None, len(dynamics["chances"])):
        return dynamics
    schedule = settings.baseline.model_copy(update={"num_epochs": epochs or EPOCHS_FOR_A_MAP})
    show_notes([f"training a classifier for {schedule.num_epochs} epochs, for the data map."])
    return fit_baseline(dataset, settings.model, schedule, seed, checkpoint)[1]
