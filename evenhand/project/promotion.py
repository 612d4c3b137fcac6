"""`promote`: making a new model the deployed one, by moving the cutoff in params.yaml."""

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.core.params import PARAMS_FILE, load_params, load_track
from evenhand.core.results import TrackResults
from evenhand.core.tracks import TABULAR
from evenhand.core.version_control import has_stage
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.cutoff import Cutoff, DatedRows
from evenhand.data.spec import refuse_stray_files
from evenhand.fairness.deployed import DEPLOYED_FORMAT, Challenge
from evenhand.messages.deployed import RETRAIN
from evenhand.project import staleness
from evenhand.project.deployed import Deployment
from evenhand.project.monitor import CHALLENGE, MONITOR
from evenhand.project.round_trip import EditedYaml, on_one_line
from evenhand.project.upgrade import upgrade_project
from evenhand.tabular.monitor.rows import are_labelled
from evenhand.tabular.settings import TabularParams


def promote(*, all_rows: bool, date: str | None) -> Cutoff:
    """The next `dvc repro` trains the model, and judges it as it does any other."""
    if not PARAMS_FILE.is_file() or TABULAR not in load_params().tracks:
        raise InputError("there is no project with a tabular model here. Run this in a project's folder.")
    if date and not all_rows:
        raise InputError("--date goes with --all-rows.")
    cutoff = (
        _of_all_rows(Deployment.of(*load_track(TabularParams, TABULAR.name)), date) if all_rows else _of_challenger()
    )
    params = EditedYaml(PARAMS_FILE)
    params.content[TABULAR.name]["deployed"] = on_one_line(cutoff.as_keys())
    storage.write_text(PARAMS_FILE, params.text())
    if not has_stage("tabular_monitor"):
        upgrade_project()
    return cutoff


def _of_challenger() -> Cutoff:
    """One that is taken whenever it looks good enough would sooner or later pass by chance."""
    otherwise = f"To train a model on all rows, and test it afresh, run `{RETRAIN}`."
    if not (CHALLENGE.is_file() and MONITOR.is_file() and TABULAR.results.is_file()):
        raise InputError(f"there is no challenger. {otherwise}")
    if stale := staleness.of_results(TrackResults.load(TABULAR.results), TABULAR.results):
        raise InputError(stale)
    challenge = storage.read_versioned(CHALLENGE, DEPLOYED_FORMAT, Challenge)
    if challenge["monitor"] != storage.file_digest(MONITOR):
        raise InputError("the challenger is out of date. Run `dvc repro`.")
    if "audit" not in challenge:
        raise InputError(f"there is no challenger: {challenge.get('obstacle', 'none was trained.')} {otherwise}")
    if challenge["audit"]["verdict"] not in ("pass", None):
        raise InputError(f"the challenger did not pass on {challenge['period']}, so it is not promoted. {otherwise}")
    return Cutoff(**challenge["cutoff"])


def _of_all_rows(project: Deployment, date: str | None) -> Cutoff:
    """Up to the first that waits for its label."""
    spec, params = project.spec, project.params
    column = date or (params.deployed and params.deployed.date) or spec.split_date or params.audit.period
    if not column:
        raise InputError("new rows are known by their date. Name that column with --date.")
    refuse_stray_files(spec, project.folder)
    dated = DatedRows.read(spec, project.folder, column)
    days = dated.dates
    is_waiting = rows_meeting(dated.table, spec.filter) & ~are_labelled(dated.table, spec)
    end = int(days.codes[is_waiting].min(initial=len(days.categories)))
    is_taken = days.codes < end
    is_new = is_taken & ~dated.are_old(params.deployed) if params.deployed else is_taken
    if is_waiting.any() and not is_new.any():
        place = dated.table.place(int((is_waiting & (days.codes == end)).argmax()))
        raise InputError(f"{place} has no label yet, so there is nothing new to learn from. `filter` can leave it out.")
    return Cutoff(date=dated.table.column(column), until=days.categories[end - 1], rows=int(is_taken.sum()))
