"""From a data set to stored models. The commands and the stages share these functions."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.core.journal import Journal
from evenhand.core.model_store import save_model
from evenhand.core.parallel import spread
from evenhand.core.progress import progress, show_notes
from evenhand.data.features import fit_encoder
from evenhand.data.io.export import write_csv
from evenhand.fairness.decisions import DecisionRule, quota_of
from evenhand.tabular import explain
from evenhand.tabular.alternatives import Alternative, Bench
from evenhand.tabular.classifiers import blaming_the_model, make_classifier, make_objective
from evenhand.tabular.dataset import LabelledData
from evenhand.tabular.fitting import at_own_threshold, fit_weighted, own_threshold, positive_chance
from evenhand.tabular.objectives import Objective
from evenhand.tabular.outputs import SCORES_FILE, SEARCH_FILE, WEIGHTS_FILE, audit_settings
from evenhand.tabular.results import SEARCH_FORMAT
from evenhand.tabular.reweight.fitter import Trainer
from evenhand.tabular.reweight.newton import is_plain_logistic
from evenhand.tabular.rows import Rows
from evenhand.tabular.search import Choice, frontier_weights, most_episodes, search
from evenhand.tabular.settings import TabularParams, Training

LIGHT_ROWS = 100_000


class Problem:
    """A data set encoded for one classifier. The encoder sees the training rows only."""

    def __init__(self, dataset: LabelledData, settings: Training, seed: int) -> None:
        self.dataset, self.settings, self.seed = dataset, settings, seed
        self.classifier = make_classifier(settings.model, seed)
        self.encoder = fit_encoder(dataset.features[dataset.mask("train")])
        slices, names = dataset.slices()
        weight = dataset.outcomes.get("weight", pd.Series(np.ones(len(dataset)))).to_numpy()
        features, label = self.encoder.transform(dataset.features), dataset.outcomes["label"].to_numpy()
        self.rows = Rows(features, label, slices, weight / weight.mean(), dataset.units, names)
        self.train = self.part("train")

    def part(self, split: str) -> Rows:
        return self.rows.take(np.flatnonzero(self.dataset.mask(split)))

    def objective(self) -> Objective:
        """The search decides as the audit and `predict` will."""
        return self._objective

    @cached_property
    def _objective(self) -> Objective:
        audit, objective = audit_settings(self.dataset, self.settings), make_objective(self.settings.reweigh)
        if quota := quota_of(audit, int(self.dataset.mask("test").sum())):
            return replace(objective, quota=quota)
        if audit.threshold is None:
            with blaming_the_model(self.settings.model):
                return at_own_threshold(objective, self.classifier, self.train, self.seed)
        if not 0 < audit.threshold < 1:
            raise InputError(f"decision.threshold is {audit.threshold:g}, but the model's scores lie between 0 and 1.")
        return replace(objective, threshold=audit.threshold)

    def baseline(self) -> Any:
        return fit_weighted(self.classifier, self.train, np.ones(2 * len(self.rows.slice_names)), self.seed)

    def rule(self, model: Any) -> DecisionRule:
        """The rule that is audited and served. A quota is filled among the test rows, by their scores alone."""
        objective = self.objective()
        if objective.quota is not None:
            test = self.part("test")
            return objective.quota.fit(positive_chance(model, test.features), test.weight, test.features, self.seed)
        own = own_threshold(model, self.train) if objective.is_models_threshold else None
        return DecisionRule(own or objective.threshold)

    def bench(self, advance: Callable[[], None], journal: Journal | None = None) -> Bench:
        options: dict[str, Any] = {"n_jobs": -1, "journal": journal, "advance": advance}
        trainer = Trainer(self.classifier, self.train, self.objective(), self.settings.reweigh, self.seed, **options)
        return Bench(trainer, self.part("validation"))

    def store(self, model: Any, folder: Path) -> None:
        """The pipeline, and its score and decision for every row, so that evaluation needs no model."""
        with blaming_the_model(self.settings.model):
            rule, score = self.rule(model), positive_chance(model, self.rows.features)
        about = {
            **self.dataset.training_rows(),
            "sensitive": list(self.dataset.sensitive),
            "data": self.dataset.about["files"],
            "model": self.settings.model.model_dump(),
            "seed": self.seed,
            "favourable": audit_settings(self.dataset, self.settings).favourable,
            "threshold": rule.threshold,
            "tie_share": rule.tie_share,
            "encoded_means": self.train.features.mean(axis=0).round(9).tolist(),
        }
        save_model(folder, Pipeline([("encode", self.encoder), ("classify", model)]), about)
        scores = pd.DataFrame({"score": score, "decision": rule.decide(score, self.rows.features)})
        storage.write_bytes(folder / SCORES_FILE, scores.to_parquet(index=False))


def train_baseline(problem: Problem, folder: Path) -> Any:
    with blaming_the_model(problem.settings.model):
        model = problem.baseline()
    problem.store(model, folder)
    return model


def train_reweighted(problem: Problem, folder: Path, checkpoint: Path) -> Choice:
    """After an interruption, the same call resumes from `checkpoint`."""
    dataset, settings = problem.dataset, problem.settings
    inputs = (
        problem.train,
        problem.part("validation"),
        dataset.about["files"],
        settings.model_dump_json(),
        problem.seed,
        storage.versions(),
    )
    journal = Journal(checkpoint, joblib.hash(inputs))
    episodes = most_episodes(settings.reweigh, is_plain_logistic(problem.classifier))
    with progress("reweighting, episodes", episodes) as advance, blaming_the_model(settings.model):
        bench = problem.bench(advance, journal)
        choice = search(bench)
    show_notes([f"on the validation rows: {choice.message}"])
    problem.store(choice.chosen.model, folder)
    counts, *sums = bench.trainer.cell_sizes()
    weights, train = explain.weight_table(problem.train, choice.chosen.weights, counts), dataset.part("train")
    write_csv(folder / WEIGHTS_FILE, weights)
    record = {
        "format": SEARCH_FORMAT,
        "outcome": choice.outcome,
        "message": choice.message,
        "settings": settings.reweigh.model_dump(),
        "performance": bench.objective.performance_name,
        "weights": weights.to_dict("records"),
        "training_rows": int(counts.sum()),
        "effective_sample_size": explain.effective_sample_size(choice.chosen.weights, *sums),
        "proxies": explain.proxies(train.features, train.sensitive).to_dict("records"),
        "alternatives": [bench.record(one) | {"chosen": one is choice.chosen} for one in bench.tried],
        "curve": choice.curve,
    }
    storage.write_json(folder / SEARCH_FILE, record)
    journal.discard()
    return choice


def _frontier_point(shared: tuple[Problem, Alternative], task: tuple[float, int]) -> dict[str, Any]:
    """Each point starts afresh, so that it does not depend on which others its worker ran before."""
    (problem, baseline), (weight, repeat) = shared, task
    trainer = Trainer(
        problem.classifier, problem.train, problem.objective(), problem.settings.reweigh, problem.seed + repeat
    )
    bench = Bench(trainer, problem.part("validation"), baseline)
    return bench.record(bench.try_weight(weight)) | ({"setting": f"seed {trainer.seed}"} if repeat else {})


def trace_frontier(dataset: LabelledData, params: TabularParams, seed: int, path: Path) -> None:
    problem = Problem(dataset, params, seed)
    weights = params.frontier.fairness_weights
    weights = frontier_weights(problem.objective()) if weights is None else weights
    tasks = [(weight, repeat) for weight in weights for repeat in range(params.frontier.seeds)]
    light = is_plain_logistic(problem.classifier) and len(tasks) * len(problem.train) < LIGHT_ROWS
    with progress("frontier, points", len(tasks)) as advance, blaming_the_model(params.model):
        bench = problem.bench(advance)
        records = [bench.record(one) for one in bench.tried]
        for record in spread(_frontier_point, (problem, bench.baseline), tasks, light=light):
            records.append(record)
            advance()
    if params.frontier.peers:
        from evenhand.tabular.peers import peer_records

        show_notes(["fitting fairlearn's mitigators, which can take minutes."])
        records += peer_records(bench)
    storage.write_json(path, {"format": SEARCH_FORMAT, "alternatives": records})
