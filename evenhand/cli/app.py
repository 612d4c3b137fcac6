"""The `evenhand` command. Each command imports what it needs when it runs, so that --help is quick."""

import re
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NoReturn

import typer

from evenhand import __version__
from evenhand.cli.audit import evaluate
from evenhand.cli.export import export
from evenhand.cli.init import init
from evenhand.cli.llm import llm_debias, llm_eval
from evenhand.cli.options import with_declared_options
from evenhand.cli.project import compare, plugins, stage, upgrade
from evenhand.cli.promote import promote
from evenhand.cli.raters import raters, reward_train
from evenhand.cli.recommend import ask, recommend
from evenhand.cli.repair import repair
from evenhand.cli.report import report
from evenhand.cli.simulate import simulate
from evenhand.cli.tabular import predict, rl_train, train
from evenhand.cli.text import text_analyze, text_debias, text_eval, text_terms, text_train
from evenhand.cli.validate import validate
from evenhand.core.console import Status, run_and_exit
from evenhand.core.errors import InputError
from evenhand.core.spelling import in_british_spelling

# The root of the parser's errors: click's ClickException under older versions of typer, and its own under newer ones.
_UsageError: Any = [kind for kind in typer.BadParameter.__mro__ if hasattr(kind, "format_message")][-1]

_COMMANDS: dict[str, Callable[..., Any]] = {
    "init": init,
    "data.validate": validate,
    "train": train,
    "rl-train": rl_train,
    "eval": evaluate,
    "report": report,
    "repair": repair,
    "predict": predict,
    "export": export,
    "recommend": recommend,
    "ask": ask,
    "raters": raters,
    "reward-train": reward_train,
    "text-train": text_train,
    "text-debias": text_debias,
    "text-analyze": text_analyze,
    "text-eval": text_eval,
    "text-terms": text_terms,
    "llm-eval": llm_eval,
    "llm-debias": llm_debias,
    "simulate": simulate,
    "compare": compare,
    "promote": promote,
    "plugins": plugins,
    "upgrade": upgrade,
    "stage": stage,
}


def _evenhand(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Audit a model for intersectional bias with honest error bars, and reduce that bias."""
    if version:
        print(f"evenhand {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        raise InputError("name a command. `evenhand --help` lists them.")


def _parser(asked: str | None) -> Any:
    app = typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback(invoke_without_command=True)(_evenhand)
    for name in [asked] if asked in _COMMANDS else _COMMANDS:
        app.command(name)(with_declared_options(_COMMANDS[name], is_run=name == asked))
    return typer.main.get_command(app)


def _one_value_each(arguments: Sequence[str], command: Any) -> list[str]:
    """`--sensitive sex race` as the parser wants it: `--sensitive sex --sensitive race`."""
    spelled: list[str] = []
    option = None
    take_several = {flag for one in getattr(command, "params", []) if one.multiple for flag in one.opts}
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
    asked = next(iter(arguments), None)
    parser = _parser(asked)
    words = _one_value_each(arguments, parser.commands.get(asked))
    try:
        return parser(words, prog_name="evenhand", standalone_mode=False) or Status.DONE
    except (typer.Abort, SystemExit) as error:
        # typer takes any EOFError for the user's wish to stop, and exits with 1 on any broken pipe.
        if isinstance(error.__context__, EOFError | BrokenPipeError):
            raise error.__context__ from None
        raise
    except _UsageError as error:
        raise InputError(f"{error.format_message()} See `evenhand --help`.") from None


def main() -> NoReturn:
    run_and_exit(lambda: run(sys.argv[1:]))
