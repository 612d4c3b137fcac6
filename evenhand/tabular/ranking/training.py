"""From a data set of lists to stored models that score them: the baseline, and the one with the agent's weights."""

from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core import storage
from evenhand.core.console import progress, show_notes
from evenhand.core.journal import Journal
from evenhand.data.table import Table
from evenhand.fairness.forecast import foreseeable
from evenhand.fairness.inputs.reading import read_predictions
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import models as notices
from evenhand.messages.lists import agent_found_nothing
from evenhand.mitigate.classification.loss import LogLoss
from evenhand.mitigate.problem import Loss, Proposal
from evenhand.mitigate.ranking.lists import Lists, shortlist_of
from evenhand.mitigate.ranking.objective import GradedLoss, ListObjective, memberships, problem_of
from evenhand.mitigate.ranking.solver import STEERABLE
from evenhand.mitigate.reweight.fitter import Fitter
from evenhand.mitigate.reweight.policy_gradient import POLICY_GRADIENT, most_episodes
from evenhand.mitigate.search import search
from evenhand.tabular.dataset import has_numeric_label
from evenhand.tabular.models import blaming_the_model
from evenhand.tabular.outputs import read_scores, write_scores
from evenhand.tabular.ranking.dataset import (
    SCORE_COLUMN,
    ListsData,
    for_a_model,
    is_scored_elsewhere,
    request_of,
    spec_of,
)
from evenhand.tabular.ranking.results import AGENT_FORMAT, Agent
from evenhand.tabular.ranking.settings import RankingParams
from evenhand.tabular.settings import Training
from evenhand.tabular.workflow import AnyTrainer, make_trainer, train_baseline

AGENT_FILE, SETTINGS_FILE = "agent.json", "settings.json"


def train(dataset: ListsData, params: RankingParams, seed: int, folder: Path, checkpoint: Path) -> None:
    """Each model gets a folder of its own. Beside them lie their scores for every row, as if it were new to them."""
    storage.write_json(folder / SETTINGS_FILE, params.for_the_fix())
    spec, table = spec_of(dataset), dataset.table()
    if is_scored_elsewhere(spec, params):
        return
    audit = request_of(table, spec, params, seed).spec
    trainer = make_trainer(for_a_model(dataset, table, params, seed), Training(model=params.model), seed)
    train_baseline(trainer, folder / "baseline")
    scores = pd.DataFrame({"baseline": read_scores(folder / "baseline")["score"]})
    if trainer.can_be_retrained:
        loss = GradedLoss.of(trainer.train.outcome) if has_numeric_label(trainer.dataset) else LogLoss()
        with blaming_the_model(params.model):
            own = Fitter(trainer.classifier, trainer.train, trainer.objective, seed, n_jobs=-1).unweighted_scores
            scores.loc[dataset.mask("train"), "baseline"] = trainer.objective.loss.mean(own)
            if any(parse_rule(one.rule).metrics[0] in STEERABLE for one in foreseeable(audit).require):
                lists = _lists(table, audit, scores["baseline"].to_numpy(), seed)
                scores = scores.assign(**_reweigh(trainer, lists, loss, audit, params, folder, checkpoint))
    write_scores(folder, scores, None)


def _lists(table: Table, spec: AuditSpec, score: np.ndarray, seed: int) -> Lists:
    """The agent needs no names: any lots will do, and it is told no group."""
    people, _ = read_predictions(replace(table, cells=table.cells.assign(**{SCORE_COLUMN: score}), notes=[]), spec)
    lot = np.random.default_rng(seed).random(len(table))
    return Lists(people, score, lot, shortlist_of(spec), sparse.csr_array((len(table), 0)))


def _reweigh(
    trainer: AnyTrainer,
    lists: Lists,
    loss: Loss,
    audit: AuditSpec,
    params: RankingParams,
    folder: Path,
    checkpoint: Path,
) -> dict[str, np.ndarray]:
    """The scores of the agent's model, if it found one. After an interruption, the same call resumes."""
    dataset, seed = trainer.dataset, trainer.seed
    membership, names = memberships(lists)
    known, held_out = (np.flatnonzero(dataset.mask(split)) for split in ("train", "validation"))
    rows = replace(trainer.rows, membership=membership, slice_names=names)
    train_rows, validation = replace(rows.take(known), features=trainer.train.features), rows.take(held_out)
    objective = ListObjective(loss, lists.take(known), lists.take(held_out))
    fitter = Fitter(trainer.classifier, train_rows, objective, seed, n_jobs=-1)
    problem = problem_of(fitter, params.reweigh, audit, trainer.test_rows)
    inputs = (train_rows, validation, params.model_dump_json(), seed, storage.versions(), trainer.classifier)
    journal = Journal(checkpoint, joblib.hash(inputs))
    with progress("reweighting, episodes", most_episodes(problem)) as advance:
        found = search(replace(problem, journal=journal, advance=advance), validation, [POLICY_GRADIENT])
    is_short = found.choice.outcome == "closest" and params.reweigh.repair
    show_notes([agent_found_nothing() if is_short else notices.after_the_search(found.choice.message)])
    journal.discard()

    # It is shown even where the baseline is kept.
    shown = found.choice.chosen if found.delivered != "baseline" else found.tried[-1]
    if (weights := shown.proposal.weights) is None or shown is found.tried[0]:
        return {}
    agent = Agent(
        format=AGENT_FORMAT,
        should_pass=found.choice.outcome == "reweighted",
        message=found.choice.message,
        weights=fitter.weight_table(weights).to_dict("records"),
        curve=list(shown.proposal.curve),
    )
    storage.write_json(folder / AGENT_FILE, agent)
    trainer.store(Proposal(shown.proposal.model, shown.proposal.rule), folder / "reweighted")
    return {"reweighted": read_scores(folder / "reweighted")["score"].to_numpy()}
