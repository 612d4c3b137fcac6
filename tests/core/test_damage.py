"""A damaged file is bad input, or, if it is only a checkpoint, work to do again."""

import json
import shutil

import numpy as np
import pytest
import torch

from evenhand import InputError
from evenhand.core import storage
from evenhand.core.journal import Journal
from evenhand.core.results import TrackResults
from evenhand.pretrained.training import Checkpoint
from evenhand.text.scores import Scores, read_record
from tests.helpers import ROOT, evenhand

STORED = ROOT / "tests/stored/format1"


def damaged(data, keys):
    """The file's text with each key gone or of a wrong type, and as no object at all."""
    yield from (json.dumps(data)[:-1], "", "[]", "null", "[" * 100_000)
    for key in ["format", *keys]:
        yield json.dumps({name: value for name, value in data.items() if name != key})
        yield json.dumps(data | {key: [7]})


def test_a_damaged_policy_manifest_exits_with_2(tmp_path, capsys):
    path = shutil.copytree(STORED / "policy", tmp_path / "policy") / "policy.json"
    sound = json.loads(path.read_text())
    inputs = sound["inputs"]
    deeper = [{"actions": sound["actions"][1:]}, {"serve": "best"}, {"inputs": {}}]
    deeper += [{"inputs": inputs | {"browsing": about}} for about in ({}, {"type": "category"}, {"type": "word"})]
    for text in [
        *damaged(sound, ["sha256", "actions", "inputs", "serve"]),
        *(json.dumps(sound | one) for one in deeper),
    ]:
        path.write_text(text)
        rows = ("--csv", STORED / "offers.csv", "--out", tmp_path / "o.csv")
        assert evenhand("recommend", "--model", path.parent, *rows) == 2
        assert "policy.json is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "keys", "load"),
    [
        ("simulation_results.json", ["track", "test", "details"], TrackResults.load),
        ("text_model/evenhand.json", ["data"], lambda path: read_record(path.parent)),
        ("text_model/scores.json", ["classes"], lambda path: Scores.load(path.parent)),
    ],
)
def test_other_damaged_records_are_named(tmp_path, name, keys, load):
    path = shutil.copytree(STORED, tmp_path / "copy") / name
    for text in damaged(json.loads(path.read_text()), keys):
        path.write_text(text)
        with pytest.raises(InputError, match=f"{path.name} is damaged"):
            load(path)


def test_damage_deep_in_results_is_found(tmp_path):
    results, path = TrackResults.load(STORED / "simulation_results.json"), tmp_path / "results.json"
    results.write(path)
    assert TrackResults.load(path) == results
    path.write_text(path.read_text().replace('"mean"', '"mien"', 1))
    with pytest.raises(InputError, match="damaged"):
        TrackResults.load(path)


@pytest.mark.parametrize(
    ("key", "old", "new", "replayed"),
    [("a", "", "", 3), ("b", "", "", 0), ("a", "[1.0]", "[7.0]", 1), ("a", "\n", "", 0)],
)
def test_a_journal_replays_only_sound_steps_of_the_same_inputs(tmp_path, key, old, new, replayed):
    path = tmp_path / "out.checkpoint"
    first = Journal(path, "a")
    for step in range(3):
        first.step(lambda step=step: np.array([step]))
    assert storage.checkpoint_of(tmp_path / "out") == path
    path.write_text(path.read_text().replace(old, new))
    second = Journal(path, key)
    assert [second.step(lambda: np.array([-1]))[0] for _ in range(3)] == [*range(replayed), *[-1] * (3 - replayed)]


def test_a_text_checkpoint_is_told_from_a_users_own(tmp_path):
    torch.save({"optimizer": {}, "weights": torch.ones(3)}, tmp_path / "out.checkpoint")
    path = storage.checkpoint_of(tmp_path / "out")
    assert path.name == "out.2.checkpoint"
    Checkpoint(path, "key").write({"steps": [[0.5]], "probes": [], "weights": {}, "optimizer": {}, "scaler": {}})
    assert storage.checkpoint_of(tmp_path / "out") == path
