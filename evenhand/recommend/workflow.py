"""Training and storing the learned policies. Each stands beside a twin without any fairness measure."""

import io
from dataclasses import replace
from pathlib import Path

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.slicing import MAX_SLICES_IN_ALL, count_slices
from evenhand.messages import models as notices
from evenhand.recommend.dataset import OfferData
from evenhand.recommend.feedback.raters import Feedback, gather_feedback
from evenhand.recommend.network import (
    AGENT_FILE,
    CURVE_FILE,
    FEEDBACK_FILE,
    PASSED_ON,
    POLICY_FILES,
    RECORD_FORMAT,
    Models,
    Network,
    PolicyAbout,
    load_network,
    save_policy,
)
from evenhand.recommend.offers import ItemGroups
from evenhand.recommend.offline.estimates import ENCODER_FILE, RowEstimates
from evenhand.recommend.parity import held_slices
from evenhand.recommend.ppo import PolicyObjective
from evenhand.recommend.results import FeedbackRecord, LearningCurve
from evenhand.recommend.settings import RecommendParams


def ppo_objective(train: RowEstimates, params: RecommendParams, shelves: ItemGroups | None = None) -> PolicyObjective:
    ppo = params.ppo
    lesson = PolicyObjective(train.rewards, ppo.updates, ppo.learning_rate, ppo.entropy, params.parity)
    return replace(lesson, serve=params.serve, pull=train.pull, shelves=shelves)


def feedback_objectives(
    feedback: Feedback, previous: Network, params: RecommendParams, shelves: ItemGroups | None = None
) -> dict[str, PolicyObjective]:
    settings = params.feedback
    lesson = PolicyObjective(
        feedback.scores, settings.updates, params.ppo.learning_rate, settings.kl_weight, params.parity
    )
    lesson = replace(lesson, previous=previous, serve=params.serve, shelves=shelves)
    return {"feedback": lesson, "feedback_unconstrained": replace(lesson, rewards=feedback.ordinary, parity=None)}


def train_ppo(dataset: OfferData, params: RecommendParams, seed: int, models: Models) -> None:
    shelves = ItemGroups.of(dataset.about, params.parity.by, params.list_size)
    _refuse_too_large_to_audit(dataset, shelves)
    train = RowEstimates.load(models.baseline).take(dataset.mask("train"))
    held = held_slices(train.slice, params.parity)
    if loose := [name for index, name in enumerate(dataset.slices()[1]) if index not in held]:
        show_notes([notices.not_held_to_parity(loose)])
    lesson = ppo_objective(train, params, shelves)
    _store(dataset, train, {"ppo": lesson, "ppo_unconstrained": replace(lesson, parity=None)}, seed, models)


def _refuse_too_large_to_audit(dataset: OfferData, shelves: ItemGroups) -> None:
    slices = count_slices(Predictions(dataset.attributes()))
    if slices * (len(shelves.names) + 1) > MAX_SLICES_IN_ALL:
        raise InputError(
            f"{slices:,} slices for each of {len(shelves.names):,} items are more than the {MAX_SLICES_IN_ALL:,} that "
            "an audit takes. Set parity.by to category, or join groups with `merge`."
        )


def train_on_feedback(dataset: OfferData, params: RecommendParams, seed: int, models: Models, sheets: Path) -> None:
    world = RowEstimates.load(models.baseline)
    feedback = gather_feedback(dataset, world, params.feedback, sheets, seed)
    if feedback is None:
        show_notes([notices.no_answers_yet(str(sheets))])
        _pass_on(models)
        return
    previous, _ = load_network(models.folder("ppo"))
    lessons = feedback_objectives(
        feedback, previous, params, ItemGroups.of(dataset.about, params.parity.by, previous.list_size)
    )
    _store(dataset, world.take(dataset.mask("train")), lessons, seed, models, params.feedback.source)
    storage.write_json(models.folder("feedback") / FEEDBACK_FILE, feedback.record)


def _pass_on(models: Models) -> None:
    for name, source in PASSED_ON.items():
        with storage.output_folder(models.folder(name)) as folder:
            for file in (*POLICY_FILES, CURVE_FILE):
                storage.write_bytes(folder / file, (models.folder(source) / file).read_bytes())
    archive, copy = (models.root / AGENT_FILE.format(name) for name in ("ppo", "feedback"))
    storage.write_bytes(copy, archive.read_bytes())
    record = FeedbackRecord(format=RECORD_FORMAT, source="none", counts={}, held_out_accuracy=None, audit=[])
    storage.write_json(models.folder("feedback") / FEEDBACK_FILE, record)


def _store(
    dataset: OfferData,
    train: RowEstimates,
    lessons: dict[str, PolicyObjective],
    seed: int,
    models: Models,
    feedback: str | None = None,
) -> None:
    from evenhand.recommend.ppo import learn  # torch, which passing a policy on does without.

    for name, lesson in lessons.items():
        learned = learn(train, lesson, seed, f"{name} ({feedback})" if feedback else name)
        about = PolicyAbout(
            actions=dataset.about["actions"],
            **dataset.training_rows(),
            serve=lesson.serve,
            feedback=feedback,
            data=dataset.about["files"],
            seed=seed,
        )
        if names := dataset.about.get("items", {}).get("names"):
            about["names"] = names
        with storage.output_folder(models.folder(name)) as folder:
            save_policy(folder, learned.network, (models.baseline / ENCODER_FILE).read_bytes(), about)
            storage.write_json(folder / CURVE_FILE, LearningCurve(format=RECORD_FORMAT, curve=learned.curve))
        if lesson.parity:
            archive = io.BytesIO()
            learned.agent.save(archive)
            storage.write_bytes(models.root / AGENT_FILE.format(name), archive.getvalue())
