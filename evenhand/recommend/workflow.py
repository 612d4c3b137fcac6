"""Training and storing the learned policies. Each has a counterpart without any fairness measure.

ppo.py loads torch, which passing a policy on does without, so it is imported only where a policy is trained.
"""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.slicing import MAX_SLICES_IN_ALL, count_slices
from evenhand.messages import models as notices
from evenhand.recommend.dataset import OfferData
from evenhand.recommend.feedback.answers import read_folder
from evenhand.recommend.feedback.gathering import gather_feedback
from evenhand.recommend.feedback.record import FEEDBACK_FORMAT
from evenhand.recommend.network import (
    AGENT_FILE,
    CURVE_FILE,
    FEEDBACK_FILE,
    LEARNED,
    PASSED_ON,
    POLICY_FILES,
    RECORD_FORMAT,
    Models,
    PolicyAbout,
    load_network,
    save_policy,
)
from evenhand.recommend.offers import ItemGroups
from evenhand.recommend.offline.baselines import constant, greedy
from evenhand.recommend.offline.estimates import ENCODER_FILE, RowEstimates
from evenhand.recommend.parity import held_slices
from evenhand.recommend.results import FeedbackRecord, LearningCurve
from evenhand.recommend.settings import RecommendParams

if TYPE_CHECKING:
    from evenhand.recommend.ppo import PolicyObjective


def train_ppo(dataset: OfferData, params: RecommendParams, seed: int, models: Models) -> None:
    """Learn from the log's estimated rewards."""
    from evenhand.recommend.ppo import ppo_objective

    item_groups = ItemGroups.of(dataset.about, params.parity.by, params.list_size)
    _refuse_too_large_to_audit(dataset, item_groups)
    train = RowEstimates.load(models.baseline).take(dataset.mask("train"))
    held = held_slices(train.slice, params.parity)
    if loose := [name for index, name in enumerate(dataset.slices()[1]) if index not in held]:
        show_notes([notices.not_held_to_parity(loose)])
    objective = ppo_objective(train, params, item_groups)
    _train(dataset, train, {"ppo": objective, "ppo_unconstrained": replace(objective, parity=None)}, seed, models)


def train_on_feedback(dataset: OfferData, params: RecommendParams, seed: int, models: Models, sheets: Path) -> None:
    """Fine-tune the PPO policy on raters' preferences. While the sheets hold no answer, it is passed on as it is."""
    answers = None if params.feedback.source == "simulated" else read_folder(sheets, dataset)
    if answers and answers.feedback is None and params.feedback.source == "sheets":
        show_notes([*answers.notes, notices.no_answers_yet(str(sheets))])
        _pass_on(models)
        return
    if answers and answers.feedback:
        show_notes([*answers.notes, notices.sheets_read(answers.counts)])

    from evenhand.recommend.ppo import feedback_objectives

    estimates = RowEstimates.load(models.baseline)
    feedback = gather_feedback(dataset, estimates, params.feedback, answers, seed)
    show_notes(feedback.record.get("notes", [])[len(answers.notes) if answers else 0 :])
    previous, _ = load_network(models.folder("ppo"))
    item_groups = ItemGroups.of(dataset.about, params.parity.by, previous.list_size)
    objectives = feedback_objectives(feedback, previous, params, item_groups)
    train = estimates.take(dataset.mask("train"))
    _train(dataset, train, objectives, seed, models, params.feedback.source)
    if agreement := feedback.held_out.agreement(_policies(train, models, previous.list_size)):
        feedback.record["agreement"] = agreement
    storage.write_json(models.folder("feedback") / FEEDBACK_FILE, feedback.record)


def _policies(train: RowEstimates, models: Models, list_size: int) -> Iterator[tuple[str, np.ndarray]]:
    """Their chances as served, one table at a time. Raters compare two offers whatever the customer has."""
    yield "logged", train.propensities
    yield "constant", constant(train, len(train.contexts), list_size)
    yield "greedy", greedy(replace(train, has=None), list_size)
    for name in LEARNED:
        network, manifest = load_network(models.folder(name))
        yield name, network.chances(train.contexts, manifest["serve"])


def _train(
    dataset: OfferData,
    train: RowEstimates,
    objectives: dict[str, "PolicyObjective"],
    seed: int,
    models: Models,
    feedback: str | None = None,
) -> None:
    from evenhand.recommend.ppo import learn

    for name, objective in objectives.items():
        learned = learn(train, objective, seed, f"{name} ({feedback})" if feedback else name)
        about = PolicyAbout(
            actions=dataset.about["actions"],
            **dataset.training_rows(),
            serve=objective.serve,
            feedback=feedback,
            data=dataset.about["files"],
            seed=seed,
        )
        if names := dataset.about.get("items", {}).get("names"):
            about["names"] = names
        if holdings := dataset.about.get("holdings"):
            about["holdings"] = holdings
        with storage.output_folder(models.folder(name)) as folder:
            save_policy(folder, learned.network, (models.baseline / ENCODER_FILE).read_bytes(), about)
            storage.write_json(folder / CURVE_FILE, LearningCurve(format=RECORD_FORMAT, curve=learned.curve))
        if objective.parity:
            archive = io.BytesIO()
            learned.agent.save(archive)
            storage.write_bytes(models.root / AGENT_FILE.format(name), archive.getvalue())


def _refuse_too_large_to_audit(dataset: OfferData, item_groups: ItemGroups) -> None:
    slices = count_slices(Predictions(dataset.attributes()))
    if slices * (len(item_groups.names) + 1) > MAX_SLICES_IN_ALL:
        raise InputError(
            f"{slices:,} slices for each of {len(item_groups.names):,} items are more than the "
            f"{MAX_SLICES_IN_ALL:,} that an audit takes. Set parity.by to category, or join groups with `merge`."
        )


def _pass_on(models: Models) -> None:
    for name, source in PASSED_ON.items():
        with storage.output_folder(models.folder(name)) as folder:
            for file in (*POLICY_FILES, CURVE_FILE):
                storage.write_bytes(folder / file, (models.folder(source) / file).read_bytes())
    archive, copy = (models.root / AGENT_FILE.format(name) for name in ("ppo", "feedback"))
    storage.write_bytes(copy, archive.read_bytes())
    record = FeedbackRecord(format=FEEDBACK_FORMAT, source="none", counts={}, held_out_accuracy=None, audit=[])
    storage.write_json(models.folder("feedback") / FEEDBACK_FILE, record)
