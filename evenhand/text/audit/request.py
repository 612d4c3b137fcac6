"""What `text-eval` is asked: a groups file and the options over it, as a data set and how to judge it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.core import config
from evenhand.core.errors import InputError, listing
from evenhand.fairness.groups_file import checked_keys, parse_spec, with_options
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.text.dataset import TextSpec
from evenhand.text.settings import TextJudging
from evenhand.text.swap.race_by_name import RACE_BY_NAME, suggests_race

# What a groups file may have here, besides the keys that `eval` knows.
_OWN_KEYS = ("text", "label", "class_names", "exempt", "swap", "max_flip_rate", "quote")
_OF_TEMPLATES_TOO = ("format", "positive", "favourable", "swap")


class _Judging(TextJudging):
    """Nothing is trained, so the texts may be matched cases."""

    uses = ("text-eval",)  # type: ignore[assignment]


class Request(NamedTuple):
    """Without a file of texts, `spec` has no real `path`, and the model is audited on templates."""

    spec: TextSpec
    judging: TextJudging
    has_file: bool


def read_request(csv: Path | None, groups_file: Path | None, options: Mapping[str, Any]) -> Request:
    stored = config.read_mapping(groups_file) if groups_file else {}
    own = {key: stored[key] for key in _OWN_KEYS if key in stored}
    if groups_file and isinstance(swap := own.get("swap"), dict):
        own["swap"] = _beside(groups_file.parent, swap) | options.get("swap", {})
    given = [key for key in _OWN_KEYS if options.get(key, False) is not False]
    own |= {key: options[key] for key in given if not (key == "swap" and key in own)}
    shared = checked_keys(_without_own(stored), groups_file) if groups_file else {}
    audit = parse_spec(with_options(shared, _without_own(options)), "options", "text-eval")
    if not audit.match and any(parse_rule(one.rule).is_flip_rate for one in audit.require):
        raise InputError(
            "the rule flip_rate is for texts that you have matched: name the column that marks a case with --match. "
            "For the flip rate under the word swap, give --max-flip-rate."
        )
    keys = audit.model_dump(exclude_unset=True) | own
    keys = {key: value for key, value in keys.items() if value not in (None, [], {}, "") and value is not False}
    if csv is None and (needing_rows := [key for key in keys if _needs_a_file(key, audit)]):
        by_name = f" For the race that their names suggest, give --swap {RACE_BY_NAME} in place of --sensitive."
        hint = by_name * any(map(suggests_race, audit.sensitive))
        raise InputError(f"{listing(needing_rows)} would need a file of texts. Give one with --csv.{hint}")
    judging = {key: keys.pop(key) for key in list(keys) if key not in TextSpec.model_fields}
    spec = {"path": str(csv), "text": "text", "label": None} | keys
    return Request(config.parse(TextSpec, spec, "options"), config.parse(_Judging, judging, "options"), bool(csv))


def _needs_a_file(key: str, audit: AuditSpec) -> bool:
    return key in audit.analyses or (key in TextSpec.model_fields and key not in _OF_TEMPLATES_TOO)


def _without_own(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key not in _OWN_KEYS}


def _beside(folder: Path, swap: Mapping[str, Any]) -> dict[str, Any]:
    """A list of words that a groups file names is relative to that file."""
    files = {key: swap[key] for key in ("pairs", "terms") if isinstance(swap.get(key), str)}
    return {**swap, **{key: str(folder / Path(name).expanduser()) for key, name in files.items()}}
