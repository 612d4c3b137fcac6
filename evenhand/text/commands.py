"""`text-train`, `text-debias`, `text-analyze`, `text-eval` and `text-terms`."""

from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from evenhand.core import config, ownership, storage
from evenhand.core.console import show_notes
from evenhand.core.ownership import FolderKind
from evenhand.core.results import ANALYSIS_FILE, TrackResults, digests_of, provenance
from evenhand.data.io.export import claim_table, write_table
from evenhand.data.source import read_source
from evenhand.data.spec import SPEC_FILE, data_files, spec_in_config
from evenhand.pretrained import files
from evenhand.text.analysis import ATTENTION_FILE, analyse
from evenhand.text.audit.auditing import audit_models, deciding_head, preds_frame
from evenhand.text.audit.probe import generated_texts, with_labels
from evenhand.text.audit.request import Request
from evenhand.text.classes import model_rows
from evenhand.text.dataset import TextData, TextSpec, prepare, read_for_audit, read_texts
from evenhand.text.evaluation import results_of
from evenhand.text.proposals import load_encoder, propose
from evenhand.text.results import TextDetails, TextReport
from evenhand.text.scores import (
    ABOUT_FILE,
    PROBE_FILE,
    RECORD_FILE,
    SCORES_FILE,
    UNSEEN_FILE,
    Scores,
    held_out,
    read_record,
)
from evenhand.text.settings import ModelSettings, TextConfig
from evenhand.text.swap.settings import make_swapping
from evenhand.text.workflow import load_trained, score, train_baseline, train_debiased

_SCORES = (SCORES_FILE, PROBE_FILE, UNSEEN_FILE)

# Any tokenizer file left in the folder would be read with the new model, so each one has to be ours.
MODEL_FOLDER = FolderKind("text-model", (RECORD_FILE, ABOUT_FILE, *_SCORES, *files.SAVED_FILES), rows=(SCORES_FILE,))
ANALYSIS_FOLDER = FolderKind(
    "text-analysis", (ANALYSIS_FILE, ATTENTION_FILE, *files.PUBLISHED_FILES, "data_map.png"), rows=(ATTENTION_FILE,)
)


def train(path: Path, out: Path, flags: Mapping[str, object]) -> TrackResults[TextDetails]:
    """Fine-tune a baseline into `out`, and evaluate it. `flags` override the configuration's `baseline`."""
    settings = _load(path, "baseline", flags)
    with ownership.claim_folder(out, MODEL_FOLDER, _inputs(path, settings, settings.model.name)) as folder:
        dataset = _dataset(path, settings)
        train_baseline(dataset, settings, settings.seed, folder, storage.checkpoint_of(out))
        scores, record = Scores.load(folder), read_record(folder)
    return results_of(dataset, settings, settings.seed, {"baseline": scores}, record)


def debias(path: Path, start: str | None, out: Path, flags: Mapping[str, object]) -> TrackResults[TextDetails]:
    """Debias the model at `start`, or the configuration's, into `out`, and compare the two."""
    settings = _load(path, "debias", flags)
    with ownership.claim_folder(out, MODEL_FOLDER, _inputs(path, settings, start or settings.model.name)) as folder:
        dataset = _dataset(path, settings)
        first_probe = train_debiased(dataset, settings, settings.seed, start, folder, storage.checkpoint_of(out))
        scores, record = Scores.load(folder), read_record(folder)
    baseline = score(load_trained(settings.model, start), held_out(dataset), first_probe)
    return results_of(dataset, settings, settings.seed, {"baseline": baseline, "debiased": scores}, record)


def analyse_models(
    path: Path,
    before: str,
    after: str,
    out: Path,
    flags: Mapping[str, object],
    publish: Callable[[TrackResults[TextDetails], Path], None],
) -> TrackResults[TextDetails]:
    """Write the analysis into `out`, and return the evaluation that goes with it. `publish` adds the report."""
    settings = _load(path, "analysis", flags)
    with ownership.claim_folder(out, ANALYSIS_FOLDER, _inputs(path, settings, before, after)) as folder:
        dataset = _dataset(path, settings)
        models = {"baseline": load_trained(settings.model, before), "debiased": load_trained(settings.model, after)}
        scores = {name: score(model, held_out(dataset)) for name, model in models.items()}
        results = results_of(dataset, settings, settings.seed, scores, read_record(after))
        analyse(dataset, settings, settings.seed, models, folder, storage.checkpoint_of(out))
        publish(results, folder)
    return results


def audit(
    request: Request, model: ModelSettings, against: str | None, *, with_decisions: bool
) -> tuple[TextReport, pd.DataFrame | None]:
    """Audit an existing model on every row of a file, or on templates, without training."""
    spec, judging = request.spec, request.judging
    dataset = read_for_audit(spec, Path()) if request.has_file else generated_texts(spec)
    classifiers = {"before": load_trained(model, against)} if against else {}
    classifiers["after" if against else "model"] = load_trained(model)
    # Mismatched labels should be reported before minutes of scoring.
    head = deciding_head(dataset, [one.head for one in classifiers.values()], judging.threshold)
    model_rows(dataset, head)
    if not request.has_file:
        dataset = with_labels(dataset, head)
    scores = {name: score(one, dataset) for name, one in classifiers.items()}
    found = audit_models(dataset, scores, judging, record=read_record(Path(model.name).expanduser()))
    decisions = preds_frame(dataset, list(scores.values())[-1].decided_by(head)) if with_decisions else None
    parameters = {"model": model.name, "against": against} | judging.model_dump(exclude_defaults=True)
    parameters |= spec.model_dump(exclude_defaults=True, exclude=set() if request.has_file else {"path", "text"})
    about = provenance(dataset.about["files"], parameters, "torch", "transformers")
    if read := model_files(model.name):
        about["made_from"] = digests_of(sorted(read))
    within = " × ".join(spec.within) or None
    found["notices"] = [*dataset.about.get("notices", []), *found.get("notices", [])]
    return {**found, "within": within, "notes": dataset.about["notes"], "provenance": about}, decisions


def propose_terms(spec: TextSpec, model: ModelSettings, most: int, out: Path) -> pd.DataFrame:
    """Write a list of words that the swap lacks, for a person to accept."""
    output = ownership.Output(out, ownership.EXCERPTS)
    claim_table(output, [*data_files(spec, Path()), *spec.swap.files(Path()), *model_files(model.name)])
    swapping = make_swapping(spec.swap, Path())
    table, _ = read_source(spec, Path())
    texts = read_texts(table, spec.text)
    show_notes(table.notes)
    proposals = propose(texts, swapping, load_encoder(model), most)
    write_table(output, [proposals])
    return proposals


def model_files(*models: str | None) -> list[Path]:
    """The files that are read of those models that are folders, without Evenhand's tables and pages beside them."""
    return files.model_files(*models, beside=MODEL_FOLDER.files)


def _load(path: Path, section: str, flags: Mapping[str, object]) -> TextConfig:
    settings = config.load(TextConfig, path)
    stored = getattr(settings, section)
    changes = {section: config.parse(type(stored), stored.model_dump() | dict(flags), "options")}
    if (name := files.model_beside(path, settings.model.name)) != settings.model.name:
        changes["model"] = settings.model.model_copy(update={"name": name})
    return settings.model_copy(update=changes)


def _inputs(path: Path, settings: TextConfig, *models: str) -> list[Path]:
    """The configuration, the data's files, and those of the `models` that are read."""
    spec, folder = spec_in_config(TextSpec, settings.data, path)
    return [path, folder / SPEC_FILE, *data_files(spec, folder), *spec.swap.files(folder), *model_files(*models)]


def _dataset(path: Path, settings: TextConfig) -> TextData:
    dataset = prepare(*spec_in_config(TextSpec, settings.data, path), settings.split, settings.seed, settings.sample)
    show_notes(dataset.about["notes"])
    return dataset
