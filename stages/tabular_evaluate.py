"""Audit the baseline and the reweighted model."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import TABULAR
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.tabular.dataset import has_numeric_label
from evenhand.tabular.evaluation import evaluate, ranking
from evenhand.tabular.regression import evaluate_regressor
from evenhand.tabular.settings import TabularParams


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_evaluate")
    params, seed = load_track(TabularParams, "tabular")
    models = {name: TABULAR.models / name for name in ("baseline", "reweighted")}
    dataset = load_prepared(TABULAR, params.dataset)
    if has_numeric_label(dataset):
        regression = evaluate_regressor(dataset, params, seed, models["baseline"])
        regression.made_from([TABULAR.prepared, models["baseline"]]).save()
    else:
        results = evaluate(dataset, params, seed, models, TABULAR.plots / "frontier.json")
        results.made_from([TABULAR.prepared, *models.values()]).save(ranking(params))


if __name__ == "__main__":
    run_and_exit(main)
