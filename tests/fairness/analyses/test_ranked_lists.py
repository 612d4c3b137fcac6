"""Ranked lists."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import dcg_score

from evenhand import InputError, audit
from tests.helpers import audit_frame, gap_of, public_data, slice_of
from tests.partitions import about, audited, figures


def vacancies(lists=60, length=20, penalty=0.0, seed=0):
    """Each vacancy's scores have a level of their own, and women lose `penalty` in all."""
    rng = np.random.default_rng(seed)
    rows = lists * length
    frame = pd.DataFrame({"job": np.repeat(np.arange(lists), length), "sex": rng.choice(["F", "M"], rows)})
    frame["y_true"] = rng.integers(0, 4, rows)
    level = np.repeat(rng.normal(0, 3, lists), length)
    return frame.assign(y_score=level + frame.y_true / 2 + rng.normal(0, 1, rows) - penalty * (frame.sex == "F"))


def ranked(frame, **options):
    return audit_frame(frame, ["sex"], query=frame.job, **options)


def value(report, metric, sex="F"):
    return slice_of(report, sex=sex)["metrics"][metric]["value"]


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), digits=st.sampled_from([0, 9]))
def test_exposure_and_the_top_k_are_a_groups_discounted_gain(seed, digits):
    """scikit-learn also lets tied rows share their places."""
    rows = vacancies(12, 15, 0.5, seed)
    rows = rows.assign(y_score=rows.y_score.round(digits), y_true=rows.y_true / 3)
    report = ranked(rows.sample(frac=1, random_state=seed), top_k=4)
    women = (rows.sex == "F").to_numpy()
    gain = 12 * dcg_score(women.reshape(12, 15), rows.y_score.to_numpy().reshape(12, 15))
    assert value(report, "exposure") == pytest.approx(gain / women.sum())
    assert value(report, "exposure_per_relevance") == pytest.approx(gain / rows.y_true[women].sum())

    first, last = (rows.groupby("job").y_score.rank(method, ascending=False) for method in ("min", "max"))
    chance = ((5 - first) / (last - first + 1)).clip(0, 1)
    assert value(report, "selection_rate") == pytest.approx(chance[women].mean())
    assert report["counts"]["selected"] == pytest.approx(48)


def test_an_unfair_ranking_that_one_shortlist_for_all_would_pass():
    rows = vacancies(200, penalty=0.6)
    options = {"require": "impact_ratio>=0.7"}
    assert audit_frame(rows.drop(columns="y_true"), ["sex"], top_k=2000, **options)["verdict"] == "pass"
    assert ranked(rows, top_k=5, **options)["verdict"] == "fail"
    assert ranked(vacancies(200), top_k=5, **options)["verdict"] == "pass"


def test_the_gap_is_as_uncertain_as_the_lists_make_it():
    """Each list is won outright by one group, so 4,000 rows are worth 200 tosses of a coin."""
    rng = np.random.default_rng(0)
    rows = vacancies(200).assign(sex=["F", "M"] * 2000)
    winner = np.repeat(rng.choice(["F", "M"], 200), 20)
    gap = gap_of(
        ranked(rows.assign(y_score=(rows.sex == winner) + rng.random(4000)), top_k=10), "selection_rate", "sex"
    )
    assert gap["range"]["high"] - gap["range"]["value"] == pytest.approx(1.96 / 200**0.5, rel=0.1)


def test_ranks_say_the_same_as_scores_and_survive_a_filter():
    rows = vacancies(penalty=0.5).drop(columns="y_true")
    rank = rows.groupby("job").y_score.rank(ascending=False)
    by_score = ranked(rows, top_k=5)
    for first in (0, 1):
        assert figures(ranked(rows.drop(columns="y_score"), rank=rank - 1 + first, top_k=5)) == about(by_score)
    late = ranked(rows.drop(columns="y_score")[rank > 3], rank=rank[rank > 3], top_k=5)
    assert late["counts"]["selected"] == 2 * 60


def test_a_row_without_a_rank_is_not_shortlisted_and_a_zero_is_no_way_to_say_so():
    rows = vacancies(penalty=1).drop(columns="y_true")
    rank = rows.groupby("job").y_score.rank(ascending=False)
    for quota in ({"top_k": 5}, {"approval_rate": 0.25}):
        few = ranked(rows.drop(columns="y_score"), rank=rank.where(rank <= 6), drop_incomplete=True, **quota)
        assert value(few, "impact_ratio") == pytest.approx(value(ranked(rows, top_k=5), "impact_ratio"))
    assert value(few, "exposure") == pytest.approx(((rank <= 6) / np.log2(rank + 1))[rows.sex == "F"].mean())
    with pytest.raises(InputError, match="not once in each list"):
        ranked(rows.drop(columns="y_score"), rank=rank.where(rank <= 3, 0), top_k=3)


def test_a_share_of_each_list_and_a_harmful_one():
    rows = vacancies(penalty=1)
    assert figures(ranked(rows, approval_rate=0.25)["slices"]) == about(ranked(rows, top_k=5)["slices"])
    flagged = ranked(rows, top_k=5, favourable=0)
    spared = [1 - value(flagged, "selection_rate", sex) for sex in "FM"]
    assert value(flagged, "impact_ratio", "M") == pytest.approx(spared[1] / spared[0])


def test_a_yes_or_no_label_also_gives_error_rates():
    rows = vacancies()
    rows = rows.assign(y_true=rows.y_true > 1, top=rows.groupby("job").y_score.rank(ascending=False) <= 5)
    report = ranked(rows, top_k=5, metrics=["false_omission_rate"])
    women = rows[rows.sex == "F"]
    assert value(report, "tpr") == pytest.approx(women.top[women.y_true].mean())
    assert value(report, "tnr") == pytest.approx(1 - women.top[~women.y_true].mean())
    assert value(report, "false_omission_rate") == pytest.approx(women.y_true[~women.top].mean())


def test_a_fairer_ranking_shows_as_a_change():
    rows = vacancies(200)
    report = ranked(rows, top_k=5, against={"y_score": rows.y_score - (rows.sex == "F")})
    assert gap_of(report["changes"], "exposure", "sex")["range"]["high"] < 0


def test_unlabelled_rows_keep_their_places():
    rows = vacancies()
    report = ranked(rows.assign(y_true=rows.y_true.mask(rows.y_true == 3)), top_k=5, drop_incomplete=True)
    is_top = rows.groupby("job").y_score.rank(ascending=False) <= 5
    assert report["counts"]["selected"] == is_top[rows.y_true != 3].sum()


def test_people_who_recur_unnamed_withhold_a_pass(tmp_path):
    rng = np.random.default_rng(0)
    rows = vacancies(300).assign(candidate_id=np.concatenate([rng.permutation(40)[:20] for _ in range(300)]))
    rows.assign(sex=rows.candidate_id % 2).to_csv(tmp_path / "p.csv", index=False)
    report = audited(tmp_path / "p.csv", "--sensitive", "sex", "--query", "job", "--require", "exposure_ratio>=0.93")
    assert (report["verdict"], "--person" in report["doubts"][0]) == ("undecided", True)


def test_two_lists_are_too_few_for_a_verdict():
    rows = pd.read_csv(public_data("ricci/ricci.csv"))
    shared = {"y_score": rows.Combine, "sensitive_features": rows.Race}
    assert audit(**shared, query=rows.Position, top_k=10, require="impact_ratio>=0.8")["verdict"] == "undecided"
    lieutenants = audit(**shared, within=rows.Position, threshold=70)["strata"][1]
    rates = [entry["metrics"]["selection_rate"]["value"] for entry in lieutenants["slices"]]
    assert rates == pytest.approx([0.316, 0.200, 0.581], abs=5e-4)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"job": lambda rows: rows.sex}, {}, "no list .* has two groups"),
        ({"job": lambda rows: rows.job.mask(rows.index == 3)}, {}, "row 4: .* the list is unknown"),
        ({"y_true": lambda rows: rows.y_true - 2}, {}, "relevance .* is negative"),
        ({}, {"rank": np.linspace(0, 1, 1200)}, "whole number"),
        ({}, {"rank": np.arange(1, 1201)}, "does not start again"),
        ({}, {"count": np.ones(1200)}, "a row for each"),
        ({}, {"require": "auc=0.1"}, "only within a list"),
    ],
)
def test_what_is_no_ranking_is_named(change, options, cause):
    with pytest.raises(InputError, match=cause):
        ranked(vacancies().assign(**change).drop(columns=["y_score"] * ("rank" in options)), **options)


def test_no_interval_for_exposure_passes_the_first_place():
    sex, rank = ["M", "F", "F"] * 11 + ["F", "M", "F"], [1, 2, 3] * 12
    report = audit(rank=rank, query=np.repeat(range(12), 3), sensitive_features={"sex": sex})
    exposure = slice_of(report, sex="M")["metrics"]["exposure"]
    assert 0.9 < exposure["value"] < exposure["high"] <= 1
