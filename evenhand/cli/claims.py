"""Which existing files `eval` and `text-eval` may replace."""

from collections.abc import Iterable
from pathlib import Path


def claim_reports(
    inputs: Iterable[Path | None], report: Path | None, html: Path | None, export: Path | None = None
) -> None:
    from evenhand.core import ownership
    from evenhand.core.formats import refuse_other_format
    from evenhand.data.io.export import table_format
    from evenhand.data.io.exported import is_slice_table

    outputs = [(report, ownership.json_with("verdict", "slices")), (html, ownership.is_page), (export, is_slice_table)]
    ownership.claim_files([(path, is_ours) for path, is_ours in outputs if path], list(filter(None, inputs)))
    if report:
        # JSON is also YAML.
        refuse_other_format(report, ".json", ".yaml")
    if html:
        refuse_other_format(html, ".html")
    if export:
        table_format(export)
