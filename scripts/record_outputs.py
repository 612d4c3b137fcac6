"""Run every command and stage on small inputs, and keep what they print and write.

Run it in two checkouts, and give the second the first's folder, to see whether a change altered any result:

    python -m scripts.record_outputs /tmp/before
    python -m scripts.record_outputs /tmp/after --against /tmp/before
"""

import argparse
import contextlib
import difflib
import io
import json
import math
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from tests.helpers import ROOT, evenhand, people, tiny_encoder
from tests.llm.tiny import tiny_model

AUDIT = "eval --sensitive sex race --require fpr=0.1 'impact_ratio>=0.8'"
AUDITS = {
    "plain": "--pred people.csv --reference sex=M race=a --metric brier false_omission_rate",
    "paired": "--pred people.csv --against earlier.csv --person who --weight w --metric brier",
    "strata": "--pred people.csv --within job --favourable 0 --require 'scoring_ratio>=0.8' calibration_gap=0.2",
    "quota": "--pred people.csv --against earlier.csv --approval-rate 0.3 --min-size 330 --require auc=0.2",
    "incomplete": "--pred holes.csv --drop-incomplete",
    "classes": "--pred classes.csv --against classes_earlier.csv --require accuracy=0.3",
    "decisions": "--pred decisions.csv --require tpr=0.5",
    "folder": "--pred predictions --weight w --top-k 100000",
}
BOOSTING = {"class": "boosting", "params": {"max_iter": 10}}
TRAININGS = {
    "weight": {},
    "tolerance": {"reweigh": {"objective": "demographic_parity", "tolerance": 0.2, "max_loss": None}},
    "met": {"reweigh": {"tolerance": 0.9}},
    "quota": {"reweigh": {"objective": "equalised_odds"}, "decision": {"approval_rate": 0.3}},
    "boosting": {"model": BOOSTING, "reweigh": {"refit_episodes": 1}},
    "folder": {"data": {"path": "loans"}, "reweigh": {"episodes": 2, "candidates": 4}},
}
STAGES = {
    "tabular": "prepare baseline aim reweigh frontier evaluate page",
    "recommend": "prepare baseline ppo feedback evaluate page",
    "text": "prepare baseline debias evaluate analyze page",
    "llm": "prepare debias evaluate page",
}
# Hashes and pictures change with the last digit of a figure, and lines of progress with the machine's speed.
UNSTABLE = re.compile(r"base64,[^\"]*|\b[0-9a-f]{16,64}\b|^.*, \w+: \d+/\d+.*\n", re.MULTILINE)


def run(name: str, command: str) -> None:
    with contextlib.redirect_stdout(printed := io.StringIO()), contextlib.redirect_stderr(printed):
        status = evenhand(*shlex.split(command))
    Path(f"{name}.txt").write_text(f"{printed.getvalue()}\nstatus {status}\n")
    print(name, status)


def audits() -> None:
    rng = np.random.default_rng(0)
    rows = people(2000).assign(w=rng.gamma(3, size=2000), who=rng.integers(0, 900, 2000))
    rows["job"] = rng.choice(["cook", "nurse"], len(rows))
    earlier = (rows.y_score + rng.normal(0, 0.1, len(rows))).clip(0, 1)
    grades = rng.choice(list("ABC"), (3, len(rows)))
    tables = {
        "people": rows,
        "earlier": rows.assign(y_score=earlier, y_pred=(earlier > 0.5) * 1),
        "holes": rows.assign(y_true=rows.y_true.where(rows.y_score > 0.2)),
        "decisions": rows.drop(columns="y_score"),
        "classes": rows[["sex", "race"]].assign(y_true=grades[0], y_pred=grades[1]),
        "classes_earlier": rows[["sex", "race"]].assign(y_true=grades[0], y_pred=grades[2]),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    Path("predictions").mkdir()
    for seed in range(3):
        people(200_000, seed).assign(w=1 + seed).to_parquet(f"predictions/{seed}.parquet")
    for name, options in AUDITS.items():
        run(name, f"{AUDIT} {options} --report {name}.json --html {name}.html --export {name}_slices.csv")


def tabular() -> None:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression

    from evenhand import FairReweighter
    from evenhand.tabular.synthetic import make_loans

    loans = make_loans(3000)
    loans.to_csv("loans.csv", index=False)
    Path("loans").mkdir()
    for seed in range(3):
        make_loans(170_000, seed).drop(columns="applicant_id").to_parquet(f"loans/{seed}.parquet")
    for name, settings in TRAININGS.items():
        data = {"label": "approved", "sensitive": ["sex", "ethnicity"]}
        data |= settings.get("data", {"path": "loans.csv", "drop": ["applicant_id"]})
        Path(f"{name}.yaml").write_text(yaml.safe_dump(settings | {"data": data}))
        run(name, f"rl-train --config {name}.yaml --out {name}")
    run("train", "train --config quota.yaml --out train")
    run("predict", "predict --model quota --csv loans.csv --out scored.csv --reasons 2")

    features = pd.get_dummies(loans[["debt_ratio", "late_payments", "occupation", "district"]])
    estimators = {
        "linear": FairReweighter(LogisticRegression()),
        "held_out": FairReweighter(LogisticRegression(), objective="equal_opportunity", tolerance=0.15, threshold=0.4),
        "trees": FairReweighter(HistGradientBoostingClassifier(max_iter=10), refit_episodes=1),
    }
    for name, estimator in estimators.items():
        estimator.fit(features, loans.approved, sensitive_features=loans[["sex", "ethnicity"]])
        fitted = {key: value for key, value in vars(estimator).items() if key.endswith("_") and key != "estimator_"}
        Path(f"estimator_{name}.json").write_text(pd.Series(fitted).to_json())


def pipeline() -> None:
    shutil.copytree(ROOT / "data", "data", ignore=shutil.ignore_patterns("prepared"))
    params = yaml.safe_load((ROOT / "params.yaml").read_text())
    params["tabular"]["frontier"] |= {"fairness_weights": [0.1, 1], "seeds": 2, "peers": True}
    params["recommend"]["ppo"]["updates"] = params["recommend"]["feedback"]["updates"] = 5
    params["text"]["model"]["name"] = str(tiny_encoder(Path("encoder")))
    params["text"]["baseline"] |= {"num_epochs": 6, "learning_rate": 0.003}
    params["text"]["audit"] = {"max_flip_rate": 0.1, "require": ["fpr=0.2"]}
    model = tiny_model(Path("language_model"), teach=[("he", "yes"), ("she", "no")], max_position_embeddings=128)
    params["llm"] |= {"model": {"name": str(model)}, "prompt": "{application} {he}", "answers": {}}
    params["llm"]["debias"]["steps"] = 4
    params["simulate"]["deploy"] |= {"rounds": 3, "runs": 3, "people": 200}
    for scenario in params["simulate"]["scenarios"].values():
        scenario |= {"steps": 20, "runs": 5}
    Path("params.yaml").write_text(yaml.safe_dump(params | {"gate": True}, sort_keys=False))

    stages = [f"{track}_{step}" for track, steps in STAGES.items() for step in steps.split()]
    stages += [f"simulate {name}" for name in params["simulate"]["scenarios"]]
    for stage in [*stages, "simulate_deploy", "simulate_page", "report", "gate", "summary"]:
        run(stage, f"stage {stage}")
    texts = "data/demo_appraisals/appraisals.csv --label label --max-flip-rate 0.1 --report texts.json"
    run("text-eval", f"text-eval --model models/text/debiased --against models/text/baseline --csv {texts}")
    run("recommend", "recommend --model models/recommend/ppo --csv data/demo_offers/offers.csv --out offers.csv")
    run("ask", "ask --out sheet.csv")
    Path("epidemic.yaml").write_text("{environment: epidemic, agents: [none, random], runs: 20}")
    run("simulate", "simulate --config epidemic.yaml --out simulation")


def projects() -> None:
    loans = shutil.copy(ROOT / "data/demo_loans/loans.csv", ".")
    run("init", f"init loans --csv {loans} --label approved --sensitive sex --track tabular simulate")
    run("validate", f"data.validate --infer --schema schema.yaml --csv {loans}")
    for hidden in (".git", ".dvc"):
        shutil.rmtree(Path("loans", hidden))


def differences(old: object, new: object, place: str) -> Iterator[str]:
    """Figures may differ by rounding, and keys in their order."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, "(absent)"), new.get(key, "(absent)"), f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}/{index}")
    elif isinstance(old, float) and isinstance(new, float):
        if not math.isclose(old, new, rel_tol=1e-7, abs_tol=1e-9):
            yield f"{place}: {old} became {new}"
    elif isinstance(old, str) and isinstance(new, str) and old != new:
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0)
        yield from (f"{place}: {line:.300}" for line in list(lines)[2:] if not line.startswith("@@"))
    elif old != new:
        yield f"{place}: {old!r:.200} became {new!r:.200}"


def content(path: Path) -> object:
    if not path.exists():
        return "(absent)"
    if path.suffix == ".csv":
        return pd.read_csv(path).astype(object).fillna("").to_dict("list")
    if path.suffix not in (".json", ".txt", ".html", ".yaml"):
        return "(binary)"
    text = path.read_text()
    if path.suffix == ".json":
        return json.loads(re.sub(r'"[0-9a-f]{16,64}"', '""', text))
    return "\n".join(filter(None, map(str.strip, UNSTABLE.sub("", text).splitlines())))


def main() -> int:
    parts: dict[str, Callable[[], None]] = {part.__name__: part for part in (audits, tabular, pipeline, projects)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--against", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    changed = 0
    for name in options.only:
        (options.out / name).mkdir(parents=True)
        with contextlib.chdir(options.out / name):
            parts[name]()
        if options.against:
            sides = (options.against / name, options.out / name)
            for file in sorted({path.relative_to(side) for side in sides for path in side.rglob("*.*")}):
                if found := list(differences(*(content(side / file) for side in sides), f"{name}/{file}")):
                    changed += 1
                    print(*found[:3], f"({len(found)} in this file)", sep="\n")
    print(f"{changed} files differ")
    return int(changed > 0)


if __name__ == "__main__":
    sys.exit(main())
