"""The raters and reward tracks: their parts of params.yaml, and what their stages do."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.config import Settings, Text
from evenhand.core.results import TrackResults, seeded_parameters
from evenhand.core.tracks import REWARD
from evenhand.data.dataset import Dataset
from evenhand.data.spec import load_spec
from evenhand.data.splits import SPLITS
from evenhand.raters.reading import FeedbackAbout, FeedbackData, load_feedback
from evenhand.raters.results import RatersDetails
from evenhand.raters.reward.workflow import Candidates, train
from evenhand.raters.settings import FeedbackSpec, RaterJudging, RewardJudging, RewardSettings
from evenhand.raters.workflow import audit_results

DELIVERED, CANDIDATES = REWARD.models / "delivered", REWARD.models / "candidates"
# Among the candidates. Two methods that give the same rewards make one model.
DELIVERED_REWARDS = "delivered.parquet"


class RatersParams(Settings):
    dataset: Text
    audit: RaterJudging = RaterJudging()


class RewardParams(RewardSettings):
    dataset: Text


def read_data_set(folder: Path) -> FeedbackData:
    """In a project, feedback goes by the name of its folder."""
    data = load_feedback(load_spec(FeedbackSpec, folder), folder)
    return replace(data, about={**data.about, "name": folder.name})


def audit_data_set(data: FeedbackData, params: RatersParams, seed: int) -> TrackResults[RatersDetails]:
    results = audit_results(data, params.audit, seed)
    results.details["provenance"]["parameters"] = seeded_parameters(params, seed)
    return results


def train_and_store(data: FeedbackData, params: RewardParams, seed: int) -> None:
    """Training never sees `audit`, so that DVC need not run it again for another rule."""
    settings = params.model_copy(update={"audit": RewardJudging()})
    with storage.output_folder(DELIVERED) as folder:
        candidates = train(data, settings, seed, folder, storage.checkpoint_of(DELIVERED))
    with storage.output_folder(CANDIDATES) as folder:
        candidates.save(folder)
        rewards = candidates.scores[params.method].to_frame("reward")
        storage.write_bytes(folder / DELIVERED_REWARDS, rewards.to_parquet(index=False))
    with storage.output_folder(REWARD.prepared) as folder:
        _raters_as_rows(data, candidates).save(folder)


def _raters_as_rows(data: FeedbackData, candidates: Candidates) -> Dataset[FeedbackAbout]:
    """They are what is held out, and what the record of the runs counts. Each has a hash of their answers."""
    feedback = data.feedback
    items = pd.util.hash_pandas_object(feedback.items.filter(["name", "prompt"]), index=False).to_numpy()
    sides = [items[side] for side in (feedback.first, feedback.second) if side is not None]
    answers = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate([*sides, feedback.answer]))), index=False)
    hashes = np.zeros(len(feedback.raters), np.uint64)
    np.add.at(hashes, feedback.rater, answers.to_numpy())
    rows = pd.DataFrame({"row": range(len(hashes)), "split": np.array(SPLITS)[candidates.training["split"]]})
    counts = pd.DataFrame({"answers": np.bincount(feedback.rater)})
    return Dataset(counts, feedback.raters.reset_index(drop=True), pd.DataFrame({"hash": hashes}), rows, data.about)
