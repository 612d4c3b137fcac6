"""The trade-off between performance and the gap, traced by running the mitigators at several fairness weights."""

from pathlib import Path
from typing import NamedTuple

from evenhand.core import storage
from evenhand.core.console import progress, show_notes
from evenhand.core.parallel import spread
from evenhand.messages import models as notices
from evenhand.mitigate.classification.loss import is_plain_logistic
from evenhand.mitigate.problem import Candidate, Objective, Problem
from evenhand.mitigate.results import SEARCH_FORMAT, Frontier, Tried
from evenhand.mitigate.reweight import policy_gradient
from evenhand.mitigate.reweight.fitter import Fitter, Unweighted
from evenhand.mitigate.search import MITIGATORS, try_mitigators
from evenhand.mitigate.validation import Validation
from evenhand.tabular.dataset import LabelledData
from evenhand.tabular.models import blaming_the_model
from evenhand.tabular.settings import TabularParams
from evenhand.tabular.workflow import AnyTrainer, RegressorTrainer, Trainer, make_trainer

FRONTIER_WEIGHTS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.5, 1.0, 2.0)
LIGHT_ROWS = 100_000


class _Shared(NamedTuple):
    """What is the same at every point. The unweighted model's reward is by seed."""

    trainer: AnyTrainer
    baseline: Candidate
    unweighted: dict[int, Unweighted]


def frontier_weights(objective: Objective) -> list[float]:
    return [round(objective.weight_scale * weight, 6) for weight in FRONTIER_WEIGHTS]


def trace_frontier(dataset: LabelledData, params: TabularParams, seed: int, path: Path) -> None:
    trainer = make_trainer(dataset, params, seed)
    if not trainer.can_be_retrained or (isinstance(trainer, RegressorTrainer) and not trainer.has_an_aim):
        # The search's own repairs are all that there is to draw.
        storage.write_json(path, Frontier(format=SEARCH_FORMAT, alternatives=[]))
        return
    weights = params.frontier.fairness_weights
    if weights is None:
        weights = frontier_weights(trainer.objective)
    seeds = range(seed, seed + params.frontier.seeds)
    points = [(weight, own_seed) for weight in weights for own_seed in seeds]
    light = is_plain_logistic(trainer.classifier) and len(points) * len(trainer.train) < LIGHT_ROWS

    with progress("frontier, points", len(points)) as advance, blaming_the_model(params.model):
        problem = trainer.problem()
        validation = Validation(problem, trainer.part("validation"))
        baseline = validation.measure_baseline()
        yardsticks = try_mitigators([one for one in MITIGATORS if one.is_yardstick], problem, validation, baseline)
        records = [validation.record(one) for one in (baseline, *yardsticks)]

        unweighted = {}
        if problem.requirements is None:
            unweighted = dict(zip(seeds, spread(_unweighted, trainer, seeds, light=light), strict=True))
        for found in spread(_point, _Shared(trainer, baseline, unweighted), points, light=light):
            records += found
            advance()
    if params.frontier.peers and isinstance(trainer, Trainer):
        from evenhand.mitigate.classification.peers import peer_records

        show_notes([notices.fitting_peers()])
        records += peer_records(problem.fitter, trainer.objective, validation, baseline)
    storage.write_json(path, Frontier(format=SEARCH_FORMAT, alternatives=records))


def _unweighted(trainer: AnyTrainer, seed: int) -> Unweighted:
    return Fitter(trainer.classifier, trainer.train, trainer.objective, seed).find_unweighted()


def _point(shared: _Shared, point: tuple[float, int]) -> list[Tried]:
    """Each point starts afresh, so that it does not depend on which others its worker ran before."""
    trainer = shared.trainer
    weight, seed = point
    fitter = Fitter(trainer.classifier, trainer.train, trainer.objective, seed, unweighted=shared.unweighted.get(seed))
    at_this_weight = {"fairness_weight": weight, "tolerance": None, "refit_episodes": 0}
    settings = trainer.settings.reweigh.model_copy(update=at_this_weight)
    problem = Problem(
        fitter, settings, requirements=trainer.requirements, reported=trainer.rules, allow_harm=settings.allow_harm
    )
    validation = Validation(problem, trainer.part("validation"))

    if problem.requirements is None:
        contenders = [one for one in MITIGATORS if not one.is_yardstick]
        tried = try_mitigators(contenders, problem, validation, shared.baseline)
    else:
        # The mitigators would go straight for a pass, whatever the weight.
        tried = [
            validation.measure(
                policy_gradient.POLICY_GRADIENT.method, policy_gradient.at_weight(problem, weight), shared.baseline
            )
        ]
    records = [validation.record(one) for one in tried]
    if seed != trainer.seed:
        for record in records:
            record["setting"] = f"seed {seed}"
    return records
