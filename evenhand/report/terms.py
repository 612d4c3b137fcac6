"""What one report calls its decisions and its metrics: the user's words where there are any."""

from dataclasses import dataclass
from typing import Self

from evenhand.fairness.naming import OFFERS
from evenhand.fairness.results import Audit
from evenhand.report.wording import MEANINGS, TITLES

_SELECTED = "selected"


@dataclass(frozen=True)
class Terms:
    """They are for a report as it is shown, where the selection rate counts the favourable decision.

    Attributes:
        positive: The decision that error rates and scores are about. It is the unfavourable one for a risk flag.
        outcome: The name of a numeric label.
    """

    favourable: str = _SELECTED
    unfavourable: str = "not selected"
    positive: str = _SELECTED
    outcome: str | None = None

    @classmethod
    def of(cls, audit: Audit) -> Self:
        words = audit.get("words", {})
        if (words != OFFERS and "classes" in audit) or audit.get("task") == "regression":
            return cls(outcome=words.get("outcome"))
        usual = (_SELECTED, "not selected") if audit["favourable"] else ("not flagged", "flagged")
        good, bad = words.get("favourable", usual[0]), words.get("unfavourable", usual[1])
        return cls(good, bad, good if audit["favourable"] else bad)

    @property
    def negative(self) -> str:
        return self.unfavourable if self.positive == self.favourable else self.favourable

    def title(self, metric: str, place: str = "") -> str:
        return f"{self._own_titles().get(metric, TITLES[metric])} {place}".strip()

    def _own_titles(self) -> dict[str, str]:
        titles = {} if self.favourable == _SELECTED else {"selection_rate": f"share {self.favourable}"}
        if self.outcome:
            titles |= {"mean_outcome": f"mean {self.outcome}", "mean_prediction": f"mean predicted {self.outcome}"}
        return titles

    def heading(self, metric: str) -> str:
        """For a narrow column: the name that a rule takes, unless the user has a word for it."""
        return self.favourable if metric == "selection_rate" and self.favourable != _SELECTED else metric

    def meaning(self, metric: str) -> str:
        meaning = MEANINGS.get(metric, "")
        if metric == "selection_rate":
            return meaning.replace(_SELECTED, self.favourable)
        return self.negative.join(part.replace(_SELECTED, self.positive) for part in meaning.split("not selected"))
