"""Read, check and split the data set."""

from evenhand.core.console import run_and_exit, show_notes
from evenhand.core.params import load_track
from evenhand.core.storage import output_folder
from evenhand.core.tracks import DATA, TABULAR
from evenhand.data.spec import load_spec
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.settings import TabularParams


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_prepare")
    params, seed = load_track(TabularParams, "tabular")
    source = DATA / params.dataset
    dataset = prepare(load_spec(LabelledSpec, source), source, params.split, seed)
    show_notes(dataset.about["notes"])
    with output_folder(TABULAR.prepared) as folder:
        dataset.save(folder)
    record_lineage("tabular_prepare")


if __name__ == "__main__":
    run_and_exit(main)
