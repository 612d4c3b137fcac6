"""The recommender's figures. `titles` has each policy's name for a reader."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from evenhand.fairness.slicing import slice_name
from evenhand.report.charts import PALETTE
from evenhand.report.wording import short_label

if TYPE_CHECKING:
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


def offers_figure(policies: list["PolicyResult"], actions: list[str], titles: Mapping[str, str]) -> Figure:
    shown = [one for one in policies if one["policy"] not in ("greedy", "lp_optimum")]
    slices = [short_label(slice_name(one)) for one in shown[0]["offers"]["slices"]]
    exposure = np.array([one["offers"]["rates"] for one in shown])
    offers, names, colours = _most_offered(exposure / exposure.sum(axis=2, keepdims=True), actions)
    figure = Figure(figsize=(10, 1.6 + 0.7 * len(slices) + 0.07 * len(names)))
    panels = figure.subplots(2, len(shown) // 2, sharex=True, sharey=True).ravel()
    for axes, policy, rates in zip(panels, shown, offers, strict=True):
        starts = rates.cumsum(axis=1) - rates
        bars = [
            axes.barh(range(len(slices)), rates[:, item], left=starts[:, item], color=colour, edgecolor="white")
            for item, colour in enumerate(colours)
        ]
        axes.set(title=titles[policy["policy"]], xlim=(0, 1), ylim=(len(slices) - 0.5, -0.5))
        axes.set_yticks(range(len(slices)), slices)
    labels = [f" {short_label(name)}" for name in names]
    figure.legend(bars, labels, loc="outside lower center", ncols=min(len(names), 4))
    figure.suptitle("Who is offered what: each group's share of offers on the test rows")
    return figure


def learning_figure(curves: Mapping[str, list["Update"]], titles: Mapping[str, str]) -> Figure:
    figure = Figure(figsize=(10, 3))
    headings = ["Reward model's value", *["Preference model's score"] * ("feedback" in curves), "Parity gap"]
    *rewards, parity = panels = figure.subplots(1, len(headings))
    for name, curve in curves.items():
        is_tuned = name.startswith("feedback")
        style = {"color": PALETTE[is_tuned], "ls": "--" if "unconstrained" in name else "-"}
        rewards[is_tuned].plot([point["reward"] for point in curve], **style)
        parity.plot([point["parity_gap"] for point in curve], label=titles[name], **style)
    for axes, title in zip(panels, headings, strict=True):
        axes.set(title=f"{title}, training rows", xlabel="update")
    figure.legend(*parity.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
