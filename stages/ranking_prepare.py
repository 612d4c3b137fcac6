"""Read the ranked lists, and deal them whole to the splits."""

from evenhand.core.console import run_and_exit, show_notes
from evenhand.core.params import load_track
from evenhand.core.storage import output_folder
from evenhand.core.tracks import DATA, RANKING
from evenhand.data.spec import load_spec
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage
from evenhand.tabular.ranking.dataset import ListsSpec, prepare
from evenhand.tabular.ranking.settings import RankingParams


@worded_for("file")
def main() -> None:
    declare_inputs("ranking_prepare")
    params, seed = load_track(RankingParams, RANKING.name)
    dataset = prepare(load_spec(ListsSpec, DATA / params.dataset), DATA / params.dataset, params.split, seed)
    show_notes(dataset.about["notes"])
    with output_folder(RANKING.prepared) as folder:
        dataset.save(folder)
    record_lineage("ranking_prepare")


if __name__ == "__main__":
    run_and_exit(main)
