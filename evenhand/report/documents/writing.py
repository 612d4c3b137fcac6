"""Documents as files: the format that each one's name asks for, and writing it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from evenhand.core import ownership, storage
from evenhand.core.storage import promised_format, refuse_other_format
from evenhand.data.io.export import new_workbook, table_format, write_table
from evenhand.report.documents import local_law_144
from evenhand.report.documents.dossier import Byline, Dossier
from evenhand.report.documents.memo import memo_page, model_card

Form = Literal["memo", "card", "ll144"]
Wanted = Sequence[tuple[Form, Path]]
# The spreadsheet's columns in their order, each with its width in characters and the format of its numbers.
_SHEET = {
    "table": (23, "@"),
    "part": (20, "@"),
    "category": (42, "@"),
    "applicants": (13, "#,##0"),
    "selected": (12, "#,##0"),
    "rate": (9, "0.0%"),
    "impact ratio": (15, "0.000"),
    "remarks": (80, "@"),
    "sex": (12, "@"),
    "race": (28, "@"),
}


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


def write_documents(wanted: Wanted, dossier: Dossier, byline: Byline, stated: local_law_144.Statements) -> list[str]:
    """None is written unless all can be. Returns the options for what the law asks and was not stated."""
    summary = local_law_144.summarise(dossier.of_latest_rows(), byline, stated) if "ll144" in dict(wanted) else None
    with ownership.together():
        for output in outputs(wanted):
            if output.kind == "memo":
                ownership.write_text(output, memo_page(dossier, byline))
            elif output.kind == "card":
                ownership.write_text(output, model_card(dossier, byline))
            elif summary and _is_page(output.path):
                ownership.write_text(output, summary.page())
            elif summary and table_format(output.path)[0] == ".xlsx":
                _write_spreadsheet(output, summary.frame())
            elif summary:
                write_table(output, [summary.frame()])
    return summary.unstated if summary else []


def _write_spreadsheet(output: ownership.Output, frame: pd.DataFrame) -> None:
    """One table under one header, which programs can read too. A line marks where each of the law's tables begins."""
    frame = frame[list(_SHEET)]
    tables = frame[["table", "part"]].fillna("")
    begins = (tables != tables.shift()).any(axis=1)
    with ownership.draft(output) as path, storage.writing(path) as file, new_workbook(file) as book:
        sheet = book.add_worksheet("Bias audit")
        sheet.freeze_panes(1, 0)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(0)
        for column, (name, (width, numbers)) in enumerate(_SHEET.items()):
            is_text = numbers == "@"
            if name == "selected" and (frame[name].dropna() % 1).any():
                numbers += ".0"
            style = {"align": "left" if is_text else "right", "valign": "top", "text_wrap": is_text}
            style |= {} if is_text else {"num_format": numbers}
            plain, ruled = book.add_format(style), book.add_format(style | {"top": 1})
            sheet.set_column(column, column, width, options={"hidden": name == "part" and not tables["part"].any()})
            sheet.write_string(0, column, name, book.add_format(style | {"bold": True, "bg_color": "#DDE1E5"}))
            for line, (cell, is_first) in enumerate(zip(frame[name], begins, strict=True), 1):
                form = ruled if is_first else plain
                if pd.isna(cell) or cell == "":
                    sheet.write_blank(line, column, None, form)
                else:
                    # `write` would take some texts for formulas or links.
                    (sheet.write_string if is_text else sheet.write_number)(line, column, cell, form)
        for line, remarks in enumerate(frame["remarks"].fillna(""), 1):
            if (lines := math.ceil(len(remarks) / _SHEET["remarks"][0])) > 1:
                sheet.set_row(line, min(15 * lines, 409))
