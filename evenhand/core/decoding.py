"""Bytes to text, whatever saved them."""

import codecs
import re
from pathlib import Path

from evenhand.core.errors import InputError

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_NON_ASCII_RUN = re.compile(rb"[\x80-\xff]+")


def read_bytes(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file is needed.")
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path.read_bytes()


def decode(raw: bytes, source: str, encoding: str | None = None) -> tuple[str, str | None]:
    """The text with "\\n" line ends, and the encoding's name if it had to be guessed."""
    guess = None
    try:
        text = raw.decode(encoding or _unicode_encoding(raw))
    except (UnicodeError, LookupError) as error:
        if encoding:
            raise InputError(f"{source} can't be read as {encoding}: {error}") from None
        guess = _legacy_encoding(raw, source)
        text = raw.decode(guess)
    text = text.lstrip("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text, guess


def _unicode_encoding(raw: bytes) -> str:
    for mark, name in _MARKS:
        if raw.startswith(mark):
            return name
    head = raw[:2000]
    for offset, name in ((1, "utf-16-le"), (0, "utf-16-be")):
        if head[offset::2].count(0) > len(head) / 4:
            return name
    return "utf-8"


def _legacy_encoding(raw: bytes, source: str) -> str:
    runs = _NON_ASCII_RUN.findall(raw)
    # Western text has lone accented letters, on which statistical detectors often go wrong.
    if sum(map(len, runs)) < 1.5 * len(runs) and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", raw):
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(raw).best()
    if best is None:
        raise InputError(f"{source} is not text in a known encoding. Save it as UTF-8.")
    return best.encoding
