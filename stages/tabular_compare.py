"""Compare the challenger with the deployed model on the newest period."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.deployed import Deployment
from evenhand.project.monitor import compare
from evenhand.tabular.settings import TabularParams


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_compare")
    compare(Deployment.of(*load_track(TabularParams, "tabular")))


if __name__ == "__main__":
    run_and_exit(main)
