"""What the user asks of `init`, and what it tells them in return."""

from dataclasses import dataclass, field
from pathlib import Path

from evenhand.data.table import ReadOptions


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    """The command's options. In `bins`, a column without edges leaves them to `init`."""

    csv: Path
    reading: ReadOptions
    label: str | None = None
    task: str | None = None
    sensitive: list[str] = field(default_factory=list)
    positive: str | None = None
    favourable: int | None = None
    require: list[str] = field(default_factory=list)
    drop: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    person: str | None = None
    date: str | None = None
    weight: str | None = None
    text: str | None = None
    action: str | None = None
    propensity: str | None = None
    position: str | None = None
    items: Path | None = None
    item_id: str | None = None
    item_name: str | None = None
    item_category: str | None = None
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    bins: dict[str, list[float]] = field(default_factory=dict)
    merge: dict[str, dict[str, list[str]]] = field(default_factory=dict)


@dataclass
class Inferences:
    """`inferred` is what the file made plain. `warnings` are what only the user can settle."""

    inferred: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def infer(self, text: str) -> None:
        if text not in self.inferred:
            self.inferred.append(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
