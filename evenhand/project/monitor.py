"""The stages that watch a deployed model on new rows, and set a challenger against it."""

from functools import reduce
from typing import Any

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.core.params import computing_as_set
from evenhand.core.results import CHALLENGER_FILE, MONITOR_FILE, TrackResults, digests_of
from evenhand.core.tracks import TABULAR
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.cutoff import Cutoff
from evenhand.data.dataset import Dataset
from evenhand.data.source import source_hashes
from evenhand.data.spec import data_files
from evenhand.fairness.deployed import DEPLOYED_FORMAT, Candidate, Challenge, Monitored
from evenhand.fairness.rules import alarm_figures, rule_figures
from evenhand.fairness.verdict import withhold
from evenhand.messages import deployed as said
from evenhand.messages.notice import as_stored
from evenhand.project.deployed import Deployment
from evenhand.tabular.monitor.challenger import Age, alpha_of_try, compare_on_newest, next_challenger, train_challenger
from evenhand.tabular.monitor.rows import all_rows
from evenhand.tabular.monitor.watching import audit_new_rows, unread_new_rows

MONITOR, CHALLENGE = TABULAR.plots / MONITOR_FILE, TABULAR.plots / CHALLENGER_FILE
CANDIDATE, CHALLENGER = TABULAR.models / "candidate.json", TABULAR.models / "challenger"
# In place of a model, since DVC needs the folder.
_UNTRAINED = CHALLENGER / "untrained.json"


def monitor(project: Deployment) -> None:
    """Audit the deployed model on any new rows, and say which challenger they allow. An experiment sees none."""
    candidate = Candidate(format=DEPLOYED_FORMAT)
    if project.params.deployed is None or TrackResults.load(TABULAR.results).is_shut:
        for path, content in {MONITOR: candidate, CANDIDATE: candidate, TABULAR.monitor_metrics: {}}.items():
            storage.write_json(path, content)
        return
    cutoff, dated, spec, folder = project.cutoff, project.dated, project.spec, project.folder
    about, audit = Dataset.load(TABULAR.prepared).about, None
    rows = all_rows(cutoff, dated, spec, folder, about)
    new, late = (int(rows.mask(split).sum()) for split in ("test", "late"))
    unread = unread_new_rows(dated, project.params, cutoff)
    if new and rows_meeting(rows.table(), project.params.audit.filter)[rows.mask("test")].any():
        audit = reduce(withhold, unread, audit_new_rows(rows, project.params, cutoff, project.model))
        candidate = next_challenger(dated, spec, cutoff, audit["every"]) if project.params.challenger else candidate
    elif unread:
        raise InputError(f"no new row can be audited. {unread[0]}")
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
    figures: dict[str, object] = {"alarm": False, "new_rows": new}
    if audit:
        figures |= {"verdict": audit["verdict"], **rule_figures(audit["requirements"]), **alarm_figures(audit)}
    storage.write_json(TABULAR.monitor_metrics, figures)


def train_candidate(project: Deployment) -> None:
    """Rows on which no challenger can be trained must not keep the deployed model's verdict from the report."""
    candidate = storage.read_versioned(CANDIDATE, DEPLOYED_FORMAT, Candidate)
    try:
        with computing_as_set(), storage.output_folder(CHALLENGER) as folder:
            if "cutoff" in candidate:
                dataset = project.up_to(Cutoff(**candidate["cutoff"]))
                train_challenger(dataset, project.params, project.seed, folder, CHALLENGER)
                return
    except InputError as error:
        candidate = Candidate(format=DEPLOYED_FORMAT, obstacle=str(error))
    storage.write_json(_UNTRAINED, candidate)


def compare(project: Deployment) -> None:
    is_trained = not _UNTRAINED.exists()
    candidate = storage.read_versioned(CANDIDATE if is_trained else _UNTRAINED, DEPLOYED_FORMAT, Candidate)
    found = Challenge(**candidate, monitor=storage.file_digest(MONITOR))
    if is_trained:
        cutoff, dated = Cutoff(**candidate["cutoff"]), project.dated
        try:
            dataset = project.up_to(cutoff)
            dates = (project.cutoff.until, str(cutoff.test_after))
            age = Age(cutoff.date, *(dated.are_after(one)[dated.are_old(cutoff)][dataset.rows["row"]] for one in dates))
            # Other settings make another deployed model too, which the test rows' level already allows for.
            tested: Any = TrackResults.load(TABULAR.results).details
            alpha = alpha_of_try(1 - tested["audit"]["confidence"], candidate["tries"])
            found["audit"] = compare_on_newest(dataset, age, project.params, alpha, CHALLENGER, project.model)
        except InputError as error:
            found["obstacle"] = str(error)
    storage.write_json(CHALLENGE, found)
