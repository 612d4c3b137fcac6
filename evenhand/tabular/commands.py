"""`train` and `rl-train`: a training configuration in, a folder out."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from evenhand.core import config, ownership, storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.core.model_store import PREDICTIONS_FILE
from evenhand.core.results import Figures, Subject
from evenhand.data.chunked import is_large_folder
from evenhand.data.io.chunks import joint_digest
from evenhand.data.spec import SPEC_FILE, data_files, spec_in_config
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit
from evenhand.fairness.run import run
from evenhand.fairness.sources.files import FileSource
from evenhand.fairness.sources.held_out import Population, unseen
from evenhand.fairness.spec import DECISION_RULES, AuditSpec
from evenhand.fairness.verdict import conclude
from evenhand.messages.amounts import no_rule_to_aim_at
from evenhand.mitigate.classification.figures import as_figures, headline
from evenhand.mitigate.classification.loss import is_plain_logistic
from evenhand.mitigate.problem import Proposal
from evenhand.mitigate.results import SearchRecord
from evenhand.mitigate.settings import SearchSettings
from evenhand.tabular import outputs
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.evaluation import figures_of, judged_settings, unless_harmful
from evenhand.tabular.models import make_classifier
from evenhand.tabular.outputs import BASELINE_FOLDER, REWEIGHTED_FOLDER
from evenhand.tabular.own.finding import is_own
from evenhand.tabular.settings import TrainingConfig
from evenhand.tabular.streaming.training import StreamingTrainer
from evenhand.tabular.workflow import AnyTrainer, RegressorTrainer, make_trainer, train_baseline, train_reweighted


class Trained(NamedTuple):
    """The test rows' headline figures and their audit, and the record of a search."""

    figures: Figures
    audit: Audit
    search: SearchRecord | None
    data_set: Subject
    classifier: str = ""


def load_config(path: Path, episodes: int | None = None) -> TrainingConfig:
    settings = config.load(TrainingConfig, path)
    if file := settings.model.file:
        beside = settings.model.model_copy(update={"class_path": str(path.parent / file)})
        settings = settings.model_copy(update={"model": beside})
    if episodes is None:
        return settings
    reweigh = config.parse(SearchSettings, settings.reweigh.model_dump() | {"episodes": episodes}, "--episodes")
    return settings.model_copy(update={"reweigh": reweigh})


def load_trainer(settings: TrainingConfig, path: Path, scratch: Path) -> AnyTrainer:
    """Logistic regression learns from a large folder of partitions chunk by chunk. Anything else is read whole.

    So is one whose audit has an analysis, for which preds.csv lacks the columns.
    """
    spec, folder = spec_in_config(LabelledSpec, settings.data, path)
    spec = spec.model_copy(update={"drop": list(dict.fromkeys([*spec.drop, *settings.audit.probability_columns]))})
    is_built_here = spec.task == "classification" and not is_own(settings.model)
    is_linear = is_built_here and is_plain_logistic(make_classifier(settings.model, settings.seed))
    if is_linear and not (spec.has_own_reader or settings.audit.reads_columns) and is_large_folder(spec, folder):
        return StreamingTrainer(spec, folder, settings, settings.seed, scratch)
    dataset = prepare(spec, folder, settings.split, settings.seed)
    if (first := data_files(spec, folder)[0]).is_dir():
        # The folder has a hash of its own, as when it is read chunk by chunk.
        files = dataset.about["files"]
        dataset.about["files"] = {first.name: joint_digest(list(files.values()))} | files
    show_notes(dataset.about["notes"])
    return make_trainer(dataset, settings, settings.seed)


def train(path: Path, out: Path, *, reweigh: bool, episodes: int | None = None) -> Trained:
    """Write the model and preds.csv."""
    settings = load_config(path, episodes)
    spec, data_folder = spec_in_config(LabelledSpec, settings.data, path)
    inputs = [path, data_folder / SPEC_FILE, *data_files(spec, data_folder), *filter(None, [settings.model.file])]
    with (
        ownership.claim_folder(out, REWEIGHTED_FOLDER if reweigh else BASELINE_FOLDER, inputs) as folder,
        tempfile.TemporaryDirectory(dir=folder) as scratch,
    ):
        trainer = load_trainer(settings, path, Path(scratch))
        if reweigh and isinstance(trainer, RegressorTrainer) and not trainer.has_an_aim:
            raise InputError(no_rule_to_aim_at())
        if reweigh:
            judging = judged_settings(trainer.dataset, settings)
            served, search = train_reweighted(trainer, folder, storage.checkpoint_of(out))
            name = "baseline, kept" if search["delivered"] == "baseline" else str(search["delivered"])
        else:
            judging = outputs.audit_settings(trainer.dataset, settings)
            served, search = train_baseline(trainer, folder), None
            name = "baseline"
        audit, figures = _test(trainer, served, judging, folder)
        audit = unless_harmful(audit, search)
        return Trained({name: figures}, audit, search, trainer.dataset.about, settings.model.class_path)


def _test(
    trainer: AnyTrainer, served: Proposal, judging: AuditSpec, folder: Path
) -> tuple[Audit, dict[str, float | None]]:
    dataset = trainer.dataset
    if not isinstance(trainer, StreamingTrainer):
        population = Population.of(dataset, judging)
        predictions, rule = outputs.stored_predictions(dataset, folder, "test", population)
        outputs.write_predictions(folder / PREDICTIONS_FILE, dataset, population, predictions, served.model)
        audit = outputs.audit_split(predictions, dataset, "test", population, selected=rule)
        return audit, figures_of(predictions, audit, audit["sensitive"])
    (folder / outputs.SCORES_FILE).unlink()
    trainer.write_predictions(served, folder)
    spec = judging.changed(
        **dict.fromkeys(DECISION_RULES),
        sensitive=list(dataset.sensitive),
        weight="weight" if "weight" in dataset.outcomes else None,
        person=dataset.about["person"],
    )
    report: Audit = run(FileSource(folder / PREDICTIONS_FILE, in_chunks=True), spec)
    audit = conclude(report, [unseen(report, Predictions(dataset.attributes()), judging)])
    return audit, as_figures(headline(audit, audit["sensitive"]))
