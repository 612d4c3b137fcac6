"""Estimated groups, against a known truth. python -m benchmarks.estimated [PART ...]"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

from benchmarks.common import print_table, run, seconds
from evenhand import audit

TRIALS = 500
POPULATION = 2_000_000
SIX_GROUPS = (1.8, 0.4, 0.5, 0.2, 0.03, 0.1)


@dataclass(frozen=True)
class World:
    """People whose true chances of each group are Dirichlet, and the ways in which their probabilities mislead.

    Attributes:
        rates: Each group's chance of a positive decision, or its median for a number.
        direct: What the chance of the second group adds to the log-odds of a decision, whatever one's own group.
        sharpening: The probabilities are the true chances to this power, so above 1 they are too sure.
        known: The share with a true value, among those with a negative and with a positive decision.
        shy: The second group gives its true value only this share as often.
        asked_if_unclear: The further share with a true value, where the chance lies between 0.3 and 0.7.
        women: Each group's share of women, where the audit is crossed with sex.
        labelled: Each group's share with a label, where the others are dropped.
    """

    rows: int = 5_000
    mixture: tuple[float, ...] = (1.2, 0.4)
    rates: tuple[float, ...] = (0.6, 0.32)
    metric: str = "selection_rate"
    direct: float = 0.0
    sharpening: float = 1.0
    known: tuple[float, float] = (0.0, 0.0)
    shy: float = 1.0
    asked_if_unclear: float = 0.0
    women: tuple[float, float] | None = None
    labelled: tuple[float, float] | None = None
    rows_a_person: int = 1
    is_weighted: bool = False

    def draw(self, rng: np.random.Generator, rows: int) -> pd.DataFrame:
        chances = rng.dirichlet(self.mixture, rows // self.rows_a_person)
        group = (rng.random(len(chances))[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        rate = np.take(self.rates, group)
        label = rng.random(len(group)) < np.where(group == 1, 0.3, 0.6)
        outcome = rng.random(len(group)) < special.expit(
            special.logit(rate) + self.direct * chances[:, 1] + (self.metric == "tpr") * label
        )
        frame = pd.DataFrame({"group": group, "label": 1.0 * label, "outcome": 1.0 * outcome})
        if self.metric == "mean_outcome":
            frame["outcome"] = rate * rng.lognormal(0, 1, len(group))
        stated = chances**self.sharpening
        frame[[f"g{index}" for index in range(len(self.mixture))]] = stated / stated.sum(axis=1, keepdims=True)
        is_known = rng.random(len(group)) < np.take(self.known, outcome.astype(int)) * np.where(group == 1, self.shy, 1)
        is_known |= (abs(chances[:, 1] - 0.5) < 0.2) & (rng.random(len(group)) < self.asked_if_unclear)
        frame["race"] = np.where(is_known, np.char.add("g", group.astype(str)), "")
        frame["weight"] = rng.lognormal(0, 0.7, len(group)) if self.is_weighted else 1.0
        if self.women:
            frame["sex"] = np.where(rng.random(len(group)) < np.take(self.women, group), "F", "M")
        if self.labelled:
            frame["label"] = frame["label"].where(rng.random(len(group)) < np.take(self.labelled, group))
        return frame.loc[frame.index.repeat(self.rows_a_person)].reset_index(names="person")

    def truth(self) -> np.ndarray:
        everyone = self.draw(np.random.default_rng(0), POPULATION)
        counted = everyone[everyone["label"] == 1] if self.metric == "tpr" else everyone
        return counted.groupby("group")["outcome"].mean().to_numpy()

    def audited(self, frame: pd.DataFrame, bound: float, *, is_trusted: bool = True) -> dict[str, Any]:
        names = [f"g{index}" for index in range(len(self.mixture))]
        options: dict[str, Any] = {
            "estimated": {"race": frame[names]},
            "sensitive_features": frame[["sex"] * bool(self.women) + ["race"] * any(self.known)],
            "sample_weight": frame["weight"] if self.is_weighted else None,
            "person": frame["person"] if self.rows_a_person > 1 else None,
            "require": f"{self.metric}_ratio>={bound:.6f}",
            "trust_estimates": is_trusted,
        }
        if self.metric == "mean_outcome":
            return audit(frame["outcome"], task="regression", **options)
        label = frame["label"] if self.metric == "tpr" or self.labelled else None
        return audit(label, frame["outcome"], drop_incomplete=True, missing_at_random=True, **options)


class Outcome(NamedTuple):
    """Over many audits with the bound at the true ratio, so that any pass or fail is wrong."""

    truth: float
    estimates: dict[str, float]
    least_coverage: float
    passes: float
    fails: float
    passes_untrusted: float


def simulate(world: World, trials: int) -> Outcome:
    """Coverage is the lowest over the slices' intervals, the gap's and the ratio's."""
    truth = world.truth()
    ratio = truth.min() / truth.max()
    rng = np.random.default_rng(1)
    covers, estimates, verdicts, untrusted = [], [], [], 0
    for _ in range(trials):
        report = world.audited(frame := world.draw(rng, world.rows), ratio)
        untrusted += report["verdict"] == "pass" == world.audited(frame, ratio, is_trusted=False)["verdict"]

        def finest(summary: dict[str, Any], by: list[str] = report["sensitive"]) -> dict[str, Any]:
            return next(gap for gap in summary["gaps"] if gap["by"] == by and gap["metric"] == world.metric)

        own = [entry for entry in report["slices"] if "race" in entry["slice"]]
        pairs = [(entry["metrics"][world.metric], truth[int(entry["slice"]["race"][1:])]) for entry in own]
        pairs += [(finest(report)["range"], np.ptp(truth)), (finest(report)["ratio"], ratio)]
        covers.append([found["value"] is None or found["low"] <= true <= found["high"] for found, true in pairs])
        estimates.append({name: finest(one, ["race"])["ratio"]["value"] for name, one in report["estimates"].items()})
        verdicts.append(report["verdict"])
    passes, fails = (verdicts.count(verdict) / trials for verdict in ("pass", "fail"))
    return Outcome(
        ratio,
        pd.DataFrame(estimates).mean().to_dict(),
        np.mean(covers, axis=0).min(),
        passes,
        fails,
        untrusted / trials,
    )


AS_ASSUMED = {
    "5,000 rows": World(),
    "300 rows": World(rows=300),
    "near the bound": World(rates=(0.6, 0.5)),
    "weak probabilities": World(rows=20_000, mixture=(9, 3)),
    "rates of 2% and 1%": World(rates=(0.02, 0.01)),
    "rates of 99% and 90%": World(rates=(0.99, 0.9)),
    "six groups, one of 1%": World(rows=10_000, mixture=SIX_GROUPS, rates=(0.6, 0.35, 0.45, 0.65, 0.4, 0.5)),
    "true positive rate, unequal base rates": World(metric="tpr"),
    "log-normal pay": World(rows=2_000, metric="mean_outcome"),
    "crossed with sex": World(women=(0.5, 0.5)),
    "survey weights": World(is_weighted=True),
    "five rows a person": World(rows_a_person=5),
    "80% and 40% have a label": World(labelled=(0.8, 0.4)),
    "150 true values": World(known=(0.03, 0.03)),
}
NOT_AS_ASSUMED = {
    "the address adds to the harm": World(direct=-0.6),
    "the address offsets it": World(direct=0.6),
    "too sure": World(sharpening=2),
    "too unsure": World(sharpening=0.6),
    "crossed with sex; 50% and 70% are women": World(women=(0.5, 0.7)),
    "adds to the harm; 20% known": World(direct=-0.6, known=(0.2, 0.2)),
    "offsets it; 20% known": World(direct=0.6, known=(0.2, 0.2)),
    "too sure; 20% known": World(sharpening=2, known=(0.2, 0.2)),
    "too sure; known for 10% of the declined, 40% of the approved": World(sharpening=2, known=(0.1, 0.4)),
    "too sure; 4% known, and 60% of the unclear": World(sharpening=2, known=(0.04, 0.04), asked_if_unclear=0.6),
    "too sure; 20% known, but 10% of the second group": World(sharpening=2, known=(0.2, 0.2), shy=0.5),
}


def _table(worlds: dict[str, World]) -> Callable[[], None]:
    def show() -> None:
        outcomes = Parallel(-1, return_as="generator")(delayed(simulate)(world, TRIALS) for world in worlds.values())
        estimators = ["weighted", "regression", "corrected"]
        rows = (
            [
                name,
                f"{one.truth:.2f}",
                *(f"{one.estimates[key]:.2f}" if key in one.estimates else "" for key in estimators),
                *(f"{share:.1%}" for share in (one.least_coverage, one.passes_untrusted, one.passes, one.fails)),
            ]
            for name, one in zip(worlds, outcomes, strict=True)
        )
        print_table(
            ["setting", "true ratio", *estimators, "least coverage", "wrong pass", "if trusted", "wrong fail"], rows
        )

    return show


def speed() -> None:
    world = AS_ASSUMED["six groups, one of 1%"]
    frame = world.draw(np.random.default_rng(0), 10**6)
    estimated = {"race": frame.filter(regex=r"g\d")}
    took = seconds(lambda: audit(frame["label"], frame["outcome"], estimated=estimated, require="impact_ratio>=0.8"))
    print(f"\nA million rows and six groups, with labels: {took:.1f} s")


if __name__ == "__main__":
    run({"assumed": _table(AS_ASSUMED), "broken": _table(NOT_AS_ASSUMED), "speed": speed})
