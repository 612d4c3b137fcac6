"""Fine-tune the PPO policy on raters' preferences."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import FEEDBACK_SHEETS, RECOMMEND
from evenhand.data.dataset import Dataset
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs, named_inputs
from evenhand.project.staleness import record_lineage
from evenhand.recommend.network import Models
from evenhand.recommend.settings import RecommendParams
from evenhand.recommend.workflow import train_on_feedback


@worded_for("file")
def main() -> None:
    declare_inputs("recommend_feedback")
    params, seed = load_track(RecommendParams, "recommend")
    train_on_feedback(Dataset.load(RECOMMEND.prepared), params, seed, Models(RECOMMEND.models), FEEDBACK_SHEETS)
    record_lineage("recommend_feedback", named_inputs("recommend_feedback"))


if __name__ == "__main__":
    run_and_exit(main)
