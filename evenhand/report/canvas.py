"""How every figure is styled and written."""

import logging
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D

from evenhand.core import ownership, storage
from evenhand.core.errors import printable
from evenhand.report.curves import Chart
from evenhand.report.names import shortened

LABEL_WIDTH = 38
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


def labels(names: Iterable[str]) -> list[str]:
    """Users' names, each on about two lines, and no two alike."""
    texts = list(map(printable, names))
    short = shortened(texts, 2 * LABEL_WIDTH - 8)
    return [textwrap.fill(short[text], LABEL_WIDTH) for text in texts]


def chart_figure(chart: Chart) -> Figure:
    count = len(chart.panels)
    columns = min(count, 4 if count in (4, 7, 8) else 3) or 1
    rows = -(-count // columns) or 1
    figure = Figure(figsize=(10, 0.7 + 2.2 * rows))
    grid = figure.subplots(rows, columns, squeeze=False, sharey=chart.is_shared).ravel()
    for spare in grid[count:]:
        spare.remove()
    for axes, panel, title in zip(grid, chart.panels, labels(one.title for one in chart.panels), strict=False):
        for curve in panel.curves:
            axes.plot(curve.across, np.array(curve.values, dtype=float), color=curve.colour, ls=curve.style, lw=1.3)
            if curve.low:
                low, high = np.array([curve.low, curve.high], dtype=float)
                axes.fill_between(curve.across, low, high, color=curve.colour, alpha=0.18, lw=0)
        axes.set(title=title, xlabel=panel.across)
        is_whole = all(step % 1 == 0 for curve in panel.curves for step in curve.across)
        axes.locator_params("x", integer=is_whole, nbins=6)
    if chart.keys:
        lines = [Line2D([], [], color=key.colour, ls=key.style) for key in chart.keys]
        # Matplotlib hides a label that starts with an underscore.
        names = [f" {name}" for name in labels(key.name for key in chart.keys)]
        figure.legend(lines, names, loc="outside lower center", ncols=min(len(lines), 4 if len(lines) > 6 else 6))
    if chart.title:
        figure.suptitle(chart.title)
    return figure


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
