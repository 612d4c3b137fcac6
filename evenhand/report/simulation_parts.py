"""Simulation results as table rows and plain sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evenhand.report.text_sentences import Part
from evenhand.report.wording import NO_VALUE, series

MOST_GROUPS = 24


def spoken(metric: str) -> str:
    return metric.replace("_", " ")


def size(value: float | None) -> str:
    """Simulated figures range from rates to counts in the thousands."""
    if value is None:
        return NO_VALUE
    digits = 0 if abs(value) >= 1_000 else 1 if abs(value) >= 10 else 3
    return f"{round(value, digits) + 0.0:,.{digits}f}".replace("-", "−")


def group_names(result: Part, count: int) -> list[str]:
    names = result["groups"]
    return names if names and len(names) == count else [f"group {number}" for number in range(count)]


def stated(deployed: Part) -> Part:
    """The run with the effects at the strength that the user gave them."""
    return next(result for result in deployed["strengths"] if result["strength"] == 1)


def _of_group(found: Part | None, group: int | None) -> Part | None:
    return found if found is None or group is None else {key: values[group] for key, values in found.items()}


def metric_rows(result: Part) -> Iterator[dict[str, Any]]:
    """One row for each metric and group, with each agent's figure and its difference from the first."""
    agents = list(result["agents"].values())
    for name, found in agents[0]["metrics"].items():
        count = len(found["mean"]) if isinstance(found["mean"], list) else 0
        groups: list[tuple[int | None, str]] = list(enumerate(group_names(result, count)[:MOST_GROUPS]))
        for group, label in groups or [(None, "")]:
            cells = [
                [_of_group(agent.get(part, {}).get(name), group) for part in ("metrics", "difference")]
                for agent in agents
            ]
            yield {"metric": name, "group": label, "cells": cells}


def direction(difference: Part) -> int:
    """1 or -1 where the interval excludes 0."""
    return (
        0
        if difference["low"] is None or difference["low"] * difference["high"] <= 0
        else int(np.sign(difference["low"]))
    )


def simulation_sentences(details: Part) -> Iterator[str]:
    for name, result in details["scenarios"].items():
        first, clauses = next(iter(result["agents"].values()))["metrics"], []
        for metric in (result["utility"], result["gap"]):
            if metric and not isinstance(first[metric]["mean"], list):
                values = [
                    f"{size(agent['metrics'][metric]['mean'])} ({label})" for label, agent in result["agents"].items()
                ]
                clauses.append(f"{spoken(metric)} {series(values, 8)}")
        yield f"{name}, after {result['steps']:,} steps: {'; '.join(clauses)}."
    if deployed := details["deploy"]:
        yield from deployment_sentences(deployed)


def deployment_sentences(deployed: Part) -> Iterator[str]:
    if not deployed["strengths"]:
        yield f"The tabular models were not deployed: simulate.deploy.effects has none for {deployed['dataset']}."
        return
    result = stated(deployed)
    gaps = {name: agent["curves"]["approval_gap"]["mean"] for name, agent in result["agents"].items()}
    courses = [f"from {size(gap[0])} to {size(gap[-1])} under the {name} model" for name, gap in gaps.items()]
    yield (
        f"What if the tabular models ran for {result['steps']} rounds with the stated effects? "
        f"The gap in approvals goes {series(courses)}."
    )
    words = {-1: "surely narrower", 0: "not surely different", 1: "surely wider"}
    for metric, name in {"approval_gap": "approvals", "success_chance_gap": "the chance of success"}.items():
        by_direction: dict[int, list[str]] = {}
        for one in deployed["strengths"]:
            change = list(one["agents"].values())[-1]["difference"][metric]
            by_direction.setdefault(direction(change), []).append(f"{one['strength']:g}")
        clauses = [f"{words[sign]} at strength {series(strengths, 20)}" for sign, strengths in by_direction.items()]
        ending = "so that depends on the assumed effects" if clauses[1:] else "which is every strength tried"
        yield f"With reweighting, the final gap in {name} is {'; '.join(clauses)}, {ending}."
