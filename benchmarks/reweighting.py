"""Reweighting for one gap, on test rows, and its speed. python -m benchmarks.reweighting [PART ...]"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import DATA, SEEDS, data_folder, mean_and_error, print_table, run, seconds
from evenhand.data.spec import load_spec
from evenhand.mitigate.classification.figures import measure_headline
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.classification.peers import exponentiated_gradient
from evenhand.mitigate.estimators import fit_weighted
from evenhand.mitigate.problem import Candidate, Reward
from evenhand.mitigate.results import Headline
from evenhand.mitigate.reweight.policy_gradient import at_target, at_weight
from evenhand.mitigate.rows import Rows
from evenhand.mitigate.search import Search, search
from evenhand.mitigate.validation import Validation
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.frontier import frontier_weights
from evenhand.tabular.settings import LOGISTIC_REGRESSION, Training
from evenhand.tabular.workflow import Trainer

BOOSTING = "sklearn.ensemble.HistGradientBoostingClassifier"
EIGHT_BOUNDS = (0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1)


def trainer_for(
    name: str, seed: int, model: str = LOGISTIC_REGRESSION, sensitive: list[str] | None = None, **reweigh: Any
) -> Trainer:
    settings = Training.model_validate({"model": {"class": model}, "reweigh": reweigh})
    dataset = prepare(load_spec(LabelledSpec, DATA / name), data_folder(name), settings.split, seed)
    dataset.sensitive = dataset.sensitive[sensitive or list(dataset.sensitive)]
    return Trainer(dataset, settings, seed)


def search_on(trainer: Trainer) -> Search:
    return search(trainer.problem(), trainer.part("validation"))


def frontier(trainer: Trainer, targets: Sequence[float] = ()) -> list[Candidate]:
    """The agent's model at each of the usual weights and at each target."""
    problem = trainer.problem()
    validation = Validation(problem, trainer.part("validation"))
    baseline = validation.measure_baseline()
    proposals = [at_weight(problem, weight) for weight in frontier_weights(trainer.objective)]
    proposals += [at_target(problem, target) for target in targets]
    return [validation.measure("agent", one, baseline) for one in proposals]


def tested(model: Any, test: Rows) -> Headline:
    score = positive_chance(model, test.features)
    return measure_headline(test.entries(score, score >= 0.5))


def _bpsn_rows(name: str, model: str) -> Iterator[list[Any]]:
    results = []
    for seed in SEEDS:
        trainer = trainer_for(name, seed, model)
        found, test = search_on(trainer), trainer.part("test")
        choice, fitter = found.choice, found.problem.fitter
        models = {
            "baseline": found.tried[0].proposal.model,
            "Kamiran-Calders": found.tried[1].proposal.model,
            "the same to the power 1.5": fitter.fit(fitter.actions.weights(1.5 * fitter.actions.kamiran_calders())),
            "Evenhand, defaults": found.chosen.model,
        }
        results += [{"method": method, **tested(one, test)} for method, one in models.items()]
        rewards = [point["reward"] for point in choice.curve if point["phase"] == choice.curve[0]["phase"]]
        print(f"seed {seed}: {choice.outcome}; the reward rose from {rewards[0]:.4f} to {max(rewards):.4f}", flush=True)
    frame = pd.DataFrame(results)
    base = frame.auc[frame.method == "baseline"].to_numpy()
    for method, one in frame.groupby("method", sort=False):
        figures = (one.auc, base - one.auc, one.bpsn_range, one.accuracy, one.equalised_odds)
        yield [method, *(mean_and_error(values, 4 if index < 3 else 3) for index, values in enumerate(figures))]


def bpsn(name: str, model: str) -> None:
    rows = list(_bpsn_rows(name, model))
    print_table(
        [f"{name}, {model.split('.')[-1]}", "AUC", "AUC lost", "BPSN range", "accuracy", "equalised odds"], rows
    )


class _RefitEverything:
    """What the fast path replaces: a real fit on the training rows for every candidate."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def recentre(self, weights: np.ndarray) -> None:
        """Nothing is approximated."""

    def outcomes(self, weights: np.ndarray, reward: Reward) -> np.ndarray:
        classifier, train = self.trainer.classifier, self.trainer.train
        loss = self.trainer.objective.loss
        models = (fit_weighted(classifier, loss, train, one, 0) for one in weights)
        return reward(np.array([loss.scores(model, train.features) for model in models]))


def fast_path() -> None:
    trainer, table = trainer_for("adult", 0), []
    weight = trainer.settings.reweigh.fairness_weight
    for name in ("Newton steps", "refitting every candidate"):
        problem, found = trainer.problem(), []
        if name != "Newton steps":
            vars(problem.fitter)["newton"] = _RefitEverything(trainer)
        took = seconds(lambda: found.append(at_weight(problem, weight).model))  # noqa: B023
        performance, gap = problem.fitter.reward(trainer.objective.scores(found[0], trainer.train)[None])[0]
        table.append([name, f"{took:.1f} s", f"{performance - weight * gap:.4f}"])
    print_table(["Adult, 40 episodes of 24", "time", "the real fit's reward"], table)


def frontier_time() -> None:
    trainer = trainer_for("adult", 0, objective="demographic_parity")
    peer = partial(exponentiated_gradient, trainer.classifier, trainer.train, "demographic_parity")
    ours, theirs = seconds(partial(frontier, trainer)), sum(seconds(partial(peer, bound)) for bound in EIGHT_BOUNDS)
    print_table(
        ["Adult, demographic parity", "Evenhand", "ExponentiatedGradient", "ratio"],
        [["eight points", f"{ours:.1f} s", f"{theirs:.0f} s", f"{ours / theirs:.2f}"]],
    )


if __name__ == "__main__":
    run(
        {
            "adult": partial(bpsn, "adult", LOGISTIC_REGRESSION),
            "boosting": partial(bpsn, "adult", BOOSTING),
            "compas": partial(bpsn, "compas", LOGISTIC_REGRESSION),
            "fast-path": fast_path,
            "frontier-time": frontier_time,
        }
    )
