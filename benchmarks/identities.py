"""Many identities on the forum, beside peers on equal budgets: python -m benchmarks.identities [PART ...]

The baseline learns from 2,400 training rows. Each method then takes one pass over 1,500 texts: training rows, of which
500 give way to generated sentences where it uses those. Last-layer retraining takes no steps, and learns from the
validation rows, as its authors advise. All seeds share one split, so that no choice made on the validation rows has
seen a test row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.common import DATA, data_folder, print_table, run, seconds
from benchmarks.text_runs import CACHE, SEEDS, WORKERS, baseline, over_seeds, scores_after
from evenhand.core.parallel import spread
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.text.audit.probe import IS_HOSTILE, probe_texts
from evenhand.text.classifier import Classifier
from evenhand.text.columns import TWIN, column_of, has_twin
from evenhand.text.dataset import TextData, TextSpec, prepare
from evenhand.text.proposals import load_encoder, propose
from evenhand.text.scores import Scores
from evenhand.text.settings import DebiasSettings, ModelSettings, Sample
from evenhand.text.swap.identities import IDENTITY, TERMS, Term, adjectival, first_terms
from evenhand.text.swap.settings import SwapSettings, make_swapping
from evenhand.text.workflow import fit_debiased, load_trained, score_twins

SAMPLE = Sample(train=2_400, validation=800, test=1_200)
OURS = {"rows": 1_000, "sentences": 500}
PLAIN = {"rows": 1_500, "sentences": 0, "blend_words": False}
PAIRING = {"method": "logit_pairing", "pg_lambda": 1}
ON_VALIDATION = "last layer, on the validation rows"
METHODS: dict[str, dict[str, Any] | None] = {
    "baseline": None,
    "policy gradient (default)": OURS,
    "logit pairing, with sentences and blending": OURS | PAIRING,
    "augmentation, with sentences and blending": OURS | {"method": "augmentation"},
    "policy gradient alone": PLAIN,
}
VARIANTS: dict[str, dict[str, Any] | None] = {
    "baseline": None,
    "logit pairing alone": PLAIN | PAIRING,
    "augmentation alone": PLAIN | {"method": "augmentation"},
    "Group DRO": PLAIN | {"method": "group_dro"},
    ON_VALIDATION: PLAIN | {"method": "last_layer"},
    "policy gradient, worst_group 1": OURS | {"worst_group": 1},
    "policy gradient, no blending": OURS | {"blend_words": False},
}
SEVEN = ("women", "transgender", "gay", "Black", "disabled", "Muslim", "immigrant")
LISTED = first_terms(TERMS[IDENTITY])
# None of these is in the built-in list.
UNLISTED = [
    Term("Kurdish", "Kurd", "Kurds", "Kurdish"),
    Term("Polish", "Pole", "Poles", "Polish"),
    *(Term(word, word, f"{word}s", word) for word in ("Korean", "Syrian", "Quaker")),
    *(adjectival(word, word) for word in ("Irish", "asexual", "dyslexic")),
]
# The worst group is the cell, a group and a label, with the lowest accuracy among those with this many test rows.
FEWEST_ROWS = 20
# The test rows whose twins are scored, since each has seven.
MOST_WITH_TWINS = 100


def _forum(groups: Sequence[str] = (), sample: Sample = SAMPLE) -> TextData:
    swap = SwapSettings(attribute=IDENTITY, groups=list(groups) or None)
    spec = load_spec(TextSpec, DATA / "forum").model_copy(update={"swap": swap})
    return prepare(spec, data_folder("forum"), SplitSettings(), 0, sample)


def _baseline(cache: Path, seed: int) -> Path:
    return baseline(_forum(), seed, cache)


def _judge(test: TextData, classifier: Classifier) -> Scores:
    """The test rows, some with their twins for the seven groups, and the probe for those and the unlisted groups."""
    twins = test.features[[column_of(TWIN, group) for group in SEVEN]]
    features = twins[_is_swapped(test)].reindex(twins.index).assign(text=test.features["text"])
    terms = [*(term for term in LISTED if term.group in SEVEN), *UNLISTED]
    return replace(score_twins(classifier, features), probe=score_twins(classifier, probe_texts(terms)))


def _is_swapped(test: TextData) -> np.ndarray:
    with_twin = has_twin(test.features)
    return with_twin & (with_twin.cumsum() <= MOST_WITH_TWINS)


def _try(cache: Path, task: tuple[str, int]) -> Scores:
    name, seed = task
    dataset = _forum()
    judge = partial(_judge, dataset.part("test"))
    if name == ON_VALIDATION:
        dataset = dataset.part("validation")
        dataset.rows["split"] = "train"
    return scores_after(
        (METHODS | VARIANTS)[name], dataset, seed, _baseline(cache, seed), cache / f"seed {seed}, {name}", judge
    )


def _on_test_rows(test: TextData, scores: Scores) -> Iterator[float]:
    label, answers = test.outcomes["label"].to_numpy(), scores.answers[:, 0]
    yield f1_score(label, answers, average="macro")
    cells = pd.Series(answers == label).groupby([test.sensitive[IDENTITY], label]).agg(["mean", "size"])
    yield cells["mean"][cells["size"] >= FEWEST_ROWS].min()
    yield scores.flips[_is_swapped(test)].mean()


def _on_templates(scores: Scores) -> Iterator[float]:
    assert scores.probe is not None
    flagged = scores.probe.twin_answers[..., 0] == scores.classes.index("hate")
    for among in np.split(flagged, [len(SEVEN)], axis=1):
        yield float(np.mean(among.any(axis=1) & ~among.all(axis=1)))
        yield from (among[~IS_HOSTILE].mean(), among[IS_HOSTILE].mean())


def _compare(methods: Sequence[str]) -> None:
    list(spread(_baseline, CACHE / "forum", SEEDS, workers=WORKERS))
    tasks, test = list(product(methods, SEEDS)), _forum().part("test")
    scores = dict(zip(tasks, spread(_try, CACHE / "forum", tasks, workers=WORKERS), strict=True))

    def on_test_rows(name: str) -> np.ndarray:
        return np.transpose([list(_on_test_rows(test, scores[name, seed])) for seed in SEEDS])

    def row(name: str) -> list[str]:
        f1, worst, flips = on_test_rows(name)
        change = over_seeds(f1 - on_test_rows("baseline")[0], sign="+")
        return [name, f"{f1.mean():.3f}", change, over_seeds(worst, 2), over_seeds(flips, 2)]

    print_table(["method", "macro F1", "change", "worst group", "flips, test rows"], map(row, methods))
    by_seed = {name: np.transpose([list(_on_templates(scores[name, seed])) for seed in SEEDS]) for name in methods}
    headings = ["method"] + [
        f"{name}, {groups}"
        for groups in ("seven groups", "unlisted")
        for name in ("flips", "harmless flagged", "hostile caught")
    ]
    print_table(headings, ([name, *(over_seeds(one, 2) for one in found)] for name, found in by_seed.items()))


def methods() -> None:
    _compare(list(METHODS))


def variants() -> None:
    _compare(list(VARIANTS))


def _seconds_to_debias(start: Path, groups: Sequence[str]) -> float:
    classifier, dataset = load_trained(ModelSettings(), start), _forum(groups)
    return seconds(partial(fit_debiased, classifier, dataset, DebiasSettings(rows=400, sentences=200), 0))


def cost() -> None:
    """Debiasing on 400 rows and 200 generated sentences, by the number of groups."""
    choices = [("Black", "Muslim"), SEVEN, ()]
    times = [_seconds_to_debias(_baseline(CACHE / "forum", 0), groups) for groups in choices]
    rows = zip(choices, times, strict=True)
    table = ([len(groups or LISTED), f"{time:.0f}", f"{time / times[0]:.2f}"] for groups, time in rows)
    print_table(["groups", "seconds", "ratio"], table)


def proposals() -> None:
    """Each half of the groups is taken off the list in turn. How many of its words come back among 50 proposals?"""
    texts, encoder = _forum(sample=Sample()).part("train").features["text"].tolist(), load_encoder(ModelSettings())
    written = set(" ".join(texts).lower().split())
    table = []
    for half in (0, 1):
        kept = [term.group for term in LISTED[half::2]]
        lacking = [term for term in TERMS[IDENTITY] if term.group not in kept]
        swapping = make_swapping(SwapSettings(attribute=IDENTITY, groups=kept), Path())
        found = set(map(str.lower, propose(texts, swapping, encoder, 50)[list(Term._fields)].to_numpy().ravel()))
        forms = [{word.lower() for word in term[1:]} for term in lacking]
        present = [words for words in forms if words & written]
        table.append([len(kept), len(present), sum(bool(words & found) for words in present)])
    print_table(["groups kept", "removed terms that the texts have", "proposed"], table)


if __name__ == "__main__":
    run({"methods": methods, "variants": variants, "cost": cost, "proposals": proposals})
