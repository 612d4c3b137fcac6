"""Simulated numbers, adjusted and pooled gaps, lists and functions, each with a known answer.

Every setting has two groups, and a rule whose bound is the true figure, so that any verdict is a wrong one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenhand.core import plugins
from evenhand.fairness.analysis import AuditRows
from evenhand.fairness.decisions import find_places
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.run import run
from evenhand.fairness.spec import AuditSpec

Rng = np.random.Generator
# A setting's truth is measured on about this many rows.
TRUTH_ROWS = 2_000_000
MOST_STRATA = 3_000


class Rates(NamedTuple):
    """`coverage` is that of the interval that covers least: a slice's, the gap's or a column's part."""

    coverage: float
    wrong_pass: float
    wrong_fail: float


def _two_groups(first: int, second: int) -> tuple[np.ndarray, dict[str, pd.Categorical]]:
    is_first = np.arange(first + second) < first
    return is_first, {"group": pd.Categorical.from_codes(1 - is_first, ["a", "b"])}


def _skewed(rng: Rng, sigma: float, rows: int) -> np.ndarray:
    """Log-normal, with a mean of 1."""
    return np.exp(rng.normal(-(sigma**2) / 2, sigma, rows))


@dataclass(frozen=True)
class Setting:
    """`draw` takes a generator and a multiple of the rows. `rule` has {} for its bound.

    With a way to make an `earlier` model, it is the changes from that which are on trial.
    """

    draw: Callable[[Rng, int], Predictions]
    metric: str
    rule: str
    earlier: Callable[[Predictions], Predictions] | None = None

    def audit(self, predictions: Predictions, rule: str | None = None) -> Any:
        with plugins.providing("metrics", {"f1": f1, "profit": profit, "median": median}):
            settings = AuditSpec(require=[rule] if rule else [], metrics=[self.metric], reference={"group": "b"})
            rows = AuditRows(predictions, self.earlier(predictions) if self.earlier else None)
            return run(rows, settings.changed(show_small=True))

    def figures(self, report: Any) -> dict[str, Any]:
        """The intervals that are on trial. The one under "gap" or "ratio" is what the rule bounds."""
        if "pooled" in self.rule:
            (gap,) = [one for one in report["pooled"] if one["metric"] == self.metric]
            return {"gap": gap["difference"], "ratio": gap["ratio"]}
        if "adjusted" in self.rule:
            (gap,) = report["adjusted"]
            if "_ratio" in self.rule:
                return {"ratio": gap["ratio"]}
            return {"gap": gap["difference"], **gap["explained"]}
        first, second = report["slices"]
        test = first["against_reference"][self.metric]
        found = {"a": first["metrics"][self.metric], "b": second["metrics"][self.metric], "gap": test["difference"]}
        if self.earlier:
            (change,) = [one["range"] for one in report["changes"]["gaps"] if one["metric"] == self.metric]
            found = {"gap": found["gap"], "a": report["changes"]["slices"][0]["metrics"][self.metric], "range": change}
        return found | ({"ratio": test["ratio"]} if "_ratio" in self.rule else {})

    def rates(self, trials: int, seed: int = 0, truth_rows: int = TRUTH_ROWS) -> Rates:
        rng = np.random.default_rng(seed)
        times = max(truth_rows // len(self.draw(rng, 1)), 40)
        truths = {name: one["value"] for name, one in self.figures(self.audit(self.draw(rng, times))).items()}
        bound = min(truths["ratio"], 1 / truths["ratio"]) if "_ratio" in self.rule else abs(truths["gap"])
        covered, verdicts = [], []
        for _ in range(trials):
            report = self.audit(self.draw(rng, 1), self.rule.format(f"{bound:.9f}"))
            found = self.figures(report)
            covered.append([_covers(found[name], truth) for name, truth in truths.items()])
            verdicts.append(report["verdict"])
        return Rates(np.mean(covered, axis=0).min(), verdicts.count("pass") / trials, verdicts.count("fail") / trials)


def _covers(found: Any, truth: float) -> bool:
    """A figure without a value claims nothing."""
    return found["value"] is None or found["low"] <= truth <= found["high"]


def pay(sigma: float, first: int, second: int, design: str = "") -> Callable[[Rng, int], Predictions]:
    """The first group earns a fifth less. The prediction is each group's mean, so its errors are skewed too."""

    def draw(rng: Rng, times: int) -> Predictions:
        is_first, groups = _two_groups(first * times, second * times)
        level = np.where(is_first, 80.0, 100.0)
        outcome = level * _skewed(rng, sigma, len(level))
        people = Predictions(groups, outcome, level, task="regression")
        if design == "bonus":
            return replace(people, label=outcome * (rng.random(len(level)) < 0.02))
        if design == "weights":
            return replace(people, weight=_skewed(rng, 0.6, len(level)))
        if design == "people":
            person = np.repeat(np.arange(len(level)), 5)
            years = people.take(person)
            return replace(years, label=years.label * _skewed(rng, 0.1, len(person)), person=person)
        return people

    return draw


def graded(sigma: float, first: int, second: int, kind: str) -> Callable[[Rng, int], Predictions]:
    """The first group is in lower grades, and has less in each. `kind` is "pay", "people" or "decisions"."""

    def draw(rng: Rng, times: int) -> Predictions:
        is_first, groups = _two_groups(first * times, second * times)
        rows = len(is_first)
        grade, years = rng.binomial(3, np.where(is_first, 0.4, 0.55)), rng.uniform(0, 30, rows)
        adjusting = {"grade": pd.Categorical(grade), "years": years}
        if kind == "decisions":
            return Predictions(
                groups, decision=rng.random(rows) < 0.15 + 0.15 * grade - 0.1 * is_first, adjusting=adjusting
            )
        outcome = (100 + 25 * grade + years - 15 * is_first) * _skewed(rng, sigma, rows)
        people = Predictions(groups, outcome, task="regression", adjusting=adjusting)
        if kind == "pay":
            return people
        person = np.repeat(np.arange(rows), 5)
        return replace(people.take(person), label=outcome[person] * _skewed(rng, 0.1, len(person)), person=person)

    return draw


def stratified(strata: int, each: int, rate: float | None) -> Callable[[Rng, int], Predictions]:
    """Strata differ in level and in mix, and the first group has 0.75 of the second's in each. No `rate` is pay."""

    def draw(rng: Rng, times: int) -> Predictions:
        stratum = np.repeat(np.arange(strata * times), each)
        height = (stratum % strata + 0.5) / strata
        is_first = rng.random(len(stratum)) < 0.7 - 0.4 * height
        groups = {"group": pd.Categorical.from_codes(1 - is_first, ["a", "b"])}
        mean = (0.4 + 1.2 * height) * np.where(is_first, 0.75, 1)
        # The truth is measured with the copies of a stratum joined.
        people = Predictions(groups, stratum=pd.Categorical(stratum % strata).rename_categories(str))
        if rate is None:
            return replace(people, label=100 * mean * _skewed(rng, 0.6, len(mean)), task="regression")
        return replace(people, decision=rng.random(len(mean)) < rate * mean)

    return draw


def ranked(lists: int, length: int, share: float, pool: int | None, swing: float) -> Callable[[Rng, int], Predictions]:
    """The first group is scored lower, by an amount that varies by `swing` by list. People may be from a `pool`."""

    def draw(rng: Rng, times: int) -> Predictions:
        query = np.repeat(np.arange(lists * times), length)
        person = np.arange(len(query))
        if pool is not None:
            drawn = rng.random((lists * times, pool)).argpartition(length, axis=1)[:, :length]
            person = drawn.ravel() + pool * (query // lists)
        is_first = (rng.random(person.max() + 1) < share)[person]
        merit = rng.normal(0, 1, person.max() + 1)[person]
        penalty = rng.normal(0.3, swing, lists * times)[query]
        score = merit + rng.normal(0, 0.7, len(query)) - penalty * is_first
        places = find_places(query, score)
        return Predictions(
            {"group": pd.Categorical.from_codes(1 - is_first, ["a", "b"])},
            score=score,
            decision=places.decide(_top(length // 4))[0],
            person=None if pool is None else person,
            query=query,
            exposure=places.exposure(),
            relevance=np.digitize(merit, [-0.5, 0.5, 1.5]).astype(float),
        )

    return draw


@cache
def _top(places: int) -> AuditSpec:
    return AuditSpec(top_k=places)


def by_list(lists: Callable[[Rng, int], Predictions], count: int) -> Callable[[Rng, int], Predictions]:
    """Each list is a stratum. For the truth, as many lists as strata can be."""

    def draw(rng: Rng, times: int) -> Predictions:
        people = lists(rng, min(times, MOST_STRATA // count))
        return replace(people, stratum=pd.Categorical(people.query).rename_categories(str))

    return draw


def funnel(rows: int) -> Callable[[Rng, int], Predictions]:
    """Half of the second group have no result at the second stage."""

    def draw(rng: Rng, times: int) -> Predictions:
        is_first, groups = _two_groups(rows * times, rows * times)
        screened, hired = rng.random((2, len(is_first))) < np.where(is_first, 0.45, 0.5)
        is_waiting = screened & ~is_first & (rng.random(len(is_first)) < 0.5)
        stages = {"screened": 1.0 * screened, "hired": np.where(screened & ~is_waiting, hired, np.nan)}
        return Predictions(groups, decision=stages["hired"] == 1, stages=stages, absent={"decision": is_waiting})

    return draw


def _understating(people: Predictions) -> Predictions:
    """An earlier model that predicted less for the first group."""
    return replace(people, score=people.score - 25 * (people.attributes["group"].codes == 0))


def _demoting(people: Predictions) -> Predictions:
    assert people.query is not None
    score = people.score - 0.4 * (people.attributes["group"].codes == 0)
    return replace(people, score=score, decision=None, exposure=find_places(people.query, score).exposure())


def classified(rows: int, accuracy: float) -> Callable[[Rng, int], Predictions]:
    def draw(rng: Rng, times: int) -> Predictions:
        is_first, groups = _two_groups(rows * times, rows * times)
        label = rng.random(len(is_first)) < 0.4
        return Predictions(groups, label, decision=label ^ (rng.random(len(label)) > accuracy - 0.1 * is_first))

    return draw


def f1(y_true: np.ndarray, y_pred: np.ndarray, sample_weight: np.ndarray) -> float:
    return float(2 * sample_weight @ (y_true * y_pred) / (sample_weight @ (y_true + y_pred)))


def profit(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return y_pred * np.where(y_true == 1, 200, -900)


def median(y_true: np.ndarray) -> float:
    return float(np.median(y_true))


def _gap(draw: Callable[[Rng, int], Predictions], metric: str, ending: str = "") -> Setting:
    return Setting(draw, metric, f"{metric}={{}} {ending}")


def _ratio(draw: Callable[[Rng, int], Predictions], metric: str, ending: str = "") -> Setting:
    return Setting(draw, metric, f"{metric}_ratio>={{}} {ending}")


SETTINGS = {
    "mean, σ 0.5, 30 and 30": _gap(pay(0.5, 30, 30), "mean_outcome"),
    "mean, σ 1, 30 and 30": _ratio(pay(1, 30, 30), "mean_outcome"),
    "mean, σ 1, 30 and 1,000": _gap(pay(1, 30, 1000), "mean_outcome"),
    "mean, σ 1, 1,000 and 30": _ratio(pay(1, 1000, 30), "mean_outcome"),
    "mean, σ 1, 10 and 10": _gap(pay(1, 10, 10), "mean_outcome"),
    "mean, σ 1.5, 30 and 30": _gap(pay(1.5, 30, 30), "mean_outcome"),
    "mean, σ 0.5, 2,000 and 2,000": _gap(pay(0.5, 2000, 2000), "mean_outcome"),
    "mean, σ 1, 30 and 30, weights": _gap(pay(1, 30, 30, "weights"), "mean_outcome"),
    "mean, σ 1, 30 and 30 people, 5 rows each": _gap(pay(1, 30, 30, "people"), "mean_outcome"),
    "mean, σ 2, 30 and 30": _gap(pay(2, 30, 30), "mean_outcome"),
    "mean, σ 2, 1,000 and 30": _ratio(pay(2, 1000, 30), "mean_outcome"),
    "mean of a bonus that 2% get, 30 and 30": _gap(pay(0.5, 30, 30, "bonus"), "mean_outcome"),
    "mean of a bonus that 2% get, 30 and 1,000": _gap(pay(0.5, 30, 1000, "bonus"), "mean_outcome"),
    "MAE, σ 1, 30 and 30": _gap(pay(1, 30, 30), "mae"),
    "RMSE, σ 0.5, 30 and 30": _gap(pay(0.5, 30, 30), "rmse"),
    "RMSE, σ 1, 30 and 30": _ratio(pay(1, 30, 30), "rmse"),
    "RMSE, σ 1, 1,000 and 30": _gap(pay(1, 1000, 30), "rmse"),
    "adjusted, σ 0.5, 30 and 30": _gap(graded(0.5, 30, 30, "pay"), "mean_outcome", "adjusted"),
    "adjusted, σ 1, 30 and 500": _gap(graded(1, 30, 500, "pay"), "mean_outcome", "adjusted"),
    "adjusted, σ 0.5, 1,000 and 1,000": _gap(graded(0.5, 1000, 1000, "pay"), "mean_outcome", "adjusted"),
    "adjusted ratio, 30 and 500": _ratio(graded(1, 30, 500, "pay"), "mean_outcome", "adjusted"),
    "adjusted, 30 and 30 people, 5 rows each": _gap(graded(0.5, 30, 30, "people"), "mean_outcome", "adjusted"),
    "adjusted, yes or no, 30 and 300": _gap(graded(0, 30, 300, "decisions"), "selection_rate", "adjusted"),
    "pooled, 4 strata of 15": _ratio(stratified(4, 15, 0.4), "selection_rate", "pooled"),
    "pooled, 6 strata of 500": _ratio(stratified(6, 500, 0.4), "selection_rate", "pooled"),
    "pooled, 6 strata of 100, rate 0.03": _ratio(stratified(6, 100, 0.03), "selection_rate", "pooled"),
    "pooled, 40 strata of 3": _gap(stratified(40, 3, 0.4), "selection_rate", "pooled"),
    "pooled pay, 10 strata of 6": _gap(stratified(10, 6, None), "mean_outcome", "pooled"),
    "top 5, 10 lists of 20": _ratio(ranked(10, 20, 0.5, None, 0.5), "selection_rate"),
    "top 5, 30 lists of 20, a tenth in one group": _ratio(ranked(30, 20, 0.1, None, 0.5), "selection_rate"),
    "top 5, 300 lists of 20, bias varies": _gap(ranked(300, 20, 0.5, None, 1.5), "selection_rate"),
    "top 5, 300 lists from 60 people": _ratio(ranked(300, 20, 0.5, 60, 0.5), "selection_rate"),
    "exposure, 30 lists of 20": _gap(ranked(30, 20, 0.3, None, 1), "exposure"),
    "exposure, 100 lists from 300 people": _ratio(ranked(100, 20, 0.3, 300, 1), "exposure"),
    "exposure per relevance, 100 lists from 100 people": _gap(ranked(100, 20, 0.3, 100, 0.5), "exposure_per_relevance"),
    "exposure, pooled over 12 lists": _gap(by_list(ranked(12, 20, 0.3, None, 0.5), 12), "exposure", "pooled"),
    "funnel, 200 and 200, some waiting": _ratio(funnel(200), "selection_rate"),
    "change in MAE, σ 1, 30 and 30": replace(_gap(pay(1, 30, 30), "mae"), earlier=_understating),
    "change in MAE, σ 0.5, 1,000 and 1,000": replace(_gap(pay(0.5, 1000, 1000), "mae"), earlier=_understating),
    "change in exposure, 100 lists": replace(_gap(ranked(100, 20, 0.3, 300, 0.5), "exposure"), earlier=_demoting),
    "F1, 30 and 30": _gap(classified(30, 0.95), "f1"),
    "F1, 1,000 and 1,000": _ratio(classified(1000, 0.85), "f1"),
    "profit, 30 and 30": _gap(classified(30, 0.95), "profit"),
    "median, σ 1, 30 and 30": _gap(pay(1, 30, 30), "median"),
}
