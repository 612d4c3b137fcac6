"""What was audited, and who is worst off, in a few plain sentences."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from evenhand.core.errors import counted
from evenhand.data.columns.labels import denied
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS, METRICS
from evenhand.fairness.results import Audit, Figure, Gap, Interval, Part, Slice, find_parity
from evenhand.messages import audits as said
from evenhand.report.charts import FOUR_FIFTHS
from evenhand.report.parts import Placed, judged_parts, key_metrics, pooled_parts, slice_entry, whole_and_stages
from evenhand.report.sentences.analyses import estimate_sentences, gaps_by_estimator, search_sentences
from evenhand.report.sentences.contrasts import contrast_sentences
from evenhand.report.sentences.distances import shares_above
from evenhand.report.sentences.matched import matched_sentences, samples_names
from evenhand.report.sentences.verdict import incomplete_sentence
from evenhand.report.wording import TITLES, Terms, amount, group, interval, level, sentence_case, series


class _PlacedGap(NamedTuple):
    place: str
    part: Part
    gap: Gap
    range: Figure


def finding_sentences(audit: Audit, told: str | None = None) -> Iterator[str]:
    """Who is worst off, by how much, and how surely. A brief has `told` that already of one metric."""
    places = judged_parts(audit)
    metrics = key_metrics(audit, places[-1][1])[:2] if places else []
    for metric in metrics:
        if metric != told and (gaps := list(_gaps_in(metric, places))):
            surest = max(gaps, key=lambda found: (_surest_difference(found.gap), found.range["value"] or 0))
            yield _finding(audit, surest)
    yield from _funnel(audit)
    if audit["reference"] and metrics:
        yield _against_reference(audit, places, metrics[0])
    if "strata" in audit and metrics:
        yield from _simpson(audit, metrics[0])
    yield from contrast_sentences(audit)
    if "estimates" in audit and metrics:
        yield from gaps_by_estimator(audit, metrics[0])
    if "stages" not in audit and not any(one["metric"] in IMPACT_RATIOS for one in audit["requirements"]):
        good = " or ".join(audit.get("favourable_classes", []))
        yield from _impact([(place, part) for place, part in places if not good or part.get("class") == good])
    if flagged := [group(entry["slice"]) for entry in audit["slices"] if entry["flags"]]:
        fault = "Too small" if audit["task"] == "regression" else "Too small, or with one class only,"
        yield f"{fault} to judge alone: {series(flagged)}."


def analysis_sentences(audit: Audit) -> list[str]:
    """Matched cases, pooled and adjusted gaps and the search, for a summary that does without the other findings."""
    return [*matched_sentences(audit), *contrast_sentences(audit), *search_sentences(audit)]


def _surest_difference(gap: Gap) -> float:
    return gap["clearest"]["difference"]["value"] if gap["clearest"] else 0.0


def _gaps_in(metric: str, places: Iterable[Placed]) -> Iterator[_PlacedGap]:
    """Those that have a value or, where that is withheld, a pair that surely differs."""
    for place, part in places:
        for gap in part["gaps"]:
            widest = gap["range"]
            if gap["metric"] == metric and (widest["value"] is not None or gap.get("clearest")):
                yield _PlacedGap(place, part, gap, widest)


def _finding(audit: Audit, found: _PlacedGap) -> str:
    gap, metric = found.gap, found.gap["metric"]
    named = Terms.of(audit).title(metric, found.place)
    clearest = gap["clearest"]
    if METRICS[metric].is_of_pairs:
        return _distance(audit, found, named)
    if not clearest and found.range["low"]:
        return (
            f"No group surely differs in {named}. The widest gap, by {' × '.join(gap['by'])}, rests on too few cases."
        )
    if not clearest:
        return (
            f"No group surely differs in {named}. The widest gap, by {' × '.join(gap['by'])}, is "
            f"{amount(metric, found.range['value'])}, which chance alone could give; the true gap could be "
            f"anything up to {amount(metric, found.range['high'])}."
        )

    def level_of(values: Slice) -> str:
        if "values" in clearest and values in (pair := [clearest["lower"], clearest["higher"]]):
            return level(metric, clearest["values"][pair.index(values)])
        return level(metric, slice_entry(found.part, values)["metrics"][metric]["value"])

    worst, difference = gap["worst_off"], clearest["difference"]
    worse, better = clearest["lower"], clearest["higher"]
    if worst == gap["highest"]:
        worse, better = better, worse
    standing = "worse off" if worst else "lower"
    if worst == worse:
        standing = "worst off"
    text = (
        f"{sentence_case(named)}: {group(worse)} is {standing}, at {level_of(worse)} against {level_of(better)} "
        f"for {group(better)}{' on the cases that have both' * ('values' in clearest)}. "
        f"With {100 * audit['confidence']:g}% confidence that gap is between "
        f"{amount(metric, difference['low'], unit=False)} and {amount(metric, difference['high'])}."
    )
    if worst and worst != worse and "values" not in clearest:
        rows = counted(slice_entry(found.part, worst)["rows"], "row")
        text += f" {group(worst)} looks worst, at {level_of(worst)}, but is less sure with {rows}."
    return text


def _distance(audit: Audit, found: _PlacedGap, named: str) -> str:
    gap = found.gap
    if not (pair := gap["clearest"]):
        by = " × ".join(gap["by"])
        return f"No two groups are surely spread differently. The {named} by {by} is {interval(found.range)}."
    lower, higher = group(pair["lower"]), group(pair["higher"])
    return (
        f"The {named} between {lower} and {higher} is {interval(pair['difference'])}: of {lower}, "
        f"{shares_above(audit, found.part, pair['values'], higher)}."
    )


def _funnel(audit: Audit) -> Iterator[str]:
    """Where in a funnel each attribute's groups part."""
    for name in audit["sensitive"] if "stages" in audit else []:
        places = whole_and_stages(audit)
        ratios = [f"{interval(find_parity(part, [name])['impact_ratio'])} {place}" for place, part in places]
        yield f"The impact ratio by {name} is {series([*ratios[1:], ratios[0]], len(ratios))}."


def _against_reference(audit: Audit, places: list[Placed], metric: str) -> str:
    differing = []
    for place, part in places:
        for entry in part["slices"]:
            test = entry.get("against_reference", {}).get(metric)
            if test and test["significant"]:
                differing.append(f"{group(entry['slice'])} {place}".strip())
    reference = f"the reference, {group(audit['reference'])}, in {_what_differs(audit, metric)}"
    if not differing:
        shown = " that is shown" if metric in audit.get("withheld", []) else ""
        return f"No group{shown} differs significantly from {reference}."
    return f"Significantly different from {reference}: {series(differing, 6)}."


def _what_differs(audit: Audit, metric: str) -> str:
    return "distribution" if METRICS[metric].is_of_pairs else Terms.of(audit).title(metric)


def _simpson(audit: Audit, metric: str) -> Iterator[str]:
    differs_pooled = any(found.gap["clearest"] for found in _gaps_in(metric, pooled_parts(audit)))
    differs_within = any(found.gap["clearest"] for found in _gaps_in(metric, judged_parts(audit)))
    named = _what_differs(audit, metric)
    if metric in audit.get("withheld", []):
        return
    if differs_pooled and not differs_within:
        yield (
            f"Over all rows together the groups differ in {named}, but within no stratum is that sure: "
            "it may come from which stratum people are in."
        )
    elif differs_within and not differs_pooled:
        yield f"Over all rows together no gap in {named} shows; pooling the strata hides it."


def _impact(places: list[Placed]) -> Iterator[str]:
    """The lowest impact ratio, of those that are surely low if any is. Without decisions, the scoring ratio."""
    for name in ("impact_ratio", "scoring_ratio"):
        ratios: dict[str, Interval] = {}
        for place, part in places:
            for entry in part["parity"]:
                ratio = entry[name]
                if ratio["value"] is not None:
                    ratios[f"{' × '.join(entry['by'])} {place}".strip()] = ratio
        if ratios:
            where, lowest = min(ratios.items(), key=lambda found: (found[1]["high"] >= FOUR_FIFTHS, found[1]["value"]))
            side = _side_of_four_fifths(lowest)
            yield f"The {TITLES[name]} by {where} is {interval(lowest)}, {side} the four-fifths mark of 0.8."
            return


def _side_of_four_fifths(ratio: Interval) -> str:
    if ratio["high"] < FOUR_FIFTHS:
        return "below"
    return "above" if ratio["low"] >= FOUR_FIFTHS else "not surely either side of"


def setting_sentences(audit: Audit) -> Iterator[str]:
    """What was audited, and under which assumptions."""
    lists = f" in {counted(audit['lists'], 'list')}" if "lists" in audit else ""
    matched = audit.get("matched")
    cases = f", with {counted(matched['cases'], 'matched case')}" if matched else ""
    text = f"{counted(audit['rows'], 'row')}{lists}{cases}."
    if audit["selected"]:
        text += f" {sentence_case(Terms.of(audit).positive)} means {audit['selected']}."
    yield f"{text} {_direction(audit)}"
    if unknown := [f"{name} for {counted(count, 'row')}" for name, count in audit["unknown"].items() if count]:
        yield f"Unknown: {series(unknown, 6)}, shown as the group (missing)."
    if "incomplete" in audit and not audit["requirements"]:
        yield incomplete_sentence(audit)
    adjustments = []
    if audit["weighted"]:
        adjustments.append("survey weights")
    if lists:
        adjustments.append("the rivalry within a list")
    if matched:
        adjustments += ["the pairing within each case", *["the choice of names"] * samples_names(matched)]
    elif audit["clustered"]:
        adjustments.append("duplicates and twins" if "text" in audit else "several rows from one person")
    if adjustments:
        yield f"Intervals allow for {series(adjustments)}."
    yield from audit.get("remarks", [])
    yield from withheld_sentences(audit)
    yield from estimate_sentences(audit)


def _direction(audit: Audit) -> str:
    is_assumed = audit["favourable_assumed"]
    if audit["task"] == "regression":
        assumed = " (assumed; set favourable to 0 if a low one is)" if is_assumed else ""
        return f"A {'high' if audit['favourable'] else 'low'} value is favourable{assumed}."
    if good := audit.get("favourable_classes"):
        return f"Getting {' or '.join(good)} is favourable, and any other class is not."
    if good is not None:
        return "Nobody is called worst off in a class until you name the good ones, with --favourable-classes."
    assumed = " (assumed; set favourable to 0 if it is a harm)" if is_assumed else ""
    if "lists" in audit and not audit["selected"]:
        return f"A high place is {'favourable' if audit['favourable'] else 'the harm'}{assumed}."
    terms = Terms.of(audit)
    # With classes, the report is not turned to the favourable side, and so has no word for it.
    is_implied = terms.favourable in (terms.positive, denied(terms.positive))
    other_side = "" if is_implied else f", and being {terms.favourable} is favourable"
    outcome = "favourable" if audit["favourable"] else f"the harm{other_side}"
    return f"Being {terms.positive} is {outcome}{assumed}."


# Figures that are withheld


def shows_withheld(audit: Audit) -> bool:
    """Whether it is in a metric that a reader sees first."""
    return not set(audit.get("withheld", [])).isdisjoint(key_metrics(audit, audit)[:3])


def withheld_sentences(audit: Audit) -> Iterator[str]:
    if metrics := audit.get("withheld"):
        yield said.figures_withheld(series(map(Terms.of(audit).title, metrics), 6))


def withheld_caveat(audit: Audit) -> Iterator[str]:
    if shows_withheld(audit):
        yield said.some_figures_withheld()
