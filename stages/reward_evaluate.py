"""Judge the reward model on raters that it never saw."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import DATA, REWARD
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.holdout import Evaluation
from evenhand.project.staleness import refuse_other_data
from evenhand.raters.params import CANDIDATES, DELIVERED, DELIVERED_REWARDS, RewardParams, read_data_set
from evenhand.raters.reward.judging import evaluate
from evenhand.raters.reward.workflow import Candidates


@worded_for("file")
def main() -> None:
    declare_inputs("reward_evaluate")
    params, seed = load_track(RewardParams, REWARD.name)
    data = read_data_set(DATA / params.dataset)
    raters, candidates = load_prepared(REWARD, params.dataset), Candidates.load(CANDIDATES)
    refuse_other_data(REWARD, raters.about, data.about)
    Evaluation(
        REWARD,
        params,
        seed,
        raters,
        evaluate=lambda settings, split: evaluate(data, candidates, settings, seed, split),
        model=[CANDIDATES / DELIVERED_REWARDS],
        made_from=[CANDIDATES, DELIVERED],
    ).run()


if __name__ == "__main__":
    run_and_exit(main)
