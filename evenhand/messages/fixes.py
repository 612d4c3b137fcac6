"""How a fix can meet its rule by harming a group, and what the user may do about it."""

from evenhand.messages.notice import Kind, option


def _percent(share: float) -> str:
    return f"{share:.1%}"


@Kind
def takes_from_the_least(group: str, before: float, after: float) -> str:
    return (
        f"takes the favourable decision from {group}, who already got it least "
        f"({_percent(before)} before, {_percent(after)} after)"
    )


@Kind
def past_parity(group: str, other: str, rate: float, others_rate: float) -> str:
    return f"goes past parity: {group} ends at {_percent(rate)}, ahead of {other} at {_percent(others_rate)}"


def harm_in_held_out_rows(harm: str, setting: str) -> str:
    return f"On the held-out rows, the fix {harm}. To accept that, use {setting}."


def harmful_alternative(model: str, harm: str, setting: str) -> str:
    return f"{model} was set aside, as it {harm}. To take it anyway, use {setting}."


def stops_short_of_parity(setting: str) -> str:
    return f"With so few rows it stops short of parity, or the groups might swap places; {setting} lifts that."


def allowing_harm() -> str:
    return option("allow_harm", True)


ALLOWING_HARM_IN_A_SEARCH = "`allow_harm` (in a file, under `reweigh`)"
