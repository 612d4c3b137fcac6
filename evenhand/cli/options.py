"""Options that several commands share, and those that are made from the declarations in a class of settings."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

from typer import Option

from evenhand.core import options as declared

if TYPE_CHECKING:
    from evenhand.data.table import ReadOptions

Config = Annotated[Path, Option(metavar="FILE", help="The training configuration, YAML or JSON.")]
Folder = Annotated[Path, Option(metavar="DIR", help="The folder for the model and preds.csv.")]
Csv = Annotated[Path, Option(metavar="FILE", help="A table: CSV, Excel, Parquet, JSON Lines, Stata and others.")]
TableOut = Annotated[
    Path, Option(metavar="FILE", help="CSV, or what its name ends in: .xlsx, .parquet, .csv.gz and others.")
]
GroupsFile = Annotated[Path | None, Option(metavar="FILE", help="Sensitive columns and settings, JSON or YAML.")]
ReportFile = Annotated[Path | None, Option(metavar="FILE", help="Write the report as JSON.")]
PageFile = Annotated[Path | None, Option(metavar="FILE", help="Write the report as one page.")]
Export = Annotated[Path | None, Option(metavar="FILE", help="Write every slice's figures as a table.")]
Force = Annotated[
    bool, Option("--force", help="Replace an output that was edited, or that holds another run's decisions.")
]
Dask = Annotated[
    str | None, Option(metavar="local|ADDRESS", help="Compute on a Dask cluster.", rich_help_panel="Scale")
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Local workers; one a core by default.", rich_help_panel="Scale")
]

Command = TypeVar("Command", bound=Callable[..., Any])


class _Takes(NamedTuple):
    settings: str
    use: declared.Use | None = None
    panel: str | None = None


_TAKES = "takes_options"


def takes_audit_options(use: declared.Use | None = None) -> Callable[[Command], Command]:
    """The command's `**` argument gets those of the audit's options that were given. See `audit_keys`."""
    return lambda command: _marked(command, _Takes("evenhand.fairness.spec:AuditSpec", use))


def takes_read_options(command: Command) -> Command:
    """Likewise for the options that say how to read a file. See `reading`."""
    return _marked(command, _Takes("evenhand.data.table:ReadOptions"))


def takes_raters_options(panel: str | None = None) -> Callable[[Command], Command]:
    """Likewise for those of `raters`, which --help may give in one `panel`. See `raters_keys`."""
    return lambda command: _marked(command, _Takes("evenhand.raters.settings:RatersOptions", panel=panel))


def _marked(command: Command, takes: _Takes) -> Command:
    """Where two kinds of settings have an option, the upper decorator's declaration counts."""
    setattr(command, _TAKES, [takes, *getattr(command, _TAKES, [])])
    return command


def with_declared_options(command: Callable[..., Any], *, is_run: bool) -> Callable[..., Any]:
    """The command as the parser needs it. Its settings are imported only if it `is_run`, so that --help is quick."""
    if (takes := getattr(command, _TAKES, None)) is None:
        return command
    own = [one for one in inspect.signature(command).parameters.values() if one.kind != one.VAR_KEYWORD]
    names = {one.name for one in own}
    added: list[inspect.Parameter] = []
    for kind in takes if is_run else ():
        taken = names | {one.name for one in added}
        added += [one for one in _parameters(kind) if one.name not in taken]

    @wraps(command)
    def expanded(**arguments: Any) -> Any:
        given = {one.name: arguments[one.name] for one in added if arguments[one.name] is not one.default}
        return command(**{name: arguments[name] for name in names}, **given)

    expanded.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    expanded.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
    return expanded


def _parameters(takes: _Takes) -> Iterator[inspect.Parameter]:
    """An option that the command refuses is hidden and not left out, so that the refusal can give its reason."""
    from evenhand.core.plugins import import_object

    kind = import_object(takes.settings)
    for key, one in declared.by_section(kind).items():
        if not (name := one.name_as_flag(key)):
            continue
        value: Any = declared.value_type(kind, key)
        if one.is_side_by_side or declared.takes_several(kind, key):
            value = list[str]
        elif one.parse or value not in (bool, int, float):
            value = str
        is_hidden, flag = takes.use in one.refused, f"--{name.replace('_', '-')}"
        panel = takes.panel or one.section
        option = Option(flag, metavar=one.metavar, help=one.help, rich_help_panel=panel, hidden=is_hidden)
        annotation, default = (bool, False) if value is bool else (value | None, None)
        yield inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[annotation, option]
        )


def _as_keys(options: Mapping[str, declared.Option], given: Mapping[str, Any]) -> dict[str, Any]:
    named = ((key, one, given[name]) for key, one in options.items() if (name := one.name_as_flag(key)) in given)
    return {key: one.parse(value) if one.parse else value for key, one, value in named}


def audit_keys(given: Mapping[str, Any]) -> dict[str, Any]:
    """The audit's options as the keys of a groups file."""
    from evenhand.fairness.spec import AuditSpec

    return _as_keys(declared.options_of(AuditSpec), given)


def raters_keys(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `raters` as the keys of `RatersOptions`."""
    from evenhand.raters.settings import RatersOptions

    return _as_keys(declared.options_of(RatersOptions), given)


def reading(given: Mapping[str, Any]) -> "ReadOptions":
    from evenhand.core.config import parse
    from evenhand.data.table import ReadOptions

    return parse(ReadOptions, _as_keys(declared.options_of(ReadOptions), given), "options")


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def flattened(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A command's arguments, with the audit's options among them."""
    return {name: value for name, value in arguments.items() if name != "audit_options"} | arguments["audit_options"]
