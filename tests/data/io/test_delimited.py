"""Text as R, old data sets and European spreadsheets write it."""

import pytest

from evenhand import InputError
from evenhand.data.columns.categories import read_categories
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.schema import Schema, find_violations, first_schema
from tests.data.saving import read


@pytest.mark.parametrize("blank", ["NA", "."])
def test_no_value_in_an_outcome_is_a_group_elsewhere(blank):
    table = read(f"x,n\nhired,1\n{blank},2\nrejected,3\n")
    assert list(read_categories(table, "x", outcome=True).isna()) == [False, True, False]
    assert list(read_categories(table, "x")) == ["hired", blank, "rejected"]


def test_na_beside_a_is_not_approved():
    assert list(read_categories(read("x\nA\nNA\n"), "x", outcome=True)) == ["A", "NA"]


def test_a_schema_takes_na_as_no_value_unless_it_lists_it():
    table = read("ok,region\nTRUE,EU\nNA,NA\nFALSE,EU\n")
    rules = {"ok": "boolean", "region": {"type": "string", "allowed": ["EU", "NA"]}}
    problems = find_violations(table, Schema(columns=rules))
    assert [(problem.column, problem.fault, problem.rows) for problem in problems] == [("ok", "missing", 1)]
    assert '"ok": {"type": "boolean", "nullable": true}' in first_schema(table)


@pytest.mark.parametrize("delimiter", ["\t", ";", "|", " "])
@pytest.mark.parametrize(("rate", "incomes"), [("1,5", [8678, 950, 12000]), ("1.5", [8.678, 950, 12])])
def test_the_other_columns_tell_what_a_dot_means(delimiter, rate, incomes):
    content = f"income rate\n8.678 2\n950 3\n12.000 {rate}\n".replace(" ", delimiter)
    assert list(read_numbers(read(content), "income")) == incomes


def test_a_decimal_comma_far_down_the_file_counts():
    assert read_numbers(read("income\trate\n" + "8.678\t2\n" * 3000 + "950\t1,5\n"), "income")[0] == 8678


@pytest.mark.parametrize("content", ['a,b\n8.678,"1,5"\n', "a\tb\tc\n8.678\t1,5\t2.5\n"])
def test_dotted_thousands_with_mixed_evidence_are_refused(content):
    with pytest.raises(InputError, match="--decimal"):
        read_numbers(read(content), "a")


@pytest.mark.parametrize(
    "content",
    [
        "170 F 0\n96 F 1\n128 F 0\n95 M 0\n",
        "  170  F  0\n   96  F  1\n  128  F  0\n   95  M  0\n",
        "170,1,0\n96,1,1\n128,2,0\n95,1,0\n",
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(content):
    table = read(content)
    assert table.cells.shape == (4, 3)
    with pytest.raises(InputError, match="--columns"):
        table.column("income")
    assert list(read_numbers(read(content, columns=["income", "sex", "y"]), "income")) == [170, 96, 128, 95]


@pytest.mark.parametrize("header", ["0,1,2", "2021,2022,2023", "0.1,0.5,0.9"])
def test_numbers_can_be_a_header(header):
    assert list(read(f"{header}\n0,1,1\n1,1,0\n0,0,1\n").cells) == header.split(",")


def test_sentences_are_not_cut_at_their_spaces():
    sentences = "He is a nurse\nShe is a nurse\nHe is a cook\n"
    assert read(f"text\n{sentences}").cells.shape == read(sentences, columns=["text"]).cells.shape == (3, 1)


def test_a_delimiter_that_is_not_found_is_asked_for():
    content = "income:sex\n170:F\n96:M\n"
    assert "--delimiter" in read(content).notes[0]
    with pytest.raises(InputError, match="--delimiter"):
        read(content).column("sex")
    assert read(content, delimiter=":").cells.shape == (2, 2)


@pytest.mark.parametrize(
    "content",
    [
        '"sex" "x"\n"ann" "F" 1\n"bo" "M" 2\n',
        "sex x\n7 F 1\n3 M 2\n",
        "sex\tx\nann\tF\t1\nbo\tM\t2\n",
        '"sex";"x"\n"1";"F";1,0\n"2";"M";2,0\n',
    ],
)
def test_row_names_do_not_shift_the_columns(content):
    table = read(content)
    assert (list(read_categories(table, "sex")), list(read_numbers(table, "x"))) == (["F", "M"], [1, 2])
    assert any("row names" in note for note in table.notes)


@pytest.mark.parametrize(
    "content", ["n,score\n1,0,5\n2,0,75\n", "id\tsex\n1\tF\t0\n2\tF\t1\n", "sex\tx\nF\t1\t0\nF\t2\t1\n"]
)
def test_a_cell_too_many_is_not_always_a_row_name(content):
    with pytest.raises(InputError, match="line 2: 3 cells"):
        read(content)


LEGACY_WORDS = {
    "cp1252": "Hélène Müller São_Paulo Ö 5€ “yes”",
    "cp1251": "женщина мужчина Москва одобрено отказано Иванов",
    "koi8_r": "женщина мужчина Москва",
    "cp1255": "אישה גבר ירושלים",
    "euc_jp": "女性 さとう タナカ",
    "cp1253": "γυναίκα άνδρας Αθήνα",
    "cp932": "女性 さとう タナカ",
    "gb18030": "北京 通过 汉族",
    "cp949": "여성 남성 경기도",
}


@pytest.mark.parametrize("legacy", LEGACY_WORDS)
@pytest.mark.parametrize("unicode", [None, "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_words_survive_any_usual_encoding(legacy, unicode):
    words = LEGACY_WORDS[legacy].split() * 10
    table = read(("place,n\n" + "".join(f"{word},1\n" for word in words)).encode(unicode or legacy))
    assert list(table.cells["place"]) == words
    assert bool(table.notes) == (unicode is None)


@pytest.mark.parametrize("word", [*LEGACY_WORDS["cp1252"].split(), "£50", "España"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_one_western_word_is_not_taken_for_another_script(word, encoding):
    assert read(f"sex,y_pred\n{word},1\nM,0\n".encode(encoding)).cells["sex"][0] == word
