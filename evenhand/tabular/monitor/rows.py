"""A growing data set as the tabular track takes it: prepared up to a cutoff, or whole, with labels still to come."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.attributes import read_attributes
from evenhand.data.columns.categories import read_identifiers, value_key
from evenhand.data.columns.labels import is_yes_or_no, read_label
from evenhand.data.columns.numbers import read_quantities, read_weights
from evenhand.data.columns.vocabulary import is_waiting
from evenhand.data.cutoff import Cutoff, DatedRows
from evenhand.data.dataset import DataFiles, Dataset
from evenhand.data.source import with_filter
from evenhand.data.spec import SplitSettings
from evenhand.data.table import Table
from evenhand.messages import deployed as said
from evenhand.tabular.dataset import LIKE_WEIGHTS, LabelledAbout, LabelledData, LabelledSpec, prepare

# A few late rows would only add thin periods to the watch. Beyond this share of the judged rows, they could hide a gap.
MOST_LATE = 0.05


def prepare_up_to(
    cutoff: Cutoff, dated: DatedRows, spec: LabelledSpec, folder: Path, shares: SplitSettings, seed: int
) -> LabelledData:
    """The same, byte for byte, whatever rows have come since.

    A challenger's test rows are its newest period. It divides the others as `shares` divide those that are not tested.
    """
    table, kept, digest = dated.up_to(cutoff)
    if cutoff.test_after:
        labelled = np.flatnonzero(are_labelled(table, spec))
        if unlabelled := len(table) - len(labelled):
            table.note(said.unlabelled_left_out(unlabelled))
        table, kept = table.take(labelled), kept[labelled]
        test = float(dated.are_after(cutoff.test_after)[dated.are_old(cutoff)][kept].mean())
        if not 0 < test < 1:
            raise InputError(f"`deployed.test_after` leaves no {'training' if test else 'test'} rows.")
        shares = SplitSettings(validation=(1 - test) * shares.validation / (1 - shares.test), test=test)
        spec = spec.model_copy(update={"split_date": cutoff.date, "split_column": None})
    dataset = prepare(spec, folder, shares, seed, table)
    dataset.rows["row"], dataset.files = kept, DataFiles(spec, folder)
    return dataset.described({**dataset.about, "files": {cutoff.name: digest}, "cutoff": cutoff.as_keys()})


def are_labelled(table: Table, spec: LabelledSpec) -> np.ndarray:
    """A label such as "pending" is none yet."""
    aside = replace(table, notes=[])
    if spec.task == "regression":
        return ~np.isnan(read_quantities(aside, spec.label))
    values = spec.categories(aside, spec.label, strict=False, outcome=True)
    waiting = [one for one in values.categories if is_waiting(one) and value_key(one) != value_key(spec.positive)]
    return ~(values.isna() | values.isin(waiting))


def all_rows(cutoff: Cutoff, dated: DatedRows, spec: LabelledSpec, folder: Path, about: LabelledAbout) -> LabelledData:
    """Every row's groups, person and outcome, which is NaN while it waits. The new rows are the test rows.

    It has no features, since each model reads its own from the table. `about` is that of the deployed model's rows.
    """
    table, kept = with_filter(dated.table, spec)
    is_old, is_new = dated.are_old(cutoff)[kept], dated.are_after(cutoff.until)[kept]
    if (late := int((~is_old & ~is_new).sum())) > MOST_LATE * (about["rows"]["test"] + is_new.sum()):
        table.note(said.late_rows_audited(late, cutoff.until))
        is_new = ~is_old
    rows = pd.DataFrame({"row": np.arange(len(table)), "split": np.select([is_old, is_new], ["train", "test"], "late")})
    if spec.person:
        rows["person"] = read_identifiers(table, spec.person)
        if known := int(rows["person"][is_new].isin(rows["person"][is_old]).sum()):
            table.note(said.people_seen_before(known))
    sensitive = pd.DataFrame(read_attributes(table, spec.sensitive, spec), index=range(len(table)))
    for name, values in sensitive.items():
        if groups := sorted(set(values[is_new]) - set(values[is_old])):
            table.note(said.new_groups(str(name), groups))
    outcomes = pd.DataFrame({"label": _labels(table, spec, is_old)})
    if spec.weight:
        outcomes["weight"] = read_weights(table, spec.weight)
    like_weights = []
    for name in about.get("like_weights", []):
        with suppress(InputError):
            outcomes[LIKE_WEIGHTS + name] = read_weights(replace(table, notes=[]), name)
            like_weights.append(name)
    about = {**about, "like_weights": like_weights}
    return Dataset(pd.DataFrame(index=rows.index), sensitive, outcomes, rows, about, DataFiles(spec, folder, table))


def _labels(table: Table, spec: LabelledSpec, is_old: np.ndarray) -> np.ndarray:
    if spec.task == "regression":
        return read_quantities(table, spec.label)
    is_known = are_labelled(table, spec)
    known = table.take(np.flatnonzero(is_known))
    values = spec.categories(known, spec.label, strict=False, outcome=True)
    old = set(values[is_old[is_known]])
    if not is_yes_or_no(values) and (is_unseen := ~values.isin(old)).any():
        row = int(is_unseen.argmax())
        raise InputError(
            f"{known.place(row)}: {spec.label!r} is {values[row]!r}, where the deployed model's rows have "
            f"{listing(sorted(old))}. Write it as they do, or say what it means with `merge`."
        )
    label = np.full(len(table), np.nan)
    label[is_known] = read_label(known, spec.label, values, spec.positive)
    return label
