"""An audit's brief."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

from evenhand.core.results import Subject
from evenhand.fairness.results import Audit, Repaired, Report
from evenhand.report.brief.caveats import caveats
from evenhand.report.brief.choices import Caller, choices
from evenhand.report.brief.content import Brief
from evenhand.report.brief.cost import cost, with_baseline_kept
from evenhand.report.brief.finding import finding
from evenhand.report.brief.focusing import find_focus
from evenhand.report.brief.harm import harm
from evenhand.report.brief.picture import picture
from evenhand.report.brief.text import with_swaps
from evenhand.report.side_effects import allowed_harm, flips_of, who_else_lost
from evenhand.report.text_sentences import text_findings
from evenhand.report.weakest import leading_requirement

if TYPE_CHECKING:
    from evenhand.tabular.results import RepairRecord, RepairReport, SearchRecord

IS_A_PROXY = "The model was repaired. The repair guesses each person's group, which may be unlawful."
USES_GROUPS = "The model was repaired. The repair decides by group, which is often unlawful."


def brief_of(
    audit: Audit, caller: Caller, search: "SearchRecord | None" = None, data_set: Subject | None = None
) -> Brief:
    """In full. `shortened` fits it to a first screen. A trained model may come from a `search`, on a `data_set`."""
    record = cast("RepairReport", audit).get("repair")
    effects = record["effects"] if record else search and search.get("effects")
    requirement, focus = leading_requirement(audit), find_focus(audit)
    # Under a pass, whoever else lost is the news.
    harms = [harm(audit, focus, requirement and requirement["verdict"]), who_else_lost(audit, flips_of(audit, search))]
    brief = Brief(
        verdict=audit["verdict"],
        finding=finding(audit, requirement, focus) if requirement else "",
        harm=" ".join(filter(None, harms[::-1] if audit["verdict"] == "pass" else harms)),
        cost=cost(audit, focus, effects),
        choices=choices(audit, focus, caller),
        picture=picture(audit, focus),
        caveats=(*_on_the_repair(record or cast(Report, audit).get("repaired")), *caveats(audit, data_set)),
    )
    if record and not record["statement"] and audit["verdict"] != "pass" and record["outcome"] != "already_met":
        brief = replace(brief, cost=with_baseline_kept(brief.cost, record["obstacle"]))
    if record:
        brief = replace(brief, caveats=(*allowed_harm(record), *brief.caveats))
    text = text_findings(audit)
    return with_swaps(brief, audit, text, focus) if text else brief


def _on_the_repair(record: "RepairRecord | Repaired | None") -> list[str]:
    if record is None or not record["statement"]:
        return []
    return [USES_GROUPS if record["uses_attribute"] else IS_A_PROXY]
