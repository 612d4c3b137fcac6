"""Not a stage: run.sh's look at params.yaml, so that a slip is reported before DVC removes any output."""

from evenhand.core.exits import run_and_exit
from evenhand.core.params import load_track
from evenhand.recommend.settings import RecommendParams
from evenhand.simulate.settings import SimulateParams
from evenhand.tabular.settings import TabularParams
from evenhand.text.settings import TextParams


def main() -> None:
    load_track(TabularParams, "tabular")
    load_track(RecommendParams, "recommend")
    load_track(TextParams, "text")
    load_track(SimulateParams, "simulate")


if __name__ == "__main__":
    run_and_exit(main)
