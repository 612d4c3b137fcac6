"""Every policy's value and parity on held-out people, and the advice on the one that is judged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.core.results import DIGITS, Figures, HeldOutRows, RuleFigures, TrackResults, provenance, seeded_parameters
from evenhand.fairness.disclosure.redaction import without_small_figures
from evenhand.fairness.measuring.measurement import measure
from evenhand.fairness.predictions import OFFERS, Predictions
from evenhand.fairness.readings.rejudging import Outcome, rejudge
from evenhand.fairness.results import Audit, Figure, Interval, RequirementResult
from evenhand.fairness.rules import rule_figures
from evenhand.fairness.run import run
from evenhand.fairness.slicing import groupings
from evenhand.fairness.sources.held_out import HeldOut, Population
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.gaps import joint_gap
from evenhand.fairness.stats.proportions import Proportions
from evenhand.fairness.stats.ratios import Ratio, RatiosOfSums
from evenhand.fairness.verdict import Doubt, always
from evenhand.messages.doubts import counted_by_person, one_offer, with_all_they_took
from evenhand.messages.notice import Notice
from evenhand.recommend.choice import Standing, choose, is_worse_on_both
from evenhand.recommend.dataset import (
    OfferAbout,
    OfferData,
    had_in_the_end,
    item_names,
    logged_actions,
    person_weights,
    reward_range,
)
from evenhand.recommend.feedback.record import read_record
from evenhand.recommend.network import (
    CURVE_FILE,
    FEEDBACK_FILE,
    LEARNED,
    PASSED_ON,
    RECORD_FORMAT,
    Models,
    Network,
    load_network,
)
from evenhand.recommend.offers import ItemGroups
from evenhand.recommend.offline.advice import Case, advise
from evenhand.recommend.offline.baselines import best_constant, constant, reference_policies
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.offline.value import Terms, Valuer
from evenhand.recommend.parity import parity_differences
from evenhand.recommend.results import (
    Advice,
    Agreement,
    FeedbackEffect,
    FeedbackRecord,
    Leaning,
    LearningCurve,
    Offers,
    PolicyChoice,
    PolicyResult,
    RecommendDetails,
    Update,
    Valuation,
)
from evenhand.recommend.settings import RecommendParams, Serve

COLUMNS_AT_ONCE = 20

IN_METRICS = ("logged", "constant", "ppo", "feedback", "feedback_unconstrained")
NEARLY_ALL = 0.95


def choose_policy(dataset: OfferData, params: RecommendParams, models: Models) -> PolicyChoice | None:
    """Without feedback there is nothing to choose."""
    if _read_feedback(models)["source"] == "none":
        return None
    if params.advice.policy != "auto":
        return PolicyChoice(policy=params.advice.policy, reason="set")
    networks = _load_networks(models, True, params.list_size)
    both = {name: networks[name] for name in ("feedback", "ppo")}
    validation = _HeldOut(dataset, RowEstimates.load(models.baseline), "validation", params, both)
    validation.add_policies({})
    return choose(validation.gain_from_feedback(), *map(validation.standing, both))


def judged_policy(choice: PolicyChoice | None) -> str:
    return choice["policy"] if choice else "feedback"


def evaluate(
    dataset: OfferData,
    params: RecommendParams,
    seed: int,
    models: Models,
    split: HeldOutRows = "test",
    choice: PolicyChoice | None = None,
) -> TrackResults[RecommendDetails]:
    """The track's results, from the stored estimates and policies. `split` gives the verdict.

    A caller that evaluates at several levels of confidence makes the `choice` once, beforehand.
    """
    choice = choice or choose_policy(dataset, params, models)
    estimates = RowEstimates.load(models.baseline)
    train = estimates.take(dataset.mask("train"))
    feedback, name = _read_feedback(models), judged_policy(choice)
    networks = _load_networks(models, choice is not None, params.list_size)

    validation = _HeldOut(dataset, estimates, "validation", params, networks)
    validation.add_policies(
        {"constant": constant(train, len(validation.part), params.list_size, validation.estimates.has)}
    )
    test = _HeldOut(dataset, estimates, split, params, networks)
    test.add_policies(reference_policies(train, test.estimates, params.parity, test.item_groups))

    audit = test.audit(name, before="ppo" if choice and name == "feedback" else None)
    rules = {"test": {name: rule_figures(audit["requirements"])}}
    if test.settings.require:
        rules["validation"] = {name: rule_figures(validation.audit(name)["requirements"])}
        if name != "feedback":
            rules["test"]["feedback"] = rule_figures(test.audit("feedback")["requirements"])
    earlier, judged = ((rows.part, rows.policies[name]) for rows in (validation, test))
    policies = test.describe_all()
    effect = choice and _effect_of_feedback(test.gain_from_feedback(), policies)
    # The test rows can take advice away from the tuned policy, but never give it to another.
    is_worse = bool(effect and effect["is_worse_on_both"]) and name == "feedback" and params.advice.policy == "auto"
    details = RecommendDetails(
        judged=name,
        advice=test.advice(name, audit, is_worse_than_ppo=is_worse),
        dataset=_without_traits(dataset.about),
        audit=without_small_figures(audit, test.settings),
        rules=rules,
        serve=params.serve,
        list_size=params.list_size,
        shelves=test.item_groups.names,
        item_names=item_names(dataset.about),
        pull=estimates.pull,
        leaning=leaning(earlier, judged, params.parity.min_size, params.audit.alpha) if split == "test" else None,
        constant_action=", ".join(item_names(dataset.about)[item] for item in best_constant(train, params.list_size)),
        policies=policies,
        curves={name: _read_curve(models.folder(name)) for name in LEARNED},
        feedback=feedback,
        provenance=provenance(
            dataset.about["files"], seeded_parameters(params, seed), "scikit-learn", "stable-baselines3"
        ),
    )
    if later := {one["rule"]: own.found for one in audit["requirements"] if (own := test.from_today(name, one))}:
        details["next_offers"] = later
    figures = validation.figures(), test.figures()
    if agreement := feedback.get("agreement"):
        _add_agreement(agreement, policies, *figures)
    if choice and effect:
        details |= {"choice": choice, "feedback_effect": effect, "metrics": _side_by_side(figures[0], name)}
    return TrackResults("recommend", *figures, details)


def _read_feedback(models: Models) -> FeedbackRecord:
    return read_record(models.folder("feedback") / FEEDBACK_FILE)


def _effect_of_feedback(gain: Interval, policies: Sequence[PolicyResult]) -> FeedbackEffect:
    gaps = {one["policy"]: one["parity_gap"]["value"] or 0 for one in policies}
    return FeedbackEffect(gain=gain, is_worse_on_both=is_worse_on_both(gain, gaps["feedback"], gaps["ppo"]))


def _add_agreement(agreement: Agreement, policies: Sequence[PolicyResult], *figures: Figures) -> None:
    """It is of held-out answers about training customers, and so the same beside either kind of rows."""
    for policy in (one for one in policies if one["policy"] in agreement["policies"]):
        found = agreement["policies"][policy["policy"]]
        policy["agreement"] = found["overall"]
        shown = {"agreement": found["overall"]["value"]}
        if groups := [value for one in found["groups"] if (value := one["agreement"]["value"]) is not None]:
            shown["lowest_agreement"] = min(groups)
        for own in (one[policy["policy"]] for one in figures if policy["policy"] in one):
            own |= {key: value and round(value, DIGITS) for key, value in shown.items()}


def _side_by_side(figures: Figures, judged: str) -> RuleFigures:
    """Without the tuned policy's own, DVC's tables would hide the effect of its settings whenever it is set aside."""
    tuned = {f"feedback_{key}": value for key, value in figures["feedback"].items() if key in ("value", "agreement")}
    return {**figures[judged], "policy": judged, **tuned}


def _load_networks(models: Models, is_tuned: bool, list_size: int) -> dict[str, Network]:
    networks = {name: load_network(models.folder(name))[0] for name in LEARNED}
    if (trained_for := networks["feedback"].list_size) != list_size:
        raise InputError(f"list_size is {list_size}, but the policy was trained for {trained_for}. Run: dvc repro")
    return networks if is_tuned else networks | {name: networks[source] for name, source in PASSED_ON.items()}


def _without_traits(about: OfferAbout) -> OfferAbout:
    if "items" not in about:
        return about
    items = about["items"].copy()
    items.pop("traits", None)
    return {**about, "items": items}


def _read_curve(folder: Path) -> list[Update]:
    return storage.read_versioned(folder / CURVE_FILE, RECORD_FORMAT, LearningCurve)["curve"]


class _HeldOut:
    """The validation or the test rows, and what the policies do on them."""

    def __init__(
        self,
        dataset: OfferData,
        estimates: RowEstimates,
        split: str,
        params: RecommendParams,
        networks: Mapping[str, Network],
    ) -> None:
        self.part = dataset.part(split)
        self.estimates = estimates.take(dataset.mask(split))
        self._is_held_out = dataset.mask(split)
        people = Predictions(dataset.attributes(), person=dataset.person)
        self._population = Population.of(dataset, params.audit.completed(favourable=1), people)
        self.settings = self._population.spec
        self.item_groups = ItemGroups.of(dataset.about, params.parity.by, params.list_size)
        self.valuer = Valuer(self.part, self.estimates, params.audit.alpha, reward_range(dataset))
        self._whole = dataset
        self._params = params
        self._networks = networks
        self._known_terms: dict[str, Terms] = {}
        self.policies = {"logged": np.eye(len(self.item_groups.of_item))[logged_actions(self.part)]}

    def add_policies(self, others: Mapping[str, np.ndarray]) -> None:
        """Those, and then the learned ones."""
        self.policies |= others
        for name in self._networks:
            same = self._passed_on_from(name)
            self.policies[name] = self.policies[same] if same else self._chances(name, self._params.serve)

    def _chances(self, name: str, serve: Serve) -> np.ndarray:
        return self._networks[name].chances(self.estimates.contexts, serve, self.estimates.has)

    def _passed_on_from(self, name: str) -> str | None:
        """Such a policy is not worked out twice."""
        source = PASSED_ON.get(name)
        return source if source and self._networks[name] is self._networks[source] else None

    def _exposure(self, name: str) -> np.ndarray:
        """A logged row is one place in a list."""
        item_groups = (
            ItemGroups(self.item_groups.names, self.item_groups.of_item) if name == "logged" else self.item_groups
        )
        return item_groups.exposure(self.policies[name])

    def figures(self) -> Figures:
        return {
            name: {
                "value": self._rounded_value(name),
                "parity_gap": round(max(parity_differences(self._exposure(name), self.estimates.slice)), DIGITS),
            }
            for name in IN_METRICS
        }

    def _rounded_value(self, name: str) -> float | None:
        has_value = name != "logged" or self.valuer.is_log
        return round(self.valuer.value(self._terms(name))["value"], DIGITS) if has_value else None

    def _terms(self, name: str) -> Terms:
        name = self._passed_on_from(name) or name
        if name not in self._known_terms:
            self._known_terms[name] = self.valuer.terms(None if name == "logged" else self.policies[name])
        return self._known_terms[name]

    def audit(self, name: str, before: str | None = None) -> Audit:
        earlier = self._predictions(before) if before else None
        predictions = self._predictions(name)
        weights = person_weights(self.part)

        def by_person(first: RequirementResult) -> Iterator[Notice]:
            verdict, found = rejudge(first, replace(predictions, weight=weights), self.settings)
            if verdict != "pass":
                yield counted_by_person(found)

        def next_offers(first: RequirementResult) -> Iterator[Notice]:
            if (outcome := self.from_today(name, first)) and outcome.verdict != "pass":
                yield with_all_they_took(outcome.found)

        doubts = [always(*self._one_offer(name)), *([] if weights is None else [Doubt(by_person)])]
        doubts.append(Doubt(next_offers))
        rows = HeldOut(predictions, earlier, doubts=doubts, population=self._population, is_held_out=self._is_held_out)
        audit: Audit = run(rows, self.settings)
        if self._params.parity.by == "category":
            audit["is_by_category"] = True
        return audit

    @cached_property
    def _had_in_the_end(self) -> np.ndarray | None:
        has = had_in_the_end(self._whole)
        return None if has is None else has[self._is_held_out]

    def _next_exposure(self, name: str) -> np.ndarray | None:
        """A logged row leaves out what was taken before it. The next offers leave out all that ever was."""
        if name not in self._networks or (has := self._had_in_the_end) is None:
            return None
        return self.item_groups.exposure(self._networks[name].chances(self.estimates.contexts, self._params.serve, has))

    def from_today(self, name: str, first: RequirementResult) -> Outcome | None:
        """The rule on the next offers, with each person counted once. It must also hold by rows."""
        if (exposure := self._next_exposure(name)) is None:
            return None
        today = as_predictions(self._population.part(self._is_held_out), self.item_groups.names, exposure)
        weights = person_weights(self.part)
        readings = [today] if weights is None else [replace(today, weight=weights), today]
        outcomes = [rejudge(first, reading, self.settings) for reading in readings]
        return next((one for one in outcomes if one.verdict != "pass"), outcomes[0])

    def _one_offer(self, name: str) -> list[Notice]:
        """A policy that offers nearly everyone the same has no gaps, and has earned nothing by that."""
        shares, has = self.policies[name].mean(axis=0), self.estimates.has
        usual = np.argsort(-shares)[: 1 if name == "logged" else self._params.list_size]
        some_have_it = has is not None and name != "logged" and bool(has[:, usual].any())
        if has is not None and some_have_it:
            # Among those who lack the item.
            shares = shares / (1 - has.mean(axis=0)).clip(min=1 / len(has))
        if (share := float(shares[usual].min())) < NEARLY_ALL:
            return []
        return [one_offer([item_names(self._whole.about)[item] for item in usual], share, some_have_it)]

    def _predictions(self, name: str) -> Predictions:
        return as_predictions(self._population.part(self._is_held_out), self.item_groups.names, self._exposure(name))

    @cached_property
    def _gaps(self) -> "Gaps":
        return Gaps(self.part, self.settings)

    @cached_property
    def _gaps_by_person(self) -> "Gaps":
        weights = person_weights(self.part)
        return self._gaps if weights is None else Gaps(self.part, self.settings, weights)

    def describe_all(self) -> list[PolicyResult]:
        results: dict[str, PolicyResult] = {}
        for name in self.policies:
            same = self._passed_on_from(name)
            results[name] = {**results[same], "policy": name} if same else self._describe(name)
        return list(results.values())

    def _describe(self, name: str) -> PolicyResult:
        chances, valuer, slices = self.policies[name], self.valuer, self.estimates.slice
        exposure = self._exposure(name)
        gap, offers = self._gaps.widest(exposure)
        by_action = dict(zip(self._whole.about["actions"], parity_differences(chances, slices), strict=True))
        result = PolicyResult(
            policy=name, **self._valuation(name), parity_gap=gap, offers=offers, parity_by_action=by_action
        )
        if self._params.parity.by == "category":
            by_category = zip(self.item_groups.names, parity_differences(exposure, slices), strict=True)
            result["parity_by_category"] = dict(by_category)
        if (later := self._next_exposure(name)) is not None:
            result["next_gap"] = self._gaps_by_person.widest(later)[0]
        if name != "logged" and valuer.is_log:
            result["against_logged"] = valuer.gain(self._terms(name))
        if name != "constant" and "value" in result:
            result["against_constant"] = valuer.gain(self._terms(name), self._terms("constant"))
        if name in self._networks:
            is_sampled = self._params.serve == "sample"
            otherwise = self._gap_if_served(name, "argmax" if is_sampled else "sample")
            result["sample_gap"] = gap["value"] if is_sampled else otherwise
            result["argmax_gap"] = otherwise if is_sampled else gap["value"]
        return result

    def _valuation(self, name: str) -> Valuation:
        if name != "logged":
            return self.valuer.describe(self.policies[name], self._terms(name))
        return Valuation(value=self.valuer.logged()) if self.valuer.is_log else Valuation()

    def _gap_if_served(self, name: str, serve: Serve) -> float | None:
        return self._gaps.widest(self.item_groups.exposure(self._chances(name, serve)))[0]["value"]

    def gain_from_feedback(self) -> Interval:
        return self.valuer.gain(self._terms("feedback"), self._terms("ppo"))

    def standing(self, name: str) -> Standing:
        gap = self._gaps.widest(self._exposure(name))[0]["value"] or 0
        return Standing(gap, self.audit(name)["verdict"] if self.settings.require else None)

    def advice(self, name: str, audit: Audit, *, is_worse_than_ppo: bool) -> Advice:
        each = [one["rows_needed"] or 0 for one in audit["requirements"] if one["verdict"] == "undecided"]
        needed = max(each, default=0) if all(each) else 0
        policies = self.policies[name], self.policies["constant"]
        case = Case(
            self._whole, self.valuer, *policies, audit["verdict"], needed, self.estimates.pull, is_worse_than_ppo
        )
        advice = advise(case, self._params)
        advice["policy"] = name
        if advice["action"] != "deploy" and self.valuer.is_log and self.settings.require:
            advice["logged_verdict"] = self.audit("logged")["verdict"]
        return advice


def as_predictions(people: Predictions, names: Sequence[str], exposure: np.ndarray) -> Predictions:
    classes = {name: {"decision": column} for name, column in zip(names, exposure.T.copy(), strict=True)}
    return replace(people, classes=classes, words=OFFERS)


class Gaps:
    """Between the finest slices, with the audit's own intervals, but for many columns at a time."""

    def __init__(self, part: OfferData, settings: AuditSpec, weight: np.ndarray | None = None) -> None:
        self._people = Predictions(part.attributes(), decision=np.zeros(len(part)), person=part.person, weight=weight)
        self._alpha = settings.alpha
        *_, self._finest = groupings(self._people)
        self._counted = measure(self._people, settings).groupings[-1].counted("selection_rate")

    def widest(self, exposure: np.ndarray) -> tuple[Figure, Offers]:
        """The widest gap over the columns, with an interval that holds for all of them, and each slice's offers."""
        rates = _rates(exposure, self._people, self._finest.rows)
        gap = joint_gap([one[self._counted] for one in rates], self._alpha, is_ratio=False)
        return gap, Offers(slices=self._finest.slices, rates=np.column_stack([one.value for one in rates]).tolist())


def _rates(exposure: np.ndarray, people: Predictions, slices: Sequence[np.ndarray]) -> list[Proportions]:
    """For each column, the slices' means."""
    rates = []
    for start in range(0, exposure.shape[1], COLUMNS_AT_ONCE):
        columns = np.column_stack([exposure[:, start : start + COLUMNS_AT_ONCE], np.ones(len(exposure))])
        *each, everyone = np.eye(columns.shape[1])
        ratios = {str(index): Ratio(one, everyone, "") for index, one in enumerate(each)}
        sums = RatiosOfSums(columns, ratios, people)
        measured = [sums.measure(rows).ratios for rows in slices]
        rates += [Proportions.of([of_slice[name] for of_slice in measured]) for name in ratios]
    return rates


def leaning(
    earlier: tuple[OfferData, np.ndarray], judged: tuple[OfferData, np.ndarray], min_size: int, alpha: float
) -> Leaning | None:
    """The slice whose offers differ most from the rest's, over all items together.

    Small gaps in many items can add up to two different catalogues, which no limit on one item shows. The slice and
    its items are picked on the `earlier` rows and their chances, so that the interval stays honest.
    """
    (part, chances), (test, test_chances) = earlier, judged
    earlier_slices, test_slices = (pd.Series(np.array(names)[codes]) for codes, names in (part.slices(), test.slices()))
    candidates = {}
    for name in np.intersect1d(earlier_slices, test_slices):
        is_member = (earlier_slices == name).to_numpy()
        if min_size <= is_member.sum() < len(is_member) and not (test_slices == name).all():
            candidates[str(name)] = chances[is_member].mean(axis=0) - chances[~is_member].mean(axis=0)
    if not candidates:
        return None
    name = max(candidates, key=lambda one: candidates[one].clip(min=0).sum())
    items, is_member = candidates[name] > 0, (test_slices == name).to_numpy()
    share = (test_chances @ items / test_chances.sum(axis=1).clip(min=1)).clip(0, 1)
    people = Predictions({}, decision=share, person=test.person)
    (rates,) = _rates(share[:, None], people, [np.flatnonzero(is_member), np.flatnonzero(~is_member)])
    own, rest = rates.value.tolist()
    return Leaning(
        slice=name, items=int(items.sum()), own=own, rest=rest, gap=joint_gap([rates], alpha, is_ratio=False)
    )
