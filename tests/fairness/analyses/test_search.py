"""The search for groups that nobody named."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.search import meeting
from evenhand import InputError, audit
from evenhand.fairness.analyses.search.clauses import Clause, bin_column
from evenhand.fairness.analyses.search.splits import halves
from evenhand.fairness.predictions import Predictions
from tests.helpers import evenhand, said, slice_of

FEATURES = ["age", "income", "job", "region"]


def customers(rows=20_000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "income": np.where(rng.random(rows) < 0.05, np.nan, rng.lognormal(10, 1, rows)),
            "job": rng.choice(list("ABCDEFGH"), rows),
            "region": rng.choice(["north", "south", "east"], rows),
            "y_true": rng.integers(0, 2, rows),
            "luck": rng.random(rows),
        }
    )


def erring(frame, rate):
    return frame.y_true ^ (frame.luck < rate)


def searched(frame, rate, **options):
    return audit(frame.y_true, erring(frame, rate), search=frame[FEATURES], **options)


def likeness(frame, found, planted):
    members = meeting(frame, found["conditions"])
    return (members & planted).sum() / (members | planted).sum()


PLANTED = {
    "a category and a cut": lambda rows: (rows.job == "C") & (rows.age > 63),
    "a range": lambda rows: rows.age.between(30, 36) & (rows.region == "east"),
    "two values": lambda rows: rows.job.isin(["A", "F"]) & (rows.age < 40) & (rows.region == "north"),
    "no value": lambda rows: rows.income.isna(),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_group_is_found(kind):
    frame = customers()
    planted = PLANTED[kind](frame)
    (found,) = searched(frame, np.where(planted, 0.35, 0.1))["found"]
    assert likeness(frame, found, planted) > 0.8
    assert found["value"]["low"] < 0.65 < found["value"]["high"] < found["rest"]["low"]
    assert found["rows"] == meeting(frame, found["conditions"]).sum()


@pytest.mark.slow
def test_noise_seldom_gives_a_finding_even_with_many_rows_a_person():
    plain, clustered = [], []
    for seed in range(60):
        frame = customers(2000, seed)
        plain.append(bool(searched(frame, 0.1)["found"]))
        repeated = frame[:300].loc[np.repeat(np.arange(300), 10)].reset_index()
        clustered.append(bool(searched(repeated, 0.2, person=repeated["index"])["found"]))
    assert max(np.mean(plain), np.mean(clustered)) <= 0.05


def test_copies_do_not_confirm_each_other():
    once = customers(1500)
    frame = once.loc[np.repeat(once.index, 12)]
    assert searched(frame, 0.2)["found"] == []
    assert searched(frame.reset_index(drop=True), 0.2)["found"] == []
    unevenly = frame.sample(frac=0.8, random_state=0)
    assert searched(unevenly, 0.2)["found"] == []
    assert searched(unevenly.reset_index(drop=True), 0.2)["found"] == []
    assert searched(unevenly, 0.2, distinct_people=True)["found"], "copies taken for people are what it guards against"


@pytest.mark.parametrize("seed", range(12))
def test_a_harmed_group_is_not_given_up_for_a_lucky_sliver(seed):
    frame = customers(12_000, seed)
    planted = frame.income > 60_000
    assert likeness(frame, searched(frame, np.where(planted, 0.5, 0.1))["found"][0], planted) > 0.85


def test_a_persons_rows_stay_on_one_side():
    person = np.random.default_rng(0).integers(0, 200, 3000)
    first, second = halves(Predictions({}, decision=person > 5, person=person), np.arange(3000))
    assert len(first.rows) + len(second.rows) == 3000
    assert not set(person[first.rows]) & set(person[second.rows])


def test_a_large_mild_harm_does_not_hide_a_small_severe_one():
    frame = customers()
    small = (frame.job == "C") & (frame.age > 63)
    found = searched(frame, np.where(small, 0.7, np.where(frame.region == "east", 0.35, 0.05)))["found"]
    assert likeness(frame, found[0], small) > 0.8
    masks = [meeting(frame, one["conditions"]) for one in found]
    assert found[1]["conditions"]["region"] == {"one_of": ["east"]}
    for index, one in enumerate(masks):
        assert all((one & other).sum() <= 0.1 * min(one.sum(), other.sum()) for other in masks[:index])


@pytest.mark.parametrize(
    ("metric", "favourable", "job"), [("selection_rate", 1, "A"), ("selection_rate", 0, "B"), ("fnr", 1, "A")]
)
def test_the_harmful_direction_follows_what_is_favourable(metric, favourable, job):
    frame = customers()
    decision = frame.luck < frame.job.map({"A": 0.2, "B": 0.8}).fillna(0.5)
    report = audit(frame.y_true, decision, search=frame[FEATURES], search_metric=metric, favourable=favourable)
    assert report["found"][0]["conditions"] == {"job": {"one_of": [job]}}


def test_numbers_are_searched_by_their_error():
    frame = customers()
    error = np.random.default_rng(1).normal(0, np.where(frame.job == "D", 20, 10))
    (found,) = audit(frame.age, frame.age + error, task="regression", search=frame[["job", "region"]])["found"]
    assert (found["metric"], found["conditions"]) == ("mae", {"job": {"one_of": ["D"]}})
    assert found["value"]["low"] < 20 * np.sqrt(2 / np.pi) < found["value"]["high"]


def test_a_table_of_counts_is_split_person_by_person():
    frame = customers()
    frame["y_pred"] = erring(frame, np.where(frame.job == "C", 0.3, 0.1))
    table = frame.groupby(["job", "region", "y_true", "y_pred"]).size().reset_index(name="n")
    (found,) = audit(table.y_true, table.y_pred, count=table.n, search=table[["job", "region"]])["found"]
    assert (found["conditions"], found["rows"]) == ({"job": {"one_of": ["C"]}}, (frame.job == "C").sum())


def test_rows_without_a_label_count_where_none_is_needed():
    frame = customers()
    decision = frame.luck < np.where(frame.job == "C", 0.2, 0.6)
    options = {"search": frame[FEATURES], "search_metric": "selection_rate", "drop_incomplete": True}
    (found,) = audit(frame.y_true.where(decision), decision, **options)["found"]
    assert found["rows"] == (frame.job == "C").sum()


def test_the_order_of_rows_and_columns_changes_nothing():
    frame = customers(6000)
    frame["rate"] = np.where(frame.job == "C", 0.3, 0.1)
    shuffled = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    again = audit(shuffled.y_true, erring(shuffled, shuffled.rate), search=shuffled[FEATURES[::-1]])
    assert again["found"] == searched(frame, frame.rate)["found"] != []


def test_finding_nothing_says_what_would_have_been_found():
    frame = customers()
    report = searched(frame, 0.1)
    assert report["found"] == []
    assert "would most likely have found a group that is worse by" in said(report)
    share, difference = report["search"]["detectable"][1].values()
    planted = (frame.job == "C") & (frame.age < 43)
    assert planted.mean() == pytest.approx(share, rel=0.1)
    assert likeness(frame, searched(frame, 0.1 + difference * planted)["found"][0], planted) > 0.5
    assert "That shows little" in said(searched(frame[:100], 0.1))


def test_it_finds_whom_a_new_model_made_worse():
    frame = customers()
    planted = (frame.job == "C") & (frame.region == "east")
    earlier = {"y_pred": erring(frame, np.where(planted, 0.05, 0.2))}
    report = searched(frame, 0.15, against=earlier)
    (worse,) = report["made_worse"]
    assert report["found"] == []
    assert likeness(frame, worse, planted) > 0.8
    assert worse["value"]["low"] < -0.1 < worse["value"]["high"] < 0 < worse["rest"]["low"]
    # Gaining less than the others is no harm.
    assert searched(frame, 0.04, against=earlier)["made_worse"] == []


def test_conditions_can_be_pasted_under_groups(tmp_path):
    frame = customers()
    frame["y_pred"] = erring(frame, np.where((frame.job == "C") & (frame.income < 15_000), 0.4, 0.1))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    command = ["eval", "--pred", tmp_path / "rows.csv", "--report", tmp_path / "r.json"]
    assert evenhand(*command, "--search", *FEATURES) == 0
    found = json.loads((tmp_path / "r.json").read_text())["found"][0]
    (tmp_path / "g.json").write_text(json.dumps({"groups": {"found": found["conditions"]}}))
    assert evenhand(*command, "--groups", tmp_path / "g.json") == 0
    assert slice_of(json.loads((tmp_path / "r.json").read_text()), **{"named group": "found"})["rows"] == found["rows"]


def test_a_large_file_that_is_read_in_chunks_gives_the_same_findings(tmp_path, monkeypatch):
    frame = customers(6000)
    frame.assign(y_pred=erring(frame, np.where(frame.income < 9_000, 0.3, 0.1))).to_csv(
        tmp_path / "rows.csv", index=False
    )

    def found():
        assert (
            evenhand("eval", "--pred", tmp_path / "rows.csv", "--search", *FEATURES, "--report", tmp_path / "r.json")
            == 0
        )
        return json.loads((tmp_path / "r.json").read_text())["found"]

    whole = found()
    monkeypatch.setattr("evenhand.fairness.sources.files.SEARCHED_WHOLE_BYTES", 1)
    monkeypatch.setattr("evenhand.data.io.chunks.CHUNK_BYTES", 70_000)
    assert found() == whole != []


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0, 1, 3, 12]), st.sampled_from([1e-6, 1, 1e9]), st.integers(1, 400))
def test_a_written_range_selects_the_rows_of_its_bins(seed, digits, scale, rows):
    rng = np.random.default_rng(seed)
    values = scale * (rng.normal(0, 30, rows).round(digits) * (rng.random(rows) < 0.6))
    frame = pd.DataFrame({"x": np.where(rng.random(rows) < 0.1, np.nan, values)})
    column = bin_column("x", frame.x.to_numpy())
    spans = column.spans(is_fine=True)
    for span in (spans[index] for index in rng.integers(len(spans), size=15)):
        clause = Clause(0, tuple(range(span.start, span.stop)), span.is_negated)
        written = json.loads(json.dumps(clause.written(column)))
        assert (meeting(frame, {"x": written}) == clause.holds(column.bins, column.width)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search_metric": "acuracy"}, "Did you mean 'accuracy'"),
        ({"search_metric": "auc"}, "can't be searched"),
        ({"search_metric": "equalised_odds"}, "tpr or fpr"),
        ({"search": {f"x{index}": range(50) for index in range(201)}}, "the limit is 200"),
        ({"search": None, "search_metric": "fpr"}, "does nothing without"),
        ({"require": "fpr=0.1"}, "name the sensitive columns"),
    ],
)
def test_refusals(options, message):
    frame = customers(50)
    with pytest.raises(InputError, match=message):
        audit(frame.y_true, erring(frame, 0.2), **{"search": frame[FEATURES]} | options)


def test_one_person_leaves_nobody_to_test_on():
    frame = customers(400)
    assert (
        searched(frame, np.where(frame.job == "C", 0.9, 0.1), person=np.zeros(400), count=np.full(400, 50))["found"]
        == []
    )
