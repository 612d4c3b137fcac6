"""From a ranking track's trained models to its results, and to the model that it delivers.

The validation lists choose between the agent's weights and the offsets. The strength of the offsets is then chosen by
whichever lists give the verdict, in a fixed sequence, so that the test lists are asked one question only.
"""

import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from evenhand.core import storage
from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE, PREDICTIONS_FILE, save_model
from evenhand.core.results import DIGITS, HeldOutRows, RuleFigures, TrackResults, provenance, seeded_parameters
from evenhand.core.tracks import RANKING
from evenhand.data.copies import ROW_COLUMN
from evenhand.data.io.export import write_csv
from evenhand.fairness.results import Summary
from evenhand.fairness.rules import rule_figures, rule_keys
from evenhand.fairness.sources.files import record_divisions
from evenhand.fairness.verdict import withhold
from evenhand.messages import lists as said
from evenhand.messages.doubts import may_be_memorised
from evenhand.messages.models import model_given
from evenhand.messages.notice import Notice, as_stored
from evenhand.mitigate.ranking.learning import first_answers
from evenhand.mitigate.results import Fate
from evenhand.mitigate.select import SAME_COST
from evenhand.tabular.manifest import Origin, load_manifest
from evenhand.tabular.outputs import read_scores
from evenhand.tabular.ranking.command import held_out_lists
from evenhand.tabular.ranking.dataset import SCORE_COLUMN, ListsData, is_scored_elsewhere, request_of, spec_of
from evenhand.tabular.ranking.reading import read_lists
from evenhand.tabular.ranking.repairing import Learned, Repaired, repair_lists
from evenhand.tabular.ranking.results import AGENT_FORMAT, Agent, Compared, Fix, RankingDetails
from evenhand.tabular.ranking.serving import SCORER_FOLDER
from evenhand.tabular.ranking.settings import RankingParams
from evenhand.tabular.ranking.training import AGENT_FILE
from evenhand.tabular.repair.judging import Judging


class Evaluator:
    """`trained` is the folder that `train` wrote. Each fix is judged at most once on each split."""

    def __init__(self, dataset: ListsData, params: RankingParams, seed: int, trained: Path) -> None:
        self._dataset, self._params, self._seed, self._trained = dataset, params, seed, trained
        self._spec, self._table = spec_of(dataset), dataset.table()
        self._scores = None if is_scored_elsewhere(self._spec, params) else read_scores(trained)
        searched = trained / AGENT_FILE
        self._agent = storage.read_versioned(searched, AGENT_FORMAT, Agent) if searched.exists() else None
        self._judged: dict[tuple[Fix, HeldOutRows, float], Repaired] = {}

    def _rows(self, split: HeldOutRows) -> np.ndarray:
        """Those that teach, and those that judge. Until they judge, the test rows play no part."""
        return np.flatnonzero(~self._dataset.mask("test") | (split == "test"))

    def _learned(self, fix: Fix, split: HeldOutRows, params: RankingParams) -> Learned:
        rows = self._rows(split)
        table = replace(self._table, notes=[]).take(rows)
        request = request_of(replace(self._table, notes=[]), self._spec, params, self._seed)
        if self._scores is not None:
            table.cells[SCORE_COLUMN] = self._scores[_scorer_of(fix)].to_numpy()[rows]
        read = read_lists(table, request, corrects=fix == "offsets")
        return Learned(read, Judging.on(read.scored, read.request, self._dataset.mask(split)[rows]))

    def judged(self, fix: Fix, split: HeldOutRows, params: RankingParams | None = None) -> Repaired:
        params = params or self._params
        if (key := (fix, split, params.audit.confidence)) not in self._judged:
            learned, original = self._learned(fix, split, params), None
            if fix == "reweighted":
                assert self._scores is not None
                score = self._scores["baseline"].to_numpy()[self._dataset.mask(split)]
                original = replace(learned.lists.take(np.flatnonzero(learned.judging.is_held_out)), score=score)
            self._judged[key] = repair_lists(learned, original)
        return self._judged[key]

    @cached_property
    def _fixes(self) -> dict[Fix, Repaired]:
        """On the validation lists."""
        fixes: list[Fix] = ["baseline"]
        fixes += ["reweighted"] if self._agent else []
        fixes += ["offsets"] if self._params.reweigh.repair else []
        return {fix: self.judged(fix, "validation") for fix in fixes}

    @cached_property
    def delivered(self) -> Fix:
        """The weights go by no group when they rank, so offsets that guess or use one must be clearly better."""
        fixes = self._fixes
        weights, offsets = fixes.get("reweighted"), fixes.get("offsets")
        if weights is None or self._agent is None or weights.report["repair"]["warning"]:
            return "baseline" if offsets is None else "offsets"
        if offsets is None:
            return "reweighted"
        if not (self._agent["should_pass"] and weights.report["verdict"] == "pass"):
            return "offsets"
        lead = (_quality(offsets, "ndcg") or 0) - (_quality(weights, "ndcg") or 0)
        is_better = lead > SAME_COST * bool(offsets.report["repair"]["caveat"])
        return "offsets" if is_better and offsets.report["verdict"] == "pass" else "reweighted"

    def results(self, params: RankingParams, split: HeldOutRows) -> TrackResults[RankingDetails]:
        """With the verdict from the lists of `split`. Only the confidence may differ in these `params`."""
        repaired = self.judged(self.delivered, split, params)
        on_validation = self._fixes | {"delivered": self._fixes[self.delivered]}
        before = first_answers(repaired.original.before, repaired.learned.judging.spec)
        report, notes = repaired.report, self._on_the_model()
        if self._origin and self._origin.is_in_doubt:
            report = withhold(report, may_be_memorised(self._origin.kind))
        about = self._dataset.about.copy()
        about |= {"notes": [*about["notes"], *notes], "notices": [*about["notices"], *as_stored(notes)]}
        rules: dict[str, dict[str, RuleFigures]] = {
            "validation": {fix: rule_figures(one.report["requirements"]) for fix, one in on_validation.items()},
            "test": {
                "baseline": rule_figures([one.result for one in before]),
                "delivered": rule_figures(report["requirements"]),
            },
        }
        details = RankingDetails(
            dataset=about,
            provenance=provenance(about["files"], seeded_parameters(params, self._seed), "scikit-learn"),
            rules=rules,
            audit=report,
            delivered=self.delivered,
            compared=[self._compared(fix, one) for fix, one in self._fixes.items()],
            agent=self._agent,
        )
        test = {"baseline": _figures(repaired, "before"), "delivered": _figures(repaired)}
        return TrackResults(RANKING.name, {fix: _figures(one) for fix, one in on_validation.items()}, test, details)

    @cached_property
    def _origin(self) -> Origin | None:
        return None if self._scores is None else load_manifest(self._trained / "baseline").origin

    def _on_the_model(self) -> list[Notice]:
        if self._scores is None:
            return [said.order_given(str(self._spec.rank or self._params.model.score), self._params.model.unseen)]
        return [model_given(**self._origin.model_dump())] if self._origin else []

    def _compared(self, fix: Fix, one: Repaired) -> Compared:
        record, requirements = one.report["repair"], one.report["requirements"]
        fate: Fate = "misses"
        if fix == self.delivered:
            fate = "chosen"
        elif record["warning"]:
            harm = getattr(record["harm"], "kind", None)
            fate = cast(Fate, harm) if record["obstacle"] == "harm" and harm in get_args(Fate) else "collapsed"
        elif one.report["verdict"] == "pass":
            is_better = (_quality(one, "ndcg") or 0) > (_quality(self._fixes[self.delivered], "ndcg") or 0)
            fate = "performs_worse" if not is_better else "proxy" if fix == "offsets" else "little_room"
        values, rules = rule_figures(requirements), [one["rule"] for one in requirements]
        found = {
            rule: cast("float | None", values[keys.value]) for rule, keys in zip(rules, rule_keys(rules), strict=True)
        }
        return Compared(fix=fix, ndcg=_quality(one, "ndcg"), recall=_quality(one, "recall"), rules=found, fate=fate)

    def store(self, folder: Path, split: HeldOutRows) -> None:
        """The model as it was last judged on the lists of `split`, with those lists in preds.csv."""
        repaired = next(one for key, one in reversed(self._judged.items()) if key[:2] == (self.delivered, split))
        manifest: dict[str, Any] = repaired.manifest()
        if self._scores is not None:
            manifest["lists"]["has_scorer"] = True
            for key in ("inputs", "ranges"):
                manifest[key].pop(SCORE_COLUMN, None)
            scorer = self._trained / _scorer_of(self.delivered)
            (folder / SCORER_FOLDER).mkdir(parents=True)
            for name in (MANIFEST_FILE, MODEL_FILE):
                shutil.copyfile(scorer / name, folder / SCORER_FOLDER / name)
        save_model(folder, repaired.pipeline, manifest)
        record_divisions(folder, repaired.learned.judging.spec, self._table)
        lists = held_out_lists(repaired)
        place_in_the_file = self._dataset.rows["row"].to_numpy()[self._rows(split)]
        write_csv(folder / PREDICTIONS_FILE, lists.assign(**{ROW_COLUMN: place_in_the_file[lists[ROW_COLUMN]]}))


def _scorer_of(fix: Fix) -> str:
    return "reweighted" if fix == "reweighted" else "baseline"


def _quality(repaired: Repaired, name: str, when: str = "after") -> float | None:
    found: Any = repaired.report["repair"]["lists"].get(name)
    return found and found[when]["value"]


def _figures(repaired: Repaired, when: str = "after") -> dict[str, float | None]:
    summary: Summary = repaired.report if when == "after" else repaired.report["against"]
    ranges = [gap["range"]["value"] for gap in summary["gaps"] if gap["metric"] == "exposure"]
    widest = max((round(one, DIGITS) for one in ranges if one is not None), default=None)
    return {**{name: _quality(repaired, name, when) for name in ("ndcg", "recall")}, "exposure_range": widest}
