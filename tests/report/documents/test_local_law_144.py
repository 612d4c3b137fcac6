"""The Local Law 144 summary against the city's rules, on tables whose answers are worked out by hand."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from evenhand import InputError, audit
from tests.helpers import evenhand


def of_counts(text, **settings):
    rows = pd.read_csv(io.StringIO(text.replace(" / ", "\n")), keep_default_na=False, dtype=str)
    groups = rows.drop(columns=["n", "hired"])
    return audit(total=rows.n, selected=rows.hired, sensitive_features=groups, favourable=1, **settings)


def summary(folder, report, **stated):
    report.save(folder / "s.csv", "ll144", **stated)
    return pd.read_csv(folder / "s.csv", dtype={"part": str, "remarks": str}).fillna({"part": "", "remarks": ""})


def ratios(frame, table):
    rows = frame[(frame.table == table) & (frame.part == "")].dropna(subset="category")
    return dict(zip(rows.category, rows["impact ratio"], strict=True))


def apart(frame, remark="Unknown"):
    return list(frame[frame.remarks.str.startswith(remark) & (frame.table != "Note")].applicants)


def notes(frame):
    return " ".join(frame[frame.table == "Note"].remarks)


@pytest.mark.parametrize("unknown", ["U", "UNK", "NA", "Not Identified", "did not self-identify", "--", "", "Z"])
def test_the_unknown_are_counted_and_are_no_benchmark(tmp_path, unknown):
    report = of_counts(f"sex,race,n,hired / M,White,500,250 / F,White,500,200 / {unknown},White,60,54")
    found = summary(tmp_path, report, unknown="Z" if unknown == "Z" else ())
    assert ratios(found, "Sex") == pytest.approx({"Female": 0.8, "Male": 1})
    assert apart(found) == [60, 0, 60]


def test_a_value_outside_the_categories_is_shown_and_is_no_benchmark(tmp_path):
    found = summary(tmp_path, of_counts("sex,race,n,hired / M,White,500,250 / F,White,500,200 / X,White,60,54"))
    assert ratios(found, "Sex") == pytest.approx({"Female": 0.8, "Male": 1, "X": 1.8})


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("ethnicity", "Hispanic or Latino", "Not Hispanic or Latino"),
        ("is_latino", "1", "0"),
        ("not_hispanic", "N", "Y"),
    ],
)
def test_a_second_question_makes_hispanic_or_latino_a_category(tmp_path, name, yes, no):
    rows = f"M,White,{no},800,400 / M,White,{yes},150,30 / F,Unknown,{yes},50,20 / F,Black,{no},400,180"
    found = summary(tmp_path, of_counts(f"sex,race,{name},n,hired / {rows} / F,White,Declined,30,30"))
    assert ratios(found, "Race/ethnicity") == pytest.approx(
        {"Hispanic or Latino": 0.5, "White": 1, "Black or African American": 0.9}
    )
    assert ratios(found, "Sex and race/ethnicity")["Female × Hispanic or Latino"] == pytest.approx(0.8)
    assert apart(found) == [0, 30, 30]


def test_codes_for_ethnicity_are_not_guessed(tmp_path):
    with pytest.raises(InputError, match="unclear whether '2'"):
        summary(tmp_path, of_counts("sex,race,ethnicity,n,hired / M,White,1,80,40 / F,White,2,80,30"))


def test_spellings_of_one_category_are_joined(tmp_path):
    rows = 'Man,Caucasian,100,60 / Male,White (Not Hispanic or Latino),100,40 / F,"Asian, White",100,25'
    found = summary(tmp_path, of_counts(f"sex,race,n,hired / {rows} / F,White Hispanic,100,10"))
    assert ratios(found, "Race/ethnicity") == pytest.approx(
        {"Hispanic or Latino": 0.2, "White": 1, "Two or More Races": 0.5}
    )


def test_people_whose_results_are_withheld_are_counted(tmp_path):
    rows = "M,White,500,250 / F,White,500,200 / U,Unknown,300,- / F,Unknown,40,* / F,Asian,7,*"
    (tmp_path / "t.csv").write_text(f"sex,race,n,hired / {rows}".replace(" / ", "\n"))
    options = ["--total", "n", "--selected", "hired", "--sensitive", "sex", "race", "--report", tmp_path / "r.json"]
    evenhand("eval", "--pred", tmp_path / "t.csv", *options)
    evenhand("report", tmp_path / "r.json", "--ll144", tmp_path / "s.csv")
    found = pd.read_csv(tmp_path / "s.csv").fillna({"remarks": ""})
    assert (apart(found), apart(found, "Result missing")) == ([300, 340, 340], [47, 7, 7])


def test_a_category_under_two_per_cent_is_left_out_only_on_the_auditors_word(tmp_path):
    report = of_counts("sex,race,n,hired / M,White,500,250 / F,Black,490,196 / F,Asian,10,10")
    assert ratios(summary(tmp_path, report), "Race/ethnicity")["White"] == 0.5
    found = summary(tmp_path, report, exclusion_reason="Too few to compare.")
    assert ratios(found, "Race/ethnicity")["Black or African American"] == pytest.approx(0.8)
    small = found[found.category == "Asian"].iloc[0]
    assert (small.applicants, small.rate, np.isnan(small["impact ratio"])) == (10, 1, True)
    assert "Too few to compare." in notes(found)


@pytest.mark.parametrize(
    ("table", "stated"),
    [
        ("sex,n,hired / M,500,250 / F,500,200", {}),
        ("sex,race,n,hired / M,,500,250 / F,,500,200", {}),
        ("sex,site,n,hired / M,north,500,250 / F,north,500,200", {"race": "none"}),
    ],
)
def test_race_may_be_unknown_for_all(tmp_path, table, stated):
    found = summary(tmp_path, of_counts(table), **stated)
    assert (ratios(found, "Sex"), apart(found)) == ({"Female": 0.8, "Male": 1}, [0, 1000, 1000])


def test_every_class_gets_its_tables(tmp_path):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"sex": rng.choice(["F", "M"], 600), "race": rng.choice(["White", "Asian"], 600)})
    tier = pd.Series(rng.choice(["gold", "silver", "bronze"], 600))
    found = summary(tmp_path, audit(y_pred=tier, sensitive_features=people, favourable_classes=["gold"]))
    women = found[found.category == "Female"].set_index("part").rate
    assert dict(women) == pytest.approx({f"For {one}": (tier[people.sex == "F"] == one).mean() for one in set(tier)})


def test_the_statements_reach_the_page_and_the_spreadsheet_and_stay_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    of_counts("sex,race,n,hired / M,White,1500,750 / F,=1+1,500,200").save("r.json")
    stated = ["--author", "Firm", "--data-source", "<b>Our records</b>", "--used-since", "2024-02-01"]
    evenhand("report", "r.json", "--ll144", "s.html", "s.xlsx", *stated)
    assert "summary, give --data-explanation." in " ".join(capsys.readouterr().out.split())
    assert all(text in (tmp_path / "s.html").read_text() for text in ("&lt;b&gt;Our records", "2024-02-01"))

    sheet = openpyxl.load_workbook("s.xlsx").active
    columns = {column[0].value: column for column in sheet.columns}
    assert (sheet.freeze_panes, columns["rate"][0].font.bold) == ("A2", True)
    assert [columns[name][1].number_format for name in ("rate", "impact ratio")] == ["0.0%", "0.000"]
    assert {cell.data_type for cell in columns["category"] if cell.value == "=1+1"} == {"s"}
    assert "Tool in use since: 2024-02-01" in [cell.value for cell in columns["remarks"]]


def test_the_notes_give_the_median_that_each_table_takes(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": rng.choice(["F", "M"], 400), "job": rng.choice(["eng", "ops"], 400)})
    rows["score"] = rng.integers(0, 50, 400) + 30 * (rows.job == "eng")
    found = summary(tmp_path, audit(y_score=rows.score, sensitive_features=rows[["sex"]], within=rows.job))
    women = found[found.category == "Female"].set_index("part").rate
    for part, own in [("", rows), *((f"Within {job}", own) for job, own in rows.groupby("job"))]:
        assert women[part] == pytest.approx((own.score > own.score.median())[own.sex == "F"].mean())
        assert f"{own.score.median():g} {part.lower()}".strip() in notes(found)
