"""The audit track's part of the report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from evenhand.fairness.results import Audit, Part, RequirementResult
from evenhand.report.brief.command_line import AuditTrack
from evenhand.report.frames import audit_frame
from evenhand.report.parts import gap_entry, key_metrics
from evenhand.report.section import AuditSection

if TYPE_CHECKING:
    from evenhand.fairness.track import AuditDetails, Audited

_TREND = ["figure", "period", "rows", "value", "low", "high", "limit", "evidence", "alarm"]


class AuditTrackSection(AuditSection):
    template = "audit_track.html"
    has_figures = False
    details: "AuditDetails"

    @property
    def subject(self) -> str:
        return f"Audit of {self.details['dataset']['name']}"

    @property
    def rows(self) -> str:
        return "audited rows"

    def caller(self) -> AuditTrack:
        about = cast("Audited", self.details["dataset"])
        return AuditTrack(
            self.track.name, data=about["data"], read=about["read"], settings=self.details["provenance"]["parameters"]
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"slices": audit_frame(self.audit), "trend": pd.DataFrame(_trend(self.shown), columns=_TREND)}


def _trend(audit: Audit) -> Iterator[dict[str, Any]]:
    """Each rule's worst figure in each period, or without a rule the widest gap. Without periods, all rows are one."""
    rules = audit["requirements"]
    lines: list[tuple[str, Part, Sequence[Any]]] = [
        (one["period"], one, one["rules"]) for one in audit.get("periods", [])
    ]
    for name, part, figures in lines or [("all rows", audit, list(map(_worst_check, rules)))]:
        line = {"period": name, "rows": part["rows"]}
        for rule, found in zip(rules, figures, strict=True):
            rang_in = rule.get("watch", {}).get("alarm")
            yield found | line | {"figure": rule["rule"], "limit": rule["bound"], "alarm": name == rang_in}
        for metric in [] if rules else key_metrics(audit, audit)[:1]:
            gap = gap_entry(part["gaps"], metric, audit["sensitive"])
            yield line | {"figure": f"widest gap in {metric}", "alarm": False, **(gap["range"] if gap else {})}


def _worst_check(rule: RequirementResult) -> Mapping[str, Any]:
    """Nothing where one is withheld, since that may be the worst."""
    checks = [one for one in rule["checks"] if one["value"] is not None]
    if not checks or any("withheld" in one for one in rule["checks"]):
        return {}
    return (min if rule["kind"] == "ratio" else max)(checks, key=lambda one: one["value"] or 0)
