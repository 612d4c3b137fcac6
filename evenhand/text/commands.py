"""`text-train`, `text-debias`, `text-analyze` and `text-eval`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evenhand.core import config, storage
from evenhand.core.progress import show_notes
from evenhand.core.results import TrackResults, provenance
from evenhand.data.dataset import Dataset
from evenhand.data.spec import spec_in_config
from evenhand.fairness.engine import Report
from evenhand.text.analysis import analyse
from evenhand.text.classes import model_rows, positive_class
from evenhand.text.dataset import TextSpec, prepare, read_for_audit
from evenhand.text.evaluation import audit_models, evaluate, results_of
from evenhand.text.records import held_out, read_record
from evenhand.text.scores import Scores
from evenhand.text.settings import ModelSettings, TextConfig, TextJudging
from evenhand.text.training import load_trained, score, train_baseline, train_debiased

# A tokenizer's files from an earlier model in the same folder would be read with the new one.
_MODEL_FILES = [
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
]


def _load(path: Path, out: Path, section: str, flags: Mapping[str, Any]) -> tuple[TextConfig, Dataset]:
    storage.refuse_file_as_folder(out)
    settings = config.load(TextConfig, path)
    stored = getattr(settings, section)
    changes = {section: config.parse(type(stored), stored.model_dump() | dict(flags), "options")}
    # A model's folder, like the data's, is relative to the configuration.
    if (beside := path.parent / settings.model.name).is_dir():
        changes["model"] = settings.model.model_copy(update={"name": str(beside)})
    settings = settings.model_copy(update=changes)
    dataset = prepare(*spec_in_config(TextSpec, settings.data, path), settings.split, settings.sample, settings.seed)
    show_notes(dataset.about["notes"])
    return settings, dataset


def train(path: Path, out: Path, flags: Mapping[str, Any]) -> TrackResults:
    settings, dataset = _load(path, out, "baseline", flags)
    storage.refuse_overwriting([out], [Path(settings.model.name)])
    with storage.output_folder(out, _MODEL_FILES) as folder:
        train_baseline(dataset, settings, settings.seed, folder, storage.checkpoint_of(out))
    return evaluate(dataset, settings, settings.seed, {"baseline": out})


def debias(path: Path, start: str | None, out: Path, flags: Mapping[str, Any]) -> TrackResults:
    settings, dataset = _load(path, out, "debias", flags)
    storage.refuse_overwriting([out], [Path(start or settings.model.name)])
    with storage.output_folder(out, _MODEL_FILES) as folder:
        train_debiased(dataset, settings, settings.seed, start, folder, storage.checkpoint_of(out))
    models = {"baseline": score(load_trained(settings.model, start), held_out(dataset)), "debiased": Scores.load(out)}
    return results_of(dataset, settings, settings.seed, models, read_record(out))


def analyze(path: Path, before: str, after: str, out: Path, flags: Mapping[str, Any]) -> TrackResults:
    """Write the analysis into `out`, and return the evaluation that goes with it."""
    settings, dataset = _load(path, out, "analysis", flags)
    models = {"baseline": load_trained(settings.model, before), "debiased": load_trained(settings.model, after)}
    scores = {name: score(model, held_out(dataset)) for name, model in models.items()}
    results = results_of(dataset, settings, settings.seed, scores, read_record(after))
    with storage.output_folder(out) as folder:
        analyse(dataset, settings, settings.seed, models, folder, storage.checkpoint_of(out))
    return results


def audit(spec: TextSpec, model: ModelSettings, against: str | None, judging: TextJudging) -> Report:
    """Audit an existing model on every row of a file, without training."""
    dataset = read_for_audit(spec, Path())
    classifiers = {"before": load_trained(model, against)} if against else {}
    classifiers["after" if against else "model"] = last = load_trained(model)
    # Mismatched labels should be reported before minutes of scoring.
    model_rows(dataset, last.classes)
    positive_class(dataset, last.classes)
    report = audit_models(dataset, {name: score(one, dataset) for name, one in classifiers.items()}, judging)
    about = provenance(dataset.about["files"], judging, 0, "torch", "transformers")
    about["parameters"] = {"model": model.name, "against": against}
    about["parameters"] |= spec.model_dump(exclude_defaults=True) | judging.model_dump(exclude_defaults=True)
    return report | {"notes": dataset.about["notes"], "provenance": about}
