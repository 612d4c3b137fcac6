"""Training and storing the learned policies. Each stands beside a twin without any fairness measure."""

import io
from dataclasses import replace
from pathlib import Path

from evenhand.core import storage
from evenhand.core.progress import show_notes
from evenhand.data.dataset import Dataset
from evenhand.recommend.layout import AGENT_FILE, CURVE_FILE, FEEDBACK_FILE, RECORD_FORMAT, Models
from evenhand.recommend.network import load_network, save_policy
from evenhand.recommend.parity import held_slices
from evenhand.recommend.ppo import Lesson, learn
from evenhand.recommend.settings import RecommendParams
from evenhand.recommend.world import ENCODER_FILE, World


def train_ppo(dataset: Dataset, params: RecommendParams, seed: int, models: Models) -> None:
    train, ppo = World.load(models.baseline).take(dataset.mask("train")), params.ppo
    held = held_slices(train.slice, params.parity)
    if loose := [name for index, name in enumerate(dataset.slices()[1]) if index not in held]:
        show_notes([f"under parity.min_size training rows, so not held to parity: {', '.join(loose)}."])
    lesson = Lesson(train.rewards, ppo.updates, ppo.learning_rate, ppo.entropy, params.parity, serve=params.serve)
    _store(dataset, train, {"ppo": lesson, "ppo_unconstrained": replace(lesson, parity=None)}, seed, models)


def train_on_feedback(dataset: Dataset, params: RecommendParams, seed: int, models: Models, sheets: Path) -> None:
    from evenhand.recommend.feedback import gather_feedback  # scikit-learn, which the PPO stage can do without.

    world, settings = World.load(models.baseline), params.feedback
    feedback = gather_feedback(dataset, world, settings, sheets, seed)
    previous = load_network(models.folder("ppo"))[0]
    lesson = Lesson(
        feedback.scores,
        settings.updates,
        params.ppo.learning_rate,
        settings.kl_weight,
        params.parity,
        previous,
        params.serve,
    )
    lessons = {"feedback": lesson, "feedback_unconstrained": replace(lesson, rewards=feedback.ordinary, parity=None)}
    _store(dataset, world.take(dataset.mask("train")), lessons, seed, models, settings.source)
    storage.write_json(models.folder("feedback") / FEEDBACK_FILE, {"format": RECORD_FORMAT, **feedback.record})


def _store(
    dataset: Dataset, train: World, lessons: dict[str, Lesson], seed: int, models: Models, feedback: str | None = None
) -> None:
    for name, lesson in lessons.items():
        learned = learn(train, lesson, seed, f"{name} ({feedback})" if feedback else name)
        about = {key: dataset.about[key] for key in ("actions", "inputs")}
        about |= {"serve": lesson.serve, "feedback": feedback, "data": dataset.about["files"], "seed": seed}
        with storage.output_folder(models.folder(name)) as folder:
            save_policy(folder, learned.network, (models.baseline / ENCODER_FILE).read_bytes(), about)
            storage.write_json(folder / CURVE_FILE, {"format": RECORD_FORMAT, "curve": learned.curve})
        if lesson.parity:
            archive = io.BytesIO()
            learned.agent.save(archive)
            storage.write_bytes(models.root / AGENT_FILE.format(name), archive.getvalue())
