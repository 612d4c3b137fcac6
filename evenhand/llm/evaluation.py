"""The track's results: the audits of the validation and the test cases, and their figures for DVC."""

from evenhand.core.results import DIGITS, Figures, HeldOutRows, TrackResults, provenance, seeded_parameters
from evenhand.core.tracks import LLM
from evenhand.fairness.results import Summary
from evenhand.fairness.rules import rule_figures
from evenhand.fairness.verdict import UNLESS_FAILED, Doubt
from evenhand.llm.auditing import Judge
from evenhand.llm.cases import Cases
from evenhand.llm.fixes.choosing import obstacle_to
from evenhand.llm.fixes.record import UNCHANGED
from evenhand.llm.results import Fix, LlmDetails, LlmReport, Skill
from evenhand.llm.settings import LlmSettings
from evenhand.llm.workflow import Answered, of_split
from evenhand.messages import llm as said


def evaluate(
    cases: Cases, settings: LlmSettings, seed: int, fix: Fix, answered: Answered, split: HeldOutRows = "test"
) -> TrackResults[LlmDetails]:
    def audit_of(rows: str) -> LlmReport:
        before, after = (of_split(cases, answered[name], rows) for name in ("baseline", "debiased"))

        def harm_in(skill: Skill) -> list[Doubt]:
            obstacle = obstacle_to(skill, cases.about["rows"][rows])
            return [Doubt(lambda _: [said.fix_did_harm(obstacle)], UNLESS_FAILED)] if obstacle else []

        report = Judge(cases, settings).audit(after, None if fix["method"] == UNCHANGED else before, harm_in)
        report["llm"] |= {"fix": fix, "of": report["llm"]["cases"]}
        return report

    validation = audit_of("validation")
    test = audit_of(split) if split == "test" else validation
    audits = {"validation": validation, "test": test}
    details = LlmDetails(
        dataset=cases.about,
        audit=test,
        rules={rows: {"debiased": rule_figures(one["requirements"])} for rows, one in audits.items()},
        provenance=provenance(cases.about["files"], seeded_parameters(settings, seed), *libraries(settings)),
    )
    return TrackResults(LLM.name, _headline(validation), _headline(test), details)


def libraries(settings: LlmSettings) -> tuple[str, ...]:
    return ("openai",) if settings.model.url else ("torch", "transformers")


def _headline(report: LlmReport) -> Figures:
    found = report["llm"]
    skill = found.get("skill")

    def of(summary: Summary, at: int) -> dict[str, float | None]:
        shown = {name: summary["overall"].get(name) for name in ("selection_rate", "mean_prediction", "accuracy")}
        figures = {name: one["value"] for name, one in shown.items() if one and one["value"] is not None}
        own = {"score_gap": found["gaps"][at], "concordance": skill["concordance"] if skill and at else 1.0}
        return {name: None if value is None else round(value, DIGITS) for name, value in (figures | own).items()}

    return {"baseline": of(report.get("against", report), 0), "debiased": of(report, -1)}
