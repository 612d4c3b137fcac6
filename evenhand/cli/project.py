"""`evenhand init`, `upgrade`, `stage`, `compare` and `plugins`."""

import inspect
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evenhand.cli import options
from evenhand.core.errors import InputError, printable
from evenhand.core.options import parse_bins, parse_merges
from evenhand.core.tracks import TRACKS

if TYPE_CHECKING:
    from evenhand.project.init.creation import Created


def _column(text: str) -> Any:
    return Option(metavar="COL", help=text)


@options.takes_read_options
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The project's folder, new or existing.")],
    csv: options.Csv,
    label: Annotated[str | None, _column("The outcome to predict; for a recommender, the reward.")] = None,
    sensitive: Annotated[list[str] | None, _column("One or more sensitive attributes.")] = None,
    track: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"Any of {', '.join(TRACKS)}. The first by default.")
    ] = None,
    task: Annotated[str | None, Option(metavar="regression", help="The label is a number, such as pay.")] = None,
    positive: Annotated[str | None, Option(metavar="VALUE", help="The positive label.")] = None,
    favourable: Annotated[
        int | None, Option(metavar="0|1", min=0, max=1, help="0 if a positive decision, or a high number, is a harm.")
    ] = None,
    require: Annotated[
        list[str] | None, Option(metavar="RULE", help="What the model must pass, such as 'impact_ratio>=0.8'.")
    ] = None,
    date: Annotated[str | None, _column("Split by this date, training on the past.")] = None,
    person: Annotated[str | None, _column("Marks the rows of one person.")] = None,
    drop: Annotated[list[str] | None, _column("Columns that are not features.")] = None,
    features: Annotated[list[str] | None, _column("The only features. By default, all columns that are safe.")] = None,
    keep: Annotated[
        list[str] | None, _column("Features, although they look like an identifier or a protected attribute.")
    ] = None,
    categorical: Annotated[list[str] | None, _column("Columns whose numbers are codes.")] = None,
    numeric: Annotated[list[str] | None, _column("Columns that are quantities, whatever their names suggest.")] = None,
    bins: Annotated[
        list[str] | None, Option(metavar="COL[=EDGE,...]", help="Cut a number into bands; thirds without edges.")
    ] = None,
    merge: Annotated[
        list[str] | None, Option(metavar="COL:NEW=OLD,...", help="Join values into one; * is all the rest.")
    ] = None,
    weight: Annotated[str | None, _column("Sample weights, for the tabular track.")] = None,
    text: Annotated[str | None, _column("The texts, for the text track.")] = None,
    action: Annotated[str | None, _column("What was offered or chosen, for the recommender.")] = None,
    propensity: Annotated[str | None, _column("The chance with which a log's action was offered.")] = None,
    position: Annotated[str | None, _column("In a log of lists, the item's place.")] = None,
    items: Annotated[Path | None, Option(metavar="FILE", help="A table of the recommender's items.")] = None,
    item_id: Annotated[str | None, _column("In that table, what --action holds. Its namesake by default.")] = None,
    item_name: Annotated[str | None, _column("Each item's name, in that table or else in the log.")] = None,
    item_category: Annotated[str | None, _column("Each item's category, likewise.")] = None,
    **read_options: Any,
) -> None:
    """Make a DVC project for your own file. It never overwrites anything."""
    from evenhand.project.init.creation import create_project
    from evenhand.project.init.options import InitOptions

    reading = options.reading(read_options)
    request = InitOptions(
        csv=csv,
        reading=reading,
        label=label,
        task=task,
        sensitive=sensitive or [],
        positive=positive,
        favourable=favourable,
        audit={"require": require} if require else {},
        drop=drop or [],
        features=features or [],
        keep=keep or [],
        person=person,
        date=date,
        weight=weight,
        text=text,
        action=action,
        propensity=propensity,
        position=position,
        items=items,
        item_id=item_id,
        item_name=item_name,
        item_category=item_category,
        categorical=categorical or [],
        numeric=numeric or [],
        bins=parse_bins(bins or []),
        merge=parse_merges(merge or []),
    )
    try:
        created = create_project(folder, track or ["tabular"], request)
    except InputError as error:
        raise InputError(_with_options(str(error))) from None
    _show_created(folder, created)


def _with_options(message: str) -> str:
    """A refusal names keys of a dataset.yaml, which does not exist yet. Put init's option beside each."""
    from evenhand.data.table import ReadOptions

    keys = "|".join([*inspect.signature(init).parameters, *ReadOptions.model_fields])
    message = re.sub(r"`items\.(id|name|category)`", r"\g<0> (--item-\1)", message)
    return re.sub(rf"`({keys})`(?! \(--)", r"`\1` (--\1)", message).replace("`reward`", "`reward` (--label)")


def _show_created(folder: Path, created: "Created") -> None:
    print(printable("\n".join(["Inferred:", *(f"  {line}" for line in created.inferences.inferred)])), flush=True)
    for warning in created.inferences.warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    steps = [f"cd {shlex.quote(str(folder))}", "dvc repro    # writes plots/report.html"]
    if created.uncommitted:
        # Not `git add .`, which would take in whatever else lies there, such as the original file.
        steps.append(shlex.join(["git", "add", "dvc.lock", "metrics", *map(str, created.uncommitted)]))
        steps.append('git commit -m "Add the pipeline"    # experiments need a commit')
    places = " and ".join(map(str, [*created.specs, folder / "params.yaml"]))
    print(printable("\n  ".join([f"Check {places}. Then:", *steps])))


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
    track: Annotated[str | None, Option(metavar="NAME", help="tabular, recommend or text.")] = None,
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
