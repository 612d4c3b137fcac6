"""Not a stage: what run.sh prints at the end."""

from evenhand.core.exits import run_and_exit
from evenhand.report.publish import show_summary


def main() -> None:
    show_summary()


if __name__ == "__main__":
    run_and_exit(main)
