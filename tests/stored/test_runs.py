import shutil
from pathlib import Path

from evenhand.core.tracks import TABULAR
from evenhand.project import runs


def test_a_record_of_format_1_keeps_its_count_and_its_alarm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABULAR.runs.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("runs_format1.json"), TABULAR.runs)
    with runs.recording(TABULAR) as record:
        first, second = record["openings"]
    assert first["run"]["new_rows"] == "fail, with an alarm in 2024-04"
    assert runs.number_of(second | {"model": "new", "recipe": "new"}, [first, second]) == 2
