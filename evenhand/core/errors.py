"""The error that users can cause, and helpers for wording it."""

import difflib
import re
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InputError(ValueError):
    """Bad data, configuration or usage. The message names the cause."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence with the closest choice, or with all of them when none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"The choices are {listing(by_folded.values(), most=30)}." if by_folded else ""


def listing(values: Iterable[object], most: int = 8) -> str:
    texts = [str(value) for value in values]
    shown = ", ".join(repr(text[:60]) for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Spell out control characters, so that a file's text can't drive the terminal."""
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)
