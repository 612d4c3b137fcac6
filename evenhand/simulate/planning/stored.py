"""A trained planner as one JSON file of plain numbers, which runs without torch and loads without pickle."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from typing_extensions import TypedDict

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.simulate.planning.steering import Chooser
from evenhand.simulate.planning.trials import Limit

PLANNER_FORMAT = 1


class _Layer(TypedDict):
    weight: list[list[float]]
    bias: list[float]


class _PlannerFile(storage.Versioned):
    family: str
    environment: dict[str, object]
    steps: int
    gap: str
    max_gap: float
    fixed_rule: list[float]
    layers: list[_Layer]


@dataclass(frozen=True)
class Trained:
    """With the `environment`'s settings, the `steps` and the `limit` that it was trained for."""

    family: str
    environment: dict[str, object]
    steps: int
    limit: Limit
    fixed_rule: np.ndarray
    chooser: Chooser

    def save(self, path: Path) -> None:
        stored = _PlannerFile(
            format=PLANNER_FORMAT,
            family=self.family,
            environment=self.environment,
            steps=self.steps,
            gap=self.limit.gap,
            max_gap=self.limit.max_gap,
            fixed_rule=self.fixed_rule.tolist(),
            layers=[_Layer(weight=weight.tolist(), bias=bias.tolist()) for weight, bias in self.chooser.layers],
        )
        storage.write_json(path, stored)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = storage.read_versioned(path, PLANNER_FORMAT, _PlannerFile)
        if not _fits_together(stored):
            raise InputError(f"{path} is damaged: its weights don't fit together.")
        layers = [(np.array(one["weight"]), np.array(one["bias"])) for one in stored["layers"]]
        limit, fixed_rule = Limit(stored["gap"], stored["max_gap"]), np.array(stored["fixed_rule"])
        return cls(stored["family"], stored["environment"], stored["steps"], limit, fixed_rule, Chooser(layers))


def _fits_together(stored: _PlannerFile) -> bool:
    width = None
    for layer in stored["layers"]:
        inputs = set(map(len, layer["weight"]))
        if len(inputs) != 1 or len(layer["weight"]) != len(layer["bias"]) or width not in (None, *inputs):
            return False
        if not (np.isfinite(layer["weight"]).all() and np.isfinite(layer["bias"]).all()):
            return False
        width = len(layer["bias"])
    return width == len(stored["fixed_rule"]) and bool(np.isfinite(stored["fixed_rule"]).all())
