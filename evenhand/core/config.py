"""Configuration files: read with care, then validated into typed settings."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, MappingNode, SafeConstructor, ScalarNode, VersionedResolver
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from evenhand.core.decoding import decode, read_bytes
from evenhand.core.errors import InputError, did_you_mean
from evenhand.core.spelling import in_british_spelling

CONFIG_FORMAT = 1
MAX_CONFIG_BYTES = 1_000_000
MAX_CONFIG_VALUES = 100_000
MAX_NESTING = 50
# Any other scalar is text.
_TAGS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, BeforeValidator(_as_text)]
OneOrMore = BeforeValidator(_as_list)
Texts = Annotated[list[Text], OneOrMore]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Format = Annotated[int, Field(ge=1, le=CONFIG_FORMAT)]


def _with_known_spellings(data: Mapping[Any, Any], known: Collection[str]) -> dict[Any, Any]:
    respelled = {}
    for key, value in data.items():
        name = in_british_spelling(key) if isinstance(key, str) and in_british_spelling(key) in known else key
        if name in respelled:
            raise ValueError(f"{name} is given twice, in two spellings.")
        respelled[name] = value
    return respelled


class Settings(BaseModel):
    """Typed settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        data = _with_known_spellings(data, fields)
        for key, value in data.items():
            if key not in fields:
                raise ValueError(f"unknown key {key!r}. {did_you_mean(str(key), fields)}")
            # pydantic would read `true` as the number 1.
            if isinstance(value, bool) and fields[key].annotation in (int, float, int | None, float | None):
                raise ValueError(f"{key} must be a number, not {str(value).lower()}")
        return data


S = TypeVar("S", bound=BaseModel)


def parse(kind: type[S], data: Any, source: str, prefix: str = "") -> S:
    """Validate `data`, naming the source and the key of everything that is wrong."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        problems = [_describe(problem, prefix) for problem in error.errors()]
    raise InputError(f"{source}: " + "\n  ".join(problems))


def _describe(problem: ErrorDetails, prefix: str) -> str:
    key = ".".join(str(part) for part in (prefix, *problem["loc"]) if part != "")
    if problem["type"] == "missing":
        return f"{key} is required."
    if problem["type"] == "value_error":
        reason = str(problem["ctx"]["error"])
    elif problem["type"] == "model_type":
        reason = f"should hold keys and values, not {problem['input']!r:.80}."
    else:
        reason = f"{problem['msg'].removeprefix('Input ')} (got {problem['input']!r:.80})."
    return f"{key}: {reason}" if key else reason


def load(kind: type[S], path: Path) -> S:
    return parse(kind, read_mapping(path), str(path))


def read_mapping(path: Path) -> dict[str, Any]:
    """A YAML or JSON file's top-level mapping."""
    raw = read_bytes(path)
    if len(raw) > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is over {MAX_CONFIG_BYTES:,} bytes, too large for a configuration.")
    text = decode(raw, str(path))[0].replace("\u00a0", " ")
    if text.lstrip().startswith("```"):
        raise InputError(f"{path} starts with a Markdown code fence. Remove the ``` lines.")
    try:
        data = _parse_text(text)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tab = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise InputError(f"{path}{line}: {error.problem}.{tab}") from None
    except (YAMLError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    except (TypeError, KeyError, AssertionError) as error:
        # What ruamel raises for a mapping as a key, a wrong `!!bool`, and an unknown version.
        raise InputError(f"{path} is not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} is empty." if data is None else f"{path} should hold keys and values.")
    _refuse_endless(data, path)
    return deepcopy(data)


# A stage reads params.yaml and dvc.yaml several times.
@lru_cache(maxsize=8)
def _parse_text(text: str) -> Any:
    """A YAML parser does not take all JSON: it refuses some tabs and characters, and splits an escaped emoji in two."""
    if re.match(r"\s*(//.*\n\s*)*\{", text):
        with suppress(json.JSONDecodeError):
            return json.loads(text, object_pairs_hook=_unique_keys)
        # YAML's flow style also takes trailing commas and bare keys, once comments and tabs are gone.
        text = re.sub(r"(?m)(^|(?<=[,{\[\]}])\s+)//.*$", "", text).replace("\t", " ")
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.Constructor = _Resolver, _Constructor
    return yaml.load(text)


class _Resolver(VersionedResolver):
    """Reads scalars as users mean them: `1e-3` is a number, while `no`, `01234` and `2024-03-31` are text."""

    versioned_resolver = {None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({form})$")) for tag, form in _TAGS.items()]}


class _Constructor(SafeConstructor):
    """Refuses a repeated key, which ruamel lets pass in a mapping that has a `<<`."""

    def construct_mapping(self, node: MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, ScalarNode)):
            if key.value in seen:
                raise MarkedYAMLError(problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice")
        mapping[key] = value
    return mapping


def _refuse_endless(data: Any, path: Path) -> None:
    """YAML aliases let a small file stand for a huge or circular value."""
    pending = [(data, 0)]
    for _ in range(MAX_CONFIG_VALUES):
        if not pending:
            return
        value, depth = pending.pop()
        if depth > MAX_NESTING:
            raise InputError(f"{path} is nested too deeply; the limit is {MAX_NESTING} levels.")
        if isinstance(value, dict | list):
            pending.extend((one, depth + 1) for one in (value.values() if isinstance(value, dict) else value))
    raise InputError(f"{path} expands to over {MAX_CONFIG_VALUES:,} values.")
