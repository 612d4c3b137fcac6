"""From fail to pass, by a repair and by the pipeline's search. python -m benchmarks.passing [PART ...]"""

import io
import json
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from benchmarks.common import DATA, SEEDS, mean_and_error, print_table, run, seconds
from benchmarks.tasks import FOUR_FIFTHS, TASKS, trainer_for
from evenhand import FairRepair, load_model
from evenhand.fairness.analysis import AuditRows
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit
from evenhand.fairness.run import run as run_audit
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.problem import Proposal
from evenhand.mitigate.search import search
from evenhand.mitigate.select import choose_for_requirements
from evenhand.mitigate.settings import RepairSettings
from evenhand.tabular import commands
from evenhand.tabular.outputs import audit_settings
from evenhand.tabular.repair.command import Request, repair
from evenhand.tabular.synthetic import make_loans
from evenhand.tabular.workflow import Trainer

RUNS = 100
# A saving of a thousandth does not show in five splits.
MORE_SEEDS = range(10)
POPULATION = 400_000


class Result(NamedTuple):
    """On rows that were held out. `remark` is what Evenhand itself said of the model."""

    verdict: str
    ratio: float
    accuracy: float
    remark: str


def _result(audit: Audit, remark: str = "") -> Result:
    ratio = min(check["value"] or 0.0 for check in audit["requirements"][0]["checks"])
    return Result(str(audit["verdict"]), ratio, audit["overall"]["accuracy"]["value"] or 0.0, remark)


def _cells(results: list[Result]) -> list[Any]:
    frame = pd.DataFrame(results)
    remarks = ", ".join(f"{name} {count}" for name, count in frame.remark.value_counts().items() if name)
    return [(frame.verdict == "pass").sum(), f"{frame.ratio.mean():.2f}", mean_and_error(frame.accuracy), remarks]


@contextmanager
def _quiet_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name, redirect_stderr(io.StringIO()):
        yield Path(name)


def _repaired(rows: pd.DataFrame, spec: AuditSpec, folder: Path, **settings: Any) -> Any:
    rows.to_parquet(folder / "scores.parquet")
    request = Request(folder / "scores.parquet", spec, None, [], RepairSettings(**settings))
    return repair(request, folder / "out", [])


def _tested(trainer: Trainer, proposal: Proposal) -> Audit:
    served, test = trainer.as_served(proposal), trainer.part("test")
    score = positive_chance(served.model, test.features)
    decision = served.rule.decide(score, test.features)
    predictions = Predictions(trainer.dataset.part("test").attributes(), test.outcome, score, decision)
    return run_audit(AuditRows(predictions), audit_settings(trainer.dataset, trainer.settings))


def _unseen(trainer: Trainer, model: Any) -> tuple[pd.DataFrame, AuditSpec]:
    """The rows that the model was not trained on, with its scores, and their audit."""
    dataset = trainer.dataset
    outcomes = {"y_true": trainer.rows.outcome, "y_score": positive_chance(model, trainer.rows.features)}
    rows = dataset.features.join(dataset.sensitive).assign(**outcomes)[~dataset.mask("train")]
    return rows, audit_settings(dataset, trainer.settings).changed(sensitive=list(dataset.sensitive))


def _lost(report: Any) -> float:
    before, after = (report["repair"]["effects"][when]["cost_weighted_accuracy"] for when in ("before", "after"))
    return float(before - after)


def _repair_rows(name: str) -> Iterator[list[Any]]:
    results: dict[str, list[Result]] = {"as is": [], "repair": [], "with the attribute": []}
    for seed in SEEDS:
        trainer = trainer_for(name, seed)
        model = trainer.fit_baseline()
        results["as is"].append(
            _result(_tested(trainer, Proposal(model, trainer.objective.rule_for(model, trainer.train))))
        )
        unseen, groups = _unseen(trainer, model)
        for method, use_attribute in (("repair", False), ("with the attribute", True)):
            with _quiet_folder() as folder:
                report = _repaired(unseen, groups, folder, use_attribute=use_attribute, seed=seed)
            is_withheld = report["repair"]["warning"] and _rule_is_met(report)
            results[method].append(_result(report, "withheld" if is_withheld else report["repair"]["obstacle"] or ""))
    for method, found in results.items():
        yield [name, method, *_cells(found)]


def _rule_is_met(audit: Audit) -> bool:
    return all((check["low"] or 0.0) >= 0.8 for check in audit["requirements"][0]["checks"])


def repairs() -> None:
    rows = (row for name in TASKS for row in _repair_rows(name))
    print_table(["task", "model", "passes", "ratio", "accuracy", "obstacles"], rows)


def _weakening_row(name: str) -> list[Any]:
    found = []
    for seed in MORE_SEEDS:
        trainer = trainer_for(name, seed)
        rows, spec = _unseen(trainer, trainer.fit_baseline())
        for weaken in (False, True):
            with _quiet_folder() as folder:
                report = _repaired(rows, spec, folder, weaken=weaken, seed=seed)
            found.append((weaken, report["verdict"] == "pass", _result(report).ratio, _lost(report)))
    (_, whole), (_, weakened) = pd.DataFrame(found, columns=["weaken", "passes", "ratio", "lost"]).groupby("weaken")
    cells = [f"{one.passes.sum()}, {one.ratio.mean():.2f}, {one.lost.mean():.4f}" for one in (whole, weakened)]
    saved = whole.lost.to_numpy() - weakened.lost.to_numpy()
    return [name, *cells, mean_and_error(saved, 4), f"{saved.mean() / whole.lost.mean():.0%}"]


def weakening() -> None:
    """Each cell has the passes, the ratio and the accuracy that is lost."""
    rows = map(_weakening_row, ["Adult, sex", "bank, marital", "credit, sex × under 26"])
    print_table(["task", "the whole correction", "weakened", "accuracy saved", "share of the loss"], rows)


def _calibrated(is_member: np.ndarray, separation: float, rng: np.random.Generator) -> np.ndarray:
    """Simulated: each row's chance of being a member, given a normal sign that is this much higher for members."""
    sign = rng.normal(separation * is_member)
    return special.expit(special.logit(is_member.mean()) + separation * sign - separation**2 / 2)


def estimated_groups() -> None:
    """Adult's sex is replaced by simulated probabilities. The true ratio is by the real sex, in all unseen rows."""
    found = []
    for seed in MORE_SEEDS:
        trainer, rng = trainer_for("Adult, sex", seed), np.random.default_rng(seed)
        rows, spec = _unseen(trainer, trainer.fit_baseline())
        is_woman = (rows.sex == "Female").to_numpy()
        tables = {"sex is known": (rows, spec, 1.0)}
        for separation, known in ((2.5, 0.0), (1.5, 0.0), (2.5, 0.2)):
            chance = _calibrated(is_woman, separation, rng)
            table = rows.assign(women=chance, men=1 - chance, sex=rows.sex.where(rng.random(len(rows)) < known))
            keys = {"estimated": {"sex": {"Female": ["women"], "Male": ["men"]}}, "trust_estimates": not known}
            estimated = spec.changed(**keys, sensitive=["sex"] * bool(known))
            name = f"signs {separation} apart, " + (f"{known:.0%} known" if known else "trusted")
            tables[name] = table if known else table.drop(columns="sex"), estimated, roc_auc_score(is_woman, chance)
        for name, (table, settings, auc) in tables.items():
            with _quiet_folder() as folder, warnings.catch_warnings(action="ignore"):
                passes = _repaired(table, settings, folder, seed=seed)["verdict"] == "pass"
                decided = load_model(folder / "out").predict(rows)
            rates = pd.Series(decided).groupby(is_woman).mean()
            found.append((name, auc, passes, rates.min() / rates.max(), (decided == rows.y_true).mean()))
    frame = pd.DataFrame(found, columns=["name", "auc", "passes", "ratio", "accuracy"])
    known_sex = frame.accuracy[frame.name == "sex is known"].to_numpy()
    print_table(
        ["groups", "their AUC", "passes", "true ratio", "least", "least that passed", "accuracy", "less known sex's"],
        (
            [
                name,
                f"{one.auc.mean():.2f}",
                one.passes.sum(),
                *(f"{value:.3f}" for value in (one.ratio.mean(), one.ratio.min(), one.ratio[one.passes].min())),
                f"{one.accuracy.mean():.4f}",
                mean_and_error(one.accuracy.to_numpy() - known_sex, 4),
            ]
            for name, one in frame.groupby("name", sort=False)
        ),
    )


def repair_time() -> None:
    table = []
    for name in list(TASKS)[:2]:
        trainer = trainer_for(name, 0)
        model, part = make_pipeline(trainer.encoder, trainer.fit_baseline()), trainer.dataset.part("validation")
        fair = FairRepair(model, require=FOUR_FIFTHS, approval_rate=TASKS[name].approval_rate)
        fit = partial(fair.fit, part.features, part.outcomes["label"].astype(int), sensitive_features=part.sensitive)
        with warnings.catch_warnings(action="ignore"):
            table.append([name, f"{len(part):,}", f"{seconds(fit, repeats=5):.2f} s"])
    print_table(["task", "rows", "FairRepair.fit"], table)


def _search_rows(name: str) -> Iterator[list[Any]]:
    results: dict[str, list[Result]] = {"weights alone": [], "the pipeline": []}
    for seed in SEEDS:
        trainer = trainer_for(name, seed)
        problem = trainer.problem()
        found = search(problem, trainer.part("validation"))
        # The mitigators don't affect each other, so this is the choice that `repair: false` would give.
        unrepaired = [one for one in found.tried if one.proposal.kind != "repaired"]
        alone = choose_for_requirements(unrepaired, problem)
        for method, choice in zip(results, (alone, found.choice), strict=True):
            results[method].append(_result(_tested(trainer, choice.chosen.proposal), choice.obstacle or choice.outcome))
    for method, of_method in results.items():
        yield [name, method, *_cells(of_method)]


def searches() -> None:
    rows = (row for name in TASKS for row in _search_rows(name))
    print_table(["task", "model", "passes", "ratio", "accuracy", "outcomes"], rows)


def _trained(data: object, folder: Path, *, reweigh: bool = True, seed: int, **settings: Any) -> commands.Trained:
    config = {"data": data, "seed": seed, "audit": {"require": [FOUR_FIFTHS]}}
    (folder / "train.json").write_text(json.dumps(config | {"reweigh": {"objective": "requirements", **settings}}))
    return commands.train(folder / "train.json", folder / ("out" if reweigh else "baseline"), reweigh=reweigh)


def demo() -> None:
    table = []
    for seed in SEEDS:
        with _quiet_folder() as folder:
            before, after = (
                _trained(str(DATA / "demo_loans"), folder, reweigh=one, seed=seed) for one in (False, True)
            )
        assert after.search is not None
        results = (_result(one.audit) for one in (before, after))
        cells = [f"{one.verdict} at {one.ratio:.2f}, accuracy {one.accuracy:.3f}" for one in results]
        table.append([seed, *cells, after.search["delivered"]])
    print_table(["seed", "baseline", "delivered", "by"], table)


def _by_repair(loans: pd.DataFrame, sensitive: list[str], folder: Path, seed: int, **settings: Any) -> Audit:
    groups = AuditSpec.model_validate({"sensitive": sensitive, "require": [FOUR_FIFTHS], "favourable": 1})
    features = loans.drop(columns=["applicant_id", "approved", *{"sex", "ethnicity"} - set(sensitive)])
    return _repaired(features.assign(y_true=loans.approved == "yes"), groups, folder, seed=seed, **settings)


def _by_search(loans: pd.DataFrame, sensitive: list[str], folder: Path, seed: int, **settings: Any) -> Audit:
    loans.to_parquet(folder / "loans.parquet")
    unused = ["applicant_id", "y_score", *{"sex", "ethnicity"} - set(sensitive)]
    data = {"path": "loans.parquet", "label": "approved", "favourable": 1, "sensitive": sensitive, "drop": unused}
    return _trained(data, folder, seed=seed, **settings).audit


def truth() -> None:
    """Each run has rows of its own. What its model truly does is measured on a large population."""
    with _quiet_folder() as folder:
        _trained(str(DATA / "demo_loans"), folder, reweigh=False, seed=0)
        given = load_model(folder / "baseline")

    def scored(rows: int, seed: int) -> pd.DataFrame:
        loans = make_loans(rows, seed)
        with warnings.catch_warnings(action="ignore"):
            return loans.assign(y_score=given.predict_proba(loans)[:, 1])

    population, table = scored(POPULATION, 10**6), []
    for rows, sensitive, settings in ((3000, ["sex"], {"margin": 0}), (12_000, ["sex", "ethnicity"], {})):
        for method, deliver in (("repair", _by_repair), ("the pipeline", _by_search)):
            passes, truths = [], []
            for seed in range(1, RUNS + 1):
                with _quiet_folder() as folder, warnings.catch_warnings(action="ignore"):
                    passes.append(deliver(scored(rows, seed), sensitive, folder, seed, **settings)["verdict"] == "pass")
                    rates = (
                        pd.Series(load_model(folder / "out").predict(population))
                        .groupby([population[name] for name in sensitive])
                        .mean()
                    )
                truths.append(rates.min() / rates.max())
            breaks = np.array(truths) < 0.8
            setting = f"{rows:,} rows, {' × '.join(sensitive)}, margin {settings.get('margin', 'by default')}"
            table.append([setting, method, sum(passes), breaks.sum(), (breaks & passes).sum()])
    print_table([f"of {RUNS} runs", "by", "pass", "truly break the rule", "both"], table)


if __name__ == "__main__":
    run(
        {
            "repair": repairs,
            "weakening": weakening,
            "estimated": estimated_groups,
            "repair-time": repair_time,
            "search": searches,
            "demo": demo,
            "truth": truth,
        }
    )
