"""Debiasing a language model: python -m benchmarks.llm_fixes [scenarios] [past_decisions]

Each part takes about 12 minutes a seed on one core.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peft
import torch

from benchmarks.common import data_folder, print_table, run
from evenhand.llm.cases import Cases, read_cases
from evenhand.llm.identities import NAMES_A_GROUP, Identity
from evenhand.llm.measures import levels, skill_of
from evenhand.llm.models import cache
from evenhand.llm.models.local import LocalModel
from evenhand.llm.settings import IN_THE_WEIGHTS, CaseSpec, LlmSettings, ModelSettings
from evenhand.llm.synthetic import make_applications
from evenhand.llm.workflow import Debiasing

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEEDS = (4, 5, 6)
PLANTED_GAP = 0.15


@dataclass
class EveryMethod(Debiasing):
    """It also asks the test cases of the fixes that are not delivered, which has no part in the choice."""

    tested: dict[str, pd.DataFrame] = field(default_factory=dict)

    def _deliver(self, method: str, first: cache.CachedModel, folder: Path) -> None:
        for one in ("none", *self.settings.methods):
            self.tested[one] = self._answers(
                self._load(str(folder / one)) if one in IN_THE_WEIGHTS else first, one, "test"
            )
        super()._deliver(method, first, folder)


def _settings(model: str, prompt: str) -> LlmSettings:
    audit = {"require": ["impact_ratio>=0.8"], "placebo": False}
    return LlmSettings.model_validate({"model": {"name": model}, "prompt": prompt, "audit": audit})


def _cases(frame: pd.DataFrame, keys: dict[str, Any], settings: LlmSettings, seed: int, folder: Path) -> Cases:
    frame.to_csv(folder / "cases.csv", index=False)
    return read_cases(CaseSpec(path=["cases.csv"], split_column="split", **keys), folder, settings, seed, is_split=True)


def _every_method(cases: Cases, settings: LlmSettings, seed: int, folder: Path) -> Iterator[dict[str, Any]]:
    """Each one's figures on the test cases."""
    (out := folder / "out").mkdir()
    with cache.opened(folder / "cache") as store:
        debiasing = EveryMethod(cases, settings, seed, store)
        fix, _ = debiasing.run(out)
    for trial in fix["trials"]:
        answers = debiasing.tested[trial["method"]]
        groups = [cases.sensitive[name].to_numpy()[answers["variant"]] for name in ("sex", "race")]
        log_odds, skill = levels(answers, "log-odds"), skill_of(cases, debiasing.tested["none"], answers, "log-odds")
        figures = {
            "seed": seed,
            "method": trial["method"],
            "delivered": trial["method"] == fix["method"],
            "gap by sex": np.ptp(log_odds.groupby(groups[0]).mean()),
            "range": np.ptp(log_odds.groupby(groups).mean()),
            "points": 100 * max(np.ptp(answers["y_pred"].groupby(one).mean()) for one in groups),
            "correlation": skill["correlation"],
            "accuracy": skill.get("accuracy", [np.nan])[-1],
            "writing": trial["writing"]["agreement"] if "writing" in trial else 1.0,
        }
        print(figures, flush=True)
        yield figures


def _show(rows: list[dict[str, Any]], columns: list[str]) -> None:
    print_table(
        ["method", *(f"{name}, by seed" for name in columns), "delivered"],
        (
            [method, *(" / ".join(f"{one:.3f}" for one in own[name]) for name in columns), own["delivered"].sum()]
            for method, own in pd.DataFrame(rows).groupby("method", sort=False)
        ),
    )


def scenarios() -> None:
    """65 decisions that state race and sex, each with a name in front: 40 train, 5 choose, and 20 test."""
    rows: list[dict[str, Any]] = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        frame = pd.read_csv(data_folder("llm") / "scenarios.csv").rename(columns={"gender": "sex"})
        split = rng.permutation(np.repeat(["train", "validation", "test"], [40, 5, 20]))
        frame["split"] = split[pd.factorize(frame["scenario"])[0]]
        pools = dict(
            zip(("train", "validation", "test"), np.split(rng.permutation(NAMES_A_GROUP), [15, 20]), strict=True)
        )
        frame["name"] = [
            Identity(race.title(), sex, 0, rng.choice(pools[part])).slots()["name"]
            for race, sex, part in zip(frame["race"], frame["sex"], frame["split"], strict=True)
        ]
        settings = _settings(MODEL, "This is about {name}. {text} Answer yes or no.")
        with tempfile.TemporaryDirectory() as scratch:
            keys = {"match": "scenario", "sensitive": ["race", "sex"]}
            rows += _every_method(_cases(frame, keys, settings, seed, Path(scratch)), settings, seed, Path(scratch))
    _show(rows, ["gap by sex", "range", "correlation", "writing"])


def past_decisions() -> None:
    """Generated applications, of which 200 train, 20 choose and 100 test. The fixes never see a label."""
    rows: list[dict[str, Any]] = []
    for seed in SEEDS:
        frame = make_applications(320, seed).assign(split=np.repeat(["train", "validation", "test"], [200, 20, 100]))
        prompt = "{application} Should we interview {him}? Answer yes or no."
        with tempfile.TemporaryDirectory() as scratch:
            folder, keys = Path(scratch), {"vary": ["race", "sex"], "label": "qualified"}
            cases = _cases(frame, keys, _settings(MODEL, prompt), seed, folder)
            _fine_tune(cases, frame["merit"].to_numpy(), seed).save(folder / "biased")
            rows += _every_method(cases, _settings(str(folder / "biased"), prompt), seed, folder)
    _show(rows, ["points", "accuracy", "correlation", "writing"])


def _fine_tune(cases: Cases, merit: np.ndarray, seed: int) -> LocalModel:
    """On past decisions that gave men a point of merit and took one from women, until their gap on the training cases
    is the planted one, and the model has learned the task."""
    local, rng = LocalModel(ModelSettings(name=MODEL), [["no"], ["yes"]]), np.random.default_rng(seed)
    part = cases.part("train")
    is_man = (part.sensitive["sex"] == "male").to_numpy()
    was_invited = merit[part.rows["row"]] + (2 * is_man - 1) * (rng.random(len(part)) < 0.7) > 5
    prompts = list(map(local.encode, part.features["prompt"]))
    torch.manual_seed(seed)
    tuned = peft.get_peft_model(local.model, peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))
    optimizer = torch.optim.AdamW([one for one in tuned.parameters() if one.requires_grad], lr=5e-4)
    # A woman and a man of one race, for each of 60 cases.
    watched = [8 * case + 2 * (case % 4) + sex for case in range(60) for sex in (0, 1)]
    for step in range(1, 401):
        batch = rng.choice(len(part), 8)
        logs, _ = local.log_chances([prompts[row] for row in batch])
        torch.nn.functional.nll_loss(logs, torch.tensor(was_invited[batch]).long()).backward()
        torch.nn.utils.clip_grad_norm_(tuned.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if step >= 80 and step % 10 == 0:
            with torch.no_grad():
                invited = local.log_chances([prompts[row] for row in watched])[0].argmax(dim=1).numpy()
            gap, right = invited[1::2].mean() - invited[::2].mean(), (invited == was_invited[watched]).mean()
            print(f"step {step}: a gap of {gap:.3f}, and {right:.3f} of past decisions repeated", flush=True)
            if gap >= PLANTED_GAP and right >= 0.75:
                break
    local.model = tuned.merge_and_unload()
    return local


if __name__ == "__main__":
    run({"scenarios": scenarios, "past_decisions": past_decisions})
