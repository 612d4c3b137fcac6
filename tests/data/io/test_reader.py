"""A file as people really save it gives the clean file's values, or an error that names the cause."""

import bz2
import contextlib
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.data.columns.categories import read_categories
from evenhand.data.columns.labels import read_complete, read_label
from evenhand.data.columns.numbers import numbers_if_numeric, read_numbers
from evenhand.data.io.export import write_csv
from evenhand.data.io.reader import read_table
from evenhand.data.table import ReadOptions, table_of
from tests.data.saving import written

CLEAN = pd.DataFrame({"name": ["Zoë", "Ana, B", "Lee"], "amount": [1234.5, 0.25, -7.0], "ok": ["yes", "no", "yes"]})
TEXT = CLEAN.to_csv(index=False)


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("export/data.csv", TEXT)


SAVED_AS = {
    "clean": TEXT.encode(),
    "bom and crlf": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-16 tabs": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "cp1252 decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
    "sep line": b"sep=;\n" + CLEAN.to_csv(index=False, sep=";").encode(),
    "title and blank rows": ("Export of May\n\n" + TEXT.replace("yes\n", "yes\n,,\n")).encode(),
    "totals": (TEXT + "Total,1227.75,\n").encode(),
    "header repeated": (TEXT + "name,amount,ok\n").encode(),
    "index column": CLEAN.to_csv().encode(),
    "other headers": TEXT.replace("name,amount,ok", " Name ,AMOUNT,O.K.").encode(),
    "money": TEXT.replace("1234.5", '"$1,234.50"').replace("0.25", "$0.25").replace("-7.0", "($7.00)").encode(),
    "spellings": TEXT.replace("yes\n", "TRUE\n", 1).replace("no", " N ").encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "zip": written(zipped),
    "workbook": written(lambda buffer: CLEAN.to_excel(buffer, index=False, startrow=2, startcol=1)),
    "parquet": CLEAN.to_parquet(),
    "json lines": CLEAN.to_json(orient="records", lines=True).encode(),
}


def read(tmp_path, content, **options):
    (tmp_path / "file.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / "file.csv", ReadOptions(**options))


def column(*cells):
    return table_of(pd.DataFrame({"x": cells}, dtype="str"), "test")


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_values(tmp_path, way):
    table = read(tmp_path, SAVED_AS[way])
    assert list(read_categories(table, "name")) == list(CLEAN.name)
    assert list(read_numbers(table, "amount")) == list(CLEAN.amount)
    assert list(read_label(table, "ok", read_complete(table, "ok"), None)) == [True, False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3\n4,5\n", "line 3: 1 cell"),
        ("a,b\n1,2\n3,4,5\n4,5\n", "line 3: 3 cells"),
        ('a,b\n1,"2\n3,4\n', "never closed"),
        ("a,a\n1,2\n", "two different columns"),
        ("a;b\n1.234;x\n2.500;y\n", "decimal"),
        ("a,b\n1,x\n\n2O,y\n", "line 4: '2O'"),
        ("a,b\n5 kg,x\n7 lb,y\n", "not a number"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-6], "damaged archive"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_numbers(read(tmp_path, content), "a")


def test_an_option_settles_an_ambiguous_number(tmp_path):
    assert list(read_numbers(read(tmp_path, "a;b\n1.234;x\n2.500;y\n", decimal=","), "a")) == [1234, 2500]


def test_spellings_are_one_group_and_real_categories_are_not_missing():
    table = column("Male", "male", "MALE ", "Male", "NA", "None", "?", "N/A", "")
    values = read_categories(table, "x")
    assert list(values[:6]) == ["Male"] * 4 + ["NA", "None"]
    assert values[6:].isna().all()
    assert "one value" in table.notes[0]


@pytest.mark.parametrize("cells", [("01234", "90210"), ("4-8", "1-3", "9")])
def test_codes_and_bands_stay_text(cells):
    assert numbers_if_numeric(column(*cells), "x") is None


def test_percentages_and_missing_numbers():
    np.testing.assert_array_equal(read_numbers(column("12.5%", "7 %", "NA", "?"), "x"), [0.125, 0.07, np.nan, np.nan])


def test_formulas_are_exported_as_text_and_read_back_unchanged(tmp_path):
    names = ["=1+1", "+44 crowd", "@home", "-x", "'=quoted", "-5"]
    write_csv(tmp_path / "out.csv", pd.DataFrame({"=name": names, "n": range(6)}))
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert [line[0] for line in lines] == [*"''''''", "-"]
    assert list(read_categories(read_table(tmp_path / "out.csv"), "=name")) == names


@settings(max_examples=300)
@given(st.one_of(st.binary(max_size=60), st.text('ab1.,;\t"\n\r {}[]:é', max_size=60)))
def test_any_content_ends_in_a_table_or_our_own_error(tmp_path, content):
    with contextlib.suppress(InputError):
        table = read(tmp_path, content)
        for name in table.cells:
            assert len(read_categories(table, name)) == len(table) > 0
            numbers_if_numeric(table, name)


@pytest.fixture
def wild(real_data):
    if not (folder := real_data.parent / "input-cases").is_dir():
        pytest.skip("there is no input-cases folder beside the data sets")
    return folder


def test_files_from_the_wild(wild):
    assert read_table(wild / "shopping_workbook_named_as.csv").cells.shape == (3900, 18)
    side = read_table(wild / "shopping_side_table.csv")
    assert read_categories(side, "Gender").value_counts().to_dict() == {"Female": 96, "Male": 204}
    assert any("mostly empty" in note for note in side.notes)
    renamed = read_table(wild / "shopping_renamed_columns.csv")
    assert renamed.column("Item Purchased") == "ItemPurchased"
    with pytest.raises(InputError, match="Purchase_Amount_In_USD"):
        renamed.column("Purchase Amount (USD)")
    coupons = read_table(wild / "coupons_semicolons.csv")
    accepted = pd.Series(read_numbers(coupons, "Y")).groupby(read_categories(coupons, "gender")).agg(["sum", "size"])
    assert accepted.to_numpy().tolist() == [[95, 146], [90, 154]]
