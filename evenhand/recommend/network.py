"""A policy as plain weights, which run without torch and load without pickle, and where each is stored."""

from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired

import numpy as np
from safetensors import numpy as safetensors

from evenhand.core import config, storage
from evenhand.core.decoding import read_bytes
from evenhand.core.errors import InputError
from evenhand.data.about import AboutRows
from evenhand.data.features.new_rows import TrainingRows
from evenhand.recommend.holdings import Holdings
from evenhand.recommend.offers import as_served
from evenhand.recommend.offline.estimates import ENCODER_FILE
from evenhand.recommend.settings import Serve

# A policy that leaves out what people have is of format 3, so that no release serves it without doing so.
POLICY_FORMAT, WITHOUT_HOLDINGS = 3, 2
MANIFEST_FILE, WEIGHTS_FILE = "policy.json", "policy.safetensors"
POLICY_FILES = (MANIFEST_FILE, WEIGHTS_FILE, ENCODER_FILE)

RECORD_FORMAT = 1
LEARNED = ("ppo_unconstrained", "ppo", "feedback_unconstrained", "feedback")
# Without feedback, each of these is a copy of the other.
PASSED_ON = {"feedback_unconstrained": "ppo_unconstrained", "feedback": "ppo"}
CURVE_FILE, FEEDBACK_FILE = "curve.json", "feedback.json"
# Beside the policy's folder, not in it: the archive holds a start time, so it differs on every run.
AGENT_FILE = "{}.zip"


@dataclass(frozen=True)
class Models:
    """The folder of the track's models: the baseline's estimates, and each learned policy."""

    root: Path

    @property
    def baseline(self) -> Path:
        return self.root / "baseline"

    def folder(self, policy: str) -> Path:
        return self.root / policy


class PolicyAbout(AboutRows):
    """`feedback` is the source of any that it was tuned on, and `data` has the hashes of its data set's files."""

    actions: list[str]
    serve: Serve
    feedback: str | None
    data: dict[str, str]
    seed: NotRequired[int]
    names: NotRequired[list[str]]
    holdings: NotRequired[Holdings]


class PolicyManifest(storage.Versioned, PolicyAbout):
    sha256: dict[str, str]
    list_size: int
    versions: NotRequired[dict[str, str]]


@dataclass(frozen=True)
class Network:
    """Dense layers, each a weight matrix and a bias, with tanh between them. `skip` goes straight to the scores."""

    layers: list[tuple[np.ndarray, np.ndarray]]
    skip: np.ndarray | None = None
    list_size: int = 1

    def scores(self, contexts: np.ndarray) -> np.ndarray:
        values = contexts = contexts.astype(np.float32, copy=False)
        for index, (weight, bias) in enumerate(self.layers):
            values = (np.tanh(values) if index else values) @ weight.T + bias
        return (values if self.skip is None else values + contexts @ self.skip.T).astype(float)

    def chances(self, contexts: np.ndarray, serve: Serve = "sample", has: np.ndarray | None = None) -> np.ndarray:
        return as_served(self.scores(contexts), serve, self.list_size, has)


def save_policy(folder: Path, network: Network, encoder: bytes, about: PolicyAbout) -> None:
    arrays: dict[str, np.ndarray] = {} if network.skip is None else {"skip": network.skip}
    for index, (weight, bias) in enumerate(network.layers):
        arrays |= {f"{index}.weight": weight, f"{index}.bias": bias}
    files = {WEIGHTS_FILE: safetensors.save(arrays), ENCODER_FILE: encoder}
    for name, content in files.items():
        storage.write_bytes(folder / name, content)
    manifest: PolicyManifest = {
        "format": POLICY_FORMAT if "holdings" in about else WITHOUT_HOLDINGS,
        "sha256": {name: storage.sha256(content) for name, content in files.items()},
        "versions": storage.versions("scikit-learn", "stable-baselines3"),
        "list_size": network.list_size,
        **about,
    }
    storage.write_json(folder / MANIFEST_FILE, manifest)


def load_network(folder: Path) -> tuple[Network, PolicyManifest]:
    """The weights and the manifest."""
    manifest = _read_manifest(folder / MANIFEST_FILE)
    for name in (WEIGHTS_FILE, ENCODER_FILE):
        storage.refuse_altered(folder / name, manifest["sha256"].get(name), MANIFEST_FILE)
    arrays = safetensors.load(read_bytes(folder / WEIGHTS_FILE))
    layers = [(arrays[f"{i}.weight"], arrays[f"{i}.bias"]) for i in range(len(arrays) // 2)]
    actions = manifest["actions"]
    _, last_bias = layers[-1]
    list_size = manifest["list_size"]
    counts = {len(actions), len(set(actions)), len(manifest.get("names", actions)), len(last_bias)}
    if len(counts) > 1 or not 1 <= list_size < len(actions):
        raise InputError(f"{folder / MANIFEST_FILE} is damaged: the policy has {len(last_bias)} actions.")
    config.parse(TrainingRows, manifest, f"{folder / MANIFEST_FILE} is damaged")
    return Network(layers, arrays.get("skip"), list_size), manifest


def _read_manifest(path: Path) -> PolicyManifest:
    """A policy of format 1 made one offer to each row, and the earliest kept no `ranges` or `reading`."""
    manifest = storage.read_versioned(path, POLICY_FORMAT, storage.Versioned)
    lacking = {"list_size": 1, "ranges": {}, "reading": {}} if manifest["format"] == 1 else {}
    return storage.of_kind({**lacking, **manifest}, PolicyManifest, path)
