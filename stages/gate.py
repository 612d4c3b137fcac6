"""With `gate: true`, fail the run unless every requirement passes."""

from evenhand.core.errors import InputError, listing
from evenhand.core.exits import run_and_exit
from evenhand.core.params import load_params
from evenhand.core.progress import show_notes
from evenhand.project.dependencies import update_dependencies
from evenhand.report.publish import gate


def main() -> int:
    is_gated = load_params().gate
    # A stage that ran has listed its own files. One that DVC skipped, or took from its cache, has not.
    if unwatched := update_dependencies():
        doubt = f"DVC was not watching {listing(unwatched)}, so the report may be out of date. Run `dvc repro` again."
        if is_gated:
            raise InputError(doubt)
        show_notes([doubt])
    return gate() if is_gated else 0


if __name__ == "__main__":
    run_and_exit(main)
