"""The recommender's section."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from evenhand.fairness.results import excludes_zero
from evenhand.report.brief import phrases
from evenhand.report.brief.callers import Configured, Remedy
from evenhand.report.brief.content import Brief, Choice, Picture
from evenhand.report.brief.cost import to_the_limit
from evenhand.report.brief.focus import Focus
from evenhand.report.brief.focusing import find_focus
from evenhand.report.documents.alternatives import Alternatives
from evenhand.report.section import AuditSection
from evenhand.report.sentences import finding_sentences
from evenhand.report.wording import decimals, interval, number, sentence_case, series

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.recommend.results import AttributeLean, PolicyResult, RecommendDetails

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


class RecommendSection(AuditSection):
    details: "RecommendDetails"
    template = "recommend.html"

    @property
    def is_simulated(self) -> bool:
        return self.details["feedback"]["source"] == "simulated"

    def policy_title(self, name: str) -> str:
        is_tuned_on_simulated = name.startswith("feedback") and self.is_simulated
        return f"simulated {POLICIES[name]}" if is_tuned_on_simulated else POLICIES[name]

    def caveats(self) -> list[str]:
        return ["simulated feedback"] if self.is_simulated else []

    @property
    def _policies(self) -> dict[str, "PolicyResult"]:
        return {one["policy"]: one for one in self.details["policies"]}

    @property
    def _value_title(self) -> str:
        return "mean reward" if self.details["dataset"]["kind"] == "log" else "share of choices matched"

    def caller(self) -> Configured:
        settings: dict[str, Any] = self.details["provenance"]["parameters"]
        remedies: list[Remedy] = []
        if settings["serve"] == "argmax":
            remedies.append(("Draw each offer by its chance, which spreads them more evenly.", {"serve": "sample"}))
        if settings["parity"]["penalty"] is not None:
            remedies.append(("Train to a limit on the gaps, in place of a penalty.", {"parity.penalty": "null"}))
        elif tolerance := settings["parity"]["tolerance"]:
            remedies.append(("Train to a tighter limit on the gaps.", {"parity.tolerance": f"{tolerance / 2:g}"}))
        model = (self.track.models / "feedback").as_posix()
        use = Choice("Recommend for new rows.", f"evenhand recommend --model {model} --csv NEW.csv --out offers.csv")
        return Configured(self.track.name, remedies=remedies, uses=[use])

    def brief(self) -> Brief:
        """Its audit is against the policy before feedback, but the fix is the parity limit."""
        brief, focus = super().brief(), find_focus(self.audit)
        still = to_the_limit(self.audit, focus) if focus and brief.verdict != "pass" else ""
        picture = self._against_no_parity(brief.picture, focus) if brief.picture and focus else None
        return replace(brief, cost=f"{self._cost()} {still}".strip(), picture=picture)

    def _cost(self) -> str:
        policies = self._policies
        free, final = (policies[name]["value"]["value"] for name in ("feedback_unconstrained", "feedback"))
        found, logged = policies["feedback"]["value"], policies["logged"].get("value")
        write = partial(number, digits=decimals(free, final))
        text = f"Parity moves the {self._value_title} from {write(free)} to {write(final)}"
        text += f": between {write(found['low'])} and {write(found['high'])}"
        return f"{text}, against {write(logged['value'])} as logged." if logged else f"{text}."

    def _against_no_parity(self, picture: Picture, focus: Focus) -> Picture:
        offers = self._policies["feedback_unconstrained"]["offers"]
        action = self.details["dataset"]["actions"].index(focus.place["class"])
        earlier = {
            phrases.name(values): rates[action] for values, rates in zip(offers["slices"], offers["rates"], strict=True)
        }
        is_finest = list(focus.worse) == self.audit["sensitive"]
        bars = [bar._replace(before=earlier.get(bar.name) if is_finest else None) for bar in picture.bars]
        return replace(picture, bars=bars, models=("without parity", "with"))

    def alternatives(self) -> Alternatives:
        rows = [
            [
                self.policy_title(policy) + " (chosen)" * (policy == "feedback"),
                interval(one.get("value")),
                interval(one["parity_gap"]),
            ]
            for policy, one in self._policies.items()
        ]
        headings = ["Policy", sentence_case(self._value_title), "Widest gap in any offer"]
        return Alternatives("The policies that were compared, on the test rows.", headings, rows)

    def sentences(self) -> Iterator[str]:
        details = self.details
        policies = self._policies
        source = "simulated feedback" if self.is_simulated else "the raters' feedback"
        before, final = policies["ppo"], policies["feedback"]
        yield (
            f"The widest gap between groups in being offered any one action is {number(before['parity_gap']['value'])} "
            f"before {source} and {interval(final['parity_gap'])} after it. Fine-tuning without the fairness measures "
            f"gives {interval(policies['feedback_unconstrained']['parity_gap'])}."
        )
        yield next(finding_sentences(self.audit), "No two groups can be compared.")
        unit = self._value_title
        yield (
            f"The value ({unit}) is {number(before['value']['value'])} before {source} and {interval(final['value'])} "
            f"after it. Offering everyone {details['constant_action']}, which has perfect parity, is worth "
            f"{number(policies['constant']['value']['value'])}."
        )
        yield from _against_constant([before, final])
        if poor := [POLICIES[name] for name, one in policies.items() if one.get("poor_overlap")]:
            named = series(poor, 8)
            yield f"The log has little evidence on what these policies do, so trust their values less: {named}."
        for result in details["feedback"]["audit"]:
            yield _dependence(source, result)

    def summary_sentences(self) -> Iterator[str]:
        yield from ()

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.tracks import recommend_figures

        details = self.details
        titles = {name: self.policy_title(name) for name in POLICIES}
        yield "offers", recommend_figures.offers_figure(details["policies"], details["dataset"]["actions"], titles)
        yield "learning", recommend_figures.learning_figure(details["curves"], titles)

    def drawn_parts(self) -> object:
        return self.details["policies"]

    def tables(self) -> dict[str, pd.DataFrame]:
        """The learning curves stand side by side. A shorter one leaves its last cells at its final value."""
        curves = [
            pd.DataFrame(curve).set_index("update").add_prefix(f"{name}_")
            for name, curve in self.details["curves"].items()
        ]
        side_by_side = pd.concat(curves, axis=1).sort_index().ffill()
        return super().tables() | {"learning": side_by_side.reset_index().round(6)}


def _against_constant(policies: list["PolicyResult"]) -> Iterator[str]:
    outcomes: dict[str, list[str]] = {"surely beats": [], "can't be told from": [], "is surely worse than": []}
    for policy in policies:
        gain, how = policy["against_constant"], "can't be told from"
        if gain["value"] is not None and excludes_zero(gain):
            how = "surely beats" if gain["value"] > 0 else "is surely worse than"
        outcomes[how].append(POLICIES[policy["policy"]])
    for how, names in outcomes.items():
        if names:
            subject = "the policy, before and after feedback," if len(names) > 1 else f"the {names[0]} policy"
            yield f"In value, {subject} {how} the constant one."


def _dependence(source: str, result: "AttributeLean") -> str:
    by_lean = sorted(result["raters"], key=lambda one: -one["lean"])
    raters = [one["rater"] for one in by_lean if one["differs"]]
    dependence = f"depends on {result['attribute']} beyond what the context explains."
    if not (result["differs"] or raters):
        return f"There is no sign that {source} {dependence}"
    drivers = f" It shows most in {series(raters)}." if raters else ""
    return f"{sentence_case(source)} {dependence}{drivers}"
