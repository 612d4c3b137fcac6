"""Join the tracks in one page."""

from evenhand.core.console import run_and_exit
from evenhand.messages.notice import worded_for
from evenhand.project.pages import draw_report


@worded_for("file")
def main() -> None:
    draw_report()


if __name__ == "__main__":
    run_and_exit(main)
