"""The commands behind a brief's choices, made from the options of the command that ran the audit."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from evenhand.core.options import COLUMNS, DECIDING, LAYOUTS, Use, takes_several
from evenhand.core.tracks import AUDIT, LLM
from evenhand.data.columns.conditions import WITHHELD
from evenhand.fairness.results import Audit, Report
from evenhand.fairness.spec import DECISION_RULES, AuditSpec
from evenhand.messages.notice import as_setting
from evenhand.report.brief.choices import (
    GOES_WITH,
    MEMO,
    MOST_LOSS,
    MOST_MARGIN,
    OPTIONS,
    SIGN,
    Caller,
    Command,
    Configured,
    can_be_aimed_at,
    can_be_mitigated,
    has_adjusted_rule,
)
from evenhand.report.brief.content import Choice
from evenhand.report.favourable import RATE, as_shown
from evenhand.report.parts import available

if TYPE_CHECKING:
    from evenhand.mitigate.results import RepairReport

# Each option's values, by its name as a parameter. A flag has none.
Options = dict[str, list[str]]
_OUTPUTS = ("report", "html", "export", "preds", "dask", "workers")
# What a new model's audit takes over: all but where the file has the predictions, and how its scores were cut.
_FOR_INIT = [
    one.name_as_flag(key)
    for key, one in OPTIONS.items()
    if (one.section not in (COLUMNS, LAYOUTS, DECIDING) and key != "favourable_classes")
    or key in ("positive", "weight", "person")
]


@dataclass(frozen=True)
class CommandLine(Caller):
    """`stored` is where the report's JSON lies, if it was written."""

    command: str
    options: Options
    stored: Path | None = None

    @classmethod
    def of(cls, command: str, arguments: Mapping[str, Any], stored: Path | None) -> Self:
        """`arguments` are those of the command's function."""
        given = {name: value for name, value in arguments.items() if value is not None and value is not False}
        return cls(command, {name: _values(value) for name, value in given.items() if name not in _OUTPUTS}, stored)

    @classmethod
    def of_stored(cls, report: Report, path: Path) -> Self:
        """A report can stand in for a groups file."""
        pred = next(iter(report["provenance"]["files"]), None)
        options = {"pred": [pred], "groups": [str(path)]} if pred and Path(pred).exists() else {}
        if "repair" in report:
            return cls("repair", options and options | {"out": [str(path.parent)]}, path)
        if "llm" in report:
            config = next(iter(report["provenance"].get("made_from", {})), "FILE")
            return cls("llm-eval", {"config": [config]}, path)
        return cls("text-eval", {}, path) if "text" in report else cls("eval", options, path)

    @property
    def use(self) -> Use | None:
        return None if self.command == "eval" else "track" if self._configured else cast(Use, self.command)

    def written(self, key: str, value: object = None) -> str:
        return self._configured.written(key, value) if self._configured else super().written(key, value)

    @property
    def _configured(self) -> Configured | None:
        """For a command whose audit is set in its configuration."""
        return Configured(LLM.name, self.options["config"][0]) if self.command == "llm-eval" else None

    def for_a_page(self, report: Report) -> Self:
        stored: Any = report["provenance"]["parameters"].get("filter", {})
        hidden = tuple(name for name, condition in stored.items() if [WITHHELD] in condition.values())
        given = self.options.get("filter", [])
        texts = [re.sub("([=<>]).+", rf"\1{WITHHELD}", one) if one.startswith(hidden) else one for one in given]
        return replace(self, options=self.options | {"filter": texts}) if texts else self

    def again(self, key: str, value: str | int) -> Command | None:
        if self._configured:
            return self._configured.again(key, value)
        kept = self.options.get(key, []) if takes_several(AuditSpec, key) else []
        return self._with(
            {key: [] if value is True else [*kept, str(value)]} | {name: [] for name in GOES_WITH.get(key, {})}
        )

    def _with(self, changed: Options) -> Command:
        abridged = _written(self.command, changed, after="…")
        return Command(_written(self.command, self.options | changed), abridged) if self.options else Command("")

    def fixes(self, audit: Audit) -> Iterator[Choice]:
        if self.command == "repair":
            yield from self._other_repairs(cast("RepairReport", audit))
        elif self.command == "llm-eval" and not {"fix", "wins"} & cast(Any, audit)["llm"].keys():
            kept = {name: values for name, values in self.options.items() if name in ("config", "model", "cache")}
            yield Choice(
                "Try the fixes, and keep the best.", _written("llm-debias", kept | {"out": [_unused("debiased")]})
            )
        elif self.command == "text-eval":
            yield Choice.without_a_command("Debias the model", "give `evenhand text-debias` your texts")
        elif can_be_mitigated(audit):
            yield from self._first_fixes(cast(Report, audit))

    def _first_fixes(self, report: Report) -> Iterator[Choice]:
        settings = report["provenance"]["parameters"]
        has_features = bool(report["provenance"].get("other_columns"))
        if {"count", "total"} & settings.keys() or has_adjusted_rule(report):
            return
        in_the_way = any("repair" in one.refused for key, one in OPTIONS.items() if key in settings)
        can_repair = _has_scores_to_keep(report) and not in_the_way and "repaired" not in report
        rule: Options = {}
        if not report.get("decisions_follow_scores", True) and settings.keys().isdisjoint(DECISION_RULES):
            # A repair decides by the scores, so it can only keep the share that these decisions approve.
            rule = {"approval_rate": [f"{as_shown(report)['overall'][RATE]['value']:.3g}"]}
            can_repair &= rule["approval_rate"][0] not in ("0", "1") and not (
                "groups" in self.options and "decision" in settings
            )
        if can_repair and (has_features or "categories_in" in settings):
            yield self._repair("Repair the scores, which also measures the cost.", rule)
            if "categories_in" in settings:
                return
        yield self._retrain(report, has_features)
        if can_repair and not (has_features or "estimated" in report):
            yield self._repair("Where it is lawful, adjust each group's scores.", rule | {"use_attribute": []})

    def _repair(self, text: str, more: Options) -> Choice:
        if not self.options:
            return Choice.without_a_command(text.removesuffix("."), "give the audited rows to `evenhand repair`")
        unnamed = [role for role in ("label", "score", "decision") if self.options.get(role) == [""]]
        unnamed += ["decision", "positive_decision"] * ("approval_rate" in more)
        more = more | {"out": [_unused("repaired")]}
        options = _without(self.options, ["against", *unnamed]) | more
        return Choice(text, _written("repair", options), _written("repair", more, after="…"))

    def _retrain(self, report: Report, has_features: bool) -> Choice:
        """On this file if it has features, and otherwise on the one that the model was trained on."""
        settings: dict[str, Any] = report["provenance"]["parameters"]
        outputs = report["provenance"].get("model_columns", [])
        # Without true outcomes, a model can learn from the past decisions.
        decision = next((name for name in outputs if name in (settings.get("decision"), "y_pred")), None)
        label = (settings.get("label") or "y_true") if _has_outcomes(report) else decision
        label = None if label == decision and report["task"] == "regression" else label
        is_usable = "quota_per" not in settings and report["rows"] == _all_rows(report)
        if not (has_features and label and is_usable) or "groups" in self.options or not self.options:
            return Choice.without_a_command(
                "Train a model that aims to pass", "give its training rows to `evenhand init`"
            )
        dropped = [name for name in outputs if name != label]
        options: Options = {"csv": self.options["pred"], "label": [label]} | ({"drop": dropped} if dropped else {})
        options |= {name: values for name, values in self.options.items() if name in _FOR_INIT and values != [""]}
        if label == decision and "positive_decision" in self.options:
            options["positive"] = self.options["positive_decision"]
        if "estimated" not in report:
            options["sensitive"] = report["sensitive"]
        options |= {name: self.options[name] for name in ("task", "query") if name in self.options}
        options |= {} if report["favourable_assumed"] else {"favourable": [str(report["favourable"])]}
        options["require"] = [one["rule"] for one in report["requirements"]]
        if "lists" in report:
            options |= {name: self.options[name] for name in ("top_k", "approval_rate") if name in self.options}
        elif report["task"] != "regression":
            options |= _approval_rate(report)
        command = f"init {_unused('fair-model')}"
        abridged = _written(command, {"csv": options["csv"]}) + " …"
        return Choice("Train a model that aims to pass.", _written(command, options), abridged)

    def _other_repairs(self, report: "RepairReport") -> Iterator[Choice]:
        record = report["repair"]
        settings: dict[str, Any] = record["settings"]
        has_a_margin = "lists" not in record and settings["margin"] < MOST_MARGIN
        can_be_told = not record["uses_attribute"] and "estimated" not in report and record.get("caveat") != ""
        if record["obstacle"] == "too_costly" and settings["max_loss"] is not None and settings["max_loss"] < MOST_LOSS:
            yield Choice("Give up more accuracy.", *self._with({"max_loss": [f"{2 * settings['max_loss'] or 0.05:g}"]}))
        elif record["obstacle"] is None and has_a_margin and can_be_aimed_at(report):
            yield Choice("Aim further inside the limit.", *self._with({"margin": [f"{settings['margin'] + 1:g}"]}))
        if can_be_told and record["obstacle"] != "too_few_rows":
            yield Choice("Where it is lawful, adjust each group's scores.", *self._with({"use_attribute": []}))
        if record["obstacle"] == "harm" and not settings["allow_harm"]:
            yield Choice("Accept the harm, and say so in the memo.", *self._with({"allow_harm": []}))

    def after_a_pass(self, audit: Audit) -> Iterator[Choice]:
        if self.stored is None:
            store = self._with({"report": ["report.json"]})
            memo = f" && evenhand report report.json {MEMO}"
            yield Choice(SIGN, store.full + memo, store.abridged + memo)
        else:
            yield Choice(SIGN, f"evenhand report {shlex.quote(str(self.stored))} {MEMO}")
        if self.command == "repair" and self.options:
            options = {"model": self.options["out"], "csv": self.options["pred"], "out": [_unused("decisions.csv")]}
            yield Choice("Decide with it: here on these rows, and later on new ones.", _written("predict", options))


@dataclass(frozen=True, kw_only=True)
class AuditTrack(Configured):
    """It takes whatever `eval` does, as keys of its own. Of its `data` it has `read` this, with these `settings`."""

    row = "row"
    use = None

    data: str
    read: str
    settings: Mapping[str, Any]

    def offer_a_rule(self, text: str, rule: str, audit: Audit) -> Iterator[Choice]:
        return self.offer(text, "require", rule)

    def again(self, key: str, value: str | int) -> Command | None:
        """DVC merges a mapping into the one that is there, but replaces a list."""
        new = as_setting(key, value)
        if takes_several(AuditSpec, key):
            new = _added(self.settings.get(key), new if isinstance(new, dict) else [new])
        written = {name: _in_hydra(one) for name, one in {key: new, **GOES_WITH.get(key, {})}.items()}
        return Command(self.setting(written)) if all(written.values()) and WITHHELD not in str(new) else None

    def fixes(self, audit: Audit) -> Iterator[Choice]:
        """Its results stand in for a groups file. A new model is another project's business."""
        options = {"pred": [self.read], "groups": [AUDIT.results.as_posix()]}
        return (choice for choice in CommandLine("eval", options).fixes(audit) if choice.command)

    def after_a_pass(self, audit: Audit) -> Iterator[Choice]:
        yield Choice(SIGN, f"evenhand report {AUDIT.results.as_posix()} {MEMO}")
        yield Choice(f"When there are new rows, add them to {self.data}, and audit again.", "dvc repro")


def _added(stored: Any, new: Any) -> Any:
    if isinstance(new, dict):
        return {key: _added((stored or {}).get(key), one) for key, one in new.items()}
    if not isinstance(new, list):
        return new
    # A rule for all attributes is written as its text.
    return [*(one["rule"] if isinstance(one, dict) and len(one) == 1 else one for one in stored or []), *new]


def _has_scores_to_keep(report: Report) -> bool:
    """A classifier's must tell the labels apart. Lists need an order, and numbers a prediction."""
    if "lists" in report:
        return {"threshold", "decision"}.isdisjoint(report["provenance"]["parameters"]) and "exposure" in available(
            report
        )
    if report["task"] == "regression":
        return "mean_prediction" in available(report)
    auc = report["overall"]["auc"]
    return auc["value"] is not None and auc["low"] > 0.5


def _has_outcomes(report: Report) -> bool:
    return "positives" in report["counts"] or not {"mean_outcome", "exposure_per_relevance"}.isdisjoint(
        available(report)
    )


def _unused(name: str) -> str:
    path = Path(name)
    names = (f"{path.stem}-{number}{path.suffix}" if number > 1 else name for number in count(1))
    return next(name for name in names if not Path(name).exists())


def _all_rows(report: Report) -> int:
    """With those that lack a label, which training refuses."""
    in_periods = sum(period["rows"] for period in report.get("periods", []))
    return report["incomplete"]["of"] if "incomplete" in report else in_periods or report["rows"]


def _approval_rate(report: Report) -> Options:
    """A new model's scores may be on another scale, so it keeps the share."""
    settings = report["provenance"]["parameters"]
    favoured = as_shown(report)["overall"][RATE]["value"]
    # A model of the true outcomes has no reason to approve as many as the audited decisions did.
    has_own_share = settings.keys() & set(DECISION_RULES) or (
        "positives" in report["counts"] and not report.get("threshold_assumed")
    )
    return {"approval_rate": [f"{favoured:.3g}"]} if has_own_share and favoured and favoured < 0.999 else {}


def _in_hydra(value: object) -> str | None:
    """As `dvc exp run -S` takes it. None for names that it would read as something else."""
    if isinstance(value, list):
        parts = list(map(_in_hydra, value))
        return f"[{', '.join(map(str, parts))}]" if all(parts) else None
    if not isinstance(value, dict):
        written = json.dumps(value, ensure_ascii=False)
        return None if re.search(r"[\\$]", written) else written
    pairs = {name: re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and _in_hydra(one) for name, one in value.items()}
    return "{" + ",".join(f"{name}:{one}" for name, one in pairs.items()) + "}" if all(pairs.values()) else None


def _values(value: object) -> list[str]:
    if value is True:
        return []
    return list(map(str, value)) if isinstance(value, list) else [str(value)]


def _without(options: Options, names: Collection[str]) -> Options:
    return {name: values for name, values in options.items() if name not in names}


def _written(command: str, options: Options, after: str = "") -> str:
    """Quoted for a shell. A value that looks like an option is joined to its own."""
    words = []
    for name, values in options.items():
        option = f"--{name.replace('_', '-')}"
        if any(value.startswith("-") for value in values):
            words += [f"{option}={value}" for value in values]
        else:
            words += [option, *values]
    return " ".join(filter(None, ["evenhand", command, after, shlex.join(words)]))
