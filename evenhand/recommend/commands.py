"""`recommend` and `ask`."""

from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.core.progress import show_notes
from evenhand.core.streams import is_stream
from evenhand.core.tracks import FEEDBACK_SHEETS, RECOMMEND
from evenhand.data.dataset import Dataset
from evenhand.data.io.export import table_format, write_frames
from evenhand.data.io.exported import claim_table, refuse_losing_columns, table_where
from evenhand.data.table import ReadOptions
from evenhand.recommend.layout import Models
from evenhand.recommend.network import POLICY_FILES, load_network
from evenhand.recommend.serving import chances_for_table, draw, load_policy, read_new_rows
from evenhand.recommend.sheets import question_sheet, read_sheets, sheet_files
from evenhand.recommend.world import World

_ADDED_COLUMNS = ["recommendation", "recommendation_chance"]


def recommend(model: Path, csv: Path, out: Path, options: ReadOptions, seed: int) -> pd.Series:
    """Write the file's rows again, each with its recommendation and that action's chance."""
    is_earlier = table_where(lambda columns: columns[-2:] == _ADDED_COLUMNS)
    claim_table(out, is_earlier, [csv, *(model / name for name in POLICY_FILES)])
    policy = load_policy(model)
    table = read_new_rows(policy, csv, options)
    chances = chances_for_table(policy, table)
    offers = draw(chances, seed)
    chance = chances.to_numpy()[np.arange(len(offers)), chances.columns.get_indexer(offers)]
    added = dict(zip(_ADDED_COLUMNS, (offers, chance.round(6)), strict=True))
    if clashes := [name for name in added if name in table.cells]:
        raise InputError(f"{csv} already has {listing(clashes)}. Rename or remove that column.")
    refuse_losing_columns(out, [*table.cells, *added])
    show_notes(table.notes)
    write_frames(out, [table.cells.assign(**added)])
    return offers


def ask(model: Path | None, out: Path, count: int) -> int:
    """Write a sheet of questions from the pipeline's data, and return how many."""
    models = Models(RECOMMEND.models)
    table_format(out)
    if out.exists() and not is_stream(out):
        raise InputError(f"{out} exists, and may hold answers. Give another name.")
    if not (RECOMMEND.prepared.is_dir() and models.baseline.is_dir()):
        raise InputError("`ask` reads the pipeline's outputs. In the project's folder, run: dvc repro recommend_ppo")
    dataset = Dataset.load(RECOMMEND.prepared)
    network, manifest = load_network(model or _latest_real_policy(models))
    if not dataset.is_from(manifest["data"]) or manifest["inputs"] != dataset.about["inputs"]:
        raise InputError("that policy was trained on other data than the pipeline now holds. Run: dvc repro")
    train = World.load(models.baseline).take(dataset.mask("train"))
    answered = read_sheets(sheet_files(FEEDBACK_SHEETS), dataset)[0].rows
    sheet = question_sheet(dataset.part("train"), network.log_chances(train.contexts), train.supported, count, answered)
    write_frames(out, [sheet])
    return len(sheet)


def _latest_real_policy(models: Models) -> Path:
    """What simulated raters left unsure says nothing about what to ask real ones."""
    tuned = models.folder("feedback")
    return tuned if tuned.is_dir() and load_network(tuned)[1]["feedback"] == "sheets" else models.folder("ppo")
