"""Data sets with a yes-or-no label."""

from pathlib import Path

import pandas as pd
from pydantic import Field

from evenhand.core.config import Text
from evenhand.core.errors import InputError
from evenhand.data.about import FeatureAbout
from evenhand.data.columns.labels import read_label, read_outcome
from evenhand.data.columns.numbers import read_weights
from evenhand.data.dataset import Dataset, build_dataset
from evenhand.data.spec import DatasetSpec, SplitSettings
from evenhand.data.split import SPLITS
from evenhand.data.table import Table


class LabelledSpec(DatasetSpec):
    label: Text
    positive: Text | None = None
    favourable: int | None = Field(None, ge=0, le=1)
    weight: Text | None = None

    def outcome_columns(self) -> list[str]:
        return [self.label, *filter(None, [self.weight])]

    def strata_column(self) -> str:
        return "label"


class LabelledAbout(FeatureAbout):
    favourable: int | None


LabelledData = Dataset[LabelledAbout]


def prepare(
    spec: LabelledSpec, folder: Path, shares: SplitSettings, seed: int, table: Table | None = None
) -> LabelledData:
    dataset = build_dataset(spec, folder, _read_outcomes, shares, seed, table)
    for split in SPLITS:
        if dataset.outcomes["label"][dataset.mask(split)].nunique() < 2:
            raise InputError(f"the label {spec.label!r} has one class only in the {split} rows: too few examples.")
    return dataset.described(LabelledAbout(**dataset.about, favourable=spec.favourable))


def _read_outcomes(table: Table, spec: LabelledSpec) -> pd.DataFrame:
    outcomes = pd.DataFrame(
        {"label": read_label(table, spec.label, read_outcome(table, spec.label, spec), spec.positive)}
    )
    if spec.weight:
        outcomes["weight"] = read_weights(table, spec.weight)
    return outcomes
