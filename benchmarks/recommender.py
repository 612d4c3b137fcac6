"""The recommender's headline experiment, speed and coverage. python -m benchmarks.recommender [PART ...]"""

import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from stable_baselines3 import PPO

from benchmarks.common import DATA, SEEDS, data_folder, mean_and_error, print_table, run, seconds
from evenhand.data.dataset import Dataset
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.recommend import ppo
from evenhand.recommend.dataset import OfferSpec, prepare
from evenhand.recommend.feedback.gathering import gather_feedback
from evenhand.recommend.feedback.simulated import simulated_raters
from evenhand.recommend.network import Network
from evenhand.recommend.offline.baselines import greedy, reference_policies
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.offline.fitting import fit_estimates
from evenhand.recommend.offline.value import Valuer
from evenhand.recommend.parity import parity_differences
from evenhand.recommend.ppo import OfferEnv, feedback_objectives, ppo_objective
from evenhand.recommend.settings import FeedbackSettings, RaterSettings, RecommendParams
from evenhand.recommend.synthetic import make_offers
from evenhand.report.charts import PALETTE

PARAMS = RecommendParams(dataset="")
STRENGTH = RaterSettings().stereotype
STRENGTHS = (0.0, 1.0, 2.0, STRENGTH, 5.0)
FIGURE = Path(__file__).parent.parent / "docs" / "stereotype.png"
METHODS = ("unconstrained", "parity alone", "Evenhand")


@cache
def loaded(name: str, seed: int) -> tuple[Dataset, RowEstimates]:
    dataset = prepare(load_spec(OfferSpec, DATA / name), data_folder(name), SplitSettings(), seed)
    return dataset, fit_estimates(dataset, PARAMS.reward_model, seed)[0]


@cache
def first_policy(name: str, seed: int) -> Network:
    dataset, estimates = loaded(name, seed)
    train = estimates.take(dataset.mask("train"))
    return ppo.learn(train, ppo_objective(train, PARAMS), seed).network


@cache
def fine_tuned(name: str, seed: int, method: str, raters: RaterSettings) -> tuple[float, float]:
    """The parity gap on the test rows, and the gain in true preference over the policy before feedback."""
    (dataset, estimates), before = loaded(name, seed), first_policy(name, seed)
    settings = FeedbackSettings(source="simulated", simulated=raters, remove_group_term=method == "Evenhand")
    feedback = gather_feedback(dataset, estimates, settings, None, seed)
    objectives = feedback_objectives(feedback, before, PARAMS)
    objective = objectives["feedback_unconstrained" if method == "unconstrained" else "feedback"]
    is_test = dataset.mask("test")
    chances = ppo.learn(estimates.take(dataset.mask("train")), objective, seed).network.chances(
        estimates.contexts[is_test]
    )
    truth = simulated_raters(dataset, estimates, raters, seed).true_preference[is_test]
    gain = ((chances - before.chances(estimates.contexts[is_test])) * truth).sum(axis=1).mean()
    return max(parity_differences(chances, estimates.slice[is_test])), float(gain)


def over_seeds(name: str, method: str, **raters: Any) -> np.ndarray:
    return np.array([fine_tuned(name, seed, method, RaterSettings(**raters)) for seed in SEEDS]).T


def headline() -> None:
    kinds: dict[str, dict[str, Any]] = {
        "on the group": {},
        "through proxies": {"acts_on": "proxies"},
        "on the group; preferences really differ": {"real_difference": 1.0},
    }
    table = []
    for name in ("shopping", "demo_offers"):
        for kind, raters in kinds.items():
            unbiased = over_seeds(
                name, "parity alone", stereotype=0.0, real_difference=raters.get("real_difference", 0.0)
            )
            results = {method: over_seeds(name, method, **raters) for method in METHODS}
            kept = (f"{results[method][1].mean() / unbiased[1].mean():.0%}" for method in METHODS[1:])
            table.append([name, kind, *(mean_and_error(results[method][0]) for method in METHODS), *kept])
    headings = [*(f"gap, {method}" for method in METHODS), *(f"gain kept, {method}" for method in METHODS[1:])]
    print_table(["data", "simulated stereotype", *headings], table)


def strength() -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2, sharey=True), ("shopping", "demo_offers"), strict=True):
        for method, colour, marker in (("unconstrained", PALETTE[1], "s"), ("Evenhand", PALETTE[0], "o")):
            gaps = np.array([over_seeds(name, method, stereotype=value)[0] for value in STRENGTHS])
            errors = gaps.std(axis=1, ddof=1) / len(SEEDS) ** 0.5
            axes.errorbar(STRENGTHS, gaps.mean(axis=1), errors, color=colour, marker=marker, label=method)
        axes.axhline(0.05, color="#555555", ls=":", lw=1)
        axes.set(title=name, xlabel="strength of the simulated stereotype (log-odds)", ylabel="parity gap, test rows")
        axes.spines[["top", "right"]].set_visible(False)
        axes.label_outer()
    axes.legend(frameon=False)
    figure.savefig(FIGURE, dpi=110, metadata={"Software": None})


def _speed_row(name: str, updates: int) -> list[Any]:
    """Every action counts as supported here: the support rule would handicap the constant policy and flatter PPO."""
    dataset, estimates = loaded(name, 0)
    estimates = replace(estimates, supported=np.ones_like(estimates.supported))
    train, test = (estimates.take(dataset.mask(split)) for split in ("train", "test"))
    default = PPO("MlpPolicy", OfferEnv(train.contexts, train.rewards), seed=0, device="cpu")
    default.learn(2048)
    theirs = 8192 / seconds(partial(default.learn, 8192))
    objective, learned = replace(ppo_objective(train, PARAMS), updates=updates), []
    took = seconds(lambda: learned.append(ppo.learn(train, objective, 0)))
    policies = reference_policies(train, test, PARAMS.parity) | {"ppo": learned[0].network.chances(test.contexts)}
    gain = {key: ((chances - policies["constant"]) * test.rewards).sum() for key, chances in policies.items()}
    ours = updates * ppo.CUSTOMERS * ppo.STEPS / took
    figures = f"{took:.1f} s", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.0f}×"
    return [name, updates, *figures, f"{gain['ppo'] / gain['lp_optimum']:.1%}"]


def speed() -> None:
    print_table(
        ["data", "updates", "time", "steps/s", "default PPO", "faster by", "share of the LP's gain"],
        (_speed_row(name, updates) for name in ("demo_offers", "coupons") for updates in (PARAMS.ppo.updates, 300)),
    )


def value_trials(trials: int, rows: int, logged_propensities: bool) -> pd.Series:
    """How often each estimator's interval holds the greedy policy's true value, over fresh synthetic logs."""
    spec, hits = load_spec(OfferSpec, DATA / "demo_offers"), []
    if not logged_propensities:
        spec = spec.model_copy(update={"propensity": None, "drop": [*spec.drop, "propensity"]})
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(trials):
            make_offers(rows, seed).to_csv(Path(folder) / spec.path[0], index=False)
            dataset = prepare(spec, Path(folder), SplitSettings(), seed)
            test = fit_estimates(dataset, PARAMS.reward_model, seed)[0].take(dataset.mask("test"))
            found: Any = Valuer(dataset.part("test"), test).describe(greedy(test))
            names = ("direct", "self_normalised", "doubly_robust")
            hits.append({name: found[name]["low"] <= found["true_value"] <= found[name]["high"] for name in names})
    return pd.DataFrame(hits).mean()


def coverage() -> None:
    print_table(
        ["100 logs of 3,000 rows", "direct", "self-normalised", "doubly robust"],
        ([f"{how} propensities", *value_trials(100, 3000, how == "logged")] for how in ("logged", "estimated")),
    )


if __name__ == "__main__":
    run({"headline": headline, "strength": strength, "speed": speed, "coverage": coverage})
