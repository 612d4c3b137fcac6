"""Loading a track's results in today's form, so that no section knows of earlier releases.

A track's own package is slow to import, so the upgrades go by the JSON alone.
"""

from pathlib import Path
from typing import cast

from evenhand.core.errors import InputError
from evenhand.core.results import Details, TrackResults
from evenhand.core.tracks import RATERS, REWARD
from evenhand.fairness.migrate import DAMAGE, Stored, add_missing, upgrade_audit
from evenhand.fairness.results import no_figure
from evenhand.mitigate.results import upgrade_search


def load_results(path: Path) -> TrackResults[Details]:
    """They are upgraded after their `check` is verified, since that is a hash of what was stored."""
    results = TrackResults.load(path)
    details = cast(Stored, results.details)
    try:
        add_missing(details["dataset"], notices=[])
        if "audit" in details and results.track not in (RATERS.name, REWARD.name):
            upgrade_audit(details["audit"])
        if upgrade := _UPGRADES.get(results.track):
            upgrade(details)
    except DAMAGE:
        raise InputError(f"{path} is damaged, or was edited. Run the stage that writes it again.") from None
    return results


def _upgrade_tabular(details: Stored) -> None:
    if "search" in details:
        details["search"] = upgrade_search(details["search"])


def _upgrade_recommend(details: Stored) -> None:
    """Results without `advice` stay so, since it can't be made from them."""
    dataset = details["dataset"]
    names = dataset.get("items", {}).get("names", dataset["actions"])
    add_missing(details, item_names=names, shelves=names, list_size=1, pull=0.0, leaning=None, judged="feedback")
    for attribute in details["feedback"]["audit"]:
        add_missing(attribute, p_holm=attribute["p_value"])
        for found in (attribute, *attribute["raters"]):
            add_missing(found, difference=no_figure("an earlier release gave no difference in probability"))


def _upgrade_simulate(details: Stored) -> None:
    for scenario in details["scenarios"].values():
        add_missing(scenario, defaults={}, assumptions=[])
    if details["deploy"]:
        add_missing(details["deploy"], delivered="reweighted")


_UPGRADES = {"tabular": _upgrade_tabular, "recommend": _upgrade_recommend, "simulate": _upgrade_simulate}
