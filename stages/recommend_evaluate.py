"""Estimate every policy's value and parity."""

from evenhand.core.exits import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import RECOMMEND
from evenhand.data.dataset import Dataset
from evenhand.project.dependencies import declare_inputs
from evenhand.recommend.evaluation import evaluate
from evenhand.recommend.layout import Models
from evenhand.recommend.settings import RecommendParams


def main() -> None:
    declare_inputs("recommend_evaluate")
    params, seed = load_track(RecommendParams, "recommend")
    evaluate(Dataset.load(RECOMMEND.prepared), params, seed, Models(RECOMMEND.models)).save()


if __name__ == "__main__":
    run_and_exit(main)
