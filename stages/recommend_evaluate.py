"""Estimate every policy's value and parity."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import RECOMMEND
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.holdout import Evaluation
from evenhand.recommend.evaluation import choose_policy, evaluate, judged_policy
from evenhand.recommend.network import LEARNED, POLICY_FILES, Models
from evenhand.recommend.settings import RecommendParams


@worded_for("file")
def main() -> None:
    declare_inputs("recommend_evaluate")
    params, seed = load_track(RecommendParams, "recommend")
    models = Models(RECOMMEND.models)
    dataset = load_prepared(RECOMMEND, params.dataset)
    choice = choose_policy(dataset, params, models)
    # The tuned policy meets the test rows even where PPO's is judged, so a new one counts as another model.
    tested = dict.fromkeys([judged_policy(choice), "feedback"])
    Evaluation(
        RECOMMEND,
        params,
        seed,
        dataset,
        evaluate=lambda settings, split: evaluate(dataset, settings, seed, models, split, choice),
        model=[models.folder(policy) / name for policy in tested for name in POLICY_FILES],
        made_from=[models.baseline, *map(models.folder, LEARNED)],
    ).run()


if __name__ == "__main__":
    run_and_exit(main)
