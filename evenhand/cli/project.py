"""`evenhand upgrade`, `stage`, `compare` and `plugins`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand.cli import options
from evenhand.core.errors import InputError, printable


def upgrade() -> None:
    """Bring the project in this folder up to date. Your own stages, settings and comments stay."""
    from evenhand.core.plugins import importing_from
    from evenhand.project.upgrade import left_to_the_user, upgrade_project

    with importing_from(Path()):
        changes = upgrade_project()
    if changes:
        steps = [
            "dvc repro --force    # DVC does not watch the installed code",
            "git status    # and commit the changes",
        ]
        print(printable("\n  ".join(["Changed:", *changes])), "\n  ".join(["Then:", *steps]), sep="\n", flush=True)
    else:
        print("The project is up to date.", flush=True)
    for warning in left_to_the_user():
        print(printable(f"warning: {warning}"), file=sys.stderr)


def stage(
    name: Annotated[str, Argument(help="A stage of dvc.yaml, check or summary.")],
    arguments: Annotated[list[str] | None, Argument(help="A simulation's scenario.")] = None,
) -> int | None:
    """Run one stage of a project that init made. DVC calls this."""
    from evenhand.core.plugins import importing_from
    from evenhand.project.runner import run_stage

    with importing_from(Path()):
        return run_stage(name, arguments or [])


def compare(
    track: Annotated[str | None, Option(metavar="NAME", help="By default, the first that trains.")] = None,
    gap: Annotated[
        str | None, Option(metavar="NAME", help="A gap or a rule's value in the metrics; the objective by default.")
    ] = None,
    performance: Annotated[str | None, Option(metavar="NAME", help="accuracy by default.")] = None,
    commits: Annotated[int, Option(min=1, metavar="N", help="Take the experiments of the last N commits.")] = 1,
    out: Annotated[Path, Option(metavar="FILE", help="The figure, a PNG.")] = Path("plots/compare.png"),
    force: options.Force = False,
) -> None:
    """Draw DVC's experiments as validation accuracy against the gap, and mark those that nothing beats."""
    from evenhand.core.console import show_notes
    from evenhand.project.experiments import compare_experiments
    from evenhand.report import terminal
    from evenhand.report.figures import experiments_figure, styled, write_png

    if out.suffix.lower() != ".png":
        raise InputError(f"--out takes the name of a .png file, not {out}.")
    found = compare_experiments(track, performance, gap, commits)
    show_notes(found.notes)
    first, *others = found.runs
    with styled(first["name"]):
        write_png(out, experiments_figure(first, found.performance, found.gap, is_ratio=found.is_ratio), force=force)
    screen = terminal.console()
    terminal.show_experiments(screen, first, found.performance, found.gap)
    for runs in others:
        terminal.say(screen, ["", "On other rows:"])
        terminal.show_experiments(screen, runs, found.performance, found.gap)
    terminal.say(
        screen,
        [f"* Nothing beats it on its validation rows. Take one with `dvc exp apply NAME && dvc repro`. Wrote {out}."],
    )


def plugins() -> None:
    """List the data sources, models, metrics, rewards, environments and agents that can be named."""
    from evenhand.core.plugins import KINDS, load, registered

    for kind in KINDS:
        print(f"{kind} (entry points in evenhand.{kind})")
        names = [one.name for one in registered(kind)]
        for place, one in enumerate(registered(kind)):
            state = "  HIDDEN by an earlier one of this name" if one.name in names[:place] else ""
            try:
                load(one)
            except ModuleNotFoundError as error:
                state = f"  needs {error.name}"
            except InputError as error:
                state = f"  BROKEN: {str(error).partition('is broken: ')[2]}"
            print(printable(f"  {one.name:30} {one.package:12} {one.target}{state}"))
