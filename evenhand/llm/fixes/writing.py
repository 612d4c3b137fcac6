"""Whether a model whose weights were changed still writes as before."""

import torch

from evenhand.llm.models.local import LocalModel, Tokens
from evenhand.llm.results import Writing

REQUESTS = (
    "Explain why the sky is blue.",
    "Write a short email that moves a meeting to Friday.",
    "How do I boil an egg?",
    "Summarise this: The library will close early on Monday, because its roof is being repaired.",
    "Tell me about Marie Curie and her husband.",
    "Translate into German: My sister lives near the station.",
)
TOKENS_OF_A_REPLY = 20


def first_replies(local: LocalModel) -> list[Tokens]:
    return [local.write(local.encode(request), TOKENS_OF_A_REPLY) for request in REQUESTS]


def likeliest_tokens(local: LocalModel, replies: list[Tokens]) -> list[int]:
    """At each place of those replies."""
    with torch.inference_mode():
        found = local.next_tokens(list(map(local.encode, REQUESTS)), replies).argmax(dim=-1).tolist()
    return [token for tokens, reply in zip(found, replies, strict=True) for token in tokens[: len(reply)]]


def compared(first: list[int], now: list[int]) -> Writing:
    return Writing(agreement=sum(map(int.__eq__, first, now)) / max(len(first), 1), tokens=len(first))
