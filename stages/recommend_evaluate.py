"""Estimate every policy's value and parity."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import RECOMMEND
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.recommend.evaluation import evaluate
from evenhand.recommend.network import LEARNED, Models
from evenhand.recommend.settings import RecommendParams


@worded_for("file")
def main() -> None:
    declare_inputs("recommend_evaluate")
    params, seed = load_track(RecommendParams, "recommend")
    models = Models(RECOMMEND.models)
    results = evaluate(load_prepared(RECOMMEND, params.dataset), params, seed, models)
    results.made_from([RECOMMEND.prepared, models.baseline, *map(models.folder, LEARNED)]).save()


if __name__ == "__main__":
    run_and_exit(main)
