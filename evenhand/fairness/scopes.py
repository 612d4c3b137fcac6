"""The parts of an audit that are each judged by themselves, such as one class within one stratum."""

from dataclasses import dataclass

from evenhand.core.errors import InputError
from evenhand.fairness.checks import Comparisons, raw_comparisons
from evenhand.fairness.contrasts.judged import contrasted
from evenhand.fairness.contrasts.pairs import Contrasts
from evenhand.fairness.measurement import Measured, Measurement
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Place
from evenhand.fairness.rules import Basis, Rule
from evenhand.fairness.settings import AuditSpec


@dataclass(frozen=True)
class Scope:
    """One such part.

    Attributes:
        settings: They say what is favourable here.
        contrasts: If there are strata or adjusting columns.
        has_impact: An impact ratio is about getting any good class. Where those are known, only that scope has one.
    """

    place: Place
    people: Predictions
    measurement: Measurement
    spec: AuditSpec
    contrasts: Contrasts | None = None
    has_impact: bool = True

    @property
    def bases(self) -> list[Basis]:
        """The kinds of rule that are judged here. With strata, raw gaps are judged inside them only."""
        if self.contrasts is None or "stratum" in self.place:
            return ["raw"]
        bases: list[Basis] = ["raw" if self.people.stratum is None else "pooled"]
        return [*bases, "adjusted"] if self.people.adjusting else bases

    def comparisons(self, rule: Rule, measured: Measured) -> Comparisons:
        if rule.basis == "raw":
            return raw_comparisons(rule, measured, self.spec)
        if measured.estimator:
            raise InputError(
                f"gaps between estimated groups can't be {rule.basis}. Leave that word out of the rule, or limit the "
                "rule to the known attributes with `attributes`."
            )
        assert self.contrasts is not None
        return contrasted(rule, measured, self.contrasts, self.spec)
