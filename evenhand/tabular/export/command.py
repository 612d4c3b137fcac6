"""`export`: build the file, check it, and only then write it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.core import ownership, storage
from evenhand.core.errors import InputError, counted
from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE, read_manifest
from evenhand.data.io.chunks import find_chunks, read_chunk, read_whole
from evenhand.data.table import ReadOptions
from evenhand.messages import exports as said
from evenhand.messages.lists import lists_in_one_batch
from evenhand.messages.models import model_given, repair_is_no_success
from evenhand.messages.notice import Notice
from evenhand.tabular.export import inputs
from evenhand.tabular.export.checking import Checker
from evenhand.tabular.export.list_checking import ListChecker
from evenhand.tabular.export.lists import build_lists, named_columns
from evenhand.tabular.export.model import annotate, build
from evenhand.tabular.export.rows import audited_rows
from evenhand.tabular.manifest import Manifest
from evenhand.tabular.ranking.serving import ServedLists
from evenhand.tabular.serving import load_with_manifest, repair_in, shift_in

# Protocol buffers end there.
MOST_BYTES = 2**31 - 2**20


class Exported(NamedTuple):
    """`checked` counts the audited rows, the given ones and the made-up ones."""

    manifest: Manifest
    checked: dict[str, int]
    notes: list[Notice]

    @property
    def summary(self) -> str:
        kinds = {"audited": "audited row", "given": "given row", "made_up": "made-up row"}
        *others, last = (counted(count, kinds[kind]) for kind, count in self.checked.items() if count)
        rows = f"{', '.join(others)} and {last}" if others else last
        answers = "predictions" if self.manifest.task == "regression" else "decisions"
        answers = "ranks" if self.manifest.lists and not self.manifest.lists.shortlist else answers
        return f"Checked with onnxruntime on {rows}: its {answers} are the same in every one."


def export(
    folder: Path, out: Path, source: Path | None, options: ReadOptions, trust: Sequence[str], about: Mapping[str, Any]
) -> Exported:
    """`source` has further rows to check it on, and `about` joins the metadata."""
    output, given = ownership.Output(out, "onnx"), [source] if source else []
    storage.refuse_other_format(out, ".onnx")
    ownership.claim_files([output], [folder / MANIFEST_FILE, folder / MODEL_FILE, *given])
    model, manifest = load_with_manifest(folder, trust)
    repair = repair_in(model[-1]) or shift_in(model[-1])
    origin = {"model_sha256": read_manifest(folder)["sha256"], "uses_attribute": bool(repair and repair.uses_attribute)}
    served = ServedLists.of(folder, model, manifest, trust) if manifest.lists else None
    if served is None:
        built = build(model, manifest, {**origin, "repaired": repair is not None, **about})
    else:
        built = build_lists(served, {**origin, **about})
    if built.ByteSize() > MOST_BYTES:
        raise InputError("this model can't be exported: it is beyond ONNX's 2 GB. Train fewer or smaller trees.")

    content, notes = built.SerializeToString(), list(_notes(manifest))
    checker = Checker(content, model, manifest) if served is None else ListChecker(content, served)
    notes += [] if served is None else [lists_in_one_batch(named_columns(served.about))]
    audited = audited_rows(folder, manifest, given)
    checked = {"audited": 0 if audited is None else checker.check_audited(audited), "given": 0}
    if source:
        options, on_options = manifest.options_for(source, options)
        notes += on_options
        parts = (read_chunk(one, options) for one in find_chunks([source], options))
        checked["given"] = sum(map(checker.check_rows, parts if served is None else [read_whole([source], options)]))
    checked["made_up"] = checker.check_made_up()
    if audited is None:
        notes.append(said.audited_rows_not_found(list(storage.json_in(folder / MANIFEST_FILE).get("data") or {})))

    annotate(built, {"checked_rows": checked})
    with ownership.draft(output) as path:
        storage.write_bytes(path, built.SerializeToString())
    return Exported(manifest, checked, notes)


def _notes(manifest: Manifest) -> list[Notice]:
    """What a caller could not guess."""
    described = inputs.described_inputs(manifest)
    notes = [
        said.input_renamed(column, name) for column, name in inputs.input_names(manifest).items() if column != name
    ]
    if dates := [name for name, about in described.items() if about["type"] == "date"]:
        notes.append(said.dates_given_as_days(dates))
    texts = {name: about for name, about in described.items() if inputs.is_text(about)}
    if strict := [name for name, about in texts.items() if not inputs.takes_other_spellings(about, manifest)]:
        notes.append(said.exact_spellings_only(strict))
    if manifest.own and (rare := [name for name, about in texts.items() if about.get("has_rare")]):
        notes.append(said.rare_values_exported(rare))
    if manifest.origin:
        notes.append(model_given(**manifest.origin.model_dump()))
    if manifest.repair is not None and manifest.repair.warning:
        notes.append(repair_is_no_success(manifest.repair.warning))
    return notes
