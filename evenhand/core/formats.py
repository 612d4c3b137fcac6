"""The format that an output's name promises. A name such as `out.txt` or `scores` promises none."""

from pathlib import Path

from evenhand.core.errors import InputError

COMPRESSIONS = (".gz", ".bz2", ".xz")
_SYNONYMS = {".tab": ".tsv", ".ndjson": ".jsonl", ".pq": ".parquet", ".parq": ".parquet", ".arrow": ".feather"}
_SYNONYMS |= {".ipc": ".feather", ".htm": ".html", ".yml": ".yaml", ".gzip": ".gz"}
_PROMISING = {
    *(".csv", ".tsv", ".psv", ".json", ".jsonl", ".yaml", ".toml", ".xml", ".html", ".md", ".arff", ".sql"),
    *(".xlsx", ".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".docx", ".doc", ".pdf", ".png", ".jpg", ".svg"),
    *(".parquet", ".feather", ".orc", ".avro", ".h5", ".hdf5", ".npy", ".npz", ".pkl", ".pickle", ".joblib"),
    *(".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt", ".rds", ".rda", ".rdata", ".mat"),
    *(".db", ".sqlite", ".sqlite3", ".duckdb", ".dbf"),
    *(*COMPRESSIONS, ".zip", ".zst", ".zstd", ".lz4", ".lzma", ".br", ".snappy", ".7z", ".rar", ".tar", ".tgz"),
}


def promised_format(path: Path) -> str | None:
    """As a suffix in its usual spelling."""
    suffix = _SYNONYMS.get(path.suffix.lower(), path.suffix.lower())
    return suffix if suffix in _PROMISING else None


def refuse_other_format(path: Path, *suffixes: str) -> None:
    if promised_format(path) not in (None, *suffixes):
        raise InputError(f"{path} can't be written as {path.suffix}. End its name in {suffixes[0]}.")
