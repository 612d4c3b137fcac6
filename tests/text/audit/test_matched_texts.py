"""`text-eval` on texts that the user has matched."""

import json

import pandas as pd
import pytest

from evenhand.text import swap_gender
from tests.helpers import evenhand
from tests.text.appraisals import plainly_biased

pytestmark = pytest.mark.slow


def test_matched_texts_are_paired_and_have_a_flip_rule(baseline, tmp_path, capsys):
    texts = [text for text in plainly_biased(150, seed=7).text.unique() if swap_gender(text) != text]
    rows = pd.DataFrame(
        (case, version, f"{version} {case % 3}", variant)
        for case, text in enumerate(texts)
        for version, variant in (("written", text), ("swapped", swap_gender(text)))
    ).set_axis(["cv", "version", "name", "text"], axis=1)
    rows.to_csv(tmp_path / "cvs.csv", index=False)
    command = ["text-eval", "--model", baseline, "--csv", tmp_path / "cvs.csv", "--require", "flip_rate=0.01"]
    assert evenhand(*command) == 2
    assert "--max-flip-rate" in capsys.readouterr().err

    files = ["--report", tmp_path / "r.json", "--preds", tmp_path / "preds.csv", "--html", tmp_path / "r.html"]
    assert evenhand(*command, "--sensitive", "version", "--match", "cv", *files) == 1
    found = json.loads((tmp_path / "r.json").read_text())["matched"]
    flipped = (pd.read_csv(tmp_path / "preds.csv").groupby(rows.cv).y_pred.nunique() > 1).sum()
    assert (found["cases"], found["flipped"], found["by_name"]["count"]) == (len(texts), flipped, 6)
    assert f"Identity changes the decision in {flipped} of" in " ".join(capsys.readouterr().out.split())
