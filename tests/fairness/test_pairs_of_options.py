"""Any two options either work together, each with its effect, or are refused with the reason."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

from evenhand import InputError
from evenhand.core.options import options_of
from evenhand.data.table import ReadOptions, table_of
from evenhand.fairness.groups_file import parse_spec
from evenhand.fairness.run import run
from evenhand.fairness.sources.files import FileSource
from evenhand.fairness.sources.table import TableSource
from evenhand.fairness.spec import AuditSpec
from tests.helpers import people

ROWS = 240
BASE = {"sensitive": ["sex"]}
CHANCES = {"origin": {"north": "north", "south": "south"}}
TOTAL = {"total": "applied", "selected": "hired"}
# Each option's value, and then whatever else it needs.
EXAMPLES = {
    "against": (True, {}),
    "sensitive": (["sex", "race"], {}),
    "task": ("regression", {}),
    "label": ("other_label", {}),
    "score": ("other_score", {}),
    "decision": ("other_decision", {}),
    "positive": ("0", {}),
    "positive_decision": ("0", {}),
    "weight": ("w", {}),
    "person": ("who", {}),
    "count": ("n", {}),
    "total": ("applied", TOTAL),
    "selected": ("hired", TOTAL),
    "group_columns": ({"a": ["applied", "hired"], "b": ["tested", "passed"]}, TOTAL | {"sensitive": ["side"]}),
    "query": ("vacancy", {}),
    "rank": ("place", {"query": "vacancy"}),
    "categories_in": ("genres", {"query": "vacancy"}),
    "stages": (["first", "second"], {}),
    "stage_order": (["red", "green", "blue"], {"stages": ["furthest"]}),
    "estimated": (CHANCES, {}),
    "groups": ({"young": {"age": {"max": 30}}, "old": {"age": {"min": 31}}}, {}),
    "within": (["job"], {}),
    "match": (["cv"], {}),
    "name_column": ("called", {"match": ["cv"]}),
    "adjust_for": (["tenure"], {}),
    "adjustment": ("line", {"adjust_for": ["tenure"]}),
    "categorical": (["grade"], {"adjust_for": ["grade"]}),
    "period": ("when", {}),
    "every": ("year", {"period": "when"}),
    "search": (["age"], {}),
    "search_metric": ("above_median_rate", {"search": ["age"]}),
    "threshold": (0.3, {}),
    "approval_rate": (0.3, {}),
    "top_k": (3, {}),
    "quota_per": ("stratum", {"top_k": 3, "within": ["job"]}),
    "favourable": (0, {}),
    "decision_names": (["in", "out"], {}),
    "favourable_classes": (["red"], {"label": "furthest", "decision": "colour"}),
    "require": (["above_median_rate=0.5"], {}),
    "metrics": (["brier"], {}),
    "reference": ({"sex": "M"}, {}),
    "confidence": (0.8, {}),
    "min_size": (10**6, {}),
    "min_share": (0.6, {}),
    "exclude": ({"sex": ["F"]}, {}),
    "filter": ({"age": {"min": 22}}, {}),
    "merge": ({"sex": {"men": ["M"]}}, {}),
    "bins": ({"age": [35]}, {"sensitive": ["sex", "age"]}),
    "missing": (["c"], {"sensitive": ["sex", "race"]}),
}
# These change the audit only of a flawed or unusual file. test_no_idle_setting.py gives each of them one.
FOR_OTHER_FILES = {
    "drop_incomplete": (True, {}),
    "totals": ("keep", TOTAL),
    "exclude_missing": (True, {}),
    "exclude_undefined": (True, {}),
    "distinct_people": (True, {}),
    "missing_at_random": (True, {}),
    "trust_estimates": (True, {"estimated": CHANCES}),
    "show_small": (True, {}),
    "delimiter": (",", {}),
    "decimal": (".", {}),
    "dates": ("day-first", {}),
    "encoding": ("utf-8", {}),
    "comment": ("#", {}),
    "sheet": ("First", {}),
    "columns": (["a"], {}),
}
ALL = EXAMPLES | FOR_OTHER_FILES
# The second says the same as the first, or leaves it no two slices to act on.
OVERRULED = {
    ("positive_decision", "positive"),
    ("min_share", "min_size"),
    *((option, other) for option in ("categorical", "name_column") for other in ("min_size", "min_share", "exclude")),
}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder, rng, position = tmp_path_factory.mktemp("pairs"), np.random.default_rng(1), np.arange(ROWS)
    other = people(ROWS, seed=1)
    rows = people(ROWS).assign(
        other_label=other.y_true,
        other_score=other.y_score,
        other_decision=other.y_pred,
        w=rng.uniform(0.5, 2, ROWS),
        who=position // 2,
        cv=position % 40,
        called=position % 7,
        n=rng.integers(1, 4, ROWS),
        applied=rng.integers(50, 90, ROWS),
        hired=rng.integers(5, 40, ROWS),
        tested=rng.integers(50, 90, ROWS),
        passed=rng.integers(5, 40, ROWS),
        vacancy=position // 12,
        place=position % 12 + 1,
        first=other.y_pred | other.y_true,
        second=other.y_true,
        furthest=rng.choice(["red", "green", "blue"], ROWS),
        colour=rng.choice(["red", "green", "blue"], ROWS),
        north=(north := rng.beta(0.4, 0.4, ROWS)),
        south=1 - north,
        age=rng.integers(20, 50, ROWS),
        job=rng.choice(["cook", "clerk"], ROWS),
        tenure=rng.gamma(3, 2, ROWS),
        grade=rng.integers(1, 9, ROWS),
        genres=np.array(["a", "b", "a|b", "b|c", "c"])[position % 5],
        when=np.where(position < ROWS / 2, "2024-01-15", "2024-02-15"),
    )
    rows.to_csv(folder / "now.csv", index=False)
    earlier = rows.assign(y_score=rows.y_score**2, y_pred=other.y_pred)
    earlier.to_csv(folder / "before.csv", index=False)

    @cache
    def audit(*options, without=None):
        keys = keys_for(options)
        keys.pop(without, None)
        has_earlier = keys.pop("against", False)
        source = TableSource(table_of(rows, "now"), table_of(earlier, "before") if has_earlier else None)
        if keys.keys() & ReadOptions.model_fields.keys():
            source = FileSource(folder / "now.csv", folder / "before.csv" if has_earlier else None)
        try:
            return run(source, parse_spec(BASE | keys, "options"))
        except InputError as error:
            return str(error)

    return audit


def keys_for(options):
    needed = {key: value for option in options for key, value in ALL[option][1].items()}
    return {option: ALL[option][0] for option in options} | needed | {one: ALL[one][0] for one in options[:1]}


def figures(report):
    return report if isinstance(report, str) else {key: one for key, one in report.items() if key != "provenance"}


def parts(report):
    """The whole, its strata and its periods, and theirs."""
    yield report
    for part in (*report.get("strata", []), *report.get("periods", []), *report.get("classes", [])):
        yield from parts(part)


def test_every_option_has_an_example():
    assert set(ALL) == {*options_of(AuditSpec), "against"}


@pytest.mark.parametrize("option", EXAMPLES)
def test_an_example_works_by_itself(option, audited):
    assert isinstance(audited(option), dict), audited(option)
    assert figures(audited(option)) != figures(audited(option, without=option))


@pytest.mark.slow
@pytest.mark.parametrize("first", list(ALL)[:-1])
def test_two_options_work_together_or_are_refused(first, audited):
    ignored = []
    for pair in (pair for pair in combinations(ALL, 2) if pair[0] == first):
        report, keys = audited(*pair), keys_for(pair)
        if isinstance(report, str):
            names = [*keys, *(key.replace("_", "-") for key in keys), *(str(one).strip("[]'") for one in keys.values())]
            if not any(name in report for name in names):
                ignored.append((pair, report))
            continue
        for option, other in (pair, pair[::-1]):
            if option in EXAMPLES and (option, other) not in OVERRULED and option not in ALL[other][1]:
                alone = audited(*pair, without=option) if ALL[option][1] else audited(other)
                if figures(report) == figures(alone):
                    ignored.append((option, "beside", other))
        if "against" in keys:
            assert all("changes" in part for part in parts(report)), pair
        for key, inner in (("within", "strata"), ("stages", "stages"), ("adjust_for", "adjusted")):
            if key in keys:
                assert all(inner in part for part in (report, *report.get("periods", []))), pair
    assert not ignored
