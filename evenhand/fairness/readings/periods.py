"""What the total over all periods can hide: a gap in each of them, in some, or in the latest."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.attributes import crossed
from evenhand.fairness.checks import fails, is_within
from evenhand.fairness.contrasts.least_squares import banded
from evenhand.fairness.incomplete import lacking
from evenhand.fairness.judging import Case, Compared, places_like
from evenhand.fairness.readings.heterogeneity import BANDS, inside_strata, varying
from evenhand.fairness.readings.rejudging import finding_of, measure_for, needs_of
from evenhand.fairness.readings.strata import within_each
from evenhand.fairness.rules import Rule
from evenhand.messages import doubts
from evenhand.messages.notice import Notice

# So many of the latest periods are looked at together, up to half of all.
WINDOWS = (2, 3, 6, 12, 30, 90, 365)


def hidden_in_time(case: Case) -> Iterator[Notice]:
    if case.people.period is None or len(case.people.period.categories) < 2:
        return
    verdict, found = within_each(case, "period")
    # Where no period has two groups, the alarm's own doubt says so.
    if verdict != "pass" and found:
        yield doubts.like_with_like("period", found)
    elif notice := _worst_lately(case) or _varying(case):
        yield notice


def _varying(case: Case) -> Notice | None:
    """From period to period, and between stretches of them, which shows a slow drift better."""
    for scope, comparisons in case.compared:
        people = scope.people
        assert people.period is not None
        cells = [people.period.codes, banded(people.period.codes.astype(float), people.sizes, BANDS)]
        within: dict[str, pd.Categorical | np.ndarray | None] = {
            "period": people.stratum if case.rule.basis == "pooled" else None
        }
        for name, column in people.adjusting.items() if case.rule.basis == "adjusted" else ():
            within[f"period and {name!r}"] = banded(column, people.sizes, BANDS)
        ways = [(across, crossed(other, one).codes) for across, other in within.items() for one in cells]
        if notice := varying(case, scope, comparisons, ways):
            return notice
    return None


def _worst_lately(case: Case) -> Notice | None:
    sign = -1 if case.rule.is_ratio else 1
    return max(_lately(case), key=lambda notice: sign * notice.fields["found"]["value"], default=None)


def _lately(case: Case) -> Iterator[Notice]:
    """Wherever the latest periods are beyond the bound, and surely worse than all together."""
    people, settings = case.people, case.spec
    assert people.period is not None
    present = np.unique(people.period.codes[~lacking(people, needs_of(case.rule, people, settings))])
    lengths = [length for length in WINDOWS if 2 * length <= len(present)]
    values = [check["value"] for check in case.result["checks"] if check["value"] is not None]
    overall = min(values) if case.rule.is_ratio else max(values)
    for length in reversed(lengths):
        latest = people.selecting(people.period.codes >= present[-length])
        fitting = settings.model_copy(update={"min_size": settings.min_size * latest.size() // people.size()})
        try:
            scopes = measure_for(case.rule, latest, fitting)
        except InputError:
            continue
        places = places_like(case.result, case.rule, scopes)
        looks: list[tuple[Rule, Compared]] = [
            (case.rule, [(scope, scope.comparisons(case.rule, measured)) for scope, measured in places])
        ]
        looks += [inside_strata(case.result, case.rule, scopes)] if case.rule.basis != "raw" else []
        for rule, compared in looks:
            alpha = settings.alpha / len(lengths) / len(looks) / max(len(compared), 1)
            for scope, comparisons in compared:
                if fails(rule._replace(bound=overall), comparisons, alpha):
                    found = finding_of(rule, scope.place, comparisons, scope.spec)
                    if found and not is_within(rule, found["value"]):
                        first, last = people.period.categories[present[[-length, -1]]]
                        yield doubts.lately_broken(first, last, found)
