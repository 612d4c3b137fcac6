"""Fit the supervised models, which give the constant and the greedy policy."""

from evenhand.core.exits import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.storage import output_folder
from evenhand.core.tracks import RECOMMEND
from evenhand.data.dataset import Dataset
from evenhand.messages.notice import worded_for
from evenhand.project.lineage import record_lineage
from evenhand.recommend.estimation import store_world
from evenhand.recommend.layout import Models
from evenhand.recommend.settings import RecommendParams


@worded_for("file")
def main() -> None:
    params, seed = load_track(RecommendParams, "recommend")
    with output_folder(Models(RECOMMEND.models).baseline) as folder:
        store_world(Dataset.load(RECOMMEND.prepared), params.reward_model, seed, folder)
    record_lineage("recommend_baseline")


if __name__ == "__main__":
    run_and_exit(main)
