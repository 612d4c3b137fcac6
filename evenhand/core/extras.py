"""The line that installs a library which the plain install leaves out."""

from collections.abc import Iterator
from contextlib import contextmanager

from evenhand.core.errors import InputError

_MODULES_OF_EXTRA = {
    "simulate": ("gymnasium", "networkx"),
    "rl": ("torch", "stable_baselines3", "safetensors", "gymnasium", "networkx"),
    "text": ("torch", "transformers", "tokenizers", "huggingface_hub", "safetensors", "sentencepiece"),
    "formats": ("arff", "deltalake", "pyreadstat"),
    "dask": ("dask", "distributed"),
}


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
