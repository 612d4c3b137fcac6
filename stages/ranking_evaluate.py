"""Learn the offsets, choose between them and the agent's weights, and audit the lists before and after."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.storage import output_folder
from evenhand.core.tracks import RANKING
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.holdout import Evaluation, is_shut
from evenhand.tabular.outputs import SCORES_FILE
from evenhand.tabular.ranking.evaluation import Evaluator
from evenhand.tabular.ranking.results import DELIVERED, TRAINED
from evenhand.tabular.ranking.settings import RankingParams
from evenhand.tabular.ranking.training import SETTINGS_FILE


@worded_for("file")
def main() -> None:
    declare_inputs("ranking_evaluate")
    params, seed = load_track(RankingParams, RANKING.name)
    dataset = load_prepared(RANKING, params.dataset)
    evaluator = Evaluator(dataset, params, seed, TRAINED)
    # The offsets follow from the scores and the settings.
    model = [path for path in (TRAINED / SCORES_FILE, TRAINED / SETTINGS_FILE) if path.exists()]
    Evaluation(RANKING, params, seed, dataset, evaluator.results, model, [TRAINED]).run()
    with output_folder(DELIVERED) as folder:
        evaluator.store(folder, "validation" if is_shut() else "test")


if __name__ == "__main__":
    run_and_exit(main)
