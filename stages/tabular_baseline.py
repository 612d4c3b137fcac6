"""Fit the model as it is."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.storage import output_folder
from evenhand.core.tracks import TABULAR
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage
from evenhand.tabular.settings import TabularParams
from evenhand.tabular.workflow import make_trainer, train_baseline


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_baseline")
    params, seed = load_track(TabularParams, "tabular")
    dataset = load_prepared(TABULAR, params.dataset)
    with output_folder(TABULAR.models / "baseline") as folder:
        train_baseline(make_trainer(dataset, params, seed), folder)
    record_lineage("tabular_baseline")


if __name__ == "__main__":
    run_and_exit(main)
