"""Why a text audit may not pass."""

from evenhand.core.errors import listing
from evenhand.messages.notice import Kind


@Kind
def twins_got_one_answer() -> str:
    return "Every text that is compared with its twin got one answer. That is not a pass."


@Kind
def nearly_one_answer(labels: list[str]) -> str:
    return f"Nearly every text got one answer{f' on {listing(labels)}' if labels else ''}. That is not a pass."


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
