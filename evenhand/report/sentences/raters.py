"""Raters and reward models in words, and their tables as text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evenhand.core.errors import counted
from evenhand.fairness.results import Figure
from evenhand.messages.numbers import NO_VALUE, number
from evenhand.raters.results import (
    Concluded,
    Disagreement,
    Finding,
    GroupLean,
    JudgedGroup,
    LeaningRater,
    Named,
    RaterAudit,
    RaterGroup,
    RewardAudit,
    RuleResult,
    ServedGroup,
)
from evenhand.raters.rules import subject_of, worst_check
from evenhand.report.brief.content import Aside
from evenhand.report.wording import in_hundredths, interval, series

METHODS = {
    "minimax": "least worst shortfall",
    "pooled": "pooled Bradley-Terry",
    "equal": "equal weights for groups",
    "mixture": "mixture (MaxMin-RLHF)",
}
_BOUNDED = {
    "disagreement": "Each group's disagreement with the other raters",
    "overruled": "The share by which any group is overruled more than the others",
    "position": "The lean by position",
    "alpha": "Krippendorff's alpha",
    "shortfall": "Each group's shortfall from its own model",
    "agreement": "Each group's agreement with the model",
}
_FINDINGS = {"position": "leans by position"}


class Grid(NamedTuple):
    """The first `texts` columns hold words."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    note: str = ""
    texts: int = 1


def name_of(group: Named) -> str:
    return subject_of(group["attribute"], group["group"])


def percent(share: float | None) -> str:
    return NO_VALUE if share is None else f"{in_hundredths(share, like=1)}%"


def _size(audit: RaterAudit, found: Figure, *, is_turned: bool = False) -> str:
    """A difference in ratings, or in the chance of being chosen."""
    assert found["value"] is not None
    ends = (
        [-found["value"], -found["high"], -found["low"]] if is_turned else [found["value"], found["low"], found["high"]]
    )
    value, low, high = (_amount(audit, end) for end in ends)
    return f"{value} {_unit(audit)} ({low} to {high})"


def _amount(audit: RaterAudit, value: float) -> str:
    return number(value, digits=2) if audit["form"] == "ratings" else in_hundredths(value, like=1)


def _unit(audit: RaterAudit) -> str:
    return "rating points" if audit["form"] == "ratings" else "percentage points"


# Rules


def rule_sentences(audit: Concluded, *, in_brief: bool = False) -> Iterator[str]:
    """A brief has only the rules that decide the verdict."""
    for rule in audit["requirements"]:
        if not in_brief or rule["verdict"] == audit["verdict"]:
            yield " ".join([*([] if in_brief else [f"{rule['rule']}: {rule['verdict']}."]), *_on_rule(rule)])


def _on_rule(rule: RuleResult) -> Iterator[str]:
    yield f"{_BOUNDED[rule['metric']]} must be at {'least' if rule['is_floor'] else 'most'} {rule['bound']:g}."
    if worst := worst_check(rule):
        yield f"It is {interval(worst['figure'])} for {worst['subject']}."
        found, bound = worst["figure"], rule["bound"]
        is_outside = (found["high"] or 0) < bound if rule["is_floor"] else (found["low"] or 0) > bound
        if is_outside and worst["verdict"] == "undecided":
            yield f"Among {counted(len(rule['checks']), 'check')}, one can be that far out by chance."
    yield from rule["doubts"]
    if rule["not_judged"]:
        yield f"Not judged, for having under `min_size` raters: {series(rule['not_judged'])}."


# The audit of raters


def tests_of(audit: RaterAudit) -> list[Disagreement]:
    return [*audit["disagreement"], *filter(None, [audit["intersection"]])]


def differing(audit: RaterAudit) -> list[Disagreement]:
    """The intersection differs whenever one of its attributes does, which is no news."""
    return [one for one in audit["disagreement"] if one["differs"]] or [
        one for one in tests_of(audit) if one["differs"]
    ]


def groups_found(audit: RaterAudit, finding: Finding) -> list[RaterGroup]:
    """Those of single attributes, or else of the intersection."""
    found = [group for group in audit["groups"] if finding in group["findings"]]
    attributes = {one["attribute"] for one in audit["disagreement"]}
    return [group for group in found if group["attribute"] in attributes] or found


def disagreement_headline(audit: RaterAudit) -> str:
    if found := differing(audit):
        return f"Raters disagree by {series(one['attribute'] for one in found)}."
    if not (tested := [one["attribute"] for one in audit["disagreement"] if "reason" not in one]):
        return "These answers can't show whether groups of raters disagree."
    return f"No disagreement by {series(tested).replace(' and ', ' or ')} shows in these answers."


def disagreement_sentences(audit: RaterAudit) -> Iterator[str]:
    """What follows the headline."""
    if not audit["disagreement"]:
        yield "No attribute of the raters was named."
    measured = [group for group in audit["groups"] if group["disagreement"]["value"] is not None]
    if found := [group for group in groups_found(audit, "disagrees") if group in measured]:
        group = max(found, key=lambda one: (one["disagreement"]["value"], -one["raters"]))
        yield f"On a typical item, {name_of(group)} is {_size(audit, group['disagreement'])} from the other raters."
        items = next(one["items"] for one in tests_of(audit) if one["attribute"] == group["attribute"])
        own = [one for one in items if one["group"] == group["group"]]
        sides = {"higher": 1, "lower": -1}
        named = {word: [one["item"] for one in own if sides[word] * one["difference"]["value"] > 0] for word in sides}
        if own:
            yield Aside(
                f"They put {', and '.join(f'{series(some[:2])} {word}' for word, some in named.items() if some)}."
            )
    elif single := [
        group
        for group in measured
        if audit["intersection"] is None or group["attribute"] != audit["intersection"]["attribute"]
    ]:
        widest = max(single, key=lambda one: one["disagreement"]["high"] or 0)
        high = _amount(audit, widest["disagreement"]["high"] or 0)
        yield f"Up to {high} {_unit(audit)} on a typical item can't be ruled out, for {name_of(widest)}."
    if 0 < audit["shared_items"] < 0.8 * audit["items"]:
        yield f"This rests on the {audit['shared_items']:,} of {audit['items']:,} items that have several raters."
    for one in audit["disagreement"]:
        if "reason" in one:
            yield f"There is no test by {one['attribute']}: {one['reason']}."
    tested = {one["attribute"] for one in audit["disagreement"] if "reason" not in one}
    if absent := [name_of(one) for one in audit["groups"] if one not in measured and one["attribute"] in tested]:
        yield f"Too few answers to compare: {series(absent, 3)}."


def overruled_sentences(audit: RaterAudit) -> Iterator[str]:
    if found := groups_found(audit, "overruled"):
        group = max(found, key=lambda one: one["overruled_beyond"]["value"] or 0)
        own, beyond = group["overruled"]["value"] or 0, group["overruled_beyond"]["value"] or 0
        yield (
            f"The majority overrules {percent(own)} of the preferences of {name_of(group)}, "
            f"against {percent(own - beyond)} of the others'."
        )
    elif found := groups_found(audit, "outvoted"):
        group = max(found, key=lambda one: one["other_label_beyond"]["value"] or 0)
        own, beyond = group["other_label"]["value"] or 0, group["other_label_beyond"]["value"] or 0
        yield (
            f"A majority vote replaces {percent(own)} of the labels of {name_of(group)}, against "
            f"{percent(own - beyond)} of the others'."
        )
        yield from ["That may be only harshness or noise."] * ("disagrees" not in group["findings"])
    elif differing(audit) and audit["overruled"]["value"] is not None:
        yield "No group is surely overruled more often than the others."


def level_sentences(audit: RaterAudit) -> Iterator[str]:
    if found := groups_found(audit, "harsher"):
        group = min(found, key=lambda one: one["level_beyond"]["value"] or 0)
        lower = _size(audit, group["level_beyond"], is_turned=True)
        leans = any(other["leans"] for one in audit["judged"] for other in one["groups"])
        meaning = "Some of that may be a lean" if leans else "By itself that is neither a disagreement nor a harm"
        yield f"Raters of {name_of(group)} rate the same items {lower} lower. {meaning}."


def agreement_sentences(audit: RaterAudit) -> Iterator[str]:
    if (alpha := audit["alpha"])["value"] is None:
        yield f"How far raters agree is unknown: {alpha['reason']}."
    else:
        yield f"Raters' agreement (Krippendorff's alpha: 0 is chance, 1 is perfect) is {interval(alpha)}."


def _some_raters(count: int, raters: Sequence[LeaningRater]) -> str:
    named = ", ".join(one["rater"] for one in raters[:3])
    return f"{counted(count, 'rater')} ({named}{', …' * (count > 3)}) lean{'s' * (count == 1)}"


def position_sentences(audit: RaterAudit) -> Iterator[str]:
    if (position := audit["position"]) is None:
        return
    if position["leans"]:
        is_second = (position["lean"]["value"] or 0) < 0
        size = _size(audit, position["lean"], is_turned=is_second)
        yield f"Being shown {'second' if is_second else 'first'} gains an option {size}."
    if groups := groups_found(audit, "position"):
        group = max(groups, key=lambda one: one["position_beyond"]["value"] or 0)
        is_second = (group["position_beyond"]["value"] or 0) < 0
        size = _size(audit, group["position_beyond"], is_turned=is_second)
        yield f"Raters of {name_of(group)} pick the {'second' if is_second else 'first'} option more, by {size}."
    if position["raters_who_lean"]:
        yield f"{_some_raters(position['raters_who_lean'], position['raters'])} toward one side."


def unswapped_sentences(audit: RaterAudit) -> Iterator[str]:
    position = audit["position"]
    if position and (lean := position["lean"])["value"] is None and position["first"]["value"] is not None:
        yield f"The first option gets {percent(position['first']['value'])} of the choices, but {lean['reason']}."


def _fare(audit: RaterAudit, judged: JudgedGroup, found: Figure) -> str:
    is_worse = (found["value"] or 0) < 0
    size = _size(audit, found, is_turned=is_worse)
    return f"items about {judged['judged']} fare {size} {'worse' if is_worse else 'better'}"


def stereotype_sentences(audit: RaterAudit) -> Iterator[str]:
    """On those who treat one group of people otherwise than other raters treat the very same items."""

    def order(pair: tuple[JudgedGroup, GroupLean]) -> tuple[bool, float]:
        return " × " in pair[1]["attribute"], pair[1]["lean"]["value"] or 0

    if leaning := [(one, group) for one in audit["judged"] for group in one["groups"] if group["leans"]]:
        judged, group = min(leaning, key=order)
        yield f"With raters of {name_of(group)}, {_fare(audit, judged, group['lean'])} than with the other raters."
        yield "The answers can't tell which side is right."
    if singled := [one for one in audit["judged"] if one["raters_who_lean"]]:
        judged = max(singled, key=lambda one: one["raters_who_lean"])
        who = _some_raters(judged["raters_who_lean"], judged["raters"])
        yield f"{who} by whether an item is about {judged['judged']}."


def advantage_sentences(audit: RaterAudit) -> Iterator[str]:
    if found := [one for one in audit["judged"] if one["differs"]]:
        judged = min(found, key=lambda one: one["advantage"]["value"] or 0)
        yield (
            f"Over all raters, {_fare(audit, judged, judged['advantage'])} than the others. That may be the items' "
            "merit, or a bias that all raters share."
        )


def audit_sentences(audit: RaterAudit) -> Iterator[str]:
    yield disagreement_headline(audit)
    for told in (disagreement_sentences, overruled_sentences, level_sentences, agreement_sentences, position_sentences):
        yield from told(audit)
    for told in (unswapped_sentences, stereotype_sentences, advantage_sentences):
        yield from told(audit)


def _p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _by_group(audit: RaterAudit, title: str, columns: dict[str, str], found: Sequence[Finding], note: str) -> Grid:
    """With those of the `columns` that these groups have, and which of the findings are theirs."""
    columns = {key: heading for key, heading in columns.items() if any(key in one for one in audit["groups"])}
    rows = [
        [
            name_of(one),
            *[", ".join(_FINDINGS.get(name, name) for name in one["findings"] if name in found)] * bool(found),
            f"{one['raters']:,}",
            *(interval(one.get(key)) for key in columns),  # type: ignore[arg-type]
        ]
        for one in audit["groups"] * bool(columns)
    ]
    return Grid(title, ["Group", *["Found"] * bool(found), "Raters", *columns.values()], rows, note, 1 + bool(found))


def group_grid(audit: RaterAudit, *, in_full: bool = True) -> Grid:
    scale = " to ".join(f"{end:g}" for end in audit["ratings"])
    unit = f"points of the ratings, which run from {scale}" if scale else "the chance of being chosen"
    note = (
        f"Disagreement is the distance from the other raters on a typical item, in {unit}. Overruled is the share of "
        "a rater's preferences that the majority reverses."
    )
    columns = {"disagreement": "Disagreement", "overruled": "Overruled"}
    return _by_group(audit, "Groups of raters", columns, ["disagrees", "overruled"] if in_full else [], note)


def _style_grid(audit: RaterAudit) -> Grid:
    columns = {"level_beyond": "Rates higher by", "other_label": "Outvoted", "position_beyond": "Picks first more by"}
    note = "Beside the other raters, on the same items."
    if any("other_label" in one for one in audit["groups"]):
        note += " Outvoted is the share of ratings that another one outnumbers, which harshness raises too."
    return _by_group(audit, "How each group answers", columns, ["harsher", "milder", "outvoted", "position"], note)


def _rater_grid(title: str, count: int, raters: Sequence[LeaningRater]) -> Grid:
    rows = [[one["rater"], f"{one['answers']:,}", interval(one["lean"], signed=True)] for one in raters]
    return Grid(
        title, ["Rater", "Answers", "Lean"], rows, f"The surest {len(rows)} of {count:,}." * (count > len(rows))
    )


def _judged_grids(one: JudgedGroup) -> Iterator[Grid]:
    rows = [["all raters", "differs" * one["differs"], interval(one["advantage"], signed=True)]]
    rows += [
        [name_of(group), "leans" * group["leans"], interval(group["lean"], signed=True)] for group in one["groups"]
    ]
    note = (
        "For all raters, how much better such items fare than the others, which may be merit. For a group, how much "
        "more than with the other raters."
    )
    yield Grid(f"Items about {one['judged']}", ["Raters", "Found", "Advantage"], rows, note, 2)
    yield _rater_grid(f"Raters who lean toward or against {one['judged']}", one["raters_who_lean"], one["raters"])


def audit_grids(audit: RaterAudit) -> list[Grid]:
    tests = [
        [
            one["attribute"],
            one.get("reason") or ("differs" if one["differs"] else "no sign"),
            NO_VALUE if "reason" in one else _p_value(one["p_value"]),
        ]
        for one in tests_of(audit)
    ]
    items = [
        [
            item["item"],
            subject_of(one["attribute"], item["group"]),
            f"{item['raters']:,}",
            interval(item["difference"], signed=True),
        ]
        for one in differing(audit)
        for item in one["items"]
    ]
    grids = [
        Grid("Do groups disagree?", ["Attribute", "Found", "p"], tests, "Each p allows for all the attributes.", 2),
        group_grid(audit),
        _style_grid(audit),
        Grid(
            "Disputed items",
            ["Item", "Group", "Raters", "Higher than others by"],
            items,
            "These intervals hold for all items at once.",
            2,
        ),
    ]
    if position := audit["position"]:
        grids.append(
            _rater_grid(
                "Raters who lean toward the first side, or the second", position["raters_who_lean"], position["raters"]
            )
        )
    return [grid for grid in (*grids, *(grid for one in audit["judged"] for grid in _judged_grids(one))) if grid.rows]


# The reward model


def worst_served(audit: RewardAudit) -> ServedGroup | None:
    worst = next(one["worst_group"] for one in audit["methods"] if one["method"] == audit["method"])
    return next((group for group in audit["groups"] if name_of(group) == worst), None)


def shortfall_sentences(audit: RewardAudit) -> Iterator[str]:
    if group := worst_served(audit):
        shares = f"{percent(group['agreement']['value'])} of their preferences, where their own model gets"
        if (group["shortfall"]["low"] or 0) > 0:
            yield f"It falls furthest short for {name_of(group)}: it shares {shares} {percent(group['own']['value'])}."
        else:
            highest = max(one["shortfall"]["high"] or 0 for one in audit["groups"])
            yield f"No group is surely better off with its own model. The shortfall may be up to {number(highest)}."
    if absent := [name_of(one) for one in audit["groups"] if one["shortfall"]["value"] is None]:
        yield f"Too few raters to tell: {series(absent, 3)}."
    if not audit["groups"]:
        yield "There are no groups of raters, so nothing shows whom it serves."


def overall_sentences(audit: RewardAudit) -> Iterator[str]:
    if (overall := audit["agreement"])["value"] is None:
        yield "Too few raters were held out to judge the model."
        return
    raters = counted(audit["raters"], "rater")
    yield f"The model shares {percent(overall['value'])} of the preferences of {raters} that it never saw."
    if new := audit["new_items"]:
        yield f"On items that it never saw either, it shares {percent(new['agreement']['value'])}."


def cost_sentence(audit: RewardAudit) -> str:
    by_method = {one["method"]: one for one in audit["methods"]}
    own, pooled = by_method[audit["method"]], by_method["pooled"]
    if audit["is_pooled"]:
        return "Nothing: no weighting of the groups did clearly better in training, so all answers are pooled." * (
            audit["method"] != "pooled" and bool(audit["groups"])
        )
    if own["change"]["value"] is None or own["worst_shortfall"]["value"] is None:
        return ""
    before, after = (number(one["worst_shortfall"]["value"]) for one in (pooled, own))
    change = interval(own["change"], signed=True)
    return f"Overall agreement is {change} from the pooled model's. The worst shortfall goes from {before} to {after}."


def served_grid(groups: Sequence[ServedGroup], title: str, *, in_full: bool = True) -> Grid:
    headings = ["Group", "Raters", "Agreement", "Own model", "Shortfall"]
    rows = [
        [
            name_of(one),
            f"{one['raters']:,}",
            interval(one["agreement"]),
            number(one["own"]["value"]),
            interval(one["shortfall"]),
        ]
        + [number(one["pooled"]["value"]), f"{one['training_raters']:,}", percent(one["weight"])] * in_full
        for one in groups
    ]
    note = (
        "Agreement is the share of a held-out rater's preferences that the model shares; a coin gets 0.5. The "
        "shortfall is from the best model of that group that its training raters gave."
    )
    return Grid(title, headings + ["Pooled model", "Training raters", "Weight"] * in_full, rows, note)


def method_grid(audit: RewardAudit, *, in_full: bool = True) -> Grid:
    rows = [
        [
            METHODS[one["method"]] + " *" * (one["method"] == audit["method"]),
            number(one["agreement"]["value"]),
            interval(one["worst_shortfall"]),
        ]
        + [
            one["worst_group"] or NO_VALUE,
            number(one["lowest_agreement"]["value"]),
            NO_VALUE if one["method"] == "pooled" else interval(one["change"], signed=True),
        ]
        * in_full
        for one in audit["methods"]
    ]
    headings = ["Method", "Agreement", "Worst shortfall"] + ["For", "Lowest agreement", "Change from pooled"] * in_full
    return Grid("Methods", headings, rows, "* delivered")


def reward_grids(audit: RewardAudit) -> list[Grid]:
    grids = [served_grid(audit["groups"], "Groups of raters"), method_grid(audit)]
    if new := audit["new_items"]:
        grids.append(
            served_grid(new["groups"], "On items that it never saw")._replace(
                note=f"{counted(new['answers'], 'preference')}."
            )
        )
    return [grid for grid in grids if grid.rows]
