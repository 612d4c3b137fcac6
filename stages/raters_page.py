"""Draw the track's own page."""

from evenhand.core.console import run_and_exit
from evenhand.core.tracks import RATERS
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.pages import draw_track


@worded_for("file")
def main() -> None:
    declare_inputs("raters_page")
    draw_track(RATERS)


if __name__ == "__main__":
    run_and_exit(main)
