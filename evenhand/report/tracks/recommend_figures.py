"""The recommender's figures. `titles` has each policy's name for a reader."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenhand.fairness.slicing import slice_name
from evenhand.report.charts import PALETTE
from evenhand.report.curves import Chart, Curve, Key, Panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.recommend.results import PolicyResult, Update

_OTHERS = "#BBBBBB"


def _most_offered(rates: np.ndarray, actions: list[str]) -> tuple[np.ndarray, list[str], list[str]]:
    """The rates by policy, slice and item, with the items' names and colours. Those beyond the colours are joined."""
    if len(actions) <= len(PALETTE):
        return rates, actions, PALETTE[: len(actions)]
    kept = np.sort(np.argsort(-rates.max(axis=(0, 1)), kind="stable")[: len(PALETTE) - 1])
    others = np.delete(rates, kept, axis=2).sum(axis=2, keepdims=True)
    names = [*(actions[index] for index in kept), f"{len(actions) - len(kept)} others"]
    return np.concatenate([rates[..., kept], others], axis=2), names, [*PALETTE[: len(kept)], _OTHERS]


class Offered(NamedTuple):
    """Each slice's `shares` of its offers that go to each of the `items`, by the title of each policy."""

    slices: list[str]
    items: list[Key]
    shares: dict[str, np.ndarray]
    title: str = "Who is offered what: each group's share of offers on the test rows"


def offered(policies: list["PolicyResult"], actions: list[str], titles: Mapping[str, str]) -> Offered:
    shown = [one for one in policies if one["policy"] not in ("greedy", "lp_optimum")]
    exposure = np.array([one["offers"]["rates"] for one in shown])
    offers, names, colours = _most_offered(exposure / exposure.sum(axis=2, keepdims=True), actions)
    shares = {titles[one["policy"]]: rates for one, rates in zip(shown, offers, strict=True)}
    return Offered(list(map(slice_name, shown[0]["offers"]["slices"])), list(map(Key, names, colours)), shares)


def offers_figure(found: Offered) -> "Figure":
    from matplotlib.figure import Figure

    from evenhand.report.canvas import labels

    rows = range(len(found.slices))
    figure = Figure(figsize=(10, 1.6 + 0.7 * len(rows) + 0.07 * len(found.items)))
    panels = figure.subplots(2, len(found.shares) // 2, sharex=True, sharey=True).ravel()
    for axes, (title, rates) in zip(panels, found.shares.items(), strict=True):
        starts = rates.cumsum(axis=1) - rates
        bars = [
            axes.barh(rows, rates[:, index], left=starts[:, index], color=item.colour, edgecolor="white")
            for index, item in enumerate(found.items)
        ]
        axes.set(title=title, xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(rows, labels(found.slices))
    names = [f" {name}" for name in labels(item.name for item in found.items)]
    figure.legend(bars, names, loc="outside lower center", ncols=min(len(names), 4))
    figure.suptitle(found.title)
    return figure


def learning_chart(curves: Mapping[str, list["Update"]], titles: Mapping[str, str]) -> Chart:
    headings = ["Reward model's value", *["Preference model's score"] * ("feedback" in curves), "Parity gap"]
    *rewards, parity = panels = [Panel(f"{heading}, training rows", "update", []) for heading in headings]
    keys = []
    for name, curve in curves.items():
        is_tuned = name.startswith("feedback")
        keys.append(key := Key(titles[name], PALETTE[is_tuned], "--" if "unconstrained" in name else "-"))
        updates = [point["update"] for point in curve]
        rewards[is_tuned].curves.append(Curve(updates, [point["reward"] for point in curve], key.colour, key.style))
        parity.curves.append(Curve(updates, [point["parity_gap"] for point in curve], key.colour, key.style))
    return Chart(panels, keys)
