"""What a reader must know about groups that are estimated from probabilities."""

from collections.abc import Iterator

from evenhand.core.errors import counted
from evenhand.fairness.estimated.judging import same_grouping
from evenhand.fairness.results import Audit, Check, EstimatedAttribute, RequirementResult
from evenhand.report.parts import gap_entry, place_of
from evenhand.report.terms import Terms
from evenhand.report.wording import amount, interval, series

ASSUMPTIONS = (
    "The regression estimate is right if the probabilities are calibrated, and bear on the outcome only through the "
    "group. The weighted estimate mixes the groups, and so understates a gap. The truth lies between the two if, "
    "within each group, those who look more like the worse-off group fare no better, and if at equal probabilities "
    "the worse-off group fares no better."
)
CORRECTED_ASSUMPTION = (
    "The corrected estimate needs none of that, but takes the rows with a true value for a fair sample of those with "
    "the same outcomes and probabilities."
)
TRUSTED = "The user vouched for what that assumes."
_HOW = {"corrected": "corrected by the true values", "regression": "by regression", "weighted": "by weighting"}


def estimate_sentences(audit: Audit) -> Iterator[str]:
    estimated = audit.get("estimated", {})
    for name, about in estimated.items():
        how = _HOW["corrected" if about["is_corrected"] else "regression"]
        yield f"The groups of {name} are estimated from probabilities, and their figures are {how}."
        yield from _on_true_values(name, about)
    if estimated:
        yield ASSUMPTIONS
    if any(about["is_corrected"] for about in estimated.values()):
        yield CORRECTED_ASSUMPTION


def _on_true_values(name: str, about: EstimatedAttribute) -> Iterator[str]:
    if "calibration" in about:
        off = [one["group"] for one in about["calibration"] if one["is_off"]]
        found = f"are not calibrated for {series(off)}" if off else "show no sure fault in calibration"
        yield f"In the {counted(about['known_rows'], 'row')} with a true value, the probabilities {found}."
    if "not_corrected" in about:
        yield f"The true values of {name} correct nothing, since {about['not_corrected']}."


def on_estimates(audit: Audit, requirement: RequirementResult, deciding: Check) -> Iterator[str]:
    """For a verdict: that groups are estimated, and what each estimator gives for the grouping that matters most."""
    checks = [check for check in requirement["checks"] if "estimate" in check]
    if not checks:
        return
    shown = deciding if "estimate" in deciding else checks[0]
    alike = {check["estimate"]: check for check in checks if same_grouping(check, shown)}
    figures = [
        f"{interval(check)} {_HOW[estimator]}" for estimator, check in alike.items() if check["value"] is not None
    ]
    names = series(name for name in audit["estimated"] if any(name in check["by"] for check in checks))
    yield f"The groups of {names} are estimated, and a pass must hold for every estimate."
    if audit.get("estimates_trusted"):
        yield TRUSTED
    if figures:
        yield f"By {place_of(shown, with_estimate=False)}, it is {series(figures)}."
    verdicts = {estimator: check["verdict"] for estimator, check in alike.items()}
    if [estimator for estimator, verdict in verdicts.items() if verdict == "fail"] == [
        "regression"
    ] and "corrected" not in alike:
        yield (
            "Only the regression fails, and it overstates a gap where the probabilities bear on the outcome by "
            "another way, as an address may. True values for a sample of the rows can settle that."
        )
    elif verdicts == {"corrected": "undecided", "regression": "pass", "weighted": "pass"}:
        yield "Only the corrected estimate is undecided, which true values for more of the rows would settle."


def gaps_by_estimator(audit: Audit, metric: str) -> Iterator[str]:
    for name in audit["estimated"]:
        gaps = {estimator: gap_entry(one["gaps"], metric, [name]) for estimator, one in audit["estimates"].items()}
        widths = {estimator: gap["range"]["value"] for estimator, gap in gaps.items() if gap}
        if found := [f"{amount(metric, width)} {_HOW[one]}" for one, width in widths.items() if width is not None]:
            yield f"The widest gap in {Terms.of(audit).title(metric)} by {name} is {series(found)}."
