"""Show the verdict and the next step. With `gate: true`, fail the run unless every requirement passes."""

from evenhand.core.console import run_and_exit, show_notes
from evenhand.core.errors import InputError
from evenhand.core.params import load_params
from evenhand.messages.notice import worded_for
from evenhand.messages.projects import files_unwatched
from evenhand.project import staleness
from evenhand.project.dependencies import update_dependencies
from evenhand.report.publish import show_conclusion


@worded_for("file")
def main() -> int:
    is_gated = load_params().gate
    # A stage that ran has listed its own files. One that DVC skipped, or took from its cache, has not.
    if unwatched := update_dependencies():
        doubt = files_unwatched(unwatched, "dvc repro")
        if is_gated:
            raise InputError(doubt)
        show_notes([doubt])
    status = show_conclusion(staleness.of_results)
    return status if is_gated else 0


if __name__ == "__main__":
    run_and_exit(main)
