"""A search, from the predictions and the columns to its keys of the report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.core.plugins import is_known
from evenhand.core.spelling import in_british_spelling
from evenhand.data.columns.categories import read_categories
from evenhand.data.columns.dates import holds_dates
from evenhand.data.columns.numbers import numbers_if_numeric
from evenhand.data.copies import fingerprints, repeated_throughout
from evenhand.data.table import Table
from evenhand.fairness.analyses.search.clauses import Binned, bin_column
from evenhand.fairness.analyses.search.splits import MOST_PROPOSING, Confirmed, Harm, Split, halves
from evenhand.fairness.analysis import Analysis, AuditRows, Examine
from evenhand.fairness.measuring.incomplete import ROLES, lacking, without
from evenhand.fairness.metrics.catalogue import CRITERIA, IMPACT_RATIOS, METRICS, unavailable
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import SearchResults, WorsenedGroup
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.verdict import Examined
from evenhand.messages import audits as notices

_METRIC_OF_NAME = IMPACT_RATIOS | {name: metrics[0] for name, metrics in CRITERIA.items() if len(metrics) == 1}
# The first that the predictions can give is the default.
_DEFAULT_METRICS = ("accuracy", "mae", "selection_rate", "mean_prediction", "mean_outcome", "above_median_rate")


class Search(Analysis):
    def examine(self, rows: AuditRows, spec: AuditSpec, inner: Examine) -> Examined:
        """It searches every row that has what the metric needs."""
        audit, doubts = inner(rows, spec)
        predictions = rows.independent(spec)
        metric = search_metric(spec.search_metric, predictions)
        unusable = lacking(predictions, METRICS[metric].needs or ROLES)
        columns = read_searched(rows.table(), spec, np.flatnonzero(~unusable))
        earlier = None if rows.against is None else without(rows.against, unusable)
        return {**audit, **search(columns, without(predictions, unusable), metric, spec, earlier)}, doubts


def search_metric(asked: str | None, predictions: Predictions) -> str:
    if asked is None:
        lacking = unavailable(METRICS, predictions)
        return next((name for name in _DEFAULT_METRICS if name not in lacking), _DEFAULT_METRICS[0])
    name = in_british_spelling(asked.lower())
    name = _METRIC_OF_NAME.get(name, name)
    if name in CRITERIA:
        raise InputError(f"{name} has two metrics, and a search takes one: {' or '.join(CRITERIA[name])}.")
    if name not in METRICS and not is_known("metrics", asked):
        raise InputError(f"search_metric: there is no metric {asked!r}. {did_you_mean(asked, METRICS)}")
    return name if name in METRICS else asked


def search(
    columns: Sequence[Binned],
    predictions: Predictions,
    metric: str,
    spec: AuditSpec,
    against: Predictions | None = None,
) -> SearchResults:
    """With an earlier model in `against`, it also looks for groups that have lost since."""
    asked = AskedMetrics(spec.model_copy(update={"metrics": [metric], "require": []}), predictions.task)
    averaged = _as_mean(metric, asked, predictions)
    benefit = asked.metrics[metric].benefit(spec.favoured)
    # A metric with no good direction, such as a plug-in, is searched both ways.
    signs = [-benefit] if benefit else [1, -1]
    splits = _splits(columns, predictions, averaged, metric, spec.alpha / len(signs))

    harms = [Harm(averaged, sign) for sign in signs]
    found = [one.entry for one in _first_findings(splits, harms)]
    results = SearchResults(found=found, search=splits[0].facts(harms[0]))
    if against is not None:
        before = None if metric in unavailable(asked.metrics, against) else _as_mean(metric, asked, against)
        if before is not None and _count_the_same_rows(before, averaged):
            results["made_worse"] = list(_made_worse(splits, before, averaged, signs))
    return results


def _splits(
    columns: Sequence[Binned], people: Predictions, averaged: Averaged, metric: str, alpha: float
) -> list[Split]:
    """Equal halves can also change places, which gives a group that was unlucky in one a second chance."""
    outcomes = [averaged.values, averaged.share, people.weight, people.count]
    content = fingerprints(*(column.bins for column in columns), *(one for one in outcomes if one is not None))
    if people.person is None and repeated_throughout(content, people.count):
        people = replace(people, person=pd.factorize(content, sort=True)[0])
    first, second = halves(people, content)
    roles = [(first, second), (second, first)] if len(people) <= 2 * MOST_PROPOSING else [(first, second)]
    return [Split(columns, people, metric, *pair, alpha / len(roles)) for pair in roles]


def _first_findings(splits: Sequence[Split], harms: Sequence[Harm]) -> list[Confirmed]:
    return next(filter(None, (split.find(harms) for split in splits)), [])


def _as_mean(metric: str, asked: AskedMetrics, predictions: Predictions) -> Averaged:
    if reason := unavailable(asked.metrics, predictions).get(metric):
        advice = "Name another with `search_metric` (--search-metric)."
        if predictions.classes:
            advice = "To search one class against the rest, name it with `positive` (--positive)."
        raise InputError(f"{metric} can't be searched: {reason}. {advice}")
    if (averaged := asked.as_means([metric], predictions)[metric]) is None:
        raise InputError(f"{metric} is no mean over rows, so it can't be searched. Try accuracy, fpr, fnr or mae.")
    return averaged


def _count_the_same_rows(one: Averaged, other: Averaged) -> bool:
    """Two models' precisions are over different rows, so a row has no change of its own."""
    shares = [1 if averaged.share is None else averaged.share for averaged in (one, other)]
    return bool(np.all(shares[0] == shares[1]))


def _made_worse(
    splits: Sequence[Split], before: Averaged, after: Averaged, signs: Sequence[int]
) -> Iterator[WorsenedGroup]:
    change = Averaged(after.values - before.values, after.share)
    for found in _first_findings(splits, [Harm(change, sign, is_change=True) for sign in signs]):
        was, now = (found.split.figures(averaged, found.members, found.alpha)[0] for averaged in (before, after))
        group = WorsenedGroup(**found.entry, before=was, after=now)
        for interval in (group["value"], group["rest"]) if after.is_yes_or_no else ():
            interval["low"], interval["high"] = max(interval["low"], -1.0), min(interval["high"], 1.0)
        yield group


# The columns that a search looks among.


def read_searched(table: Table, spec: AuditSpec, rows: np.ndarray) -> list[Binned]:
    """These `rows` of each column, read as a named group's conditions read them, so that a finding can be pasted."""
    # Sorted, so that the order in which they are named changes nothing.
    names = sorted(set(map(table.column, spec.search)))
    if audited := [name for name in names if name in map(table.column, spec.outcome_columns)]:
        raise InputError(f"{listing(audited)} is what is audited, so it describes no group. Leave it out of `search`.")
    coded = set(map(table.column, spec.categorical))
    if dated := [name for name in names if name not in coded and holds_dates(table, name)]:
        table.note(notices.dates_not_searched(dated))
    if len(dated) == len(names):
        raise InputError(f"{listing(dated)} holds dates, which are not searched. To look over time, use --period.")

    counts = None if table.counts is None else table.counts[rows]
    searched = []
    for name in (name for name in names if name not in dated):
        numbers = None if name in coded else numbers_if_numeric(table, name)
        searched.append(bin_column(name, (read_categories(table, name) if numbers is None else numbers)[rows], counts))
    return searched
