"""`--filter` and `--exclude`, as the keys of a groups file."""

import math
import re
from typing import Any

from evenhand.cli import options
from evenhand.core.errors import InputError

_COMPARISON = re.compile(r"(.+?)\s*(>=|<=|!=|==|=|<|>)\s*(.*)")
_FORM = "such as 'age>=18', region=North,South or 'status!=test'. In a shell, one with <, > or ! needs its quotes"


def conditions(texts: list[str] | None) -> dict[str, dict[str, Any]]:
    """A row must meet them all."""
    found: dict[str, dict[str, Any]] = {}
    for text in texts or []:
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
        return "none_of" if sign == "!=" else "one_of", options.values(written)
    try:
        bound = float(written)
    except ValueError:
        raise InputError(f"--filter {text!r}: {sign} needs a number.") from None
    # A condition's bounds are inclusive.
    if sign.startswith(">"):
        return "min", bound if sign == ">=" else math.nextafter(bound, math.inf)
    return "max", bound if sign == "<=" else math.nextafter(bound, -math.inf)


def exclusions(texts: list[str] | None) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in texts or []:
        column, _, written = text.partition("=")
        if not written:
            raise InputError(f"--exclude takes COL=VALUE,VALUE, such as sex=Unknown, not {text!r}.")
        found.setdefault(column, []).extend(options.values(written))
    return found
