"""What a comparison of DVC's experiments leaves out, or can't vouch for."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind


@Kind
def run_on_other_data(run: str) -> str:
    return f"{run} is left out: it is on another data set."


@Kind
def run_without_figure(run: str, figure: str) -> str:
    return f"{run} is left out: it has no {figure}, as when a model collapses or had another rule."


@Kind
def runs_unfinished(count: int) -> str:
    return f"left out: {counted(count, 'experiment')} queued, running or failed."


@Kind
def runs_on_other_rows() -> str:
    return "these runs differ in their seed or split, so they were not judged on the same rows."


@Kind
def runs_out_of_date(runs: list[str]) -> str:
    return (
        f"the figures of {listing(runs)} may be out of date: they come from a frozen stage, or from other data or "
        "settings than the run has. Unfreeze any stage, and run `dvc repro` or the experiment again."
    )
