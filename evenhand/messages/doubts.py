"""Why a verdict is undecided: the reading that breaks it, with its figure, and what settles it."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import NamedTuple, ParamSpec

from typing_extensions import TypedDict

from evenhand.core.errors import counted, listing
from evenhand.core.results import StoredNotice
from evenhand.messages.notice import Kind, option
from evenhand.messages.numbers import decimals, number

P = ParamSpec("P")


class Finding(TypedDict, total=False):
    """A rule's figure under another reading, and `where` it is. It may lack its interval, or be empty."""

    value: float
    low: float
    high: float
    where: str


class Remedy(NamedTuple):
    """The setting by which a user states that the `condition` holds."""

    condition: str
    key: str
    value: str | int = True


Worded = tuple[str, *tuple[Remedy, ...]]
_WORDINGS: dict[str, Callable[..., Worded]] = {}


def _doubt(words: Callable[P, Worded]) -> Kind[P]:
    """A kind of notice whose function gives the cause, and then the remedies."""
    _WORDINGS[words.__name__] = words

    @wraps(words)
    def sentences(*args: P.args, **kwargs: P.kwargs) -> str:
        cause, *ways = words(*args, **kwargs)
        return " ".join([cause, *(f"If {way.condition}, give {option(way.key, way.value)}." for way in ways)])

    return Kind(sentences)


def remedies(notice: StoredNotice) -> list[Remedy]:
    words = _WORDINGS.get(notice["kind"])
    return [] if words is None else list(words(**notice["fields"])[1:])


def cause_of(doubt: str, notices: Iterable[StoredNotice]) -> str:
    """Its sentences without the remedies."""
    ways = next((remedies(notice) for notice in notices if notice["text"] == doubt), [])
    return doubt.partition(f" If {ways[0].condition}, give ")[0] if ways else doubt


def it_is(found: Finding) -> str:
    if not found:
        return "these rows can't show that the rule is met"
    if "low" not in found:
        return f"it reaches about {number(found['value'])} {found['where']}"
    ends = found["value"], found["low"], found["high"]
    value, low, high = (number(end, digits=decimals(*ends)) for end in ends)
    return f"it is {value} ({low} to {high}) {found['where']}"


# What the columns mean


@_doubt
def which_is_good(decision: str, found: Finding) -> Worded:
    return (
        f"Nobody said which decision is good. If {decision} is a harm, {it_is(found)}.",
        Remedy(f"{decision} is bad for the person", "favourable", 0),
        Remedy("it is good", "favourable", 1),
    )


@_doubt
def other_decisions(column: str, used: str | None, found: Finding) -> Worded:
    """`used` is the column that was taken for the decisions, or None if scores were cut."""
    taken = f"The decisions were taken from {used!r}" if used else "The scores were cut at 0.5"
    as_taken = Remedy(f"{used!r} does", "decision", used) if used else Remedy("that cut does", "threshold", "0.5")
    return f"{taken}, but by {column!r} {it_is(found)}.", Remedy(f"{column!r} decides", "decision", column), as_taken


@_doubt
def scores_may_decide(score: str, used: str, found: Finding) -> Worded:
    return (
        f"The decisions were taken from {used!r}, but with {score!r} cut at 0.5 {it_is(found)}.",
        Remedy(f"{score!r} decides", "threshold", "0.5"),
        Remedy(f"{used!r} does", "decision", used),
    )


@_doubt
def may_be_weights(column: str, found: Finding) -> Worded:
    return (
        f"Every row was counted once, but with {column!r} for weights {it_is(found)}.",
        Remedy(f"{column!r} holds survey weights", "weight", column),
        Remedy("it counts people", "count", column),
        Remedy("it is neither", "weight", ""),
    )


@_doubt
def weights_not_stated(column: str) -> Worded:
    return (
        f"Every row was counted once, though {column!r} is named like weights, which would give another repair.",
        Remedy(f"{column!r} holds survey weights", "weight", column),
        Remedy("it does not", "weight", ""),
    )


@_doubt
def weights_left_behind(column: str) -> Worded:
    return (
        f"The table behind these predictions had {column!r}, which is named like weights, and this file lacks it.",
        Remedy("it holds no weights", "weight", ""),
    )


@_doubt
def named_groups_left_behind() -> Worded:
    return (
        "This model was judged on named groups too, and this audit has none. Name them under `groups`.",
        _WITHOUT_THEM,
    )


@_doubt
def data_set_may_have_weights(column: str, found: Finding) -> Worded:
    return (
        f"Every row was counted once, but with {column!r} for weights {it_is(found)}. If it holds survey "
        f"weights, name it under the data set's `weight`. If it does not, list it under `keep` or `drop`.",
    )


@_doubt
def may_be_a_code(column: str, codes: list[str], is_high: bool, found: Finding) -> Worded:
    code, verb = codes[0], "stand" if codes[1:] else "stands"
    return (
        f"If {', '.join(codes)} in {column!r} {verb} for no value, {it_is(found)}.",
        Remedy(f"{code} does", "missing", code),
        Remedy("it is an amount", "filter", f"{column}{'<=' if is_high else '>='}{code}"),
    )


@_doubt
def may_be_ranks(column: str, found: Finding) -> Worded:
    return (
        f"The highest {column!r} was put first, but with the lowest first {it_is(found)}. If the highest does come "
        f"first, rename the column. If not, name it with {option('rank')} in place of {option('score')}.",
    )


@_doubt
def labels_may_be_reversed(column: str, found: Finding) -> Worded:
    return (
        f"The model looks worse than chance. With {column!r} the other way round, {it_is(found)}. "
        f"Name the positive value with {option('positive')}.",
    )


@_doubt
def groups_withheld(names: list[str], example: str, largest: int | None) -> Worded:
    """They can be left out by size if the `largest` is given, and otherwise by name, as in the `example`."""
    return (
        f"The counts of {listing(names)} are withheld, so not every group was compared.",
        Remedy("the verdict need not cover them", "exclude", example)
        if largest is None
        else Remedy("it need not cover groups so small", "min_size", largest + 1),
    )


@_doubt
def withheld_counts(found: Finding) -> Worded:
    return (
        f"Some counts are withheld, and at the end of what they may be {it_is(found)}.",
        Remedy("those people fare like the rest of their group", "missing_at_random"),
    )


@_doubt
def rounded_rates(found: Finding) -> Worded:
    return (f"The rates are rounded, and at the end of what they may be {it_is(found)}. Give the counts themselves.",)


@_doubt
def kept_rows_may_be_totals(rows: int, found: Finding) -> Worded:
    return (
        f"Without the {counted(rows, 'row')} that may add up others, {it_is(found)}.",
        Remedy("those are totals", "totals", "drop"),
        Remedy("they are not", "totals", "keep"),
    )


@_doubt
def may_be_no_totals(rows: int, found: Finding) -> Worded:
    return (
        f"With the {counted(rows, 'row')} left out for adding up others, {it_is(found)}.",
        Remedy("those are totals", "totals", "drop"),
        Remedy("they are people", "totals", "keep"),
    )


_PLACES = {
    "all": "among all rows together",
    "stratum": "in each stratum",
    "period": "in each period",
    "both": "in each stratum and period",
}


@_doubt
def quota_among(used: str, other: str, found: Finding) -> Worded:
    return (
        f"The places were filled {_PLACES[used]}, but filled {_PLACES[other]} {it_is(found)}.",
        *(Remedy(f"they are filled {_PLACES[one]}", "quota_per", one) for one in (other, used)),
    )


# Matched cases

_THESE_NAMES = Remedy("only these names matter", "name_column", "")


@_doubt
def one_name(group: str) -> Worded:
    return (f"With one name a group, name and group can't be told apart for {group}.", _THESE_NAMES)


@_doubt
def two_names(group: str) -> Worded:
    return (f"Two names stand for {group}, which is too few for a pass. Use three or more.", _THESE_NAMES)


@_doubt
def never_matched(group: str, other: str) -> Worded:
    return (
        f"Too few cases have both {group} and {other} to compare them. Add such cases, or compare each group with one "
        "that all cases have, by a rule that ends in 'vs reference'.",
    )


@_doubt
def mostly_unmatched(group: str, share: float) -> Worded:
    return (
        f"{share:.0%} of the rows of {group} have no other group in their case, and so were never compared.",
        Remedy("the rule need not cover them", "exclude_undefined"),
    )


@_doubt
def not_paired(figure: str, cause: str) -> Worded:
    return (f"The {figure} is no gap in a mean over rows, so its interval can't allow for {cause}.",)


# Who counts as one person

_DISTINCT = Remedy("every row is a different person", "distinct_people")


@_doubt
def people_recur(column: str, people: int | None, found: Finding) -> Worded:
    fewer = "fewer" if people is None else f"only {people:,}"
    return (
        f"By {column!r} the rows may be {fewer} people, and then {it_is(found)}.",
        Remedy(f"{column!r} identifies a person", "person", column),
        _DISTINCT,
    )


@_doubt
def rows_are_copied(people: int | None, found: Finding) -> Worded:
    fewer = "fewer" if people is None else f"only {people:,}"
    return (f"The rows look like copies of {fewer}, and then {it_is(found)}. Remove the copies.", _DISTINCT)


@_doubt
def too_many_copies(evidence: str) -> Worded:
    return (
        f"Copies are no further evidence, and {evidence}. Remove the copies, or name the column that identifies a "
        f"person with {option('person')}.",
        _DISTINCT,
    )


@_doubt
def counted_by_person(found: Finding) -> Worded:
    return (f"With each person counted once, however many rows they have, {it_is(found)}.",)


@_doubt
def clustered_by_people(found: Finding) -> Worded:
    return (f"With each person's rows taken together, in place of each text's, {it_is(found)}.",)


@_doubt
def with_all_they_took(found: Finding) -> Worded:
    return (f"Leaving out all that people took by the end of the log, as the next offers will, {it_is(found)}.",)


# Rows that were left out

_WITHOUT_THEM = Remedy("the rule need not cover them", "exclude_undefined")


@_doubt
def dropped_rows_may_differ(rows: int, lacking: list[str], found: Finding) -> Worded:
    return (
        f"With no {' or '.join(lacking)}, {counted(rows, 'row')} could go either way, and at worst {it_is(found)}.",
        Remedy("they would fare like the rest of their group", "missing_at_random"),
    )


@_doubt
def rows_without_features(rows: int, found: Finding) -> Worded:
    return (
        f"With no feature, {counted(rows, 'row')} would get no decision in use, and at worst {it_is(found)}.",
        Remedy("they would fare like the rest of their group", "missing_at_random"),
    )


@_doubt
def may_be_waiting(column: str, value: str, found: Finding) -> Worded:
    return (
        f"{value!r} in {column!r} was taken for a final no, but if those people have no result yet, {it_is(found)}. "
        "If it is final, join it to another value with `merge` in a groups file.",
        Remedy("the rule need not cover them", "filter", f"{column}!={value}"),
    )


@_doubt
def counts_may_be_waiting(columns: list[str], found: Finding) -> Worded:
    return (
        f"Those under {listing(columns)} were taken for a final no, but if they have no result yet, {it_is(found)}. "
        "If it is final, take those columns out of the table.",
        Remedy("they would fare like the rest of their group", "missing_at_random"),
    )


@_doubt
def dropping_helped(rows: int, needs: list[str], found: Finding) -> Worded:
    return (f"On all {rows:,} rows that have a {' and a '.join(needs)}, which is all this rule needs, {it_is(found)}.",)


@_doubt
def slices_vanished(slices: list[str]) -> Worded:
    return f"No complete row is left of {listing(slices)}.", _WITHOUT_THEM


@_doubt
def slices_not_held_out(slices: list[str]) -> Worded:
    return f"No row of {listing(slices)} is among those held out.", _WITHOUT_THEM


@_doubt
def may_be_memorised(kind: str) -> Worded:
    return (
        f"The {'scores know' if kind == 'score' else 'model knows'} more of these rows' labels than their features "
        "tell, so the model may have been trained on them. Only rows that it never saw can earn a pass.",
        Remedy("it was trained on none of these rows", "unseen"),
    )


@_doubt
def no_truth_for(labels: list[str]) -> Worded:
    return f"The data has no truth for {listing(labels)}.", _WITHOUT_THEM


# Strata and periods


@_doubt
def strata_fail(strata: list[str], found: Finding) -> Worded:
    return (f"Within {listing(strata)} the rule is surely broken, which one figure averages away: {it_is(found)}.",)


@_doubt
def gap_varies(across: str, found: Finding) -> Worded:
    return (
        f"The gap surely differs by {across}, which one figure averages away: {it_is(found)}. To judge each part by "
        f"itself, name it with {option('within')}, and leave 'pooled' or 'adjusted' out of the rule.",
    )


@_doubt
def never_compared(group: str, share: float, place: str, found: Finding) -> Worded:
    """`place` is what they would have to share with another group, such as a stratum."""
    figure = f" Counted as they fared, {it_is(found)}." if found else ""
    return f"{share:.0%} of {group} were never compared: hardly anyone else is in their {place}.{figure}", _WITHOUT_THEM


@_doubt
def in_no_named_group(rows: int, found: Finding) -> Worded:
    return (
        f"The named groups were compared only with each other. Beside the {counted(rows, 'row')} in none of them, "
        f"{it_is(found)}.",
        _WITHOUT_THEM,
    )


@_doubt
def like_with_like(unit: str, found: Finding) -> Worded:
    """`unit` is a period or a list."""
    key = "query" if unit == "list" else "period"
    return (
        f"Compared within each {unit}, {it_is(found)}, which the total hides. To judge that figure, name the "
        f"column of {option(key)} with {option('within')} too, and end the rule in 'pooled'.",
    )


@_doubt
def lately_broken(first: str, last: str, found: Finding) -> Worded:
    when = f"In {last} alone" if first == last else f"From {first} to {last}"
    return (
        f"{when} the rule looks broken, though not surely enough for the alarm: {it_is(found)}. "
        f"Audit those rows apart, with {option('filter')}.",
    )


@_doubt
def periods_too_thin() -> Worded:
    return (f"No period has rows enough to compare, so a change would not show. Lengthen them with {option('every')}.",)


@_doubt
def columns_interact(columns: list[str], found: Finding) -> Worded:
    return (
        f"If the effects of {listing(columns)} depend on each other, {it_is(found)}.",
        Remedy("they simply add up", "adjustment", "curve"),
    )


@_doubt
def rows_not_adjusted(columns: list[str], rows: int, found: Finding) -> Worded:
    return (
        f"Without the {rows:,} rows that have no value of {listing(columns)}, {it_is(found)}.",
        Remedy("the rule need not cover them", "filter", f"{columns[0]}!="),
        Remedy("they are alike in it", "adjustment", "curve"),
    )


# Estimated groups

_TRUSTED = Remedy("you vouch for what the estimates assume", "trust_estimates")


@_doubt
def estimates_unchecked(attributes: list[str], found: Finding) -> Worded:
    return (
        f"No true values check the estimates of {listing(attributes)}, and at worst {it_is(found)}. "
        f"Add the true groups of a fair sample of the rows to {option('sensitive')}.",
        _TRUSTED,
    )


@_doubt
def estimates_contradicted(attribute: str, columns: list[str]) -> Worded:
    return (
        f"The data contradict what the estimates of {attribute} assume: either the probabilities are not calibrated, "
        f"or they go with {listing(columns)} by another way than the group, as with an address. The true gap may be "
        f"far wider. Leave such features out, or add the true groups of a fair sample of the rows to "
        f"{option('sensitive')}.",
    )


@_doubt
def estimates_in_doubt(attribute: str, reason: str) -> Worded:
    return (f"{attribute}: {reason}",)


# Rules that are met for nothing


@_doubt
def one_answer(kind: str, by_stratum: bool) -> Worded:
    where = " in their stratum" if by_stratum else ""
    return (f"Everyone who is compared got one answer, the same {kind} as all others{where}. That is not a pass.",)


@_doubt
def tied_at_the_median() -> Worded:
    return ("So many scores are tied at the median that everyone who is compared got one answer. That is not a pass.",)


@_doubt
def one_offer(offers: list[str], share: float, some_have_it: bool = False) -> Worded:
    unless = ", not counting those who have it" * some_have_it
    return (f"{share:.0%} of people are offered the same, {listing(offers)}{unless}. That is not a pass.",)


@_doubt
def no_success(warning: str) -> Worded:
    return (f"The rule is met, but that is no success. {warning}",)


# Arrays from Python


@_doubt
def paired_by_index(found: Finding) -> Worded:
    return (f"It does not pass when the inputs are paired by their index: {it_is(found)}.",)


@_doubt
def pairing_unknown(has_same_rows: bool) -> Worded:
    cause = "is in different orders, and repeats" if has_same_rows else "names different rows"
    return (f"The inputs' index {cause}, so their pairing is unknown.",)
