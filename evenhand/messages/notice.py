"""A notice: a kind and its fields, which one function puts into words in the caller's terms."""

import csv
import inspect
import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, Literal, ParamSpec

from evenhand.core.options import parse_filter
from evenhand.core.results import StoredNotice

P = ParamSpec("P")
Door = Literal["command", "python", "file"]
_DOOR: ContextVar[Door] = ContextVar("door", default="command")


class Notice(str):
    """It reads as its sentence, so it can be shown and stored as one. Code goes by its `kind` and `fields`."""

    kind: str
    fields: dict[str, Any]

    def __new__(cls, text: str, kind: str = "", fields: Mapping[str, Any] | None = None) -> "Notice":
        notice = super().__new__(cls, text)
        notice.kind, notice.fields = kind, dict(fields or {})
        return notice


class Kind(Generic[P]):
    """Decorates the function that words a kind of notice. Its name is the kind, and its arguments are the fields."""

    def __init__(self, words: Callable[P, str]) -> None:
        self.name = words.__name__
        self._words = words

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Notice:
        fields = inspect.signature(self._words).bind(*args, **kwargs).arguments
        return Notice(self._words(*args, **kwargs), self.name, json.loads(json.dumps(fields, default=_plain)))

    def among(self, notices: Iterable[Notice]) -> list[Notice]:
        return [notice for notice in notices if notice.kind == self.name]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def as_stored(notices: Iterable[Notice]) -> list[StoredNotice]:
    return [StoredNotice(kind=one.kind, fields=one.fields, text=str(one)) for one in notices]


def restored(sentences: Iterable[str], stored: Iterable[StoredNotice]) -> list[Notice]:
    """The sentences with their kinds. One that was stored without a kind has the empty one."""
    known = {one["text"]: Notice(one["text"], one["kind"], one["fields"]) for one in stored}
    return [one if isinstance(one, Notice) else known.get(one, Notice(one)) for one in sentences]


@contextmanager
def worded_for(door: Door) -> Iterator[None]:
    """Name options as the keywords of a Python call, or as the keys of a configuration file."""
    token = _DOOR.set(door)
    try:
        yield
    finally:
        _DOOR.reset(token)


def as_setting(key: str, value: object) -> object:
    """A command line's `age=25,45` as a keyword or a file has it: `{"age": [25, 45]}`."""
    if key not in ("bins", "exclude", "filter") or not isinstance(value, str):
        return value
    if key == "filter":
        return parse_filter([value])
    column, _, values = value.partition("=")
    return {column: json.loads(f"[{values}]") if key == "bins" else next(csv.reader([values]))}


def option(key: str, value: object = None) -> str:
    """A setting as the caller would write it: `--top-k 5`, `top_k=5` or `top_k: 5`."""
    door = _DOOR.get()
    if door == "command":
        flag = f"--{key.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
    if value is None:
        return f"`{key}`"
    value = as_setting(key, value)
    return f"`{key}={value!r}`" if door == "python" else f"`{key}: {json.dumps(value, ensure_ascii=False)}`"
