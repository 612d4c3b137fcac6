"""`promote`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.core.errors import printable


def promote(
    all_rows: Annotated[
        bool, Option("--all-rows", help="Take no challenger: make a model from all labelled rows, and test it afresh.")
    ] = False,
    date: Annotated[str | None, Option(metavar="COL", help="The dates, in a project that names none yet.")] = None,
) -> None:
    """Make the challenger this project's deployed model. The next `dvc repro` does the rest."""
    from evenhand.core.plugins import importing_from
    from evenhand.project import promotion

    with importing_from(Path()):
        cutoff = promotion.promote(all_rows=all_rows, date=date)
    print(
        printable(
            f"params.yaml now has the model made from the {cutoff.rows:,} rows up to {cutoff.until}. Later rows are "
            "new.\nRun `dvc repro`, serve the model that it makes, and commit."
        )
    )
