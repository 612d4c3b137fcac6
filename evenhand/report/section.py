"""What a track shows of its results: sentences, figures, tables, its part of the page, and its terminal summary."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import pandas as pd
from rich.console import Console

from evenhand.core.plugins import import_object
from evenhand.core.results import Figures, TrackResults, Verdict, is_met
from evenhand.core.tracks import find_track
from evenhand.fairness.results import Audit
from evenhand.fairness.verdict import withhold
from evenhand.messages.notice import Notice
from evenhand.report import terminal
from evenhand.report.brief.choices import Configured
from evenhand.report.brief.compose import compose
from evenhand.report.brief.content import Brief, Choice
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.report.deployed import Monitoring
from evenhand.report.frames import slice_frame
from evenhand.report.mitigation import Alternatives
from evenhand.report.sentences.analyses import search_sentences
from evenhand.report.sentences.changes import change_sentences, flips_of, who_else_lost
from evenhand.report.sentences.findings import finding_sentences
from evenhand.report.wording import series

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.mitigate.results import SearchRecord

SHUT = "No verdict yet: an experiment leaves the test {} shut."
_Audit = TypeVar("_Audit", bound=Audit)


class Section:
    """`template` is in templates/, and may use the names in `helpers`. A subclass states the type of `details`.

    `config` is the file of the training command that made the results, and None in a pipeline.
    `stale` says why stored results may no longer hold. `monitoring` is for a deployed model.
    """

    template: ClassVar[str]
    helpers: ClassVar[Mapping[str, object]] = {}
    has_figures: ClassVar[bool] = True
    # What is split.
    unit: ClassVar[str] = "rows"

    config: str | None = None
    stale: Notice | None = None
    monitoring: Monitoring | None = None

    def __init__(self, results: TrackResults[Any]) -> None:
        self.results = results
        self.details = results.details
        self.track = find_track(results.track)

    def read_extras(self, folder: Path) -> None:
        """Take in whatever else the track's stages left beside its results."""

    @property
    def audit(self) -> Audit | None:
        return None

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """For a track that has an audit."""
        assert self.audit is not None
        return Diagnosis(self.audit)

    @property
    def shown(self) -> Audit | None:
        """The audit on the favourable side, for sentences and figures."""
        return self.audit and self.diagnosis.shown

    @property
    def subject(self) -> str:
        return f"{self.track.title} on {self.details['dataset']['name']}" if self.track.data else self.track.title

    @property
    def rows(self) -> str:
        """What the audit is of."""
        return f"{'validation' if self.results.is_shut else 'test'} {self.unit}"

    @property
    def held_out(self) -> Figures:
        """Each model's figures on those rows."""
        return self.results.validation if self.results.is_shut else self.results.test

    def caller(self) -> Configured:
        return Configured(self.track.name, self.config)

    @property
    def search(self) -> "SearchRecord | None":
        """The search for a fairer model, if the track has one."""
        return None

    @property
    def is_judged(self) -> bool:
        """Whether it can have requirements, and so a verdict."""
        return self.audit is not None

    @property
    def confidence(self) -> float:
        assert self.audit is not None
        return self.audit["confidence"]

    def plain_brief(self) -> Brief:
        """Before what the pipeline knows is added: whether it is out of date, and which rows were opened."""
        assert self.audit is not None
        brief = compose(self.diagnosis, self.caller(), self.search, self.details["dataset"])
        if self.monitoring:
            return self.monitoring.brief_beside(self.audit, brief, self.caller(), self.details["dataset"])
        return brief

    def brief(self) -> Brief:
        if not self.is_judged:
            return Brief(None, list(islice(self.sentences(), 1)), [], "", [Choice("Read the details.")])
        brief = self.plain_brief()
        brief = stale_brief(brief, self.stale) if self.stale else self._with_opening(brief)
        basis = ["synthetic data"] * self.details["dataset"]["synthetic"] + self.caveats()
        return replace(brief, caveats=(*brief.caveats, f"On {series(basis)}.")) if basis else brief

    def counted_as(self, opening: int) -> str:
        return f"This is model {opening} to be judged on the {self.rows}"

    def _with_opening(self, brief: Brief) -> Brief:
        """How often the test rows were opened, or else that they are shut."""
        if (opening := self.details.get("opening", 1)) == 1:
            return brief
        if not self.results.is_shut:
            level = f"{100 * self.confidence:.10g}%"
            repeated = f"{self.counted_as(opening)}, so intervals are at {level}."
            return replace(brief, caveats=(repeated, *brief.caveats))
        judging = Choice(f"Once you have chosen a run, judge it on the test {self.unit}.", "dvc repro")
        brief = replace(
            brief, own_headline=SHUT.format(self.unit), findings=[f"These are the {self.rows}.", *brief.findings]
        )
        if not is_met(self.results.shown_figures()):
            return replace(brief, choices=[*brief.choices[:2], judging])
        if self.audit is not None:
            lost = who_else_lost(self.audit, flips_of(self.audit, self.search))
            brief = replace(brief, harms=list(filter(None, [lost])))
        return replace(brief, choices=[Choice("Compare the runs.", "evenhand compare"), judging])

    def alternatives(self) -> Alternatives | None:
        """The other models that were tried, for a memo."""
        return None

    @property
    def verdict(self) -> Verdict | None:
        tested = self.audit["verdict"] if self.audit else None
        return self.monitoring.verdict_beside(tested) if self.monitoring else tested

    def caveats(self) -> list[str]:
        """A few words for the summary's heading, such as "simulated feedback"."""
        return []

    def sentences(self) -> Iterator[str]:
        yield from ()

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        """Each with the name of its file."""
        yield from ()

    def drawn_parts(self) -> object:
        """The results whose texts appear in the figures, so that fonts can be found for them."""
        return None

    def tables(self) -> dict[str, pd.DataFrame]:
        """For `dvc plots` and spreadsheets, by the name of each file."""
        return {"slices": slice_frame(self.audit)} if self.audit else {}

    def summary_sentences(self) -> Iterator[str]:
        return self.sentences()

    def show_figures(self, screen: Console) -> None:
        if self.held_out:
            terminal.show_figures(screen, self.rows, self.held_out)

    def show(self, screen: Console) -> None:
        self.show_figures(screen)
        terminal.say(screen, self.summary_sentences())
        if self.audit:
            terminal.show_periods(screen, self.diagnosis.shown)
            if self.monitoring:
                self.monitoring.show(screen)
            self.show_verdict(screen)

    def show_verdict(self, screen: Console) -> None:
        assert self.audit is not None
        terminal.show_verdict(
            screen, self.monitoring.leading(self.audit) if self.monitoring else self.audit, self.brief()
        )


class AuditSection(Section):
    """For a track whose details have an `audit`."""

    template = "audited.html"

    @property
    def audit(self) -> Audit:
        return self.details["audit"]

    @property
    def shown(self) -> Audit:
        return self.diagnosis.shown

    def sentences(self) -> Iterator[str]:
        yield from finding_sentences(self.shown)
        yield from change_sentences(self.shown)
        yield from search_sentences(self.shown)


def section_of(
    results: TrackResults[Any], folder: Path | None = None, config: Path | None = None, stale: Notice | None = None
) -> Section:
    """`folder` is where the results lie, if they were stored."""
    results = _stale_results(results, stale) if stale else results
    section: Section = import_object(find_track(results.track).section)(results)
    section.config = None if config is None else str(config)
    section.stale = stale
    if folder is not None:
        section.read_extras(folder)
        if monitoring := Monitoring.beside(folder, stale):
            section.monitoring, section.details = monitoring, monitoring.with_sources(section.details)
    return section


# Results that may no longer hold


def stale_audit(audit: _Audit, notice: Notice) -> _Audit:
    """One without a rule is undecided too, since a rule may have been set since."""
    withheld = withhold(audit, notice)
    withheld["verdict"] = withheld["verdict"] or "undecided"
    return withheld


def _stale_results(results: TrackResults[Any], notice: Notice) -> TrackResults[Any]:
    """Advice on whether to deploy a model rests on its verdict, and goes with that."""
    details = {key: value for key, value in results.details.items() if key != "advice"}
    if "audit" in details:
        details["audit"] = stale_audit(details["audit"], notice)
    return replace(results, details=details)


def stale_brief(brief: Brief, notice: Notice) -> Brief:
    brief = replace(brief, choices=[Choice("Bring the results up to date.", notice.fields["command"])])
    if brief.verdict == "fail":
        return replace(brief, caveats=(notice, *brief.caveats))
    return replace(brief, own_headline="Undecided: the stored verdict may no longer hold.", findings=[notice])
