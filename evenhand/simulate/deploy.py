"""A what-if for the user's own models: their decisions move the features of a population drawn from held-out rows."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from gymnasium import spaces
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from evenhand.core.errors import InputError, did_you_mean
from evenhand.data.about import FeatureAbout
from evenhand.data.dataset import Dataset
from evenhand.data.features.encoder import fit_encoder
from evenhand.data.table import column_key
from evenhand.fairness.decisions import decide
from evenhand.fairness.spec import AuditSpec
from evenhand.simulate.base import Agent, Arrays, Environment, Metric, Policy, Rng, range_of, total
from evenhand.simulate.results import SUMMARY_FORMAT, AtStrength, Deployment
from evenhand.simulate.runner import Experiment, compare
from evenhand.simulate.settings import DeploySettings, Effect

# Smaller slices are simulated and shown, but a gap over them would be mostly noise.
COUNTED_FROM = 30


class Model(NamedTuple):
    """The chance of the positive label for rows of features and attributes, and the score from which it selects."""

    scores: Callable[[pd.DataFrame], np.ndarray]
    threshold: float
    is_repair: bool = False


class Population(Environment):
    """Every round, everyone applies. Each run draws its people from `rows`, slice by slice."""

    utility: ClassVar[str] = "successes"
    gap: ClassVar[str | None] = "approval_gap"

    rows: Any
    slices: Any
    slice_names: list[str]
    weights: Any
    people: int
    effects: dict[str, Effect]
    strength: float
    outcome_model: Any
    favoured: int

    def groups(self) -> list[str]:
        return self.slice_names

    def batch_size(self) -> int:
        return max(50_000 // self.people, 1)

    def _sizes(self) -> np.ndarray:
        return np.ceil(self.people * np.bincount(self.slices, self.weights) / self.weights.sum()).astype(int)

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        people = int(self._sizes().sum())
        moved = spaces.Box(-np.inf, np.inf, (people, len(self.effects)))
        return spaces.Dict(
            {"row": spaces.MultiDiscrete([len(self.rows)] * people), "moved": moved}
        ), spaces.MultiBinary(people)

    def start(self, runs: int, rng: Rng) -> Arrays:
        drawn = []
        for code, size in enumerate(self._sizes()):
            own = self.weights * (self.slices == code)
            drawn += [rng.choice(len(own), (runs, size), p=own / own.sum())] if size else []
        row = np.hstack(drawn)
        return {"row": row, "moved": self.rows[list(self.effects)].to_numpy(dtype=float)[row]}

    def chances(self, scores: Callable[[pd.DataFrame], np.ndarray], state: Arrays) -> np.ndarray:
        """A model's probability of the positive label for everyone as they are now."""
        moved = state["moved"].reshape(-1, len(self.effects))
        frame = self.rows.take(state["row"].ravel()).assign(**dict(zip(self.effects, moved.T, strict=True)))
        return scores(frame).reshape(state["row"].shape)

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        positive = self.chances(lambda rows: self.outcome_model.predict_proba(rows)[:, 1], state)
        prospects = positive if self.favoured else 1 - positive
        approved = action == 1
        succeeds = rng.random(action.shape) < prospects
        amounts = np.array([[one.rejected, one.failure, one.success] for one in self.effects.values()]).T
        seen = self.rows[list(self.effects)]
        # The models know nothing beyond the values that occur, so nobody moves past those.
        moved = state["moved"] + self.strength * amounts[approved * (1 + succeeds)]
        state.update(
            moved=moved.clip(seen.min().to_numpy(), seen.max().to_numpy()), approved=approved, prospects=prospects
        )
        successes = (approved & succeeds).mean(axis=1)
        return {"reward": successes, "successes": successes, "failures": approved.mean(axis=1) - successes}

    def metrics(self) -> dict[str, Metric]:
        member = np.repeat(np.eye(len(self.slice_names)), self._sizes(), axis=0)
        counted = np.bincount(self.slices) >= COUNTED_FROM
        counted |= counted.sum() < 2

        def by_slice(values: np.ndarray) -> np.ndarray:
            with np.errstate(invalid="ignore"):
                return np.nan_to_num(values) @ member / (np.isfinite(values) @ member)

        def feature(index: int) -> Metric:
            return lambda totals, state: by_slice(state["moved"][..., index])

        return {
            "approval_rate": lambda totals, state: by_slice(1.0 * state["approved"]),
            "success_chance": lambda totals, state: by_slice(state["prospects"]),
            "approval_gap": range_of(lambda totals, state: by_slice(1.0 * state["approved"])[:, counted]),
            "success_chance_gap": range_of(lambda totals, state: by_slice(state["prospects"])[:, counted]),
            "successes": total("successes"),
            "failures": total("failures"),
        } | {f"mean {name}": feature(index) for index, name in enumerate(self.effects)}


class Deployed(Agent):
    """A stored model, deciding by the rule that it was audited with."""

    scores: Any
    rule: AuditSpec

    def policy(self, environment: Population, runs: int, rng: Rng) -> Policy:
        def act(seen: Arrays) -> np.ndarray:
            scores = environment.chances(self.scores, seen)
            selected = np.array([decide(one, None, self.rule)[0] for one in scores]) > rng.random(scores.shape)
            return selected == bool(environment.favoured)

        return act


def deploy(
    dataset: Dataset[FeatureAbout], models: Mapping[str, Model], rule: AuditSpec, settings: DeploySettings, seed: int
) -> Deployment:
    """The outcome model learns from the validation rows, and the population comes from the test rows."""
    result = Deployment(format=SUMMARY_FORMAT, dataset=dataset.about["name"], strengths=[])
    effects = _effects(settings.effects.get(dataset.about["name"], {}), dataset.features)
    if not effects:
        return result
    test = dataset.part("test")
    outcome_model = _fit_outcomes(dataset.part("validation"), settings.outcome_model, seed)
    if rule.top_k is not None:
        share = min(rule.top_k / len(test), 1 - 1e-9)
        rule = rule.model_copy(update={"top_k": None, "approval_rate": share if rule.favoured else 1 - share})
    agents = {name: _deployed(model, rule) for name, model in models.items()}
    slices, names = test.slices()
    for strength in sorted({*settings.strengths, 1.0}):
        population = Population(
            rows=test.features.join(test.sensitive),
            slices=slices,
            slice_names=names,
            weights=_weights(test),
            people=settings.people,
            effects=effects,
            strength=strength,
            outcome_model=outcome_model,
            favoured=rule.favoured,
        )
        experiment = Experiment(population, agents, settings.rounds, seed)
        result["strengths"].append(AtStrength(strength=strength, **compare(experiment, settings.runs)))
    if repairs := [name for name, model in models.items() if model.is_repair]:
        result["repairs"] = repairs
    auc = roc_auc_score(test.outcomes["label"], outcome_model.predict_proba(test.features)[:, 1])
    return {**result, "effects": {name: one.model_dump() for name, one in effects.items()}, "outcome_auc": float(auc)}


def _deployed(model: Model, rule: AuditSpec) -> Deployed:
    """A quota is filled anew in every round. Without one, the model is cut where it was stored to be."""
    if rule.approval_rate is None:
        rule = rule.model_copy(update={"threshold": model.threshold})
    return Deployed(scores=model.scores, rule=rule)


def _weights(part: Dataset[FeatureAbout]) -> np.ndarray:
    return np.ones(len(part)) if part.weight is None else part.weight


def _effects(stated: Mapping[str, Effect], features: pd.DataFrame) -> dict[str, Effect]:
    numeric = {column_key(name): name for name in features.select_dtypes("number")}
    if unknown := [name for name in stated if column_key(name) not in numeric]:
        hint = did_you_mean(unknown[0], numeric.values())
        raise InputError(f"simulate.deploy.effects: {unknown[0]!r} is not a numeric feature of the model. {hint}")
    return {numeric[column_key(name)]: effect for name, effect in stated.items()}


def _fit_outcomes(part: Dataset[FeatureAbout], kind: str, seed: int) -> Any:
    encoder = fit_encoder(part.features)
    learner = (
        LogisticRegression(max_iter=1000) if kind == "linear" else HistGradientBoostingClassifier(random_state=seed)
    )
    weights = _weights(part)
    learner.fit(encoder.transform(part.features), part.outcomes["label"], sample_weight=weights / weights.mean())
    return make_pipeline(encoder, learner)
