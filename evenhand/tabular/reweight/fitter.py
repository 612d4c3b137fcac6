"""One classifier on one set of training rows: the agent's runs, and the real fits that follow."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from threadpoolctl import threadpool_limits

from evenhand.core.errors import InputError
from evenhand.core.journal import Journal
from evenhand.data.columns.texts import TEXT
from evenhand.data.features import fit_encoder
from evenhand.data.io.frames import to_pandas
from evenhand.tabular.fitting import fit_weighted
from evenhand.tabular.objectives import Judge, Objective
from evenhand.tabular.reweight.actions import Actions
from evenhand.tabular.reweight.agent import climb
from evenhand.tabular.reweight.newton import NewtonScorer, as_matrix, is_plain_logistic
from evenhand.tabular.reweight.refit import RefitScorer
from evenhand.tabular.rows import Rows
from evenhand.tabular.settings import ReweighSettings

MAX_SLICES = 200
STAND_IN_FEATURES = 100
REFIT_CANDIDATES = 6
OVER_THE_LIMIT = 10.0

Curve = list[dict[str, Any]]


class Trainer:
    def __init__(
        self,
        estimator: Any,
        rows: Rows,
        objective: Objective,
        settings: ReweighSettings,
        seed: int,
        *,
        n_jobs: int | None = None,
        journal: Journal | None = None,
        advance: Callable[[], None] = lambda: None,
    ) -> None:
        if len(rows.slice_names) > MAX_SLICES:
            raise InputError(
                f"the sensitive attributes make {len(rows.slice_names):,} slices; reweighting takes {MAX_SLICES}. "
                "Use fewer attributes, or join values with `merge` or `bins`."
            )
        self.estimator, self.rows, self.objective, self.settings, self.seed = (
            estimator,
            rows,
            objective,
            settings,
            seed,
        )
        self.n_jobs, self.journal, self.advance = n_jobs, journal or Journal(), advance
        self.actions = Actions(rows.cell_totals(), signed=objective.is_about_decisions)
        self.judge = Judge(objective, rows, as_reward=True)
        self.uniform = np.ones(2 * len(rows.slice_names))
        self._matrix = as_matrix(rows.features, len(self.uniform))
        self.is_linear = self._matrix is not None and is_plain_logistic(estimator)

    def fit(self, weights: np.ndarray) -> Any:
        return fit_weighted(self.estimator, self.rows, weights, self.seed)

    def cell_sizes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.rows.cell_sizes()

    def learn(self, fairness_weight: float, target: float = 0.0, *, refine: bool) -> tuple[np.ndarray, Curve]:
        """Cell weights, and the learning curve. Only the part of the gap above `target` costs reward.

        A model that is not linear starts from a linear stand-in's answer, which `refine` improves with real fits.
        """
        action, shape = self.actions.kamiran_calders(), self.actions.noise_shape()
        run = partial(self.run, fairness_weight=fairness_weight, target=target)
        if self.newton is None:
            action, curve = run(self.refit, action, shape, self.settings.episodes, self.settings.candidates)
            return self.actions.weights(action), curve
        # The matrices are too small for threads to pay.
        with threadpool_limits(1):
            action, curve = run(self.newton, action, shape, self.settings.episodes, self.settings.candidates)
        if refine and not self.is_linear and self.settings.refit_episodes:
            # Mostly the same weights are right, but stronger or weaker.
            shape = np.column_stack([0.7 * action, 0.2 * shape])
            action, more = run(self.refit, action, shape, self.settings.refit_episodes, REFIT_CANDIDATES)
            curve += [point | {"episode": point["episode"] + len(curve)} for point in more]
        return self.actions.weights(action), curve

    def run(
        self,
        scorer: NewtonScorer | RefitScorer,
        start: np.ndarray,
        shape: np.ndarray,
        episodes: int,
        candidates: int,
        fairness_weight: float,
        target: float,
    ) -> tuple[np.ndarray, Curve]:
        def outcomes(weights: np.ndarray) -> np.ndarray:
            scorer.recentre(weights[0])
            return self.journal.step(lambda: scorer.outcomes(weights, self.judge))

        floor = self._performance_floor(outcomes(self.uniform[None])[0, 0])

        def environment(actions: np.ndarray) -> np.ndarray:
            performance, gap = outcomes(self.actions.weights(actions)).T
            if not np.isfinite(gap).all():
                raise InputError(f"the objective {self.objective.name} gave a value that is not a finite number.")
            reward = performance - fairness_weight * (gap - target).clip(min=0)
            reward -= OVER_THE_LIMIT * (floor - performance).clip(min=0)
            if len(actions) > 1:
                self.advance()
            return np.column_stack([reward, performance, gap])

        rng = np.random.default_rng(self.seed)
        action, curve = climb(environment, start, shape, rng, episodes=episodes, candidates=candidates)
        phase = "refitted" if scorer is not self.newton else "linear" if self.is_linear else "linear stand-in"
        return action, [
            {"phase": phase, "episode": episode, "reward": reward, "performance": performance, "gap": gap}
            for episode, (reward, performance, gap) in enumerate(curve.tolist())
        ]

    def _performance_floor(self, baseline: float) -> float:
        """With rare positives, giving everyone one answer costs little accuracy, so `max_loss` alone won't do."""
        if self.settings.max_loss is None:
            return 0.0
        classes = self.cell_sizes()[1].reshape(-1, 2).sum(axis=0)
        trivial = classes.max() / classes.sum() if self.objective.is_about_decisions else 0.5
        return baseline - min(self.settings.max_loss, max(baseline - trivial, 0) / 2)

    @cached_property
    def refit(self) -> RefitScorer:
        return RefitScorer(self.estimator, self.rows, self.seed, self.n_jobs, self.objective.own_threshold_at)

    @cached_property
    def newton(self) -> NewtonScorer | None:
        if self._matrix is not None and self.is_linear:
            return NewtonScorer(self._matrix, self.rows, self.estimator.C, self.estimator.fit_intercept)
        matrix = self._stand_in_features() if self._matrix is None else self._matrix
        return None if matrix is None else NewtonScorer(matrix, self.rows)

    def _stand_in_features(self) -> np.ndarray | None:
        """Numbers for a table with words, holes or very many columns. None for input such as raw text."""
        features = self.rows.features
        if len(np.shape(features)) != 2:
            return None
        if not sparse.issparse(features):
            frame = pd.DataFrame(to_pandas(features)).infer_objects().rename(columns=str)
            words = frame.select_dtypes(exclude="number").columns
            frame = frame.astype(dict.fromkeys(words, TEXT)).replace([np.inf, -np.inf], np.nan)
            features = fit_encoder(frame).transform(frame)
        else:
            features = sparse.csr_array(features, dtype=float, copy=True)
            features.data = np.nan_to_num(features.data, posinf=0, neginf=0)
        if features.shape[1] > STAND_IN_FEATURES:
            features = TruncatedSVD(min(STAND_IN_FEATURES, len(self.rows)), random_state=self.seed).fit_transform(
                features
            )
        return features.toarray() if sparse.issparse(features) else features
