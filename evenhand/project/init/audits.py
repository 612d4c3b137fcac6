"""Where each of `eval`'s options goes in a new project. The declarations in `AuditSpec` decide."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import groupby
from typing import Any, NamedTuple

from ruamel.yaml import CommentedMap

from evenhand.core.errors import InputError
from evenhand.core.options import Option, Use, by_section, options_of
from evenhand.core.plugins import import_object
from evenhand.core.tracks import RANKING, TABULAR, Track
from evenhand.fairness.groups_file import parse_keys, parse_spec
from evenhand.fairness.spec import AuditSpec, DecisionSettings, TrackAudit
from evenhand.fairness.track import audit_files
from evenhand.messages.notice import option
from evenhand.project.init.options import SHARED, Inferences, InitOptions
from evenhand.project.round_trip import on_one_line

Keys = dict[str, Any]
_OPTIONS = by_section(AuditSpec)
_OF_THE_AUDIT_TRACK = ("csv", "reading", "audit", "groups", "against", *SHARED)


class Placed(NamedTuple):
    """For a track that trains: the keys of its dataset.yaml, of its `decision` and of its `audit`."""

    data_set: Keys
    decision: Keys
    audit: Keys


def place(track: Track, options: InitOptions, *, beside_audit_track: bool = False) -> Placed:
    """An option that the track has no use for is refused, unless the audit track is there to take it."""
    assert track.data is not None
    of_the_data = import_object(track.data.spec).model_fields
    decides = "decision" in import_object(track.settings).model_fields
    # Such as the text track's threshold, which it declares itself.
    own = _OPTIONS.keys() - options_of(_audit_of(track)).keys()
    placed = Placed({}, {}, {})
    for key, value in options.audit.items():
        if key in of_the_data and key not in SHARED:
            placed.data_set[key] = value
        elif (key in SHARED and (key != "score" or track in (TABULAR, RANKING))) or key in of_the_data:
            # `Drafter` looks at these first.
            continue
        elif key in own:
            placed.audit[key] = value
        elif key in DecisionSettings.model_fields:
            if decides:
                placed.decision[key] = value
            elif not beside_audit_track:
                raise InputError(
                    f"the {track.name} track does not take {option(key)}: only the tabular and audit tracks do."
                )
        elif not (beside_audit_track and "track" in _OPTIONS[key].refused):
            placed.audit[key] = value
    typed = [*placed.audit.get("adjust_for", []), *placed.audit.get("search", [])]
    if coded := [name for name in options.categorical if name in typed]:
        placed.audit["categorical"] = coded
    for use in uses_of(track):
        parse_spec({key: value for key, value in placed.audit.items() if key not in own}, "options", use)
    return placed


def uses_of(track: Track) -> Sequence[Use]:
    """By which an option's declaration refuses this track, which trains."""
    return _audit_of(track).uses


def _audit_of(track: Track) -> type[TrackAudit]:
    return type(import_object(track.settings).model_fields["audit"].default)


def try_audit(options: InitOptions, inferences: Inferences, *, is_alone: bool) -> Keys:
    """The audit track's keys, once the audit has really run with them."""
    idle = [one.name for one in fields(options) if one.name not in _OF_THE_AUDIT_TRACK and getattr(options, one.name)]
    if is_alone and idle:
        instead = " To watch each period, give --period." if "date" in idle else ""
        raise InputError(f"the audit track trains nothing, so it does not take {option(idle[0])}.{instead}")
    keys = options.audit
    if not is_alone:
        # To a track that trains, these two say more than they do to an audit.
        keys = {key: value for key, value in keys.items() if key != "categorical" or {"adjust_for", "search"} & {*keys}}
    report = audit_files(parse_spec(keys, "options"), options.csv, options.against)
    for note in report["notes"]:
        inferences.infer(note)
    inferences.infer(f"the audit track reads {report['rows']:,} rows.")
    if not report["requirements"]:
        no_alarm = ", and the alarm can't ring" * ("periods" in report)
        inferences.warn(f"no rule is set, so there is no verdict{no_alarm}. Set `audit.require` in params.yaml.")
    return parse_keys(keys, "options").as_written()


def write_keys(section: CommentedMap, keys: Mapping[str, object], uses: Sequence[Use] = ()) -> None:
    """Set these keys, and list each of the others that it takes as null. DVC's -S sets only a key that is there."""
    for key, value in keys.items():
        section[key] = on_one_line(value)
    unlisted = [key for key, one in _OPTIONS.items() if key not in section and one.refused.keys().isdisjoint(uses)]
    for heading, group in groupby(unlisted, lambda key: _OPTIONS[key].section):
        for index, key in enumerate(group):
            # Before the last, which ruamel ties to any comment that follows the section.
            section.insert(len(section) - bool(uses), key, None, _comment(_OPTIONS[key]))
            if not (uses or index):
                section.yaml_set_comment_before_after_key(key, before=f"{heading}:", indent=2)


def _comment(one: Option) -> str:
    """Its help, with the example that suits a file."""
    example = re.search(r"In a file: `(.*?)`", one.more)
    return f"{re.split(', as in|: ', one.help)[0].rstrip('.')}: {example[1]}" if example else one.help
