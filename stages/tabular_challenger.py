"""Train a challenger on all but the newest period."""

from evenhand.core.console import run_and_exit
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.deployed import Deployment, train_candidate


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_challenger")
    train_candidate(Deployment.here())


if __name__ == "__main__":
    run_and_exit(main)
