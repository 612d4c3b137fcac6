"""PNG figures, drawn from a track's results."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from evenhand.core.results import TrackResults
from evenhand.fairness.slicing import slice_name
from evenhand.report.canvas import styled, write_png
from evenhand.report.charts import AFTER, BEFORE, PALETTE
from evenhand.report.parts import slices_by
from evenhand.report.simulation_figures import simulation_figures
from evenhand.report.text_figures import data_map_figure, debiasing_figure
from evenhand.report.text_sentences import Part
from evenhand.report.wording import POLICIES, TITLES, sentence_case, short_label

MOST_SLICES = 80
_PARTS_WITH_NAMES = ("policies", "search", "scenarios", "deploy")
_MARKERS = {"baseline": "s", "Kamiran-Calders": "D", "ExponentiatedGradient": "^", "ThresholdOptimizer": "v"}


def slices_figure(details: Part) -> Figure:
    audit = details["audit"]
    models = {"baseline": (audit["against"], BEFORE, "s", -0.17), "reweighted": (audit, AFTER, "o", 0.17)}
    entries = slices_by(audit, audit["sensitive"])
    shown = sorted(np.argsort([-entry["rows"] for entry in entries], kind="stable")[:MOST_SLICES])
    figure = Figure(figsize=(11, 1.3 + 0.36 * len(shown)))
    panels = figure.subplots(1, 4, sharey=True)
    for axes, metric in zip(panels, ("auc", "bpsn_auc", "bnsp_auc", "selection_rate"), strict=True):
        for name, (part, colour, marker, shift) in models.items():
            found = [slices_by(part, audit["sensitive"])[index]["metrics"][metric] for index in shown]
            value, low, high = np.array([[one[key] for one in found] for key in ("value", "low", "high")], dtype=float)
            rows = np.arange(len(shown)) + shift
            axes.errorbar(value, rows, xerr=[value - low, high - value], fmt=marker, color=colour, ms=4, label=name)
        axes.set_title("Subgroup AUC" if metric == "auc" else sentence_case(TITLES[metric]))
        axes.grid(axis="x")
    panels[0].set_yticks(range(len(shown)), [short_label(slice_name(entries[index]["slice"])) for index in shown])
    panels[0].set_ylim(len(shown) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    largest = f", the {MOST_SLICES} largest slices" if len(entries) > MOST_SLICES else ""
    figure.suptitle(f"Test rows{largest}, with {100 * audit['confidence']:g}% intervals")
    return figure


def reweighting_figure(details: Part) -> Figure:
    search, figure = details["search"], Figure(figsize=(10, 2.8))
    titles = {"reward": "Reward", "performance": sentence_case(TITLES[search["performance"]]), "gap": "Gap"}
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for phase, colour in zip(dict.fromkeys(point["phase"] for point in search["curve"]), PALETTE, strict=False):
            points = [point for point in search["curve"] if point["phase"] == phase]
            axes.plot(
                [point["episode"] for point in points], [point[key] for point in points], color=colour, label=phase
            )
        if search["curve"]:
            axes.axhline(search["curve"][0][key], color="#555555", ls=":", label="start: Kamiran-Calders weights")
        else:
            axes.text(0.5, 0.5, "The agent's weights were not used", ha="center", transform=axes.transAxes)
        axes.set(title=f"{title} on the training rows", xlabel="episode")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def frontier_figure(details: Part) -> Figure:
    search, figure = details["search"], Figure(figsize=(10, 3.6))
    views = [
        ("gap", search["performance"], f"the objective: {short_label(search['settings']['objective'])}"),
        ("demographic_parity", "accuracy", "demographic parity difference"),
        ("equalised_odds", "accuracy", "equalised odds difference"),
    ]
    methods = dict.fromkeys(["policy gradient", *(one["method"] for one in search["alternatives"])])
    for axes, (across, up, title) in zip(figure.subplots(1, 3), views, strict=True):
        for method, colour in zip(methods, PALETTE, strict=False):
            tried = [one for one in search["alternatives"] if one["method"] == method]

            label = method + " (uses the attribute)" * any(one.get("uses_attribute") for one in tried)
            points = np.array([(one[across], one[up]) for one in tried], dtype=float).reshape(-1, 2)
            style = _MARKERS.get(method, "o")
            axes.plot(*points.T, style, color=colour, ms=5, lw=1, label=label)
        for key, style, label in (("chosen", "o", "chosen"), ("collapsed", "x", "collapsed")):
            if marked := [(one[across], one[up]) for one in search["alternatives"] if one.get(key)]:
                axes.plot(*np.array(marked, dtype=float).T, style, color="black", mfc="none", ms=12, label=label)
        if across == "gap" and search["settings"]["tolerance"] is not None:
            axes.axvline(search["settings"]["tolerance"], color="#555555", ls=":")
        axes.set(xlabel=title, ylabel=TITLES[up], xlim=(0, None))
        axes.grid()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle("Every model tried, on the validation rows. Up and to the left is better.")
    return figure


def offers_figure(details: Part) -> Figure:
    policies = [one for one in details["policies"] if one["policy"] not in ("greedy", "lp_optimum")]
    names, actions = (
        [short_label(slice_name(one)) for one in policies[0]["offers"]["slices"]],
        details["dataset"]["actions"],
    )
    figure = Figure(figsize=(10, 1.6 + 0.7 * len(names) + 0.07 * len(actions)))
    panels = figure.subplots(2, 3, sharex=True, sharey=True).ravel()
    for axes, policy in zip(panels, policies, strict=True):
        rates = np.array(policy["offers"]["rates"])
        bars = [
            axes.barh(range(len(names)), share, left=end - share, **_fill(index))
            for index, (share, end) in enumerate(zip(rates.T, rates.cumsum(axis=1).T, strict=True))
        ]
        axes.set(title=policy_title(policy["policy"], details), xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
    figure.legend(
        bars, [f" {short_label(name)}" for name in actions], loc="outside lower center", ncols=min(len(actions), 5)
    )
    figure.suptitle("Who is offered what: each group's share of offers on the test rows")
    return figure


def _fill(index: int) -> dict[str, str]:
    hatch = ["", "//", "..", "xx", "\\\\", "oo", "--"][index // len(PALETTE)]
    return {"color": PALETTE[index % len(PALETTE)], "edgecolor": "white", "hatch": hatch}


def policy_title(name: str, details: Part) -> str:
    simulated = name.startswith("feedback") and details["feedback"]["source"] == "simulated"
    return f"simulated {POLICIES[name]}" if simulated else POLICIES[name]


def ppo_figure(details: Part) -> Figure:
    figure = Figure(figsize=(10, 3))
    panels = figure.subplots(1, 3)
    for name, curve in details["curves"].items():
        tuned = name.startswith("feedback")
        style = {"color": PALETTE[tuned], "ls": "--" if "unconstrained" in name else "-"}
        panels[int(tuned)].plot([point["reward"] for point in curve], **style)
        panels[2].plot([point["parity_gap"] for point in curve], label=policy_title(name, details), **style)
    for axes, title in zip(panels, ("Reward model's value", "Preference model's score", "Parity gap"), strict=True):
        axes.set(title=f"{title}, training rows", xlabel="update")
    figure.legend(*panels[2].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


FIGURES: dict[str, dict[str, Callable[[Part], Figure]]] = {
    "tabular": {"slices": slices_figure, "learning": reweighting_figure, "frontier": frontier_figure},
    "recommend": {"offers": offers_figure, "learning": ppo_figure},
    "text": {"data_map": data_map_figure, "learning": debiasing_figure},
}


def write_figures(results: TrackResults, folder: Path) -> None:
    details = results.details
    drawn = ((name, draw(details)) for name, draw in FIGURES.get(results.track, {}).items())
    with styled([json.dumps([details.get(key) for key in _PARTS_WITH_NAMES], ensure_ascii=False)]):
        for name, figure in simulation_figures(details) if results.track == "simulate" else drawn:
            write_png(folder / f"{name}.png", figure)
