"""Notices that are shown while a model is trained."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind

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
def no_mitigation() -> str:
    return "Mitigation is for classes. With a numeric label, Evenhand fits the baseline and audits it."


@Kind
def fitting_peers() -> str:
    return "fitting fairlearn's mitigators, which can take minutes."


@Kind
def peer_left_out(name: str, reason: str) -> str:
    return f"{name} is left out: {reason}."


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
