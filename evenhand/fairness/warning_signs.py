"""Signs in a finished audit that the columns or the threshold were misunderstood."""

from collections.abc import Iterator

from evenhand.data.columns import vocabulary
from evenhand.fairness.results import Audit, no_figure
from evenhand.messages import audits as notices
from evenhand.messages.notice import Notice

_NOT_MEASURED = no_figure("it is not in this audit")


def harm_taken_for_good(report: Audit) -> str | None:
    """The decision's name, if that is so. An impact ratio of rejections can pass where that of offers fails."""
    name = report.get("words", {}).get("favourable")
    return name if name and report["favourable_assumed"] and vocabulary.is_good(name) is False else None


def worse_than_chance(report: Audit) -> Notice | None:
    auc, tpr, fpr = (report["overall"].get(name, _NOT_MEASURED) for name in ("auc", "tpr", "fpr"))
    if auc["value"] is not None and auc["high"] < 0.5:
        return notices.auc_below_chance(auc["value"])
    if tpr["value"] is not None and fpr["value"] is not None and tpr["high"] < fpr["low"]:
        return notices.negatives_selected_more()
    return None


def warning_signs(report: Audit) -> Iterator[Notice]:
    if sign := worse_than_chance(report):
        yield sign
    if harm := harm_taken_for_good(report):
        yield notices.harm_taken_for_good(harm)
    if (selected := report["overall"].get("selection_rate", _NOT_MEASURED)["value"]) in (0, 1):
        yield notices.all_one_answer(bool(selected))
