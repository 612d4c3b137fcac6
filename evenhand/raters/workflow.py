"""The audit of raters as a report, or as a track's results."""

from collections.abc import Iterable

from evenhand.core.results import TrackResults, provenance, seeded_parameters
from evenhand.core.tracks import RATERS
from evenhand.fairness.results import Figure
from evenhand.raters.audit.auditing import audit_raters
from evenhand.raters.reading import FeedbackData
from evenhand.raters.results import RATERS_FORMAT, RatersDetails, RatersReport
from evenhand.raters.rules import rounded, rule_figures
from evenhand.raters.settings import RaterJudging

AUDITED = "audited"


def audit_report(data: FeedbackData, judging: RaterJudging, seed: int = 0) -> RatersReport:
    audit = audit_raters(data.feedback, judging, seed, data.table.place)
    audit["notices"] = [*data.about["notices"], *audit["notices"]]
    origin = provenance(data.about["files"], judging.model_dump(exclude_defaults=True))
    return RatersReport(format=RATERS_FORMAT, kind="raters", **audit, notes=data.about["notes"], provenance=origin)


def audit_results(data: FeedbackData, judging: RaterJudging, seed: int) -> TrackResults[RatersDetails]:
    audit = audit_raters(data.feedback, judging, seed, data.table.place)
    groups = [group for group in audit["groups"] if group["raters"] >= judging.min_size]
    tests = filter(None, [*audit["disagreement"], audit["intersection"]])
    figures = {
        "alpha": rounded(audit["alpha"]["value"]),
        "disagreement": _largest(group["disagreement"] for group in groups),
        "disagreement_p": rounded(min((one["p_value"] for one in tests if "reason" not in one), default=None)),
        "overruled": _largest(group["overruled_beyond"] for group in groups),
    }
    if audit["position"]:
        figures["position"] = rounded(audit["position"]["lean"]["value"])
    details = RatersDetails(
        dataset=data.about,
        audit=audit,
        rules={"validation": {AUDITED: rule_figures(audit)}},
        provenance=provenance(data.about["files"], seeded_parameters(judging, seed)),
    )
    return TrackResults(RATERS.name, {AUDITED: figures}, {}, details)


def _largest(figures: Iterable[Figure]) -> float | None:
    return rounded(max((one["value"] for one in figures if one["value"] is not None), default=None))
