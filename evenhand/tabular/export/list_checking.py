"""Running an exported model of ranked lists in onnxruntime, beside the stored one and its audited lists."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, counted
from evenhand.data.about import Input
from evenhand.data.table import Table, table_of
from evenhand.fairness.analyses.ranked_lists import SEPARATOR
from evenhand.tabular.export.checking import SCORE_TOLERANCE, Answers, feed_of, session_of
from evenhand.tabular.export.inputs import OUTPUTS, UNSEEN, described_inputs, input_names
from evenhand.tabular.export.model import NO_DECISION
from evenhand.tabular.export.rows import MADE_UP_ROWS, Audited, made_up_rows
from evenhand.tabular.ranking.serving import ServedLists

_NAMES = [
    "7",
    "17.0",
    "list 3",
    "a-very-long-name-1",
    "a-very-long-name-2",
    "Zoë",
    "名前",
    *map(str, range(1000, 1060)),
]


class ListChecker:
    """As a `Checker`, with all of a table's rows in one batch."""

    def __init__(self, content: bytes, served: ServedLists) -> None:
        self._session, self._served = session_of(content), served
        self._manifests = [served.manifest, *([served.scorer[1]] if served.scorer else [])]

    def check_audited(self, audited: Audited) -> int:
        stored = Answers(audited.score, np.nan_to_num(audited.decision, nan=NO_DECISION))
        self._refuse_difference(audited.table, self._predicted(audited.table), stored, "the stored model", "its audit")
        return self._compare(audited.table, stored, "the audit")

    def check_rows(self, table: Table) -> int:
        return self._compare(table, self._predicted(table), "`evenhand predict`")

    def check_made_up(self) -> int:
        """Half of the scores are whole numbers, so that some tie."""
        served, about, rng = self._served, self._served.about, np.random.default_rng(0)
        columns = {name: cells for one in self._manifests if one.inputs for name, cells in made_up_rows(one)[0].items()}
        rows = pd.DataFrame(columns, index=range(MADE_UP_ROWS))
        if not served.scorer:
            (score,) = served.pipeline["encode"].scores
            whole = rng.integers(1, 5, len(rows))
            rows[score] = np.where((rng.random(len(rows)) < 0.5) | (about.first_place is not None), whole, rows[score])
        for name in filter(None, (about.query, about.item)):
            rows[name] = rng.choice(_NAMES, len(rows))
        if about.categories_in:
            names = rng.choice([*about.categories, UNSEEN, ""], (len(rows), 2))
            rows[about.categories_in] = list(map(SEPARATOR.join, names))
        for name in (name for name in about.grouping_columns if name not in rows):
            conditions = [one[name] for one in about.groups.values() if name in one]
            ends = [end for one in conditions for end in (one.min, one.max) if end is not None]
            texts = [UNSEEN, "", *(value for one in conditions for value in one.named)]
            rows[name] = rng.choice(np.add.outer(ends, [-1, 0, 1]).ravel() if ends else np.array(texts), len(rows))
        return self.check_rows(table_of(rows, "the made-up rows"))

    def _predicted(self, table: Table) -> Answers:
        served, table = self._served, replace(table, notes=[])
        with warnings.catch_warnings(action="ignore"):
            found = served.changed(lambda manifest: manifest.with_dates_as_in(table)).of_table(table)
        if served.about.shortlist:
            return Answers(found.score, found.lists.selected(found.ahead).astype(int))
        return Answers(found.score, np.where(found.lists.is_placed, found.ahead + 1, NO_DECISION))

    def _compare(self, table: Table, expected: Answers, whose: str) -> int:
        known = {
            input_names(one)[name]: (name, about)
            for one in self._manifests
            for name, about in described_inputs(one).items()
        }
        feeds = {}
        for one in self._session.get_inputs():
            plain = Input(type="category") if "string" in one.type else Input(type="number")
            name, about = known.get(one.name, (one.name, plain))
            feeds[one.name] = feed_of(table, name, about)[:, None]
        self._refuse_difference(
            table, Answers(*self._session.run(OUTPUTS, feeds)), expected, "the exported model", whose
        )
        return len(table)

    def _refuse_difference(self, table: Table, found: Answers, expected: Answers, what: str, whose: str) -> None:
        are_close = np.isclose(found.score, expected.score, SCORE_TOLERANCE, SCORE_TOLERANCE, equal_nan=True)
        if (differ := ~are_close | (found.decision != expected.decision)).any():
            raise InputError(
                f"nothing was exported: {what} differs from {whose} in {int(differ.sum()):,} of "
                f"{counted(len(table), 'row')}, first at {table.place(int(differ.argmax()))}. `evenhand predict` and "
                "`evenhand.load_model` can still serve the model."
            )
