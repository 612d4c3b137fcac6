"""Errors: the one that users can cause, its wording, and whose fault any other is."""

import difflib
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

OWN_PACKAGE = "evenhand"
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MODULES_OF_EXTRA = {
    "simulate": ("gymnasium", "networkx"),
    "rl": ("torch", "stable_baselines3", "safetensors", "gymnasium", "networkx"),
    "text": ("torch", "transformers", "tokenizers", "huggingface_hub", "safetensors", "sentencepiece"),
    "endpoint": ("openai",),
    "llm": ("torch", "transformers", "tokenizers", "huggingface_hub", "safetensors", "sentencepiece", "peft"),
    "formats": ("arff", "deltalake", "pyreadstat"),
    "export": ("onnx", "onnxruntime"),
    "dask": ("dask", "distributed"),
}
_WORKER_CALLS = "evenhand_worker_calls"


class InputError(ValueError):
    """Bad data, configuration or usage. The message names the cause."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence with the closest choice, or with all of them when none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"The choices are {listing(by_folded.values(), most=30)}." if by_folded else ""


def listing(values: Iterable[object], most: int = 8) -> str:
    texts = [str(value) for value in values]
    shown = ", ".join(repr(text[:60]) for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Spell out control characters, so that a file's text can't drive the terminal."""
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def installing_advice(error: BaseException, preferred: str | None = None) -> str | None:
    """None unless the error is a missing module that an extra brings. Of several such extras, the first is named."""
    if not isinstance(error, ModuleNotFoundError):
        return None
    extras = [extra for extra, modules in _MODULES_OF_EXTRA.items() if error.name in modules]
    if not extras:
        return None
    extra = preferred if preferred in extras else extras[0]
    return f'this needs {error.name}. In Evenhand\'s folder, run: pip install ".[{extra}]"'


@contextmanager
def needing(extra: str | None) -> Iterator[None]:
    """Around a track's work, since two tracks need torch, each through its own extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        if advice := installing_advice(error, extra):
            raise InputError(advice) from None
        raise


@dataclass(frozen=True)
class Call:
    module: str
    function: str
    file: Path
    line: int

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


def calls_of(error: BaseException) -> list[Call]:
    """From the outermost to the one that raised, which may have run in a worker."""
    return getattr(error, _WORKER_CALLS, None) or [
        Call(frame.f_globals.get("__name__", ""), frame.f_code.co_name, Path(frame.f_code.co_filename), line)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]


def keep_calls(error: BaseException) -> None:
    """An exception loses its traceback on the way back from a worker, but not its attributes."""
    vars(error)[_WORKER_CALLS] = calls_of(error)


def calls_beyond_ours(error: BaseException) -> list[Call]:
    """Those after Evenhand's last. There are none if Evenhand's own code raised."""
    calls = calls_of(error)
    ours = [index for index, call in enumerate(calls) if call.package == OWN_PACKAGE]
    return calls[max(ours, default=-1) + 1 :]


def refused_call(error: BaseException) -> str | None:
    """The qualified name of a function that did not take its arguments. Python raises that in the caller."""
    name, _, complaint = str(error).partition("() ")
    return name if isinstance(error, TypeError) and complaint.startswith(("got ", "missing ", "takes ")) else None
