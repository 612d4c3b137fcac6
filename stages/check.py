"""Not a stage: a look at the settings before DVC removes any output, which also brings the dependencies up to date."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_params, load_track
from evenhand.core.plugins import import_object
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import update_dependencies


@worded_for("file")
def main() -> None:
    for track in load_params().tracks:
        # Only the project's own tracks are imported, since the others' libraries may not be installed.
        load_track(import_object(track.settings), track.name)
    update_dependencies()


if __name__ == "__main__":
    run_and_exit(main)
