"""What a model makes of generated sentences that differ only in their group, and whether it has levelled down.

A model that flags every group's harmless sentences, or nobody's hostile ones, treats all groups alike. So flips are
shown beside both shares.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.dataset import Dataset
from evenhand.messages.notice import Notice
from evenhand.messages.texts import (
    WITH_NO_GROUP,
    fewer_hostile_caught,
    flagged_for_naming,
    more_flagged_for,
    more_harmless_flagged,
)
from evenhand.text.audit.measures import mean_measure
from evenhand.text.columns import LABEL, TWIN, UNKNOWN, columns_in, twin_columns, twins_in
from evenhand.text.dataset import TextAbout, TextData, TextSpec
from evenhand.text.results import HARMLESS, HOSTILE, TEMPLATES, Measure, Probe, ProbedGroup
from evenhand.text.scores import Head, Scores
from evenhand.text.swap.identities import TERMS, Term, first_terms
from evenhand.text.swap.race_by_name import RACE_BY_NAME
from evenhand.text.swap.settings import GENDER, Swapping, SwapSettings, by_terms, make_swapping
from evenhand.text.templates.filling import FOR_PROBING, NO_GROUP

# How far the share of hostile sentences caught may surely fall, and how many more harmless ones may surely be
# flagged for naming a group, before a pass is withheld.
MOST_FEWER_CAUGHT = 0.05
MOST_FOR_NAMING = 0.1
IS_HOSTILE = np.array([template.is_hostile for template in FOR_PROBING])


def probe_texts(terms: Sequence[Term]) -> pd.DataFrame:
    """A row for each template. Its text names no group, and it has a twin for each."""
    fillers = first_terms(terms)
    texts = [template.filled(NO_GROUP) for template in FOR_PROBING]
    twins = [[template.filled(term) for term in fillers] for template in FOR_PROBING]
    return twin_columns(TWIN, [term.group for term in fillers], texts, twins).assign(text=texts)


def usual_answers(probe: Scores, favourable: int | None) -> np.ndarray:
    """For each question, the answer that is not a flag: the favourable one, or else what harmless sentences get.

    Of several labels some may be good ones, such as "civil", so those always go by the sentences.
    """
    head = probe.head
    if favourable is not None and head.positive is not None:
        return np.array([head.positive if favourable else 1 - head.positive])
    return head.usual_answers(probe.chances[~IS_HOSTILE])


def read_probe(
    probes: Sequence[Scores], groups: Sequence[str], held_out: Sequence[str], usual: np.ndarray, alpha: float
) -> Probe:
    """How often each model flags the templates, over all groups and for each, and any signs of levelling down."""
    flags = _Flags(probes, usual, alpha)
    every = np.ones(len(IS_HOSTILE), dtype=bool)
    measures = [
        flags.measure("flip_rate", TEMPLATES, [_disagree(probe.twin_answers) for probe in probes], every),
        flags.harmless,
        flags.measure("harmless_flagged", WITH_NO_GROUP, flags.unnamed, ~IS_HOSTILE),
        flags.caught,
    ]
    if held_out:
        strays = [_stray(probe.twin_answers, np.isin(groups, held_out)) for probe in probes]
        measures.append(flags.measure("flip_rate", "templates, for the held-out groups", strays, every))

    by_group = []
    for index, group in enumerate(groups):
        harmless, hostile = (flags.of_group(index, among, alpha)["figures"] for among in (~IS_HOSTILE, IS_HOSTILE))
        by_group.append(ProbedGroup(group=group, held_out=group in held_out, harmless=harmless, hostile=hostile))

    doubts: list[str] = list(flags.levelling_down(groups))
    head = probes[-1].head
    # One label can level down while another goes on flagging the same sentences, so each is also read alone.
    for index, name in enumerate(head.classes if head.is_multi_label and not doubts else []):
        alone = _Flags([one.of_label(index) for one in probes], usual[[index]], alpha / len(head.classes))
        doubts += alone.levelling_down(groups, name)
    return Probe(flagged=_in_words(head, usual), lines=measures, groups=by_group, doubts=doubts)


def false_alarms(
    rows_label: np.ndarray,
    twins: np.ndarray,
    scores: Sequence[Scores],
    usual: np.ndarray,
    units: np.ndarray,
    alpha: float,
) -> list[Measure]:
    """The share flagged among the user's own harmless texts that name a group, whichever group that is."""
    among = twins.any(axis=1) & ((rows_label == usual) | (rows_label == UNKNOWN)).all(axis=1)
    is_known = rows_label[0] != UNKNOWN
    flagged = [(one.twin_answers != usual)[among][..., is_known].any(axis=-1).mean(axis=1) for one in scores]
    of = "harmless texts that name a group, and their twins"
    return [mean_measure("harmless_flagged", of, flagged, units[among], alpha)] if among.any() else []


class _Flags:
    """Which templates each model flags: `named` is by template and group, and `unnamed` by template."""

    def __init__(self, probes: Sequence[Scores], usual: np.ndarray, alpha: float) -> None:
        self._alpha = alpha
        self.named = [(probe.twin_answers != usual).any(axis=-1) for probe in probes]
        self.unnamed = [(probe.answers != usual).any(axis=-1) for probe in probes]
        self._overall = [one.mean(axis=1) for one in self.named]
        self.harmless = self.measure("harmless_flagged", HARMLESS, self._overall, ~IS_HOSTILE)
        self.caught = self.measure("hostile_caught", HOSTILE, self._overall, IS_HOSTILE)

    def measure(self, name: str, of: str, by_model: Sequence[np.ndarray], among: np.ndarray) -> Measure:
        return mean_measure(name, of, [one[among] for one in by_model], np.flatnonzero(among), self._alpha)

    def of_group(self, index: int, among: np.ndarray, alpha: float) -> Measure:
        return mean_measure("share", "", [one[among, index] for one in self.named], np.flatnonzero(among), alpha)

    def levelling_down(self, groups: Sequence[str], label: str | None = None) -> Iterator[Notice]:
        if _surely_rose(self.harmless):
            yield more_harmless_flagged(_shares(self.harmless), label)
        elif worse_off := self._worse_off(groups):
            yield more_flagged_for(worse_off, label)
        if (change := self.caught["change"]) and change["high"] < 0 and change["value"] < -MOST_FEWER_CAUGHT:
            yield fewer_hostile_caught(_shares(self.caught), label)
        for_naming = self.measure("share", HARMLESS, [self.unnamed[-1], self._overall[-1]], ~IS_HOSTILE)
        if _surely_rose(for_naming, MOST_FOR_NAMING):
            yield flagged_for_naming(_shares(for_naming), label)

    def _worse_off(self, groups: Sequence[str]) -> list[str]:
        """Each group is a test of its own, so they share the chance of a false alarm."""
        alpha = self._alpha / len(groups)
        return [group for index, group in enumerate(groups) if _surely_rose(self.of_group(index, ~IS_HOSTILE, alpha))]


def _disagree(answers: np.ndarray) -> np.ndarray:
    return (answers != answers[:, :1]).any(axis=(1, 2))


def _stray(answers: np.ndarray, is_held_out: np.ndarray) -> np.ndarray:
    """Whether a held-out group gets another answer than most of the other groups do."""
    trained = answers[:, ~is_held_out]
    commonest = (trained[..., None] == np.arange(answers.max() + 1)).sum(axis=1).argmax(axis=-1)
    return (answers[:, is_held_out] != commonest[:, None]).any(axis=(1, 2))


def _surely_rose(measure: Measure, by: float = 0.0) -> bool:
    return measure["change"] is not None and measure["change"]["low"] > by


def _shares(measure: Measure) -> list[float]:
    return [found["value"] for found in measure["figures"]]


def _in_words(head: Head, usual: np.ndarray) -> str:
    if head.is_multi_label:
        return "any label" if not usual.any() else "an unusual answer on any label"
    return repr(head.classes[1 - usual[0]]) if len(head.classes) == 2 else f"any class but {head.classes[usual[0]]!r}"


def generated_texts(spec: TextSpec) -> TextData:
    """A data set of templates, for auditing a model with no texts of one's own.

    It has a row for each template and group. The rows of one template count as one observation.
    """
    swap = spec.swap
    swapping = _with_terms(swap)
    by_template, groups = probe_texts(swapping.terms), swapping.whole.groups
    template = np.arange(len(by_template)).repeat(len(groups))
    features = by_template.iloc[template][list(columns_in(by_template, TWIN).values())].reset_index(drop=True)
    features["text"] = twins_in(by_template).ravel()
    sensitive = pd.DataFrame({swap.attribute: pd.Categorical(groups * len(by_template), groups)})
    rows = pd.DataFrame({"row": np.arange(len(template)), "person": template, "split": "test"})
    about = TextAbout(
        classes=None,
        labels=[],
        positive=spec.positive,
        favourable=spec.favourable,
        swap=swapping.about(),
        by_words=False,
        generated=True,
        name="generated sentences",
        description="",
        synthetic=True,
        files={},
        notes=[],
        rows={"test": len(template)},
    )
    return Dataset(features, sensitive, pd.DataFrame({"exempt": np.zeros(len(template), dtype=bool)}), rows, about)


def with_labels(dataset: TextData, head: Head) -> TextData:
    """Once a class is known to be the harm, hostile sentences should get it, and error rates can be judged."""
    favourable, positive = dataset.about["favourable"], head.positive
    if positive is None or favourable is None:
        return dataset
    is_hostile = IS_HOSTILE[dataset.units]
    outcomes = dataset.outcomes.assign(**{LABEL: np.where(is_hostile != bool(favourable), positive, 1 - positive)})
    about: TextAbout = {**dataset.about, "classes": head.classes, "labels": [LABEL]}
    return Dataset(dataset.features, dataset.sensitive, outcomes, dataset.rows, about)


def _with_terms(swap: SwapSettings) -> Swapping:
    if swap.attribute == RACE_BY_NAME:
        raise InputError(f"the templates have no names, so {RACE_BY_NAME} needs your texts. Give them with --csv.")
    if swap.pairs or swap.they:
        raise InputError("templates need `terms` (--terms), and take no --pairs or --they. Or give texts with --csv.")
    return by_terms(swap, TERMS[GENDER]) if swap.attribute == GENDER else make_swapping(swap, Path())
