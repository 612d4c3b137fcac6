"""A data frame as the bytes of each format, written by that format's own library."""

import gzip
import io
import tempfile
from pathlib import Path

import arff
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat

from evenhand.data.io.reader import table_from_bytes
from evenhand.data.table import ReadOptions


def read(content, **options):
    return table_from_bytes(content.encode() if isinstance(content, str) else content, "file", ReadOptions(**options))


def written(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


def by_readstat(kind, frame, **options):
    with tempfile.TemporaryDirectory() as folder:
        getattr(pyreadstat, f"write_{kind}")(frame, Path(folder) / "file", **options)
        return (Path(folder) / "file").read_bytes()


def as_arff(frame):
    attributes = [
        (name, "NUMERIC" if pd.api.types.is_numeric_dtype(column) else sorted(column.dropna().unique()))
        for name, column in frame.items()
    ]
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return arff.dumps({"relation": "people", "attributes": attributes, "data": rows}).encode()


def as_r_table(frame, delimiter):
    """R's write.table: quoted text, NA, and row names with no cell in the header."""

    def cell(value):
        return "NA" if pd.isna(value) else f'"{value}"' if isinstance(value, str) else str(value)

    rows = [[str(number), *row] for number, row in enumerate(frame.itertuples(index=False), 1)]
    return "".join(delimiter.join(map(cell, row)) + "\n" for row in [frame.columns, *rows]).encode()


def _narrow(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(float), "float32"))


def _categorical(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))


FORMATS = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "csv with decimal commas": lambda frame: frame.to_csv(index=False, sep=";", decimal=",").encode(),
    "tsv, gzip": lambda frame: gzip.compress(frame.to_csv(index=False, sep="\t").encode()),
    "csv, zstandard": lambda frame: pa.compress(frame.to_csv().encode(), "zstd", asbytes=True),
    "spaces": lambda frame: frame.to_csv(index=False, sep=" ", na_rep="NA").encode(),
    "lined up": lambda frame: frame.to_string(index=False).encode(),
    "R with spaces": lambda frame: as_r_table(frame, " "),
    "R with tabs": lambda frame: as_r_table(frame, "\t"),
    "R with commas": lambda frame: as_r_table(frame, ","),
    "json lines": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "workbook": lambda frame: written(frame.to_excel, index=False),
    "parquet": lambda frame: frame.to_parquet(),
    "parquet, float32": lambda frame: _narrow(frame).to_parquet(),
    "parquet, repeated index": lambda frame: frame.set_index(frame.columns[0], drop=False).to_parquet(),
    "feather": lambda frame: written(_categorical(_narrow(frame)).to_feather),
    "polars' feather": lambda frame: written(pl.from_pandas(frame).write_ipc),
    "arrow stream": lambda frame: written(pl.from_pandas(frame).write_ipc_stream),
    "arff": as_arff,
    "old stata": lambda frame: written(frame.to_stata, write_index=False, version=114),
    "stata, labels and float32": lambda frame: written(_categorical(_narrow(frame)).to_stata, version=118),
    "spss": lambda frame: by_readstat("sav", frame),
    "spss, compressed": lambda frame: by_readstat("sav", frame, compress=True),
    "sas transport": lambda frame: by_readstat("xport", frame),
}
