"""The commands behind a brief's choices, for a notebook and for a model that Evenhand trains."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from evenhand.core.options import options_of
from evenhand.fairness.results import Audit
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.settings import AuditSpec
from evenhand.messages.notice import as_setting
from evenhand.report.brief.choices import Caller, Command
from evenhand.report.brief.content import Choice

SIGN = "Write the memo, and have it signed."
MEMO = "--memo memo.html --author NAME"
# Advice to give up more accuracy, or to aim further inside a limit, ends here.
MOST_LOSS, MOST_MARGIN = 0.2, 3
# Without these, the audit would refuse the key.
GOES_WITH = {"missing": {"drop_incomplete": True}}
JUDGING_KEYS = [key for key, one in options_of(AuditSpec).items() if one.is_general]
# A sentence, and the values that it proposes for one section of a track's settings.
Remedy = tuple[str, dict[str, object]]


def can_be_mitigated(audit: Audit) -> bool:
    """Whether it is about yes-or-no decisions for people whose groups are known."""
    other_kinds = {"stages", "lists", "estimated", "classes", "text"} & audit.keys()
    return audit.get("task") != "regression" and not other_kinds and bool(audit["sensitive"])


class Python(Caller):
    door = "python"

    def again(self, key: str, value: str | int) -> Command | None:
        if key in ("decision", "weight", "count", "person", "filter"):
            return None
        keywords = {key: as_setting(key, value), **GOES_WITH.get(key, {})}
        return Command(f"evenhand.audit(..., {', '.join(f'{name}={one!r}' for name, one in keywords.items())})")

    def fixes(self, audit: Audit) -> Iterator[Choice]:
        if not can_be_mitigated(audit):
            return
        rules = [one["rule"] for one in audit["requirements"]]
        if "strata" in audit or any(parse_rule(rule).basis != "raw" for rule in rules):
            return
        harm = "" if audit["favourable"] else ", favourable=0"
        yield Choice(
            "Repair the model, which also measures the cost.",
            f"evenhand.FairRepair(model, require={rules!r}{harm}).fit(X, y, sensitive_features=groups)",
        )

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

    track: str
    config: str | None = None
    remedies: list[Remedy] = field(default_factory=list)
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

    def again(self, key: str, value: str | int) -> Command | None:
        if key == "favourable" and self.track == "tabular":
            return Command(self.setting({"decision.favourable": value}))
        if key not in JUDGING_KEYS or key == "exclude":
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
