"""One report of each kind that a first screen must serve, on rows whose counts are known."""

import shlex
from functools import cache

import numpy as np
import pandas as pd

from evenhand import audit
from tests.helpers import audit_frame, people, selections, staff

FOUR_FIFTHS = "impact_ratio>=0.8"
AWKWARD = [
    "<script>document.title='run'</script>",
    "$x_1$",
    "=1+1",
    "[bold red]x[/] :smile:",
    "{{ 7*7 }}",
    "$\\broken{$",
    "女性・非正規雇用",
    "نساء فوق الخمسين",
    "A very long name of a group, as a census would write it out in full " * 2 + "W" * 70,
]


def named(names, rows=3000):
    frame = people(rows)
    return frame.assign(race=np.array(names)[np.arange(rows) % len(names)])


def compared(frame, *sensitive, **options):
    return audit_frame(frame, sensitive, against={"y_score": frame.y_score**2}, require="fpr=0.05", **options)


def loans(favourable=1, require=FOUR_FIFTHS, settings=(), **groups):
    """From each group's (approved, size)."""
    frame = selections(**groups)
    frame["y_pred"] = frame.y_pred if favourable else 1 - frame.y_pred
    names = ["approved", "declined"]
    return audit_frame(frame, ["group"], require=require, favourable=favourable, decision_names=names, **dict(settings))


def funnel():
    counts = {"screened": [800, 800], "interviewed": [200, 400], "hired": [95, 200]}
    groups = {"sex": ["Women", "Men"]}
    return audit(total=[1000, 1000], stages=counts, sensitive_features=groups, require=FOUR_FIFTHS, favourable=1)


def pay(rule="mean_outcome_ratio>=0.95", **options):
    frame = staff(3000)
    settings = {"task": "regression", "require": rule, "favourable": 1}
    return audit(frame.y_true, sensitive_features=frame[["sex"]], **settings, **options)


def five_hundred_slices():
    frame = people(40_000)
    rng = np.random.default_rng(1)
    frame = frame.assign(sex=rng.integers(0, 25, len(frame)), race=rng.integers(0, 20, len(frame)))
    frame = frame.assign(sex="District " + frame.sex.astype(str), race="Trade " + frame.race.astype(str))
    frame["y_score"] = frame.y_score ** np.where(frame.sex == "District 7", 3, 1)
    return compared(frame.drop(columns="y_pred"), "sex", "race", reference={"race": "Trade 0"})


def alarm():
    """Two fair years, and then two months in which women are approved half as often."""
    months = pd.period_range("2023-01", periods=26, freq="M").astype(str)
    rows = [(month, sex, 1000, 500) for month in months for sex in ("Women", "Men")]
    frame = pd.DataFrame(rows, columns=["month", "sex", "total", "approved"])
    frame.loc[(frame.month >= "2025") & (frame.sex == "Women"), "approved"] = 250
    counts = {"total": frame.total, "selected": frame.approved, "period": frame.month}
    return audit(sensitive_features=frame[["sex"]], require=FOUR_FIFTHS, favourable=1, **counts)


def estimated():
    chances = pd.DataFrame(np.random.default_rng(0).dirichlet([0.2] * 9, 600), columns=AWKWARD)
    return compared(people(), "sex", estimated={"race": chances})


def searched():
    frame = named(AWKWARD).assign(y_pred=lambda rows: rows.y_true ^ rows.race.isin(AWKWARD[::8]))
    return audit_frame(frame, ["sex"], search=frame.race.rename(AWKWARD[0]))


_ORDINARY = {
    "pass": lambda: loans(Women=(2400, 5000), Men=(2500, 5000)),
    "fail": lambda: loans(Women=(300, 1000), Men=(600, 1000), Others=(450, 1000)),
    "undecided": lambda: loans(Women=(45, 100), Men=(60, 100)),
    "harmful": lambda: loans(0, Women=(300, 1000), Men=(600, 1000)),
    "pay": pay,
    "adjusted pay": lambda: pay("mean_outcome=500 adjusted", adjust_for=staff(3000)[["grade", "years"]]),
    "funnel": funnel,
    "500 slices": five_hundred_slices,
    "alarm": alarm,
    "3 slices": lambda: compared(people(), "race", reference={"race": "a"}),
    "60 slices": lambda: compared(named([f"district {index}" for index in range(30)]), "sex", "race"),
    "no labels": lambda: loans(a=(5, 50), b=(0, 2), settings={"min_size": 5}),
    "scores only": lambda: audit(y_score=np.arange(100.0), sensitive_features=list("ab") * 50),
    "one group": lambda: compared(people().assign(sex="F"), "sex"),
    "tiny slices": lambda: compared(people(9), "sex", "race"),
    "strata": lambda: compared(people(), "sex", within=people().race),
    "classes": lambda: audit(
        people().race, people(seed=1).race, sensitive_features=people().sex, against={"y_pred": people(seed=2).race}
    ),
}
_WITH_AWKWARD_NAMES = {
    "awkward names": lambda: compared(named(AWKWARD), "sex", "race"),
    "estimated": estimated,
    "searched": searched,
    "periods": lambda: compared(named(AWKWARD), "sex", "race", period=np.arange(3000) // 300),
}
ORDINARY, CASES = list(_ORDINARY), [*_ORDINARY, *_WITH_AWKWARD_NAMES]


@cache
def case(name):
    return (_ORDINARY | _WITH_AWKWARD_NAMES)[name]()


def commands_in(printed):
    """The arguments of each of Evenhand's commands under "What to do"."""
    lines = printed.split("What to do:")[1].replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.strip().startswith("evenhand ")]
