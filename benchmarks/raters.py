"""Real raters and simulated ones: the audit's findings, the reward model, and their speed.

python -m benchmarks.raters [PART ...]. `speed` needs choix.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.common import SEEDS, data_folder, mean_and_error, print_table, run
from benchmarks.simulated_raters import ALIKE, Panel, feedback_of
from evenhand.raters.audit.auditing import audit_raters
from evenhand.raters.estimates import agreement
from evenhand.raters.feedback import Feedback
from evenhand.raters.reading import load_feedback
from evenhand.raters.results import RaterAudit
from evenhand.raters.reward.methods import Learner, groups_of
from evenhand.raters.reward.workflow import split_raters
from evenhand.raters.settings import METHODS, FeedbackSpec, RaterJudging, RewardSettings
from evenhand.raters.synthetic import make_feedback

MUSIC = {"path": "music.csv", "rating": "bigb..hvym", "lower_is_better": True, "bins": {"age": [30, 45, 60]}}
SPARSE = Panel("pairs", raters=2000, items=2500, each=50, share=0.06, taste=1.5)
OLDEST = ">=60"
# Lower seeds were seen while the defaults were set.
TRIALS = range(1000, 1100)
SHUFFLES = range(1000, 1500)
FRESH_SEEDS = range(5, 10)


@cache
def music(*sensitive: str) -> Feedback:
    """Without the few raters of unknown age."""
    spec = FeedbackSpec.model_validate(MUSIC | {"sensitive": sensitive, "filter": {"age": {"missing": False}}})
    return load_feedback(spec, data_folder("raters")).feedback


def universities() -> Feedback:
    spec = FeedbackSpec(path=["universities.csv"], sensitive=["sex", "english"])
    return load_feedback(spec, data_folder("raters")).feedback


def shuffled(feedback: Feedback, seed: int) -> Feedback:
    order = np.random.default_rng([seed, 7]).permutation(len(feedback.raters))
    return replace(feedback, raters=feedback.raters.iloc[order].set_axis(feedback.raters.index))


def served(feedback: Feedback, seed: int, *, cuts_oldest: bool, split: str = "test") -> dict[str, list[float]]:
    """By method: overall and lowest agreement, and the worst shortfall from our own model and from an uncut one."""
    splits, groups = split_raters(feedback, RewardSettings(), seed), groups_of(feedback.groupings)
    is_training = whole = splits == "train"
    if cuts_oldest:
        oldest = np.flatnonzero(whole & (feedback.raters["age"] == OLDEST))
        dropped = np.random.default_rng([seed, 8]).permutation(oldest)[round(len(oldest) / 10) :]
        is_training = whole & ~np.isin(np.arange(len(whole)), dropped)
    pairs, design = feedback.comparisons, sparse.eye_array(len(feedback.items), format="csr")

    def agreed(scores: np.ndarray, members: np.ndarray) -> float:
        return agreement(pairs, pairs.margins(scores), len(splits)).among(members & (splits == split)).value

    learner, uncut = (Learner(pairs, design, groups, raters, seed) for raters in (is_training, whole))
    owns = [[agreed(own.own, group.members) for group, own in one.own_models()] for one in (learner, uncut)]
    found: dict[str, list[float]] = {}
    for method in METHODS:
        scores = learner.coefficients(method)
        by_group = np.array([agreed(scores, group.members) for group in learner.served])
        found[method] = [agreed(scores, splits == split), by_group.min(), *(max(own - by_group) for own in owns)]
    return found


def rewards() -> None:
    cases = {
        "music, oldest cut to a tenth": lambda seed: served(music("age"), seed, cuts_oldest=True),
        "music": lambda seed: served(music("age"), seed, cuts_oldest=False),
        "music, ages shuffled, cut": lambda seed: served(shuffled(music("age"), seed), seed, cuts_oldest=True),
        "universities": lambda seed: served(universities(), seed, cuts_oldest=False),
        "simulated, one of three groups differs": lambda seed: served(
            feedback_of(make_feedback(3000, seed=seed), sensitive="age"), seed, cuts_oldest=False
        ),
        "simulated, a small group and many items": lambda seed: served(
            feedback_of(SPARSE.draw(seed)[0], sensitive="group"), seed, cuts_oldest=False
        ),
    }
    rows = []
    for name, case in cases.items():
        runs = [case(seed) for seed in FRESH_SEEDS]
        for method in METHODS:
            figures, pooled = (np.array([one[which] for one in runs]) for which in (method, "pooled"))
            change = mean_and_error(figures[:, 0] - pooled[:, 0], 4)
            rows.append([name, method, f"{figures[:, 0].mean():.3f}", change, *map(mean_and_error, figures[:, 1:].T)])
    print_table(["data", "method", "agreement", "change", "lowest", "worst shortfall", "from uncut models"], rows)


def _audit(feedback: Feedback, seed: int, *rules: str) -> RaterAudit:
    return audit_raters(feedback, RaterJudging(require=list(rules)), seed)


def _finds(audit: RaterAudit) -> bool:
    return any(one["differs"] for one in filter(None, [*audit["disagreement"], audit["intersection"]]))


def _share(found: list[bool]) -> str:
    return f"{sum(found)} of {len(found):,}"


def findings() -> None:
    feedback, by_age = music("age", "sex"), []
    for seed in SEEDS:
        # As few raters as a test split has.
        few = feedback.take((split_raters(feedback, RewardSettings(), seed) == "test")[feedback.rater])
        by_age += [_audit(one, seed)["disagreement"][0]["differs"] for one in (feedback, few)]
    rows = [["music: found by age, in all raters and in a fifth", _share(by_age)]]
    for name, real in {"music": feedback, "universities": universities()}.items():
        found = [_finds(_audit(shuffled(real, seed), seed)) for seed in SHUFFLES]
        rows.append([f"{name}: any finding, with the attributes shuffled", _share(found)])
    print_table(["real raters", "runs"], rows)


def alike() -> None:
    def row(name: str, panel: Panel) -> list[str]:
        runs = [_finds(_audit(feedback_of(panel.draw(seed)[0]), seed)) for seed in TRIALS]
        real = [_finds(_audit(feedback_of(replace(panel, taste=0.5).draw(seed)[0]), seed)) for seed in TRIALS[:10]]
        return [name, _share(runs), _share(real)]

    print_table(
        ["simulated raters", "false findings", "found, with a taste of 0.5"], (row(*one) for one in ALIKE.items())
    )


def gaps() -> None:
    """A rule just under the true gap must not pass."""

    def row(name: str, panel: Panel) -> list[str]:
        found = defaultdict(list)
        for seed in TRIALS[:50]:
            frame, taste = panel.draw(seed)
            gap = _audit(feedback_of(frame.drop(columns="other")), seed)["groups"][1]["disagreement"]
            found["true"].append(taste.std())
            found["value"].append(gap["value"])
            found["above"].append(gap["low"] > taste.std())
            found["below"].append(gap["high"] < taste.std())
        means = (f"{np.mean(found[key]):.3f}" for key in ("true", "value"))
        return [name, *means, _share(found["below"]), _share(found["above"])]

    panels = {
        "3 items": Panel("number", items=3, each=9, taste=0.3),
        "20 items, 40 raters": Panel("number", raters=40, taste=0.3),
        "20 items": Panel("number", taste=0.3),
        "three raters an item": Panel("number", items=2000, each=30, taste=0.5),
        "four ratings a rater": Panel("number", raters=1500, items=200, each=4, taste=0.5),
    }
    print_table(
        ["simulated raters", "true gap", "estimate", "interval too low", "too high"],
        (row(*one) for one in panels.items()),
    )


def _timed(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds, and the most memory in GiB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *command], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return (time.perf_counter() - start if process.returncode == 0 else np.nan), usage.ru_maxrss / 2**20


_CHOIX = """
import sys, choix, numpy as np, pandas as pd
rows = pd.read_csv("pairs.csv")
a, b = pd.factorize(pd.concat([rows.option_a, rows.option_b]))[0].reshape(2, -1)
wins = np.where(rows.choice == "a", [a, b], [b, a]).T.tolist()
getattr(choix, sys.argv[1])(max(a.max(), b.max()) + 1, wins, alpha=0.5)
"""
_POOLED = """
import numpy as np, pandas as pd
from evenhand.raters.bradley_terry import item_scores
from evenhand.raters.feedback import Comparisons
rows = pd.read_csv("pairs.csv")
a, b = pd.factorize(pd.concat([rows.option_a, rows.option_b]))[0].reshape(2, -1)
item_scores(Comparisons(rows.rater.to_numpy(), a, b, (rows.choice == "a").to_numpy(float)), max(a.max(), b.max()) + 1)
"""
# choix holds a matrix of items by items, but in `mm_pairwise`.
MOST_FOR_A_MATRIX = 5_000
PATIENCE = 60


def _speeds(name: str, panel: Panel) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as place:
        folder, sensitive = Path(place), ["group", "other"]
        panel.draw(0)[0].to_csv(folder / "pairs.csv", index=False)
        (folder / "reward.json").write_text(json.dumps({"data": {"path": "pairs.csv", "sensitive": sensitive}}))
        peer = "ilsr_pairwise" if panel.items <= MOST_FOR_A_MATRIX else "mm_pairwise"
        commands = {
            "raters": ["-m", "evenhand", "raters", "--csv", "pairs.csv", "--sensitive", *sensitive],
            "reward-train": ["-m", "evenhand", "reward-train", "--config", "reward.json", "--out", "reward"],
            "our pooled fit alone": ["-c", _POOLED],
            f"choix.{peer}": ["-c", f"import signal; signal.alarm({PATIENCE})\n{_CHOIX}", peer],
        }
        for what, command in commands.items():
            seconds, memory = _timed(command, folder)
            yield [name, what, "did not finish" if np.isnan(seconds) else f"{seconds:.1f}", f"{memory:.2f}"]


def speed() -> None:
    million = Panel("pairs", raters=10_000, each=100, taste=0.7)
    panels = {
        "1,000 items": replace(million, items=1_000),
        "100,000 items": replace(million, items=100_000),
        "three raters a prompt": replace(million, form="prompts", items=660_000),
    }
    print_table(
        ["a million comparisons", "", "seconds", "GiB"], (row for one in panels.items() for row in _speeds(*one))
    )


if __name__ == "__main__":
    run({"rewards": rewards, "findings": findings, "alike": alike, "gaps": gaps, "speed": speed})
