"""The text track on EDOS, beside its peers on equal budgets: python -m benchmarks.text [PART ...]

On a CPU the baseline learns from 6,000 rows, each method takes one pass over 2,000 of them, and 2,000 test rows
judge. With a GPU, every row is used and every table has three seeds.
"""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import DATA, data_folder, print_table, run, seconds
from evenhand.core.parallel import spread
from evenhand.data.dataset import Dataset
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.fairness.results import Interval
from evenhand.text import swap_gender
from evenhand.text.classes import model_rows
from evenhand.text.classifier import Classifier
from evenhand.text.dataset import TextSpec, prepare
from evenhand.text.evaluation import audit_models
from evenhand.text.masking import mask_words
from evenhand.text.methods import debias, fine_tune
from evenhand.text.scores import Scores
from evenhand.text.settings import DebiasSettings, ModelSettings, Sample, Schedule, TextJudging
from evenhand.text.swap.swapper import Swapper
from evenhand.text.workflow import load_trained, sample_of, score

ON_GPU = torch.cuda.is_available()
SEEDS = range(3 if ON_GPU else 1)
PLAIN = {"blend_words": False}
METHODS: dict[str, dict[str, Any]] = {
    "policy gradient (default)": {},
    "logit pairing, weight 3": {"method": "logit_pairing", "pg_lambda": 3, **PLAIN},
    "logit pairing, weight 1, with our blending": {"method": "logit_pairing", "pg_lambda": 1},
    "masking": {"method": "masking", **PLAIN},
    "augmentation": {"method": "augmentation", **PLAIN},
    "policy gradient, no blending, weight 6, KL 1": {"pg_lambda": 6, "kl_weight": 1, **PLAIN},
    "policy gradient, no blending": PLAIN,
    "policy gradient, REINFORCE": {"estimator": "reinforce"},
    "logit pairing, weight 1": {"method": "logit_pairing", "pg_lambda": 1, **PLAIN},
}
HELD_OUT = "girl girls wife wives mother mom daughter daughters sister lady ladies girlfriend"
_scratch = tempfile.TemporaryDirectory()


@cache
def _edos(seed: int) -> Dataset:
    sample = Sample() if ON_GPU else Sample(train=6_000, test=2_000)
    return prepare(load_spec(TextSpec, DATA / "edos"), data_folder("edos"), SplitSettings(), seed, sample)


@cache
def _baseline(seed: int) -> str:
    classifier = Classifier(ModelSettings(), _edos(seed).about["classes"], seed)
    fine_tune(classifier, model_rows(_edos(seed).part("train"), classifier.classes), Schedule(), seed)
    classifier.save(folder := Path(_scratch.name) / str(seed))
    return str(folder)


def _with_twins(dataset: Dataset, swapper: Swapper) -> Dataset:
    return replace(dataset, features=dataset.features.assign(twin=dataset.features["text"].map(swapper.swap)))


def _try(shared: tuple[Dataset, Dataset, Swapper, str, int], options: Mapping[str, Any] | None) -> Scores:
    train, test, swapper, baseline, seed = shared
    classifier = load_trained(ModelSettings(), baseline)
    if options is not None:
        if options.get("method") == "masking":
            mask_words(classifier, swapper.words())
        rows = model_rows(train, classifier.classes)
        debias(classifier, rows, DebiasSettings(**options), seed, None, swapper.plain_pairs())
    return score(classifier, test)


def _compare(names: Sequence[str], seed: int, trained_on: Swapper, judged_on: Swapper) -> None:
    """For each method: macro F1, its change, the flip rate, and that on rows that are not sexist."""
    train, test = _edos(seed).part("train"), _with_twins(_edos(seed).part("test"), judged_on)
    train = _with_twins(train.take(sample_of(len(train), None if ON_GPU else 2_000, seed)), trained_on)
    shared, tasks = (train, test, trained_on, _baseline(seed), seed), [None, *(METHODS[name] for name in names)]
    scores = list(spread(_try, shared, tasks, workers=1 if ON_GPU else -1))
    table = {}
    for name, found in zip(["baseline", *names], scores, strict=True):
        text = audit_models(test, {"before": scores[0], "after": found}, TextJudging())["text"]
        f1, flips, harmless = (line for line in text["lines"][1:4])
        assert harmless["of"].endswith("not sexist")
        figures = [f1["figures"][1], f1["change"], flips["figures"][1], harmless["figures"][1]]
        table[name + " (collapsed)" * ("after" in text["collapsed"])] = figures
    print(f"\nseed {seed}: {flips['rows']:,} of {len(test):,} test rows have a twin")
    headings = ["method", "macro F1", "change", "flip rate", "flip rate, not sexist"]
    print_table(headings, ([name, *map(_interval, figures)] for name, figures in table.items()))


def _interval(found: Interval | None) -> str:
    assert found is not None
    return f"{found['value']:.3f} ({found['low']:.3f} to {found['high']:.3f})"


def methods() -> None:
    for seed in SEEDS:
        _compare(list(METHODS), seed, Swapper(), Swapper())


def held_out() -> None:
    """Some word pairs are kept out of debiasing, and the test twins swap nothing else."""
    for seed in SEEDS:
        _compare(
            [name for index, name in enumerate(METHODS) if index in (0, 1, 3, 4, 5)],
            seed,
            *Swapper().divided(HELD_OUT.split()),
        )


def swap() -> None:
    """Authors chose between him and his. Swapping twice has to get that back from "her"."""
    spec = load_spec(TextSpec, DATA / "edos")
    texts = prepare(spec, data_folder("edos"), SplitSettings(), 0).part("test").features["text"]
    find = partial(re.findall, r"(?i)\bhi[ms]\b")
    right = [find(swap_gender(swap_gender(text))) == find(text) for text in texts if find(text)]
    print_table(["test posts with him or his", "restored"], [[len(right), f"{np.mean(right):.1%}"]])


def speed() -> None:
    """One pass over 320 texts and their twins. The plain loop pads to 128 tokens and runs twins apart."""
    classes = _edos(0).about["classes"]
    rows = model_rows(_edos(0).part("train"), classes)[:320]

    def plain(classifier: Classifier) -> None:
        optimizer = torch.optim.AdamW(classifier.model.parameters(), 1e-4)
        encode = partial(
            classifier.tokenizer, padding="max_length", truncation=True, max_length=128, return_tensors="pt"
        )
        for start in range(0, len(rows), 16):
            batch = rows[start : start + 16]
            inputs = (encode(batch[name].tolist()).to(classifier.device) for name in ("text", "twin"))
            own, twin = (classifier.model(**one).logits.softmax(-1) for one in inputs)
            ((own - twin).abs().sum(-1) - own[range(len(batch)), batch["label"].tolist()]).mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    def ours(classifier: Classifier, **options: Any) -> None:
        debias(classifier, rows, DebiasSettings(**options), 0, None, Swapper().plain_pairs())

    loops: dict[str, tuple[Any, int]] = {"plain loop": (plain, 1), "ours": (ours, 1)}
    loops["ours, 4 of 6 layers frozen, 3 epochs"] = (partial(ours, freeze_layers=4, num_epochs=3), 3)
    rates = {
        name: epochs * len(rows) / seconds(partial(loop, Classifier(ModelSettings(), classes)))
        for name, (loop, epochs) in loops.items()
    }
    table = ([name, f"{rate:.1f}", f"{rate / rates['plain loop']:.1f}×"] for name, rate in rates.items())
    print_table(["loop", "texts a second, with their twins", "ratio"], table)


if __name__ == "__main__":
    run({"methods": methods, "held_out": held_out, "swap": swap, "speed": speed})
