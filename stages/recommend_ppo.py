"""Train PPO against the reward model, with and without parity."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import RECOMMEND
from evenhand.data.dataset import Dataset
from evenhand.messages.notice import worded_for
from evenhand.project.staleness import record_lineage
from evenhand.recommend.network import Models
from evenhand.recommend.settings import RecommendParams
from evenhand.recommend.workflow import train_ppo


@worded_for("file")
def main() -> None:
    params, seed = load_track(RecommendParams, "recommend")
    train_ppo(Dataset.load(RECOMMEND.prepared), params, seed, Models(RECOMMEND.models))
    record_lineage("recommend_ppo")


if __name__ == "__main__":
    run_and_exit(main)
