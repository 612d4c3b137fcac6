"""A project with a deployed model: keeping that as it is, watching it on new rows, and replacing it on request."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.core.model_store import MANIFEST_FILE
from evenhand.core.params import PIPELINE_FILE, computing_as_set, load_track
from evenhand.core.results import TrackResults, digests_of
from evenhand.core.tracks import DATA, METRICS, TABULAR
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.cutoff import Cutoff, DatedRows
from evenhand.data.dataset import Dataset
from evenhand.data.source import source_hashes
from evenhand.data.spec import SPEC_FILE, data_files, load_spec, refuse_stray_files, stray_files
from evenhand.fairness.deployed import CHALLENGER_FILE, DEPLOYED_FORMAT, MONITOR_FILE, Candidate, Challenge, Monitored
from evenhand.fairness.rules import alarm_figures, rule_figures
from evenhand.messages import deployed as said
from evenhand.messages.notice import as_stored
from evenhand.project.staleness import has_stage
from evenhand.tabular.dataset import LabelledData, LabelledSpec, prepare
from evenhand.tabular.monitor.rows import all_rows, prepare_up_to
from evenhand.tabular.settings import TabularParams

MONITOR, CHALLENGE = TABULAR.plots / MONITOR_FILE, TABULAR.plots / CHALLENGER_FILE
MONITOR_METRICS = METRICS / "monitor" / f"{TABULAR.name}.json"
CANDIDATE, CHALLENGER = TABULAR.models / "candidate.json", TABULAR.models / "challenger"
_OBSTACLE_FILE = "obstacle.json"


@dataclass(frozen=True)
class Deployment:
    """The tabular track of the project in this folder."""

    params: TabularParams
    seed: int
    spec: LabelledSpec
    folder: Path

    @classmethod
    def here(cls) -> Self:
        params, seed = load_track(TabularParams, TABULAR.name)
        folder = DATA / params.dataset
        return cls(params, seed, load_spec(LabelledSpec, folder), folder)

    @property
    def cutoff(self) -> Cutoff:
        assert self.params.deployed is not None
        return self.params.deployed

    @cached_property
    def dated(self) -> DatedRows:
        refuse_stray_files(self.spec, self.folder)
        return DatedRows.read(self.spec, self.folder, self.cutoff.date)

    @property
    def model(self) -> Path:
        return TABULAR.models / ("baseline" if self.spec.task == "regression" else "reweighted")

    def up_to(self, cutoff: Cutoff) -> LabelledData:
        return prepare_up_to(cutoff, self.dated, self.spec, self.folder, self.params.split, self.seed)

    def prepared(self) -> LabelledData:
        """The rows that the models are made from. If they are not those of the stored model, the user hears of it."""
        trained_on = storage.json_in(self.model / MANIFEST_FILE).get("data", {})
        if self.params.deployed is None:
            dataset = prepare(self.spec, self.folder, self.params.split, self.seed)
            if strays := stray_files(self.spec, self.folder):
                show_notes([said.files_not_read(list(map(str, strays)), str(self.folder / SPEC_FILE))])
            if trained_on.keys() & dataset.about["files"].keys() and trained_on != dataset.about["files"]:
                show_notes([said.data_retrains(self.spec.split_date)])
            return dataset
        if PIPELINE_FILE.is_file() and not has_stage("tabular_monitor"):
            raise InputError(f"`deployed` is set, but no stage in {PIPELINE_FILE} monitors. Run `evenhand upgrade`.")
        dataset, cutoff = self.up_to(self.cutoff), self.cutoff
        if trained_on.keys() == dataset.about["files"].keys() and trained_on != dataset.about["files"]:
            # Before any new row has come, the data is still being put in order.
            if not self.dated.are_old(cutoff).all():
                raise InputError(said.old_rows_changed(cutoff.until))
            show_notes([said.old_rows_retrain(cutoff.until)])
        show_notes(self.dated.table.notes)
        return dataset


def monitor(project: Deployment) -> None:
    """Audit the deployed model on any new rows, and say which challenger they allow. An experiment sees none."""
    from evenhand.tabular.monitor.challenger import next_challenger
    from evenhand.tabular.monitor.watching import audit_new_rows

    candidate = Candidate(format=DEPLOYED_FORMAT)
    if project.params.deployed is None or TrackResults.load(TABULAR.results).is_shut:
        for path, content in {MONITOR: candidate, CANDIDATE: candidate, MONITOR_METRICS: {}}.items():
            storage.write_json(path, content)
        return
    cutoff, dated, spec, folder = project.cutoff, project.dated, project.spec, project.folder
    about, audit = Dataset.load(TABULAR.prepared).about, None
    rows = all_rows(cutoff, dated, spec, folder, about)
    new, late = (int(rows.mask(split).sum()) for split in ("test", "late"))
    if new and rows_meeting(rows.table(), project.params.audit.filter)[rows.mask("test")].any():
        audit = audit_new_rows(rows, project.params, cutoff, project.model)
        candidate = next_challenger(dated, spec, cutoff, audit["every"]) if project.params.challenger else candidate
    notes = [note for note in dated.table.notes if note not in about["notes"]]
    show_notes([*notes, *[said.rows_came_late(late, cutoff.until)] * bool(late)])
    found = Monitored(
        format=DEPLOYED_FORMAT,
        until=cutoff.until,
        rows=new,
        late=late,
        audit=audit,
        files=source_hashes(dated.table, folder),
        notices=as_stored(notes),
        made_from=digests_of([*data_files(spec, folder), project.model, TABULAR.results]),
    )
    storage.write_json(MONITOR, found)
    storage.write_json(CANDIDATE, candidate)
    figures = (
        {"verdict": audit["verdict"], **rule_figures(audit["requirements"]), **alarm_figures(audit)} if audit else {}
    )
    storage.write_json(MONITOR_METRICS, {"alarm": False, "new_rows": new, **figures})


def train_candidate(project: Deployment) -> None:
    """Rows on which no challenger can be trained must not keep the deployed model's verdict from the report."""
    candidate = storage.read_versioned(CANDIDATE, DEPLOYED_FORMAT, Candidate)
    try:
        with computing_as_set(), storage.output_folder(CHALLENGER) as folder:
            if "cutoff" in candidate:
                from evenhand.tabular.monitor.challenger import train_challenger

                dataset = project.up_to(Cutoff(**candidate["cutoff"]))
                train_challenger(dataset, project.params, project.seed, folder, CHALLENGER)
                return
    except InputError as error:
        candidate = Candidate(format=DEPLOYED_FORMAT, obstacle=str(error))
    storage.write_json(CHALLENGER / _OBSTACLE_FILE, candidate)


def compare(project: Deployment) -> None:
    from evenhand.tabular.monitor.challenger import alpha_of_try, compare_on_newest

    is_trained = not (CHALLENGER / _OBSTACLE_FILE).exists()
    candidate = storage.read_versioned(
        CANDIDATE if is_trained else CHALLENGER / _OBSTACLE_FILE, DEPLOYED_FORMAT, Candidate
    )
    found = Challenge(**candidate, monitor=storage.file_digest(MONITOR))
    if is_trained:
        cutoff, dated = Cutoff(**candidate["cutoff"]), project.dated
        try:
            dataset = project.up_to(cutoff)
            is_newest = dated.are_after(str(cutoff.test_after))[dated.are_old(cutoff)][dataset.rows["row"]]
            # Other settings make another deployed model too, which the test rows' level already allows for.
            tested: Any = TrackResults.load(TABULAR.results).details
            alpha = alpha_of_try(1 - tested["audit"]["confidence"], candidate["tries"])
            found["audit"] = compare_on_newest(dataset, is_newest, project.params, alpha, CHALLENGER, project.model)
        except InputError as error:
            found["obstacle"] = str(error)
    storage.write_json(CHALLENGE, found)
