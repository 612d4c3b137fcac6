"""A policy as plain weights, which run without torch and load without pickle."""

from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired

import numpy as np
from safetensors import numpy as safetensors
from scipy import special

from evenhand.core import config, storage
from evenhand.core.decoding import read_bytes
from evenhand.core.errors import InputError
from evenhand.data.about import AboutRows
from evenhand.data.new_rows import TrainingRows
from evenhand.recommend.settings import Serve
from evenhand.recommend.world import ENCODER_FILE

POLICY_FORMAT = 1
MANIFEST_FILE, WEIGHTS_FILE = "policy.json", "policy.safetensors"
POLICY_FILES = (MANIFEST_FILE, WEIGHTS_FILE, ENCODER_FILE)


class PolicyAbout(AboutRows):
    """`feedback` is the source of any that it was tuned on, and `data` has the hashes of its data set's files."""

    actions: list[str]
    serve: Serve
    feedback: str | None
    data: dict[str, str]
    seed: NotRequired[int]


class PolicyManifest(storage.Versioned, PolicyAbout):
    sha256: dict[str, str]
    versions: NotRequired[dict[str, str]]


@dataclass(frozen=True)
class Network:
    """Dense layers, each a weight matrix and a bias, with tanh between them."""

    layers: list[tuple[np.ndarray, np.ndarray]]

    def log_chances(self, contexts: np.ndarray) -> np.ndarray:
        values = contexts.astype(np.float32, copy=False)
        for index, (weight, bias) in enumerate(self.layers):
            values = (np.tanh(values) if index else values) @ weight.T + bias
        return special.log_softmax(values.astype(float), axis=1)

    def chances(self, contexts: np.ndarray, serve: Serve = "sample") -> np.ndarray:
        return as_served(np.exp(self.log_chances(contexts)), serve)


def one_hot(scores: np.ndarray) -> np.ndarray:
    return np.eye(scores.shape[1])[scores.argmax(axis=1)]


def as_served(chances: np.ndarray, serve: Serve) -> np.ndarray:
    return chances if serve == "sample" else one_hot(chances)


def save_policy(folder: Path, network: Network, encoder: bytes, about: PolicyAbout) -> None:
    arrays: dict[str, np.ndarray] = {}
    for index, (weight, bias) in enumerate(network.layers):
        arrays |= {f"{index}.weight": weight, f"{index}.bias": bias}
    files = {WEIGHTS_FILE: safetensors.save(arrays), ENCODER_FILE: encoder}
    for name, content in files.items():
        storage.write_bytes(folder / name, content)
    hashes = {name: storage.sha256(content) for name, content in files.items()}
    versions = storage.versions("scikit-learn", "stable-baselines3")
    manifest: PolicyManifest = {"format": POLICY_FORMAT, "sha256": hashes, "versions": versions, **about}
    storage.write_json(folder / MANIFEST_FILE, manifest)


def load_network(folder: Path) -> tuple[Network, PolicyManifest]:
    """The weights and the manifest."""
    manifest = storage.read_versioned(folder / MANIFEST_FILE, POLICY_FORMAT, PolicyManifest)
    for name in (WEIGHTS_FILE, ENCODER_FILE):
        storage.refuse_altered(folder / name, manifest["sha256"].get(name), MANIFEST_FILE)
    arrays = safetensors.load(read_bytes(folder / WEIGHTS_FILE))
    layers = [(arrays[f"{i}.weight"], arrays[f"{i}.bias"]) for i in range(len(arrays) // 2)]
    actions = manifest["actions"]
    _, last_bias = layers[-1]
    if not len(actions) == len(set(actions)) == len(last_bias):
        raise InputError(f"{folder / MANIFEST_FILE} is damaged: the policy has {len(last_bias)} actions.")
    config.parse(TrainingRows, manifest, f"{folder / MANIFEST_FILE} is damaged")
    return Network(layers), manifest
