"""Trace performance against the gap over a range of fairness weights."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import computing_as_set, load_track
from evenhand.core.tracks import TABULAR
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.tabular.frontier import trace_frontier
from evenhand.tabular.settings import TabularParams


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_frontier")
    params, seed = load_track(TabularParams, "tabular")
    dataset, path = load_prepared(TABULAR, params.dataset), TABULAR.plots / "frontier.json"
    with computing_as_set():
        trace_frontier(dataset, params.for_training(), seed, path)


if __name__ == "__main__":
    run_and_exit(main)
