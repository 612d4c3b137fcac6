"""One self-contained HTML page, for an audit or for the pipeline's tracks."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from markupsafe import Markup

from evenhand.core.results import Verdict
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.fairness.results import Audit, Report
from evenhand.fairness.verdict import combine
from evenhand.report import mitigation, parts
from evenhand.report.brief.choices import Caller, Python
from evenhand.report.brief.compose import compose
from evenhand.report.brief.content import Brief
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.report.deployed import Monitoring
from evenhand.report.favourable import as_shown
from evenhand.report.rendering import render
from evenhand.report.section import Section
from evenhand.report.sentences import analyses, changes, findings, llm, matched, swaps
from evenhand.report.sentences.contrasts import explained_together, from_below
from evenhand.report.sentences.verdict import VERDICTS, requirement_sentences
from evenhand.report.wording import Terms

# A table with more rows can be sorted and filtered.
LONG_TABLE = 15
# With more slices than these in all its parts, a page plots only the main metrics, and then only the first.
FEW_SLICES, MANY_SLICES = 100, 400

_HELPERS = {
    "mitigation": mitigation,
    "parts": parts,
    "analyses": analyses,
    "changes": changes,
    "findings": findings,
    "matching": matched,
    "swaps": swaps,
    "llm": llm,
    "CRITERIA": CRITERIA,
    "explained_together": explained_together,
    "from_below": from_below,
    "requirement_sentences": requirement_sentences,
}


@dataclass
class _Outline:
    """What the templates have put on a page so far. Only the outermost sections are among its `contents`."""

    contents: list[tuple[str, str]] = field(default_factory=list)
    depth: int = 0
    has_long_table: bool = False

    def enter(self, title: str, anchor: str | None = None) -> str:
        """The anchor of a section that begins here, if it gets one."""
        self.depth += 1
        if self.depth > 1:
            return ""
        self.contents.append((anchor or f"part-{len(self.contents) + 1}", title))
        return self.contents[-1][0]

    def leave(self) -> str:
        self.depth -= 1
        return ""

    def is_long(self, table: str) -> bool:
        is_long = table.count("<tr") > LONG_TABLE + 1
        self.has_long_table |= is_long
        return is_long


def _render(template: str, outline: _Outline, shown: Audit | None, **values: Any) -> Markup:
    slices = sum(len(part["slices"]) for _, part in parts.parts(shown)) if shown else 0
    most_plots = None if slices <= FEW_SLICES else 3 if slices <= MANY_SLICES else 1
    terms = Terms.of(shown) if shown else None
    return render(template, terms, **_HELPERS, outline=outline, report=shown, most_plots=most_plots, **values)


def _page(outline: _Outline, subject: str, opening: Markup, body: Markup, *, has_audit: bool = True) -> str:
    """The browser runs no script but this one, which it knows by its hash."""
    script = (files("evenhand.report") / "templates/tables.js").read_text("utf-8") if outline.has_long_table else ""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = render(
        "page.html",
        outline=outline,
        subject=subject,
        opening=opening,
        body=body,
        script=Markup(script),
        digest=digest,
        has_audit=has_audit,
    )
    return str(page)


def audit_page(report: Report, caller: Caller) -> str:
    outline, diagnosis = _Outline(), Diagnosis(report)
    brief = compose(diagnosis, caller)
    opening = render("first_screen.html", brief=brief.shortened())
    body = _render("audit_page.html", outline, diagnosis.shown, brief=brief)
    source = next((Path(name).name for name in report["provenance"]["files"]), "")
    if asked := llm.llm_findings(report):
        source = f"{llm.name_of(asked)} on {source}"
    return _page(outline, ", ".join(filter(None, [source, f"{report['rows']:,} rows"])), opening, body)


def audit_cell(report: Report) -> str:
    """Part of a page, for a notebook."""
    diagnosis = Diagnosis(report)
    return str(_render("cell.html", _Outline(), diagnosis.shown, brief=compose(diagnosis, Python()).shortened()))


def overall_verdict(sections: Iterable[Section]) -> Verdict | None:
    verdicts = [section.verdict for section in sections if section.verdict]
    return combine(verdicts) if verdicts else None


def tracks_page(folders: Mapping[Section, Path]) -> str:
    """Each track's section, with the folder of its figures. One track opens with its brief, and several with cards."""
    outline, briefs = _Outline(), {section: section.brief() for section in folders}
    bodies = [
        _render(
            "track.html",
            outline,
            section.shown,
            section=section,
            brief=briefs[section],
            figures=_embedded_figures(folder) if section.has_figures else {},
            is_alone=len(folders) == 1,
            on_new_rows=partial(_on_new_rows, section.monitoring, briefs[section], outline),
            **section.helpers,
        )
        for section, folder in folders.items()
    ]
    subject = ""
    if len(folders) == 1:
        ((section, brief),) = briefs.items()
        subject = section.subject
        opening = render("first_screen.html", brief=brief.shortened())
    else:
        verdict = overall_verdict(folders)
        opening = render("cards.html", briefs=briefs, verdict=verdict, headline=VERDICTS[verdict])
    return _page(outline, subject, opening, Markup().join(bodies), has_audit=any(one.audit for one in folders))


def _on_new_rows(monitoring: Monitoring | None, brief: Brief, outline: _Outline) -> Markup:
    assert monitoring is not None
    page = partial(_render, "deployed.html", outline, monitoring=monitoring, brief=brief)
    deployed = page(monitoring.diagnosis.shown, is_challenger=False)
    if not any(monitoring.challenger_sentences()):
        return deployed
    return deployed + page(monitoring.challenger and as_shown(monitoring.challenger), is_challenger=True)


def _embedded_figures(folder: Path) -> dict[str, str]:
    encoded = {path.stem: base64.b64encode(path.read_bytes()).decode() for path in folder.rglob("*.png")}
    return {name: f"data:image/png;base64,{content}" for name, content in encoded.items()}
