"""A first dataset.yaml for each track, from the user's table and options."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evenhand.core import config
from evenhand.core.errors import InputError, listing
from evenhand.core.plugins import import_object
from evenhand.core.tracks import LABELLED, OFFERS, TEXTS, DataKind, Track
from evenhand.data.about import FeatureAbout
from evenhand.data.columns.attributes import Regrouping, band_edges
from evenhand.data.columns.labels import read_outcome, refuse_one_class
from evenhand.data.columns.numbers import numbers_if_numeric
from evenhand.data.columns.vocabulary import is_named_like_a_weight
from evenhand.data.dataset import Dataset
from evenhand.data.features import association
from evenhand.data.features.screening import is_identifier, is_running_number, protected_attribute
from evenhand.data.spec import SplitSettings
from evenhand.data.table import Table, column_key
from evenhand.fairness.groups_file import parse_spec
from evenhand.fairness.measuring.reference import in_the_datas_spelling
from evenhand.fairness.sources.held_out import Population
from evenhand.messages import features as said
from evenhand.messages.notice import restored
from evenhand.project.init import codes, labels
from evenhand.project.init.audits import Placed
from evenhand.project.init.offers import draft_items, find_propensity, review_propensity, with_own_columns
from evenhand.project.init.options import Inferences, InitOptions
from evenhand.raters.settings import FORMS

TINY_TEST_ROWS = 30
# The keys of a dataset.yaml.
Keys = dict[str, Any]


class Drafter:
    def __init__(self, table: Table, options: InitOptions) -> None:
        self.table = table
        self.options = options
        self.inferences = Inferences()
        self.categorical, self.numeric = self._columns(*options.categorical), self._columns(*options.numeric)
        self.bins = {table.column(name): edges for name, edges in options.bins.items()}
        self.merge = {table.column(name): merge for name, merge in options.merge.items()}
        if both := [name for name in self.categorical if name in (*self.numeric, *self.bins)]:
            raise InputError(f"{listing(both)} can't be --categorical and also --numeric or --bins.")
        if not_numbers := [name for name in self.numeric if numbers_if_numeric(table, name) is None]:
            raise InputError(f"--numeric: {listing(not_numbers)} holds words, or codes such as 007.")

    def draft(self, track: Track, placed: Placed | None = None) -> Keys:
        """The keys, once the track has really prepared the data with them."""
        options, kind = self.options, track.data
        assert kind is not None
        # Estimated groups stand in for a column of attributes.
        excused = ["sensitive"] if kind == LABELLED and options.audit.get("estimated") else []
        if absent := [name for name in kind.options if not getattr(options, name) and name not in excused]:
            columns = listing(self.table.cells, most=30)
            is_feedback = any(all(map(self.table.find, form)) for form in FORMS)
            instead = " For raters' feedback, give --track raters reward." * is_feedback
            raise InputError(f"the {track.name} track needs --{absent[0]}. The columns are {columns}.{instead}")
        placed = placed or Placed({}, {}, {})
        keys: Keys = {"path": options.csv.name or ".", **options.reading.model_dump(exclude_defaults=True)}
        grouping = self.grouping()
        regrouping = config.parse(Regrouping, grouping, "options")
        keys |= {LABELLED: self._labelled, OFFERS: self._offers, TEXTS: self._texts}[kind](regrouping)
        keys |= {"sensitive": self._columns(*options.sensitive), **grouping}
        keys |= {"person": self._column(options.person), "split_date": self._column(options.date), **placed.data_set}
        keys = {name: value for name, value in keys.items() if value not in (None, [], {})}
        spec = config.parse(import_object(kind.spec), keys, "options")
        dataset = import_object(kind.prepare)(spec, options.csv.parent, SplitSettings(), 0)
        if placed.audit and kind != TEXTS:
            population = Population.of(dataset, parse_spec(placed.audit, "options"))
            in_the_datas_spelling(population.spec, population.people.groups)
        self._review(dataset, kind, keys)
        return keys

    def _column(self, name: str | None) -> str | None:
        return name and self.table.column(name)

    def _columns(self, *names: str | None) -> list[str]:
        return [self.table.column(name) for name in names if name]

    def grouping(self) -> Keys:
        bins = dict(self.bins)
        for name in self._columns(*self.options.sensitive):
            if name in (*self.categorical, *self.merge, *bins):
                continue
            if name not in self.numeric:
                codes.refuse_words_among_numbers(self.table, name)
                if is_identifier(self.table, name) or is_running_number(self.table, name):
                    raise InputError(f"{name!r} looks like an identifier. If it is an attribute, set `categorical`.")
            if name in self.numeric or codes.is_to_be_banded(self.table, name, self.inferences):
                bins[name] = []
        for name in [name for name, edges in bins.items() if not edges]:
            bins[name] = band_edges(self.table, name)
            edges = " and ".join(map(str, bins[name]))
            self.inferences.infer(f"{name!r} is a quantity, so it is cut into bands at {edges}.")
        return {"bins": bins, "merge": self.merge}

    def _label(self, regrouping: Regrouping) -> labels.Label:
        name = self.table.column(self.options.label or "")
        values = read_outcome(self.table, name, regrouping)
        refuse_one_class(name, values)
        return labels.Label.of(name, values)

    def _labelled(self, regrouping: Regrouping) -> Keys:
        options = self.options
        keys = self._outcome(regrouping)
        chosen, features = self.features(options.weight)
        if not options.weight and (weights := list(filter(is_named_like_a_weight, features))):
            self.inferences.warn(f"{weights[0]!r} is a feature. If it weighs the rows, set `weight` to it.")
        return keys | {"weight": self._column(options.weight), **chosen, "categorical": self.coded(features)}

    def _outcome(self, regrouping: Regrouping) -> Keys:
        options = self.options
        task = labels.choose_task(self.table, options, self.inferences)
        if task != "classification":
            name = self.table.column(options.label or "")
            labels.review_direction(name, options, self.inferences)
            return {"label": name, "task": task, "positive": options.positive, "favourable": options.favourable}
        label = self._label(regrouping)
        positive = labels.choose_positive(label, options, self.inferences)
        if positive is None:
            raise labels.unknown_positive(label)
        favourable = labels.choose_favourable(label, positive, options, self.inferences)
        return {"label": label.name, "positive": positive, "favourable": favourable}

    def _offers(self, regrouping: Regrouping) -> Keys:
        options = self.options = with_own_columns(self.table, self.options, self.inferences)
        keys = {"action": self._column(options.action), "reward": self._column(options.label)}
        if options.label:
            label = self._label(regrouping)
            keys["positive"] = labels.choose_rewarded(label, options, self.inferences)
            is_amount = len(label.values) > 2 and numbers_if_numeric(self.table, label.name) is not None
            if keys["positive"] is None and not is_amount:
                raise labels.unknown_positive(label, is_reward=True)
            if keys["positive"] is None and options.favourable == 0:
                raise InputError(
                    f"a recommender seeks more of {label.name!r}. To seek less, give it a column of minus that."
                )
            if keys["positive"] is None:
                self.inferences.warn(
                    f"more of {label.name!r} is taken to be better. If it holds codes, set `positive`."
                )
        items = draft_items(self.table, options, self.inferences)
        of_items = [] if options.items else [options.item_name, options.item_category]
        chosen, features = self.features(options.action, options.propensity, options.position, options.has, *of_items)
        if options.label and (
            places := [name for name in features if column_key(name) in ("position", "slot", "rank")]
        ):
            self.inferences.warn(
                f"{places[0]!r} is a feature. If it is the item's place in a list, set `position` to it."
            )
        propensity = self._column(options.propensity)
        if options.label and not propensity:
            propensity = find_propensity(self.table, self._unexplained(features), self.inferences)
        coded = self.coded([name for name in features if name != propensity])
        chosen |= {key: [name for name in chosen[key] if name != propensity] for key in ("features", "keep")}
        keys |= {"propensity": propensity, "position": self._column(options.position), "has": self._column(options.has)}
        return keys | {"items": items, **chosen, "categorical": coded}

    def _texts(self, regrouping: Regrouping) -> Keys:
        options = self.options
        if not options.label:
            if not options.model:
                raise InputError("the text track needs --label to train a classifier, or a trained one as --model.")
            return {"text": self._column(options.text), "positive": options.positive, "favourable": options.favourable}
        label = self._label(regrouping)
        positive = labels.choose_positive(label, options, self.inferences)
        keys: Keys = {"text": self._column(options.text), "label": label.name, "positive": positive}
        if positive is not None:
            return keys | {"favourable": labels.choose_favourable(label, positive, options, self.inferences)}
        if len(label.values) == 2:
            self.inferences.warn(f"nothing says which of {listing(label.values)} is positive. Set `positive` to it.")
        return keys | {"favourable": options.favourable}

    def features(self, *own_roles: str | None) -> tuple[Keys, list[str]]:
        """The keys that choose the features, and those. A column with a role in another track only is dropped."""
        options, table = self.options, self.table
        roles = self._columns(options.label, options.person, options.date, *options.sensitive, *own_roles)
        others = [
            name
            for name in self._columns(options.text, options.weight, options.propensity, options.position, options.has)
            if name not in roles
        ]
        asked = list(dict.fromkeys([*self._columns(*options.drop), *others]))
        asked += self._only_for_the_audit([*roles, *asked, *self._columns(*options.features, *options.keep)])
        free = [name for name in table.cells if name not in {*asked, *table.unnamed, *roles}]
        listed, kept = self._columns(*options.features), self._columns(*options.keep)
        if barred := [name for name in (*listed, *kept) if name not in free]:
            raise InputError(f"{listing(barred)} can't be a feature: it is dropped, or has another role.")
        if listed:
            free = list(dict.fromkeys([*listed, *kept]))
            return {"features": free, "keep": [], "drop": []}, free
        unsafe = [name for name in free if name not in kept and self._is_unsafe(name)]
        features = [name for name in free if name not in unsafe]
        kept += [name for name in features if name in (*self.categorical, *self.numeric) and is_identifier(table, name)]
        return {"features": [], "drop": asked + unsafe, "keep": list(dict.fromkeys(kept))}, features

    def _only_for_the_audit(self, taken: list[str]) -> list[str]:
        """A model that saw these would go by the calendar, another model or people's likely group. Strata may stay."""
        keys = self.options.audit
        chances = [name for by_group in keys.get("estimated", {}).values() for one in by_group.values() for name in one]
        if names := [
            name for name in self._columns(*map(keys.get, ("period", "decision")), *chances) if name not in taken
        ]:
            self.inferences.infer(f"only the audit reads {listing(names)}, so that is listed under `drop`.")
        return names

    def _is_unsafe(self, name: str) -> bool:
        """Whether the column is to be dropped, of which it warns. One whose type the user gave is no identifier."""
        table = self.table
        if attribute := protected_attribute(table, name):
            self.inferences.warn(f"{self._why_protected(name, attribute)} To train on it, move it to `keep` (--keep).")
            return True
        if not self._unexplained([name]):
            return False
        if is_identifier(table, name) or is_running_number(table, name):
            repeats = not self.options.person and table.cells[name].nunique() < 0.9 * len(table)
            advice = " It repeats; if it names a person, set `person` to it." if repeats else ""
            self.inferences.warn(f"{name!r} looks like an identifier, so it is listed under `drop`.{advice}")
            return True
        codes.refuse_words_among_numbers(table, name)
        return False

    def _why_protected(self, name: str, attribute: str) -> str:
        cells = self.table.cells
        for _, audited in association.stand_ins(cells[[name]], cells[self._columns(*self.options.sensitive)]):
            return f"{name!r} gives {audited!r} away, so it is listed under `drop`."
        return (
            f"{name!r} looks like a protected attribute ({attribute}), so it is listed under `drop`. "
            "To audit it, move it to `sensitive` (--sensitive)."
        )

    def _unexplained(self, names: list[str]) -> list[str]:
        """Those of which no option says what they hold."""
        return [name for name in names if name not in {*self.categorical, *self.numeric, *self.bins, *self.merge}]

    def coded(self, features: list[str]) -> list[str]:
        stated = [name for name in features if name in self.categorical]
        return stated + codes.coded_features(self.table, self._unexplained(features), self.inferences)

    def _review(self, dataset: Dataset[FeatureAbout], kind: DataKind, keys: Keys) -> None:
        inferences = self.inferences
        notes = restored(dataset.about["notes"], dataset.about["notices"])
        # The types of the features are listed below.
        listed_below = [*said.features_taken.among(notes), *said.dates_as_days.among(notes)]
        for note in notes:
            if note not in listed_below:
                inferences.infer(note)
        if kind != TEXTS:
            for line in _describe_types(dataset):
                inferences.infer(line)
            for feature, attribute in association.stand_ins(dataset.features, dataset.sensitive):
                inferences.warn(
                    f"{feature!r} gives {attribute!r} away, so the model would in effect see that attribute. "
                    "To keep it from the model, list it under `drop`."
                )
        if "propensity" in keys:
            review_propensity(keys["propensity"], dataset.outcomes, inferences)
        is_yes_or_no = (kind == LABELLED and "task" not in keys) or (kind == OFFERS and "positive" in keys)
        if is_yes_or_no:
            label = dataset.outcomes["label" if kind == LABELLED else "reward"].to_numpy()
            for name, auc in association.leaks(dataset.features, label).items():
                inferences.warn(
                    f"{name!r} may leak the label: alone it predicts it with an AUC of {auc:.2f}. "
                    "If it is known only afterwards, list it under `drop`."
                )
        if tiny := _tiny_slices(dataset):
            inferences.warn(
                f"tiny slices, with under {TINY_TEST_ROWS} test rows: {listing(tiny)}. "
                "Expect wide intervals, or join values with `merge`."
            )


def _describe_types(dataset: Dataset[FeatureAbout]) -> Iterator[str]:
    for kind, plural in {"number": "numbers", "date": "dates", "category": "categories"}.items():
        if names := [name for name, about in dataset.about["inputs"].items() if about["type"] == kind]:
            yield f"features read as {plural}: {listing(names, most=30)}."


def _tiny_slices(dataset: Dataset[FeatureAbout]) -> list[str]:
    codes, names = dataset.slices()
    sizes = np.bincount(codes[dataset.mask("test")], minlength=len(names))
    return [name for name, size in zip(names, sizes, strict=True) if size < TINY_TEST_ROWS]
