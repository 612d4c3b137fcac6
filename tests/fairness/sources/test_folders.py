"""A folder gives what one file of the same rows gives, or is refused, whether it is read whole or in chunks."""

import hashlib
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import parquet

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import read_categories, read_identifiers
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.io import chunks
from evenhand.data.table import ReadOptions
from evenhand.fairness.inputs import copies
from tests.helpers import evenhand, people, slice_of
from tests.partitions import ONE, audited, figures, scatter

pytestmark = pytest.mark.slow

SEX = ("--sensitive", "sex")


@pytest.fixture(params=["whole", "in chunks"])
def either_way(request, monkeypatch):
    if request.param == "in chunks":
        monkeypatch.setattr(chunks, "SMALL_CHUNKS", 0)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "parts").mkdir()
    return tmp_path / "parts"


@pytest.fixture
def refusal(capsys):
    def message(path, *options):
        assert evenhand("eval", "--pred", path, *SEX, *ONE, *options) == 2
        return capsys.readouterr().err

    return message


def as_one_file(frame, tmp_path, *options):
    frame.to_csv(tmp_path / "whole.csv", index=False)
    return pytest.approx(figures(audited(tmp_path / "whole.csv", *options)), abs=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_partitioning_and_row_order_change_no_figure(seed, tmp_path, either_way):
    rng = np.random.default_rng(seed)
    frame = people(500, seed).assign(
        y_score=lambda rows: rows.y_score.round(2),
        w=rng.integers(1, 9, 500) / 2,
        zone=rng.choice([1, 2, 3, None], 500),
        who=rng.integers(0, 200, 500),
    )
    extra = [[], ["--weight", "w"], ["--top-k", 99], ["--within", "race"], ["--person", "who"], ["--threshold", 0.7]]
    options = [*SEX, "zone", "--require", "demographic_parity=0.1", *extra[seed]]
    parts = scatter(frame.sample(frac=1, random_state=seed), tmp_path / "parts", rng, by="race")
    assert figures(audited(parts, *options)) == as_one_file(frame, tmp_path, *options)


def test_a_delta_table_has_only_its_current_rows(tmp_path, either_way):
    frame = people(300, ties=True).assign(race=["a b", "c/d%20", None] * 100)
    write_deltalake(tmp_path / "lake", people(200, seed=1), partition_by=["race"])
    write_deltalake(tmp_path / "lake", frame, mode="overwrite", partition_by=["race"])
    DeltaTable(tmp_path / "lake").delete("y_score > 0.85")
    expected = as_one_file(frame[frame.y_score <= 0.85], tmp_path, *SEX, "race")
    assert figures(audited(tmp_path / "lake", *SEX, "race")) == expected


def delta_with(folder, features, configuration, add):
    """A table of one file, with a log written by hand for features that `deltalake` does not write."""
    write_deltalake(folder, people(100))
    (log,) = (folder / "_delta_log").glob("*.json")
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    for action in actions:
        if "protocol" in action:
            versions = {"minReaderVersion": 3, "minWriterVersion": 7}
            action["protocol"] = versions | {"readerFeatures": features, "writerFeatures": features}
        if about := action.get("metaData"):
            schema = json.loads(about["schemaString"])
            for number, field in enumerate(schema["fields"] if "columnMapping" in features else [], start=1):
                field["metadata"] = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"c{number}"}
            about |= {"configuration": configuration, "schemaString": json.dumps(schema)}
        action.get("add", {}).update(add)
    log.write_text("\n".join(map(json.dumps, actions)))
    return folder


def test_delta_features_that_change_what_a_file_means_are_refused(tmp_path, refusal):
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": 36, "cardinality": 2}
    enabled = {"delta.enableDeletionVectors": "true"}
    assert "deletion vectors" in refusal(
        delta_with(tmp_path / "a", ["deletionVectors"], enabled, {"deletionVector": vector})
    )
    assert audited(delta_with(tmp_path / "b", ["deletionVectors"], enabled, {}), *SEX)["rows"] == 100
    mapped = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "5"}
    assert "column mapping" in refusal(delta_with(tmp_path / "c", ["columnMapping"], mapped, {}))


def test_a_part_of_a_delta_table_or_a_damaged_one_is_refused(tmp_path, refusal):
    write_deltalake(tmp_path / "lake", people(), partition_by=["race"])
    assert "part of the Delta table" in refusal(tmp_path / "lake/race=a")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/race=a").symlink_to(tmp_path / "lake/race=a")
    assert "part of the Delta table" in refusal(tmp_path / "links")
    next((tmp_path / "lake/race=a").iterdir()).unlink()
    assert "not on this machine" in refusal(tmp_path / "lake")
    next((tmp_path / "lake/_delta_log").glob("*.json")).write_text("{")
    assert "log can't be read" in refusal(tmp_path / "lake")


@pytest.mark.parametrize(
    ("marker", "kind"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi"), ("_spark_metadata/0", "stream")],
)
def test_other_table_formats_are_refused(marker, kind, folder, refusal):
    for path in (folder / marker, folder / "data/0.parquet"):
        path.parent.mkdir()
        people().to_parquet(path)
    assert kind in refusal(folder)
    assert kind in refusal(folder / "data")


def test_linked_folders_are_read_once(folder, tmp_path, refusal):
    (tmp_path / "elsewhere").mkdir()
    people(100).to_csv(folder / "a.csv", index=False)
    people(50, seed=1).to_csv(tmp_path / "elsewhere/b.csv", index=False)
    (folder / "more").symlink_to(tmp_path / "elsewhere")
    assert audited(folder, *SEX)["rows"] == 150
    links = {".": "count twice", "more": "count twice", "a.csv": "count twice", "gone": "broken"}
    for target, cause in links.items():
        (folder / "link").symlink_to(target)
        assert cause in refusal(folder)
        (folder / "link").unlink()


@pytest.mark.parametrize("name", ["_b.csv", ".b.csv", "_2024/b.parquet", "_temporary/0/part-1.csv"])
def test_data_under_a_hidden_name_is_refused(name, folder, refusal):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    people().to_csv(folder / "a.csv"), people().to_csv(folder / name)
    assert name in refusal(folder)


def test_whatever_is_skipped_is_bookkeeping_or_is_named(folder):
    (folder / "_day=1").mkdir()
    people(100).to_csv(folder / "_day=1/a.csv", index=False)
    (folder / "_day=1/old_mac.csv").write_text(people(50, seed=1).to_csv(index=False, lineterminator="\r") + "\n")
    for name in ("_SUCCESS", ".a.csv.crc", "._a.csv", "_notes.md"):
        (folder / name).write_text("text")
    report = audited(folder, *SEX)
    assert report["rows"] == 150
    assert [note for note in report["notes"] if "hidden" in note] == [
        f"{folder}: hidden files are not read: '_notes.md'."
    ]


@pytest.mark.parametrize("lacking", ["a", "b"])
@pytest.mark.parametrize("column", ["y_pred", "y_true"])
def test_a_column_that_matters_must_be_in_every_file(lacking, column, folder, refusal, either_way):
    for name in "ab":
        people().drop(columns=[column] if name == lacking else []).to_parquet(folder / f"{name}.parquet")
    message = refusal(folder)
    assert all(word in message for word in ("a.parquet", "b.parquet", column))


def test_a_column_that_is_not_used_may_come_and_go(folder, tmp_path, either_way):
    frame = people(ties=True)
    frame[:300].to_csv(folder / "a.csv", index=False), frame[300:].assign(remark=1).to_parquet(folder / "b.parquet")
    assert figures(audited(folder, *SEX)) == as_one_file(frame, tmp_path, *SEX)


def joined(folder, *parts, **options):
    """A text is a CSV file's cells, and anything else a Parquet file's."""
    for number, part in enumerate(parts):
        if isinstance(part, str):
            (folder / f"{number}.csv").write_text("x;other\n" + "".join(f"{cell};z\n" for cell in part.split(" ")))
        else:
            parquet.write_table(pa.table({"x": part, "other": ["z"] * len(part)}), folder / f"{number}.parquet")
    return chunks.read_whole([folder], ReadOptions(**options))


@pytest.mark.parametrize(
    "second",
    ["7 8", "7.0 8.0", [7.0, 8.0], ["7", "8"], pa.array([7, 8], pa.uint8()), pa.array([7, 8]).dictionary_encode()],
    ids=str,
)
@pytest.mark.parametrize("first", ["7 8", [7, 8]], ids=str)
def test_a_person_is_one_person_in_every_type(first, second, folder):
    assert read_identifiers(joined(folder, first, second), ["x"]).tolist() == [0, 1, 0, 1]


def test_long_identifiers_keep_their_digits_beside_a_file_without_any(folder):
    table = joined(folder, [2**60, 2**60 + 1], pa.nulls(1, pa.float64()), [5.0])
    assert list(read_categories(table, "x").categories) == ["5", str(2**60), str(2**60 + 1)]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (([1.234], "0,5 8.678"), [1.234, 0.5, 8678]),
        ((pa.array([0.7], pa.float32()), [0.7]), [0.7, 0.7]),
        (([True, False], [1, 0]), [1, 0, 1, 0]),
        (([2], [0.5], "0.25"), [2, 0.5, 0.25]),
    ],
)
def test_numbers_keep_their_values_beside_other_types(parts, expected, folder):
    assert read_numbers(joined(folder, *parts), "x").tolist() == expected


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (([2**60 + 1], [2.0**60]), "last digits"),
        (([1234], "01234 56789"), "leading zeros"),
        (("0,5 1.234", "0.5 1.234"), "decimal commas"),
    ],
)
def test_types_that_have_lost_something_are_refused(parts, cause, folder):
    with pytest.raises(InputError, match=cause):
        joined(folder, *parts)


def test_a_chunk_does_not_guess_a_decimal_mark_against_the_others(folder, refusal, monkeypatch):
    monkeypatch.setattr(chunks, "SMALL_CHUNKS", 0)
    for name, weight in {"a": "1.500", "b": "0,5"}.items():
        (folder / f"{name}.tsv").write_text(
            "sex\ty_pred\tw\n" + f"F\t{int(name == 'a')}\t{weight}\nM\t1\t{weight}\n" * 20
        )
    assert "--decimal" in refusal(folder, "--weight", "w")
    report = audited(folder, *SEX, "--weight", "w", "--decimal", ",")
    assert slice_of(report, sex="F")["metrics"]["selection_rate"]["value"] == pytest.approx(1500 / 1500.5)


@pytest.mark.parametrize("tell", ["row", "y_score"])
def test_copies_in_other_files_do_not_pass(tell, folder, either_way, monkeypatch):
    monkeypatch.setattr(copies, "TRACED_ROWS", 700)
    frame = pd.DataFrame({"sex": ["F", "M"] * 200, "y_pred": [1, 1, 0, 0] * 100, tell: np.arange(400)})
    for number in range(5):
        frame.to_csv(folder / f"{number}.csv", index=False)
    command = ["eval", "--pred", folder, *SEX, *ONE, "--require", "demographic_parity=0.07"]
    assert evenhand(*command) == 3
    for number in range(5):
        frame.assign(**{tell: frame[tell] + 400 * number}).to_csv(folder / f"{number}.csv", index=False)
    assert evenhand(*command) == 0


def test_each_file_has_its_own_hash(folder, either_way, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 30_000 if chunks.SMALL_CHUNKS else 3000)
    files = [folder / f"race={race}/part.csv" for race in "ab"]
    for seed, path in enumerate(files):
        path.parent.mkdir()
        people(200, seed).drop(columns="race").to_csv(path, index=False)
    found = audited(folder, *SEX)["provenance"]["files"]
    assert found.items() >= {(str(path), hashlib.sha256(path.read_bytes()).hexdigest()) for path in files}
    assert str(folder) in found


@pytest.mark.parametrize("name", ["a.csv.bak", "a.csv~", "a.csv.ORIG", "b.csv.tmp"])
def test_a_backup_among_the_partitions_is_refused(folder, refusal, name):
    for one in ("a.csv", name):
        people().to_csv(folder / one, index=False)
    assert f"{name} is named like a backup" in refusal(folder)


def test_a_folder_name_that_its_files_contradict_gets_a_note(folder, either_way):
    for seed, name in enumerate(["sex=F", "sex=M"]):
        (folder / name).mkdir()
        people(seed=seed).to_csv(folder / name / "a.csv", index=False)
    assert any("its files hold others" in note for note in audited(folder, *SEX)["notes"])
