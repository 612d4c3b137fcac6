"""`recommend` and `ask`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.console import show_notes
from evenhand.core.errors import InputError, listing
from evenhand.core.ownership import DECISIONS, Output
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE
from evenhand.core.tracks import FEEDBACK_SHEETS, RECOMMEND
from evenhand.data.dataset import Dataset
from evenhand.data.io.export import claim_table, write_table
from evenhand.data.table import ReadOptions
from evenhand.recommend.feedback.sheets import question_sheet, read_sheets, sheet_files
from evenhand.recommend.network import POLICY_FILES, Models, load_network
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.serving import load_policy, offers_for_table, read_new_rows


def recommend(model: Path, csv: Path, out: Path, options: ReadOptions, seed: int) -> pd.Series:
    """Write the file's rows again, once for each offer, with the offer and its chance. Returns the offers' names."""
    claim_table(Output(out, DECISIONS), [csv, *(model / name for name in POLICY_FILES)])
    policy = load_policy(model)
    table = read_new_rows(policy, csv, options)
    offers = offers_for_table(policy, table, seed)
    if clashes := [name for name in offers if name in table.cells]:
        raise InputError(f"{csv} already has {listing(clashes)}. Rename or remove that column.")
    show_notes(table.notes)
    rows = table.cells.iloc[np.arange(len(table)).repeat(policy.list_size)].reset_index(drop=True)
    write_table(Output(out, DECISIONS), [pd.concat([rows, offers], axis=1)])
    return offers.get("recommendation_name", offers["recommendation"])


def ask(model: Path | None, out: Path, count: int, show: Sequence[str] = ()) -> int:
    """Write a sheet of questions from the pipeline's data, and return how many."""
    models = Models(RECOMMEND.models)
    policies = [model] if model else []
    folders = (RECOMMEND.prepared, RECOMMEND.models, *policies)
    claim_table(
        Output(out, DECISIONS), [PARAMS_FILE, PIPELINE_FILE, *(path for one in folders for path in one.rglob("*.*"))]
    )
    if not (RECOMMEND.prepared.is_dir() and models.baseline.is_dir()):
        raise InputError("`ask` reads the pipeline's outputs. In the project's folder, run: dvc repro recommend_ppo")
    dataset = Dataset.load(RECOMMEND.prepared)
    network, manifest = load_network(model or _latest_real_policy(models))
    if not dataset.is_from(manifest["data"]) or manifest["inputs"] != dataset.about["inputs"]:
        raise InputError("that policy was trained on other data than the pipeline now holds. Run: dvc repro")
    train = RowEstimates.load(models.baseline).take(dataset.mask("train"))
    sheets = [path for path in sheet_files(FEEDBACK_SHEETS) if path.resolve() != out.resolve()]
    answered = read_sheets(sheets, dataset)[0].rows
    scores = network.scores(train.contexts)
    sheet = question_sheet(dataset.part("train"), scores, train.supported, count, answered, show, network.list_size)
    write_table(Output(out, DECISIONS), [sheet])
    return len(sheet)


def _latest_real_policy(models: Models) -> Path:
    """What simulated raters left unsure says nothing about what to ask real ones."""
    tuned = models.folder("feedback")
    return tuned if tuned.is_dir() and load_network(tuned)[1]["feedback"] == "sheets" else models.folder("ppo")
