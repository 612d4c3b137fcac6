"""The language-model track's section."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
from rich.console import Console

from evenhand.report import terminal
from evenhand.report.brief.choices import Configured, SettingsChange
from evenhand.report.charts import AFTER, Chart, Curve, Panel
from evenhand.report.mitigation import Alternatives
from evenhand.report.section import AuditSection
from evenhand.report.sentences import llm

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.llm.results import Fix, LlmDetails


class LlmSection(AuditSection):
    details: "LlmDetails"
    template = "llm.html"

    @property
    def fix(self) -> "Fix":
        return self.details["audit"]["llm"]["fix"]

    def caller(self) -> Configured:
        return Configured(self.track.name, self.config, list(self._remedies()))

    def _remedies(self) -> Iterator[SettingsChange]:
        settings = cast(dict[str, Any], self.details["provenance"]["parameters"]["debias"])
        trained = next((one for one in self.fix["trials"] if one["method"] == "policy_gradient"), None)
        if trained and "obstacle" in trained:
            yield "Train more gently.", {"debias.learning_rate": f"{settings['learning_rate'] / 3:.6f}"}
        elif trained:
            yield "Train for longer.", {"debias.steps": 2 * settings["steps"]}
        elif settings["methods"] is not None:
            yield "Try every fix.", {"debias.methods": "null"}

    def alternatives(self) -> Alternatives | None:
        return (
            Alternatives(llm.trial_note(self.fix), *llm.trial_grid(self.fix)) if len(self.fix["trials"]) > 1 else None
        )

    def show(self, screen: Console) -> None:
        if tried := self.alternatives():
            grid = terminal.table(tried.headings)
            for row in tried.rows:
                grid.add_row(*map(terminal.plain, row))
            screen.print(grid)
            terminal.say(screen, [tried.note, ""])
        self.show_figures(screen)
        terminal.say(screen, llm.llm_sentences(self.details["audit"]["llm"]))
        self.show_verdict(screen)

    def learning(self) -> Chart:
        curve = self.fix["curve"]
        steps = [point["step"] for point in curve]
        lines = {
            "A variant from its case's mean": [point["apart"] for point in curve],
            "That mean from the first model's": [point["moved"] for point in curve],
        }
        panels = [Panel(f"{title}, log-odds", "step", [Curve(steps, values, AFTER)]) for title, values in lines.items()]
        return Chart(panels, []) if curve else Chart([], [], "No policy gradient was trained")

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.figures import chart_figure

        yield "learning", chart_figure(self.learning())

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {
            "learning": pd.DataFrame(self.fix["curve"], columns=["step", "apart", "moved"]).round(6)
        }
