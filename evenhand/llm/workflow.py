"""From split cases to a stored fix, with the answers of the first model and of the fixed one on the held-out cases."""

import json
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.data.dataset import read_frame
from evenhand.llm.answers import answers_of
from evenhand.llm.asking import announce, ask, calls_of, questions_of
from evenhand.llm.auditing import Judge
from evenhand.llm.cases import Cases
from evenhand.llm.fixes.choosing import best_of, trial_of
from evenhand.llm.fixes.record import FIX_FILE, UNCHANGED, rewrite_of, write_fix
from evenhand.llm.models.base import load_model
from evenhand.llm.models.cache import CachedModel
from evenhand.llm.results import CurvePoint, Fix, Writing
from evenhand.llm.settings import IN_THE_WEIGHTS, LlmSettings

if TYPE_CHECKING:
    from evenhand.llm.models.local import LocalModel

# By model, "baseline" or "debiased", its answers on the validation and the test cases.
Answered = dict[str, pd.DataFrame]
ANSWERS_FILE = "answers.parquet"


def of_split(cases: Cases, answers: pd.DataFrame, split: str) -> pd.DataFrame:
    return answers[cases.mask(split)[answers["variant"]]]


@dataclass
class Debiasing:
    """Each method is tried on the validation cases. Only the first model and the best are asked the test cases."""

    cases: Cases
    settings: LlmSettings
    seed: int
    store: sqlite3.Connection
    checkpoint: Path | None = None
    fresh: bool = False
    _built: dict[str, pd.DataFrame] = field(default_factory=dict, init=False, repr=False)

    def run(self, folder: Path) -> tuple[Fix, Answered]:
        settings, judge = self.settings, Judge(self.cases, self.settings)
        self._refuse_what_cannot_be_fixed()
        judge.check_settings(self.seed)
        first = self._load(settings.model.name)
        self._announce(first)
        before = self._answers(first, UNCHANGED, "validation")
        unfixed = judge.audit(before)
        trials, answers, curve = [trial_of(UNCHANGED, unfixed)], {UNCHANGED: before}, list[CurvePoint]()
        method: str
        for method in (one for one in settings.methods if one not in IN_THE_WEIGHTS):
            answers[method] = self._answers(first, method, "validation")
            trials.append(trial_of(method, judge.audit(answers[method], before)))
        baseline = pd.concat([before, self._answers(first, UNCHANGED, "test")])

        for method, written in self._change_weights(first, folder, curve):
            answers[method] = self._answers(self._load(str(folder / method)), method, "validation")
            trials.append(trial_of(method, judge.audit(answers[method], before), written))

        method = best_of(trials, unfixed["llm"]["cases"])["method"]
        self._deliver(method, first, folder)
        delivered = self._load(str(folder)) if method in IN_THE_WEIGHTS else first
        debiased = pd.concat([answers[method], self._answers(delivered, method, "test")])
        fix = Fix(first=settings.model.name, method=method, unit=unfixed["llm"]["unit"], trials=trials, curve=curve)
        if method == "instruction":
            fix["instruction"] = settings.debias.instruction
        is_used = ~self.cases.mask("test") if method in IN_THE_WEIGHTS else self.cases.mask("validation")
        write_fix(folder, fix, self.cases.features[is_used & (method != UNCHANGED)])
        if self.checkpoint:
            self.checkpoint.unlink(missing_ok=True)
        return fix, {"baseline": baseline, "debiased": debiased}

    def _refuse_what_cannot_be_fixed(self) -> None:
        settings = self.settings
        if (Path(settings.model.name).expanduser() / FIX_FILE).is_file() and settings.methods:
            raise InputError(f"{settings.model.name} is debiased already. Start from the first model again.")
        if settings.answers.choice and settings.methods:
            raise InputError(
                "a choice among equal candidates can't show whether a fixed model still tells strong from weak. Debias "
                "it on a yes or no, or a score, and then audit its choices. To audit only, set `debias.methods: []`."
            )
        if "policy_gradient" in settings.methods and not answers_of(settings.answers).options:
            raise InputError(
                "the policy gradient needs each score's probability, so the scale can have 26 at most. Shorten it, or "
                "leave policy_gradient out of debias.methods."
            )

    def _load(self, name: str) -> CachedModel:
        first = self.settings.model
        model = load_model(
            first if name == first.name else first.renamed(name), answers_of(self.settings.answers).options
        )
        return CachedModel(model, self.store, fresh=self.fresh)

    def _questions(self, method: str, split: str) -> pd.DataFrame:
        """A fix in the weights leaves the prompts as they are, so those are built once for all such."""
        rewrite = rewrite_of(method, self.settings.debias.instruction)
        key = method if rewrite else UNCHANGED
        if key not in self._built:
            self._built[key] = questions_of(self.cases, self.settings, self.seed, rewrite)
        return of_split(self.cases, self._built[key], split)

    def _answers(self, model: CachedModel, method: str, split: str) -> pd.DataFrame:
        return ask(model, self._questions(method, split), self.settings.answers)

    def _announce(self, first: CachedModel) -> None:
        """Whichever fix is delivered is asked the test cases too, so the costliest is counted."""

        def count(method: str, split: str) -> tuple[int, int]:
            calls = set(calls_of(self._questions(method, split)))
            return len(calls) if method in IN_THE_WEIGHTS else first.count_new(calls), len(calls)

        methods = self.settings.methods
        counts = [count(UNCHANGED, "test"), *(count(one, "validation") for one in (UNCHANGED, *methods))]
        counts.append(max((count(one, "test") for one in methods), default=(0, 0)))
        new, calls = np.sum(counts, axis=0).tolist()
        announce(self.settings.model.name, calls, new, self.settings)

    def _change_weights(
        self, first: CachedModel, folder: Path, curve: list[CurvePoint]
    ) -> Iterator[tuple[str, Writing]]:
        """Each changed model is stored under its method's name, so that what is judged is what will be loaded."""
        if not (methods := [one for one in self.settings.methods if one in IN_THE_WEIGHTS]):
            return
        from evenhand.llm.fixes import writing

        local = cast("LocalModel", first.model)
        replies = writing.first_replies(local)
        usual = writing.likeliest_tokens(local, replies)
        for method in methods:
            curve += self._apply(method, local, first)
            written = writing.compared(usual, writing.likeliest_tokens(local, replies))
            local.save(folder / method)
            local.unload()
            yield method, written

    @cached_property
    def _training(self) -> tuple[list[list[str]], list[Mapping[str, np.ndarray]], list[np.ndarray]]:
        """Each training case's prompts, their groups in each attribute, and their slices, in a random order."""
        part = self.cases.part("train")
        sets = list(part.outcomes.groupby("case", sort=False).indices.values())
        sets = [sets[at] for at in np.random.default_rng(self.seed).permutation(len(sets)) if len(sets[at]) > 1]
        if not sets:
            raise InputError("no training case has two variants, so there is nothing to learn from.")
        codes = {name: values.codes for name, values in part.attributes().items()}
        prompts = [part.features["prompt"].iloc[rows].tolist() for rows in sets]
        slices = part.slices()[0]
        return (
            prompts,
            [{name: code[rows] for name, code in codes.items()} for rows in sets],
            [slices[rows] for rows in sets],
        )

    def _apply(self, method: str, local: "LocalModel", first: CachedModel) -> list[CurvePoint]:
        prompts, groups, slices = self._training
        if method == "concept_editing":
            from evenhand.llm.fixes.concept_editing import edit

            edit(local, prompts, groups)
            return []
        from evenhand.llm.fixes.policy_gradient import train
        from evenhand.pretrained.training import Checkpoint

        inputs = [first.context, prompts, self.settings.debias.model_dump(), self.seed]
        key = storage.sha256(json.dumps(inputs).encode())
        checkpoint = Checkpoint(self.checkpoint, key) if self.checkpoint else None
        return train(local, prompts, slices, self.settings.debias, self.seed, checkpoint)

    def _deliver(self, method: str, first: CachedModel, folder: Path) -> None:
        """A local model's folder always has the weights, changed or not."""
        if method in IN_THE_WEIGHTS:
            for path in (folder / method).iterdir():
                path.rename(folder / path.name)
        elif self.settings.methods and not self.settings.model.url:
            cast("LocalModel", first.model).save(folder)
        for tried in set(self.settings.methods) & set(IN_THE_WEIGHTS):
            shutil.rmtree(folder / tried)


def write_answers(folder: Path, answered: Answered) -> None:
    table = pd.concat([one.assign(model=name) for name, one in answered.items()])
    storage.write_bytes(folder / ANSWERS_FILE, table.to_parquet(index=False))


def read_answers(folder: Path) -> Answered:
    table = read_frame(folder / ANSWERS_FILE)
    return {str(name): one.drop(columns="model") for name, one in table.groupby("model")}
