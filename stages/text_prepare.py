"""Read and split the texts, and give each its twin."""

from evenhand.core.console import run_and_exit, show_notes
from evenhand.core.params import load_track
from evenhand.core.storage import output_folder
from evenhand.core.tracks import DATA, TEXT
from evenhand.data.spec import load_spec
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage
from evenhand.text.dataset import TextSpec, prepare
from evenhand.text.settings import TextParams


@worded_for("file")
def main() -> None:
    declare_inputs("text_prepare")
    params, seed = load_track(TextParams, "text")
    source = DATA / params.dataset
    dataset = prepare(load_spec(TextSpec, source), source, params.split, seed, params.sample)
    show_notes(dataset.about["notes"])
    with output_folder(TEXT.prepared) as folder:
        dataset.save(folder)
    record_lineage("text_prepare")


if __name__ == "__main__":
    run_and_exit(main)
