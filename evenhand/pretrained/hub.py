"""Finding a model on the Hugging Face hub or in a folder, with errors that name the cause."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import constants, errors, try_to_load_from_cache

from evenhand.core.errors import InputError
from evenhand.core.storage import finish_moving_in

_USE_A_FOLDER = (
    "To work without the hub, run `hf download NAME --local-dir DIR` on a machine that reaches it, copy the folder "
    "here, and give its path as the model (model.name)."
)


@contextmanager
def loading(name: str, kind: str, revision: str | None, *, trust_remote_code: bool) -> Iterator[dict[str, Any]]:
    """Yield the arguments of `from_pretrained`. `kind` is what the model should be, for the error if it is not."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    name = os.path.expanduser(name)  # noqa: PTH111 (a Path would drop the "./" that marks a folder)
    options = {"pretrained_model_name_or_path": name, "trust_remote_code": trust_remote_code, "revision": revision}
    is_local = _is_local(name, revision)
    try:
        yield options | {"local_files_only": is_local}
    except Exception as error:
        raise InputError(_why_not(name, kind, error)) from None


def refuse_without_words(name: str, tokenizer: Any) -> None:
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(f"{name} has no tokenizer files. Save them beside the model with tokenizer.save_pretrained.")


def choose_device(wanted: str) -> torch.device:
    if wanted == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=wanted).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"model.device: {wanted!r} can't be used: {str(error).partition('.')[0]}.") from None


def _is_local(name: str, revision: str | None) -> bool:
    """Whether to do without the network. Asking first spares minutes of retries when the hub is out of reach."""
    if Path(name).is_dir():
        finish_moving_in(Path(name))
        if not (Path(name) / "config.json").is_file():
            raise InputError(f"{name} has no config.json, so it is not a folder that save_pretrained wrote.")
        return True
    if Path(name).exists() or name.startswith((".", "/")) or name.count("/") > 1:
        raise InputError(f"the model {name!r} is neither a folder nor a name on the hub, such as org/model.")
    problem = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else _hub_problem(name, revision)
    if problem and not isinstance(try_to_load_from_cache(name, "config.json", revision=revision), str):
        raise InputError(f"can't get the model {name!r}: {problem}. {_USE_A_FOLDER}")
    return problem is not None


def _hub_problem(name: str, revision: str | None) -> str | None:
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers

    try:
        address = hf_hub_url(name, "config.json", revision=revision)
    except errors.HFValidationError as error:
        raise InputError(f"{name!r} is not a folder or a model's name: {error}") from None
    try:
        status = get_session().head(address, headers=build_hf_headers(), timeout=20).status_code
    except Exception as error:
        return f"the model hub can't be reached ({type(error).__name__})"
    if status in (401, 403, 404):
        return "there is no such folder, and the hub has no such model or does not let you read it"
    return f"the model hub answers with status {status}" if status >= 400 else None


def _why_not(name: str, kind: str, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return (
            f"{name} comes with code of its own, which loading would run. If you trust its source, set "
            "model.trust_remote_code to true (--trust-remote-code)."
        )
    reason = str(error).strip().partition("\n")[0][:300]
    advice = "" if Path(name).is_dir() else f" {_USE_A_FOLDER}"
    return f"can't load {name!r} as {kind}: {reason}{advice}"
