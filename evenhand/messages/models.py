"""Notices about models: while one is trained, where a fix does harm, and when a stored one predicts."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind, option
from evenhand.messages.numbers import number

# Tabular models


@Kind
def trained_on_a_sample(rows: int, sampled: int) -> str:
    return f"{rows:,} rows; a sample of {sampled:,} sets the encoding and validates."


@Kind
def setting_without_effect(key: str) -> str:
    return f"reweigh.{key} has no effect with this objective."


@Kind
def before_the_search(outlook: str) -> str:
    return f"before the search: {outlook}"


@Kind
def after_the_search(choice: str) -> str:
    return f"on the validation rows: {choice}"


@Kind
def no_repair_tried(reason: str) -> str:
    return f"no repair is tried: {reason}."


@Kind
def fitting_peers() -> str:
    return "fitting fairlearn's mitigators, which can take minutes."


@Kind
def peer_left_out(name: str, reason: str) -> str:
    return f"{name} is left out: {reason}."


# The user's own model


@Kind
def model_takes_columns(columns: list[str]) -> str:
    return f"the model takes {listing(columns, most=30)} as the file has them, and prepares them itself."


@Kind
def model_names_other_columns(columns: list[str]) -> str:
    return f"the model also takes columns that are not among the data set's features: {listing(columns, most=30)}."


@Kind
def class_taken_as_positive(number: int, values: list[str]) -> str:
    return f"the model's class {number} is taken to mean {listing(values)}, since its scores for that class fit best."


@Kind
def score_without_features() -> str:
    return "there are no features, so a correction has only the score to go by. Add the model's features as columns."


@Kind
def model_given(kind: str, name: str, sha256: str | None, is_unseen: bool, looks_memorised: bool) -> str:
    """`kind` is "fitted" or "score"."""
    if is_unseen:
        seen = "its owner states that it was trained on none of these rows"
        seen += ", though it knows more of their labels than their columns tell" * looks_memorised
    else:
        seen = "it may have been trained on these rows"
        seen += ", though a test found no sign of memorising" * (not looks_memorised)
    if kind == "score":
        return f"the model behind the scores in {name!r} was not retrained, and {seen}."
    digest = f" (SHA-256 {sha256[:16]}…)" if sha256 else ""
    return f"the model, {name}{digest}, came fitted and was not retrained; {seen}."


# Text classifiers


@Kind
def cache_too_large() -> str:
    return "the frozen layers' outputs would take over 4 GiB, so they are not cached."


@Kind
def cache_unfaithful() -> str:
    return "this architecture's frozen layers can't be cached, so they run at every step."


@Kind
def resuming(step: int, steps: int) -> str:
    return f"resuming from a checkpoint at step {step} of {steps}."


@Kind
def already_a_classifier(model: str) -> str:
    return f"{model} is already a classifier. With baseline.num_epochs 0, it is taken as it is."


@Kind
def training_texts_cut(tokens: int, texts: int) -> str:
    return f"cut to {tokens} tokens (max_length): {counted(texts, 'training text')}."


@Kind
def no_blending(reason: str) -> str:
    return f"blending can't be used, as {reason}. Debiasing goes on without it."


@Kind
def partial_blending(reached: int, pairs: int) -> str:
    return f"blending reaches {reached:,} of {pairs:,} word pairs: those that are one token each."


@Kind
def new_head(model: str) -> str:
    return f"{model} has other classes than the data, so it gets a new head."


@Kind
def unused_weights(model: str, names: list[str]) -> str:
    return f"{model} has weights that its architecture does not use: {listing(names, most=4)}."


@Kind
def missing_weights(model: str, names: list[str]) -> str:
    return f"{model} has no weights for {listing(names, most=4)}, so they start from random numbers."


@Kind
def no_attention(reason: str) -> str:
    return reason


@Kind
def training_for_the_map(epochs: int) -> str:
    return f"training a classifier for {epochs} epochs, for the data map."


# The recommender


@Kind
def not_held_to_parity(slices: list[str]) -> str:
    return f"under parity.min_size training rows, so not held to parity: {listing(slices)}."


@Kind
def no_answers_yet(folder: str) -> str:
    return f"no rater has answered in {folder}/, so the policy is passed on as it is. `evenhand ask` writes a sheet."


@Kind
def sheets_read(counts: dict[str, int]) -> str:
    summary = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())
    return f"the sheets: {summary}."


@Kind
def table_of_raters(table: str) -> str:
    return f"{table} is read as a table of the raters."


@Kind
def taken_for_the_rater(column: str, table: str) -> str:
    return f"{column!r} in {table} is taken for the rater."


@Kind
def feedback_names_no_customer(table: str) -> str:
    return f"{table} names no customer in a column `row`, so its answers are taken to hold for all customers."


@Kind
def higher_ratings_are_better(table: str, settings: str) -> str:
    return f"in {table}, a higher rating is taken as better. If 1 is best, set `lower_is_better: true` in {settings}."


@Kind
def items_not_offered(answers: int, examples: list[str]) -> str:
    return f"skipped {counted(answers, 'answer')} about items that the log lacks, such as {listing(examples)}."


@Kind
def raters_attributes(columns: list[str]) -> str:
    return f"the raters' own attributes are taken to be {listing(columns)}."


@Kind
def varies_within_a_rater(column: str) -> str:
    return (
        f"{column!r} is not used as an attribute of the raters, since it differs between one rater's answers. "
        "If it is theirs, say who gave each answer in a column `rater`."
    )


@Kind
def feedback_columns_unused(columns: list[str]) -> str:
    return (
        f"not used in the feedback: {listing(columns)}. To group the raters by one, list it under `sensitive` in the "
        "folder's dataset.yaml."
    )


@Kind
def raters_lack_attributes(count: int, of: int, columns: list[str]) -> str:
    return f"{count:,} of the {of:,} raters lack a value among {listing(columns)}, so their group is (missing)."


@Kind
def items_without_a_reward(count: int, examples: list[str]) -> str:
    return f"the reward model does not know {counted(count, 'item')}, such as {listing(examples)}. They get the mean."


@Kind
def too_few_to_hold_out(fewest: int) -> str:
    return f"agreement is not measured: it takes {fewest} comparisons or more to hold some out."


@Kind
def not_the_judged_policy(folder: str, judged: str, verdict: str | None) -> str:
    own = {"fail": " This one fails a requirement.", "undecided": " This one does not pass."}.get(verdict or "", "")
    return f"the project's verdict and advice are on {judged}, not on {folder}.{own} Serve the one that was judged."


@Kind
def changed_since_it_was_judged(folder: str) -> str:
    return f"{folder} has changed since it was judged, so the project's verdict is not on it. Run: dvc repro"


@Kind
def advised_against(folder: str) -> str:
    return f"the project's advice is not to deploy {folder}. `evenhand stage summary` says why."


@Kind
def no_new_raters() -> str:
    return "agreement is not measured: that takes feedback from named raters whom the reward model has not seen."


# Fixes that harm a group


def _percent(share: float) -> str:
    return f"{share:.1%}"


@Kind
def takes_from_the_least(group: str, before: float, after: float, of: str = "decision") -> str:
    if of == "decision":
        return (
            f"takes the favourable decision from {group}, who already got it least "
            f"({_percent(before)} before, {_percent(after)} after)"
        )
    return f"is worse for {group}, who already fared worst (mean {of} {number(before)} before, {number(after)} after)"


@Kind
def past_parity(group: str, other: str, rate: float, others_rate: float, of: str = "decision") -> str:
    shown = _percent if of == "decision" else number
    return f"goes past parity: {group} ends at {shown(rate)}, ahead of {other} at {shown(others_rate)}"


@Kind
def levels_down(group: str, before: float, after: float, worst: str) -> str:
    return (
        f"narrows the gap mostly by making the errors larger for {group} (from {number(before)} to {number(after)}), "
        f"and not by making them smaller for {worst}"
    )


def only_estimated_groups_to_decide_by() -> str:
    return (
        f"{option('use_attribute', True)} decides by each person's known group, but these groups are only estimated. "
        "Leave it out: the correction then goes by the features, and needs nobody's probabilities."
    )


def estimates_need_more(attributes: list[str]) -> str:
    return (
        f"But too few true values check the estimates of {listing(attributes)}, so a pass must also hold in the worst "
        "case, which is rare. Add the true groups of a fair sample of the rows, or vouch for the estimates with "
        f"{option('trust_estimates', True)}."
    )


def harm_in_held_out_rows(harm: str, setting: str) -> str:
    return f"On the held-out rows, the fix {harm}. To accept that, use {setting}."


def harmful_alternative(model: str, harm: str, setting: str) -> str:
    return f"{model} was set aside, as it {harm}. To take it anyway, use {setting}."


def stops_short_of_parity(setting: str) -> str:
    return f"With so few rows it stops short of parity, or the groups might swap places; {setting} lifts that."


def allowing_harm() -> str:
    return option("allow_harm", True)


ALLOWING_HARM_IN_A_SEARCH = "`allow_harm` (in a file, under `reweigh`)"


# A stored model's predictions


@Kind
def repair_is_no_success(warning: str) -> str:
    """`warning` is as the repair stored it."""
    return warning


@Kind
def threshold_not_audited(rule: str) -> str:
    return f"{option('threshold')} cuts the repaired probability. The repair was audited with {rule}, not at this one."


@Kind
def reasons_from_imitation(fidelity: float) -> str:
    return (
        "your model is not at hand, so its reasons come from an imitation, which explains "
        f"{min(fidelity, 0.999):.1%} of the variation in its scores. To give the model's own, put them in columns "
        "reason_1, reason_2 and so on."
    )


@Kind
def reasons_not_known(fidelity: float) -> str:
    return (
        f"your model's reasons are unknown: the repair's features explain only {max(fidelity, 0):.0%} of the variation "
        "in its scores. Repair again with all the model's features, or put its reasons in columns reason_1, reason_2 "
        "and so on."
    )


@Kind
def main_reason_not_known(rows: int, first: str) -> str:
    return (
        f"check the reasons of {counted(rows, 'row')} before you send them ({first} is the first). What the imitation "
        "misses of your model's score counts for more there than any feature does."
    )


@Kind
def codes_for_assumed_side() -> str:
    return (
        "the reason codes are written where y_pred is 0, since the model does not say which decision is the bad one. "
        "If that is 1, make it again with `favourable` set to 0."
    )


def repaired_statement(uses_attribute: bool, is_all: bool) -> str:
    start = f"{'These' if is_all else 'At least some of these'} predictions come from a repaired model."
    if uses_attribute:
        return (
            f"{start} Its correction uses each person's group, so people who differ in nothing else can get different "
            "decisions. In lending and hiring that is often unlawful."
        )
    return (
        f"{start} Its correction infers each person's group from the features and shifts the score by that guess. It "
        "is therefore a proxy for the attribute, and may be treated in law like using the attribute."
    )


@Kind
def not_aimed_at(rules: list[str], has_periods: bool) -> str:
    beyond = " or at ".join([*map(repr, rules), *["any one period"] * has_periods])
    return f"A fix can't aim at {beyond}, so its forecast of a pass leaves that out. The verdict does not."
