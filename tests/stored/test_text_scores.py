"""Scores of format 2: a multi-label model with three groups, one of them held out."""

from pathlib import Path

import pytest

from evenhand.text.scores import Scores


def test_they_open_with_their_twins_and_their_probe():
    scores = Scores.load(Path(__file__).parent / "scores_format2")
    assert (scores.classes, scores.head.is_multi_label) == (["toxic", "insult"], True)
    assert scores.twin_chances[1, 2].tolist() == pytest.approx([0.2, 0.9])
    assert (scores.flips.tolist(), scores.unseen.flips.tolist()) == ([False, True], [False, True])
    assert scores.probe.twin_chances.shape == (110, 3, 2)
