"""Every policy's value and parity on held-out people."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from fairlearn.metrics import demographic_parity_difference

from evenhand.core import storage
from evenhand.core.results import DIGITS, Figures, TrackResults, provenance, seeded_parameters
from evenhand.fairness.held_out import audit_held_out
from evenhand.fairness.measurement import measure
from evenhand.fairness.naming import OFFERS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit, Figure
from evenhand.fairness.rule_figures import rule_figures
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.stats.gaps import joint_gap
from evenhand.recommend.baselines import best_constant, constant, reference_policies
from evenhand.recommend.dataset import OfferData, logged_actions
from evenhand.recommend.layout import CURVE_FILE, FEEDBACK_FILE, LEARNED, RECORD_FORMAT, Models
from evenhand.recommend.network import Network, as_served, load_network
from evenhand.recommend.parity import slice_rates
from evenhand.recommend.results import (
    FeedbackRecord,
    LearningCurve,
    Offers,
    PolicyResult,
    RecommendDetails,
    Update,
    Valuation,
)
from evenhand.recommend.settings import RecommendParams, Serve
from evenhand.recommend.value import Valuer
from evenhand.recommend.world import World

IN_METRICS = ("constant", "ppo", "feedback", "feedback_unconstrained")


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
    """The validation or the test rows, and what the learned policies do on them."""

    def __init__(
        self, dataset: OfferData, world: World, split: str, params: RecommendParams, networks: Mapping[str, Network]
    ) -> None:
        self.part = dataset.part(split)
        self.world = world.take(dataset.mask(split))
        self.settings = AuditSettings(favourable=1, **params.audit.model_dump())
        self._whole = dataset
        self._actions = dataset.about["actions"]
        self._serve = params.serve
        self._valuer = Valuer(self.part, self.world, params.audit.alpha)
        self._sampled = {name: network.chances(self.world.contexts) for name, network in networks.items()}
        self.learned = {name: as_served(chances, params.serve) for name, chances in self._sampled.items()}

    def figures(self, policies: Mapping[str, np.ndarray]) -> Figures:
        return {
            name: {
                "value": round(float(self._valuer.row_values(policies[name]).mean()), DIGITS),
                "parity_gap": round(max(parity_differences(policies[name], self.world.slice)), DIGITS),
            }
            for name in IN_METRICS
        }

    def predictions(self, chances: np.ndarray) -> Predictions:
        classes = {name: {"decision": chances[:, index]} for index, name in enumerate(self._actions)}
        return Predictions(self.part.attributes(), person=self.part.person, classes=classes, words=OFFERS)

    def audit(self, chances: np.ndarray, before: np.ndarray | None = None) -> Audit:
        earlier = None if before is None else self.predictions(before)
        return audit_held_out(self.predictions(chances), self._whole, self.settings, earlier)

    def describe(self, name: str, policies: Mapping[str, np.ndarray]) -> PolicyResult:
        chances, valuer = policies[name], self._valuer
        valuation = Valuation()
        values = valuer.reward
        if name != "logged":
            valuation = valuer.describe(chances)
            values = valuer.row_values(chances)
        elif values is not None:
            valuation["value"] = valuer.mean(values)

        gap, offers = self._gap(chances)
        by_action = dict(zip(self._actions, parity_differences(chances, self.world.slice), strict=True))
        result = PolicyResult(policy=name, **valuation, parity_gap=gap, offers=offers, parity_by_action=by_action)
        if values is not None and name != "constant":
            result["against_constant"] = valuer.mean(values - valuer.row_values(policies["constant"]))
        if name in self._sampled:
            result["sample_gap"] = self._gap_if_served(name, "sample", gap)
            result["argmax_gap"] = self._gap_if_served(name, "argmax", gap)
        return result

    def _gap_if_served(self, name: str, serve: Serve, as_it_is: Figure) -> float | None:
        gap = as_it_is if serve == self._serve else self._gap(as_served(self._sampled[name], serve))[0]
        return gap["value"]

    def _gap(self, chances: np.ndarray) -> tuple[Figure, Offers]:
        """The widest gap over actions, with an interval that holds for all of them, and each slice's offers."""
        predictions = self.predictions(chances)
        finest = [measure(predictions.of_class(name), self.settings).groupings[-1] for name in self._actions]
        gap = joint_gap([one.compared("selection_rate") for one in finest], self.settings.alpha, is_ratio=False)
        rates = np.column_stack([one.found["selection_rate"].estimates.value for one in finest])
        return gap, Offers(slices=finest[0].slices, rates=rates.tolist())


def evaluate(dataset: OfferData, params: RecommendParams, seed: int, models: Models) -> TrackResults[RecommendDetails]:
    world = World.load(models.baseline)
    train = world.take(dataset.mask("train"))
    networks = {name: load_network(models.folder(name))[0] for name in LEARNED}
    actions = dataset.about["actions"]

    validation = _HeldOut(dataset, world, "validation", params, networks)
    on_validation = {"constant": constant(train, len(validation.part)), **validation.learned}
    test = _HeldOut(dataset, world, "test", params, networks)
    on_test = {
        "logged": np.eye(len(actions))[logged_actions(test.part)],
        **reference_policies(train, test.world, params.parity),
        **test.learned,
    }

    audit = test.audit(on_test["feedback"], before=on_test["ppo"])
    rules = {"test": {"feedback": rule_figures(audit["requirements"])}}
    if test.settings.require:
        rules["validation"] = {"feedback": rule_figures(validation.audit(on_validation["feedback"])["requirements"])}
    libraries = ("scikit-learn", "fairlearn", "stable-baselines3")
    details = RecommendDetails(
        dataset=dataset.about,
        audit=audit,
        rules=rules,
        serve=params.serve,
        constant_action=actions[best_constant(train)],
        policies=[test.describe(name, on_test) for name in on_test],
        curves={name: _read_curve(models.folder(name)) for name in LEARNED},
        feedback=storage.read_versioned(models.folder("feedback") / FEEDBACK_FILE, RECORD_FORMAT, FeedbackRecord),
        provenance=provenance(dataset.about["files"], seeded_parameters(params, seed), *libraries),
    )
    return TrackResults("recommend", validation.figures(on_validation), test.figures(on_test), details)


def _read_curve(folder: Path) -> list[Update]:
    return storage.read_versioned(folder / CURVE_FILE, RECORD_FORMAT, LearningCurve)["curve"]
