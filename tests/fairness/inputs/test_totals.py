"""Rows that add up other rows are found by their arithmetic, and chance equalities are not taken for them."""

import numpy as np
import pandas as pd
import pytest

from evenhand.data.io import chunks
from evenhand.data.table import table_of
from evenhand.fairness.groups_file import parse_spec
from evenhand.fairness.inputs.layouts import audited_rows
from evenhand.messages.audits import may_be_totals, totals_left_out
from tests.helpers import evenhand
from tests.partitions import audited

COUNTS = {"total": "applied", "selected": "hired"}
PAY = {"task": "regression", "label": "pay"}
FIGURES = ["applied", "hired"]


def rows_of(frame, **keys):
    return audited_rows(table_of(frame, "file"), parse_spec({"sensitive": "sex"} | keys, "test")).table


def hiring(seed=0, depts="ABCD", most=400):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame([(dept, sex) for dept in depts for sex in "FM"], columns=["dept", "sex"])
    applied = rng.integers(most // 10, most, len(frame))
    return frame.assign(applied=applied, hired=rng.binomial(applied, 0.4))


def payroll(seed=0, teams=4, size=50, step=100):
    rng = np.random.default_rng(seed)
    rows = teams * size
    pay = (rng.lognormal(10.6, 0.4, rows) / step).round() * step
    team = np.repeat([f"T{number}" for number in range(teams)], size)
    return pd.DataFrame(
        {"name": [f"P{row}" for row in range(rows)], "team": team, "sex": rng.choice(list("FM"), rows), "pay": pay}
    )


def summed(frame, by, **labels):
    figures = [name for name in (*FIGURES, "pay") if name in frame]
    sums = frame.groupby(by, as_index=False)[figures].sum() if by else frame[figures].sum().to_frame().T
    return sums.assign(**labels)


def after_each(frame, by, *, above=False, **labels):
    blocks = [[block, summed(block, [by], **labels)] for _, block in frame.groupby(by, sort=False)]
    return [part for block in blocks for part in (block[::-1] if above else block)]


COUNT_LAYOUTS = {
    "any name": lambda rows: [rows, summed(rows, ["sex"], dept="Company-wide")],
    "on top": lambda rows: [summed(rows, ["sex"], dept="Acme"), rows],
    "no name": lambda rows: [rows, summed(rows, ["sex"])],
    "no column for names": lambda rows: [rows.drop(columns="dept"), summed(rows, ["sex"])],
    "one grand total": lambda rows: [rows, summed(rows, [], dept="Acme", sex="People")],
    "two sets": lambda rows: [rows, summed(rows, ["sex"], dept="Acme"), summed(rows, ["sex"], dept="Group")],
    "subtotals": lambda rows: [*after_each(rows, "dept"), summed(rows, [])],
    "subtotals above": lambda rows: after_each(rows, "dept", above=True, sex="Staff"),
    "both margins": lambda rows: [
        rows,
        summed(rows, ["sex"], dept="Acme"),
        summed(rows, ["dept"], sex="Staff"),
        summed(rows, [], dept="Acme", sex="Staff"),
    ],
    "regions": lambda rows: [
        rows,
        summed(rows[rows.dept.isin(["A", "C"])], ["sex"], dept="North"),
        summed(rows[rows.dept.isin(["B", "D"])], ["sex"], dept="South"),
        summed(rows, ["sex"], dept="Country"),
    ],
    "shuffled": lambda rows: [pd.concat([rows, summed(rows, ["sex"], dept="Acme")]).sample(frac=1, random_state=0)],
    "more than its parts": lambda rows: [rows, summed(rows, ["sex"], dept="All sites").eval("applied = applied + 9")],
}


@pytest.mark.parametrize("layout", COUNT_LAYOUTS)
@pytest.mark.parametrize("seed", range(4))
def test_totals_of_counts_are_left_out(layout, seed):
    rows = hiring(seed)
    table = rows_of(pd.concat(COUNT_LAYOUTS[layout](rows)), **COUNTS)
    assert sorted(table.cells.applied) == sorted(rows.applied)
    assert len(totals_left_out.among(table.notes)) == 1


PAY_LAYOUTS = {
    "subtotals": lambda rows: [*after_each(rows, "team", name="x"), summed(rows, [])],
    "above": lambda rows: after_each(rows, "team", above=True),
    "at the end": lambda rows: [rows, summed(rows, ["team"], name="Payroll")],
    "by sex": lambda rows: [rows, summed(rows, ["sex"], name="Payroll")],
    "by both": lambda rows: [rows, summed(rows, ["team", "sex"], name="Payroll")],
    "grand": lambda rows: [summed(rows, [], name="Acme", team="T0", sex="X"), rows],
    "named but off": lambda rows: [rows, summed(rows, [], name="Acme total").eval("pay = pay + 7")],
}


@pytest.mark.parametrize("layout", PAY_LAYOUTS)
@pytest.mark.parametrize("shape", [(4, 50, 100), (30, 20, 0.01), (40, 100, 1)])
def test_totals_of_amounts_are_left_out(layout, shape):
    rows = payroll(0, *shape)
    assert rows_of(pd.concat(PAY_LAYOUTS[layout](rows)), **PAY).cells.pay.tolist() == rows.pay.tolist()


def test_subtotals_of_small_teams_on_round_salaries():
    rows = payroll(teams=60, size=3, step=1000)
    assert len(rows_of(pd.concat(after_each(rows, "team")), **PAY)) == len(rows)


def test_totals_in_the_long_form_and_in_a_large_table():
    rows = hiring(depts=[f"D{number}" for number in range(1500)])
    wide = pd.concat([rows, summed(rows, ["sex"], dept="Acme")])
    long = wide.melt(["dept", "sex"], var_name="y_pred", value_name="n")
    assert rows_of(long, count="n").cells.n.sum() == rows[FIGURES].sum().sum()
    assert len(rows_of(wide, **COUNTS)) == len(rows)


def test_chance_is_seldom_taken_for_a_total():
    rng = np.random.default_rng(0)
    tables = [(hiring(seed, "ABCDEF"[: 1 + seed % 6], most=(10, 30, 300)[seed % 3]), COUNTS) for seed in range(90)]
    for seed in range(40):
        rows = payroll(seed, size=(3, 30)[seed % 2], step=(5000, 1000, 1)[seed % 3])
        tables.append((rows.assign(sex=rows.sex.mask(rng.random(len(rows)) < 0.1)), PAY))
    assert sum(len(rows_of(rows, **keys)) < len(rows) for rows, keys in tables) <= 1


def test_an_equality_of_round_numbers_is_kept_until_the_user_says():
    rows = pd.DataFrame({"sex": list("FMX"), "applied": [100, 200, 300], "hired": [40, 80, 120]})
    table = rows_of(rows, **COUNTS)
    assert (len(table), may_be_totals.among(table.notes)[0].fields["names"]) == (3, ["X"])
    assert [len(rows_of(rows, totals=said, **COUNTS)) for said in ("drop", "keep")] == [2, 3]
    assert not rows_of(rows.assign(hired=[40, 80, 121]), **COUNTS).notes


def test_a_name_alone_makes_no_total():
    rows = hiring().replace({"A": "Total Rewards", "B": "All Saints"})
    assert len(rows_of(rows, **COUNTS)) == len(rows)
    staff = payroll().replace({"T1": "Total Rewards"})
    assert len(rows_of(staff, **PAY)) == len(staff)


@pytest.mark.parametrize(("condition", "depts"), [({"none_of": "A"}, "BCD"), ("Z", "Z")])
def test_a_filter_may_drop_some_parts_or_keep_only_the_totals(condition, depts):
    rows = pd.concat([hiring(), summed(hiring(), ["sex"], dept="Z")])
    assert set(rows_of(rows, filter={"dept": condition}, **COUNTS).cells.dept) == set(depts)


def test_margins_of_two_attributes_are_audited_one_at_a_time(tmp_path, capsys):
    rows = hiring()
    pd.concat([summed(rows, ["sex"], dept="Total"), summed(rows, ["dept"], sex="Total")]).to_csv(tmp_path / "p.csv")
    options = ["--total", "applied", "--selected", "hired", "--sensitive"]
    assert [audited(tmp_path / "p.csv", *options, name)["rows"] for name in ("sex", "dept")] == [rows.applied.sum()] * 2
    assert evenhand("eval", "--pred", tmp_path / "p.csv", *options, "sex", "dept") == 2
    assert "one attribute at a time" in capsys.readouterr().err


def test_a_partition_of_totals_is_found_in_a_large_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "SMALL_CHUNKS", 0)
    rows = hiring()
    (folder := tmp_path / "parts").mkdir()
    for dept, part in pd.concat([rows, summed(rows, ["sex"], dept="Z")]).groupby("dept"):
        part.to_csv(folder / f"{dept}.csv", index=False)
    options = ["--total", "applied", "--selected", "hired", "--sensitive", "sex"]
    assert audited(folder, *options)["rows"] == rows.applied.sum()
    assert audited(folder, *options, "--totals", "keep")["rows"] == 2 * rows.applied.sum()
