"""Withholding the figures that give away a few people's values. The verdict was given before, and stays."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, TypeVar, cast

from evenhand.data.features.screening import without_people
from evenhand.data.table import Table
from evenhand.fairness.disclosure.suppression import SmallSlices, TellingMedians, Where, inner_parts
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.metrics.quantiles import MEDIANS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit, Part, Place, Slice, Undefined, no_figure
from evenhand.fairness.rules import Rule, parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import doubts
from evenhand.messages.audits import GIVES_AWAY, OF_TOO_FEW
from evenhand.messages.notice import as_stored

A = TypeVar("A", bound=Audit)
# Any object in the report.
Node = dict[str, Any]
_NO_FIGURE = dict.fromkeys(["value", "low", "high"])


def without_small_figures(audit: A, spec: AuditSpec, recurring: Predictions | None = None) -> A:
    """`withheld` then lists the metrics in which some figure is. The audit that is passed in is left as it was.

    `recurring` has the audit's rows, where they seem to be of fewer people although the audit was not told so.
    """
    if spec.show_small or "withheld" in audit:
        return audit
    metrics = list(dict.fromkeys(_metrics_of_values(audit)))
    if metrics and (small := SmallSlices(audit, recurring)):
        audit = _redacted(audit, small, metrics)
    if "rmse" in metrics and any("error" in part for part in _dominated(audit)):
        audit = _redacted(audit, SmallSlices(audit, recurring, "error"), ["rmse"])
    if (medians := [name for name in metrics if name in MEDIANS]) and (telling := TellingMedians(audit, recurring)):
        audit = _redacted(audit, telling, medians)
    return audit


def _dominated(audit: Audit) -> Iterator[list[str | None]]:
    for whole in (audit, *_labelled(audit)):
        for _, part in _places(cast(Node, whole), Where()):
            yield [entry.get("dominated") for entry in part["slices"]]


def _redacted(audit: A, small: SmallSlices, metrics: list[str]) -> A:
    shown = _Redaction(small, metrics, audit["reference"]).audit(cast(Node, audit))
    earlier = cast(Node, audit).get("withheld", [])
    return cast(A, shown | {"withheld": list(dict.fromkeys([*earlier, *metrics]))})


def without_identifiers(spec: AuditSpec, table: Table) -> AuditSpec:
    """The settings as they are stored: a filter or a named group may list people by an identifier."""
    if spec.show_small:
        return spec
    are_people = table.counts is None
    stored = table.filter or without_people(spec.filter, table, are_people=are_people)
    named = {name: without_people(conditions, table, are_people=are_people) for name, conditions in spec.groups.items()}
    return spec.model_copy(update={"filter": stored, "groups": named})


def _metrics_of_values(audit: Audit) -> Iterator[str]:
    """Those that average an amount or a score, as a plug-in may. The rest count yes-or-no answers, or rank them."""
    for part in (audit, *audit.get("classes", []), *audit.get("stages", []), *_labelled(audit)):
        for name in (gap["metric"] for gap in part["gaps"]):
            if METRICS[name].task != "classification" or "probability" in METRICS[name].needs:
                yield name


def _labelled(audit: Audit) -> list[Part]:
    return [period.get("labelled", period) for period in audit.get("periods", [])]


def _without(node: Node, *keys: str) -> Node:
    return {key: value for key, value in node.items() if key not in keys}


class _Redaction:
    def __init__(self, small: SmallSlices, metrics: list[str], reference: Slice) -> None:
        self._small = small
        self._metrics = metrics
        self._reference = reference

    def audit(self, audit: Node) -> Node:
        whole = self._small.whole
        shown = self._part(audit, whole)
        shown["requirements"] = [self._requirement(one, audit) for one in audit["requirements"]]
        if "matched" in audit:
            shown["matched"] = self._matched(audit["matched"], whole)
        if "periods" in audit:
            shown["periods"] = list(map(self._period, audit["periods"]))
        return self._doubts_without_figures(shown) if self._small.withholds_a_large_group else shown

    def _doubts_without_figures(self, audit: Node) -> Node:
        """A doubt gives no figure for a few people, but may give one for a slice that is withheld for their sake."""
        rules = [one for one in audit["requirements"] if set(parse_rule(one["rule"]).metrics) & set(self._metrics)]
        texts = {text for one in rules for text in one["doubts"]}
        bare = {
            one["text"]: getattr(doubts, one["kind"])(**one["fields"] | {"found": {}})
            for one in audit["notices"]
            if one["text"] in texts and one["fields"].get("found")
        }

        def reworded(judged: Node) -> Node:
            return judged | {"doubts": list(dict.fromkeys(str(bare.get(text, text)) for text in judged["doubts"]))}

        return reworded(audit) | {
            "requirements": list(map(reworded, audit["requirements"])),
            "notices": [as_stored([bare[one["text"]]])[0] if one["text"] in bare else one for one in audit["notices"]],
        }

    # Figures

    def _part(self, part: Node, where: Where) -> Node:
        shown = self._summary(part, where)
        if "against" in part:
            shown |= {"against": self._summary(part["against"], where), "changes": self._changes(part, where)}
        if "estimates" in part:
            shown["estimates"] = {name: self._summary(one, where) for name, one in part["estimates"].items()}
        for key in {"pooled", "adjusted"} & part.keys():
            shown[key] = [self._contrast(one, part, where, is_pooled=key == "pooled") for one in part[key]]
        inner: dict[str, list[Node]] = {}
        for key, one, place in inner_parts(cast(Part, part), where):
            inner.setdefault(key, []).append(self._part(cast(Node, one), place))
        return shown | inner

    def _summary(self, summary: Node, where: Where) -> Node:
        groupings = _by_grouping(summary)
        return summary | {
            "overall": self._figures(summary["overall"], where, {}),
            "slices": [self._slice(entry, where) for entry in summary["slices"]],
            "gaps": [self._gap(gap, groupings[tuple(gap["by"])], where) for gap in summary["gaps"]],
        }

    def _figures(self, figures: Node, where: Where, values: Slice) -> Node:
        if not self._small.withholds(where, values):
            return figures
        reason = self._reason(where, values)
        known = [name for name in self._metrics if name in figures and figures[name]["value"] is not None]
        return figures | {name: _withheld(reason) for name in known}

    def _reason(self, where: Where, values: Slice) -> str:
        return OF_TOO_FEW if self._small.is_small(where, values) else GIVES_AWAY

    def _slice(self, entry: Node, where: Where) -> Node:
        values = entry["slice"]
        shown = entry | {"metrics": self._figures(entry["metrics"], where, values)}
        is_hidden = self._small.withholds(where, values)
        if is_hidden and self._small.marks_slices:
            shown = _without(shown, "calibration") | {"withheld": self._reason(where, values)}
        if "against_reference" in entry and (is_hidden or self._withholds_reference(values, where)):
            shown["against_reference"] = _without(entry["against_reference"], *self._metrics)
        return shown

    def _withholds_reference(self, values: Slice, where: Where) -> bool:
        return self._small.withholds(where, {name: self._reference[name] for name in values})

    def _counted(self, gap: Node, entries: list[Node]) -> list[Node]:
        left_out = {frozenset(one["slice"].items()) for one in gap["left_out"]}
        return [entry for entry in entries if frozenset(entry["slice"].items()) not in left_out]

    def _gap(self, gap: Node, entries: list[Node], where: Where) -> Node:
        """Its ends are then those of the slices that are shown, since even the order says something."""
        metric = gap["metric"]
        if metric not in self._metrics or "lowest" not in gap:
            return gap
        counted = self._counted(gap, entries)
        kept = [entry for entry in counted if not self._small.withholds(where, entry["slice"])]
        if len(kept) == len(counted):
            return gap
        # A distance gives a slice no value, and an earlier step may have withheld others.
        kept = [entry for entry in kept if entry["metrics"][metric]["value"] is not None]
        shown: Node = {key: gap[key] for key in ("by", "metric", "left_out", "estimated") if key in gap}
        shown |= {"range": _withheld(), "std": None, "var": None, "reason": GIVES_AWAY}
        if len(kept) < 2:
            return shown
        lowest, *_, highest = (one["slice"] for one in sorted(kept, key=lambda one: one["metrics"][metric]["value"]))
        ends = {"lowest": lowest, "highest": highest}
        for key in ("worst_off", "best_off"):
            ends[key] = gap[key] and (lowest if gap[key] == gap["lowest"] else highest)
        pair = gap["clearest"]
        is_shown = pair and not any(self._small.withholds(where, pair[end]) for end in ("lower", "higher"))
        return shown | ends | {"ratio": _withheld(), "clearest": pair if is_shown else None}

    def _changes(self, part: Node, where: Where) -> Node:
        changes, groupings = part["changes"], _by_grouping(part)
        hidden = {
            by for by, all_in in groupings.items() if any(self._small.withholds(where, one["slice"]) for one in all_in)
        }
        return changes | {
            "overall": self._figures(changes["overall"], where, {}),
            "slices": [
                one | {"metrics": self._figures(one["metrics"], where, one["slice"])} for one in changes["slices"]
            ],
            "gaps": [
                gap | {"range": _withheld()} if gap["metric"] in self._metrics and tuple(gap["by"]) in hidden else gap
                for gap in changes["gaps"]
            ],
            "worse": [
                loss
                for loss in changes["worse"]
                if not (loss["metric"] in self._metrics and self._small.withholds(where, loss["slice"]))
            ],
        }

    def _contrast(self, gap: Node, part: Node, where: Where, *, is_pooled: bool) -> Node:
        pair = gap["slice"], gap["against"]
        if gap["metric"] not in self._metrics or not self._withholds_pair(pair, part, where, is_pooled=is_pooled):
            return gap
        shown = _without(gap, "log")
        shown |= {key: _withheld() for key in ("raw", "difference", "ratio", "percent", "change") if key in gap}
        return shown if is_pooled else shown | {"standard_error": None, "explained": {}}

    def _withholds_pair(self, pair: tuple[Slice, Slice], part: Node, where: Where, *, is_pooled: bool) -> bool:
        if any(self._small.withholds(where, values) for values in pair):
            return True
        return is_pooled and self._small.withholds_pooled(where, [one["stratum"] for one in part["strata"]], pair)

    def _matched(self, matched: Node, where: Where) -> Node:
        """A gap to a slice that is withheld, or the means of its names, would give that slice's mean."""

        def are_shown(*slices: Slice) -> bool:
            return not any(values and self._small.withholds(where, values) for values in slices)

        shown = dict(matched)
        if "score_gaps" in matched:
            shown["score_gaps"] = [one for one in matched["score_gaps"] if are_shown(one["higher"], one["lower"])]
        if (by_name := matched.get("by_name")) and by_name["of"] != "decision":
            shown["by_name"] = by_name | {"names": [one for one in by_name["names"] if are_shown(one["groups"])]}
        return shown

    # Rules

    def _requirement(self, requirement: Node, audit: Node) -> Node:
        rule = parse_rule(requirement["rule"])
        if not set(rule.metrics) & set(self._metrics):
            return requirement
        parts = dict(_places(audit, self._small.whole))
        checks = [self._check(check, rule, parts) for check in requirement["checks"]]
        # That number is worked out from the figures.
        is_hidden = any("withheld" in check and check["verdict"] == "undecided" for check in checks)
        return requirement | {"checks": checks} | ({"rows_needed": None} if is_hidden else {})

    def _check(self, check: Node, rule: Rule, parts: dict[Where, Node]) -> Node:
        where = _where(self._small.whole, cast(Place, check))
        part, is_pooled = parts[where], rule.basis == "pooled"
        if check["value"] is None or not self._gives_away(check, part, where, is_pooled=is_pooled):
            return check
        shown = _without(check, "widest", "extremes", "rows_needed") | _NO_FIGURE | {"withheld": GIVES_AWAY}
        pair = check.get("telling")
        if pair and self._withholds_pair((pair["lower"], pair["higher"]), part, where, is_pooled=is_pooled):
            del shown["telling"]
        return shown

    def _gives_away(self, check: Node, part: Node, where: Where, *, is_pooled: bool) -> bool:
        entries = [entry for entry in part["slices"] if list(entry["slice"]) == check["by"]]
        slices = [entry["slice"] for entry in (self._counted(check, entries) if "left_out" in check else entries)]
        if any(self._small.withholds(where, values) for values in slices):
            return True
        pairs = combinations(slices, 2) if is_pooled else ()
        return any(self._withholds_pair(pair, part, where, is_pooled=True) for pair in pairs)

    def _period(self, period: Node) -> Node:
        where = Where(period=period["period"])
        labelled = where._replace(is_labelled_only=True)
        shown, parts = self._part(period, where), dict(_places(period, where))
        if "labelled" in period:
            shown["labelled"] = self._part(period["labelled"], labelled)
            parts |= dict(_places(period["labelled"], labelled))
        shown["rules"] = []
        for found in period["rules"]:
            rule = parse_rule(found["rule"])
            places = parts.keys() & {_where(where, found), _where(labelled, found)}
            is_hidden = set(rule.metrics) & set(self._metrics) and any(
                self._gives_away(found, parts[place], place, is_pooled=rule.basis == "pooled") for place in places
            )
            shown["rules"].append(found | _NO_FIGURE | {"withheld": GIVES_AWAY} if is_hidden else found)
        return shown


def _withheld(reason: str = GIVES_AWAY) -> Undefined:
    return {**no_figure(reason), "withheld": True}


def _by_grouping(summary: Node) -> dict[tuple[str, ...], list[Node]]:
    groupings: dict[tuple[str, ...], list[Node]] = {}
    for entry in summary["slices"]:
        groupings.setdefault(tuple(entry["slice"]), []).append(entry)
    return groupings


def _where(whole: Where, place: Place) -> Where:
    return whole._replace(stage=place.get("stage"), stratum=place.get("stratum"))


def _places(part: Node, where: Where) -> Iterator[tuple[Where, Node]]:
    yield where, part
    for key, inner, place in inner_parts(cast(Part, part), where):
        if key != "classes":
            yield from _places(cast(Node, inner), place)
