"""Fit the supervised models, which give the constant and the greedy policy."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.storage import output_folder
from evenhand.core.tracks import RECOMMEND
from evenhand.data.dataset import Dataset
from evenhand.messages.notice import worded_for
from evenhand.project.staleness import record_lineage
from evenhand.recommend.network import Models
from evenhand.recommend.offline.fitting import store_estimates
from evenhand.recommend.settings import RecommendParams


@worded_for("file")
def main() -> None:
    params, seed = load_track(RecommendParams, "recommend")
    with output_folder(Models(RECOMMEND.models).baseline) as folder:
        store_estimates(Dataset.load(RECOMMEND.prepared), params.reward_model, seed, folder)
    record_lineage("recommend_baseline")


if __name__ == "__main__":
    run_and_exit(main)
