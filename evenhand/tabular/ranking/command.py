"""`evenhand repair --query`: fairer ranked lists from any model's scores."""

from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.model_store import PREDICTIONS_FILE
from evenhand.data.io.export import write_csv
from evenhand.data.table import Table
from evenhand.mitigate.results import RepairReport
from evenhand.tabular.manifest import ORIGINAL
from evenhand.tabular.ranking.reading import read_lists
from evenhand.tabular.ranking.repairing import Learned, Repaired, hold_out, repair_lists
from evenhand.tabular.repair.judging import repair_into
from evenhand.tabular.repair.request import Request
from evenhand.tabular.repair.storing import held_out_frame


def repair(request: Request, out: Path, other_inputs: list[Path]) -> RepairReport:
    return repair_into(out, request, other_inputs, _repair)


def _repair(request: Request, table: Table, folder: Path) -> RepairReport:
    read = read_lists(table, request)
    repaired = repair_lists(Learned(read, hold_out(read)))
    repaired.store(folder)
    write_csv(folder / PREDICTIONS_FILE, held_out_lists(repaired))
    return repaired.report


def held_out_lists(repaired: Repaired) -> pd.DataFrame:
    """preds.csv, in which each list is in its repaired order. Lists are numbered, since a name may be a person's."""
    judging, about, read = repaired.learned.judging, repaired.about, repaired.learned.read
    people, table = judging.scored.predictions, judging.scored.table
    label = None if people.relevance is None else pd.Series(people.relevance).convert_dtypes()
    frame = held_out_frame(judging, label, repaired.ranked.columns(about))
    if about.first_place is not None:
        frame = frame.rename(columns={f"{ORIGINAL}y_score": f"{ORIGINAL}y_rank"})
    rows = np.flatnonzero(judging.is_held_out)
    if about.query not in frame:
        frame.insert(1, about.query, repaired.ranked.lists.people.query)
    if (name := read.request.receiver and table.column(read.request.receiver)) and name not in frame:
        frame[name] = table.cells[name].iloc[rows].to_numpy()
    return frame.iloc[repaired.ranked.order]
