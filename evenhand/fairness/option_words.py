"""The audit's options as a command line writes them, turned into the values that a groups file has."""

import math
import re
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.options import parse_pairs, split_values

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
