"""A project's tabular rows, prepared so that a deployed model stays as it is when more come."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.core.model_store import MANIFEST_FILE
from evenhand.core.params import PIPELINE_FILE
from evenhand.core.tracks import DATA, TABULAR
from evenhand.core.version_control import has_stage
from evenhand.data.cutoff import Cutoff, DatedRows
from evenhand.data.spec import SPEC_FILE, data_files, load_spec, refuse_stray_files, stray_files
from evenhand.messages import deployed as said
from evenhand.project.lost_rows import refuse_lost_rows
from evenhand.tabular.dataset import LabelledData, LabelledSpec, prepare
from evenhand.tabular.monitor.rows import prepare_up_to

if TYPE_CHECKING:
    from evenhand.tabular.settings import TabularParams


@dataclass(frozen=True)
class Deployment:
    """The tabular track of the project in this folder."""

    params: "TabularParams"
    seed: int
    spec: LabelledSpec
    folder: Path

    @classmethod
    def of(cls, params: "TabularParams", seed: int) -> Self:
        folder = DATA / params.dataset
        return cls(params, seed, load_spec(LabelledSpec, folder), folder)

    @property
    def cutoff(self) -> Cutoff:
        assert self.params.deployed is not None
        return self.params.deployed

    @cached_property
    def dated(self) -> DatedRows:
        refuse_stray_files(self.spec, self.folder)
        self.refuse_lost_rows()
        return replace(DatedRows.read(self.spec, self.folder, self.cutoff.date), digests=self.trained_on)

    def refuse_lost_rows(self) -> None:
        for path in data_files(self.spec, self.folder):
            refuse_lost_rows(path, self.spec, self.cutoff.date)

    @property
    def trained_on(self) -> dict[str, str]:
        hashes: dict[str, str] = storage.json_in(self.model / MANIFEST_FILE).get("data", {})
        return hashes

    @property
    def model(self) -> Path:
        has_a_fix = self.spec.task != "regression" or (PIPELINE_FILE.is_file() and has_stage("tabular_reweigh"))
        return TABULAR.models / ("reweighted" if has_a_fix else "baseline")

    def up_to(self, cutoff: Cutoff) -> LabelledData:
        return prepare_up_to(cutoff, self.dated, self.spec, self.folder, self.params.split, self.seed)

    def prepared(self) -> LabelledData:
        """The rows that the models are made from. If they are not those of the stored model, the user hears of it."""
        trained_on = self.trained_on
        if self.params.deployed is None:
            dataset = prepare(self.spec, self.folder, self.params.split, self.seed)
            if strays := stray_files(self.spec, self.folder):
                show_notes([said.files_not_read(list(map(str, strays)), str(self.folder / SPEC_FILE))])
            if trained_on.keys() & dataset.about["files"].keys() and trained_on != dataset.about["files"]:
                show_notes([said.data_retrains(self.spec.split_date)])
            return dataset
        if PIPELINE_FILE.is_file() and not has_stage("tabular_monitor"):
            raise InputError(f"`deployed` is set, but no stage in {PIPELINE_FILE} monitors. Run `evenhand upgrade`.")
        dataset, cutoff = self.up_to(self.cutoff), self.cutoff
        if trained_on.keys() == dataset.about["files"].keys() and trained_on != dataset.about["files"]:
            # Before any new row has come, the data is still being put in order.
            if not self.dated.are_old(cutoff).all():
                raise InputError(said.old_rows_changed(cutoff.until))
            show_notes([said.old_rows_retrain(cutoff.until)])
        show_notes(self.dated.table.notes)
        return dataset
