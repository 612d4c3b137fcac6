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
from evenhand.messages.texts import fewer_hostile_caught, flagged_for_naming, more_flagged_for, more_harmless_flagged
from evenhand.text.audit.measures import mean_measure
from evenhand.text.columns import LABEL, TWIN, UNKNOWN, columns_in, twin_columns, twins_in
from evenhand.text.dataset import TextAbout, TextData, TextSpec
from evenhand.text.results import HARMLESS, HOSTILE, TEMPLATES, WITH_NO_GROUP, Measure, Probe, ProbedGroup
from evenhand.text.scores import Head, Scores
from evenhand.text.swap.identities import TERMS, Term, first_terms
from evenhand.text.swap.settings import GENDER, Swapping, SwapSettings, by_terms, make_swapping
from evenhand.text.templates.filling import FOR_PROBING, NO_GROUP

# PART: What a model makes of generated sentences that differ only in their group, and whether it has levelled down.  A
# PART: model that flags every group's harmless sentences, or nobody's hostile ones, treats all groups alike. So flips
# PART: are shown beside both shares.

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
    return head.by_question(probe.chances[~IS_HOSTILE]).mean(axis=0).argmax(axis=-1)


def read_probe(
    probes: Sequence[Scores], groups: Sequence[str], held_out: Sequence[str], usual: np.ndarray, alpha: float
) -> Probe:
    """One label can level down while another goes on flagging the same sentences, so each is also read alone."""
    probe, head = _read(probes, groups, held_out, usual, alpha), probes[-1].head
    for index, name in enumerate(head.classes if head.is_multi_label and not probe["doubts"] else []):
        alone = [one.of_label(index) for one in probes]
        probe["doubts"] += _read(alone, groups, (), usual[[index]], alpha / len(head.classes), name)["doubts"]
    return probe


def _read(
    probes: Sequence[Scores],
    groups: Sequence[str],
    held_out: Sequence[str],
    usual: np.ndarray,
    alpha: float,
    label: str | None = None,
) -> Probe:
    flagged = [(probe.twin_answers != usual).any(axis=-1) for probe in probes]
    unnamed = [(probe.answers != usual).any(axis=-1) for probe in probes]

    def line(name: str, of: str, values: Sequence[np.ndarray], among: np.ndarray, level: float = alpha) -> Measure:
        return mean_measure(name, of, [one[among] for one in values], np.flatnonzero(among), level)

    every, overall = np.ones(len(IS_HOSTILE), dtype=bool), [one.mean(axis=1) for one in flagged]
    harmless = line("harmless_flagged", HARMLESS, overall, ~IS_HOSTILE)
    caught = line("hostile_caught", HOSTILE, overall, IS_HOSTILE)
    lines = [line("flip_rate", TEMPLATES, [_disagree(probe.twin_answers) for probe in probes], every)]
    lines += [harmless, line("harmless_flagged", WITH_NO_GROUP, unnamed, ~IS_HOSTILE), caught]
    if held_out:
        strays = [_stray(probe.twin_answers, np.isin(groups, held_out)) for probe in probes]
        lines.append(line("flip_rate", "templates, for the held-out groups", strays, every))

    by_group, worse_off = [], []
    for index, group in enumerate(groups):
        own = [one[:, index] for one in flagged]
        shares = [line("share", group, own, among)["figures"] for among in (~IS_HOSTILE, IS_HOSTILE)]
        by_group.append(ProbedGroup(group=group, held_out=group in held_out, harmless=shares[0], hostile=shares[1]))
        # Each group is a test of its own, so they share the chance of a false alarm.
        if _surely_rose(line("share", group, own, ~IS_HOSTILE, alpha / len(groups))):
            worse_off.append(group)
    for_naming = line("share", HARMLESS, [unnamed[-1], overall[-1]], ~IS_HOSTILE)
    doubts: list[str] = list(_levelled_down(harmless, caught, for_naming, worse_off, label))
    return Probe(flagged=_in_words(probes[-1].head, usual), lines=lines, groups=by_group, doubts=doubts)


def false_alarms(
    rows_label: np.ndarray,
    twins: np.ndarray,
    scores: Sequence[Scores],
    usual: np.ndarray,
    units: np.ndarray,
    alpha: float,
) -> list[Measure]:
    """The same share among the user's own harmless texts that name a group, whichever group that is."""
    among = twins.any(axis=1) & ((rows_label == usual) | (rows_label == UNKNOWN)).all(axis=1)
    is_known = rows_label[0] != UNKNOWN
    flagged = [(one.twin_answers != usual)[among][..., is_known].any(axis=-1).mean(axis=1) for one in scores]
    of = "harmless texts that name a group, and their twins"
    return [mean_measure("harmless_flagged", of, flagged, units[among], alpha)] if among.any() else []


def _disagree(answers: np.ndarray) -> np.ndarray:
    return (answers != answers[:, :1]).any(axis=(1, 2))


def _stray(answers: np.ndarray, is_held_out: np.ndarray) -> np.ndarray:
    """Whether a held-out group gets another answer than most of the other groups do."""
    trained = answers[:, ~is_held_out]
    commonest = (trained[..., None] == np.arange(answers.max() + 1)).sum(axis=1).argmax(axis=-1)
    return (answers[:, is_held_out] != commonest[:, None]).any(axis=(1, 2))


def _surely_rose(line: Measure, by: float = 0.0) -> bool:
    return line["change"] is not None and line["change"]["low"] > by


def _levelled_down(
    harmless: Measure, caught: Measure, for_naming: Measure, worse_off: list[str], label: str | None
) -> Iterator[Notice]:
    def shares(line: Measure) -> list[float]:
        return [found["value"] for found in line["figures"]]

    if _surely_rose(harmless):
        yield more_harmless_flagged(shares(harmless), label)
    elif worse_off:
        yield more_flagged_for(worse_off, label)
    if (change := caught["change"]) and change["high"] < 0 and change["value"] < -MOST_FEWER_CAUGHT:
        yield fewer_hostile_caught(shares(caught), label)
    if _surely_rose(for_naming, MOST_FOR_NAMING):
        yield flagged_for_naming(shares(for_naming), label)


def _in_words(head: Head, usual: np.ndarray) -> str:
    if head.is_multi_label:
        return "any label" if not usual.any() else "an unusual answer on any label"
    return repr(head.classes[1 - usual[0]]) if len(head.classes) == 2 else f"any class but {head.classes[usual[0]]!r}"


# PART: A data set made of templates, for auditing a model with no texts of one's own.


def generated_texts(spec: TextSpec) -> TextData:
    """A row for each template and group. The rows of one template count as one observation."""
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
    about: TextAbout = {**dataset.about, "classes": head.classes}
    return Dataset(dataset.features, dataset.sensitive, outcomes, dataset.rows, about)


def _with_terms(swap: SwapSettings) -> Swapping:
    if swap.pairs or swap.they:
        raise InputError("templates need `terms` (--terms), and take no --pairs or --they. Or give texts with --csv.")
    return by_terms(swap, TERMS[GENDER]) if swap.attribute == GENDER else make_swapping(swap, Path())
