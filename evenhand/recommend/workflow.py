"""Training and storing the learned policies. Each stands beside a twin without any fairness measure."""

import io
from dataclasses import replace
from pathlib import Path

from evenhand.core import storage
from evenhand.core.errors import listing
from evenhand.core.progress import show_notes
from evenhand.recommend.dataset import OfferData
from evenhand.recommend.feedback import Feedback, gather_feedback
from evenhand.recommend.layout import AGENT_FILE, CURVE_FILE, FEEDBACK_FILE, RECORD_FORMAT, Models
from evenhand.recommend.network import Network, PolicyAbout, load_network, save_policy
from evenhand.recommend.parity import held_slices
from evenhand.recommend.ppo import Lesson, learn
from evenhand.recommend.results import LearningCurve
from evenhand.recommend.settings import RecommendParams
from evenhand.recommend.world import ENCODER_FILE, World


def ppo_lesson(train: World, params: RecommendParams) -> Lesson:
    ppo = params.ppo
    return Lesson(train.rewards, ppo.updates, ppo.learning_rate, ppo.entropy, params.parity, serve=params.serve)


def feedback_lessons(feedback: Feedback, previous: Network, params: RecommendParams) -> dict[str, Lesson]:
    settings, rate = params.feedback, params.ppo.learning_rate
    lesson = Lesson(feedback.scores, settings.updates, rate, settings.kl_weight, params.parity, previous, params.serve)
    return {"feedback": lesson, "feedback_unconstrained": replace(lesson, rewards=feedback.ordinary, parity=None)}


def train_ppo(dataset: OfferData, params: RecommendParams, seed: int, models: Models) -> None:
    train = World.load(models.baseline).take(dataset.mask("train"))
    held = held_slices(train.slice, params.parity)
    if loose := [name for index, name in enumerate(dataset.slices()[1]) if index not in held]:
        show_notes([f"under parity.min_size training rows, so not held to parity: {listing(loose)}."])
    lesson = ppo_lesson(train, params)
    _store(dataset, train, {"ppo": lesson, "ppo_unconstrained": replace(lesson, parity=None)}, seed, models)


def train_on_feedback(dataset: OfferData, params: RecommendParams, seed: int, models: Models, sheets: Path) -> None:
    world = World.load(models.baseline)
    feedback = gather_feedback(dataset, world, params.feedback, sheets, seed)
    lessons = feedback_lessons(feedback, load_network(models.folder("ppo"))[0], params)
    _store(dataset, world.take(dataset.mask("train")), lessons, seed, models, params.feedback.source)
    storage.write_json(models.folder("feedback") / FEEDBACK_FILE, feedback.record)


def _store(
    dataset: OfferData, train: World, lessons: dict[str, Lesson], seed: int, models: Models, feedback: str | None = None
) -> None:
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
        with storage.output_folder(models.folder(name)) as folder:
            save_policy(folder, learned.network, (models.baseline / ENCODER_FILE).read_bytes(), about)
            storage.write_json(folder / CURVE_FILE, LearningCurve(format=RECORD_FORMAT, curve=learned.curve))
        if lesson.parity:
            archive = io.BytesIO()
            learned.agent.save(archive)
            storage.write_bytes(models.root / AGENT_FILE.format(name), archive.getvalue())
