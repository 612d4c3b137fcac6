"""A deployed model on new rows, and its challenger: what they do to a track's verdict, brief, summary and memo."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from rich.console import Console

from evenhand.core import storage
from evenhand.core.errors import counted
from evenhand.core.results import CHALLENGER_FILE, MONITOR_FILE, Subject, Verdict
from evenhand.fairness.deployed import DEPLOYED_FORMAT, Challenge, Monitored
from evenhand.fairness.results import Audit
from evenhand.fairness.verdict import combine, withhold
from evenhand.messages.audits import notes_to_read
from evenhand.messages.deployed import RETRAIN, rows_came_late
from evenhand.messages.notice import Notice, restored
from evenhand.report import terminal
from evenhand.report.brief.choices import Configured
from evenhand.report.brief.compose import compose
from evenhand.report.brief.content import Aside, Brief, Choice
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.report.favourable import as_shown
from evenhand.report.sentences.changes import change_sentences
from evenhand.report.sentences.verdict import requirement_sentences
from evenhand.report.wording import TITLES, interval

_SEVERITY = {None: 0, "pass": 0, "undecided": 1, "fail": 2}
_OUTCOME = {"pass": "passed", "undecided": "was undecided", "fail": "failed", None: "had no requirement"}
_HEADLINES = {
    "pass": "Pass: every requirement is met, on the new rows too.",
    "undecided": "Undecided: the new rows can't show whether the deployed model meets the requirements.",
    "fail": "Fail: on the new rows, the deployed model does not meet a requirement.",
}
# Whether more is better, for the figure by which two models' performance is compared.
_PERFORMANCE = {"accuracy": 1, "mae": -1}


@dataclass(frozen=True)
class _OnNewRows(Configured):
    row = "new row"


@dataclass(frozen=True)
class Monitoring:
    monitored: Monitored
    challenge: Challenge | None

    @classmethod
    def beside(cls, folder: Path, stale: Notice | None = None) -> Self | None:
        """What lies beside a track's results. A challenger that met other rows or another model is left out."""
        path, other = folder / MONITOR_FILE, folder / CHALLENGER_FILE
        if not path.is_file() or "until" not in storage.read_versioned(path, DEPLOYED_FORMAT, storage.Versioned):
            return None
        monitored = storage.read_versioned(path, DEPLOYED_FORMAT, Monitored)
        if stale:
            return cls({**monitored, "audit": monitored["audit"] and withhold(monitored["audit"], stale)}, None)
        challenge = storage.read_versioned(other, DEPLOYED_FORMAT, Challenge) if other.is_file() else None
        is_current = challenge and challenge["monitor"] == storage.file_digest(path)
        return cls(monitored, challenge if is_current else None)

    @property
    def audit(self) -> Audit | None:
        return self.monitored["audit"]

    @cached_property
    def diagnosis(self) -> Diagnosis:
        assert self.audit is not None
        return Diagnosis(self.audit)

    @property
    def rows(self) -> str:
        """Such as "2,000 new rows from 2024-07 to 2024-08"."""
        assert self.audit is not None
        span = dict.fromkeys(self.audit["periods"][place]["period"] for place in (0, -1))
        return f"{counted(self.monitored['rows'], 'new row')} {'from' if len(span) > 1 else 'of'} {' to '.join(span)}"

    def verdict_beside(self, tested: Verdict | None) -> Verdict | None:
        """A pass needs the test rows and the new ones."""
        verdicts = [one for one in (tested, self.audit and self.audit["verdict"]) if one]
        return combine(verdicts) if verdicts else None

    def leading(self, tested: Audit) -> Audit:
        """The audit that the brief is about: that of the new rows, unless the test rows have the worse verdict."""
        return self.audit if self.audit and _SEVERITY[self.audit["verdict"]] >= _SEVERITY[tested["verdict"]] else tested

    def with_sources(self, details: Any) -> Any:
        """The track's details, with the files and the notes on them. The prepared rows leave out what may change."""
        data_set, provenance, notices = details["dataset"], details["provenance"], self.monitored["notices"]
        notes = {"notes": [*data_set["notes"], *(one["text"] for one in notices)]}
        return details | {
            "dataset": data_set | notes | {"notices": [*data_set["notices"], *notices]},
            "provenance": provenance | {"files": self.monitored["files"] | provenance["files"]},
        }

    def brief_beside(self, audit: Audit, tested: Brief, caller: Configured, data_set: Subject) -> Brief:
        """`audit` and `tested` are those of the test rows. Whichever leads, it names the other's verdict."""
        monitored = self.monitored
        late = [rows_came_late(monitored["late"], monitored["until"])] * bool(monitored["late"])
        if self.audit is None:
            return replace(tested, caveats=(*late, *tested.caveats))
        verdict = self.verdict_beside(tested.verdict)
        promotion = list(self._promotion(verdict))
        if self.leading(audit) is audit:
            since = f"That is on its test rows. On {self.rows}, it {_OUTCOME[self.audit['verdict']]}."
            caveats = (since, *late, *tested.caveats)
            return replace(tested, caveats=caveats, choices=[*promotion, *tested.choices])

        retrain = Choice("Train a new model on all labelled rows, and test it afresh.", f"{RETRAIN} && dvc repro")
        on_new_rows = _OnNewRows(caller.track, uses=caller.uses, other_fixes=[] if promotion else [retrain])
        brief = compose(self.diagnosis, on_new_rows, None, data_set)
        not_advised = () if promotion else self._not_advised()
        earlier = f"On its test rows, up to {monitored['until']}, it {_OUTCOME[tested.verdict]}."
        inherited = [one for one in restored(tested.caveats, []) if one.kind != notes_to_read.name]
        return replace(
            brief,
            verdict=verdict,
            own_headline=_HEADLINES.get(str(verdict), ""),
            findings=[f"Judged on {self.rows}.", *(brief.findings or self.audit["doubts"]), *not_advised],
            caveats=tuple(dict.fromkeys([*[earlier] * bool(verdict), *late, *brief.caveats, *inherited])),
            cost=self._cost() if promotion else "",
            choices=[*promotion, *brief.choices],
            is_advice=bool(promotion),
        )

    def show(self, screen: Console) -> None:
        if self.audit is not None:
            terminal.say(screen, [f"The deployed model, on {self.rows}:"])
            terminal.show_periods(screen, self.diagnosis.shown)
            terminal.say(screen, [*self.challenger_sentences(), ""])

    # The challenger

    @property
    def challenger(self) -> Audit | None:
        """Its audit on the newest period, against the deployed model."""
        return self.challenge.get("audit") if self.challenge else None

    def challenger_sentences(self) -> Iterator[str]:
        challenge, audit = self.challenge, self.challenger
        if challenge and "obstacle" in challenge:
            yield f"There is no challenger: {challenge['obstacle']}"
        if not (challenge and audit):
            return
        yield (
            f"A challenger was made from the rows before {challenge['period']}, and met the deployed model on the "
            f"{counted(audit['rows'], 'row')} of that period, which neither has seen. It is try {challenge['tries']}, "
            f"so its intervals are at {100 * audit['confidence']:.4g}%: no number of tries buys a pass."
        )
        shown = as_shown(audit)
        yield from (f"The challenger, on {one}" for one in requirement_sentences(shown))
        yield from change_sentences(shown, opening="From the deployed model to the challenger, the")

    def _not_advised(self) -> Iterator[str]:
        if self.challenge and (audit := self.challenger):
            outcome = "was not surely better" if audit["verdict"] in ("pass", None) else _OUTCOME[audit["verdict"]]
            yield Aside(f"A retrained challenger {outcome} on {self.challenge['period']}.")

    def _cost(self) -> str:
        assert self.challenger is not None
        change = interval(self.challenger["changes"]["overall"][self._performance], True)
        return f"With the challenger, {TITLES[self._performance]} changes by {change}."

    @property
    def _performance(self) -> str:
        assert self.challenger is not None
        return next(name for name in _PERFORMANCE if name in self.challenger["changes"]["overall"])

    def _promotion(self, verdict: Verdict | None) -> Iterator[Choice]:
        """Only of one that passed, and then only if the deployed model does not, or surely performs worse."""
        if not (self.challenge and (audit := self.challenger)) or audit["verdict"] not in ("pass", None):
            return
        change = audit["changes"]["overall"][self._performance]
        is_better = all(_PERFORMANCE[self._performance] * (end or 0) > 0 for end in (change["low"], change["high"]))
        if is_better or verdict in ("fail", "undecided"):
            why = "surely did better" if verdict in ("pass", None) else "passed"
            yield Choice(
                f"Promote the challenger, which {why} on {self.challenge['period']}.", "evenhand promote && dvc repro"
            )
