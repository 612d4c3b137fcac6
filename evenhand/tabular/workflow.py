"""From a data set to stored models. The commands and the stages share these functions."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import joblib

from evenhand.core import storage
from evenhand.core.journal import Journal
from evenhand.core.progress import progress, show_notes
from evenhand.data.io.export import write_csv
from evenhand.messages import training as notices
from evenhand.tabular import explain
from evenhand.tabular.classifiers import blaming_the_model
from evenhand.tabular.mitigation import Proposal
from evenhand.tabular.outputs import SEARCH_FILE, WEIGHTS_FILE, audit_settings
from evenhand.tabular.passing.harm import Guard
from evenhand.tabular.passing.wording import too_few_rows_sentence
from evenhand.tabular.problem import Problem
from evenhand.tabular.results import SEARCH_FORMAT, Aim, SearchRecord
from evenhand.tabular.reweight.policy_gradient import most_episodes
from evenhand.tabular.search import Search, search


def train_baseline(problem: Problem, folder: Path) -> Proposal:
    with blaming_the_model(problem.settings.model):
        model = problem.fit_baseline()
        rule = problem.objective.rule_for(model, problem.train)
    return problem.store(Proposal(model, rule), folder)


def train_reweighted(problem: Problem, folder: Path, checkpoint: Path) -> tuple[Proposal, SearchRecord]:
    """Search, and store the chosen model with the record. After an interruption, the same call resumes."""
    settings = problem.settings
    show_notes([notices.setting_without_effect(key) for key in settings.reweigh.without_effect])
    validation = problem.part("validation")
    files = problem.dataset.about["files"]
    inputs = (problem.train, validation, files, settings.model_dump_json(), problem.seed, storage.versions())
    journal = Journal(checkpoint, joblib.hash(inputs))
    with blaming_the_model(settings.model):
        task = problem.task()
        if too_few := task.too_few_rows:
            show_notes([notices.before_the_search(too_few_rows_sentence(too_few, problem.test_rows))])
        with progress("reweighting, episodes", most_episodes(task)) as advance:
            found = search(replace(task, journal=journal, advance=advance), validation)
        baseline = problem.as_served(found.tried[0].proposal)
    show_notes([notices.after_the_search(found.choice.message)])

    served = problem.store(found.chosen, folder)
    record = _write_record(found, problem, baseline, served, folder)
    journal.discard()
    return served, record


def _write_record(found: Search, problem: Problem, baseline: Proposal, served: Proposal, folder: Path) -> SearchRecord:
    fitter, train = found.task.fitter, problem.dataset.part("train")
    before, after = problem.decided(baseline), problem.decided(served)
    weights = explain.weight_table(fitter.rows, fitter.cells, found.weights)
    record = SearchRecord(
        format=SEARCH_FORMAT,
        outcome=found.choice.outcome,
        message=found.choice.message,
        settings=cast(Aim, found.task.settings.model_dump()),
        performance=fitter.objective.performance_name,
        weights=weights.to_dict("records"),
        training_rows=int(fitter.cells.rows.sum()),
        effective_sample_size=explain.effective_sample_size(fitter.cells, found.weights),
        proxies=explain.proxies(train.features, train.sensitive).to_dict("records"),
        alternatives=found.records(),
        curve=list(found.choice.curve),
        delivered=found.delivered,
        obstacle=found.choice.obstacle,
        effects={"before": problem.effects(baseline), "after": problem.effects(served)},
        flips=problem.flips(before, after),
        harm=Guard(before, audit_settings(problem.dataset, problem.settings)).harm(after),
    )
    write_csv(folder / WEIGHTS_FILE, weights)
    storage.write_json(folder / SEARCH_FILE, record)
    return record
