"""What planning has learned, and a planner's file."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NotRequired, Self

import numpy as np
from typing_extensions import TypedDict

from evenhand.core import storage
from evenhand.core.errors import OWN_PACKAGE, InputError
from evenhand.simulate.base import Environment, Policy, Rng, training_rng
from evenhand.simulate.planning.linear import LinearPlan, Scales, plan_for
from evenhand.simulate.planning.plans import Chooser, Plan, count_features, steered
from evenhand.simulate.planning.trials import Limit

PLANNER_FORMAT = 2


class Learned(NamedTuple):
    """A fixed `rule`, and the `chooser` of a planner that set out from it. A linear plan has its `scales`."""

    rule: np.ndarray
    chooser: Chooser | None = None
    scales: Scales | None = None

    def plan(self, environment: Environment) -> Plan:
        return plan_for(environment, self.scales)

    def policy(self, steps: int, environment: Environment, runs: int, rng: Rng) -> Policy:
        plan = self.plan(environment)
        if self.chooser:
            return steered(plan.steered_from(self.rule)[0], steps, runs, self.chooser, rng)
        choices = np.tile(self.rule, (runs, 1))
        return lambda state: plan.act(choices, state, rng)

    def fits(self, environment: Environment) -> bool:
        plan = self.plan(environment)
        if len(self.rule) != plan.size or not self.chooser:
            return len(self.rule) == plan.size
        steering = plan.steered_from(self.rule)[0]
        features = count_features(steering, environment.start(1, training_rng(0)))
        return (self.chooser.layers[0][0].shape[1], len(self.chooser.layers[-1][1])) == (features, steering.size)


def kind_of(environment: Environment) -> str | None:
    """The import path of its class. Evenhand's own need none where they have a plan that is tuned to their family."""
    kind = type(environment)
    if kind.__module__.partition(".")[0] == OWN_PACKAGE and plan_for(environment).is_tuned:
        return None
    return f"{kind.__module__}.{kind.__qualname__}"


@dataclass(frozen=True)
class StoredPlanner:
    """A trained planner as one JSON file of plain numbers, which runs without torch and loads without pickle.

    It has the `environment`'s settings, the `steps` and the `limit` that it was trained for. With a `kind`, it is for
    that class alone, and for spaces of that `layout`. It may have what was learned without the limit, as `unlimited`.
    """

    family: str
    environment: dict[str, object]
    steps: int
    limit: Limit | None
    learned: Learned
    unlimited: Learned | None = None
    kind: str | None = None
    layout: tuple[str, ...] = ()

    def save(self, path: Path) -> None:
        """In format 1 where that holds it all."""
        stored = _PlannerFile(
            format=PLANNER_FORMAT if self.kind else 1,
            family=self.family,
            environment=self.environment,
            steps=self.steps,
            gap=self.limit.gap if self.limit else None,
            max_gap=self.limit.max_gap if self.limit else None,
            **_as_numbers(self.learned),
        )
        if self.kind:
            stored["kind"], stored["layout"] = self.kind, list(self.layout)
        if self.unlimited:
            stored["unlimited"] = _as_numbers(self.unlimited)
        storage.write_json(path, stored)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = storage.read_versioned(path, PLANNER_FORMAT, _PlannerFile)
        unlimited, gap, max_gap = stored.get("unlimited"), stored["gap"], stored["max_gap"]
        if not all(map(_fits_together, [stored, unlimited or stored])) or (gap is None) != (max_gap is None):
            raise InputError(f"{path} is damaged: its weights don't fit together.")
        return cls(
            stored["family"],
            stored["environment"],
            stored["steps"],
            None if gap is None or max_gap is None else Limit(gap, max_gap),
            _from_numbers(stored),
            _from_numbers(unlimited) if unlimited else None,
            stored.get("kind"),
            tuple(stored.get("layout", ())),
        )

    def refuse_misfit(self, environment: Environment, name: str) -> None:
        """`name` is the file's, as the user gave it."""
        plan, kind = plan_for(environment), kind_of(environment)
        if kind != self.kind if self.kind else (self.family != environment.family or not plan.is_tuned):
            raise InputError(
                f"{name} is a planner for {self.kind or self.family}, not for {kind or environment.family}."
            )
        scales = [one.scales for one in (self.learned, self.unlimited) if one]
        if self.layout != tuple(plan.layout()):
            raise InputError(f"{name} was trained for other observation or action spaces than {kind} has now.")
        if isinstance(plan, LinearPlan) and any(not one or len(one["centre"]) != plan.seen.count for one in scales):
            raise InputError(f"{name} is damaged: its weights don't fit together.")
        if not all(one.fits(environment) for one in (self.learned, self.unlimited) if one):
            raise InputError(f"{name} was trained for other numbers of groups, scores, sites or communities.")


class _Layer(TypedDict):
    weight: list[list[float]]
    bias: list[float]


class _Numbers(TypedDict):
    fixed_rule: list[float]
    layers: list[_Layer]
    scales: NotRequired[Scales]


class _PlannerFile(storage.Versioned, _Numbers):
    family: str
    environment: dict[str, object]
    steps: int
    gap: str | None
    max_gap: float | None
    kind: NotRequired[str]
    layout: NotRequired[list[str]]
    unlimited: NotRequired[_Numbers]


def _as_numbers(learned: Learned) -> _Numbers:
    layers = learned.chooser.layers if learned.chooser else []
    numbers = _Numbers(
        fixed_rule=learned.rule.tolist(),
        layers=[_Layer(weight=weight.tolist(), bias=bias.tolist()) for weight, bias in layers],
    )
    if learned.scales:
        numbers["scales"] = learned.scales
    return numbers


def _from_numbers(stored: _Numbers) -> Learned:
    layers = [(np.array(one["weight"]), np.array(one["bias"])) for one in stored["layers"]]
    return Learned(np.array(stored["fixed_rule"]), Chooser(layers), stored.get("scales"))


def _fits_together(stored: _Numbers) -> bool:
    width = None
    for layer in stored["layers"]:
        inputs = set(map(len, layer["weight"]))
        if len(inputs) != 1 or len(layer["weight"]) != len(layer["bias"]) or width not in (None, *inputs):
            return False
        if not (np.isfinite(layer["weight"]).all() and np.isfinite(layer["bias"]).all()):
            return False
        width = len(layer["bias"])
    if width is None or not np.isfinite(stored["fixed_rule"]).all():
        return False
    if not (scales := stored.get("scales")):
        return width == len(stored["fixed_rule"])
    sizes = np.array([*scales["spread"], scales["unit"]])
    is_finite = np.isfinite([*sizes, *scales["centre"]]).all()
    return len(scales["centre"]) == len(scales["spread"]) and bool(is_finite and (sizes > 0).all())
