"""Audit the baseline and the reweighted model."""

from typing import Any

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.results import HeldOutRows, TrackResults
from evenhand.core.tracks import TABULAR
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.holdout import Evaluation
from evenhand.tabular.dataset import has_numeric_label
from evenhand.tabular.evaluation import evaluate, ranking
from evenhand.tabular.outputs import SCORES_FILE
from evenhand.tabular.regression import evaluate_regressor
from evenhand.tabular.settings import TabularParams


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_evaluate")
    params, seed = load_track(TabularParams, "tabular")
    models = {name: TABULAR.models / name for name in ("baseline", "reweighted")}
    dataset = load_prepared(TABULAR, params.dataset)
    is_numeric = has_numeric_label(dataset)
    folders = [models["baseline"]] if is_numeric else list(models.values())

    def results_of(settings: TabularParams, split: HeldOutRows) -> TrackResults[Any]:
        if is_numeric:
            return evaluate_regressor(dataset, settings, seed, models["baseline"], split)
        return evaluate(dataset, settings, seed, models, TABULAR.plots / "frontier.json", split)

    ranked = None if is_numeric else ranking(params)
    Evaluation(TABULAR, params, seed, dataset, results_of, [folders[-1] / SCORES_FILE], folders, ranked).run()


if __name__ == "__main__":
    run_and_exit(main)
