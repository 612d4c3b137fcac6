"""What the reader can do next. How each is done depends on who called the audit: a command, Python or a pipeline."""

import json
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, cast

from evenhand.core.errors import counted
from evenhand.core.options import Use, options_of, value_type
from evenhand.data.table import IN_DATASET_YAML
from evenhand.fairness.judging.checks import rounded_up
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import Audit, Report, RequirementResult, SliceResult
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.messages.doubts import remedies
from evenhand.messages.notice import Door, as_setting, option, worded_for
from evenhand.report.brief import phrases
from evenhand.report.brief.content import Choice
from evenhand.report.brief.diagnosis import Diagnosis, looks_broken
from evenhand.report.brief.focus import is_failed_by_alarm_alone, small_group
from evenhand.report.brief.harm import is_against_those_paid_less, worst_stage
from evenhand.report.parts import available, find_part, judged_parts
from evenhand.report.sentences.matched import is_held_up_by_names
from evenhand.report.wording import series

MOST_CHOICES = 3
# Advice to collect more than this many times the rows is no advice.
MOST_GROWTH = 10
# Only a group under this share of the rows may be proposed for leaving out, as New York City's rules allow.
SMALL_SHARE = 0.02
SIGN = "Write the memo, and have it signed."
MEMO = "--memo memo.html --author NAME"
# Advice to give up more accuracy, or to aim further inside a limit, ends here.
MOST_LOSS, MOST_MARGIN = 0.2, 3
OPTIONS = options_of(AuditSpec)
# Without these, the audit would refuse the key.
GOES_WITH = {"missing": {"drop_incomplete": True}}
# A sentence, and the values that it proposes for one section of a track's settings.
SettingsChange = tuple[str, dict[str, object]]


class Command(NamedTuple):
    full: str
    abridged: str = ""


class Caller(ABC):
    """Whoever ran the audit, and so the form that its commands take. Each must run as it is written."""

    row = "row"
    door: ClassVar[Door] = "command"

    @property
    @abstractmethod
    def use(self) -> Use | None:
        """By which an option's declaration refuses this caller. None for `eval`, which takes them all."""

    def takes(self, key: str) -> bool:
        """Whether it has this key of a groups file, and those that go with it."""
        return all(self.use not in OPTIONS[one].refused for one in (key, *GOES_WITH.get(key, {})))

    @abstractmethod
    def again(self, key: str, value: str | int) -> Command | None:
        """The same audit with one more key that it `takes`. None if no command can say that."""

    @abstractmethod
    def fixes(self, audit: Audit) -> Iterator[Choice]:
        """The ways to get a model that may pass."""

    @abstractmethod
    def after_a_pass(self, audit: Audit) -> Iterator[Choice]:
        """How to hand the result on."""

    def for_a_page(self, report: Report) -> Self:
        """With commands that hold none of the identifiers that the report withholds."""
        return self

    def offer(self, text: str, key: str, value: str | int) -> Iterator[Choice]:
        if self.takes(key) and (command := self.again(key, value)):
            yield Choice(text, *command)

    def offer_a_rule(self, text: str, rule: str, audit: Audit) -> Iterator[Choice]:
        """One more, beside those that the audit has."""
        return self.offer(text, "require", rule)

    def pointing_to(self, text: str, key: str) -> Iterator[Choice]:
        if self.takes(key):
            yield Choice.without_a_command(text, f"name it with {self.written(key)}")

    def written(self, key: str, value: object = None) -> str:
        with worded_for(self.door):
            return option(key, value)


def _then_audit(text: str) -> Choice:
    return Choice(f"{text}, and audit again.")


def choices(diagnosis: Diagnosis, caller: Caller) -> list[Choice]:
    audit = diagnosis.audit
    if audit["verdict"] == "pass":
        found = list(caller.after_a_pass(audit))
    elif audit["verdict"] is None:
        found = list(_without_a_rule(audit, caller))
    elif diagnosis.requirement is None:
        found = list(caller.fixes(audit))
    else:
        found = list(_without_a_pass(diagnosis, diagnosis.requirement, caller))
    return found[:MOST_CHOICES] or [_then_audit("Find the cause in the details")]


def _without_a_rule(audit: Audit, caller: Caller) -> Iterator[Choice]:
    metrics = [name for _, part in judged_parts(audit) for name in available(part)]
    rules = {
        "selection_rate": "impact_ratio>=0.8",
        "exposure": "exposure_ratio>=0.8",
        "above_median_rate": "scoring_ratio>=0.8",
        "mean_prediction": "mean_prediction_ratio>=0.95",
        "mean_outcome": "mean_outcome_ratio>=0.95",
    }
    if rule := next((rule for metric, rule in rules.items() if metric in metrics), None):
        yield from caller.offer("Set a limit, such as this one, to get a verdict.", "require", rule)
    else:
        yield Choice("Name the groups and set a limit, to get a verdict.")


def _without_a_pass(diagnosis: Diagnosis, requirement: RequirementResult, caller: Caller) -> Iterator[Choice]:
    audit, focus = diagnosis.audit, diagnosis.focus
    is_undecided = requirement["verdict"] == "undecided"
    if is_undecided and requirement["doubts"]:
        yield from list(_settling(audit, requirement, caller)) or [_then_audit("Settle that doubt")]
        return
    if alarm := requirement.get("watch", {}).get("alarm"):
        yield Choice(f"Find out what changed up to {alarm}: the model, its threshold or the people.")
    if cast(Any, audit).get("repair", {}).get("warning"):
        # No number of rows would let this fix pass.
        is_undecided = False
    # No other model gives a handful of rows a narrow interval.
    small = _too_small(diagnosis) if is_undecided else []
    evidence = list(_for_evidence(diagnosis, requirement, small, caller)) if is_undecided else []
    needs_a_fix = not is_undecided or (looks_broken(focus) and not (small and focus and not focus.is_sure))
    yield from evidence
    if needs_a_fix or not (evidence or small):
        yield from _fixes(diagnosis, caller)
    if needs_a_fix and not alarm:
        yield from _explanations(audit, requirement, caller)


def _settling(audit: Audit, requirement: RequirementResult, caller: Caller) -> Iterator[Choice]:
    """The settings by which the user can answer the first doubt."""
    notice = next((one for one in audit["notices"] if one["text"] == requirement["doubts"][0]), None)
    for condition, key, value in remedies(notice) if notice else ():
        if caller.takes(key):
            command = caller.again(key, value) or Command("")
            text = f"If {condition}, give {caller.written(key, value)}."
            yield Choice(text, *command, for_a_reader=f"If {condition}, say so and audit again.")


def _for_evidence(
    diagnosis: Diagnosis, requirement: RequirementResult, small: list[SliceResult], caller: Caller
) -> Iterator[Choice]:
    audit, focus = diagnosis.audit, diagnosis.focus
    check, rule = diagnosis.weakest.lead, parse_rule(requirement["rule"])
    each_needs = [one["rows_needed"] for one in audit["requirements"] if one["verdict"] == "undecided"]
    needed = max(filter(None, each_needs)) if all(each_needs) else None
    needed = requirement["rows_needed"] if looks_broken(focus) else needed
    if needed and needed <= MOST_GROWTH * find_part(audit, check)["rows"]:
        aim = "confirm a likely fail" if looks_broken(focus) else "settle it"
        unit = caller.row
        if "matched" in audit:
            needed, unit = rounded_up(needed * audit["matched"]["cases"] / audit["rows"]), unit.replace("row", "case")
        yield _then_audit(f"Gather about {counted(needed, unit)}{' a stratum' * ('stratum' in check)} to {aim}")
    elif is_held_up_by_names(audit, check):
        yield _then_audit("Use more names for each group")
    if "matched" in audit and audit["matched"]["rivals"] and rule.is_flip_rate:
        yield _then_audit("Replace this rule with one on the groups' wins, such as 'impact_ratio>=0.8'")
    if small and (size := _size_to_leave_out(diagnosis, small)):
        text = f"Leave groups under {counted(size, 'row')} unjudged. A pass will not cover them."
        yield from caller.offer(text, "min_size", size)
    elif small:
        names = series((phrases.name(audit, entry["slice"]) for entry in small), 3)
        yield _then_audit(f"Gather more rows of {names}, or join small groups with `merge`")
    is_pooled_too = any(parse_rule(one["rule"]) == rule._replace(basis="pooled") for one in audit["requirements"])
    if (
        rule.basis == "raw"
        and not (is_pooled_too or rule.is_flip_rate)
        and any(gap["metric"] in rule.metrics for gap in audit.get("pooled", []))
    ):
        yield from caller.offer_a_rule("Also judge the strata together.", f"{requirement['rule']} pooled", audit)
    if any(check.get("estimate") for check in requirement["checks"] if check["verdict"] == "undecided"):
        yield _then_audit("Add the true groups of a fair sample of the rows")


def _too_small(diagnosis: Diagnosis) -> list[SliceResult]:
    """The groups that hold up a verdict for want of rows."""
    audit, focus, check = diagnosis.audit, diagnosis.focus, diagnosis.weakest.lead
    blocking = [one["slice"] for one in check["left_out"] if not one["by_setting"]]
    small = focus and small_group(focus)
    if least := check.get("least_evidence"):
        is_tiny = least["size"] < FEWEST_CASES or "reason" in check
        blocking += [least["slice"]] if is_tiny or small else []
    entries = (entry for entry in find_part(audit, check)["slices"] if entry["slice"] in blocking)
    return [entry for entry in entries if entry["flags"] or entry is small]


def _size_to_leave_out(diagnosis: Diagnosis, small: list[SliceResult]) -> int | None:
    """Never where that would hide a group that looks harmed on enough evidence, or one that is not tiny."""
    audit, focus = diagnosis.audit, diagnosis.focus
    entries, rows = find_part(audit, diagnosis.weakest.lead)["slices"], max(entry["rows"] for entry in small)
    size = next(size for size in (10, 30, 50, 100, 200, 500, 1000, rows + 1) if size > rows)
    hidden = [entry for entry in entries if entry["rows"] < size]
    hides_the_harmed = focus and looks_broken(focus) and any(one["slice"] == focus.worse for one in hidden)
    is_tiny = all(entry["rows"] < SMALL_SHARE * audit["rows"] for entry in hidden)
    return size if is_tiny and not hides_the_harmed else None


def _fixes(diagnosis: Diagnosis, caller: Caller) -> Iterator[Choice]:
    audit, focus = diagnosis.audit, diagnosis.focus
    if "stages" in audit and focus and (stage := worst_stage(diagnosis, focus)):
        yield _then_audit(f"Change how people are chosen {phrases.at_stage(audit, stage)}")
    elif focus and is_against_those_paid_less(focus):
        yield Choice("Check that the gap in the true amounts is justified. A model without this error would copy it.")
        if not any(one["metric"].startswith("mean_prediction") for one in audit["requirements"]):
            yield from caller.offer_a_rule("Judge the predictions themselves.", "mean_prediction_ratio>=0.95", audit)
    elif audit["task"] == "regression" and focus:
        is_of_a_model = METRICS[focus.metric].is_about_the_model and "mean_prediction" in available(focus.summary)
        subject = "the model's predictions" if is_of_a_model else "the amounts"
        is_alone = len(focus.entries) == 2 and "strata" not in audit
        whom = phrases.name(audit, focus.worse) if is_alone else "every group that is beyond the limit"
        fixes = list(caller.fixes(audit)) if is_of_a_model else []
        by_hand = "Change the model or its features" if "repair" in audit else f"Correct {subject} for {whom}"
        yield from fixes or [_then_audit(by_hand)]
    else:
        yield from list(caller.fixes(audit)) or [_then_audit("Change how the decisions are made")]


def _explanations(audit: Audit, requirement: RequirementResult, caller: Caller) -> Iterator[Choice]:
    rule, report = parse_rule(requirement["rule"]), cast(Report, audit)
    # Whoever fixes or trains a model has settled the rule, and needs a better model.
    if caller.use not in (None, "python"):
        return
    if "provenance" in report and report["provenance"].get("other_columns") == 0:
        return
    can_be_adjusted = not ({"estimated", "lists", "stages", "classes", "matched"} & audit.keys()) and rule.metrics[
        0
    ] in ("selection_rate", "mean_outcome", "mean_prediction")
    if can_be_adjusted and "adjusted_for" not in audit:
        yield from caller.pointing_to("See how much of the gap a legitimate column explains", "adjust_for")
    elif "stages" in audit and "strata" not in audit:
        yield from caller.pointing_to("Compare within each job or site", "within")


# Callers other than a command


def can_be_mitigated(audit: Audit) -> bool:
    """Whether it is about one model's decisions, numbers or lists, as a fix takes them."""
    other_kinds = {"stages", "classes", "text", "llm", "matched"} & audit.keys()
    return not other_kinds and bool(audit["sensitive"] or "lists" in audit)


def can_be_aimed_at(audit: Audit) -> bool:
    """Whether some rule that is not met could be by a wider margin. A fix sees no single period, nor adjusted gaps."""
    unmet = (one for one in audit["requirements"] if one["verdict"] != "pass")
    return any(parse_rule(one["rule"]).basis != "adjusted" and not is_failed_by_alarm_alone(one) for one in unmet)


def has_adjusted_rule(audit: Audit) -> bool:
    """No fix can aim at one."""
    return any(parse_rule(one["rule"]).basis == "adjusted" for one in audit["requirements"])


class Python(Caller):
    door = "python"
    use = "python"

    def again(self, key: str, value: str | int) -> Command | None:
        """A keyword takes a column's values, which only the user has."""
        if OPTIONS[key].columns:
            return None
        keywords = {key: as_setting(key, value), **GOES_WITH.get(key, {})}
        return Command(f"evenhand.audit(..., {', '.join(f'{name}={one!r}' for name, one in keywords.items())})")

    def fixes(self, audit: Audit) -> Iterator[Choice]:
        if not can_be_mitigated(audit):
            return
        rules = [one["rule"] for one in audit["requirements"]]
        # An estimator has no table to take the strata from.
        if "strata" in audit or any(parse_rule(rule).basis != "raw" for rule in rules):
            return
        harm = "" if audit["favourable"] else ", favourable=0"
        groups = "estimated=probabilities" if "estimated" in audit else "sensitive_features=groups"
        if "lists" in audit:
            top_k = cast(Report, audit)["provenance"]["parameters"].get("top_k")
            made = f"FairReranker(require={rules!r}{f', top_k={top_k}' * bool(top_k)})"
            call = f"{made}.fit(X, y, scores=scores, query=lists, {groups})"
        else:
            kind = "FairRegressor" if audit["task"] == "regression" else "FairRepair"
            call = f"{kind}(model, require={rules!r}{harm}).fit(X, y, {groups})"
        yield Choice("Repair the model, which also measures the cost.", f"evenhand.{call}")

    def after_a_pass(self, audit: Audit) -> Iterator[Choice]:
        yield Choice(SIGN, 'report.save("memo.html", form="memo", author=name)')


@dataclass(frozen=True)
class Configured(Caller):
    """A `track` of the pipeline or, if it has a `config` file, a training command.

    Attributes:
        uses: What to do with a model that passed.
        other_fixes: Those that take another command.
    """

    row = "test row"
    door = "file"
    use: ClassVar[Use | None] = "track"

    track: str
    config: str | None = None
    remedies: list[SettingsChange] = field(default_factory=list)
    uses: list[Choice] = field(default_factory=list)
    other_fixes: list[Choice] = field(default_factory=list)

    def setting(self, changes: Mapping[str, object]) -> str:
        if self.config is None:
            # With ++, it does not matter whether params.yaml has the key yet.
            overrides = (shlex.quote(f"++{self.track}.{key}={value}") for key, value in changes.items())
            return f"dvc exp run -S {' -S '.join(overrides)}"
        section = next(iter(changes)).partition(".")[0]
        keys = ", ".join(f"{key.partition('.')[2]}: {value}" for key, value in changes.items())
        return f"{section}: {{{keys}}}  # in {self.config}"

    def takes(self, key: str) -> bool:
        """Under `audit` or `model`, or in its data set's file."""
        return key == "unseen" or super().takes(key) or OPTIONS[key].refused.get("track") == IN_DATASET_YAML["track"]

    def offer_a_rule(self, text: str, rule: str, audit: Audit) -> Iterator[Choice]:
        """A setting replaces the whole list."""
        rules = [*(one["rule"] for one in audit["requirements"]), rule]
        yield Choice(text, self.setting({"audit.require": json.dumps(rules, ensure_ascii=False)}))

    def again(self, key: str, value: str | int) -> Command | None:
        if key == "unseen":
            return Command(self.setting({"model.unseen": "true"}))
        if key == "favourable" and self.track == "tabular":
            return Command(self.setting({"decision.favourable": value}))
        if not super().takes(key) or value_type(AuditSpec, key) is dict:
            return None
        value = "true" if value is True else value
        return Command(self.setting({f"audit.{key}": f'["{value}"]' if key == "require" else value}))

    def fixes(self, audit: Audit) -> Iterator[Choice]:
        yield from (Choice(text, self.setting(changes)) for text, changes in self.remedies)
        yield from self.other_fixes

    def after_a_pass(self, audit: Audit) -> Iterator[Choice]:
        if self.config is None:
            yield Choice(SIGN, f"evenhand report plots/{self.track}/results.json {MEMO}")
        yield from self.uses or [Choice("Audit again whenever the model or the data changes.")]
