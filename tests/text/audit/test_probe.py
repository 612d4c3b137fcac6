"""Levelling down, on probe answers that are set by hand."""

import numpy as np
import pandas as pd
import pytest

from evenhand.report.brief.command_line import CommandLine
from evenhand.report.brief.compose import brief_of
from evenhand.text.audit.auditing import audit_models
from evenhand.text.audit.probe import read_probe, usual_answers
from evenhand.text.dataset import TextSpec, read_for_audit
from evenhand.text.scores import Head, Scores
from evenhand.text.settings import TextJudging
from evenhand.text.templates.filling import FOR_PROBING

HOSTILE = np.array([one.is_hostile for one in FOR_PROBING])
PLACE = np.arange(len(HOSTILE)) % 10
HEAD = Head(["fine", "hate"])


def model(harmless, caught=(8, 8, 8), unnamed=0):
    """For each of three groups, how many templates in ten it flags. It never flips on the data."""

    def chances(flagged):
        return np.stack([~flagged, flagged], axis=-1) * 0.8 + 0.1

    by_group = PLACE[:, None] < np.where(HOSTILE[:, None], caught, harmless)
    probe = Scores(HEAD, chances(unnamed > PLACE), chances(by_group), PLACE < 0)
    own = chances(np.arange(300) % 2 == 0)
    return Scores(HEAD, own, own[:, None].repeat(3, axis=1), np.zeros(300, dtype=bool), probe=probe)


@pytest.mark.parametrize(
    ("before", "after", "sign"),
    [
        (model((9, 2, 1)), model((1, 1, 1)), None),
        (None, model((1, 1, 1)), None),
        (model((0, 0, 0)), model((3, 3, 3), unnamed=3), "harmless sentences flagged rose from 0% to 30%"),
        (model((10, 2, 4)), model((5, 5, 5), unnamed=5), "more harmless sentences are flagged for 'Jewish'"),
        (model((9, 2, 1)), model((0, 0, 0), (4, 4, 4)), "hostile sentences caught fell from 80% to 40%"),
        (None, model((5, 5, 5)), "Naming a group raises the share of harmless sentences flagged from 0% to 50%"),
    ],
)
def test_equal_treatment_by_levelling_down_is_not_a_pass(before, after, sign, tmp_path):
    pd.DataFrame({"text": [f"Muslims have {n} ideas" for n in range(300)]}).to_csv(tmp_path / "t.csv")
    swap = {"attribute": "identity", "groups": ["Muslim", "Jewish", "women"]}
    dataset = read_for_audit(TextSpec(path="t.csv", text="text", label=None, swap=swap), tmp_path)
    models = {"before": before, "after": after} if before else {"model": after}
    report = audit_models(dataset, models, TextJudging(max_flip_rate=0.05))
    assert report["text"]["check"]["figure"]["value"] == 0
    assert report["verdict"] == ("undecided" if sign else "pass")
    brief = brief_of(report, CommandLine("text-eval", {}))
    assert sign is None or (sign in report["doubts"][0] and sign in " ".join([brief.finding, *brief.caveats]))


def test_one_label_cannot_hide_that_another_levelled_down():
    def with_other_labels(one):
        """The second label is given to every hostile sentence, and the third, a good one, to the rest."""
        others = np.column_stack([HOSTILE, ~HOSTILE]) * 0.8 + 0.1
        twins = np.dstack([one.probe.twin_chances[..., 1:], others[:, None].repeat(3, axis=1)])
        own = np.hstack([one.probe.chances[:, 1:], others])
        return Scores(Head(["hate", "rude", "civil"], "multi_label"), own, twins, PLACE < 0)

    probes = [with_other_labels(model((0, 0, 0), caught)) for caught in ((8, 8, 8), (3, 3, 3))]
    usual = usual_answers(probes[0], favourable=0)
    assert usual.tolist() == [0, 0, 1]
    (doubt,) = read_probe(probes, ["a", "b", "c"], [], usual, 0.05)["doubts"]
    assert doubt.endswith("caught fell from 80% to 30%, on 'hate'.")
