"""`evenhand init`."""

import inspect
import re
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evenhand.cli import options
from evenhand.core.errors import InputError, printable
from evenhand.core.tracks import TRACKS

if TYPE_CHECKING:
    from evenhand.project.init.creation import Created

# Options of the audit that mean more here, and so have their own help.
_REWORDED = ("label", "categorical", "bins")


def _column(text: str) -> Any:
    return Option(metavar="COL", help=text)


def _of_a_language_model(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="The llm track")


@options.takes_audit_options()
@options.takes_raters_options("The raters and reward tracks")
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The project's folder, new or existing.")],
    csv: Annotated[Path, Option(metavar="FILE", help="A table in any format, or a folder of them.")],
    label: Annotated[str | None, _column("The true outcome, to be predicted; for a recommender, the reward.")] = None,
    track: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help=f"Any of {', '.join(TRACKS)}. By default tabular; with --query ranking, and with --rater raters and "
            "reward.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Your own: mine:build, a Pipeline or a function that builds one, or a fitted model.joblib. "
            "Or give its --score. For the text, llm and reward tracks, a name on the hub or a folder.",
        ),
    ] = None,
    unseen: Annotated[
        bool, Option("--unseen", help="The fitted model, or the one behind --score, was trained on none of these rows.")
    ] = False,
    groups: options.GroupsFile = None,
    against: Annotated[
        Path | None, Option(metavar="FILE", help="For the audit track, an earlier model on the same rows.")
    ] = None,
    date: Annotated[str | None, _column("Split by this date, training on the past.")] = None,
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
    receiver: Annotated[str | None, _column("In ranked lists, the group of whoever receives the list.")] = None,
    item: Annotated[str | None, _column("What was rated, or what is ranked; ties are drawn by its name.")] = None,
    use_attribute: Annotated[
        bool, Option("--use-attribute", help="Let the repair of ranked lists go by each person's group.")
    ] = False,
    text: Annotated[str | None, _column("The texts, for the text track or a reward model.")] = None,
    action: Annotated[str | None, _column("What was offered or chosen, for the recommender.")] = None,
    propensity: Annotated[str | None, _column("The chance with which a log's action was offered.")] = None,
    position: Annotated[str | None, _column("In a log of lists, the item's place.")] = None,
    has: Annotated[str | None, _column("Lists the items that each person already has, which are not offered.")] = None,
    items: Annotated[Path | None, Option(metavar="FILE", help="A table of the offered or rated items.")] = None,
    item_id: Annotated[str | None, _column("In that table, what names an item. By default, the namesake.")] = None,
    item_name: Annotated[str | None, _column("Each item's name, in that table or else in the log.")] = None,
    item_category: Annotated[str | None, _column("Each item's category, likewise.")] = None,
    prompt: Annotated[
        str | None,
        Option(
            metavar="TEXT|COL",
            help="A language model's, with columns, {name} and pronouns in braces. In raters' feedback, its column.",
        ),
    ] = None,
    vary: Annotated[list[str] | None, _of_a_language_model("race|sex|age", "Make variants; or give --match.")] = None,
    answers: Annotated[
        list[str] | None, _of_a_language_model("GOOD BAD", "The two answers; yes no by default.")
    ] = None,
    url: Annotated[str | None, _of_a_language_model("ADDRESS", "An OpenAI-compatible endpoint.")] = None,
    key_env: Annotated[str | None, _of_a_language_model("NAME", "The environment variable with its key.")] = None,
    **audit_options: Any,
) -> None:
    """Make a DVC project for your own file, with the options of eval or raters. It never overwrites anything."""
    # Each of the others is a field of InitOptions.
    given = options.given(**options.flattened(locals()))

    from evenhand.core.plugins import importing_from
    from evenhand.project.init import feedback
    from evenhand.project.init.creation import create_project
    from evenhand.project.init.options import InitOptions

    declared = {name: given.pop(name) for name in (*audit_options, *_REWORDED) if name in given}
    own = {name: value for name, value in given.items() if name not in ("folder", "track")}
    try:
        with importing_from(groups.parent if groups else Path()):
            keys = options.audit_keys(declared)
            own["feedback"] = {key: one for key, one in options.raters_keys(declared).items() if key not in keys}
            track = track or [one.name for one in feedback.TRACKS if own["feedback"]]
            request = InitOptions.of(keys, is_on_feedback=partial(feedback.takes_rule, track_names=track), **own)
            created = create_project(folder, track or ["ranking" if "query" in request.audit else "tabular"], request)
    except InputError as error:
        raise InputError(_with_options(str(error))) from None
    _show_created(folder, created)


def _with_options(message: str) -> str:
    """A refusal names keys of a dataset.yaml, which does not exist yet. Put init's option beside each."""
    from evenhand.data.table import ReadOptions
    from evenhand.project.init.options import SHARED

    keys = "|".join([*inspect.signature(init).parameters, *SHARED, *ReadOptions.model_fields])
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
    if created.growing:
        folders = " and ".join(f"{folder / place}/" for place in created.growing)
        print(printable(f"To add rows later, copy a file into {folders}, and run `dvc repro` again."))
