"""A repair of ranked lists from end to end: learn a path of offsets, choose on the held-out lists, and report."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from evenhand.core.errors import InputError
from evenhand.core.model_store import LISTS_FORMAT, save_model
from evenhand.core.results import DIGITS
from evenhand.data.columns.attributes import crossed, intersect, read_attributes
from evenhand.data.features.screening import protected_attribute
from evenhand.data.splits import held_out_rows
from evenhand.fairness.forecast import rows_to_pass, too_few_rows
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import parse_rule
from evenhand.messages import features
from evenhand.messages import lists as said
from evenhand.mitigate import requirements
from evenhand.mitigate.flips import Described, measure_flips
from evenhand.mitigate.harm import Guard
from evenhand.mitigate.ranking.learning import Chosen, Learner, Tried, as_judged, choose
from evenhand.mitigate.ranking.lists import Lists
from evenhand.mitigate.ranking.quality import Comparison, Quality
from evenhand.mitigate.ranking.results import ListsRecord
from evenhand.mitigate.ranking.solver import STEERABLE
from evenhand.mitigate.repair.correction import known_slices
from evenhand.mitigate.repair.learning import MAX_SLICES
from evenhand.mitigate.requirements import LEAST_SKILL
from evenhand.mitigate.results import BeforeAndAfter, Fate, Flips, Obstacle, RepairRecord, RepairReport, RepairTried
from evenhand.mitigate.sequence import objection
from evenhand.tabular.dataset import protected_among
from evenhand.tabular.manifest import ListsAbout, RepairAbout
from evenhand.tabular.ranking.reading import ScoredLists
from evenhand.tabular.ranking.reranker import Ranked, Reader
from evenhand.tabular.repair.judging import Judging
from evenhand.tabular.repair.reading import Scored
from evenhand.tabular.repair.storing import about_rows, repair_inputs

MOST_TOLD = 200


def hold_out(read: ScoredLists) -> Judging:
    """Whole lists, dealt without regard to what they hold."""
    scored, settings, alike = read.scored, read.request.settings, np.zeros(len(read.unit), dtype=int)
    if read.request.date:
        return Judging.of(scored, read.request, alike, read.unit)
    is_held_out = held_out_rows(alike, read.unit, settings.held_out, settings.seed)
    if is_held_out.all() or not is_held_out.any():
        raise InputError(f"{scored.table.name} has too few lists: a repair learns from some, and is judged on others.")
    return Judging.on(scored, read.request, is_held_out)


class Learned:
    """The path of offsets, from the lists that the `judging` does not hold out."""

    def __init__(self, read: ScoredLists, judging: Judging) -> None:
        self.read, self.judging, people = read, judging, read.scored.predictions
        settings, is_known = read.request.settings, ~judging.is_held_out
        slices, shares, hidden = [], np.zeros(0), None
        self.slice_names: list[str] = []
        told = read.scored
        if not settings.use_attribute:
            hidden = _cells(people, guesses_named=not read.about.named)
        elif people.attributes and read.corrects:
            attributes = _told_attributes(read.scored)[is_known]
            told = replace(read.scored, spec=judging.spec.changed(sensitive=list(attributes)))
            number, self.slice_names = intersect(attributes)
            _refuse_too_many(len(self.slice_names), MOST_TOLD)
            slices, shares = known_slices(attributes, number), np.bincount(number) / len(number)
        inputs, self.frame, matrix = repair_inputs(replace(judging, scored=told), slices, shares)
        self.reader = Reader(inputs, read.about, settings.seed)
        self.lists = replace(self.reader.lists(read.scored.table, self.frame, matrix), people=people, hidden=hidden)
        known = self.lists.take(np.flatnonzero(is_known))
        self.learner = Learner(known, judging.spec, int(judging.is_held_out.sum()), settings, corrects=read.corrects)


def _told_attributes(scored: Scored) -> pd.DataFrame:
    """Where a rule must hold in each stratum, a group has an offset for each, as far as there is room for those."""
    spec, attributes = scored.spec, pd.DataFrame(scored.predictions.attributes)
    if not (spec.within and any(parse_rule(one.rule).basis == "raw" for one in spec.require)):
        return attributes
    strata = [name for name in spec.within if scored.table.column(name) not in map(scored.table.column, attributes)]
    both = attributes.assign(**read_attributes(scored.table, strata, spec))
    return both if len(intersect(both)[1]) <= MOST_TOLD else attributes


def _cells(people: Predictions, *, guesses_named: bool) -> np.ndarray:
    """Each row's combination of the groups that must be guessed."""
    cells = crossed(*people.attributes.values(), *(people.named.values() if guesses_named else ()))
    _refuse_too_many(len(cells.categories), MAX_SLICES)
    # Numbered by their values, so that the order of the rows changes nothing.
    first = np.unique(cells.codes, return_index=True)[1]
    columns = [*(one.codes for one in people.attributes.values()), *people.named.values()]
    return np.argsort(np.lexsort([one[first] for one in columns]))[cells.codes]


def _refuse_too_many(slices: int, most: int) -> None:
    if slices > most:
        raise InputError(
            f"the groups make {slices:,} slices, and these offsets take {most}. Use fewer attributes, or join values "
            "with `merge` or `bins`."
        )


@dataclass(frozen=True)
class Repaired:
    """The chosen offsets, with the held-out lists under them and as they were under the `original` model."""

    learned: Learned
    about: ListsAbout
    chosen: Chosen
    ranked: Ranked
    original: Lists
    report: RepairReport

    @property
    def pipeline(self) -> Pipeline:
        return Pipeline([("encode", self.learned.reader.inputs), ("rank", self.chosen.offsets)])

    def manifest(self) -> dict[str, object]:
        learned, warning = self.learned, self.report["repair"]["warning"]
        repair = RepairAbout(scores=learned.reader.inputs.scores, classes=[], fidelity=0.0, warning=warning)
        return {
            **about_rows(learned.judging, learned.frame),
            "format": LISTS_FORMAT,
            "seed": learned.reader.seed,
            "repair": repair.model_dump(),
            "lists": self.about.model_dump(exclude_defaults=True),
        }

    def store(self, folder: Path) -> None:
        save_model(folder, self.pipeline, self.manifest())


def repair_lists(learned: Learned, original: Lists | None = None) -> Repaired:
    """The held-out lists are set against the `original` ones, if another model scored those."""
    judge = _Judge(learned, original)
    return judge.judged(choose(learned.learner, judge.lists, learned.judging.spec, judge.stands))


class _Judge:
    """Of any correction on the path, by the held-out lists."""

    def __init__(self, learned: Learned, original: Lists | None) -> None:
        self._learned, self._judging, self._settings = learned, learned.judging, learned.read.request.settings
        self._rows = np.flatnonzero(learned.judging.is_held_out)
        self.lists = learned.lists.take(self._rows)
        self._original = original or self.lists
        self._quality = Quality(self._original)
        self._judged: dict[bytes, Repaired] = {}

    @cached_property
    def _guard(self) -> Guard:
        return Guard(self._original.before, self._judging.spec)

    def stands(self, chosen: Chosen) -> bool:
        """A stronger correction would only lose more skill, so that is no reason to try one."""
        report = self.judged(chosen).report
        return report["verdict"] == "pass" or report["repair"]["skill_kept"] < LEAST_SKILL

    def judged(self, chosen: Chosen) -> Repaired:
        if (key := chosen.offsets.weights.tobytes()) not in self._judged:
            self._judged[key] = self._repaired(chosen)
        return self._judged[key]

    def _is_changed(self, chosen: Chosen) -> bool:
        """Drawing ties by lot is no change."""
        return bool(chosen.offsets.weights.any()) or self._original is not self.lists

    def _repaired(self, chosen: Chosen) -> Repaired:
        judging, table, about = self._judging, self._judging.scored.table, self._learned.read.about
        after = self.lists.predictions(chosen.ahead)
        record = self._record(chosen, after)
        was = self._original.before if self._is_changed(chosen) else after
        before, judged = (as_judged(one, judging.spec) for one in (was, after))
        if judged is not after:
            table.note(features.unlabelled_rows_judged())
        selected = f"being in {about.shortlist.words} of a list, with ties drawn by lot" if about.shortlist else None
        walk = chosen.walk if len(self._learned.learner.path) > 1 else None
        # No row is left without a place for want of features, so nothing hangs on such rows.
        told = replace(judging.request, settings=self._settings.model_copy(update={"use_attribute": True}))
        report = replace(judging, request=told).report(before, judged, record, walk, selected)
        if report["verdict"] != "pass" and record["outcome"] != "closest":
            report["repair"] |= {"outcome": "closest", "obstacle": "too_few_rows"}
        goes_by = "attribute" if record["uses_attribute"] else "proxy"
        about = about.model_copy(update={"goes_by": goes_by if record.get("caveat") else None})
        return Repaired(
            self._learned, about, chosen, Ranked(self.lists, chosen.score, chosen.ahead), self._original, report
        )

    def _record(self, chosen: Chosen, after: Predictions) -> RepairRecord:
        learner, settings, weights = self._learned.learner, self._settings, chosen.offsets.weights
        lists, ndcg = self._quality_record(chosen)
        is_changed = self._is_changed(chosen)
        kept = self._quality.skill_kept(ndcg) if is_changed else 1.0
        harm = self._guard.harm(after) or _harm_to_receivers(lists) if is_changed else None
        tried = learner.measure(weights)
        obstacle, why = (
            (None, "") if chosen.walk.passed else _why_no_pass(learner, tried, len(after), settings.max_loss)
        )
        lost = said.order_lost(kept, not settings.use_attribute)
        objected, warning = objection(kept, lost, harm, allow_harm=settings.allow_harm)
        obstacle = objected or obstacle
        statement, caveat = self._statement() if weights.any() else (None, "")
        auc = learner.guessing_auc if weights.any() else None
        return RepairRecord(
            outcome="closest" if obstacle else "repaired" if is_changed else "already_met",
            obstacle=obstacle,
            message=" ".join(filter(None, [_result(learner.unchanged, tried), why])),
            warning=warning,
            uses_attribute=settings.use_attribute and self._learned.read.corrects,
            guessing_auc=None if auc is None else round(auc, DIGITS),
            statement=statement,
            caveat=caveat,
            features=list(self._judging.scored.features),
            fitted_rows=len(learner.lists),
            held_out_rows=len(after),
            settings=settings.model_dump(exclude={"costs", *["margin"] * settings.weaken}),
            skill_kept=round(kept, DIGITS),
            effects={},
            flips=self._flips(after) if is_changed else None,
            harm=harm,
            alternatives=_alternatives(learner, tried),
            performance="ndcg",
            figures=_figures(lists),
            lists=lists,
        )

    def _quality_record(self, chosen: Chosen) -> tuple[ListsRecord, float]:
        """With the NDCG of the repaired lists."""
        learned, quality, read = self._learned, self._quality, self._learned.read
        after = quality.of(self.lists.places_of(chosen.ahead)) if self._is_changed(chosen) else quality.before
        comparison = Comparison(self.lists, quality, after, read.unit[self._rows], self._judging.spec.alpha)
        names = [*learned.slice_names, *read.about.named]
        weights = chosen.offsets.weights[-len(names) :] if names and chosen.offsets.weights.any() else np.zeros(0)
        sizes = np.ravel(learned.learner.lists.told.sum(axis=0))
        record = ListsRecord(
            **comparison.of(),
            at=str(quality.cut.top_k or quality.cut.words),
            relevance="score" if self.lists.people.relevance is None else "label",
            ndcg_at_random=round(float(np.nan_to_num(quality.mean(quality.at_random))), DIGITS),
            offsets={name: float(f"{one:.4g}") for name, one, size in zip(names, weights, sizes, strict=False) if size},
            receiver=read.request.receiver,
            receivers=[] if read.receiver is None else comparison.by_receiver(read.receiver[self._rows]),
        )
        return record, float(np.nan_to_num(quality.mean(after.ndcg)))

    def _statement(self) -> tuple[str, str]:
        """What kind of correction it is in the eyes of the law: in full, and for the brief if that must warn of it."""
        spec, table = self._judging.spec, self._judging.scored.table
        if (auc := self._learned.learner.guessing_auc) is not None:
            return requirements.proxy_statement(auc), said.repair_guesses_groups()
        columns = list(dict.fromkeys(map(table.column, [*spec.sensitive, *spec.columns_of_named_groups])))
        if any(protected_attribute(table, name) for name in columns):
            return requirements.USES_THE_ATTRIBUTE, said.repair_ranks_by_group()
        if columns != [table.find(spec.categories_in or "")]:
            return said.offsets_go_by(columns), said.offsets_go_by(columns)
        return said.offsets_of_categories(columns[0]), ""

    def _flips(self, after: Predictions) -> Flips | None:
        if after.decision is None:
            return None
        scored, original = self._judging.scored, self._original
        own, others = scored.features.drop(columns=scored.dated).iloc[self._rows], scored.others.iloc[self._rows]
        rows = Described(own, others, protected_among(scored.table, [*own, *others]))
        before = original.predictions(original.sorter.ahead(original.score))
        return measure_flips(before, after, rows, self._judging.spec)


def _harm_to_receivers(lists: ListsRecord) -> str | None:
    """Lists that are good on average may have been spoiled for one group."""
    spoiled = [one for one in lists["receivers"] if one["lose_more"] and one.get("skill_kept", 1) < LEAST_SKILL]
    if not spoiled:
        return None
    worst = min(spoiled, key=lambda one: one["skill_kept"])
    return said.spoils_lists_of(f"{lists['receiver']} {worst['group']}", worst["skill_kept"])


def _result(unchanged: Tried, tried: Tried) -> str:
    before = unchanged.outlook.values
    if tried is unchanged:
        return f"The lists are left as they are ({requirements.rule_values(before)})."
    return f"The offsets take the {requirements.rule_values(tried.outlook.values, before)}."


def _why_no_pass(learner: Learner, tried: Tried, audit_rows: int, max_loss: float | None) -> tuple[Obstacle, str]:
    if learner.is_cut_short and max_loss is not None:
        return "too_costly", requirements.stopped_sentence(max_loss)
    if too_few := too_few_rows(tried.compared, audit_rows):
        return "too_few_rows", requirements.too_few_rows_sentence(too_few, audit_rows)
    if tried.outlook.is_within:
        needed = rows_to_pass(tried.compared, audit_rows) if tried.outlook.margin < 0 else None
        return "too_few_rows", requirements.unproven_sentence(needed, audit_rows)
    if unsteered := sorted({one.written for one in tried.compared if one.metric not in STEERABLE}):
        return "no_signal", said.offsets_cannot_aim(unsteered)
    auc = learner.guessing_auc
    return "no_signal", requirements.out_of_reach_sentence([]) if auc is None else said.guesses_fall_short(auc)


def _alternatives(learner: Learner, chosen: Tried) -> list[RepairTried]:
    def record(method: str, one: Tried) -> RepairTried:
        would_pass = one.outlook.margin >= 0
        fate = "collapsed" if one.skill_kept < LEAST_SKILL else "performs_worse" if would_pass else "misses"
        return RepairTried(
            method=method,
            rules={rule: round(value, DIGITS) for rule, value in one.outlook.values.items()},
            accuracy=round(one.ndcg, DIGITS),
            would_pass=would_pass,
            fate="chosen" if one is chosen else cast(Fate, fate),
        )

    tried = {"as it is": learner.unchanged} | ({} if chosen is learner.unchanged else {"offsets": chosen})
    strongest = learner.strongest
    tried |= {} if strongest.ndcg in (chosen.ndcg, learner.unchanged.ndcg) else {"the strongest offsets": strongest}
    return [record(*one) for one in tried.items()]


def _figures(lists: ListsRecord) -> list[BeforeAndAfter]:
    return [
        BeforeAndAfter(title=f"{title} at {lists['at']}", before=one["before"]["value"], after=one["after"]["value"])
        for title, one in (("NDCG", lists.get("ndcg")), ("recall", lists.get("recall")))
        if one
    ]
