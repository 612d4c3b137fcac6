"""Several files' tables as one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.data.table import Table


def join_tables(tables: Sequence[Table]) -> Table:
    """Tables with the same columns, one after another."""
    first = tables[0]
    if len(tables) == 1:
        return first
    frames = []
    for table in tables:
        frames.append(pd.DataFrame({name: table.cells[table.column(name)] for name in first.cells}))
        for name in table.cells:
            first.column(name)
    starts = np.cumsum([0, *(len(table.sources) for table in tables)])
    return Table(
        pd.concat(frames, ignore_index=True),
        [source for table in tables for source in table.sources],
        np.concatenate([table.source_of_row + start for table, start in zip(tables, starts, strict=False)]),
        np.concatenate([table.lines for table in tables]),
        first.options,
        first.delimiter,
        first.unnamed,
        [digest for table in tables for digest in table.hashes],
        list(dict.fromkeys(note for table in tables for note in table.notes)),
    )
