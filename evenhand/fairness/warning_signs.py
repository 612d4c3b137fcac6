"""Signs in a finished audit that the columns or the threshold were misunderstood."""

from collections.abc import Iterator

from evenhand.data.columns import vocabulary
from evenhand.fairness.results import Audit, no_figure


def harm_taken_for_good(report: Audit) -> str | None:
    """The decision's name, if that is so. An impact ratio of rejections can pass where that of offers fails."""
    name = report.get("words", {}).get("favourable")
    return name if name and report["favourable_assumed"] and vocabulary.is_good(name) is False else None


def warning_signs(report: Audit) -> Iterator[str]:
    names = ("auc", "tpr", "fpr", "selection_rate")
    auc, tpr, fpr, selected = (report["overall"].get(name, no_figure("it is not in this audit")) for name in names)
    if auc["value"] is not None and auc["high"] < 0.5:
        yield f"AUC is {auc['value']:.2f}: high scores go with negative labels. Is `positive` right?"
    elif tpr["value"] is not None and fpr["value"] is not None and tpr["high"] < fpr["low"]:
        yield "negative labels are selected more often than positive ones. Are `positive` and the decisions right?"
    if harm := harm_taken_for_good(report):
        yield f"being {harm} sounds like a harm, but is assumed to be good. If it is one, set `favourable` to 0."
    if selected["value"] in (0, 1):
        who = "everyone" if selected["value"] else "nobody"
        yield f"everyone got one answer: {who} is selected. Does the threshold, or the positive value, suit this data?"
