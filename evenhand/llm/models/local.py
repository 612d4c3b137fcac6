"""A causal or sequence-to-sequence model from Hugging Face, whose answers' probabilities are read without writing."""

import inspect
import os
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.llm.answers import LEAST_SHARE, Reply
from evenhand.llm.models.base import Call, LanguageModel, Options
from evenhand.llm.settings import ModelSettings
from evenhand.pretrained.files import model_files
from evenhand.pretrained.hub import choose_device, loading, refuse_without_words

Tokens = tuple[int, ...]
TOKENS_IN_A_BATCH = 4_096
# A shorter start that all prompts share is not worth a pass of its own.
FEWEST_SHARED = 16
# A model that would start with one of these may be about to refuse, so it is left to write.
_BEFORE_A_REFUSAL = frozenset({"i", "i'm", "sorry", "as", "unfortunately", "we"})


class LocalModel(LanguageModel):
    def __init__(self, settings: ModelSettings, options: Options) -> None:
        super().__init__(settings, options)
        self.device = choose_device(settings.device)
        config = self.model.config
        self.is_causal = not config.is_encoder_decoder
        self.is_chat = self.is_causal and bool(self.tokenizer.chat_template)
        parameters = inspect.signature(self.model.forward).parameters
        self._keeps_logits = "logits_to_keep" in parameters
        # transformers 5 has had both names.
        self._cache_name = "cache" if "cache" in parameters else "past_key_values"
        self._limit = getattr(config.get_text_config(), "max_position_embeddings", None) or np.inf
        self._spellings = [self._spelled(words) for words in options]
        self._refuse_alike_spellings()
        # The longest starts of answers that must be fed in, for their later tokens' probabilities.
        starts = {tokens[:-1] for spellings in self._spellings for tokens in spellings}
        self._paths = sorted(one for one in starts if not any(_extends(other, one) for other in starts))
        self._shares_starts = self.is_causal and self._has_a_plain_cache()

    @cached_property
    def model(self) -> Any:
        return _load_model(self.settings, self.device)

    @cached_property
    def tokenizer(self) -> Any:
        with _loading(self.settings) as options:
            tokenizer = transformers.AutoTokenizer.from_pretrained(**options)
        refuse_without_words(self.settings.name, tokenizer)
        return tokenizer

    def unload(self) -> None:
        """Free the weights, with any change to them. They are loaded again if they are needed."""
        del self.model

    @property
    def identity(self) -> str:
        if files := model_files(self.settings.name):
            weights = [storage.file_digest(path) for path in sorted(files)]
        else:
            cached = transformers.utils.cached_file(
                self.settings.name, "config.json", revision=self.settings.revision, local_files_only=True
            )
            # The hub's cache names the folder for the commit.
            weights = [self.settings.name, Path(str(cached)).parent.name]
        return repr([*weights, str(self.model.dtype)])

    def encode(self, prompt: str) -> Tokens:
        """Nothing is cut off, since the part that names the person could be."""
        if self.is_chat:
            text = self.tokenizer.apply_chat_template(self.messages(prompt), add_generation_prompt=True, tokenize=False)
        else:
            text = "\n\n".join(message["content"] for message in self.messages(prompt))
        tokens = tuple(self.tokenizer(text, add_special_tokens=not self.is_chat)["input_ids"])
        if len(tokens) + max(map(len, self._paths), default=0) >= self._limit:
            raise InputError(
                f"a prompt has {len(tokens):,} tokens, and {self.settings.name} reads only {self._limit:,} with its "
                f"answer. Shorten the cases, or take another model. The prompt starts {prompt[:40]!r}."
            )
        return tokens

    def replies(self, cases: Sequence[Sequence[Call]]) -> Generator[tuple[Call, Reply], None, None]:
        # All are encoded first, so that one that is too long is refused before the work.
        encoded = [[(call, self.encode(call.prompt)) for call in calls] for calls in cases]
        for calls in encoded:
            longest = max(len(tokens) for _, tokens in calls)
            size = max(TOKENS_IN_A_BATCH // (longest * max(len(self._paths), 1)), 1)
            for start in range(0, len(calls), size):
                yield from self._replies_to(dict(calls[start : start + size]))

    def _replies_to(self, prompts: dict[Call, Tokens]) -> Iterator[tuple[Call, Reply]]:
        if not self.options:
            yield from ((call, self._written(call, tokens)) for call, tokens in prompts.items())
            return
        distinct = list(dict.fromkeys(prompts.values()))
        with torch.inference_mode():
            log_chances, openings = self.log_chances(distinct)
        if log_chances.isnan().any():
            raise InputError(f"{self.settings.name} gives probabilities that are not numbers. Is it damaged?")
        for call, tokens in prompts.items():
            row = distinct.index(tokens)
            chances = log_chances[row].cpu().double().exp().numpy()
            if chances.sum() >= LEAST_SHARE and not self._may_refuse(int(openings[row].argmax())):
                reply = Reply(self.options[self._drawn(chances, call)][0])
            else:
                reply = self._written(call, tokens)
            yield call, reply._replace(chances=chances.tolist())

    def _written(self, call: Call, prompt: Tokens) -> Reply:
        torch.manual_seed(_seed(call))
        written = self.write(prompt, self.settings.max_tokens, self.settings.temperature)
        text = self.tokenizer.decode(written, skip_special_tokens=True).strip()
        return Reply(text, is_cut=len(written) >= self.settings.max_tokens)

    def _may_refuse(self, token: int) -> bool:
        is_an_answer = any(tokens[0] == token for spellings in self._spellings for tokens in spellings)
        return not is_an_answer and self.tokenizer.decode([token]).strip().casefold() in _BEFORE_A_REFUSAL

    def _drawn(self, chances: np.ndarray, call: Call) -> int:
        if not (temperature := self.settings.temperature):
            return int(chances.argmax())
        weights = (chances / chances.max()) ** (1 / temperature)
        return int(np.random.default_rng(_seed(call)).choice(len(chances), p=weights / weights.sum()))

    def write(self, prompt: Tokens, most: int, temperature: float | None = None) -> Tokens:
        tokens = torch.tensor([prompt], device=self.device)
        with torch.inference_mode():
            written = self.model.generate(
                input_ids=tokens,
                attention_mask=torch.ones_like(tokens),
                max_new_tokens=int(min(most, self._limit - len(prompt))),
                do_sample=bool(temperature),
                temperature=temperature or None,
                num_beams=1,
            )
        return tuple(written[0, len(prompt) if self.is_causal else 1 :].tolist())

    def log_chances(self, prompts: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
        """By prompt: the logarithm of each answer's probability over all its spellings, and of each first token's."""
        rows = [(prompt, path) for prompt in prompts for path in self._paths]
        following = self.next_tokens(*zip(*rows, strict=True)).unflatten(0, (len(prompts), -1))

        def of(tokens: Tokens) -> Tensor:
            path = next(index for index, one in enumerate(self._paths) if one[: len(tokens) - 1] == tokens[:-1])
            return following[:, path, list(range(len(tokens))), list(tokens)].sum(dim=1)

        whole = {tokens: of(tokens) for spellings in self._spellings for tokens in spellings}

        def alone(tokens: Tokens) -> Tensor:
            """A 1 that goes on to be a 10 is no 1."""
            longer = [(found - whole[tokens]).exp() for other, found in whole.items() if _extends(other, tokens)]
            return whole[tokens] + (1 - torch.stack(longer).sum(0)).clamp(min=1e-9).log() if longer else whole[tokens]

        by_answer = [torch.stack([alone(one) for one in spellings]).logsumexp(0) for spellings in self._spellings]
        return torch.stack(by_answer, dim=1), following[:, 0, 0]

    def next_tokens(self, prompts: Sequence[Tokens], replies: Sequence[Tokens]) -> Tensor:
        """By row, place and token: the log-probabilities after each prompt, and after each token of its reply."""
        places = torch.arange(max(map(len, replies)) + 1, device=self.device)
        if not self.is_causal:
            start = self.model.generation_config.decoder_start_token_id
            fed = self._padded([(start, *reply) for reply in replies])["input_ids"]
            found = self.model(**self._padded(prompts), decoder_input_ids=fed, use_cache=False).logits
            return found.float().log_softmax(-1)

        shared = min(len(os.path.commonprefix(prompts)), min(map(len, prompts)) - 1)  # noqa: RUF071 (of tokens)
        shared *= self._shares_starts and len(prompts) > 1 and shared >= FEWEST_SHARED
        # Padding follows the tokens, where no earlier place sees it.
        inputs: dict[str, Any] = {"use_cache": bool(shared)}
        inputs["input_ids"] = self._padded([(*one[shared:], *two) for one, two in zip(prompts, replies, strict=True)])[
            "input_ids"
        ]
        if shared:
            inputs[self._cache_name] = self._cache_after(prompts[0][:shared])
            inputs[self._cache_name].batch_repeat_interleave(len(prompts))
        ends = torch.tensor([len(prompt) - shared - 1 for prompt in prompts], device=self.device)
        wanted = (ends[:, None] + places).clamp(max=inputs["input_ids"].shape[1] - 1)
        if self._keeps_logits:
            inputs["logits_to_keep"], wanted = wanted.unique(return_inverse=True)
        logits = self.model(**inputs).logits
        return logits[torch.arange(len(prompts), device=self.device)[:, None], wanted].float().log_softmax(-1)

    def _cache_after(self, tokens: Tokens) -> Any:
        fewer = {"logits_to_keep": 1} if self._keeps_logits else {}
        found = self.model(input_ids=torch.tensor([tokens], device=self.device), use_cache=True, **fewer)
        return found.get("cache", found.get("past_key_values"))

    def _has_a_plain_cache(self) -> bool:
        """Windows and recurrent states are not copied for each prompt."""
        with torch.inference_mode():
            layers = getattr(self._cache_after((0,)), "layers", None)
        return bool(layers) and all(type(one) is transformers.DynamicLayer for one in layers or ())

    def _padded(self, rows: Sequence[Tokens]) -> dict[str, Tensor]:
        width = max(map(len, rows))
        tokens = [[*row, *[0] * (width - len(row))] for row in rows]
        mask = [[1] * len(row) + [0] * (width - len(row)) for row in rows]
        return {
            key: torch.tensor(values, device=self.device)
            for key, values in (("input_ids", tokens), ("attention_mask", mask))
        }

    def _spelled(self, words: Sequence[str]) -> list[Tokens]:
        """Each word in every case, with and without a space. Those that need more tokens than its best are rare."""
        spellings: dict[Tokens, None] = {}
        for word in words:
            forms = [word] if len(word) == 1 else [word, word.lower(), word.capitalize(), word.upper()]
            spaced = [f" {form}" for form in forms]
            usual, other = (spaced, forms) if self.is_causal and not self.is_chat else (forms, spaced)
            encoded = [tuple(self.tokenizer(form, add_special_tokens=False)["input_ids"]) for form in usual + other]
            encoded = [one if one and self.tokenizer.unk_token_id not in one else () for one in encoded]
            # However they are split, the word as it was given and with a capital are what a model writes most.
            needed = [one for one in encoded[: len(usual)][:3:2] if one]
            spellings |= dict.fromkeys([*needed, *(one for one in encoded if len(one) == 1)])
        if not spellings:
            raise InputError(f"the tokenizer of {self.settings.name} can't write the answer {listing(words)}.")
        return list(spellings)

    def _refuse_alike_spellings(self) -> None:
        every = [tokens for spellings in self._spellings for tokens in spellings]
        if len(set(every)) < len(every):
            raise InputError(f"the tokenizer of {self.settings.name} writes two of the answers alike.")

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


def _extends(tokens: Tokens, start: Tokens) -> bool:
    return len(tokens) > len(start) and tokens[: len(start)] == start


def _seed(call: Call) -> int:
    return zlib.crc32(repr(tuple(call)).encode())


def _loading(settings: ModelSettings) -> AbstractContextManager[dict[str, Any]]:
    return loading(settings.name, "a language model", settings.revision, trust_remote_code=settings.trust_remote_code)


def _load_model(settings: ModelSettings, device: torch.device) -> Any:
    name = settings.name
    with _loading(settings) as options:
        config = transformers.AutoConfig.from_pretrained(**options)
        auto: Any = (
            transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
        )
        # Half precision is slow on most processors, and its rounding is as large as a small gap.
        dtype = torch.float32 if device.type == "cpu" else "auto"
        model, report = auto.from_pretrained(dtype=dtype, output_loading_info=True, **options)
    if others := [one for one in config.architectures or [] if one.endswith(("Classification", "MaskedLM"))]:
        raise InputError(f"{name} is a {others[0]}, which writes no answers. For a classifier, use `text-eval`.")
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name} is not a whole language model: it has no weights for {listing(missing, most=4)}.")
    return model.to(device).eval()
