"""How every figure is styled and written."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from evenhand.core import ownership, storage

_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


@contextmanager
def styled(texts: Iterable[str]) -> Iterator[None]:
    """The house style, with fonts for these texts."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with matplotlib.rc_context(_STYLE | {"font.family": _fonts_for(texts)}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def write_png(path: Path, figure: Figure, *, force: bool = False) -> None:
    """Under a name that the user chooses."""
    with ownership.together(force=force), ownership.draft(ownership.Output(path, "figure")) as draft:
        save_png(draft, figure)


def save_png(path: Path, figure: Figure) -> None:
    with storage.writing(path) as file:
        # Without the library's version, so that the same figure gives the same bytes.
        figure.savefig(file, format="png", dpi=130, metadata={"Software": None})


def _fonts_for(texts: Iterable[str]) -> list[str]:
    """Matplotlib's own font, then installed ones for any characters that it lacks."""
    lacking = {ord(character) for text in texts for character in text if not character.isascii()}
    chosen = []
    fonts = sorted(
        font_manager.fontManager.ttflist,
        key=lambda font: (font.name != "DejaVu Sans", "Sans" not in font.name, font.name),
    )
    for font in fonts:
        if not lacking:
            break
        is_plain = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if is_plain and (found := lacking & FT2Font(font.fname).get_charmap().keys()):
            lacking -= found
            chosen.append(font.name)
    return list(dict.fromkeys(["DejaVu Sans", *chosen]))
