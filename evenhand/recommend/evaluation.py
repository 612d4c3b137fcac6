"""Every policy's value and parity on held-out people."""

from typing import Any

import numpy as np
from fairlearn.metrics import demographic_parity_difference

from evenhand.core import storage
from evenhand.core.results import Figures, TrackResults, provenance, seeded_parameters
from evenhand.data.dataset import Dataset
from evenhand.fairness.engine import run_audit
from evenhand.fairness.measurement import measure
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.stats.gaps import joint_gap
from evenhand.recommend.baselines import best_constant, reference_policies
from evenhand.recommend.dataset import logged_actions
from evenhand.recommend.layout import CURVE_FILE, FEEDBACK_FILE, LEARNED, RECORD_FORMAT, Models
from evenhand.recommend.network import as_served, load_network
from evenhand.recommend.parity import slice_rates
from evenhand.recommend.settings import RecommendParams
from evenhand.recommend.value import Valuer
from evenhand.recommend.world import World

IN_METRICS = ("constant", "ppo", "feedback", "feedback_unconstrained")
DIGITS = 5


def parity_differences(chances: np.ndarray, slices: np.ndarray) -> list[float]:
    """fairlearn's demographic parity difference for each action.

    It takes decisions, so each slice enters as one row offered the action and one not, weighted by the chances.
    """
    present = np.unique(slices)
    offered = np.repeat([1, 0], len(present))
    return [
        float(
            demographic_parity_difference(
                offered,
                offered,
                sensitive_features=np.tile(present, 2),
                sample_weight=np.concatenate([rates, 1 - rates]),
            )
        )
        for rates in slice_rates(chances, slices, present).clip(0, 1).T
    ]


class _HeldOut:
    def __init__(self, dataset: Dataset, world: World, split: str, params: RecommendParams, models: Models) -> None:
        self.part, self.world = dataset.part(split), world.take(dataset.mask(split))
        self.actions, self.settings = (
            dataset.about["actions"],
            AuditSettings(favourable=1, **params.audit.model_dump()),
        )
        self.valuer = Valuer(self.part, self.world, params.audit.alpha)
        self.sampled = {name: load_network(models.folder(name))[0].chances(self.world.contexts) for name in LEARNED}
        self.served = {
            "logged": np.eye(len(self.actions))[logged_actions(self.part)],
            **reference_policies(world.take(dataset.mask("train")), self.world, params.parity),
            **{name: as_served(chances, params.serve) for name, chances in self.sampled.items()},
        }

    def figures(self) -> Figures:
        return {
            name: {
                "value": round(float(self.valuer.row_values(self.served[name]).mean()), DIGITS),
                "parity_gap": round(max(parity_differences(self.served[name], self.world.slice)), DIGITS),
            }
            for name in IN_METRICS
        }

    def predictions(self, chances: np.ndarray) -> Predictions:
        classes = {name: {"decision": chances[:, index]} for index, name in enumerate(self.actions)}
        return Predictions(self.part.attributes(), person=self.part.person, classes=classes)

    def describe(self, name: str) -> dict[str, Any]:
        chances, valuer = self.served[name], self.valuer
        found: dict[str, Any] = {"policy": name}
        if name != "logged":
            found |= valuer.describe(chances)
            values = valuer.row_values(chances)
        elif valuer.reward is not None:
            values = valuer.reward
            found["value"] = valuer.mean(values)
        if "value" in found and name != "constant":
            found["against_constant"] = valuer.mean(values - valuer.row_values(self.served["constant"]))
        if name in self.sampled:
            for serve in ("sample", "argmax"):
                found[f"{serve}_gap"] = self._gap(as_served(self.sampled[name], serve))[0]["value"]
        found["parity_gap"], found["offers"] = self._gap(chances)
        found["parity_by_action"] = dict(zip(self.actions, parity_differences(chances, self.world.slice), strict=True))
        return found

    def _gap(self, chances: np.ndarray) -> tuple[Figure, dict[str, Any]]:
        """The widest gap over actions, with an interval that holds for all of them, and each slice's offers."""
        predictions, audit = self.predictions(chances), self.settings
        finest = [measure(predictions.of_class(name), audit).groupings[-1] for name in self.actions]
        gap = joint_gap([one.compared("selection_rate") for one in finest], audit.alpha, is_ratio=False)
        rates = np.column_stack([one.found["selection_rate"].estimates.value for one in finest])
        return gap, {"slices": finest[0].slices, "rates": rates.tolist()}


def evaluate(dataset: Dataset, params: RecommendParams, seed: int, models: Models) -> TrackResults:
    world = World.load(models.baseline)
    validation, test = (_HeldOut(dataset, world, split, params, models) for split in ("validation", "test"))
    after, before = (test.predictions(test.served[name]) for name in ("feedback", "ppo"))
    details = {
        "dataset": dataset.about,
        "audit": run_audit(after, test.settings, before, dataset.copies),
        "serve": params.serve,
        "constant_action": test.actions[best_constant(world.take(dataset.mask("train")))],
        "policies": [test.describe(name) for name in test.served],
        "curves": {
            name: storage.read_versioned(models.folder(name) / CURVE_FILE, RECORD_FORMAT, {"curve": list[dict]})[
                "curve"
            ]
            for name in LEARNED
        },
        "feedback": storage.read_versioned(models.folder("feedback") / FEEDBACK_FILE, RECORD_FORMAT, {"source": str}),
        "provenance": provenance(
            dataset.about["files"], seeded_parameters(params, seed), "scikit-learn", "fairlearn", "stable-baselines3"
        ),
    }
    return TrackResults("recommend", validation.figures(), test.figures(), details)
