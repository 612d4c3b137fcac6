"""Compare the challenger with the deployed model on the newest period."""

from evenhand.core.console import run_and_exit
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.deployed import Deployment, compare


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_compare")
    compare(Deployment.here())


if __name__ == "__main__":
    run_and_exit(main)
