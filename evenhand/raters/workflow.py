"""The audit of raters as a report, and as a track's results."""

from evenhand.core.results import TrackResults, provenance, seeded_parameters
from evenhand.raters.audit.auditing import audit_raters
from evenhand.raters.reading import FeedbackData
from evenhand.raters.results import RATERS_FORMAT, RatersDetails, RatersReport
from evenhand.raters.rules import as_results
from evenhand.raters.settings import RaterJudging


def audit_report(data: FeedbackData, judging: RaterJudging) -> RatersReport:
    return RatersReport(
        format=RATERS_FORMAT,
        kind="raters",
        **audit_raters(data.feedback, judging, 0, data.table.place),
        dataset=data.about,
        notes=data.about["notes"],
        provenance=provenance(data.about["files"], judging.model_dump(exclude_defaults=True)),
    )


def audit_results(data: FeedbackData, judging: RaterJudging, seed: int) -> TrackResults[RatersDetails]:
    audit = audit_raters(data.feedback, judging, seed, data.table.place)
    return as_results(audit, data.about, provenance(data.about["files"], seeded_parameters(judging, seed)))
