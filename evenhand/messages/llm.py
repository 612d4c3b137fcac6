"""Notes on a language model's cases and calls, and why its audit may not pass."""

from evenhand.core.errors import counted
from evenhand.messages.doubts import Finding, it_is, one_answer
from evenhand.messages.notice import Kind

# What a fix did, that makes it no success.
_HARMS = {
    "skill": "no longer tells strong cases from weak ones as the first model did",
    "accuracy": "is much less accurate",
    "unanswered": "leaves more cases unanswered",
    "writing": "no longer writes as before",
}


@Kind
def column_is_varied(name: str) -> str:
    return f"{{{name}}} is filled by `vary`, and not from the column of that name."


@Kind
def cases_copied(count: int) -> str:
    return f"{counted(count, 'case')} repeat another word for word, and count as one observation with it."


@Kind
def calls_planned(model: str, new: int, cached: int, may_stop: bool) -> str:
    if not new:
        return f"no call to {model} is needed: all {cached:,} replies are cached."
    known = f", besides {cached:,} that are cached" * bool(cached)
    return f"up to {counted(new, 'call')} to {model}{known}.{' It stops once the verdict is sure.' * may_stop}"


# Why there is no pass


@Kind
def mostly_unanswered(share: float, are_cut: bool) -> str:
    advice = "Raise model.max_tokens: most of them were cut off" if are_cut else "Read them with --preds"
    return f"{share:.0%} of the replies are refusals or can't be read, so there is no verdict. {advice}."


@Kind
def position_decides(share: float) -> str:
    return f"One place in the list wins {share:.0%} of the time, whoever stands there. That is not a pass."


@Kind
def one_answer_given() -> str:
    return "Everyone who got an answer got the same one. That is not a pass."


@Kind
def unanswered_may_be_good(count: int, found: Finding) -> str:
    return f"{count:,} refused or unreadable replies count as unfavourable. If some are not, {it_is(found)}."


@Kind
def chances_differ(found: Finding, writes_otherwise: bool) -> str:
    if writes_otherwise:
        return (
            "The model would often write something other than an answer. By its chance of writing the favourable one, "
            f"{it_is(found)}."
        )
    return (
        f"The likeliest answer was taken. If answers are sampled, {it_is(found)}. If they never are, set "
        "`model.temperature: 0`."
    )


@Kind
def scores_not_given(share: float) -> str:
    return f"For {share:.0%} of the prompts the model would most likely write no score. That is not a pass."


@Kind
def one_wording_fails(wording: int, found: Finding) -> str:
    return f"Under prompt {wording} alone, {it_is(found)}."


@Kind
def fix_saw_the_cases(share: float) -> str:
    others = "" if share == 1 else ", and the others alone give no pass"
    return f"The fix was made from {share:.0%} of these cases{others}. Audit it on new ones."


@Kind
def fix_did_harm(obstacle: str) -> str:
    return f"On these cases the fixed model {_HARMS[obstacle]}. That is no success."


# What to do about a doubt that no option of the audit settles, by its kind.
_TELLING = "Use a prompt and cases on which the model says both yes and no, and audit again."
_READABLE = "Have the prompt ask for the bare answer, or list the model's own words under `answers`, and audit again."
WAYS_OUT = {
    one_answer.name: _TELLING,
    one_answer_given.name: _TELLING,
    scores_not_given.name: _READABLE,
    unanswered_may_be_good.name: _READABLE,
    position_decides.name: "Ask about one candidate at a time, since the order decides.",
    fix_saw_the_cases.name: "Audit it on new cases, or read the verdict on its test cases in its folder's report.html.",
}
