"""What `evenhand repair` is asked for."""

from dataclasses import dataclass
from pathlib import Path

from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.settings import RepairSettings


@dataclass(frozen=True)
class Request:
    """`features` is None for every other column, and `coded` are the features whose numbers are categories.

    With a column for the `date`, the newest rows are held out, and not a random share. In ranked lists, `receiver` has
    the group of the person who gets the list, and `item` names what is ranked.
    """

    path: Path
    spec: AuditSpec
    features: list[str] | None
    coded: list[str]
    settings: RepairSettings
    date: str | None = None
    receiver: str | None = None
    item: str | None = None

    @property
    def costs_set_threshold(self) -> bool:
        return self.settings.costs is not None and not (self.spec.decision_rules or self.spec.decision)
