"""Editing a YAML file without losing its comments or layout."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from evenhand.core.decoding import decode, read_bytes


class EditedYaml:
    """Change `content`, then take `text()`."""

    def __init__(self, path: Path) -> None:
        self._yaml = YAML()
        self._yaml.width, self._yaml.preserve_quotes = 4096, True
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        self._yaml.representer.add_representer(
            type(None), lambda self, _: self.represent_scalar("tag:yaml.org,2002:null", "null")
        )
        self.original = decode(read_bytes(path), str(path))[0].replace("\r\n", "\n")
        self.content: Any = self._yaml.load(self.original)

    def text(self) -> str:
        buffer = io.StringIO()
        self._yaml.dump(self.content, buffer)
        return buffer.getvalue()


def replace_entry(entries: Any, index: int, key: str, value: Any) -> None:
    """Put `key: value` in the place of a list's entry, with the comments that follow it."""
    old, new = entries[index], CommentedMap({key: value})
    if isinstance(old, CommentedMap):
        if comments := old.ca.items.get(next(iter(old))):
            new.ca.items[key] = comments
    elif comments := entries.ca.items.pop(index, None):
        new.ca.items[key] = [None, None, comments[0], None]
    entries[index] = new


def on_one_line(value: Any) -> Any:
    """So that the comment beside it stays there."""
    if not isinstance(value, Mapping | list):
        return value
    written = CommentedMap(value) if isinstance(value, Mapping) else CommentedSeq(value)
    written.fa.set_flow_style()
    return written
