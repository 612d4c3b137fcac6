"""The sections for an audit of raters and for a reward model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from rich.console import Console

from evenhand.core.results import Verdict
from evenhand.raters.results import Concluded, Named, RatersDetails, RewardDetails
from evenhand.raters.rules import worst_check
from evenhand.report import terminal
from evenhand.report.brief.content import Aside, Bar, Brief, Choice, Picture
from evenhand.report.section import Section
from evenhand.report.sentences import raters as words
from evenhand.report.sentences.raters import Grid

MOST_BARS = 8
MOST_ROWS = 30


class _FeedbackSection(Section):
    template = "raters_track.html"
    has_figures = False

    @property
    def concluded(self) -> Concluded:
        return self.details["audit"]

    @property
    def is_judged(self) -> bool:
        return True

    @property
    def verdict(self) -> Verdict | None:
        return self.concluded["verdict"]

    @property
    def confidence(self) -> float:
        return self.concluded["confidence"]

    def grids(self) -> list[Grid]:
        raise NotImplementedError

    def terminal_grids(self) -> list[Grid]:
        raise NotImplementedError

    def rule_sentences(self) -> Iterator[str]:
        return words.rule_sentences(self.concluded)

    def tables(self) -> dict[str, pd.DataFrame]:
        groups: Sequence[Any] = self.details["audit"]["groups"]
        return {"slices": pd.DataFrame([_flat(group) for group in groups], columns=None if groups else ["group"])}

    def _open_choices(self) -> Iterator[Choice]:
        """For a verdict that more raters would settle."""
        for rule in self.concluded["requirements"]:
            if rule["verdict"] == "undecided" and (worst := worst_check(rule)) and not rule["doubts"]:
                who = "raters" if worst["subject"] == "all raters" else f"raters of {worst['subject']}"
                yield Choice(f"Ask more {who}. More answers from the same ones narrow the interval little.")
                return

    def show(self, screen: Console) -> None:
        for grid in (one for one in self.terminal_grids() if one.rows):
            terminal.show_table(screen, grid.headings, grid.rows[:MOST_ROWS])
            more = f" {len(grid.rows) - MOST_ROWS} more groups are in the report." * (len(grid.rows) > MOST_ROWS)
            terminal.say(screen, [f"{grid.note}{more}", ""])
        brief = self.brief()
        told = " ".join([brief.headline, brief.finding, brief.harm, brief.cost])
        if others := [line for line in self.sentences() if line not in told]:
            terminal.say(screen, [*others, ""])
        self.show_verdict(screen)

    def show_verdict(self, screen: Console) -> None:
        if len(self.concluded["requirements"]) > 1:
            terminal.say(screen, [*self.rule_sentences(), ""])
        terminal.show_brief(screen, self.brief())


def _flat(group: Mapping[str, Any]) -> dict[str, object]:
    row: dict[str, object] = {}
    for key, value in group.items():
        if isinstance(value, dict):
            row |= {key: value["value"], f"{key}_low": value["low"], f"{key}_high": value["high"]}
        else:
            row[key] = " ".join(value) if isinstance(value, list) else value
    return row | {"group": words.name_of(Named(attribute=group["attribute"], group=group["group"], raters=0))}


class RatersSection(_FeedbackSection):
    details: RatersDetails

    @property
    def subject(self) -> str:
        audit = self.details["audit"]
        return f"{audit['raters']:,} raters of {self.details['dataset']['name']}"

    def grids(self) -> list[Grid]:
        return words.audit_grids(self.details["audit"])

    def terminal_grids(self) -> list[Grid]:
        return [words.group_grid(self.details["audit"], in_full=False)]

    def sentences(self) -> Iterator[str]:
        return words.audit_sentences(self.details["audit"])

    def plain_brief(self) -> Brief:
        audit = self.details["audit"]
        headline, rules = words.disagreement_headline(audit), list(words.rule_sentences(audit, in_brief=True))
        found = list(words.disagreement_sentences(audit))
        findings = [*rules, headline] if rules else found
        findings += [*words.position_sentences(audit), *map(Aside, words.agreement_sentences(audit))]
        harms = [*words.stereotype_sentences(audit), *words.overruled_sentences(audit)]
        caveats = tuple(words.advantage_sentences(audit))
        own_headline = "" if rules else headline
        return Brief(
            audit["verdict"], findings, harms, "", list(self._choices()), self._picture(), caveats, own_headline
        )

    def _choices(self) -> Iterator[Choice]:
        audit = self.details["audit"]
        position = audit["position"]
        choices = list(self._open_choices())
        if any(one["raters_who_lean"] or any(group["leans"] for group in one["groups"]) for one in audit["judged"]):
            choices.append(Choice("Review the answers of the raters who lean, before anything is trained on them."))
        if words.differing(audit):
            choices.append(Choice("Don't pool these answers as they are: `evenhand reward-train` weighs the groups."))
        is_lopsided = position and not (position["first"]["low"] or 0) <= 0.5 <= (position["first"]["high"] or 1)
        if position and (position["leans"] or (is_lopsided and position["lean"]["value"] is None)):
            choices.append(Choice("Show each pair in both orders, drawn at random."))
        if any("reason" in one for one in audit["disagreement"]):
            choices.append(
                Choice(
                    "Put the same items to several raters of each group, or see whom `evenhand reward-train` serves."
                )
            )
        if any(rule["metric"] == "alpha" and rule["verdict"] == "fail" for rule in audit["requirements"]):
            choices.append(Choice("Make the instructions clearer, or put each item to more raters."))
        if not choices and audit["verdict"] in ("fail", "undecided"):
            choices.append(Choice("Don't train on these answers yet. Read the requirements in the report."))
        if not audit["disagreement"]:
            choices.append(Choice("Name the raters' attributes as `sensitive`."))
        yield from choices[:3] or [
            Choice("Train on these answers with `evenhand reward-train`, which checks each group again.")
        ]

    def _picture(self) -> Picture | None:
        audit = self.details["audit"]
        found = words.groups_found(audit, "overruled")
        lead = max(found, key=lambda one: one["overruled_beyond"]["value"] or 0, default=None)
        attribute = lead["attribute"] if lead else next((one["attribute"] for one in words.differing(audit)), None)
        groups = [
            one for one in audit["groups"] if one["attribute"] == attribute and one["overruled"]["value"] is not None
        ]
        groups.sort(key=lambda one: -(one["overruled"]["value"] or 0))
        bars = [Bar(words.name_of(one), one["overruled"], is_marked=one in found) for one in groups[:MOST_BARS]]
        return (
            Picture("Preferences that the majority overrules", bars, words.percent, len(groups), is_high_good=False)
            if bars
            else None
        )


class RewardSection(_FeedbackSection):
    details: RewardDetails
    unit = "raters"

    def grids(self) -> list[Grid]:
        return words.reward_grids(self.details["audit"])

    def terminal_grids(self) -> list[Grid]:
        audit = self.details["audit"]
        groups = words.served_grid(audit["groups"], "", in_full=False)
        return [groups, words.method_grid(audit, in_full=False)] if audit["groups"] else []

    def sentences(self) -> Iterator[str]:
        audit = self.details["audit"]
        if audit["model"] != "linear":
            how = "fine-tuned" if audit["is_fine_tuned"] else "with only its last layer learned"
            yield f"The model is {audit['model']}, {how}."
        yield from words.overall_sentences(audit)
        yield from words.shortfall_sentences(audit)
        agreements = [one for one in audit["groups"] if one["agreement"]["value"] is not None]
        lowest = min(agreements, key=lambda one: one["agreement"]["value"] or 0, default=None)
        if lowest and lowest is not words.worst_served(audit):
            own = f", where its own model gets {words.percent(lowest['own']['value'])}" * (
                lowest["own"]["value"] is not None
            )
            share = words.percent(lowest["agreement"]["value"])
            yield f"Agreement is lowest for {words.name_of(lowest)}, at {share}{own}."

    def plain_brief(self) -> Brief:
        audit = self.details["audit"]
        findings = [*words.rule_sentences(audit, in_brief=True), *words.overall_sentences(audit)]
        if audit["verdict"] is None and (audit["agreement"]["low"] or 1) <= 0.5:
            findings.append("That is not surely better than a coin.")
        harms, choices = list(words.shortfall_sentences(audit)), list(self._choices())[:3]
        kind = "linear" if audit["model"] == "linear" else "built on that encoder"
        caveats = (f"The own models are {kind} too, and show only what they can learn.",) * (audit["verdict"] == "pass")
        return Brief(audit["verdict"], findings, harms, words.cost_sentence(audit), choices, self._picture(), caveats)

    def _setting(self, key: str, value: str) -> str:
        return (
            self.caller().setting({key: value})
            if "." in key or self.config is None
            else f"{key}: {value}  # in {self.config}"
        )

    def _choices(self) -> Iterator[Choice]:
        audit = self.details["audit"]
        if audit["verdict"] == "pass":
            yield Choice(
                "Use the model, and judge it again when the raters change. Load it with `evenhand.load_reward_model`."
            )
            return
        if not audit["groups"]:
            yield Choice("Name the raters, and their attributes as `sensitive`.")
            return
        if audit["verdict"] is None:
            yield Choice("Set a limit on the shortfall.", self._setting("audit.require", "[shortfall=0.05]"))
        if audit["verdict"] == "fail" and audit["method"] != "minimax":
            yield Choice("Weigh the groups by their shortfall.", self._setting("method", "minimax"))
        elif audit["verdict"] == "fail" and any(
            one["metric"] == "shortfall" and one["verdict"] == "fail" for one in audit["requirements"]
        ):
            yield Choice(
                "One reward may not serve these groups. Train one for each, with `filter`, or accept a wider limit."
            )
        elif audit["verdict"] is not None:
            yield from list(self._open_choices()) or [
                Choice("Gather more answers, or give the model more to go by: features, or an encoder.")
            ]

    def _picture(self) -> Picture | None:
        audit = self.details["audit"]
        if (worst := words.worst_served(audit)) is None:
            return None
        groups = [
            one
            for one in audit["groups"]
            if one["attribute"] == worst["attribute"] and one["shortfall"]["value"] is not None
        ]
        groups.sort(key=lambda one: -(one["shortfall"]["value"] or 0))
        bars = [
            Bar(
                words.name_of(one),
                one["agreement"],
                is_marked=one is worst,
                owed=one["own"]["value"] if (one["shortfall"]["value"] or 0) > 0 else None,
            )
            for one in groups[:MOST_BARS]
        ]
        bars = (
            bars
            if audit["is_pooled"]
            else [bar._replace(before=one["pooled"]["value"]) for bar, one in zip(bars, groups, strict=False)]
        )
        picture = Picture("Preferences that the model shares", bars, words.percent, len(groups))
        return replace(picture, models=("pooled", "delivered"))
