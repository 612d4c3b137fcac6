"""The ranking track's part of the report."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, cast

import pandas as pd
from rich.console import Console

from evenhand.core.errors import counted
from evenhand.messages.numbers import number
from evenhand.report import mitigation, terminal
from evenhand.report.brief.choices import Configured, SettingsChange
from evenhand.report.brief.content import Brief, Choice
from evenhand.report.mitigation import FATES, Alternatives, rule_headings
from evenhand.report.section import AuditSection
from evenhand.report.sentences.lists import quality_sentences

if TYPE_CHECKING:
    from evenhand.data.about import SourceAbout
    from evenhand.mitigate.results import RepairRecord
    from evenhand.tabular.ranking.results import RankingDetails

_NAMES = {"baseline": "as it is", "reweighted": "policy gradient", "offsets": "offsets"}
_CURVE = ["phase", "episode", "reward", "performance", "gap"]


class RankingSection(AuditSection):
    template = "ranking.html"
    helpers: ClassVar = {"figure_rows": mitigation.figure_rows}
    has_figures = False
    details: "RankingDetails"

    @property
    def record(self) -> "RepairRecord":
        return self.details["audit"]["repair"]

    def caller(self) -> Configured:
        folder = (self.track.models / "delivered").as_posix()
        use = Choice.without_a_command("Order new lists", f"give them to `evenhand predict --model {folder}`")
        return Configured(self.track.name, remedies=list(self._remedies()), uses=[use])

    def _remedies(self) -> Iterator[SettingsChange]:
        settings, obstacle = self.details["provenance"]["parameters"], self.record["obstacle"]
        sizes = cast("SourceAbout", self.details["dataset"])["rows"]
        if not any(one["fix"] == "offsets" for one in self.details["compared"]):
            yield "Also try one offset for each group.", {"reweigh.repair": "true"}
        if obstacle == "too_few_rows" and 3 * self.audit["rows"] < sum(sizes.values()):
            yield "Hold out more lists for the verdict.", {"split.test": 0.4}
        if obstacle == "too_costly":
            yield "Give up more NDCG.", {"reweigh.max_loss": "null"}
        if obstacle == "harm":
            yield "Accept the harm, and say so in the memo.", {"reweigh.allow_harm": "true"}
        if self.record["guessing_auc"] is not None and not settings["use_attribute"] and obstacle != "too_few_rows":
            yield "Where it is lawful, rank by each person's group.", {"use_attribute": "true"}

    def brief(self) -> Brief:
        brief = super().brief()
        if self.details["delivered"] != "reweighted":
            return brief
        return replace(brief, caveats=("The model was trained again, with learned weights.", *brief.caveats))

    def alternatives(self) -> Alternatives:
        compared, agent = self.details["compared"], self.details["agent"]
        rules = list(compared[0]["rules"])[:2]
        rows = [
            [
                _NAMES[one["fix"]],
                *(number(one["rules"][rule]) for rule in rules),
                number(one["ndcg"]),
                number(one["recall"]),
                FATES[one["fate"]],
            ]
            for one in compared
        ]
        note = f"{counted(len(compared), 'way')} to rank, on the validation lists."
        if agent and len(compared) > 2:
            note += " The agent's weights must have room to pass, while the offsets are as weak as these lists allow."
        note = " ".join([note, *mitigation.path_sentences(self.record)])
        at = self.record["lists"]["at"]
        return Alternatives(
            note, ["Fix", *rule_headings(self.audit, rules), f"NDCG at {at}", "Recall", "Outcome"], rows
        )

    def sentences(self) -> Iterator[str]:
        if self.details["delivered"] == "offsets":
            yield from mitigation.repair_sentences(self.details["audit"])
        elif (agent := self.details["agent"]) and self.details["delivered"] == "reweighted":
            yield f"On the validation lists: {agent['message']}"
            yield from quality_sentences(self.record["lists"])
        yield from super().sentences()

    def show_figures(self, screen: Console) -> None:
        tried = self.alternatives()
        terminal.show_table(screen, ["validation lists", *tried.headings[1:]], tried.rows)
        screen.print()
        if figures := mitigation.figure_rows(self.record):
            terminal.show_table(screen, [self.rows, "before", "after"], figures)

    def tables(self) -> dict[str, pd.DataFrame]:
        agent = self.details["agent"]
        return super().tables() | {"learning": pd.DataFrame(agent["curve"] if agent else [], columns=_CURVE)}
