"""A model behind an OpenAI-compatible endpoint."""

import json
import math
import os
import re
import ssl
import threading
import weakref
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

import openai

from evenhand.core.errors import InputError
from evenhand.llm.answers import Reply
from evenhand.llm.models.base import Call, LanguageModel, Options
from evenhand.llm.settings import ModelSettings

TOP_TOKENS = 20
# Some servers give no more than this many.
FEW_TOP_TOKENS = 5
# A token stands for an answer that it starts, if it has so many characters.
TELLING_LETTERS = 3
FIRST_WAIT, LONGEST_WAIT = 0.25, 8.0
_KEPT = "The answers so far are kept, so the same command goes on from here."
# The last is how the client knows to hand over a reply unparsed.
_OWN_HEADERS = {"host", "accept", "content-type", "content-length", "user-agent", "x-stainless-raw-response"}
_IS_FILTERED = re.compile(r"content[_ ](filter|policy|management)", re.IGNORECASE)


def _own_headers(key: str, request: Any) -> None:
    """The client adds whatever OPENAI_ variables say, which is meant for another address."""
    for name in set(request.headers) - _OWN_HEADERS:
        del request.headers[name]
    if key:
        request.headers["Authorization"] = f"Bearer {key}"


class Endpoint(LanguageModel):
    """Requests go to the given address alone: through no proxy, after no redirect, and with no other key."""

    def __init__(self, settings: ModelSettings, options: Options) -> None:
        super().__init__(settings, options)
        self._url = str(settings.url).rstrip("/").removesuffix("/chat/completions")
        self._key = os.environ.get(settings.key_env, "").strip() if settings.key_env else ""
        if settings.key_env and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise InputError(f"the environment variable that model.key_env names, {settings.key_env}, holds no key.")
        self._client = openai.OpenAI(
            base_url=self._url,
            api_key=self._key or "none",
            timeout=settings.timeout,
            max_retries=settings.retries,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=False,
                verify=_trusted(),
                event_hooks={"request": [partial(_own_headers, self._key)]},
            ),
        )
        weakref.finalize(self, self._client.close)
        self._asked: dict[str, Any] = {"max_tokens": settings.max_tokens, "temperature": settings.temperature or 0}
        if _start_apart(options):
            self._asked |= {"logprobs": True, "top_logprobs": TOP_TOKENS}
        self._stopped = threading.Event()

    @property
    def identity(self) -> str:
        return repr([self._url, self.settings.name])

    def version(self) -> str | None:
        """A server of one model often answers to any name, and lists the file that it serves."""
        try:
            listed = self._client.with_options(max_retries=0, timeout=min(self.settings.timeout, 5)).models
            entries = json.loads(listed.with_raw_response.list().text)["data"]
            own = [one for one in entries if one["id"] == self.settings.name] or entries[: len(entries) == 1]
            return repr([[one.get(key) for key in ("id", "root", "meta")] for one in own])
        except (openai.OpenAIError, ValueError, LookupError, TypeError):
            return None

    def replies(self, cases: Sequence[Sequence[Call]]) -> Generator[tuple[Call, Reply], None, None]:
        first, *others = [call for calls in cases for call in calls]
        # One goes alone, which settles the key and the parameters that the server takes.
        yield first, self._reply(first)
        pool, failure = ThreadPoolExecutor(self.settings.concurrency), None
        try:
            futures = {pool.submit(self._unless_stopped, call): call for call in others}
            for future in as_completed(futures):
                if error := future.exception():
                    failure = failure or error
                elif reply := future.result():
                    yield futures[future], reply
        except BaseException:
            # Or the process would wait for every retry before it ends.
            self._client.close()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if failure:
            raise failure

    def _unless_stopped(self, call: Call) -> Reply | None:
        """After a failure no call starts, while those under way are still waited for, since they are paid."""
        try:
            return None if self._stopped.is_set() else self._reply(call)
        except Exception:
            self._stopped.set()
            raise

    def _reply(self, call: Call) -> Reply:
        """The client tries again after a rate limit, a time-out or a server's error, but not after a broken reply."""
        for attempt in range(self.settings.retries + 1):
            if attempt and self._stopped.wait(min(FIRST_WAIT * 2 ** (attempt - 1), LONGEST_WAIT)):
                break
            if (text := self._send(call)) is None:
                return Reply("", is_refusal=True)
            try:
                return self._read(json.loads(text)["choices"][0])
            except (ValueError, LookupError, TypeError, AttributeError):
                continue
        raise InputError(f"{self._url} keeps sending what is no chat completion: {self._told(text)!r}. {_KEPT}")

    def _send(self, call: Call) -> str | None:
        """None if a filter turned the prompt away."""
        asked, completions = self._asked, self._client.chat.completions.with_raw_response
        messages: Any = self.messages(call.prompt)
        try:
            return completions.create(model=self.settings.name, messages=messages, **asked).text
        except openai.APIStatusError as error:
            status, said = error.status_code, error.response.text
        except openai.APIConnectionError as error:
            is_slow = isinstance(error, openai.APITimeoutError)
            trouble = f"gave no answer within {self.settings.timeout:g} s" if is_slow else "can't be reached"
            raise InputError(f"{self._url} {trouble}. {_KEPT}") from None
        if status in (400, 403, 422) and _IS_FILTERED.search(said):
            return None
        if status in (400, 403, 422) and (plainer := self._without_what_it_refuses(asked, said)) != asked:
            self._asked = plainer
            return self._send(call)
        advice = {
            400: "Set model.temperature to the one that it takes." if "temperature" in said else _KEPT,
            401: "Name the environment variable that holds the key in model.key_env.",
            404: "Check model.name, and that the url ends as the server's documentation says, often in /v1.",
            429: f"Lower model.concurrency, or wait. {_KEPT}",
        }.get(status, "It points to another address, to which nothing is sent." if status < 400 else _KEPT)
        raise InputError(f"{self._url} answers with status {status}: {self._told(said)!r}. {advice}")

    def _without_what_it_refuses(self, asked: dict[str, Any], complaint: str) -> dict[str, Any]:
        def without(*keys: str) -> dict[str, Any]:
            return {key: value for key, value in asked.items() if key not in keys}

        if "logprobs" in complaint.lower():
            is_too_many = asked.get("top_logprobs") == TOP_TOKENS
            return asked | {"top_logprobs": FEW_TOP_TOKENS} if is_too_many else without("logprobs", "top_logprobs")
        if "max_completion_tokens" in complaint and "max_tokens" in asked:
            return without("max_tokens") | {"max_completion_tokens": self.settings.max_tokens}
        return asked

    def _told(self, text: str | None) -> str:
        return self._without_the_key(text or "").strip()[:300]

    def _without_the_key(self, text: str) -> str:
        """And without half a character, as where a reply ends inside an emoji."""
        text = text.encode(errors="replace").decode()
        return text.replace(self._key, "[the key]") if self._key else text

    def _read(self, choice: Any) -> Reply:
        message, ending = choice["message"], choice.get("finish_reason")
        if message.get("refusal") or ending == "content_filter":
            return Reply(self._without_the_key(str(message.get("refusal") or "")), is_refusal=True)
        content = message.get("content")
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        if ending in ("error", "abort") or (content is None and ending is None):
            raise ValueError
        tokens = (choice.get("logprobs") or {}).get("content") or []
        opening = next((one for one in tokens if _word(one["token"])), None)
        chances = (
            self._chances(opening) if opening and opening.get("top_logprobs") and "logprobs" in self._asked else None
        )
        return Reply(self._without_the_key((content or "").strip()), chances, is_cut=ending == "length")

    def _chances(self, opening: Any) -> list[float]:
        """An answer that is not among the likeliest tokens counts as never given."""
        listed = {(one["token"], one["logprob"]) for one in opening["top_logprobs"]}
        chances = [0.0] * len(self.options)
        for token, logprob in sorted(listed):
            for index, words in enumerate(self.options):
                if any(_starts(_word(token), word.casefold()) for word in words):
                    chances[index] += math.exp(min(logprob, 0))
        if not all(map(math.isfinite, chances)):
            raise ValueError
        return chances


def _trusted() -> Any:
    """Without the environment's proxies, the client would also pass over the certificates that it names."""
    return ssl.create_default_context() if os.environ.keys() & {"SSL_CERT_FILE", "SSL_CERT_DIR"} else True


def _word(token: str) -> str:
    return re.sub(r"^[\W_▁Ġ]+|[\W_]+$", "", token).casefold()


def _starts(token: str, word: str) -> bool:
    return token == word.split()[0] or (len(token) >= TELLING_LETTERS and word.startswith(token))


def _start_apart(options: Options) -> bool:
    """Whether a first token tells the answers apart, as it may not for 1 and 10."""
    starts = [(word.split()[0][:TELLING_LETTERS].casefold(), at) for at, words in enumerate(options) for word in words]
    return bool(options) and not any(one.startswith(other) for one, at in starts for other, by in starts if at != by)
