"""A model that is trained again on all but the newest period, and meets the deployed one there."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evenhand.core.storage import checkpoint_of
from evenhand.core.version_control import has_stage
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.columns.periods import Every, read_periods
from evenhand.data.cutoff import Cutoff, DatedRows
from evenhand.fairness.deployed import DEPLOYED_FORMAT, Candidate
from evenhand.fairness.results import Audit
from evenhand.fairness.sources.held_out import Population
from evenhand.fairness.spec import DECISION_RULES, AuditSpec
from evenhand.fairness.verdict import withhold
from evenhand.messages import deployed as said
from evenhand.messages.projects import fails_on_validation_rows
from evenhand.mitigate.results import read_search
from evenhand.tabular.dataset import LabelledData, LabelledSpec, has_numeric_label
from evenhand.tabular.evaluation import judged_settings, unless_harmful
from evenhand.tabular.monitor.rows import are_labelled
from evenhand.tabular.monitor.watching import served
from evenhand.tabular.outputs import SEARCH_FILE, audit_split, stored_predictions, with_changes
from evenhand.tabular.settings import TabularParams
from evenhand.tabular.workflow import make_trainer, train_baseline, train_fairer

# Within a challenger's folder: the same model without mitigation, against which any harm is judged.
_BASELINE = "baseline"


class Age(NamedTuple):
    """Which of a challenger's rows are new to the deployed model, and which are of the newest period, by `date`."""

    date: str
    is_new: np.ndarray
    is_newest: np.ndarray


def next_challenger(dated: DatedRows, spec: LabelledSpec, deployed: Cutoff, every: Every) -> Candidate:
    """It is tested on the newest period that has all its labels."""
    table = replace(dated.table, notes=[])
    periods, days = read_periods(table, deployed.date, every), dated.dates
    is_kept = rows_meeting(table, spec.filter)
    is_new, is_waiting = is_kept & dated.are_after(deployed.until), ~are_labelled(table, spec)
    new = np.unique(periods.codes[is_new])
    if not len(new):
        return Candidate(format=DEPLOYED_FORMAT)
    if not len(complete := np.setdiff1d(new, periods.codes[is_new & is_waiting])):
        return Candidate(format=DEPLOYED_FORMAT, obstacle=said.no_period_labelled(every))
    held_out = days.codes[is_new & (periods.codes == complete[-1])]
    cutoff = Cutoff(
        date=deployed.date,
        until=days.categories[held_out.max()],
        rows=int((days.codes <= held_out.max()).sum()),
        test_after=days.categories[held_out.min() - 1],
    )
    period, tries = periods.categories[complete[-1]], int((new <= complete[-1]).sum())
    return Candidate(
        format=DEPLOYED_FORMAT, cutoff=cutoff.as_keys(), rows=dated.up_to(cutoff)[2], period=period, tries=tries
    )


def train_challenger(dataset: LabelledData, params: TabularParams, seed: int, folder: Path, out: Path) -> None:
    """As the pipeline would, so that it makes this very model once it is promoted. `folder` will become `out`."""
    trainer = make_trainer(dataset, params.for_training(), seed)
    if has_numeric_label(dataset) and not has_stage("tabular_reweigh"):
        train_baseline(trainer, folder)
        return
    (folder / _BASELINE).mkdir()
    train_baseline(trainer, folder / _BASELINE)
    train_fairer(trainer, folder, checkpoint_of(out))


def alpha_of_try(alpha: float, tries: int) -> float:
    """A half, a sixth, a twelfth and so on, which add up to `alpha` however many challengers there are."""
    return alpha / (tries * (tries + 1))


def compare_on_newest(
    dataset: LabelledData, age: Age, params: TabularParams, alpha: float, challenger: Path, deployed: Path
) -> Audit:
    """The challenger's audit, with paired changes from the deployed model.

    Its test rows may include earlier ones of people who recur. The deployed model learned from those, so they go.
    """
    settings, is_validation = judged_settings(dataset, params), dataset.mask("validation")
    unwatched = settings.changed(period=None, every=None, search=[])

    def split_so(is_judged: np.ndarray) -> LabelledData:
        return replace(dataset, rows=dataset.rows.assign(split=np.where(is_judged, "test", "train")))

    def fails_on(is_judged: np.ndarray, spec: AuditSpec) -> bool:
        rows = split_so(is_judged)
        population = Population.of(rows, spec.changed(**dict.fromkeys(DECISION_RULES)))
        return (
            audit_split(stored_predictions(rows, challenger, "test", population)[0], rows, "test", population)[
                "verdict"
            ]
            == "fail"
        )

    rows = split_so(age.is_newest)
    population, newest = Population.of(rows, unwatched.changed(confidence=1 - alpha)), rows.part("test")
    after, rule = stored_predictions(rows, challenger, "test", population)
    _, score, decision = served(deployed, newest.table())
    audit = audit_split(after, rows, "test", population, replace(after, score=score, decision=decision), rule)
    if (challenger / SEARCH_FILE).exists():
        unmitigated, _ = stored_predictions(rows, challenger / _BASELINE, "test", population)
        search = with_changes(read_search(challenger / SEARCH_FILE), unmitigated, after, newest, settings)
        audit = unless_harmful(audit, search)
    # A calm period does not show that it would do better than the deployed model when the next bad one comes.
    if audit["verdict"] == "pass" and fails_on(is_validation, unwatched):
        return withhold(audit, fails_on_validation_rows())
    earlier, watched = age.is_new & ~age.is_newest, settings.changed(period=age.date, search=[])
    if audit["verdict"] == "pass" and earlier.any() and fails_on(earlier, watched):
        return withhold(audit, said.challenger_fails_earlier())
    return audit
