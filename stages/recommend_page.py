"""Draw the track's figures and its own page."""

from evenhand.core.exits import run_and_exit
from evenhand.core.tracks import RECOMMEND
from evenhand.report.publish import publish_track


def main() -> None:
    publish_track(RECOMMEND)


if __name__ == "__main__":
    run_and_exit(main)
