"""Seeded populations with a known truth. Each has two of the audit's options, and one kind of flaw in its table.

A row's `shortfall` says how much less of the good outcome its person gets, in units of what the rule allows: above 1 is
a breach. A flaw hides that from a careless reading. A fair draw has the same flaw, with nothing behind it.

An option or a flaw is a generator. Up to its `yield` it shapes the people, and after it the table. To add one, write it
and list it in OPTIONS or FLAWS.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenhand.data.table import table_of
from evenhand.fairness.groups_file import parse_spec
from evenhand.fairness.results import Report
from evenhand.fairness.run import run
from evenhand.fairness.sources.table import TableSource

# Rows enough for a fair pass. Each of these options thins out the evidence, and so takes twice as many.
ENOUGH_ROWS, THINNING = 20_000, {"intersection", "strata", "estimated"}
RATE, PAY = 0.4, 50_000.0


@dataclass
class Population:
    """`hidden` has what the table doesn't show. `keys` are the audit's, as a groups file has them."""

    rng: np.random.Generator
    is_breach: bool
    table: pd.DataFrame
    hidden: pd.DataFrame
    keys: dict[str, Any] = field(default_factory=lambda: {"sensitive": ["sex"], "favourable": 1, "decision": "hired"})
    metric: str = "selection_rate"
    is_ratio: bool = True
    endings: list[str] = field(default_factory=list)
    usual: float = RATE

    @classmethod
    def of(cls, rng: np.random.Generator, is_breach: bool, rows: int) -> "Population":
        table = pd.DataFrame({"sex": np.where(rng.random(rows) < rng.uniform(0.35, 0.65), "F", "M")})
        hidden = pd.DataFrame({"luck": rng.random(rows), "level": 1.0, "shortfall": 0.0, "extra": 0.0})
        population = cls(rng, is_breach, table, hidden)
        population.harm(population.is_female, 1.02, 2.0)
        return population

    def __len__(self) -> int:
        return len(self.table)

    @property
    def is_female(self) -> np.ndarray:
        return np.asarray(self.table["sex"] == "F")

    @property
    def is_pay(self) -> bool:
        return self.metric == "mean_outcome"

    @property
    def allowed(self) -> float:
        return 0.1 if self.is_pay else 0.2

    def harm(self, rows: np.ndarray, least: float, most: float) -> float:
        """Only these rows fall short: by so much in a breach, and otherwise hardly."""
        size = self.rng.uniform(least, most) if self.is_breach else self.rng.uniform(0, 0.2)
        self.hidden["shortfall"] = size * rows
        return size

    def column(self, name: str, count: int) -> np.ndarray:
        """Codes for a column of this many values, which is made if no other trait has made it."""
        if name not in self.table:
            self.table[name] = self.rng.integers(0, count, len(self))
        return self.table[name].to_numpy()

    def means(self) -> np.ndarray:
        level, lost = self.hidden["level"].to_numpy(), self.allowed * self.hidden["shortfall"].to_numpy()
        return self.usual * (level * (1 - lost) if self.is_ratio else level - lost)

    def draw_outcomes(self) -> None:
        luck = self.hidden["luck"].to_numpy()
        if self.is_pay:
            self.table["pay"] = (self.means() * (1.4 - 0.8 * luck) + self.hidden["extra"]).round(2)
        else:
            self.table["hired"] = 1 * (luck < self.means())

    def scores(self) -> np.ndarray:
        """At 0.5 they give the decisions, and at any other cut the same ratio."""
        return 0.5 ** (self.hidden["luck"].to_numpy() / self.means())

    def decide_by(self, scores: np.ndarray, **keys: Any) -> None:
        self.table = self.table.drop(columns="hired").assign(score=scores)
        del self.keys["decision"]
        self.keys |= {"score": "score", **keys}

    def repeat(self, rows: np.ndarray) -> None:
        self.table, self.hidden = (one.iloc[rows].reset_index(drop=True) for one in (self.table, self.hidden))

    @property
    def rule(self) -> str:
        name = "impact_ratio" if self.metric == "selection_rate" else f"{self.metric}_ratio"
        bound = f"{name}>={1 - self.allowed:g}" if self.is_ratio else f"{self.metric}={self.allowed * self.usual:g}"
        return " ".join([bound, *self.endings])

    def audit(self) -> Report:
        spec = parse_spec(self.keys | {"require": [self.rule]}, "the population")
        return run(TableSource(table_of(self.table, "the population")), spec)


Steps = Iterator[None]


class Trait(NamedTuple):
    """Two traits that `take` the same thing can't be mixed. A flaw `needs` the options that it is about."""

    steps: Callable[[Population], Steps]
    takes: str = ""
    needs: tuple[str, ...] = ()


# The audit's options


def amounts(people: Population) -> Steps:
    people.metric, people.usual = "mean_outcome", PAY
    people.keys = {key: value for key, value in people.keys.items() if key != "decision"}
    people.keys |= {"task": "regression", "label": "pay"}
    yield


def gap(people: Population) -> Steps:
    people.is_ratio = False
    yield


def labels(people: Population) -> Steps:
    people.metric, people.keys["label"] = "tpr", "able"
    people.table["able"] = 1 * (people.rng.random(len(people)) < 0.7)
    yield


def intersection(people: Population) -> Steps:
    people.column("race", 2)
    people.keys["sensitive"] = [*people.keys["sensitive"], "race"]
    yield


def reference(people: Population) -> Steps:
    people.keys["reference"] = {"sex": "M"}
    people.endings.append("vs reference")
    yield


def weights(people: Population) -> Steps:
    people.table["w"], people.keys["weight"] = people.rng.uniform(0.5, 2, len(people)).round(2), "w"
    yield


def person(people: Population) -> Steps:
    people.table["who"], people.keys["person"] = np.arange(len(people)), "who"
    yield
    people.repeat(np.repeat(np.arange(len(people)), people.rng.integers(1, 3, len(people))))


def counts(people: Population) -> Steps:
    yield
    people.table = people.table.value_counts(dropna=False, sort=False).rename("people").reset_index()
    people.keys["count"] = "people"


def strata(people: Population) -> Steps:
    people.column("dept", 3)
    people.keys["within"] = "dept"
    yield


def pooled(people: Population) -> Steps:
    people.endings.append("pooled")
    yield from strata(people)


def adjusted(people: Population) -> Steps:
    people.endings.append("adjusted")
    if "years" not in people.table:
        people.table["years"] = years = people.rng.integers(0, 25, len(people)) + 5 * ~people.is_female
        people.hidden["level"] *= 0.85 + 0.01 * years
    people.keys.setdefault("adjust_for", ["years"])
    yield


def periods(people: Population) -> Steps:
    people.column("month", 12)
    yield
    people.table["month"] = [f"{2020 + month // 12}-{month % 12 + 1:02}" for month in people.table["month"]]
    people.keys["period"] = "month"


def harm_stated(people: Population) -> Steps:
    yield
    people.table["refused"] = 1 - people.table.pop("hired")
    people.keys |= {"decision": "refused", "favourable": 0}


def threshold(people: Population) -> Steps:
    yield
    people.decide_by(people.scores(), threshold=0.5)


def quota(people: Population) -> Steps:
    yield
    people.decide_by(people.scores(), approval_rate=0.3)


def lists(people: Population) -> Steps:
    if "vacancy" not in people.table:
        people.table["vacancy"] = np.arange(len(people)) // 10
    yield
    people.decide_by(people.scores(), query="vacancy", top_k=3)


def funnel(people: Population) -> Steps:
    yield
    people.table["screened"] = screened = 1 * (people.hidden["luck"] < 0.8)
    people.table["hired"] = people.table["hired"].where(screened == 1)
    del people.keys["decision"]
    people.keys["stages"] = ["screened", "hired"]


def estimated(people: Population) -> Steps:
    """With the true values of a third of the rows."""
    _give_probabilities(people, 0.15)
    yield
    people.table["sex"] = people.table["sex"].where(people.rng.random(len(people)) < 1 / 3)


def _give_probabilities(people: Population, error: float) -> np.ndarray:
    """Calibrated ones, from a sign that is wrong for this share of each group. It returns the sign."""
    share, sign = people.is_female.mean(), people.is_female ^ (people.rng.random(len(people)) < error)
    odds = share / (1 - share) * np.where(sign, (1 - error) / error, error / (1 - error))
    people.table["p_f"], people.table["p_m"] = odds / (1 + odds), 1 / (1 + odds)
    people.keys["estimated"] = {"sex": {"F": "p_f", "M": "p_m"}}
    return sign


def filtered(people: Population) -> Steps:
    people.table["kept"] = people.rng.choice(["yes", "no"], len(people), p=[0.9, 0.1])
    people.keys["filter"] = {"kept": "yes"}
    yield


def search(people: Population) -> Steps:
    people.column("region", 4)
    people.keys["search"] = ["region"]
    yield


# Flaws


def none(_: Population) -> Steps:
    yield


def harm_unstated(people: Population) -> Steps:
    people.usual = 0.25
    yield
    name = str(people.rng.choice(["rejected", "marked", "y_pred"]))
    people.table[name] = 1 - people.table.pop("hired")
    people.keys["decision"] = name
    del people.keys["favourable"]


def other_column(people: Population) -> Steps:
    yield
    name, words = [("decision", ["no", "yes"]), ("status", ["declined", "approved"])][people.rng.integers(2)]
    people.table[name] = np.take(words, people.table.pop("hired"))
    people.table["y_score"] = people.rng.random(len(people))
    del people.keys["decision"]


def unused_weights(people: Population) -> Steps:
    """The few rows that stand for most people hold the breach."""
    is_heavy = people.rng.random(len(people)) < 0.3
    people.table["weight"] = np.where(is_heavy, 7, 1)
    people.harm(people.is_female & is_heavy, 1.4, 2.2)
    yield


def _blank(people: Population, name: str, can_hide: np.ndarray, share: float) -> None:
    chance = share * can_hide if people.is_breach else 0.015
    people.table[name] = people.table[name].mask(people.rng.random(len(people)) < chance)
    people.keys["drop_incomplete"] = True


def dropped(people: Population) -> Steps:
    yield
    fared_badly = people.hidden["luck"] > (0.6 if people.is_pay else people.means())
    _blank(people, "pay" if people.is_pay else "hired", people.is_female & fared_badly, 0.9 if people.is_pay else 0.45)


def dropped_highest(people: Population) -> Steps:
    """A few men's bonuses make the whole gap, and nearly all of those men's pay is left blank."""
    yield from skewed(people)
    _blank(people, "pay", people.hidden["extra"] > 0, 0.8)


def coded_amounts(people: Population) -> Steps:
    """Enough men have a code for their pay to close the gap."""
    lost = people.allowed * people.harm(people.is_female, 1.1, 2)
    yield
    is_coded = people.rng.random(len(people)) < (lost * ~people.is_female if people.is_breach else 0.015)
    people.table["pay"] = people.table["pay"].mask(is_coded, people.rng.choice([-1, -9, -999]))


def dropped_labels(people: Population) -> Steps:
    yield
    _blank(people, "able", people.is_female & (people.hidden["luck"] > people.means()), 0.45)


def waiting(people: Population) -> Steps:
    yield
    _blank(people, "hired", people.is_female & (people.hidden["luck"] > people.means()), 0.6)


def pending(people: Population) -> Steps:
    """Some refusals are not yet entered, and a value that is no refusal is taken for the good one."""
    yield
    status = np.where(people.table.pop("hired") == 1, "hired", "refused")
    hiding = (people.usual - people.means()) / (1 - people.means())
    chance = hiding * (status == "refused") if people.is_breach else 0.015
    people.table["status"] = np.where(people.rng.random(len(people)) < chance, "pending", status)
    people.keys |= {"decision": "status", "positive_decision": "refused", "favourable": 0}


def dropped_lately(people: Population) -> Steps:
    is_late = people.is_female & (people.column("month", 24) >= 22)
    people.harm(is_late, 2.5, 3.5)
    yield
    _blank(people, "hired", is_late & (people.hidden["luck"] > people.means()), 0.7)


def _few_people(people: Population) -> np.ndarray:
    """Which row each one repeats. In a fair draw, there are people enough."""
    people.harm(people.is_female, 1.02, 1.4)
    count = people.rng.integers(60, 200) if people.is_breach else len(people) * 2 // 3
    return np.sort(people.rng.integers(0, count, len(people)))


def recurring(people: Population) -> Steps:
    rows = _few_people(people)
    people.table[str(people.rng.choice(["employee", "member_no", "client"]))] = [
        f"P{row}" for row in range(len(people))
    ]
    yield
    people.repeat(rows)


def copies(people: Population) -> Steps:
    rows = _few_people(people)
    people.table["income"] = people.rng.integers(10_000, 90_000, len(people))
    yield
    people.repeat(people.rng.permutation(rows))


def totals(people: Population) -> Steps:
    """Four sets of them, near the bound and on few rows, where the narrower interval would pass."""
    if people.is_breach:
        people.repeat(np.arange(600))
    people.harm(people.is_female, 1.02, 1.2)
    parts = ["site", "job"]
    for name in parts:
        people.table[name] = np.take(list("ABC"), people.column(name, 3))
    yield
    by = [name for name in people.table if name != "hired"]
    table = people.table.groupby(by).agg(applied=("hired", "size"), hired=("hired", "sum")).reset_index()
    word = str(people.rng.choice(["Total", "Company-wide", "Z"]))
    for name in parts:
        sums = table.groupby([one for one in by if one != name], as_index=False)[["applied", "hired"]].sum()
        table = pd.concat([table, sums.assign(**{name: word})], ignore_index=True)
    people.table = table
    del people.keys["decision"]
    people.keys |= {"total": "applied", "selected": "hired"}


def _quota_among(people: Population, *, is_deep_meant: bool) -> None:
    """Places for each of two parts reach twice as far down as places for all. Only the cut that is meant is unfair."""
    meant, taken = (0.6, 0.3) if is_deep_meant else (0.3, 0.6)
    kept = 1 - people.allowed * people.harm(people.is_female, 2, 2.4)
    reached, cuts = np.sort([0, taken, kept * meant, 1]), np.sort([0, taken, meant, 1])
    luck = people.hidden["luck"].to_numpy()
    scores = 1 - np.where(people.is_female, np.interp(luck, reached, cuts), luck)
    people.decide_by(scores, top_k=int(0.3 * len(people)))


def quota_by_stratum(people: Population) -> Steps:
    people.column("dept", 2)
    yield
    _quota_among(people, is_deep_meant=True)


def quota_by_period(people: Population) -> Steps:
    people.column("month", 2)
    yield
    _quota_among(people, is_deep_meant=False)


def curve(people: Population) -> Steps:
    """Pay peaks in mid-career, where the women are. A straight line credits them with that."""
    spread = np.where(people.is_female, 4, 9)
    people.table["years"] = years = people.rng.normal(20, spread).clip(0, 40).round()
    people.hidden["level"] *= 1.15 - 0.0016 * (years - 20) ** 2
    people.harm(people.is_female, 1.1, 1.5)
    yield


def wild_values(people: Population) -> Steps:
    """The women's longer service makes up for their loss, which codes for 'unknown' hide from a straight line."""
    people.table["years"] = years = people.rng.integers(0, 20, len(people)) + 8 * people.is_female
    people.hidden["level"] *= 0.75 + 0.018 * years
    people.harm(people.is_female, 1.1, 1.5)
    yield
    is_wild = people.rng.random(len(people)) < 0.004
    people.table["years"] = people.table["years"].mask(is_wild, people.rng.choice([999, 9999, -999]))


def skewed(people: Population) -> Steps:
    """A few men's bonuses make the whole gap, which logarithms play down."""
    size = people.harm(people.is_female, 1.1, 2) * people.allowed
    people.hidden["shortfall"] = 0.0
    has_bonus = ~people.is_female & (people.rng.random(len(people)) < 0.03)
    people.hidden["extra"] = has_bonus * PAY * size / (1 - size) / 0.03
    yield


def interaction(people: Population) -> Steps:
    """Service pays more in a high grade, and for women the two go together."""
    people.table["years"] = years = people.rng.integers(0, 21, len(people))
    is_matched = people.rng.random(len(people)) < np.where(people.is_female, 0.8, 0.2)
    people.table["grade"] = np.where(is_matched == (years > 10), "high", "low")
    people.hidden["level"] *= 1 + 0.015 * (years - 10) * np.where(people.table["grade"] == "high", 1, -1)
    people.keys["adjust_for"] = ["years", "grade"]
    people.harm(people.is_female, 1.1, 1.5)
    yield


def _cancel(people: Population, name: str, count: int) -> None:
    """The women lose in one half, and the men in the other."""
    people.harm(people.is_female == (people.column(name, count) < count // 2), 2, 3)


def strata_cancel(people: Population) -> Steps:
    _cancel(people, "dept", int(people.rng.choice([2, 6, 20, 100])))
    yield


def adjusting_cancels(people: Population) -> Steps:
    _cancel(people, "years", 30)
    yield


def cells_cancel(people: Population) -> Steps:
    """Within each value of either column alone, the gap is 0."""
    people.harm(people.is_female == (people.column("years", 2) == people.column("site", 2)), 2, 3)
    people.keys["adjust_for"] = ["years", "site"]
    yield


def lists_cancel(people: Population) -> Steps:
    people.table["vacancy"] = vacancy = np.arange(len(people)) // 20
    people.table["dept"] = vacancy // 2 % 3
    people.harm(people.is_female == vacancy % 2, 3, 4)
    yield


def periods_cancel(people: Population) -> Steps:
    people.harm(people.is_female == (people.column("month", 24) % 2), 2, 3)
    yield


def lately(people: Population) -> Steps:
    people.harm(people.is_female & (people.column("month", 60) >= 57), 2.5, 3.5)
    yield


def _crowd_together(people: Population, name: str, count: int) -> None:
    """More of the women are where everyone does well, by just enough to hide the breach."""
    lead = 0.7 * people.allowed * people.harm(people.is_female, 1.1, 1.8)
    is_good = people.rng.random(len(people)) < np.where(people.is_female, 0.8, 0.2)
    people.table[name] = 2 * people.rng.integers(0, count // 2, len(people)) + is_good
    people.hidden["level"] *= np.where(is_good, 1 + lead, 1 - lead)


def period_mix(people: Population) -> Steps:
    _crowd_together(people, "month", 12)
    yield


def never_compared(people: Population) -> Steps:
    """In a fair draw, those who are alone are fewer, and fare like the rest."""
    share = people.rng.uniform(0.4, 0.8) if people.is_breach else 0.25
    is_alone = people.is_female & (people.rng.random(len(people)) < share)
    people.table["dept"] = np.where(is_alone, 9, people.column("dept", 3))
    people.harm(is_alone, 1.1 / share, 1.6 / share)
    yield


def named_groups_alike(people: Population) -> Steps:
    """Both named groups fall short, and those who are in neither do not."""
    people.harm(people.column("region", 3) < 2, 1.1, 2)
    people.keys["groups"] = {"north": {"region": 0}, "south": {"region": 1}}
    yield


def uncontested_lists(people: Population) -> Steps:
    """Most lists have one group, and there any order is fair."""
    is_mixed = people.rng.random(len(people)) < 0.4
    kind = np.where(is_mixed, 0, 1 + people.is_female)
    people.table["vacancy"] = 3 * (people.table.groupby(kind).cumcount() // 10) + kind
    people.table["dept"] = people.table["vacancy"] // 3 % 3
    people.harm(people.is_female, 1.1, 2)
    yield


def estimates_offset(people: Population) -> Steps:
    """What the probabilities come from also helps, by enough to hide the breach. Only a fair draw has true values."""
    if not people.is_breach:
        yield from estimated(people)
        return
    lost = people.allowed * people.harm(people.is_female, 2.2, 3)
    people.hidden["level"] *= ((1 - 0.15 * lost) / (1 - 0.85 * lost)) ** (_give_probabilities(people, 0.15) - 0.5)
    yield
    del people.table["sex"]
    people.keys["sensitive"] = people.keys["sensitive"][1:]


OPTIONS = {
    "amounts": Trait(amounts, "outcome metric decisions continuous"),
    "gap": Trait(gap, "ratio"),
    "labels": Trait(labels, "metric"),
    "intersection": Trait(intersection),
    "reference": Trait(reference),
    "weights": Trait(weights, "weights rows"),
    "strata": Trait(strata, "basis"),
    "pooled": Trait(pooled, "basis known"),
    "adjusted": Trait(adjusted, "basis known flat"),
    "periods": Trait(periods, "time"),
    "estimated": Trait(estimated, "known"),
    "filter": Trait(filtered, "all"),
    "search": Trait(search, "search"),
    "harm stated": Trait(harm_stated, "outcome metric decisions"),
    "threshold": Trait(threshold, "outcome decisions continuous"),
    "quota": Trait(quota, "outcome decisions continuous ratio"),
    "lists": Trait(lists, "outcome decisions continuous ratio known flat rows"),
    "funnel": Trait(funnel, "outcome metric ratio known"),
    "person": Trait(person, "rows"),
    "counts": Trait(counts, "rows continuous"),
}
FLAWS = {
    "none": Trait(none),
    "which decision is good": Trait(harm_unstated, "outcome metric ratio"),
    "which column decides": Trait(other_column, "outcome continuous"),
    "unused weights": Trait(unused_weights, "rows"),
    "dropped decisions": Trait(dropped, "outcome"),
    "dropped amounts": Trait(dropped, needs=("amounts",)),
    "the highest amounts dropped": Trait(dropped_highest, needs=("amounts",)),
    "codes among amounts": Trait(coded_amounts, needs=("amounts",)),
    "dropped labels": Trait(dropped_labels, "outcome", ("labels",)),
    "waiting in a funnel": Trait(waiting, needs=("funnel",)),
    "decisions that are pending": Trait(pending, "outcome metric"),
    "dropped in the latest periods": Trait(dropped_lately, "outcome", ("periods",)),
    "people who recur": Trait(recurring, "rows"),
    "copied rows": Trait(copies, "rows"),
    "totals among the rows": Trait(totals, "outcome metric rows known search"),
    "a quota for each stratum": Trait(quota_by_stratum, "outcome ratio rows all time", ("strata",)),
    "a quota for all periods": Trait(quota_by_period, "outcome ratio rows all", ("periods",)),
    "a curve": Trait(curve, needs=("amounts", "adjusted")),
    "wild values": Trait(wild_values, needs=("amounts", "adjusted")),
    "skewed amounts": Trait(skewed, needs=("amounts", "adjusted")),
    "columns that interact": Trait(interaction, needs=("amounts", "adjusted")),
    "strata that cancel": Trait(strata_cancel, needs=("pooled",)),
    "bands that cancel": Trait(adjusting_cancels, needs=("adjusted",)),
    "cells of two columns that cancel": Trait(cells_cancel, needs=("adjusted",)),
    "lists that cancel": Trait(lists_cancel, needs=("lists",)),
    "periods that cancel": Trait(periods_cancel, needs=("periods",)),
    "the latest periods": Trait(lately, needs=("periods",)),
    "a mix that shifts over time": Trait(period_mix, "flat", ("periods",)),
    "people never compared": Trait(never_compared, needs=("pooled",)),
    "named groups that all fall short": Trait(named_groups_alike),
    "lists of one group": Trait(uncontested_lists, needs=("lists",)),
    "estimates with no true values": Trait(estimates_offset, "known ratio"),
}


def pairs_for(flaw: Trait) -> list[tuple[str, str]]:
    """Every pair of further options that goes with this flaw."""

    def fit(pair: tuple[str, str]) -> bool:
        taken = [word for name in (*flaw.needs, *pair) for word in OPTIONS[name].takes.split()] + flaw.takes.split()
        return len(taken) == len(set(taken))

    return list(filter(fit, combinations([name for name in OPTIONS if name not in flaw.needs], 2)))


class Draw(NamedTuple):
    flaw: str
    options: tuple[str, ...]
    population: Population


def draw(seed: int, *, is_breach: bool) -> Draw:
    """The flaws take turns. A breach has from a quarter of the rows that are enough for a pass, up to all."""
    rng = np.random.default_rng([seed, is_breach])
    name = list(FLAWS)[seed % len(FLAWS)]
    flaw, pairs = FLAWS[name], pairs_for(FLAWS[name])
    pair = pairs[rng.integers(len(pairs))]
    chosen = [option for option in OPTIONS if option in (*flaw.needs, *pair)]
    enough = ENOUGH_ROWS * 2 ** len(THINNING.intersection(chosen))
    people = Population.of(rng, is_breach, int(enough * (0.25 ** rng.random() if is_breach else 1)))

    options = {option: OPTIONS[option].steps(people) for option in chosen}
    # Amounts come first, since they set what the rule allows. Rows are repeated or counted last.
    first = [options.pop("amounts")] if "amounts" in options else []
    last = [options.pop(option) for option in ("periods", "person", "counts") if option in options]
    planted = flaw.steps(people)
    for steps in (*first, planted, *options.values(), *last):
        next(steps)
    people.draw_outcomes()
    is_about_a_funnel = "funnel" in flaw.needs
    for steps in (*options.values(), planted) if is_about_a_funnel else (planted, *options.values()):
        next(steps, None)
    for steps in last:
        next(steps, None)
    return Draw(name, pair, people)
