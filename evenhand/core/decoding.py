"""Reading a user's file as bytes, and bytes as text."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evenhand.core.errors import InputError

# What spreadsheets and databases save in. Among all that chardet knows, a short file would too often fit another.
_UNICODE = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32"
_LEGACY = "cp1252 cp1250 cp1251 koi8-r cp866 iso8859-5 cp1253 cp1255 cp1256 cp874 cp932 euc-jp gb18030 big5 cp949"


def read_bytes(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file is needed.")
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path.read_bytes()


def decode(raw: bytes, source: str, encoding: str | None = None) -> tuple[str, str | None]:
    """The text with "\\n" line ends, and the encoding's name if it is not Unicode and had to be guessed."""
    try:
        text, used = (raw.decode(encoding), encoding) if encoding else _as_likeliest(raw, source)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{source} can't be read as {encoding or 'text'}: {error}") from None
    text = text.lstrip("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text, None if encoding or used.startswith("utf") else used


def _as_likeliest(raw: bytes, source: str) -> tuple[str, str]:
    """chardet's choice, unless this is UTF-8, which needs no guess, or Western text, which it misreads in a table."""
    # UTF-16 may be valid UTF-8, but is full of zeros.
    if raw[:200].count(0) <= 2:
        with suppress(UnicodeError):
            return raw.decode(), "utf-8"
        # Western text has lone accented letters, where other scripts have runs. To chardet, £50 is Ł50.
        runs = [run[0] for run in islice(re.finditer(rb"[\x80-\xff]+", raw), 100_000)]
        if sum(map(len, runs)) < 1.5 * len(runs):
            with suppress(UnicodeError):
                return raw.decode("cp1252"), "cp1252"
    from chardet import detect

    known = f"{_UNICODE} {_LEGACY}".split()
    found = detect(raw, max_bytes=len(raw), include_encodings=known, no_match_encoding=None, compat_names=False)
    if (encoding := found["encoding"]) is None:
        raise InputError(f"{source} is not text in a known encoding. Save it as UTF-8, or set `encoding`.")
    return raw.decode(encoding), encoding
