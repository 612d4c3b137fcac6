"""Declaring an option once, beside its type and default, for every way in which it can be given.

The command line, the check of what goes with what, and docs/options.md are all made from these declarations.
"""

import csv
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from evenhand.core.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel


# `eval`, its groups file and the audit track take every option. A "track" is the `audit` of a track that trains, in
# params.yaml or a training configuration. An "estimator" is the `audit` of FairReweighter or FairRepair.
Use = Literal["python", "repair", "text-eval", "track", "text-track", "estimator"]
Refusals = dict[Use, str]

COLUMNS = "Columns"
LAYOUTS = "Counts, funnels and ranked lists"
ANALYSES = "Further analyses"
DECIDING = "Decisions from scores"
JUDGING = "Judging"
STATING = "What only you can state"
ROWS_AND_GROUPS = "Rows and groups"
READING = "How the file is read, where its content leaves doubt"
SECTIONS = (COLUMNS, LAYOUTS, ANALYSES, DECIDING, JUDGING, ROWS_AND_GROUPS, STATING, READING)


@dataclass(frozen=True, eq=False)
class Option:
    """What a field of settings is to its users. It goes in the field's `Annotated`.

    Attributes:
        metavar: How `--help` writes the value. A switch has none.
        help: One line for `--help`.
        section: Its heading there and in the manual.
        more: What the manual adds.
        flag: Its name on the command line, if that is not the key. Empty if it has none.
        parse: Turns the command line's words into the value, where that is not simply a number, a text or a list.
        columns: The columns that a value names.
        is_role: Whether those columns then have a role in the audit, and are no features, weights or identifiers.
        is_side_by_side: Whether it may name a column for each group, where it otherwise names one.
        needs: It does nothing without one of these options.
        conflicts: The options that it can't be given with, each with the reason.
        refused: Where it can't be used, each with the reason.
        analysis: The import path of the `Analysis` that it turns on.
    """

    metavar: str | None
    help: str
    section: str
    _: KW_ONLY
    more: str = ""
    flag: str | None = None
    parse: Callable[[Any], Any] | None = None
    columns: Callable[[Any], Iterable[str]] | None = None
    is_role: bool = True
    is_side_by_side: bool = False
    needs: Sequence[str] = ()
    conflicts: Mapping[str, str] = field(default_factory=dict)
    refused: Refusals = field(default_factory=dict)
    analysis: str | None = None

    @property
    def is_general(self) -> bool:
        """Whether it bears on how any audit is judged, whatever its columns."""
        return not (self.columns or self.needs or self.refused.keys() & {"track", "estimator"})

    def name_as_flag(self, key: str) -> str:
        return key if self.flag is None else self.flag


def column_option(help: str, section: str, **more: Any) -> Option:
    """An option that names one column, or several. In Python it takes the values themselves."""
    return Option("COL", help, section, columns=names_in, **more)


def names_in(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def refusing(reason: str, *uses: Use) -> Refusals:
    return dict.fromkeys(uses, reason)


@cache
def options_of(kind: "type[BaseModel]") -> dict[str, Option]:
    """By key, in the order of their declaration."""
    return {key: one for key, about in kind.model_fields.items() for one in about.metadata if isinstance(one, Option)}


def by_section(kind: "type[BaseModel]") -> dict[str, Option]:
    """In the order in which --help and the manual give them."""
    return dict(sorted(options_of(kind).items(), key=lambda pair: SECTIONS.index(pair[1].section)))


def value_type(kind: "type[BaseModel]", key: str) -> Any:
    """Such as `int` or `list`, whatever else its annotation says."""
    found = kind.model_fields[key].annotation
    while get_origin(found) in (Annotated, Union, UnionType):
        found = get_args(found)[0]
    return get_origin(found) or found


def takes_several(kind: "type[BaseModel]", key: str) -> bool:
    return value_type(kind, key) in (list, dict)


def split_values(text: str) -> list[str]:
    """A line of CSV, so that a value with a comma can go in double quotes."""
    return next(csv.reader([text], skipinitialspace=True))


def parse_pairs(texts: Sequence[str], flag: str, form: str) -> dict[str, str]:
    if wrong := [text for text in texts if "=" not in text]:
        raise InputError(f"{flag} takes {form}, not {wrong[0]!r}.")
    return dict(text.split("=", 1) for text in texts)


def parse_bins(texts: Sequence[str]) -> dict[str, list[float]]:
    found = {}
    for text in texts:
        column, _, edges = text.partition("=")
        try:
            numbers = [float(edge) for edge in edges.split(",")] if edges else []
        except ValueError:
            raise InputError(f"--bins takes COL=EDGE,EDGE, such as age=25,45, not {text!r}.") from None
        found[column] = [int(edge) if edge.is_integer() else edge for edge in numbers]
    return found


def parse_merges(texts: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    merges: dict[str, dict[str, list[str]]] = {}
    for text in texts:
        if not (parts := re.fullmatch(r"([^:]+):([^=]+)=(.+)", text)):
            raise InputError(f"--merge takes COL:NEW=OLD,OLD, such as race:Other=Asian,Mixed, not {text!r}.")
        column, new, olds = parts.groups()
        merges.setdefault(column, {}).setdefault(new, []).extend(split_values(olds))
    return merges


# The audit's options as a command line writes them, turned into the values that a groups file has.

_COMPARISON = re.compile(r"(.+?)\s*(>=|<=|!=|==|=|<|>)\s*(.*)")
_FORM = "such as 'age>=18', region=North,South or 'status!=test'. In a shell, one with <, > or ! needs its quotes"


def parse_filter(texts: list[str]) -> dict[str, dict[str, Any]]:
    """A row must meet them all."""
    found: dict[str, dict[str, Any]] = {}
    for text in texts:
        if not (parts := _COMPARISON.fullmatch(text)):
            raise InputError(f"--filter takes a comparison, {_FORM}. {text!r} is none.")
        column, sign, written = parts.groups()
        key, value = _condition(sign, written, text)
        condition = found.setdefault(column, {})
        if key == "none_of":
            condition[key] = [*condition.get(key, []), *value]
        elif condition.setdefault(key, value) != value:
            raise InputError(f"--filter sets {column!r} twice in the same way. List several values as COL=A,B.")
    return found


def _condition(sign: str, written: str, text: str) -> tuple[str, Any]:
    if sign in ("=", "==", "!="):
        if not written:
            return "missing", sign != "!="
        return "none_of" if sign == "!=" else "one_of", split_values(written)
    try:
        bound = float(written)
    except ValueError:
        raise InputError(f"--filter {text!r}: {sign} needs a number.") from None
    # A condition's bounds are inclusive.
    if sign.startswith(">"):
        return "min", bound if sign == ">=" else math.nextafter(bound, math.inf)
    return "max", bound if sign == "<=" else math.nextafter(bound, -math.inf)


def parse_exclusions(texts: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in texts:
        column, _, written = text.partition("=")
        if not written:
            raise InputError(f"--exclude takes COL=VALUE,VALUE, such as sex=Unknown, not {text!r}.")
        found.setdefault(column, []).extend(split_values(written))
    return found


def parse_reference(texts: list[str]) -> dict[str, str]:
    return parse_pairs(texts, "--reference", "COL=VALUE, such as sex=Male")


def parse_probability_columns(words: list[str]) -> dict[str, dict[str, list[str]]]:
    """A word without = begins an attribute. A group that is named again has the sum of its columns."""
    attributes: dict[str, dict[str, list[str]]] = {}
    by_group = None
    for word in words:
        group, equals, column = word.rpartition("=")
        if not equals:
            by_group = attributes.setdefault(word, {})
        elif by_group is None or not (group and column):
            raise InputError(
                f"--estimated takes a name and then GROUP=COL for each group, as in race White=p_white Black=p_black, "
                f"not {word!r}."
            )
        else:
            by_group.setdefault(group, []).append(column)
    return attributes
