"""`train` and `rl-train`: a training configuration in, a folder out."""

from pathlib import Path
from typing import Any

from evenhand.core import config, storage
from evenhand.core.progress import show_notes
from evenhand.data.dataset import Dataset
from evenhand.data.spec import spec_in_config
from evenhand.fairness.engine import run_audit
from evenhand.tabular import outputs
from evenhand.tabular.classifiers import make_classifier
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.evaluation import judged_settings
from evenhand.tabular.headline import headline
from evenhand.tabular.settings import ReweighSettings, TrainingConfig
from evenhand.tabular.training import train_baseline, train_reweighted


def load_config(path: Path, episodes: int | None = None) -> tuple[TrainingConfig, Dataset]:
    settings = config.load(TrainingConfig, path)
    if episodes is not None:
        reweigh = config.parse(ReweighSettings, settings.reweigh.model_dump() | {"episodes": episodes}, "--episodes")
        settings = settings.model_copy(update={"reweigh": reweigh})
    make_classifier(settings.model, settings.seed)
    spec, folder = spec_in_config(LabelledSpec, settings.data, path)
    dataset = prepare(spec, folder, settings.split, settings.seed)
    show_notes(dataset.about["notes"])
    return settings, dataset


def train(path: Path, out: Path, *, reweigh: bool, episodes: int | None = None) -> dict[str, Any]:
    """Write the model and preds.csv. Return the test rows' headline figures and the audit."""
    storage.refuse_file_as_folder(out)
    settings, dataset = load_config(path, episodes)
    audit = judged_settings(dataset, settings) if reweigh else outputs.audit_settings(dataset, settings)
    with storage.output_folder(out, replaces=[outputs.SEARCH_FILE, outputs.WEIGHTS_FILE]) as folder:
        if reweigh:
            outcome = train_reweighted(dataset, settings, settings.seed, folder, storage.checkpoint_of(out))
            name = "reweighted" if outcome == "reweighted" else "baseline, kept"
        else:
            name = "baseline"
            train_baseline(dataset, settings, settings.seed, folder)
        predictions, _ = outputs.stored_predictions(dataset, folder, "test", audit)
        outputs.write_predictions(folder / outputs.PREDICTIONS_FILE, dataset, predictions, settings.seed)
        return {"figures": {name: headline(predictions, audit)}, "audit": run_audit(predictions, audit)}
