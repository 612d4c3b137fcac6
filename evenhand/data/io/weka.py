"""ARFF files, as Weka and OpenML write them."""

import re

import pandas as pd
import pyarrow as pa

from evenhand.core.errors import InputError
from evenhand.data.columns.texts import TEXT
from evenhand.data.io.frames import to_pandas

_OPENING = re.compile(r"(?:\s*+%[^\n]*+)*+\s*+@relation\s", re.IGNORECASE)
_RELATION = re.compile(r"^[ \t]*@relation\s.*", re.IGNORECASE | re.MULTILINE)
_ATTRIBUTE = re.compile(
    r"""^[ \t]*@attribute[ \t]+(?P<name>'[^'\n]*'|"[^"\n]*"|[^\s{]+)[ \t]*(?P<type>\{.*\}|\w*).*""",
    re.IGNORECASE | re.MULTILINE,
)
_NUMERIC = ("numeric", "real", "integer")


def is_arff(text: str) -> bool:
    return bool(_OPENING.match(text))


def read_arff(text: str, source: str) -> pd.DataFrame:
    import arff

    types = [declared["type"].lower() for declared in _ATTRIBUTE.finditer(text)]
    text = _ATTRIBUTE.sub(_as_text, _RELATION.sub("@relation table", text, count=1))
    try:
        # Given as lines, so that blank ones at the top count in a message.
        loaded = arff.loads(text.split("\n"))
    except (arff.ArffException, ValueError) as error:
        raise InputError(f"{source} is not valid ARFF: {_describe(error)}") from None
    frame = pd.DataFrame(loaded["data"], columns=[name for name, _ in loaded["attributes"]], dtype=TEXT)
    typed = {name: _as_numbers(frame[name]) for name, kind in zip(frame, types, strict=False) if kind in _NUMERIC}
    return pd.DataFrame({name: typed.get(name, column) for name, column in frame.items()})


def _as_text(declared: re.Match[str]) -> str:
    """liac-arff knows no dates, cuts the fraction off an `integer`, and rounds a long identifier."""
    kind = "string" if declared["type"].lower() in (*_NUMERIC, "date") else declared["type"]
    return f"@attribute {declared['name']} {kind}"


def _as_numbers(column: pd.Series) -> pd.Series:
    """A column with a slip in it stays text, for whoever reads it to name the row."""
    for kind in (pa.int64(), pa.float64()):
        try:
            return to_pandas(pa.array(column).cast(kind))
        except pa.ArrowInvalid:
            continue
    return column


def _describe(error: Exception) -> str:
    """liac-arff fills the line number into a message that holds the file's text, in which a % would break it."""
    message = getattr(error, "message", None) or str(error)
    return message.replace("line %d", f"line {getattr(error, 'line', '')}")[:300]
