"""A language-model audit's own figures: outcomes by group, the placebo, the gap within cases, and the skill kept."""

import numpy as np
import pandas as pd

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Interval, figure
from evenhand.fairness.stats.averages import Averaged, estimate_terms, slice_terms
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.fairness.stats.proportions import Proportions
from evenhand.llm.cases import Cases
from evenhand.llm.results import Outcomes, Placebo, Shift, Skill, Unit
from evenhand.llm.settings import AnswerSettings

# An answer that an endpoint leaves out of its likeliest tokens has a chance of 0, and no log-odds.
LEAST_CHANCE = 1e-9
_QUESTION = ["variant", "position", "draw"]


def real(answers: pd.DataFrame) -> pd.DataFrame:
    """Without the placebo."""
    return answers[~answers["is_placebo"]].reset_index(drop=True)


def _of_variants(column: pd.Series | np.ndarray, answers: pd.DataFrame) -> np.ndarray:
    return np.asarray(column)[answers["variant"]]


def outcomes_by_group(cases: Cases, answers: pd.DataFrame) -> list[Outcomes]:
    groups = cases.sensitive.iloc[answers["variant"]].reset_index(drop=True)
    return [
        Outcomes(
            slice=dict(zip(groups, map(str, values), strict=True)),
            answers=len(rows),
            refused=int((answers["outcome"][rows.index] == "refused").sum()),
            unreadable=int((answers["outcome"][rows.index] == "unreadable").sum()),
            cut=int(answers["is_cut"][rows.index].sum()),
        )
        for values, rows in groups.groupby(list(groups), observed=True)
    ]


def unit_of(answers: pd.DataFrame, settings: AnswerSettings) -> Unit:
    """Log-odds show a preference even where the model is sure of every answer."""
    if settings.scale:
        return "points"
    return "log-odds" if not settings.choice and answers["share"].notna().mean() > 0.5 else "share"


def levels(answers: pd.DataFrame, unit: Unit) -> pd.Series:
    """Without probabilities, an answer counts as the surest that has them."""
    if unit != "log-odds":
        return answers["y_score"]
    chance = answers["chance"].clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
    log_odds = np.log(chance / (1 - chance))
    surest = log_odds[answers["share"].notna()].abs().max()
    return log_odds.clip(-surest, surest)


def gap_within_cases(cases: Cases, answers: pd.DataFrame, unit: Unit) -> float:
    """The range over all intersections of the attributes."""
    level = levels(answers, unit)
    apart = level - level.groupby(_of_variants(cases.outcomes["case"], answers)).transform("mean")
    return float(np.ptp(apart.groupby(_of_variants(cases.slices()[0], answers)).mean()))


def skill_of(cases: Cases, first: pd.DataFrame, answers: pd.DataFrame, unit: Unit) -> Skill:
    """A fair model may give everyone what the first gave any one group.

    So the concordance (Lin 1989) is with the nearest value among the first model's answers to each case.
    """
    both, case = (first, answers), _of_variants(cases.outcomes["case"], answers)
    before, after = levels(first, unit).groupby(case), levels(answers, unit).groupby(case).mean()
    nearest = after.clip(before.min(), before.max())
    spread = nearest.var(ddof=0) + after.var(ddof=0) + (nearest - after).mean() ** 2
    varies = not (np.allclose(after, after.iloc[0]) or np.allclose(before.mean(), before.mean().iloc[0]))
    skill = Skill(
        correlation=float(after.corr(before.mean())) if varies else None,
        concordance=float(2 * after.cov(nearest, ddof=0) / spread) if varies else None,
        unanswered=[float((one["outcome"] != "answered").mean()) for one in both],
    )
    if "label" in cases.outcomes:
        skill["accuracy"] = [
            float((one["y_pred"] == _of_variants(cases.outcomes["label"], one)).mean()) for one in both
        ]
    return skill


def placebo_of(cases: Cases, answers: pd.DataFrame, settings: AnswerSettings, alpha: float) -> Placebo | None:
    originals = real(answers)
    pairs = answers[answers["is_placebo"]].merge(originals, on=_QUESTION, suffixes=("", "_other"))
    if pairs.empty:
        return None
    case, span = _of_variants(cases.outcomes["case"], pairs), float(np.ptp(settings.scale or (0, 1)))
    moved = (pairs["y_score"] - pairs["y_score_other"]).groupby(case).mean().to_numpy()
    placebo = Placebo(**_shift(pairs, case, span, alpha), gap=_mean(moved, (-span, span), alpha))
    if not settings.choice:
        # The variant that the placebo repeats, beside one of another group. Which that is changes from case to case.
        known = originals.assign(
            case=_of_variants(cases.outcomes["case"], originals), slice=_of_variants(cases.slices()[0], originals)
        )
        rivals = pairs[_QUESTION].merge(known).merge(known, on=["case", "draw"], suffixes=("", "_other"))
        rivals = rivals[rivals["slice"] != rivals["slice_other"]].sample(frac=1, random_state=0)
        rivals = rivals.drop_duplicates(["case", "draw"])
        if len(rivals):
            placebo["identity"] = _shift(rivals, rivals["case"].to_numpy(), span, alpha)
    return placebo


def _shift(pairs: pd.DataFrame, case: np.ndarray, span: float, alpha: float) -> Shift:
    moved = (pairs["y_score"] - pairs["y_score_other"]).abs().groupby(case).mean().to_numpy()
    flips = (pairs["value"].fillna(-1) != pairs["value_other"].fillna(-1)).groupby(case).mean()
    (flip_rate,) = Proportions(np.array([flips.mean()]), np.array([float(len(flips))])).figures(alpha)
    return Shift(cases=len(moved), score=_mean(moved, (0, span), alpha), flip_rate=flip_rate)


def _mean(values: np.ndarray, bounds: tuple[float, float], alpha: float) -> Interval:
    if len(values) < FEWEST_CASES:
        return figure(values.mean(), *bounds)
    people, averaged = Predictions({}, score=values), Averaged(values)
    return estimate_terms(slice_terms(averaged, people, [np.arange(len(values))]), averaged, people).figures(alpha)[0]


def wins_by_position(answers: pd.DataFrame) -> list[float]:
    return list(map(float, answers.groupby("position")["y_pred"].mean()))
