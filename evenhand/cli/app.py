"""The `evenhand` command. Each command imports what it needs when it runs, so that --help is quick."""

import re
import sys
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from evenhand import __version__
from evenhand.cli.evaluate import evaluate
from evenhand.cli.predict import predict
from evenhand.cli.project import compare, init, plugins, stage
from evenhand.cli.recommend import ask, recommend
from evenhand.cli.repair import repair
from evenhand.cli.report import report
from evenhand.cli.simulate import simulate
from evenhand.cli.text import text_analyze, text_debias, text_train
from evenhand.cli.text_audit import text_eval, text_terms
from evenhand.cli.train import rl_train, train
from evenhand.cli.validate import validate
from evenhand.core.errors import InputError
from evenhand.core.exits import Status, run_and_exit
from evenhand.core.spelling import in_british_spelling

TAKE_SEVERAL = (
    "--categorical",
    "--numeric",
    "--bins",
    "--merge",
    "--sensitive",
    "--require",
    "--reference",
    "--columns",
    "--class-name",
    "--metric",
    "--trust",
    "--track",
    "--drop",
    "--missing",
    "--features",
    "--costs",
    "--within",
    "--adjust-for",
    "--stages",
    "--stage-order",
    "--count",
    "--total",
    "--selected",
    "--show",
    "--favourable-classes",
    "--exclude",
    "--filter",
    "--search",
    "--estimated",
    "--decision-names",
    "--ll144",
    "--swap-groups",
    "--held-out",
)

# The root of the parser's errors: click's ClickException under older versions of typer, and its own under newer ones.
_UsageError: Any = [kind for kind in typer.BadParameter.__mro__ if hasattr(kind, "format_message")][-1]

app = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
app.command("init")(init)
app.command("data.validate")(validate)
app.command("train")(train)
app.command("rl-train")(rl_train)
app.command("eval")(evaluate)
app.command("report")(report)
app.command("repair")(repair)
app.command("predict")(predict)
app.command("recommend")(recommend)
app.command("ask")(ask)
app.command("text-train")(text_train)
app.command("text-debias")(text_debias)
app.command("text-analyze")(text_analyze)
app.command("text-eval")(text_eval)
app.command("text-terms")(text_terms)
app.command("simulate")(simulate)
app.command("compare")(compare)
app.command("plugins")(plugins)
app.command("stage")(stage)


@app.callback(invoke_without_command=True)
def _evenhand(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Audit a model for intersectional bias with honest error bars, and reduce that bias."""
    if version:
        print(f"evenhand {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        raise InputError("name a command. `evenhand --help` lists them.")


def _one_value_each(arguments: Sequence[str]) -> list[str]:
    """`--sensitive sex race` as the parser wants it: `--sensitive sex --sensitive race`."""
    spelled: list[str] = []
    option = None
    # Only a text model can have several labels.
    take_several = (*TAKE_SEVERAL, "--label") if "text-eval" in arguments[:1] else TAKE_SEVERAL
    for argument in arguments:
        # A negative number is a value, as in `--missing -9 -99`.
        if re.match(r"-+[A-Za-z]|--$", argument):
            written, equals, value = argument.partition("=")
            option = in_british_spelling(written)
            argument = f"{option}{equals}{value}"
        elif option and option in take_several and spelled[-1] != option:
            spelled.append(option)
        spelled.append(argument)
    return spelled


def run(arguments: Sequence[str]) -> int:
    try:
        return app(_one_value_each(arguments), prog_name="evenhand", standalone_mode=False) or Status.DONE
    except (typer.Abort, SystemExit) as error:
        # typer takes any EOFError for the user's wish to stop, and exits with 1 on any broken pipe.
        if isinstance(error.__context__, EOFError | BrokenPipeError):
            raise error.__context__ from None
        raise
    except _UsageError as error:
        raise InputError(f"{error.format_message()} See `evenhand --help`.") from None


def main() -> NoReturn:
    run_and_exit(lambda: run(sys.argv[1:]))
