"""`init --model` and `init --score`: the user's own model, and the files that it needs in the project."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from evenhand.data.table import Table
from evenhand.project.init.options import Inferences, InitOptions


@dataclass(frozen=True)
class Brought:
    """`changes` are for params.yaml. `code` goes to git and `files` to DVC; each has its source by its new place."""

    options: InitOptions
    changes: dict[str, object] = field(default_factory=dict)
    code: dict[Path, Path] = field(default_factory=dict)
    files: dict[Path, Path] = field(default_factory=dict)
    inferences: Inferences = field(default_factory=Inferences)


def bring(options: InitOptions, table: Table, decision: Mapping[str, object]) -> Brought:
    return Brought(options)
