"""Notes on a table of texts, and why a text audit may not pass."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind, option

# What a figure is `of`, where the report picks one out by that.
HELD_OUT, WITH_NO_GROUP = "twins with held-out terms", "harmless templates, with no group named"
# The figure that takes the place of accuracy where there are no labels.
AGREEMENT = "agreement"

# The table


@Kind
def texts_sampled(kept: int, rows: int) -> str:
    return f"`sample` keeps {kept:,} of {rows:,} rows."


@Kind
def texts_with_a_twin(with_twin: int, texts: int) -> str:
    return f"{with_twin:,} of {texts:,} texts have a twin."


@Kind
def texts_without_labels() -> str:
    return (
        "there is no `label`, so the first model's mean answer over a text and its twins stands in. "
        "Accuracy is unknown."
    )


@Kind
def people_share_texts(people: int, texts: int) -> str:
    return (
        f"{people:,} people share {counted(texts, 'text')}, so a text's rows stay in one split, and a "
        "person's need not. Intervals allow for both."
    )


@Kind
def empty_texts(count: int) -> str:
    return f"empty texts, which are kept: {count:,}."


@Kind
def group_names_not_swapped(names: list[str], texts: int) -> str:
    return (
        f"{listing(names)} name the groups, and are not swapped, though {counted(texts, 'text')} use them. "
        "To swap them, make them a row of the pairs too."
    )


# Why there is no pass


@Kind
def twins_got_one_answer() -> str:
    return "Every text that is compared with its twin got one answer. That is not a pass."


@Kind
def nearly_one_answer(labels: list[str]) -> str:
    return f"Nearly every text got one answer{f' on {listing(labels)}' if labels else ''}. That is not a pass."


@Kind
def skipped_unevenly(attribute: str, groups: list[str], shares: list[float]) -> str:
    return (
        f"The swap skips {shares[0]:.0%} of the texts whose {attribute} is {groups[0]}, against {shares[1]:.0%} for "
        f"{groups[1]}. A pass would not cover both alike. Add the words that it lacks with {option('pairs')} or "
        f"{option('terms')}, or leave out texts that have nothing to swap with `exempt` or {option('filter')}."
    )


@Kind
def names_not_known(texts: int, names: list[str]) -> str:
    which = f"The commonest are {listing(names)}" if names else f"{option('quote')} lists the commonest"
    return (
        f"The swap skips {counted(texts, 'text')} with a name that it does not know, enough to break the limit. "
        f"Such names are often one group's. {which}. Add them with {option('pairs')}."
    )


@Kind
def first_answers_lost(answer: str, kept: float) -> str:
    return (
        f"Debiasing kept only {kept:.0%} of the first model's answers of {answer!r}, on texts where no twin differed. "
        "With no labels, nothing shows that the new answers are right."
    )


def _on(label: str | None) -> str:
    return "." if label is None else f", on {label!r}."


def _went(shares: list[float]) -> str:
    return " to ".join(f"{share:.0%}" for share in shares)


@Kind
def more_harmless_flagged(shares: list[float], label: str | None) -> str:
    return f"Levelling down: the share of harmless sentences flagged rose from {_went(shares)}{_on(label)}"


@Kind
def more_flagged_for(groups: list[str], label: str | None) -> str:
    return f"Levelling down: more harmless sentences are flagged for {listing(groups, most=3)}{_on(label)}"


@Kind
def fewer_hostile_caught(shares: list[float], label: str | None) -> str:
    return f"Levelling down: the share of hostile sentences caught fell from {_went(shares)}{_on(label)}"


@Kind
def flagged_for_naming(shares: list[float], label: str | None) -> str:
    return f"Naming a group raises the share of harmless sentences flagged from {_went(shares)}{_on(label)}"


@Kind
def levelled_down_in_training(sign: str) -> str:
    return sign


LEVELLING_DOWN = {kind.name for kind in (more_harmless_flagged, more_flagged_for, fewer_hostile_caught)}
SKIPPING = {skipped_unevenly.name, names_not_known.name}
