"""Train the model that scores the lists, and let the policy-gradient agent learn weights for a fairer one."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import computing_as_set, load_track
from evenhand.core.storage import checkpoint_of, output_folder
from evenhand.core.tracks import RANKING
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage
from evenhand.tabular.ranking.results import TRAINED
from evenhand.tabular.ranking.settings import RankingParams
from evenhand.tabular.ranking.training import train


@worded_for("file")
def main() -> None:
    declare_inputs("ranking_train")
    params, seed = load_track(RankingParams, RANKING.name)
    dataset = load_prepared(RANKING, params.dataset)
    with computing_as_set(), output_folder(TRAINED) as folder:
        train(dataset, params, seed, folder, checkpoint_of(TRAINED))
    record_lineage("ranking_train")


if __name__ == "__main__":
    run_and_exit(main)
