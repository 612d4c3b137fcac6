"""The templates, with the helpers that they may call. Users' text stays text in all of them."""

import json
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evenhand.core.errors import printable
from evenhand.fairness.slicing import slice_name
from evenhand.messages import numbers
from evenhand.report import charts, wording
from evenhand.report.brief import content
from evenhand.report.wording import Terms

# A rule, a setting or an option, as users type it.
_TYPED = re.compile(r"(`[^`]+`|\b[a-z][\w.]*[<>]?=[\d.]*\d|\b[a-z0-9]+(?:_[a-z0-9]+)+\b|(?<![\w-])--[a-z][a-z-]+)")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$#@!]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")
# A run of letters that no table could hold whole.
_ENDLESS_WORD = re.compile(r"\S{30}")


def render(template: str, terms: Terms | None = None, **values: Any) -> Markup:
    is_markdown = template.endswith(".md")
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=not is_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=is_markdown,
        finalize=_in_markdown if is_markdown else _in_html,
    )
    terms = terms or Terms()
    environment.globals |= {"charts": charts, "words": wording, "content": content, "terms": terms} | values
    environment.filters |= {
        "number": numbers.number,
        "interval": wording.interval,
        "name": slice_name,
        "count": lambda value: f"{value:,.0f}",
        "titled": lambda name: wording.sentence_case(terms.title(name)),
        "setting": lambda value: json.dumps(value, ensure_ascii=False),
        "prose": _prose,
        "verbatim": lambda text: Markup(_one_line(text)),
    }
    environment.tests["endless"] = lambda text: bool(_ENDLESS_WORD.search(text))
    environment.tests["spread"] = lambda found: found["value"] is not None and found["low"] < found["high"]
    return Markup(environment.get_template(template).render())


def _in_html(value: object) -> object:
    return printable(value) if type(value) is str else value


def _in_markdown(value: object) -> object:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(value)) if type(value) is str else value


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _prose(sentence: str) -> Markup:
    """What is to be typed is set apart from the words around it."""
    pieces = enumerate(_TYPED.split(printable(sentence)))
    return Markup().join(Markup("<code>%s</code>") % one.strip("`") if index % 2 else one for index, one in pieces)
