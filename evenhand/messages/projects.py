"""Notices about a project: results that may no longer hold, DVC's experiments, and the files that are written."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind


@Kind
def out_of_date(changed: list[str], command: str) -> str:
    """`changed` are keys of params.yaml, paths and stages."""
    return f"These results are out of date: {listing(changed, 3)} changed since they were made. Run `{command}`."


@Kind
def rows_not_in_the_project(files: list[str], data: str, command: str, record: str | None) -> str:
    """The `record` says where `init` copied the data from."""
    otherwise = f"delete {record}" if record else "move them elsewhere"
    return (
        f"These results cover {data}, which lacks the rows of {listing(files, 3)}. Bring them in and run `dvc repro`, "
        f"or if they are not to be audited, {otherwise}."
    )


@Kind
def stages_frozen(stages: list[str], takes_editing: bool, command: str) -> str:
    verb = "is" if len(stages) == 1 else "are"
    run = "Remove `frozen: true` there, and run" if takes_editing else "Run"
    return f"These results may be out of date: {listing(stages)} {verb} frozen in dvc.yaml. {run} `{command}`."


@Kind
def results_unchecked(reason: str, command: str) -> str:
    cause = reason.rstrip(".")
    return f"DVC can't tell whether these results are out of date: {cause}. Mend that, and run `{command}`."


@Kind
def files_unwatched(paths: list[str], command: str) -> str:
    return f"DVC was not watching {listing(paths)}, so the report may be out of date. Run `{command}` again."


@Kind
def shut_rows_earn_no_pass() -> str:
    return "The model was chosen on these rows, so they earn no pass."


@Kind
def fails_on_validation_rows() -> str:
    return "On the validation rows the same model surely fails, so the test rows alone can't earn it a pass."


@Kind
def run_on_other_data(run: str) -> str:
    return f"{run} is left out: it is on another data set."


@Kind
def run_without_figure(run: str, figure: str) -> str:
    return f"{run} is left out: it has no {figure}, as when a model collapses or had another rule."


@Kind
def run_not_fetched(run: str, figure: str) -> str:
    return (
        f"{run} is left out: its results, with {figure}, are not in DVC's cache. `dvc fetch --all-commits` gets them."
    )


@Kind
def runs_unfinished(count: int) -> str:
    return f"left out: {counted(count, 'experiment')} queued, running or failed."


@Kind
def runs_on_other_rows(sets: int) -> str:
    return (
        f"the runs have {sets:,} different sets of validation rows, as after a change of seed, split, groups or data. "
        "Each set is ranked by itself, and the figure shows the first."
    )


@Kind
def runs_out_of_date(runs: list[str]) -> str:
    return (
        f"the figures of {listing(runs)} may be out of date: they come from a frozen stage, or from other data or "
        "settings than the run has. Unfreeze any stage, and run `dvc repro` or the experiment again."
    )


@Kind
def edited_output_kept(path: str, kept: str) -> str:
    return f"{path} was edited, so it is kept as {kept}."


@Kind
def inputs_listed(paths: list[str], stage: str) -> str:
    return f"dvc.yaml now lists {listing(paths)} for {stage}, which the next `dvc repro` runs again."
