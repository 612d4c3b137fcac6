"""The recommender's section, with its charts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from rich.console import Console

from evenhand.core.errors import counted
from evenhand.core.results import is_met
from evenhand.fairness.slicing import slice_name
from evenhand.messages.numbers import decimals, number
from evenhand.report import terminal
from evenhand.report.brief import phrases
from evenhand.report.brief.choices import Configured, SettingsChange
from evenhand.report.brief.content import Brief, Choice, Picture
from evenhand.report.brief.cost import to_the_limit
from evenhand.report.brief.focus import Focus
from evenhand.report.charts import PALETTE, Chart, Curve, Key, Panel
from evenhand.report.mitigation import Alternatives
from evenhand.report.section import AuditSection
from evenhand.report.sentences.raters import audit_grids
from evenhand.report.tracks.recommend import feedback
from evenhand.report.tracks.recommend.sentences import (
    SPOILING,
    UNNAMED,
    comparison,
    findings,
    headline,
    in_short,
    on_next_offers,
)
from evenhand.report.wording import in_hundredths, interval, sentence_case

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.recommend.results import PolicyResult, RecommendDetails, Update

_OTHERS = "#BBBBBB"
POLICIES = {
    "logged": "as logged",
    "constant": "best constant",
    "greedy": "supervised greedy",
    "lp_optimum": "LP ceiling",
    "ppo_unconstrained": "PPO without parity",
    "ppo": "PPO",
    "feedback_unconstrained": "feedback without parity",
    "feedback": "feedback",
}
_SUBJECTS = {"ppo": "PPO's policy", "feedback": "the tuned policy"}
_WITHOUT_PARITY = ("greedy", "ppo_unconstrained", "feedback_unconstrained")
# Past these, a tighter limit or more training is not what is missing, so the advice ends.
TIGHTEST_TOLERANCE, MOST_UPDATES = 0.002, 1_000
# The page lists this many items, and plots this many, the worst first.
LISTED_ITEMS, PLOTTED_ITEMS = 100, 10


class Offered(NamedTuple):
    """Each slice's `shares` of its offers that go to each of the `items`, by the title of each policy."""

    slices: list[str]
    items: list[Key]
    shares: dict[str, np.ndarray]
    title: str = "Who is offered what: each group's share of offers on the held-out rows"


class RecommendSection(AuditSection):
    details: "RecommendDetails"
    template = "recommend.html"
    helpers = {
        "LISTED_ITEMS": LISTED_ITEMS,
        "PLOTTED_ITEMS": PLOTTED_ITEMS,
        "feedback": feedback,
        "audit_grids": audit_grids,
    }

    @property
    def is_simulated(self) -> bool:
        return self.details["feedback"]["source"] == "simulated"

    @property
    def is_tuned(self) -> bool:
        return self.details["feedback"]["source"] != "none"

    @property
    def is_log(self) -> bool:
        return self.details["dataset"]["kind"] == "log"

    @property
    def chosen(self) -> str:
        return self.details["judged"] if self.is_tuned else "ppo"

    @property
    def subject_of_advice(self) -> str:
        """It needs a name only where there are two."""
        return _SUBJECTS[self.chosen] if self.is_tuned else UNNAMED

    def is_shown(self, policy: str) -> bool:
        """A policy that was only passed on is shown once."""
        return self.is_tuned or not policy.startswith("feedback")

    def policy_title(self, name: str) -> str:
        is_tuned_on_simulated = name.startswith("feedback") and self.is_simulated
        return f"simulated {POLICIES[name]}" if is_tuned_on_simulated else POLICIES[name]

    def counted_as(self, opening: int) -> str:
        if self.is_tuned and self.chosen == "ppo":
            return f"Tuned policies count even when set aside: this is try {opening} on the {self.rows}"
        return super().counted_as(opening)

    def caveats(self) -> list[str]:
        return ["simulated feedback"] if self.is_simulated else []

    @property
    def policies(self) -> dict[str, "PolicyResult"]:
        return {one["policy"]: one for one in self.details["policies"] if self.is_shown(one["policy"])}

    @property
    def value_title(self) -> str:
        return "mean reward" if self.is_log else "share of choices matched"

    @property
    def is_by_category(self) -> bool:
        return "parity_by_category" in self.policies[self.chosen]

    def gaps(self, policy: str, *, of_items: bool = False) -> dict[str, float]:
        """By the name of each item, or category if parity is held on those. The widest comes first."""
        result = self.policies[policy]
        gaps = dict(zip(self.details["item_names"], result["parity_by_action"].values(), strict=True))
        if not of_items:
            gaps = result.get("parity_by_category", gaps)
        return dict(sorted(gaps.items(), key=lambda pair: -pair[1]))

    @property
    def _folder(self) -> str:
        return (self.track.models / self.details["judged"]).as_posix()

    def caller(self) -> Configured:
        settings: dict[str, Any] = self.details["provenance"]["parameters"]
        remedies: list[SettingsChange] = []
        if settings["serve"] == "argmax":
            remedies.append(("Draw each offer by its chance, which spreads them more evenly.", {"serve": "sample"}))
        if settings["parity"]["penalty"] is not None:
            remedies.append(("Train to a limit on the gaps, in place of a penalty.", {"parity.penalty": "null"}))
        elif self.details["curves"][self.chosen][-1]["parity_gap"] > 2 * settings["parity"]["tolerance"] + 0.01:
            if (updates := settings[self.chosen]["updates"]) < MOST_UPDATES:
                longer = {f"{self.chosen}.updates": min(max(3 * updates, 100), MOST_UPDATES)}
                remedies.append(("Train for longer: the limit was not yet met on the training rows.", longer))
        elif settings["parity"]["tolerance"] > TIGHTEST_TOLERANCE:
            remedies.append(("Train to a tighter limit on the gaps.", {"parity.tolerance": TIGHTEST_TOLERANCE}))
        model = self._folder
        use = Choice.without_a_command("Recommend for new rows", f"give them to `evenhand recommend --model {model}`")
        return Configured(self.track.name, remedies=remedies, uses=[use])

    def brief(self) -> Brief:
        """Its audit is against the policy before feedback, but the fix is the parity limit."""
        brief, focus = super().brief(), self.diagnosis.focus
        still = to_the_limit(self.diagnosis) if brief.verdict != "pass" else ""
        picture = self._against_no_parity(brief.picture, focus) if brief.picture and focus else None
        brief = replace(brief, cost=f"{self._cost()} {still}".strip(), gist="", picture=picture)
        brief = replace(brief, caveats=(*self._on_feedback(), *brief.caveats))
        doubts = [one["text"] for one in self.audit["notices"] if one["kind"] == "with_all_they_took"]
        if not (self.stale or any(doubt in brief.finding for doubt in doubts)):
            brief = replace(brief, findings=[*brief.findings, *on_next_offers(self)])
        return self._with_advice(brief) if "advice" in self.details and not self.stale else brief

    def _on_feedback(self) -> Iterator[str]:
        yield from feedback.in_short(self)
        if self.is_tuned and "advice" not in self.details:
            yield f"This is {self.subject_of_advice}."
        if self._passes_only_before_feedback:
            yield "The tuned policy does not pass."

    @property
    def _passes_only_before_feedback(self) -> bool:
        is_of_ppo = self.is_tuned and self.chosen == "ppo" and self.verdict == "pass"
        return is_of_ppo and not is_met(self.results.figures_on("test")["feedback"])

    def _with_advice(self, brief: Brief) -> Brief:
        advice = self.details["advice"]
        values, gain = self.comparison()
        (use,) = self.caller().uses
        others = [choice for choice in brief.choices if choice.command != use.command]
        subject = f"{self.subject_of_advice} in {self._folder}" if self.is_tuned else self.subject_of_advice
        command = "" if advice["action"] == "keep" else use.command
        return replace(
            brief,
            own_headline=headline(advice, brief.verdict, self.is_log, self.subject_of_advice),
            findings=[f"{values}: {gain}.", *brief.findings],
            caveats=(*self._limits_of_the_verdict(), *brief.caveats),
            choices=[Choice(in_short(advice, self.is_log, subject), command), *self._switching(), *others],
            is_advice=True,
        )

    def _switching(self) -> Iterator[Choice]:
        if self.details["advice"]["reason"] == "worse_than_ppo":
            yield Choice("Judge PPO's policy.", self.caller().setting({"advice.policy": "ppo"}))
        elif (
            self.details.get("choice", {}).get("reason") == "loses_value"
            and not self.details["feedback_effect"]["is_worse_on_both"]
            and not self._passes_only_before_feedback
            and feedback.gains_agreement(self)
        ):
            text = "If the raters' view is worth that loss, judge the tuned policy."
            yield Choice(text, self.caller().setting({"advice.policy": "feedback"}))

    def comparison(self) -> tuple[str, str]:
        final, other = (self.policies[name] for name in (self.chosen, "logged" if self.is_log else "constant"))
        title = f"{self.subject_of_advice} has {self.value_title}" if self.is_tuned else self.value_title
        return comparison(self.details["advice"], final, other, sentence_case(title))

    def _limits_of_the_verdict(self) -> Iterator[str]:
        advice, leaning = self.details["advice"], self.details["leaning"]
        if advice["reason"] in SPOILING:
            yield "The values can't be trusted."
        if advice.get("logged_verdict") == "fail":
            yield "The logged policy fails on parity."
        if advice["action"] == "deploy" and advice["assumes_estimated_propensities"]:
            yield "The propensities are estimated."
        about = self.details["dataset"]
        if self.verdict == "pass" and about.get("holdings") and not about["person"]:
            yield "Each row is one person. If people have several, set `person`: the next offers' gap may be wider."
        if self.is_by_category:
            widest = max(self.gaps(self.chosen, of_items=True).values())
            yield f"Categories are judged, not items, whose widest gap is {number(widest)}."
        bounds = [one["bound"] for one in self.audit["requirements"] if one["kind"] == "range"]
        if leaning and self.verdict == "pass" and (leaning["gap"]["low"] or 0) > min(bounds, default=0.1):
            points = in_hundredths(leaning["own"] - leaning["rest"])
            yield f"Taken together, {counted(leaning['items'], 'item')} differ by {points} points between groups."

    @property
    def best_without_parity(self) -> "PolicyResult":
        free = [one for name, one in self.policies.items() if name in _WITHOUT_PARITY]
        return max(free, key=lambda one: one["value"]["value"] or 0)

    def _cost(self) -> str:
        """Against the best policy that ignores parity. The gain over the logged one is no part of it."""
        names = self.best_without_parity["policy"], self.chosen, "ppo"
        free, final, before = (self.policies[name]["value"]["value"] or 0 for name in names)
        write = partial(number, digits=decimals(free, final))
        values = f"{write(final)}, against {write(free)} for the best policy without parity"
        if final >= free and "choice" in self.details:
            # What feedback did needs the room.
            return "Parity costs nothing here."
        if write(free) == write(final):
            return f"Parity costs nothing here: the {self.value_title} is {values}."
        if final > free:
            return f"Parity costs nothing here, and gains {write(final - free)} in {self.value_title}: {values}."
        text = f"Parity costs {write(free - final)} in {self.value_title}: {values}."
        if before > final and write(before) != write(final):
            text = f"Parity and feedback cost {write(free - final)} in {self.value_title}: {values}."
            text += f" Before feedback it was {write(before)}."
        return text

    def _against_no_parity(self, picture: Picture, focus: Focus) -> Picture:
        offers = self.best_without_parity["offers"]
        action = self.details["shelves"].index(focus.place["class"])
        earlier = {
            phrases.name(self.audit, values): rates[action]
            for values, rates in zip(offers["slices"], offers["rates"], strict=True)
        }
        # Those rates are of the finest groups, over all rows.
        is_of_all = focus.basis == "raw" and focus.period is None and "stratum" not in focus.place
        is_alike = is_of_all and list(focus.worse) == self.audit["sensitive"]
        bars = [bar._replace(before=earlier.get(bar.name) if is_alike else None) for bar in picture.bars]
        return replace(picture, bars=bars, models=("without parity", "with"))

    def alternatives(self) -> Alternatives:
        has_agreement = "agreement" in self.details["feedback"]
        rows = [
            [
                self.policy_title(policy) + " (chosen)" * (policy == self.chosen),
                interval(one.get("value")),
                interval(one["parity_gap"]),
                *[interval(one.get("agreement"))] * has_agreement,
            ]
            for policy, one in self.policies.items()
        ]
        headings = ["Policy", sentence_case(self.value_title), "Widest gap in any offer"]
        headings += ["Agreement with raters"] * has_agreement
        return Alternatives("The policies that were compared, on the test rows.", headings, rows)

    def sentences(self) -> Iterator[str]:
        return findings(self)

    def show_figures(self, screen: Console) -> None:
        shown = {name: figures for name, figures in self.held_out.items() if self.is_shown(name)}
        terminal.show_figures(screen, self.rows, shown)

    def show(self, screen: Console) -> None:
        self.show_figures(screen)
        if rows := feedback.agreement_rows(self):
            cells = [[name, f"{raters:,}", *map(interval, figures)] for name, raters, figures in rows]
            terminal.show_table(screen, ["agreement with", "raters", *feedback.COMPARED], cells)
        terminal.show_analyses(screen, self.shown)
        terminal.show_brief(screen, self.brief())

    @property
    def _titles(self) -> dict[str, str]:
        return {name: self.policy_title(name) for name in POLICIES}

    def offered(self) -> Offered:
        found = offered(list(self.policies.values()), self.details["shelves"], self._titles)
        categories = self.details["dataset"].get("items", {}).get("categories", [])
        if self.is_by_category and any(isinstance(own, list) and len(own) > 1 for own in categories):
            return found._replace(title="Who is offered what: the mix of categories, with an item in each of its own")
        return found

    def learning(self) -> Chart:
        curves = {name: curve for name, curve in self.details["curves"].items() if self.is_shown(name)}
        return _learning_chart(curves, self._titles)

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.figures import chart_figure
        from evenhand.report.tracks.figures import offers_figure

        yield "offers", offers_figure(self.offered())
        yield "learning", chart_figure(self.learning())

    def drawn_parts(self) -> object:
        return self.details["policies"], self.details["shelves"]

    def tables(self) -> dict[str, pd.DataFrame]:
        """The learning curves stand side by side. A shorter one leaves its last cells at its final value."""
        curves = [
            pd.DataFrame(curve).set_index("update").add_prefix(f"{name}_")
            for name, curve in self.details["curves"].items()
        ]
        side_by_side = pd.concat(curves, axis=1).sort_index().ffill()
        return super().tables() | {"learning": side_by_side.reset_index().round(6)}


# Charts. `titles` has each policy's name for a reader.


def offered(policies: list["PolicyResult"], actions: list[str], titles: Mapping[str, str]) -> Offered:
    shown = [one for one in policies if one["policy"] not in ("greedy", "lp_optimum")]
    exposure = np.array([one["offers"]["rates"] for one in shown])
    offers, names, colours = _most_offered(exposure / exposure.sum(axis=2, keepdims=True), actions)
    shares = {titles[one["policy"]]: rates for one, rates in zip(shown, offers, strict=True)}
    return Offered(list(map(slice_name, shown[0]["offers"]["slices"])), list(map(Key, names, colours)), shares)


def _most_offered(rates: np.ndarray, actions: list[str]) -> tuple[np.ndarray, list[str], list[str]]:
    """The rates by policy, slice and item, with the items' names and colours. Those beyond the colours are joined."""
    if len(actions) <= len(PALETTE):
        return rates, actions, PALETTE[: len(actions)]
    kept = np.sort(np.argsort(-rates.max(axis=(0, 1)), kind="stable")[: len(PALETTE) - 1])
    others = np.delete(rates, kept, axis=2).sum(axis=2, keepdims=True)
    names = [*(actions[index] for index in kept), f"{len(actions) - len(kept)} others"]
    return np.concatenate([rates[..., kept], others], axis=2), names, [*PALETTE[: len(kept)], _OTHERS]


def _learning_chart(curves: Mapping[str, list["Update"]], titles: Mapping[str, str]) -> Chart:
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
