"""A deployed model's results, with those on its new rows and its challenger's. The sample must never be made again."""

import shutil
from pathlib import Path

import pandas as pd

from tests.helpers import evenhand


def test_the_old_pass_does_not_hide_the_alarm_in_any_document(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).with_name("deployed_format1.zip"))
    assert evenhand("report", "results.json", "--card", "card.md", "--ll144", "summary.csv") == 1
    card = Path("card.md").read_text()
    said = ("The alarm rang in 2024-08", "0.649 (0.619 to 0.680)", "challenger failed on 2024-09", "it passed")
    assert all(text in card for text in (*said, "| Female | 4,895 |"))
    assert pd.read_csv("summary.csv").set_index("category").applicants["Female"] == 4895
