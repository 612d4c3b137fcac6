"""Split the raters, and learn a reward by each method."""

from evenhand.core.console import run_and_exit, show_notes
from evenhand.core.params import load_track
from evenhand.core.tracks import DATA, REWARD
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs, named_inputs
from evenhand.project.staleness import record_lineage
from evenhand.raters.params import RewardParams, read_data_set, train_and_store


@worded_for("file")
def main() -> None:
    declare_inputs("reward_train")
    params, seed = load_track(RewardParams, REWARD.name)
    data = read_data_set(DATA / params.dataset)
    show_notes(data.about["notes"])
    train_and_store(data, params, seed)
    record_lineage("reward_train", named_inputs("reward_train"))


if __name__ == "__main__":
    run_and_exit(main)
