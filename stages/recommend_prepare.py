"""Read, check and split the data set."""

from evenhand.core.console import run_and_exit, show_notes
from evenhand.core.params import load_track
from evenhand.core.storage import output_folder
from evenhand.core.tracks import DATA, RECOMMEND
from evenhand.data.spec import load_spec
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage
from evenhand.recommend.dataset import OfferSpec, prepare
from evenhand.recommend.settings import RecommendParams


@worded_for("file")
def main() -> None:
    declare_inputs("recommend_prepare")
    params, seed = load_track(RecommendParams, "recommend")
    source = DATA / params.dataset
    dataset = prepare(load_spec(OfferSpec, source), source, params.split, seed)
    show_notes(dataset.about["notes"])
    with output_folder(RECOMMEND.prepared) as folder:
        dataset.save(folder)
    record_lineage("recommend_prepare")


if __name__ == "__main__":
    run_and_exit(main)
