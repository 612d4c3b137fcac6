"""Documents as files: which existing ones they may replace, and the form that each one's name asks for."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from evenhand.core import ownership, storage
from evenhand.core.formats import promised_format, refuse_other_format
from evenhand.data.io.export import table_format, write_frames
from evenhand.data.io.exported import table_from
from evenhand.report.documents import local_law_144
from evenhand.report.documents.dossier import Byline, Dossier
from evenhand.report.documents.memo import memo_page, model_card

Form = Literal["memo", "card", "ll144"]
Wanted = Sequence[tuple[Form, Path]]


def claims(wanted: Wanted) -> list[tuple[Path, ownership.Recogniser]]:
    return [(path, _recogniser(form, path)) for form, path in wanted]


def _recogniser(form: Form, path: Path) -> ownership.Recogniser:
    """A name that promises another format is refused."""
    if form == "card":
        refuse_other_format(path, ".md")
        return ownership.is_unedited
    if form == "ll144" and not _is_page(path):
        table_format(path)
        return table_from(*local_law_144.COLUMNS)
    refuse_other_format(path, ".html")
    return partial(ownership.is_page, title="Fairness memo" if form == "memo" else "Summary of a bias audit")


def _is_page(path: Path) -> bool:
    return promised_format(path) == ".html"


def write_documents(
    wanted: Wanted, dossier: Dossier, byline: Byline, sex: str | None = None, race: str | None = None
) -> None:
    """None is written unless all can be."""
    summary = local_law_144.summarise(dossier, byline, sex, race) if "ll144" in dict(wanted) else None
    for form, path in wanted:
        if form == "memo":
            storage.write_text(path, memo_page(dossier, byline))
        elif form == "card":
            storage.write_text(path, ownership.sealed(model_card(dossier, byline)))
        elif summary and _is_page(path):
            storage.write_text(path, summary.page())
        elif summary:
            write_frames(path, [summary.frame()])
