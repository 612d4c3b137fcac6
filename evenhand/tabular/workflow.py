"""From a data set to stored models. The commands and the stages share these functions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, cast

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from evenhand.core import storage
from evenhand.core.console import progress, show_notes
from evenhand.core.errors import InputError, listing
from evenhand.core.journal import Journal
from evenhand.core.model_store import save_model
from evenhand.data.io.export import write_csv
from evenhand.data.table import column_key
from evenhand.fairness.analyses.estimated.correction import without_true_values
from evenhand.fairness.decisions import quota_of
from evenhand.fairness.forecast import foreseeable, unforeseen
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.sources.held_out import Population
from evenhand.messages import models as notices
from evenhand.messages.amounts import no_rule_to_aim_at
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.encoding import as_lots
from evenhand.mitigate.estimators import fit_unweighted
from evenhand.mitigate.problem import Mitigator, Objective, Problem, Proposal
from evenhand.mitigate.regression import objective as regression
from evenhand.mitigate.regression.objective import RegressionObjective, SquaredLoss
from evenhand.mitigate.regression.shift import RepairedAmounts
from evenhand.mitigate.requirements import Requirements, too_few_rows_sentence
from evenhand.mitigate.results import SEARCH_FORMAT, Aim, Effects, SearchRecord
from evenhand.mitigate.reweight.fitter import Fitter
from evenhand.mitigate.reweight.policy_gradient import most_episodes
from evenhand.mitigate.reweight.weights import effective_sample_size, proxies
from evenhand.mitigate.rows import Rows, hard_membership
from evenhand.mitigate.search import MITIGATORS, Search, search
from evenhand.mitigate.settings import REQUIREMENTS
from evenhand.mitigate.slices import attribute_slices, with_estimated_groups
from evenhand.tabular.dataset import LabelledData, has_numeric_label
from evenhand.tabular.encoded import encode
from evenhand.tabular.models import blaming_the_model, make_objective
from evenhand.tabular.outputs import SEARCH_FILE, WEIGHTS_FILE, audit_settings, with_changes, write_scores
from evenhand.tabular.serving import own_threshold_of, repair_in
from evenhand.tabular.settings import LINEAR_REGRESSION, Training


def train_baseline(trainer: "AnyTrainer", folder: Path) -> Proposal:
    show_notes(trainer.encoded.notes)
    with blaming_the_model(trainer.settings.model):
        model = trainer.fit_baseline()
        rule = trainer.objective.rule_for(model, trainer.train)
    return trainer.store(Proposal(model, rule), folder)


def train_reweighted(
    trainer: "AnyTrainer", folder: Path, checkpoint: Path, *, opens_test_rows: bool = True
) -> tuple[Proposal, SearchRecord]:
    """Search, and store the chosen model with the record. After an interruption, the same call resumes.

    Only if it `opens_test_rows` does the record say how their groups fared.
    """
    settings = trainer.settings
    if not trainer.can_be_retrained and trainer.objective.name != REQUIREMENTS:
        raise InputError(
            "a fitted model or a score can't be reweighted, and a repair needs a rule to meet. Put one, such as "
            "impact_ratio>=0.8, under audit.require, and set reweigh.objective to `requirements`."
        )
    show_notes([notices.setting_without_effect(key) for key in settings.reweigh.without_effect])
    validation = trainer.part("validation")
    files = trainer.dataset.about["files"]
    inputs = (trainer.train, validation, files, settings.model_dump_json(), trainer.seed, storage.versions())
    journal = Journal(checkpoint, joblib.hash((*inputs, trainer.classifier)))
    with blaming_the_model(settings.model):
        problem = trainer.problem()
        show_notes(unforeseen(trainer.audit) if problem.requirements else [])
        if too_few := problem.too_few_rows:
            show_notes([notices.before_the_search(too_few_rows_sentence(too_few, trainer.test_rows))])
        if trainer.can_be_retrained:
            with progress("reweighting, episodes", most_episodes(problem)) as advance:
                found = search(replace(problem, journal=journal, advance=advance), validation, trainer.mitigators)
        else:
            found = search(problem, validation, trainer.mitigators[-1:])
        baseline = trainer.as_served(found.tried[0].proposal)
    show_notes([notices.after_the_search(found.choice.message)])

    served = trainer.store(found.chosen, folder)
    record = _record(found, trainer)
    if isinstance(trainer, Trainer):
        record["effects"] = {"before": trainer.effects(baseline), "after": trainer.effects(served)}
    if opens_test_rows:
        before, after = trainer.decided(baseline), trainer.decided(served)
        record = with_changes(record, before, after, trainer.dataset.part("test"), trainer.audit)
    write_csv(folder / WEIGHTS_FILE, pd.DataFrame(record["weights"]))
    storage.write_json(folder / SEARCH_FILE, record)
    journal.discard()
    return served, record


def _record(found: Search, trainer: "AnyTrainer") -> SearchRecord:
    fitter, train = found.problem.fitter, trainer.dataset.part("train")
    return SearchRecord(
        format=SEARCH_FORMAT,
        outcome=found.choice.outcome,
        message=found.choice.message,
        settings=cast(Aim, found.problem.settings.model_dump()),
        performance=trainer.objective.performance_name,
        weights=fitter.weight_table(found.weights).to_dict("records"),
        training_rows=int(fitter.sizes.rows.sum()),
        effective_sample_size=effective_sample_size(fitter.sizes, found.weights),
        proxies=proxies(train.features.filter(list(trainer.encoded.columns)), train.sensitive).to_dict("records"),
        alternatives=found.records(),
        curve=list(found.choice.curve),
        delivered=found.delivered,
        obstacle=found.choice.obstacle,
        flips=None,
        harm=None,
    )


class AnyTrainer(ABC):
    """A data set encoded for one model, which it fits and stores. The last of its `mitigators` retrains nothing."""

    mitigators: ClassVar[Sequence[Mitigator]] = MITIGATORS

    def __init__(self, dataset: LabelledData, settings: Training, seed: int) -> None:
        self.dataset = dataset
        self.settings = settings
        self.seed = seed
        self.audit = audit_settings(dataset, settings)
        self.encoded = encoded = encode(dataset, settings.model, seed)
        self.classifier, self.encoder = encoded.estimator, encoded.encoder
        self.can_be_retrained = encoded.can_be_retrained
        membership, names = self._slices()
        weight = np.ones(len(dataset)) if dataset.weight is None else dataset.weight
        self.rows = Rows(
            features=encoded.features,
            outcome=dataset.outcomes["label"].to_numpy(),
            membership=membership,
            weight=weight / weight.mean(),
            unit=dataset.units,
            slice_names=names,
        )
        self.train = replace(self.part("train"), features=encoded.training)

    def _slices(self) -> tuple[sparse.csr_array, list[str]]:
        """Estimated groups are aimed at only through rules. One gap over the shares of rows would be understated."""
        if not self.audit.estimated or self.settings.reweigh.objective != REQUIREMENTS:
            slices, names = self.dataset.slices()
            return hard_membership(slices, len(names)), names
        columns = set(map(column_key, self.audit.probability_columns))
        if seen := [name for name in self.encoded.columns if column_key(name) in columns]:
            raise InputError(
                f"the model would decide by {listing(seen)}, which are people's probabilities of a group. List them "
                "under `drop` in the data set, and not under `features` or `keep`."
            )
        people = without_true_values(self._population.people)
        return with_estimated_groups(*attribute_slices(people), people)

    def part(self, split: str) -> Rows:
        return self.rows.take(np.flatnonzero(self.dataset.mask(split)))

    @cached_property
    @abstractmethod
    def objective(self) -> Objective: ...

    def fitter(self) -> Fitter:
        return Fitter(self.classifier, self.train, self.objective, self.seed, n_jobs=-1 if self.can_be_retrained else 1)

    @property
    def test_rows(self) -> int:
        return int(self.dataset.mask("test").sum())

    @property
    def requirements(self) -> Requirements | None:
        """Where they are the objective."""
        return self.rules if self.objective.name == REQUIREMENTS else None

    @cached_property
    def rules(self) -> Requirements | None:
        """The audit's, if it has any that can be foreseen."""
        if self.objective.name != REQUIREMENTS and not foreseeable(self.audit).require:
            return None
        return Requirements(self.audit, self.test_rows, self._people("train"), self._people("validation"))

    @cached_property
    def _population(self) -> Population:
        """Without its table, which would go to every worker."""
        return replace(Population.of(self.dataset, self.audit.changed(search=[])), table=None)

    def _people(self, split: str) -> Predictions:
        return self._population.part(self.dataset.mask(split))

    def problem(self) -> Problem:
        return Problem(
            self.fitter(),
            self.settings.reweigh,
            requirements=self.requirements,
            reported=self.rules,
            favourable=self.audit.favoured,
            allow_harm=self.settings.reweigh.allow_harm,
            guess_from=self.encoded.guess_from,
        )

    def fit_baseline(self) -> Any:
        return fit_unweighted(self.classifier, self.objective.loss, self.train, self.seed)

    def as_served(self, proposal: Proposal) -> Proposal:
        return proposal

    @abstractmethod
    def decided(self, served: Proposal) -> Predictions:
        """The test rows, with what a model gives them."""

    @abstractmethod
    def store(self, proposal: Proposal, folder: Path) -> Proposal:
        """Write the pipeline, and what it gives every row, so that evaluation needs no model."""

    def _about(self) -> dict[str, object]:
        """What every model.json says of its making."""
        return {
            "sensitive": list(self.dataset.sensitive),
            "data": self.dataset.about["files"],
            "model": self.settings.model.model_dump(),
            "seed": self.seed,
            "copies": self.dataset.copies,
            "like_weights": self.dataset.about.get("like_weights", []),
            "favourable": self.audit.favourable,
        }


class Trainer(AnyTrainer):
    """For a classifier."""

    @cached_property
    def objective(self) -> ClassifierObjective:
        """The search decides as the audit and `predict` will."""
        audit = self.audit
        objective = make_objective(self.settings.reweigh, self.settings.decision.costs)
        if quota := quota_of(audit, self.test_rows):
            return replace(objective, quota=quota)
        if (threshold := self.encoded.threshold(audit, self.settings.decision)) is None:
            with blaming_the_model(self.settings.model):
                return objective.at_own_threshold(self.classifier, self.train, self.seed)
        return replace(objective, threshold=threshold)

    def effects(self, served: Proposal) -> Effects:
        return self.objective.effects_of(served, self.part("test"), self.audit.favoured)

    def decided(self, served: Proposal) -> Predictions:
        test = self.part("test")
        decision = self.objective.decisions_of(served, test)
        return self._people("test").with_outcomes({"label": test.outcome, "decision": decision})

    def as_served(self, proposal: Proposal) -> Proposal:
        return self.objective.with_quota_filled(proposal, self.part("test"), self.seed)

    def store(self, proposal: Proposal, folder: Path) -> Proposal:
        with blaming_the_model(self.settings.model):
            served = self.as_served(proposal)
            score = positive_chance(served.model, self.rows.features)
        last_step, about = self.encoded.stored(served.model)
        about |= {**self._about(), "threshold": served.rule.threshold, "tie_share": served.rule.tie_share}
        if self.objective.quota and repair_in(served.model):
            test = self.part("test")
            own = positive_chance(served.model.estimator, test.features)
            about["own_threshold"] = own_threshold_of(self.objective.quota, own, test.weight)
        save_model(folder, Pipeline([("encode", self.encoder), ("classify", last_step)]), about)
        scores = pd.DataFrame({"score": score, "decision": served.rule.decide(score, as_lots(self.rows.features))})
        write_scores(folder, scores, self.encoded.are_blank())
        return served


class RegressorTrainer(AnyTrainer):
    """For a model of a number."""

    mitigators = regression.MITIGATORS

    def __init__(self, dataset: LabelledData, settings: Training, seed: int) -> None:
        if "class_path" not in settings.model.model_fields_set and not settings.model.score:
            linear = settings.model.model_copy(update={"class_path": LINEAR_REGRESSION})
            settings = settings.model_copy(update={"model": linear})
        super().__init__(dataset, settings, seed)
        if not self.can_be_retrained:
            self.classifier = FrozenEstimator(self.classifier)

    @cached_property
    def objective(self) -> RegressionObjective:
        return RegressionObjective(SquaredLoss.of(self.train.outcome))

    @property
    def has_an_aim(self) -> bool:
        """Whether some rule is one that another model could meet."""
        rules = (parse_rule(one.rule) for one in foreseeable(self.audit).require)
        is_negative = self.train.outcome.mean() <= 0
        metrics = {one.metrics[0] for one in rules if not (one.is_ratio and is_negative and "prediction" in one.name)}
        return self.settings.reweigh.objective == REQUIREMENTS and not metrics.isdisjoint(self.objective.steerable)

    def _people(self, split: str) -> Predictions:
        return replace(super()._people(split), task="regression")

    def decided(self, served: Proposal) -> Predictions:
        test = self.part("test")
        amounts = self.objective.scores(served.model, test)
        return self._people("test").with_outcomes({"label": test.outcome, "score": amounts})

    def store(self, proposal: Proposal, folder: Path) -> Proposal:
        with blaming_the_model(self.settings.model):
            amounts = self.objective.scores(proposal.model, self.rows)
        if not np.isfinite(amounts).all():
            raise InputError(f"{self.settings.model.class_path} predicts values that are not finite numbers.")
        last_step, about = self.encoded.stored(_thawed(proposal.model))
        about |= {"task": "regression", **self._about()}
        save_model(folder, Pipeline([("encode", self.encoder), ("regress", last_step)]), about)
        write_scores(folder, pd.DataFrame({"score": amounts}), self.encoded.are_blank())
        return replace(proposal, model=last_step)


def _thawed(model: Any) -> Any:
    if isinstance(model, RepairedAmounts) and model.estimator is not None:
        return RepairedAmounts(_thawed(model.estimator), model.shift)
    return model.estimator if isinstance(model, FrozenEstimator) else model


def make_trainer(dataset: LabelledData, settings: Training, seed: int) -> AnyTrainer:
    return (RegressorTrainer if has_numeric_label(dataset) else Trainer)(dataset, settings, seed)


def train_fairer(trainer: AnyTrainer, folder: Path, checkpoint: Path) -> None:
    """For a pipeline, which needs a model even where there is nothing to search for. The test rows stay shut."""
    if isinstance(trainer, RegressorTrainer) and not trainer.has_an_aim:
        show_notes([no_rule_to_aim_at()])
        train_baseline(trainer, folder)
    else:
        train_reweighted(trainer, folder, checkpoint, opens_test_rows=False)
