"""Accuracy at equal gap, beside other mitigators. python -m benchmarks.peers [PART ...]

All but the first two peers need `pip install oxonfair error-parity ecos`. Every method learns from the training rows.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.linear_model import LogisticRegression

from benchmarks.common import SEEDS, mean_and_error, print_table, run
from benchmarks.reweighting import frontier, trainer_for
from evenhand import FairRepair
from evenhand.mitigate.classification.figures import measure_headline
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.classification.peers import CONSTRAINTS, exponentiated_gradient, mixture_chance
from evenhand.mitigate.reweight.policy_gradient import at_target
from evenhand.mitigate.rows import Rows
from evenhand.tabular.workflow import Trainer

TARGETS = (0.01, 0.02, 0.04, 0.06, 0.09, 0.12, 0.16)
BOUNDS = (0.002, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2)
DRAWS = 50
MORE_SEEDS = range(10)
# With an audit this large, and no margin, a repair aims at the bound itself, as the peers do.
ENDLESS = 10**10


class Point(NamedTuple):
    """One model's chance of selecting each test row. A `setting` tells a method's models apart."""

    method: str
    setting: object
    uses_attribute: bool
    chance: np.ndarray
    collapsed: bool = False


Method = Callable[[Trainer, Any, str], Iterator[Point]]


def _weights(trainer: Trainer, baseline: Any, criterion: str) -> Iterator[Point]:
    for setting, found in enumerate(frontier(trainer, TARGETS)):
        score = positive_chance(found.proposal.model, trainer.part("test").features)
        yield Point("weights", setting, False, score >= 0.5, found.collapsed)


def _repaired(trainer: Trainer, baseline: Any, criterion: str, bound: Any, *, use_attribute: bool) -> Point:
    train, test = trainer.train, trainer.part("test")
    fair = FairRepair(baseline, require=f"{criterion}={bound}", use_attribute=use_attribute, allow_harm=True)
    fair.set_params(margin=0, audit_rows=ENDLESS, random_state=trainer.seed)
    fair.fit(train.features, train.outcome.astype(int), sensitive_features=train.slice.astype(str))
    decision = fair.predict(test.features, sensitive_features=test.slice.astype(str))
    return Point("repair", bound, use_attribute, decision, "of the skill" in fair.message_)


def _repair(trainer: Trainer, baseline: Any, criterion: str) -> Iterator[Point]:
    for use_attribute in (False, True):
        for bound in BOUNDS:
            yield _repaired(trainer, baseline, criterion, bound, use_attribute=use_attribute)


def _exponentiated_gradient(trainer: Trainer, baseline: Any, criterion: str) -> Iterator[Point]:
    for bound in (0.005, 0.02, 0.05):
        mitigator = exponentiated_gradient(trainer.classifier, trainer.train, criterion, bound)
        chance = mixture_chance(mitigator, trainer.part("test").features)
        yield Point("ExponentiatedGradient", bound, False, chance)


def _threshold_optimizer(trainer: Trainer, baseline: Any, criterion: str) -> Iterator[Point]:
    train, test = trainer.train, trainer.part("test")
    optimizer = ThresholdOptimizer(estimator=baseline, constraints=CONSTRAINTS[criterion][1], prefit=True)
    optimizer.fit(train.features, train.outcome.astype(int), sensitive_features=train.slice)
    yield Point(
        "ThresholdOptimizer", 0, True, optimizer._pmf_predict(test.features, sensitive_features=test.slice)[:, 1]
    )


def _error_parity(trainer: Trainer, baseline: Any, criterion: str) -> Iterator[Point]:
    from error_parity import RelaxedThresholdOptimizer

    train, test = trainer.train, trainer.part("test")
    for tolerance in (0.02, 0.05):
        optimizer = RelaxedThresholdOptimizer(
            predictor=partial(positive_chance, baseline), constraint=CONSTRAINTS[criterion][1], tolerance=tolerance
        )
        optimizer.fit(X=train.features, y=train.outcome.astype(int), group=train.slice)
        chance = np.mean([optimizer(test.features, group=test.slice) for _ in range(DRAWS)], axis=0)
        yield Point("error-parity", tolerance, True, chance)


def _oxonfair(trainer: Trainer, baseline: Any, criterion: str) -> Iterator[Point]:
    """Both ways: with the attribute at decision time, and with the attribute inferred from the features."""
    import oxonfair

    measures = oxonfair.group_metrics
    limit = measures.pos_pred_rate.max_diff if criterion == "demographic_parity" else measures.equalized_odds_max
    train, test = trainer.train, trainer.part("test")
    guesser = LogisticRegression(max_iter=1000).fit(train.features, train.slice)
    # OxonFair 0.3 fails on a group that is never inferred, so only the others are offered to it.
    guessed = np.flatnonzero(guesser.predict_proba(train.features).max(axis=0) > 2 / 3)
    ways = [False, lambda rows: guesser.predict_proba(rows)[:, guessed]]
    for inferred in ways[: 1 + bool(len(guessed))]:
        data = oxonfair.DataDict(train.outcome.astype(int), train.features, train.slice)
        predictor = oxonfair.FairPredictor(baseline, data, inferred_groups=inferred)
        predictor.fit(measures.accuracy, limit, 0.02)
        decision = predictor.predict(oxonfair.DataDict(test.outcome.astype(int), test.features, test.slice))
        yield Point("OxonFair", 0.02, not inferred, np.asarray(decision, float))


def _figures(test: Rows, chance: np.ndarray, criterion: str) -> tuple[float, float]:
    figures: Any = measure_headline(test.entries(None, chance.astype(float)))
    return figures[criterion], figures["accuracy"]


def _as_drawn(test: Rows, point: Point, criterion: str, seed: int) -> float:
    """The mean gap of its real decisions."""
    draws = np.random.default_rng(seed).random((DRAWS if (point.chance % 1).any() else 1, len(test))) < point.chance
    return float(np.mean([_figures(test, one, criterion)[0] for one in draws]))


def _measured(methods: Sequence[Method], name: str, sensitive: list[str] | None, criterion: str) -> pd.DataFrame:
    found = []
    for seed in SEEDS:
        trainer = trainer_for(name, seed, sensitive=sensitive, objective=criterion, max_loss=None, allow_harm=True)
        baseline, test = trainer.fit_baseline(), trainer.part("test")
        with warnings.catch_warnings(action="ignore"):
            points = [point for method in methods for point in method(trainer, baseline, criterion)]
        for point in points:
            (gap, accuracy), drawn = _figures(test, point.chance, criterion), _as_drawn(test, point, criterion, seed)
            found.append(point._asdict() | {"seed": seed, "gap": gap, "accuracy": accuracy, "drawn": drawn})
    return pd.DataFrame(found).drop(columns="chance")


def _at_its_gap(ours: pd.DataFrame, peer: pd.DataFrame) -> str:
    """Our accuracy less the peer's, by interpolation between our settings' mean gaps."""
    gap = peer.gap.mean()
    sound = ours[~ours.groupby("setting").collapsed.transform("any")]
    is_sound = len(sound) == len(ours) or gap >= sound.groupby("setting").gap.mean().min()
    points = sound if is_sound else ours
    gaps = points.groupby("setting").gap.mean().sort_values()
    accuracy = points.pivot(index="seed", columns="setting", values="accuracy")[gaps.index]
    lead = np.array([np.interp(gap, gaps, row) for row in accuracy.to_numpy()]) - peer.accuracy.to_numpy()
    described = f"{'+' if lead.mean() >= 0 else ''}{mean_and_error(lead, 4)}{'' if is_sound else ' †'}"
    if gap >= gaps.iloc[0]:
        return described
    return f"{described}, at our least gap of {mean_and_error(points.gap[points.setting == gaps.index[0]])}"


def _rows(found: pd.DataFrame) -> Iterator[list[str]]:
    weights, repairs = (found[found.method == method] for method in ("weights", "repair"))
    peers = found.drop([*weights.index, *repairs.index])
    for (method, setting, uses_attribute), peer in peers.groupby(["method", "setting", "uses_attribute"], sort=False):
        yield [
            f"{method}, {setting:g}",
            "yes" if uses_attribute else "no",
            mean_and_error(peer.gap),
            f"{peer.drawn.mean():.3f}",
            mean_and_error(peer.accuracy, 4),
            _at_its_gap(repairs[repairs.uses_attribute == uses_attribute], peer),
            "" if uses_attribute else _at_its_gap(weights, peer),
        ]


def _same_bound_rows(peer: Method, name: str, sensitive: list[str] | None) -> Iterator[list[str]]:
    found, criterion = [], "equalised_odds"
    for seed in MORE_SEEDS:
        trainer = trainer_for(name, seed, sensitive=sensitive, objective=criterion, max_loss=None, allow_harm=True)
        baseline, test = trainer.fit_baseline(), trainer.part("test")
        with warnings.catch_warnings(action="ignore"):
            for theirs in peer(trainer, baseline, criterion):
                ours = [_repaired(trainer, baseline, criterion, theirs.setting, use_attribute=theirs.uses_attribute)]
                if not theirs.uses_attribute:
                    model = at_target(trainer.problem(), cast(float, theirs.setting)).model
                    ours.append(Point("weights", theirs.setting, False, positive_chance(model, test.features) >= 0.5))
                own, *others = (
                    np.array([_as_drawn(test, one, criterion, seed), _figures(test, one.chance, criterion)[1]])
                    for one in (theirs, *ours)
                )
                rival = f"{theirs.method}, {theirs.setting:g}", "yes" if theirs.uses_attribute else "no"
                found += [(*rival, one.method, *own, *(other - own)) for one, other in zip(ours, others, strict=True)]
    frame = pd.DataFrame(found, columns=["peer", "told", "ours", "gap", "accuracy", "wider", "better"])
    for keys, one in frame.groupby(["peer", "told", "ours"], sort=False):
        figures = f"{one.gap.mean():.3f}", f"{one.accuracy.mean():.4f}"
        differences = mean_and_error(one.wider), mean_and_error(one.better, 4)
        yield [", ".join([name, *(sensitive or [])]), *map(str, keys), *figures, *differences]


def same_bound() -> None:
    """Equalised odds, where each side is given the same bound and is judged by the decisions that it really makes.

    A test gap this small is mostly noise, so a comparison at equal test gaps favours whichever side was luckier.
    """
    pairs = [(_oxonfair, "compas", ["race"]), (_error_parity, "compas", None)]
    pairs += [(_oxonfair, "adult", ["sex"]), (_error_parity, "adult", None)]
    headings = ["data", "peer, bound", "uses the attribute", "ours", "its gap", "its accuracy"]
    rows = (row for pair in pairs for row in _same_bound_rows(*pair))
    print_table([*headings, "our gap less its", "our accuracy less its"], rows)


def against(peers: Sequence[Method], name: str, sensitive: list[str] | None, *, criterion: str) -> None:
    rows = _rows(_measured([_weights, _repair, *peers], name, sensitive, criterion))
    print_table(
        [f"{name}, {criterion}", "uses the attribute", "gap", "as drawn", "accuracy", "repair", "weights"], rows
    )


if __name__ == "__main__":
    SIX_SLICES = (_exponentiated_gradient, _threshold_optimizer, _error_parity)
    SETS = {
        "compas": (SIX_SLICES, "compas", None),
        "adult": (SIX_SLICES, "adult", None),
        # One attribute: OxonFair's grid over six slices takes minutes and gigabytes for each fit.
        "oxonfair-compas": ([_oxonfair], "compas", ["race"]),
        "oxonfair-adult": ([_oxonfair], "adult", ["sex"]),
    }
    CRITERIA = {"parity": "demographic_parity", "odds": "equalised_odds"}
    parts = {
        f"{name}-{short}": partial(against, *one, criterion=criterion)
        for name, one in SETS.items()
        for short, criterion in CRITERIA.items()
    }
    run(parts | {"same-bound": same_bound})
