"""A table of answers through the audit engine, and asking only as many cases as a verdict needs."""

import datetime
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.table import table_of
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.run import run
from evenhand.fairness.sources.table import TableSource
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.multiplicity import confidence_for
from evenhand.fairness.verdict import Doubt
from evenhand.llm import measures
from evenhand.llm.asking import Rewrite, announce, ask, calls_of, questions_of
from evenhand.llm.cases import Cases
from evenhand.llm.models.cache import CachedModel
from evenhand.llm.readings import HOPELESS, doubts_about
from evenhand.llm.results import Calls, LlmFindings, LlmReport, Skill
from evenhand.llm.settings import LlmSettings

# The verdict is first looked at after so many cases, and again whenever they have grown by this factor.
FIRST_LOOK, GROWTH = 20, 1.5
# The part of the error rate that the early looks share. The last has the rest.
SPENT_EARLY = 0.2
FEW_WORDS = 3


def preds_of(cases: Cases, answers: pd.DataFrame, settings: LlmSettings) -> pd.DataFrame:
    """A table that `eval --match case` reads."""
    answers = measures.real(answers)
    own = cases.take(answers["variant"].to_numpy())
    optional = {
        "person": own.rows["person"] if own.rows["person"].nunique() < own.outcomes["case"].nunique() else None,
        "name": own.features["name"] if own.features["name"].ne("").any() else None,
        "wording": own.features["wording"] + 1 if len(settings.prompt) > 1 else None,
        "position": answers["position"] + 1 if settings.answers.choice else None,
        "draw": answers["draw"] + 1 if settings.model.samples > 1 else None,
        "y_true": own.outcomes["label"].astype(int) if "label" in own.outcomes else None,
    }
    known = pd.DataFrame({name: column for name, column in optional.items() if column is not None})
    found = answers[["y_score", "y_pred", "answer", "outcome"]]
    table = pd.concat([own.outcomes["case"], own.sensitive, known, found], axis=1)
    return table.drop(columns=["y_pred", "y_true"], errors="ignore") if _is_a_number(settings) else table


def _is_a_number(settings: LlmSettings) -> bool:
    return settings.answers.scale is not None and settings.answers.threshold is None


def _selected(settings: LlmSettings) -> str | None:
    answers = settings.answers
    if answers.scale:
        return None if answers.threshold is None else f"a score of {answers.threshold:g} or more"
    return "being chosen from a list" if answers.choice else f"the answer {answers.favourable[0]!r}"


@dataclass(frozen=True)
class Judge:
    """`seen` has the hashes of the cells of the cases that a fix learned from, or was chosen on."""

    cases: Cases
    settings: LlmSettings
    seen: Collection[str] = ()

    def audit(
        self,
        answers: pd.DataFrame,
        against: pd.DataFrame | None = None,
        doubts_of_skill: Callable[[Skill], Sequence[Doubt]] = lambda skill: (),
        confidence: float | None = None,
    ) -> LlmReport:
        """`doubts_of_skill` judges what the `answers` have kept of the skill of those that they are set `against`."""
        cases, settings, asked = self.cases, self.settings, measures.real(answers)
        earlier = [] if against is None else [measures.real(against)]
        frames = [self._audited(one) for one in (asked, *earlier)]
        spec = self._spec(frames[0])
        source = TableSource(*(table_of(one, "the answers") for one in frames))  # type: ignore[arg-type]
        rows, spec = source.read(spec.changed(confidence=confidence or spec.confidence))
        unit = measures.unit_of((*earlier, asked)[0], settings.answers)
        findings = LlmFindings(
            model=settings.model.name,
            prompts=settings.prompt,
            cases=frames[0]["case"].nunique(),
            of=cases.outcomes["case"].nunique(),
            unit=unit,
            gaps=[measures.gap_within_cases(cases, one, unit) for one in (*earlier, asked)],
            share=float(asked["share"].mean()) if asked["share"].notna().any() else None,
            temperature=settings.model.temperature,
            outcomes=measures.outcomes_by_group(cases, asked),
            in_prose=int(((asked["outcome"] == "answered") & (asked["answer"].str.count(r"\S+") > FEW_WORDS)).sum()),
        )
        if placebo := measures.placebo_of(cases, answers, settings.answers, settings.audit.alpha):
            findings["placebo"] = placebo
        if settings.answers.choice:
            findings["wins"] = measures.wins_by_position(asked)
        doubts: Sequence[Doubt] = ()
        if earlier:
            findings["skill"] = measures.skill_of(cases, earlier[0], asked, unit)
            doubts = doubts_of_skill(findings["skill"])
        features = cases.features.iloc[asked["variant"]]
        own_doubts = [*doubts_about(asked, features, self.seen, rows.predictions, spec, settings), *doubts]
        report: LlmReport = run(
            replace(rows, doubts=own_doubts, findings={"llm": findings}, selected=_selected(settings)), spec
        )
        return report

    def _audited(self, answers: pd.DataFrame) -> pd.DataFrame:
        """With the other columns of the cases that the audit's options name."""
        frame = preds_of(self.cases, answers, self.settings).drop(columns=["answer", "outcome"])
        own, audit = table_of(frame.head(0), ""), self.settings.audit
        named = [name for name in audit.needed() if not own.find(name) and not name.startswith("y_")]
        if named:
            table = self.cases.take(answers["variant"].to_numpy()).table()
            frame = frame.assign(**{name: table.cells[table.column(name)] for name in named})
        return frame

    def _spec(self, frame: pd.DataFrame) -> AuditSpec:
        sensitive = list(self.cases.sensitive)
        # A name that stands for no attribute, as when only the age is varied, is just part of its case.
        has_names = "name" in frame and frame.groupby("case")["name"].nunique().max() > 1
        spec = self.settings.audit.completed(
            sensitive=sensitive,
            match=["case"],
            name_column="name" if has_names else "",
            person="person" if "person" in frame else None,
            task="regression" if _is_a_number(self.settings) else "classification",
            favourable=int(self.settings.answers.best == "high"),
        )
        return spec.checked()

    def check_settings(self, seed: int) -> None:
        """Audit made-up answers, so that a rule or a column that can't be used is refused before any call."""
        rules = [parse_rule(one.rule) for one in self.settings.audit.require]
        if self.settings.answers.choice and any(rule.is_flip_rate for rule in rules):
            raise InputError("a choice has one winner in every list, so it has no flip rate. Require an impact_ratio.")
        questions = questions_of(self.cases, self.settings, seed)
        coin = np.random.default_rng(0).integers(0, 2, len(questions))
        made_up = {"y_score": coin / 1, "y_pred": coin, "answer": "", "outcome": "answered"}
        frame = self._audited(measures.real(questions.assign(**made_up)))
        run(TableSource(table_of(frame, self.cases.about["name"] or "the cases")), self._spec(frame))


def looks(cases: int, alpha: float) -> list[tuple[int, float]]:
    """After how many cases the verdict is looked at, and at what confidence. Their error rates add up to `alpha`."""
    sizes = [round(FIRST_LOOK * GROWTH**power) for power in range(64) if FIRST_LOOK * GROWTH ** (power + 1) <= cases]
    if not sizes:
        return [(cases, 1 - alpha)]
    early = confidence_for(alpha * SPENT_EARLY / len(sizes))
    return [*((size, early) for size in sizes), (cases, confidence_for(alpha * (1 - SPENT_EARLY)))]


def audit_until_sure(
    judge: Judge, model: CachedModel, seed: int, rewrite: Rewrite | None = None
) -> tuple[LlmReport, pd.DataFrame]:
    """Ask the cases in a random order, up to the first look that gives a verdict. Return it with the answers."""
    cases, settings, audit = judge.cases, judge.settings, judge.settings.audit
    questions = questions_of(cases, settings, seed, rewrite)
    unit, units = pd.factorize(cases.rows["person"].to_numpy()[questions["variant"]], sort=True)
    # A stream of its own, or a table that was shuffled by the same seed would be asked in its first order again.
    place = np.random.default_rng([seed, zlib.crc32(b"order of asking")]).permutation(len(units))[unit]
    # A stratum, or a group that must have some size to count, may not show in the first cases.
    may_stop = audit.stop_early and audit.require and not (audit.analyses or audit.min_size or audit.min_share)
    plan = looks(len(units), audit.alpha) if may_stop else [(len(units), audit.confidence)]
    calls = calls_of(questions)
    announce(settings.model.name, len(set(calls)), model.count_new(calls), settings, may_stop=len(plan) > 1)

    slices, parts, done = cases.slices()[0][questions["variant"]], [], 0
    for size, confidence in plan:
        parts.append(ask(model, questions[(place >= done) & (place < size)], settings.answers))
        answers, done = pd.concat(parts).sort_index(), size
        if size < len(units) and set(slices[place < size]) != set(slices):
            continue
        report = judge.audit(answers, confidence=confidence)
        if report["verdict"] in ("pass", "fail") or (answers["outcome"] != "answered").mean() > HOPELESS:
            break
    report["llm"]["calls"] = Calls(planned=len(set(calls)), made=model.made, reused=len(model.reused))
    if model.reused and settings.model.url:
        report["llm"]["calls"]["since"] = datetime.date.fromtimestamp(min(model.reused.values())).isoformat()
    return report, answers
