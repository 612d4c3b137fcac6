"""Bytes to text, whatever saved them."""

import math
import re
from contextlib import suppress
from pathlib import Path

from evenhand.core.errors import InputError

# What spreadsheets and databases save in. Among all that Python knows, a short file would too often fit another.
_UNICODE = "utf_8 utf_16 utf_16_le utf_16_be utf_32"
_LEGACY = "cp1252 cp1250 cp1251 koi8_r cp866 iso8859_5 cp1253 cp1255 cp1256 cp874 cp932 euc_jp gb18030 big5 cp949"
_NON_ASCII_RUN = re.compile(rb"[\x80-\xff]+")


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
        raise InputError(f"{source} can't be read as {encoding}: {error}") from None
    text = text.lstrip("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text, None if encoding or used.startswith("utf") else used


def _as_likeliest(raw: bytes, source: str) -> tuple[str, str]:
    """charset_normalizer's choice, but for two kinds of file that it often misreads when they are short."""
    is_wide = raw[:200].count(0) > 2
    if not is_wide:
        with suppress(UnicodeError):
            return raw.decode(), "utf_8"
        # Western text has lone accented letters, where other scripts have runs.
        runs = _NON_ASCII_RUN.findall(raw)
        if sum(map(len, runs)) < 1.5 * len(runs):
            with suppress(UnicodeError):
                return raw.decode("cp1252"), "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(raw, cp_isolation=(_UNICODE if is_wide else _LEGACY).split(), threshold=math.inf).best()
    if best is None:
        raise InputError(f"{source} is not text in a known encoding. Save it as UTF-8, or set `encoding`.")
    return str(best), best.encoding
