"""Audit the baseline and the reweighted model."""

from typing import Any

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.results import HeldOutRows, TrackResults
from evenhand.core.tracks import TABULAR
from evenhand.core.version_control import has_stage
from evenhand.data.dataset import load_prepared
from evenhand.messages.amounts import no_rule_to_aim_at, no_stage_to_fix_it
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.holdout import Evaluation
from evenhand.tabular.dataset import has_numeric_label
from evenhand.tabular.evaluation import evaluate, ranking
from evenhand.tabular.outputs import SCORES_FILE, SEARCH_FILE
from evenhand.tabular.regression.evaluation import evaluate_unfixed
from evenhand.tabular.settings import TabularParams


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_evaluate")
    params, seed = load_track(TabularParams, "tabular")
    models = {name: TABULAR.models / name for name in ("baseline", "reweighted")}
    dataset = load_prepared(TABULAR, params.dataset)
    is_numeric = has_numeric_label(dataset)
    has_a_fix = not is_numeric or has_stage("tabular_reweigh")
    is_unfixed = is_numeric and not (has_a_fix and (models["reweighted"] / SEARCH_FILE).exists())
    folders = [models["baseline"]] if is_unfixed else list(models.values())

    def results_of(settings: TabularParams, split: HeldOutRows) -> TrackResults[Any]:
        if is_unfixed:
            why = no_rule_to_aim_at() if has_a_fix else no_stage_to_fix_it()
            return evaluate_unfixed(dataset, settings, seed, models["baseline"], why, split)
        return evaluate(dataset, settings, seed, models, TABULAR.plots / "frontier.json", split)

    ranked = None if is_numeric else ranking(params)
    Evaluation(TABULAR, params, seed, dataset, results_of, [folders[-1] / SCORES_FILE], folders, ranked).run()


if __name__ == "__main__":
    run_and_exit(main)
