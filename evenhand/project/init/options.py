"""What the user asks of `init`, and what it tells them in return."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from evenhand.data.table import ReadOptions
from evenhand.fairness.groups_file import given_keys, parse_keys
from evenhand.fairness.spec import AuditSpec


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    """The command's options. In `bins`, a column without edges leaves them to `init`.

    `audit` has those that `eval` takes too, with the keys of the `groups` file. A field of the same name repeats one.
    `feedback` has those that only `raters` takes, and the rules that are for it or for a reward model.
    """

    csv: Path
    reading: ReadOptions
    audit: dict[str, Any] = field(default_factory=dict)
    feedback: dict[str, Any] = field(default_factory=dict)
    groups: Path | None = None
    against: Path | None = None
    label: str | None = None
    task: str | None = None
    model: str | None = None
    score: str | None = None
    unseen: bool = False
    sensitive: list[str] = field(default_factory=list)
    positive: str | None = None
    favourable: int | None = None
    drop: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    person: str | None = None
    date: str | None = None
    weight: str | None = None
    receiver: str | None = None
    item: str | None = None
    use_attribute: bool = False
    text: str | None = None
    action: str | None = None
    propensity: str | None = None
    position: str | None = None
    has: str | None = None
    items: Path | None = None
    item_id: str | None = None
    item_name: str | None = None
    item_category: str | None = None
    prompt: str | None = None
    vary: list[str] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    url: str | None = None
    key_env: str | None = None
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    bins: dict[str, list[float]] = field(default_factory=dict)
    merge: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        audit_keys: dict[str, Any],
        groups: Path | None = None,
        is_on_feedback: Callable[[object], bool] = lambda _: False,
        **own: Any,
    ) -> Self:
        keys = given_keys(groups, audit_keys)
        if rules := list(filter(is_on_feedback, keys["require"])):
            keys["require"] = [rule for rule in keys["require"] if rule not in rules]
            own["feedback"] = {**own.get("feedback", {}), "require": rules}
        bins = keys.pop("bins", {})
        spec = parse_keys(keys | {"bins": {name: edges for name, edges in bins.items() if edges}}, "options")
        audit = spec.as_written() | ({"bins": bins} if bins else {})
        reading = ReadOptions(**{key: getattr(spec, key) for key in ReadOptions.model_fields})
        shared = {key: audit[key] for key in SHARED if key in audit}
        return cls(reading=reading, audit=audit, groups=groups, **shared, **own)


# The audit's options that `init` itself looks at.
SHARED = [one.name for one in fields(InitOptions) if one.name in AuditSpec.model_fields and one.name != "groups"]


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
