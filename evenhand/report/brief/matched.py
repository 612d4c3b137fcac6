"""The brief of matched cases, where a steady preference or a flip can matter more than the groups' rates."""

from dataclasses import replace
from functools import partial

from evenhand.fairness.results import Audit, Matched, ScoreGap
from evenhand.fairness.rules import FLIP_RATE
from evenhand.report.brief import phrases
from evenhand.report.brief.content import Aside, Bar, Brief, Picture
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.report.brief.focus import exactly
from evenhand.report.favourable import RATE
from evenhand.report.sentences import matched as said
from evenhand.report.wording import clipped, level

_share = partial(level, RATE)
_OF_SCORES = ("above_median_rate", "mean_prediction", "mean_outcome")


def with_matched(brief: Brief, diagnosis: Diagnosis, matched: Matched) -> Brief:
    audit, focus, requirement = diagnosis.audit, diagnosis.focus, diagnosis.requirement
    name, gap = partial(phrases.name, audit), said.surest_gap(matched)
    flips, scores = said.on_flips(matched), said.on_scores(audit, gap, name) if gap else ""
    odd = said.on_odd_names(matched, partial(clipped, width=phrases.LONGEST_VALUE))
    is_sure = focus is not None and focus.is_sure and (requirement is not None or focus.metric not in _OF_SCORES)
    picture = brief.picture

    if requirement and requirement["metric"] == FLIP_RATE:
        unknown = [] if gap else ["No group is surely behind."]
        harms = [flips, *(brief.harms if is_sure else unknown), scores]
        picture = _flips_picture(matched, requirement["bound"]) or picture
    elif gap and not is_sure and brief.verdict != "pass":
        # The rates can't tell this from chance, but the cases' own scores can.
        harms, picture = [scores, flips], picture if requirement else _scores_picture(audit, gap)
    else:
        scores = scores or said.on_these_names(audit, name) * (not odd)
        harms = [*brief.harms, Aside(scores) if is_sure else scores, Aside(flips)]

    caveats = [*said.on_uneven_cases(matched), *brief.caveats]
    if (one_name := said.on_one_name(matched, name)) and not (requirement and requirement["doubts"]):
        caveats.insert(0, one_name)
    return replace(brief, harms=list(filter(None, [*harms, odd])), picture=picture, caveats=tuple(caveats))


def _flips_picture(matched: Matched, limit: float) -> Picture | None:
    if matched["flip_rate"]["value"] is None:
        return None
    bar = Bar("Cases", matched["flip_rate"], is_marked=True)
    return Picture("Decisions that identity changes", [bar], _share, limit=limit, is_high_good=False)


def _scores_picture(audit: Audit, gap: ScoreGap) -> Picture:
    bars = [
        Bar(phrases.name(audit, values), exactly(cases / gap["cases"]), is_marked=is_worse)
        for values, cases, is_worse in zip(
            said.worse_and_better(audit, gap), reversed(gap["favour"]), (True, False), strict=True
        )
    ]
    return Picture("Cases in which each has the better score", bars, _share)
