"""The audit track's part of the report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from evenhand.fairness.results import Audit
from evenhand.fairness.rules import parse_rule
from evenhand.report.brief.command_line import AuditTrack
from evenhand.report.frames import audit_frame
from evenhand.report.parts import gap_entry, key_metrics
from evenhand.report.section import AuditSection

if TYPE_CHECKING:
    from evenhand.fairness.track import AuditDetails, Audited

_TREND = ["figure", "period", "rows", "value", "low", "high", "limit", "evidence", "alarm"]


class AuditTrackSection(AuditSection):
    template = "audit_track.html"
    details: "AuditDetails"

    @property
    def subject(self) -> str:
        return f"Audit of {self.details['dataset']['name']}"

    @property
    def rows(self) -> str:
        return "audited rows"

    def caller(self) -> AuditTrack:
        path = cast("Audited", self.details["dataset"])["path"]
        return AuditTrack(self.track.name, data=path, settings=self.details["provenance"]["parameters"])

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"slices": audit_frame(self.audit), "trend": pd.DataFrame(_trend(self.shown), columns=_TREND)}


def _trend(audit: Audit) -> Iterator[dict[str, Any]]:
    """Each rule's worst figure in each period, or without a rule the widest gap. Without periods, all rows are one."""
    for period in audit.get("periods") or [None]:
        part = period or audit
        line = {"period": period["period"] if period else "all rows", "rows": part["rows"]}
        for index, requirement in enumerate(audit["requirements"]):
            figures: list[Any] = [period["rules"][index]] if period else requirement["checks"]
            worst = min if parse_rule(requirement["rule"]).is_ratio else max
            found = worst(
                (one for one in figures if one["value"] is not None), key=lambda one: one["value"], default={}
            )
            rang_in = requirement.get("watch", {}).get("alarm")
            marks = {"figure": requirement["rule"], "limit": requirement["bound"], "alarm": line["period"] == rang_in}
            yield line | marks | ({} if any("withheld" in one for one in figures) else found)
        for name in [] if audit["requirements"] else key_metrics(audit, audit)[:1]:
            gap = gap_entry(part["gaps"], name, audit["sensitive"])
            yield line | {"figure": f"widest gap in {name}", "alarm": False, **(gap["range"] if gap else {})}
