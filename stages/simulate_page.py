"""Join the simulations, and draw their figures and page."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import SIMULATE
from evenhand.messages.notice import worded_for
from evenhand.project.pages import draw_track
from evenhand.simulate.scenarios import collect
from evenhand.simulate.settings import SimulateParams


@worded_for("file")
def main() -> None:
    params, seed = load_track(SimulateParams, "simulate")
    collect(params, seed, SIMULATE.plots / "scenarios", SIMULATE.plots / "deploy.json").save()
    draw_track(SIMULATE)


if __name__ == "__main__":
    run_and_exit(main)
