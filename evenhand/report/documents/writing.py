"""Documents as files: the format that each one's name asks for, and writing it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from evenhand.core import ownership
from evenhand.core.formats import promised_format, refuse_other_format
from evenhand.data.io.export import table_format, write_table
from evenhand.report.documents import local_law_144
from evenhand.report.documents.dossier import Byline, Dossier
from evenhand.report.documents.memo import memo_page, model_card

Form = Literal["memo", "card", "ll144"]
Wanted = Sequence[tuple[Form, Path]]


def outputs(wanted: Wanted) -> list[ownership.Output]:
    """A name that promises another format is refused."""
    for form, path in wanted:
        if form == "ll144" and not _is_page(path):
            table_format(path)
        else:
            refuse_other_format(path, ".md" if form == "card" else ".html")
    return [ownership.Output(path, form) for form, path in wanted]


def _is_page(path: Path) -> bool:
    return promised_format(path) == ".html"


def write_documents(wanted: Wanted, dossier: Dossier, byline: Byline, stated: local_law_144.Statements) -> None:
    """None is written unless all can be."""
    summary = local_law_144.summarise(dossier, byline, stated) if "ll144" in dict(wanted) else None
    with ownership.together():
        for output in outputs(wanted):
            if output.kind == "memo":
                ownership.write_text(output, memo_page(dossier, byline))
            elif output.kind == "card":
                ownership.write_text(output, model_card(dossier, byline))
            elif summary and _is_page(output.path):
                ownership.write_text(output, summary.page())
            elif summary:
                write_table(output, [summary.frame()])
