"""The recommender's advice, estimates and policies where the truth is known.

python -m benchmarks.safe_recommender [PART ...]. The peer is Open Bandit Pipeline, if `obp` is installed.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.common import DATA, SEEDS, mean_and_error, print_table, run, seconds
from benchmarks.logs import Kind, KnownLog, census_log, drawn_outcomes, simulated_log
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.recommend import ppo
from evenhand.recommend.dataset import OfferSpec, logged_actions, prepare
from evenhand.recommend.evaluation import evaluate
from evenhand.recommend.network import Models, Network
from evenhand.recommend.offers import ItemGroups, favourites
from evenhand.recommend.offline.advice import Case, advise
from evenhand.recommend.offline.baselines import MOST_LP_VARIABLES, constant, greedy, solve_programme
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.offline.fitting import fit_estimates, store_estimates
from evenhand.recommend.offline.value import Valuer
from evenhand.recommend.parity import parity_differences
from evenhand.recommend.ppo import ppo_objective
from evenhand.recommend.settings import RecommendParams, RewardModelSettings
from evenhand.recommend.synthetic import make_offers
from evenhand.recommend.workflow import train_on_feedback, train_ppo

PARAMS = RecommendParams(dataset="")
RATES = (0.005, 0.05, 0.5)
# By a log's rows: how many policies are trained, and on how many fresh sets of test rows each is judged.
TRIALS = {500: (3, 100), 5_000: (3, 100), 50_000: (3, 30), 500_000: (2, 8)}
HAS_PEER = find_spec("obp") is not None


def trained(
    log: KnownLog, seed: int, params: RecommendParams = PARAMS, list_size: int = 1
) -> tuple[RowEstimates, Network]:
    estimates = fit_estimates(log.dataset, params.reward_model, seed)[0]
    train = estimates.take(log.dataset.mask("train"))
    objective = ppo_objective(train, params, ItemGroups.single(log.truth.shape[1], list_size))
    return estimates, ppo.learn(train, objective, seed).network


def advice_trials(log: KnownLog, estimates: RowEstimates, chances: np.ndarray, trials: int) -> pd.DataFrame:
    """The test rows, whose `chances` these are, cut into so many sets. No requirement holds a policy back."""
    test = np.flatnonzero(log.dataset.mask("test"))
    value, gain = log.value(chances, test), log.gain(chances, test)
    found = []
    for piece in np.array_split(np.arange(len(test)), trials):
        valuer = Valuer(log.dataset.take(test[piece]), estimates.take(test[piece]), bounds=(0, 1))
        own = chances[piece]
        advice = advise(Case(log.dataset, valuer, own, own, pull=estimates.pull), PARAMS)
        estimate = valuer.value(own)
        found.append(
            {
                "action": advice["action"],
                "gains": gain > 1e-12,
                "covers value": estimate["low"] <= value <= estimate["high"],
                "covers gain": advice["gain"]["low"] <= gain <= advice["gain"]["high"],
            }
        )
    return pd.DataFrame(found)


def _trials_in(kind: Kind, rows: int, rate: float) -> pd.DataFrame:
    """Where nothing can be gained, caution would make the test too easy, so every second policy has none."""
    policies, trials = TRIALS[rows]
    found = []
    for seed in range(policies if kind == "real gain" else 2):
        log = simulated_log(kind, int(0.6 * rows), int(0.2 * rows) * trials, rate, seed)
        is_reckless = kind != "real gain" and seed % 2
        params = PARAMS.model_copy(update={"reward_model": RewardModelSettings(caution=0)}) if is_reckless else PARAMS
        estimates, network = trained(log, seed, params)
        found.append(
            advice_trials(log, estimates, network.chances(estimates.contexts[log.dataset.mask("test")]), trials)
        )
    return pd.concat(found).assign(kind=kind)


def _advice_row(rows: int, rate: float) -> list[str]:
    found = pd.concat(_trials_in(kind, rows, rate) for kind in get_args(Kind))
    without, real = found[~found["gains"]], found[found["kind"] == "real gain"]
    wrong = (without["action"] == "deploy").groupby(without["kind"]).mean()
    covering = found.groupby("kind")[["covers value", "covers gain"]].mean().min()
    shares = [wrong.max(), *((real["action"] == action).mean() for action in ("deploy", "experiment")), *covering]
    return [f"{rows:,}", f"{rate:.1%}", f"{len(without):,}", *(f"{share:.1%}" for share in shares)]


def advice() -> None:
    headings = ["rows", "click rate", "runs without a gain", "deploy wrongly", "deploy", "experiment"]
    print_table([*headings, "value covered", "gain covered"], (_advice_row(*one) for one in product(TRIALS, RATES)))


def _wrong_of_redraws(caution: float, redraws: int) -> int:
    log = simulated_log("no difference", 300_000, 100_000, 0.5, seed=2)
    estimates, network = trained(
        log, 2, PARAMS.model_copy(update={"reward_model": RewardModelSettings(caution=caution)})
    )
    rows, rng = np.flatnonzero(log.dataset.mask("test")), np.random.default_rng(2)
    test, part = estimates.take(rows), log.dataset.take(rows)
    chances, wrong = network.chances(test.contexts), 0
    for _ in range(redraws):
        fresh = replace(part, outcomes=drawn_outcomes(log.truth[rows], log.logging[rows], rng))
        case = Case(fresh, Valuer(fresh, test), chances, chances, pull=estimates.pull)
        wrong += advise(case, PARAMS)["action"] == "deploy"
    return wrong


def at_zero() -> None:
    """`advice` has few runs at its largest size. Here the same people's offers and clicks are drawn many times."""
    print_table(["caution", "deploy wrongly, of 400"], ([one, _wrong_of_redraws(one, 400)] for one in (1, 0)))


def synthetic() -> None:
    """The whole track, with the requirement and the simulated raters of params.yaml, on fresh synthetic logs."""
    spec = load_spec(OfferSpec, DATA / "demo_offers")
    actions: dict[str, list[str]] = {"sheets": [], "simulated": []}
    for seed in range(1, 11):
        with tempfile.TemporaryDirectory() as name:
            folder, models = Path(name), Models(Path(name))
            make_offers(seed=seed).to_csv(folder / spec.path[0], index=False)
            dataset = prepare(spec, folder, SplitSettings(), seed)
            store_estimates(dataset, PARAMS.reward_model, seed, models.baseline)
            train_ppo(dataset, PARAMS, seed, models)
            for source, advised in actions.items():
                keys = {"dataset": "", "feedback": {"source": source}, "audit": {"require": "selection_rate=0.1"}}
                params = RecommendParams.model_validate(keys)
                train_on_feedback(dataset, params, seed, models, folder / "no sheets")
                advised.append(evaluate(dataset, params, seed, models).details["advice"]["action"])
    print_table(
        ["feedback", "deploy"], ([name, f"{one.count('deploy')} of {len(one)}"] for name, one in actions.items())
    )


def _priced_greedy(train: RowEstimates, test: RowEstimates) -> np.ndarray:
    """The same reward model and limit. It can't see the group, so it pays the price of the likely one."""
    step = -(-train.rewards.size // (3 * MOST_LP_VARIABLES))
    item_groups = ItemGroups.single(train.rewards.shape[1])
    solved = solve_programme(
        train.pessimistic(train.rewards)[::step], train.membership[::step], PARAMS.parity, item_groups
    )
    return favourites(test.pessimistic(test.rewards) - test.membership @ solved.prices)


def _as_peer_takes(log: KnownLog, estimates: RowEstimates, split: str) -> dict[str, Any]:
    part = log.dataset.part(split)
    return {
        "context": estimates.contexts[log.dataset.mask(split)].astype(float),
        "action": logged_actions(part),
        "reward": part.outcomes["reward"].to_numpy(),
        "pscore": part.outcomes["propensity"].to_numpy(),
    }


def _peers_policy(log: KnownLog, estimates: RowEstimates) -> np.ndarray:
    from obp.policy import IPWLearner

    learner = IPWLearner(n_actions=log.truth.shape[1], base_classifier=LogisticRegression(max_iter=1_000))
    learner.fit(**_as_peer_takes(log, estimates, "train"))
    return learner.predict(_as_peer_takes(log, estimates, "test")["context"])[..., 0]


def _peers_estimates(log: KnownLog, estimates: RowEstimates, chances: np.ndarray) -> Iterator[tuple[str, float]]:
    """It gets our reward model, so that only the estimators differ."""
    from obp import ope

    rows = _as_peer_takes(log, estimates, "test")
    del rows["context"]
    modelled = estimates.rewards[log.dataset.mask("test")][..., None]
    given = rows | {"action_dist": chances[..., None], "estimated_rewards_by_reg_model": modelled}
    estimators = {
        "OBP, doubly robust": ope.DoublyRobust(),
        "OBP, self-normalised": ope.SelfNormalizedInverseProbabilityWeighting(),
        "OBP, switch at 10": ope.SwitchDoublyRobust(tau=10),
        "OBP, shrinkage 100": ope.DoublyRobustWithShrinkage(lambda_=100),
    }
    for name, estimator in estimators.items():
        yield name, estimator.estimate_policy_value(**given, position=np.zeros(len(chances), dtype=int))


def _census_results(column: str, rate: float, seed: int) -> tuple[dict[str, tuple[float, float]], dict[str, float]]:
    """Each policy's true value over the logged one's and its gap, and each estimator's relative error for PPO's."""
    log = census_log(column, rate, seed)
    estimates, network = trained(log, seed)
    rows = np.flatnonzero(log.dataset.mask("test"))
    train, test = estimates.take(log.dataset.mask("train")), estimates.take(rows)
    policies = {
        "logged": log.logging[rows],
        "constant": constant(train, len(rows)),
        "PPO": network.chances(test.contexts),
        "greedy, same limit": _priced_greedy(train, test),
        "greedy, no limit": greedy(test),
    }
    by_estimator = {"Evenhand": Valuer(log.dataset.take(rows), test).value(policies["PPO"])["value"]}
    if HAS_PEER:
        policies["OBP, no limit"] = _peers_policy(log, estimates)
        by_estimator |= _peers_estimates(log, estimates, policies["PPO"])
    values = {name: log.value(chances, rows) for name, chances in policies.items()}
    return (
        {name: (values[name] / rate, max(parity_differences(one, test.slice))) for name, one in policies.items()},
        {name: abs(estimate / values["PPO"] - 1) for name, estimate in by_estimator.items()},
    )


def census() -> None:
    value_rows, error_rows = [], []
    for column, rate in product(("occupation", "education"), (1.0, 0.04)):
        policies, errors = zip(*(_census_results(column, rate, seed) for seed in SEEDS), strict=True)
        figures = [np.array([one[name] for one in policies]) for name in policies[0]]
        value_rows.append(
            [column, f"{rate:g}", *(f"{mean_and_error(one[:, 0])}; {one[:, 1].mean():.3f}" for one in figures)]
        )
        error_rows.append([column, f"{rate:g}", *(mean_and_error([one[name] for one in errors]) for name in errors[0])])
    print_table(["label", "reward's chance", *policies[0]], value_rows)
    print_table(["label", "reward's chance", *errors[0]], error_rows)


def _catalogue_row(has_traits: bool, list_size: int) -> list[str]:
    log = simulated_log("real gain", 60_000, 20_000, 0.05, 0, items=1_000)
    if not has_traits:
        log = replace(log, dataset=log.dataset.described({**log.dataset.about, "items": {}}))
    found: list[tuple[RowEstimates, Network]] = []
    took = seconds(lambda: found.append(trained(log, 0, list_size=list_size)))
    (estimates, network), rows = found[0], np.flatnonzero(log.dataset.mask("test"))
    chances = network.chances(estimates.contexts[rows])
    values = [log.value(one, rows) for one in (log.logging[rows], chances, favourites(log.truth[rows], list_size))]
    gaps = [
        max(parity_differences(one, estimates.slice[rows]))
        for one in (chances, greedy(estimates.take(rows), list_size))
    ]
    return ["yes" if has_traits else "no", str(list_size), *(f"{one:.3f}" for one in (*values, *gaps)), f"{took:.0f}"]


def catalogue() -> None:
    headings = ["item features", "list", "logged", "PPO", "best possible", "gap, PPO", "gap, greedy", "seconds"]
    print_table(headings, (_catalogue_row(*one) for one in ((False, 1), (True, 1), (True, 10))))


if __name__ == "__main__":
    run({"advice": advice, "at_zero": at_zero, "synthetic": synthetic, "census": census, "catalogue": catalogue})
