"""Editing a YAML file without losing its comments or layout."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML


class EditedYaml:
    """Change `content`, then take `text()`."""

    def __init__(self, path: Path) -> None:
        self._yaml = YAML()
        self._yaml.width, self._yaml.preserve_quotes = 4096, True
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        self._yaml.representer.add_representer(
            type(None), lambda self, _: self.represent_scalar("tag:yaml.org,2002:null", "null")
        )
        self.content: Any = self._yaml.load(path)

    def text(self) -> str:
        buffer = io.StringIO()
        self._yaml.dump(self.content, buffer)
        return buffer.getvalue()
