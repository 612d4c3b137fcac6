"""Not a stage: what run.sh prints at the end."""

from evenhand.core.console import run_and_exit
from evenhand.messages.notice import worded_for
from evenhand.project import staleness
from evenhand.report.publish import show_summary


@worded_for("file")
def main() -> None:
    show_summary(staleness.of_results)


if __name__ == "__main__":
    run_and_exit(main)
