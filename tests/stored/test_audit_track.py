"""A monitor from the release that brought the audit track. Never regenerate it."""

import json
import shutil
from pathlib import Path

from tests.helpers import evenhand


def test_it_opens_takes_a_month_and_still_watches_its_original(tmp_path, monkeypatch, capsys):
    shutil.unpack_archive(Path(__file__).with_name("audit_track_format1.zip"), tmp_path / "watch")
    monkeypatch.chdir(tmp_path / "watch")
    stored = shutil.copy("plots/audit/results.json", tmp_path)
    assert evenhand("report", stored, "--card", "card.md") == 1
    assert "alarm rang in 2025-01" in Path("card.md").read_text()

    month = "month,sex,applied,approved\n2025-04,Female,1000,300\n2025-04,Male,1000,500\n"
    Path("data/months/april.csv").write_text(month)
    assert evenhand("stage", "audit") == 0
    assert json.loads(Path("metrics/validation/audit.json").read_text())["impact_ratio_latest"] == 0.6

    Path("../exports").mkdir()
    Path("../exports/months.csv").write_text(month.replace("-04", "-05"))
    capsys.readouterr()
    assert evenhand("report") == 2
    assert "lacks the rows of '../exports/months.csv'" in capsys.readouterr().err
