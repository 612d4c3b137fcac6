"""Each number and name in the brief of a random audit, against a plain calculation from its rows."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from benchmarks.populations import FLAWS, Population, draw
from evenhand.report.brief.choices import Python
from evenhand.report.brief.compose import brief_of
from evenhand.report.documents.dossier import Byline, Dossier
from evenhand.report.documents.memo import model_card

NUMBER = r"(\d[\d,]*\.?\d*)"
# The options under which a group's level is a plain mean over its rows.
PLAIN = {"amounts", "gap", "labels", "intersection", "weights", "strata", "filter", "harm stated", "threshold"}


def numbers(pattern, text):
    found = re.search(pattern.replace("#", NUMBER), text)
    assert found, text
    return [float(one.replace(",", "").rstrip(".")) for one in found.groups()]


def levels(people):
    """For each stratum and grouping: each group's `level`, its `rows`, and the `base` that the level is a share of."""
    keys, table = people.keys, people.table
    table = table[table.kept == "yes"] if "filter" in keys else table
    good = table.pay if people.is_pay else table.get("hired", 1 - table.get("refused", table.get("score", 0) < 0.5))
    weight = table.get("w", 1.0) * pd.Series(1.0, table.index)
    counts = weight * table.get("able", 1)
    sums = table.assign(all_weight=weight, counts=counts, good=good * counts, rows=1)
    for stratum, part in sums.groupby(keys["within"]) if "within" in keys else [(None, sums)]:
        for by in (one for size in (1, 2) for one in combinations(keys["sensitive"], size)):
            found = part.groupby(list(by))[["all_weight", "counts", "good", "rows"]].sum()
            found = found.drop(keys["exclude"]["race"]) if "exclude" in keys and "race" in by else found
            shares = found.counts / found.all_weight
            yield stratum, by, found.assign(level=found.good / found.counts, base=found.rows * shares)


def named(by, values):
    pairs = zip(by, values if len(by) > 1 else [values], strict=True)
    return " × ".join(one if len(str(one)) > 1 else f"{name} {one}" for name, one in pairs)


def check(people):
    report = people.audit()
    brief, (requirement,) = brief_of(report, Python()), report["requirements"]
    if requirement["doubts"]:
        return None
    bound, tables = requirement["bound"], list(levels(people))
    step = 0.51 if people.is_pay and not people.is_ratio else 0.00051

    def between(low, high):
        return low / high if people.is_ratio else high - low

    # The worst figure is given, and the figure that leads is that of the two groups who are named.
    worst = (min if people.is_ratio else max)(between(one.level.min(), one.level.max()) for _, _, one in tables)
    figures = [numbers("#", one)[0] for one in re.findall(r"(?:It|lowest|widest) is (\S+)", brief.finding)]
    assert figures[-1] == pytest.approx(worst, abs=step)
    place = re.search(r" within (\w+)", brief.harm)
    ((worse, better),) = [
        (one.iloc[low], one.iloc[high])
        for stratum, by, one in tables
        if str(stratum) == (place[1] if place else "None")
        for low, name in enumerate(one.index)
        for high, other in enumerate(one.index)
        if re.search(rf"(^|\. |is ){named(by, name)}( may be)?: [^;]*? for {named(by, other)}\. That", brief.harm, re.I)
    ]
    assert figures[0] == pytest.approx(between(worse.level, better.level), abs=step)
    shown = np.array(numbers(r": \D*#.*?against #", brief.harm)) / (1 if people.is_pay else 100)
    shown = 1 - shown if " were " in brief.harm else shown
    assert shown == pytest.approx([worse.level, better.level], abs=0.51 if people.is_pay else step)
    if people.is_pay:
        assert numbers("That is # each, for #", brief.harm) == pytest.approx(
            [better.level - worse.level, worse.rows], abs=0.51
        )
    elif "or under" not in brief.harm:
        assert numbers("or about #", brief.harm) == pytest.approx([(better.level - worse.level) * worse.base], abs=0.51)

    # The cost is that of the dearest grouping, over all strata, and it names whoever has most of it.
    owed = {}
    for _, by, one in tables:
        best = one.level[one.rows >= 10].max()
        limit = best * bound if people.is_ratio else best - bound
        owed[by] = ((limit - one.level).clip(lower=0) * one.base).add(owed.get(by, 0), fill_value=0)
    is_broken = figures[0] < bound if people.is_ratio else figures[0] > bound
    if is_broken:
        total = max(one.sum() for one in owed.values())
        assert numbers("takes about #", brief.cost) == pytest.approx(
            [max(total, 1)], abs=0.51, rel=0.005 * people.is_pay
        )
    if most := re.search(rf": ([^:]*), with {NUMBER} of the {NUMBER}", brief.harm):
        (own,) = [one for by, one in owed.items() if named(by, one.idxmax()) == most[1]]
        assert numbers("with # of the #", brief.harm) == pytest.approx([own.max(), own.sum()], abs=0.51)

    card = model_card(Dossier.of_report(report, Python()), Byline.of(None, None, None))
    assert numbers(r"\| # \(", card.split("## Requirements")[1]) == pytest.approx([worst], abs=step)
    return brief


def plain_draws(count):
    seeds = range(0, 10**6, len(FLAWS))
    drawn = (draw(seed, is_breach=turn % 4 > 0) for turn, seed in enumerate(seeds))
    return [next(one for one in drawn if set(one.options) <= PLAIN).population for _ in range(count)]


def test_the_generators_audits():
    briefs = [check(people) for people in plain_draws(24)]
    assert {brief.verdict for brief in briefs if brief} == {"pass", "fail", "undecided"}


def uneven(seed):
    """Groups of very different sizes and rates, some of them left out."""
    rng = np.random.default_rng(seed)
    people, races = Population.of(rng, True, 4000), np.array(["Ants", "Bees", "Cats", "Dogs", "Eels"])
    race = rng.choice(5, len(people), p=[0.6, 0.25, 0.08, 0.05, 0.02])
    people.table["race"], people.keys["sensitive"] = races[race], [["race"], ["race", "sex"]][seed % 2]
    people.hidden["level"] = rng.uniform(0.5, 1.4, (5, 2))[race, 1 * people.is_female]
    people.is_ratio = seed % 3 > 0
    people.keys |= {"exclude": {"race": ["Cats", "Bees"]}} if seed % 5 == 0 else {}
    people.draw_outcomes()
    return people


def test_groups_of_uneven_size():
    briefs = [check(uneven(seed)) for seed in range(40)]
    told = " ".join(f"{brief.finding} {brief.harm} {brief.cost}" for brief in briefs)
    assert all(words in told for words in ("The surest figure", "The lowest is", "people affected"))
    sizes = uneven(0).table.race.value_counts()
    share = (sizes["Bees"] + sizes["Cats"]) / 4000
    assert (
        briefs[0].caveats[0]
        == f"Not judged: Bees ({sizes['Bees']:,} rows) and Cats ({sizes['Cats']} rows), {share:.0%} of all."
    )
