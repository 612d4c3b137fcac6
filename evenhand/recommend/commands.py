"""`recommend` and `ask`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.console import show_notes
from evenhand.core.errors import InputError, listing
from evenhand.core.ownership import DECISIONS, Output
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE, load_track
from evenhand.core.tracks import FEEDBACK_SHEETS, RECOMMEND
from evenhand.data.dataset import Dataset
from evenhand.data.io.export import claim_table, write_table
from evenhand.data.table import ReadOptions
from evenhand.recommend.choice import unless_advised, unless_judged
from evenhand.recommend.dataset import item_traits
from evenhand.recommend.feedback.answers import read_folder
from evenhand.recommend.feedback.asking import Knowledge, choose_questions
from evenhand.recommend.feedback.gathering import are_enough
from evenhand.recommend.feedback.preferences import fit_preferences
from evenhand.recommend.feedback.sheets import customers_of, question_sheet, shown_features
from evenhand.recommend.network import POLICY_FILES, Models, load_network
from evenhand.recommend.offers import log_reference
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.serving import Policy, offers_for_table, read_new_rows
from evenhand.recommend.settings import RecommendParams


def recommend(
    model: Path,
    csv: Path,
    out: Path,
    options: ReadOptions,
    seed: int,
    has: str | None = None,
    history: Path | None = None,
) -> pd.Series:
    """Write the file's rows again, once for each offer, with the offer and its chance. Returns the offers' names."""
    claim_table(Output(out, DECISIONS), [csv, *filter(None, [history]), *(model / name for name in POLICY_FILES)])
    policy = Policy(model)
    show_notes([*unless_judged(model), *unless_advised(model)])
    table = read_new_rows(policy, csv, options)
    offers = offers_for_table(policy, table, seed, has, history)
    if clashes := [name for name in offers if name in table.cells]:
        raise InputError(f"{csv} already has {listing(clashes)}. Rename or remove that column.")
    show_notes(table.notes)
    rows = table.cells.iloc[np.arange(len(table)).repeat(policy.list_size)].reset_index(drop=True)
    write_table(Output(out, DECISIONS), [pd.concat([rows, offers], axis=1)])
    return offers.get("recommendation_name", offers["recommendation"])


class Asked(NamedTuple):
    """How many questions a sheet has, and how many items are in none of them, nor in an earlier answer."""

    questions: int
    uncovered: int


def ask(model: Path | None, out: Path, count: int, show: Sequence[str] = ()) -> Asked:
    """Write a sheet of questions from the pipeline's data. `model` is the policy that the answers are to tune."""
    models = Models(RECOMMEND.models)
    policies = [model] if model else []
    folders = (RECOMMEND.prepared, RECOMMEND.models, *policies)
    claim_table(
        Output(out, DECISIONS), [PARAMS_FILE, PIPELINE_FILE, *(path for one in folders for path in one.rglob("*.*"))]
    )
    if not (RECOMMEND.prepared.is_dir() and models.baseline.is_dir()):
        raise InputError("`ask` reads the pipeline's outputs. In the project's folder, run: dvc repro recommend_ppo")
    dataset = Dataset.load(RECOMMEND.prepared)
    network, manifest = load_network(model or models.folder("ppo"))
    if not dataset.is_from(manifest["data"]) or manifest["inputs"] != dataset.about["inputs"]:
        raise InputError("that policy was trained on other data than the pipeline now holds. Run: dvc repro")
    columns, (params, seed) = shown_features(show, dataset), load_track(RecommendParams, RECOMMEND.name)
    part, train = dataset.part("train"), RowEstimates.load(models.baseline).take(dataset.mask("train"))
    answered, traits = read_folder(FEEDBACK_SHEETS, dataset, without=out).pairs, item_traits(dataset.about)
    scores = np.zeros(train.rewards.shape)
    if are_enough(answered, part.units):
        group_term = params.feedback.remove_group_term
        scores = fit_preferences(train, part.units, answered, seed, group_term=group_term, traits=traits).scores
    known = Knowledge(
        contexts=train.contexts,
        traits=traits,
        scores=scores,
        head_start=params.feedback.kl_weight * log_reference(network.chances(train.contexts)),
        supported=train.supported if train.has is None else train.supported & ~train.has,
        customer=customers_of(part),
        answered=answered,
        list_size=network.list_size,
        has=train.has,
        person=part.units,
    )
    questions = choose_questions(known, count, seed)
    write_table(Output(out, DECISIONS), [question_sheet(part, questions, columns)])
    return Asked(len(questions.rows), len(traits) - len(np.union1d(questions.actions, answered.actions)))
