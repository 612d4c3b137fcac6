"""Gender on EDOS, beside peers on equal budgets, and the speed of training: python -m benchmarks.text [PART ...]

On a CPU the baseline learns from 1,200 rows, each method takes one pass over 800 of them, and 700 test rows
judge. With a GPU, every row is used.
"""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import DATA, data_folder, print_table, run, seconds
from benchmarks.text_runs import CACHE, ON_GPU, SEEDS, WORKERS, baseline, over_seeds, scores_after
from evenhand.core.parallel import spread
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.messages.texts import HELD_OUT
from evenhand.text import swap_gender
from evenhand.text.audit.auditing import audit_models
from evenhand.text.classes import model_rows
from evenhand.text.classifier import Classifier
from evenhand.text.columns import LABEL, twins_in
from evenhand.text.dataset import TextAbout, TextData, TextSpec, prepare
from evenhand.text.results import ALL, WITH_TWIN
from evenhand.text.scores import Scores
from evenhand.text.settings import DebiasSettings, ModelSettings, Sample, TextJudging
from evenhand.text.swap.settings import SwapSettings
from evenhand.text.training.debiasing import debias
from evenhand.text.workflow import score, wanted_head

PLAIN = {"blend_words": False}
NO_LABELS = "policy gradient, without labels"
METHODS: dict[str, dict[str, Any]] = {
    "policy gradient (default)": {},
    NO_LABELS: {},
    "logit pairing, weight 3": {"method": "logit_pairing", "pg_lambda": 3, **PLAIN},
}
VARIANTS: dict[str, dict[str, Any]] = {
    "augmentation": {"method": "augmentation", **PLAIN},
    "masking": {"method": "masking", **PLAIN},
    "logit pairing, weight 1, with our blending": {"method": "logit_pairing", "pg_lambda": 1},
    "policy gradient, no blending": PLAIN,
    "policy gradient, REINFORCE": {"estimator": "reinforce"},
}
UNSEEN = (
    "girl",
    "girls",
    "wife",
    "wives",
    "mother",
    "mom",
    "daughter",
    "daughters",
    "sister",
    "lady",
    "ladies",
    "girlfriend",
)


@cache
def _edos(seed: int, held_out: Sequence[str] = ()) -> TextData:
    spec = load_spec(TextSpec, DATA / "edos").model_copy(update={"swap": SwapSettings(held_out=list(held_out))})
    sample = Sample() if ON_GPU else Sample(train=1_200, test=700)
    return prepare(spec, data_folder("edos"), SplitSettings(), seed, sample)


def _baseline(cache: Path, seed: int) -> Path:
    return baseline(_edos(seed), seed, cache)


def _try(shared: tuple[Path, Sequence[str]], task: tuple[int, str]) -> Scores:
    (cache, held_out), (seed, name) = shared, task
    dataset = _edos(seed, held_out)
    options = None if name == "baseline" else (METHODS | VARIANTS)[name] | {"rows": None if ON_GPU else 800}
    folder = cache / f"seed {seed}, {name}, {len(held_out)} held out"
    judge = partial(score, dataset=dataset.part("test"))
    if name == NO_LABELS:
        unlabelled: TextAbout = {**dataset.about, "classes": None, "labels": [], "positive": None}
        dataset = replace(dataset, outcomes=dataset.outcomes.drop(columns=LABEL), about=unlabelled)
    return scores_after(options, dataset, seed, _baseline(cache, seed), folder, judge)


def _compare(methods: Sequence[str], subsets: Sequence[str], held_out: Sequence[str] = ()) -> None:
    """For each method: macro F1, its change, and the flip rates of these subsets of the test rows."""
    list(spread(_baseline, CACHE / "edos", SEEDS, workers=WORKERS))
    tasks = [(seed, name) for name, seed in product(["baseline", *methods], SEEDS)]
    scores = dict(zip(tasks, spread(_try, (CACHE / "edos", held_out), tasks, workers=WORKERS), strict=True))

    def figures(seed: int, name: str) -> list[float]:
        models = {"before": scores[seed, "baseline"], "after": scores[seed, name]}
        found = audit_models(_edos(seed, held_out).part("test"), models, TextJudging())["text"]["lines"]
        values = {(measure["name"], measure["of"]): [one["value"] for one in measure["figures"]] for measure in found}
        before, after = values["macro_f1", ALL]
        return [after, after - before, *(values["flip_rate", of][1] for of in subsets)]

    table = (
        [name, *map(over_seeds, np.transpose([figures(seed, name) for seed in SEEDS]))]
        for name in ["baseline", *methods]
    )
    print_table(["method", "macro F1", "change", *(f"flips, {of}" for of in subsets)], table)


def methods() -> None:
    _compare(list(METHODS), [WITH_TWIN, "those labelled not sexist"])


def variants() -> None:
    _compare(list(VARIANTS), [WITH_TWIN, "those labelled not sexist"])


def held_out() -> None:
    """Some word pairs are kept out of debiasing, and the test twins swap nothing else."""
    _compare(
        ["policy gradient (default)", "policy gradient, no blending", "logit pairing, weight 3"], [HELD_OUT], UNSEEN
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
    head = wanted_head(_edos(0))
    rows = model_rows(_edos(0).part("train"), head)[:320]

    def plain(classifier: Classifier) -> None:
        optimizer = torch.optim.AdamW(classifier.model.parameters(), 1e-4)
        encode = partial(
            classifier.tokenizer, padding="max_length", truncation=True, max_length=128, return_tensors="pt"
        )
        for start in range(0, len(rows), 16):
            batch = rows[start : start + 16]
            inputs = (encode(list(texts)).to(classifier.device) for texts in (batch["text"], twins_in(batch)[:, 0]))
            own, twin = (classifier.model(**one).logits.softmax(-1) for one in inputs)
            ((own - twin).abs().sum(-1) - own[range(len(batch)), batch["label"].tolist()]).mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    def ours(classifier: Classifier, **options: Any) -> None:
        debias(classifier, rows, DebiasSettings(**options), 0, None, _edos(0).about["swap"]["pairs"])

    loops: dict[str, tuple[Any, int]] = {"plain loop": (plain, 1), "ours": (ours, 1)}
    loops["ours, 4 of 6 layers frozen, 3 epochs"] = (partial(ours, freeze_layers=4, num_epochs=3), 3)
    rates = {
        name: epochs * len(rows) / seconds(partial(loop, Classifier(ModelSettings(), head)))
        for name, (loop, epochs) in loops.items()
    }
    table = ([name, f"{rate:.1f}", f"{rate / rates['plain loop']:.1f}×"] for name, rate in rates.items())
    print_table(["loop", "texts a second, with their twins", "ratio"], table)


def _time_the_demo() -> None:
    """The first third of the default run's debiasing."""
    dataset = prepare(load_spec(TextSpec, DATA / "demo_appraisals"), DATA / "demo_appraisals", SplitSettings(), 0)
    classifier = Classifier(ModelSettings(), wanted_head(dataset))
    rows = model_rows(dataset.part("train"), classifier.head)[:240]
    print(seconds(partial(debias, classifier, rows, DebiasSettings(), 0, None, dataset.about["swap"]["pairs"])))


def under_load() -> None:
    """Alone, and beside a second training job: with our waiting threads, and with OpenMP's spinning ones."""
    command = [sys.executable, "-c", "import benchmarks.text as text; text._time_the_demo()"]
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_"))}

    def slowest(jobs: int, more: dict[str, str]) -> str:
        started = [subprocess.Popen(command, env=plain | more, stdout=subprocess.PIPE) for _ in range(jobs)]
        return f"{max(float(job.communicate()[0]) for job in started):.1f}"

    # The spin count is OpenMP's default where no policy is set.
    ways = {"ours": {}, "spinning": {"GOMP_SPINCOUNT": "300000"}}
    print_table(
        ["threads", "seconds alone", "beside another job"],
        ([name, slowest(1, more), slowest(2, more)] for name, more in ways.items()),
    )


if __name__ == "__main__":
    run(
        {
            "methods": methods,
            "variants": variants,
            "held_out": held_out,
            "swap": swap,
            "speed": speed,
            "under_load": under_load,
        }
    )
