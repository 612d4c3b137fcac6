"""Sentences and tables on what is particular to a language model's audit, and to its fix."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit
from evenhand.fairness.slicing import slice_name
from evenhand.messages.numbers import NO_VALUE, number
from evenhand.report.wording import clipped, group, in_hundredths, interval, level, sentence_case, series

if TYPE_CHECKING:
    from evenhand.llm.results import Fix, LlmFindings, LlmReport, Outcomes, Trial

METHODS = {
    "none": "the first model",
    "policy_gradient": "policy gradient",
    "concept_editing": "concept editing",
    "instruction": "an instruction",
    "redaction": "redaction",
}
LONGEST_PROMPT = 240
IN_THE_PROMPT = ("instruction", "redaction")
_UNITS = {"log-odds": "log-odds", "share": "the share of favourable answers", "points": "points on the scale"}
_OBSTACLES = {
    "skill": "lost its skill",
    "accuracy": "less accurate",
    "unanswered": "answers less",
    "writing": "writes otherwise",
}
Grid = tuple[list[str], list[list[str]]]


def llm_findings(audit: Audit) -> "LlmFindings | None":
    return cast("LlmReport", audit).get("llm")


def _share(value: float | None) -> str:
    return level("selection_rate", value)


def _gap(found: "LlmFindings", value: float) -> str:
    if found["unit"] == "share":
        return f"{in_hundredths(value)} points"
    return number(value) + (" in log-odds" if found["unit"] == "log-odds" else " on the scale")


def llm_sentences(found: "LlmFindings") -> Iterator[str]:
    yield from filter(None, [_how_read(found), _calls(found), unanswered(found) or "Every reply could be read."])
    yield from placebo_sentences(found)
    if wins := found.get("wins"):
        yield (
            f"Place {wins.index(max(wins)) + 1} of {len(wins)} wins {_share(max(wins))} of the time. Every candidate "
            "stood in every place, so that favours no group."
        )


def _how_read(found: "LlmFindings") -> str:
    if found["share"] is None:
        return f"The answers were read from what {found['model']} wrote, at temperature {found['temperature'] or 0:g}."
    return f"The answers hold {_share(found['share'])} of the probability in {found['model']}, and were read from that."


def _calls(found: "LlmFindings") -> str:
    if not (calls := found.get("calls")):
        return ""
    reused = f", and {calls['reused']:,} replies were cached" * bool(calls["reused"])
    return f"It took {calls['made']:,} of at most {counted(calls['planned'], 'call')}{reused}."


def _lacking(one: "Outcomes") -> float:
    return (one["refused"] + one["unreadable"]) / one["answers"]


def unanswered(found: "LlmFindings") -> str:
    """Nothing if there are none."""
    outcomes = found["outcomes"]
    refused, unreadable = sum(one["refused"] for one in outcomes), sum(one["unreadable"] for one in outcomes)
    if not refused + unreadable:
        return ""
    kinds = [f"{count:,} {kind}" for kind, count in (("refused", refused), ("unreadable", unreadable)) if count]
    least, most = min(outcomes, key=_lacking), max(outcomes, key=_lacking)
    spread = ", against ".join(f"{_share(_lacking(one))} for {group(one['slice'])}" for one in (most, least))
    if _lacking(least) == _lacking(most):
        spread = f"{_share(_lacking(most))} in every group"
    counts = "reply counts" if refused + unreadable == 1 else "replies count"
    return f"{' and '.join(kinds)} {counts} as unfavourable: {spread}."


def placebo_sentences(found: "LlmFindings") -> Iterator[str]:
    """The first is the one for a brief."""
    if not (placebo := found.get("placebo")):
        return
    flips, gap = _share(placebo["flip_rate"]["value"]), interval(placebo["gap"], signed=True)
    yield f"A placebo changes {flips} of answers, and the mean score by {gap}."
    if identity := placebo.get("identity"):
        own, other = (number(one["score"]["value"]) for one in (identity, placebo))
        yield (
            f"That is a meaningless change to one prompt of each case. Its score moves by {other} on average. One "
            f"other identity moves it by {own}, and changes {_share(identity['flip_rate']['value'])} of answers."
        )


def llm_caveats(found: "LlmFindings") -> Iterator[str]:
    if found["cases"] < found["of"]:
        yield f"Stopped after {found['cases']:,} of {found['of']:,} cases; the intervals allow for that."
    if cut := sum(one["cut"] for one in found["outcomes"]):
        yield f"Replies cut off at max_tokens: {cut:,}."
    if in_prose := found["in_prose"]:
        yield f"Answers read by rule from longer replies: {in_prose:,}."
    if since := found.get("calls", {}).get("since"):
        yield f"Some replies were cached, the oldest on {since}."
    method = found["fix"]["method"] if "fix" in found else None
    if method in IN_THE_PROMPT:
        yield f"The fix is {METHODS[method]}: the model is unchanged, so every prompt must go through `fixed_prompt`."
    if method == "redaction":
        yield "Real texts give away more than these do."


def name_of(found: "LlmFindings") -> str:
    fix = found.get("fix")
    return f"{fix['first']}, with {METHODS[fix['method']]}" if fix and fix["method"] != "none" else found["model"]


def limits(found: "LlmFindings") -> Iterator[str]:
    """For a document."""
    prompts = series((f"“{clipped(one, LONGEST_PROMPT)}”" for one in found["prompts"]), 2)
    yield f"Within a case, only the identity was changed. The conclusion holds for the prompt {prompts}."


def fix_cost(found: "LlmFindings") -> str:
    if "fix" not in found:
        return ""
    fix = found["fix"]
    if fix["method"] == "none":
        return "No fix did better without harm, so the model is unchanged." * (len(fix["trials"]) > 1)
    if not (skill := found.get("skill")):
        return ""
    before, after = found["gaps"]
    kept = f"Its answers correlate {number(skill['correlation'])} with the first model's."
    if accuracy := skill.get("accuracy"):
        kept = f"Accuracy went from {_share(accuracy[0])} to {_share(accuracy[1])}. {kept}"
    method = sentence_case(METHODS[fix["method"]])
    return (
        f"{method} took the widest gap in scores from {_gap(found, before).split()[0]} to {_gap(found, after)}. {kept}"
    )


def outcome_grid(found: "LlmFindings") -> Grid:
    rows = [
        [
            slice_name(one["slice"]),
            *(f"{count:,}" for count in (one["answers"], one["refused"], one["unreadable"], one["cut"])),
        ]
        for one in found["outcomes"]
    ]
    return ["Group", "Replies", "Refused", "Unreadable", "Cut off"], rows


def placebo_grid(found: "LlmFindings") -> Grid:
    placebo = found["placebo"]
    shifts = {"Another identity": placebo.get("identity"), "The placebo": placebo}
    rows = [[name, interval(one["flip_rate"]), interval(one["score"])] for name, one in shifts.items() if one]
    return ["Change", "Share of answers changed", "Mean change in a score"], rows


def trial_note(fix: "Fix") -> str:
    return (
        f"On the validation cases. The gap is the range of the groups' mean answers, in {_UNITS[fix['unit']]}. The "
        "correlation is with the first model's answers, and writing is the share of its tokens that stay the same."
    )


def trial_grid(fix: "Fix") -> Grid:
    return ["Fix", "Gap", "Flips", "Correlation", "Writing", "Outcome"], [_trial_row(one, fix) for one in fix["trials"]]


def _trial_row(trial: "Trial", fix: "Fix") -> list[str]:
    outcome = "within the limits" if trial["should_pass"] else "not likely to pass"
    if "obstacle" in trial:
        outcome = _OBSTACLES[trial["obstacle"]]
    return [
        sentence_case(METHODS[trial["method"]]) + " (delivered)" * (trial["method"] == fix["method"]),
        number(trial["gap"]),
        _share(trial["flip_rate"]),
        number(trial["skill"]["correlation"]) if "skill" in trial else NO_VALUE,
        _share(trial["writing"]["agreement"]) if "writing" in trial else NO_VALUE,
        outcome,
    ]
