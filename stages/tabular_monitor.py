"""Audit the deployed model on the rows that came after it."""

from evenhand.core.console import run_and_exit
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.deployed import Deployment, monitor


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_monitor")
    monitor(Deployment.here())


if __name__ == "__main__":
    run_and_exit(main)
