"""Each format is read back by another library than the one that wrote it, or by pandas."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from evenhand import InputError
from evenhand.data.io.export import write_frames
from evenhand.data.io.reader import read_table

ROWS = pd.DataFrame(
    {"id": ["a007", 'Zoë, "Z"', "two\nlines\tthree"], "count": [1, 2, 3], "score": [0.1 + 0.2, np.nan, 1e-17]}
)
READERS = {
    "x.csv": pd.read_csv,
    "x.txt": pd.read_csv,
    "x.csv.gz": pd.read_csv,
    "x.CSV.BZ2": pd.read_csv,
    "x.xz": pd.read_csv,
    "x.tsv": pd.read_table,
    "x.tsv.gz": pd.read_table,
    "x.jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
    "x.ndjson.gz": lambda path: pd.read_json(path, lines=True, precise_float=True),
    "x.json": lambda path: pd.read_json(path, precise_float=True),
    "x.parquet": pd.read_parquet,
    "x.PQ": pd.read_parquet,
    "x.feather": pd.read_feather,
    "x.xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
}


@pytest.mark.parametrize("name", READERS)
def test_a_file_has_the_format_of_its_name_and_the_same_bytes_each_time(tmp_path, name):
    path = tmp_path / name
    write_frames(path, [ROWS[:2], ROWS.iloc[2:, ::-1]])
    pd.testing.assert_frame_equal(READERS[name](path), ROWS, rtol=1e-14, atol=0)
    assert read_table(path).cells.shape == ROWS.shape
    first = path.read_bytes()
    write_frames(path, [ROWS[:2], ROWS.iloc[2:, ::-1]])
    assert path.read_bytes() == first


@pytest.mark.parametrize("name", ["x.xls", "x.ods", "x.csv.zip", "x.csv.zst", "x.xlsx.gz", "x.dta", "x.pkl", "x.html"])
def test_other_formats_are_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"not written.*\.xlsx"):
        write_frames(tmp_path / name, [ROWS])
    assert not list(tmp_path.iterdir())


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "{=SUM(1)}", "+1", "007", "mailto:a@example.org", "<r><t>x</t></r>", " padded "]
    write_frames(tmp_path / "x.xlsx", [pd.DataFrame({"=name": texts, "id": 2**60 + 1})])
    sheet = openpyxl.load_workbook(tmp_path / "x.xlsx").active
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"]] == [
        (text, "s", None) for text in ["=name", *texts]
    ]
    assert sheet["B2"].value == str(2**60 + 1)


def test_a_text_too_long_for_a_cell_is_not_cut(tmp_path):
    with pytest.raises(InputError, match="row 2, column 1 does not fit"):
        write_frames(tmp_path / "x.xlsx", [pd.DataFrame({"text": ["a" * 40_000]})])
    assert not list(tmp_path.iterdir())
