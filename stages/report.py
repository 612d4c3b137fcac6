"""Join the tracks in one page."""

from evenhand.core.exits import run_and_exit
from evenhand.report.publish import publish_report


def main() -> None:
    publish_report()


if __name__ == "__main__":
    run_and_exit(main)
