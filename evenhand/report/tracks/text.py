"""The text track's section."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
from rich.console import Console

from evenhand.core import storage
from evenhand.core.results import ANALYSIS_FILE, RESULTS_FORMAT
from evenhand.fairness.rules import parse_rule
from evenhand.messages.texts import HELD_OUT, first_answers_lost
from evenhand.report import terminal
from evenhand.report.brief.choices import Configured, SettingsChange
from evenhand.report.brief.content import Brief, Choice
from evenhand.report.charts import AFTER, Chart, Curve, Panel
from evenhand.report.section import AuditSection
from evenhand.report.sentences.changes import wider_gaps
from evenhand.report.sentences.findings import analysis_sentences, finding_sentences
from evenhand.report.sentences.swaps import find_line, swap_sentences

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.text.results import Analysis, TextDetails

COLLAPSED = (
    "Debiasing collapsed: on the validation texts, the model largely gave up one of its answers. That is no success, "
    "so the baseline is kept. Lower pg_lambda or learning_rate, or raise kl_weight."
)
_REWARD_OF_METRIC = {"tpr": "tpr_gap", "fnr": "tpr_gap", "fpr": "fpr_gap", "tnr": "fpr_gap", "accuracy": "worst_group"}


class _StoredAnalysis(storage.Versioned):
    data_map: dict[str, object] | None
    attention: dict[str, object]


class TextSection(AuditSection):
    details: "TextDetails"
    template = "text.html"

    def read_extras(self, folder: Path) -> None:
        if not (folder / ANALYSIS_FILE).exists():
            return
        analysis = storage.read_versioned(folder / ANALYSIS_FILE, RESULTS_FORMAT, _StoredAnalysis)
        self.details = {**self.details, "analysis": cast("Analysis", analysis)}

    def caller(self) -> Configured:
        settings = self.details["debias"]["settings"] or {}
        if not isinstance(penalty := settings.get("pg_lambda"), int | float):
            command = f"evenhand text-debias --config {shlex.quote(str(self.config))} --model MODEL --out debiased"
            return Configured(self.track.name, self.config, other_fixes=[Choice("Debias the model.", command)])
        if self._catches_fewer():
            advice = Choice("Add labelled hostile texts to the training rows, and debias again.")
            return Configured(self.track.name, self.config, other_fixes=[advice])
        return Configured(self.track.name, self.config, [self._remedy(settings, penalty)])

    def _catches_fewer(self) -> bool:
        """More generated sentences would not help: the model has failed to learn hostility from them."""
        probe = self.details["audit"]["text"].get("probe")
        if probe is None or not probe["doubts"] or (self.details["debias"]["settings"] or {}).get("sentences") == 0:
            return False
        changes = [line["change"] for line in probe["lines"] if line["name"] == "hostile_caught"]
        return any(change and change["high"] < 0 for change in changes)

    def _remedy(self, settings: Mapping[str, Any], penalty: float) -> SettingsChange:
        """For whatever stands in the way of a pass: the flips, levelling down, or a gap in error rates."""
        text = self.details["audit"]["text"]
        if self.details["debias"]["outcome"] == "collapsed":
            return "Debias more gently.", {"debias.pg_lambda": f"{penalty / 2:g}"}
        if any(one["kind"] == first_answers_lost.name for one in self.audit["notices"]):
            weight = 2 * settings["kl_weight"] or 1
            return "Stay nearer the first model.", {
                "debias.kl_weight": f"{weight:g}",
                "debias.learning_rate": f"{settings['learning_rate'] / 2:g}",
            }
        if "probe" in text and text["probe"]["doubts"]:
            more = 2 * (settings.get("sentences") or 2_500)
            return "Train on more generated sentences.", {"debias.sentences": str(more)}
        if settings["method"] not in ("policy_gradient", "logit_pairing"):
            return "Debias by policy gradient.", {"debias.method": "policy_gradient"}
        unmet = [one["rule"] for one in self.audit["requirements"] if one["verdict"] != "pass"]
        rewards = {_REWARD_OF_METRIC.get(metric) for rule in unmet for metric in parse_rule(rule).metrics}
        if settings["method"] == "policy_gradient" and (keys := sorted(filter(None, rewards))):
            return "Reward smaller gaps between groups.", {
                f"debias.{key}": f"{2 * settings.get(key, 0) or 1:g}" for key in keys
            }
        return "Penalise changed answers more.", {"debias.pg_lambda": f"{2 * penalty or 1:g}"}

    def brief(self) -> Brief:
        brief, caller = super().brief(), self.caller()
        if self.details["debias"]["outcome"] == "collapsed":
            caveats = ("Debiasing collapsed, so the baseline is kept.", *brief.caveats)
            return replace(brief, caveats=caveats, choices=list(caller.fixes(self.audit)))
        if brief.verdict is None:
            limit = Choice(
                "Set a limit, such as this one, to get a verdict.", caller.setting({"audit.max_flip_rate": 0.05})
            )
            return replace(brief, choices=[limit])
        return brief

    def sentences(self) -> Iterator[str]:
        text = self.details["audit"]["text"]
        if self.details["debias"]["outcome"] == "collapsed":
            yield COLLAPSED
        yield from swap_sentences(text)
        if text["models"][-1] not in text["collapsed"]:
            yield from islice(finding_sentences(self.shown), 1)
            yield from wider_gaps(self.shown)
            yield from analysis_sentences(self.shown)

    def show(self, screen: Console) -> None:
        """Only held-out terms show whether a fix reaches beyond the words that it was trained on."""
        self.show_figures(screen)
        for line in self.details["audit"]["text"]["lines"]:
            if line["of"] == HELD_OUT:
                shares = " → ".join(f"{found['value']:.1%}" for found in line["figures"])
                terminal.say(screen, [f"Held-out terms change the answer for {shares} of {line['rows']:,} texts."])
        terminal.show_analyses(screen, self.shown)
        terminal.show_brief(screen, self.brief())

    def learning(self) -> Chart:
        curve = self.details["debias"]["curve"] or []
        wanted = "right label" if find_line(self.details["audit"]["text"], "accuracy") else "first model's mean answer"
        lines = {
            f"Chance of the {wanted}": [point["right_chance"] for point in curve],
            "Chance of a flip": [point["flip_chance"] for point in curve],
        }
        steps = [point["step"] for point in curve]
        panels = [
            Panel(f"{title}, training rows", "debiasing step", [Curve(steps, chances, AFTER)])
            for title, chances in lines.items()
        ]
        return Chart(panels, []) if curve else Chart([], [], "This model was not debiased step by step")

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.figures import chart_figure
        from evenhand.report.tracks.figures import data_map_figure

        mapped = self.details["analysis"]["data_map"]
        yield "data_map", data_map_figure(mapped) if mapped else chart_figure(Chart([], [], "A data map needs labels"))
        yield "learning", chart_figure(self.learning())

    def tables(self) -> dict[str, pd.DataFrame]:
        curve = pd.DataFrame(self.details["debias"]["curve"], columns=["step", "right_chance", "flip_chance"])
        return super().tables() | {"learning": curve.round(6)}
