"""A first dataset.yaml for each track, from the user's table and options."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evenhand.core import config
from evenhand.core.errors import InputError, listing
from evenhand.data.dataset import Dataset
from evenhand.data.numbers import numbers_if_numeric
from evenhand.data.spec import SplitSettings
from evenhand.data.table import ReadOptions, Table
from evenhand.project import survey


@dataclass(frozen=True)
class Request:
    csv: Path
    reading: ReadOptions
    label: str | None = None
    sensitive: list[str] = field(default_factory=list)
    positive: str | None = None
    favourable: int | None = None
    drop: list[str] = field(default_factory=list)
    person: str | None = None
    date: str | None = None
    text: str | None = None
    action: str | None = None


class Drafter:
    """`inferred` and `warnings` collect what the user should be told."""

    def __init__(self, table: Table, request: Request) -> None:
        self.table, self.request = table, request
        self.inferred: list[str] = []
        self.warnings: list[str] = []

    def draft(self, track: str) -> dict[str, Any]:
        """The keys, once the track has really prepared the data with them."""
        request, table = self.request, self.table
        needed = {"tabular": ("label", "sensitive"), "recommend": ("action", "sensitive"), "text": ("text", "label")}
        if absent := [name for name in needed[track] if not getattr(request, name)]:
            raise InputError(f"the {track} track needs --{absent[0]}. The columns are {listing(table.cells, most=30)}.")
        keys: dict[str, Any] = {"path": request.csv.name, **request.reading.model_dump(exclude_defaults=True)}
        if request.label:
            keys["reward" if track == "recommend" else "label"] = table.column(request.label)
            keys["positive"] = request.positive or self._positive(request.label, track)
        keys |= self._attributes()
        keys |= {"person": self._column(request.person), "split_date": self._column(request.date)}
        if track != "recommend":
            keys["favourable"] = request.favourable
        if track == "text":
            keys["text"] = self._column(request.text)
        else:
            keys |= {"action": self._column(request.action)} if track == "recommend" else {}
            keys["drop"] = self._dropped()
        keys = {name: value for name, value in keys.items() if value not in (None, [], {})}
        self._review(_prepare(track, keys, request.csv.parent), track)
        return keys

    def _column(self, name: str | None) -> str | None:
        return name and self.table.column(name)

    def _positive(self, label: str, track: str) -> str | None:
        positive, is_plain = survey.guess_positive(self.table, label)
        if positive is None and track == "tabular" and numbers_if_numeric(self.table, label) is not None:
            raise InputError(f"the label {label!r} has more than two values, but the tabular track is for yes or no.")
        if positive is not None:
            reason = "" if is_plain else ", because it is the rarer one (--positive says otherwise)"
            self.inferred.append(f"the positive label is {positive!r}{reason}.")
        if self.request.favourable is None and track != "recommend" and positive is not None:
            self.inferred.append(
                "a positive decision is taken to be good for the person. If it is a harm, set favourable: 0."
            )
        return positive

    def _attributes(self) -> dict[str, Any]:
        names, bins = [self.table.column(name) for name in self.request.sensitive], {}
        for name in names:
            if survey.is_identifier(self.table, name):
                raise InputError(f"{name!r} looks like an identifier, so it can't be a sensitive attribute.")
            if edges := survey.band_edges(self.table, name):
                bins[name] = edges
                self.inferred.append(
                    f"{name!r} is a number, so it is cut into bands at {' and '.join(map(str, edges))}."
                )
        return {"sensitive": names, "bins": bins}

    def _dropped(self) -> list[str]:
        request, table = self.request, self.table
        asked = [table.column(name) for name in (*request.drop, *filter(None, [request.text]))]
        roles = (request.label, request.person, request.date, request.action, *request.sensitive)
        free = [name for name in table.cells if name not in {*asked, *table.unnamed, *map(self._column, roles)}]
        identifiers = [name for name in free if survey.is_identifier(table, name)]
        for name in identifiers:
            repeats = not request.person and table.cells[name].nunique() < 0.9 * len(table)
            advice = " It repeats; if it names a person, set `person` to it." * repeats
            self.warnings.append(f"{name!r} looks like an identifier, so it is listed under `drop`.{advice}")
        return asked + identifiers

    def _review(self, dataset: Dataset, track: str) -> None:
        self.inferred += [
            note for note in dataset.about["notes"] if not note.startswith(("the features are", "dates, "))
        ]
        if track != "text":
            self.inferred += survey.describe_types(dataset)
        if track == "tabular":
            for name, auc in survey.leaks(dataset.features, dataset.outcomes["label"].to_numpy()).items():
                self.warnings.append(
                    f"{name!r} may leak the label: alone it predicts it with an AUC of {auc:.2f}. "
                    "If it is known only afterwards, list it under `drop`."
                )
        if tiny := survey.tiny_slices(dataset):
            self.warnings.append(
                f"tiny slices, with under {survey.TINY_TEST_ROWS} test rows: {listing(tiny)}. "
                "Expect wide intervals, or join values with `merge`."
            )


def _prepare(track: str, keys: dict[str, Any], folder: Path) -> Dataset:
    if track == "tabular":
        from evenhand.tabular import dataset as tabular

        return tabular.prepare(config.parse(tabular.LabelledSpec, keys, "options"), folder, SplitSettings(), 0)
    if track == "recommend":
        from evenhand.recommend import dataset as offers

        return offers.prepare(config.parse(offers.OfferSpec, keys, "options"), folder, SplitSettings(), 0)
    from evenhand.text import dataset as texts
    from evenhand.text.settings import Sample

    return texts.prepare(config.parse(texts.TextSpec, keys, "options"), folder, SplitSettings(), Sample(), 0)
