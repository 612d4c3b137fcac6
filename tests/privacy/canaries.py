"""People's details that are planted in a table, and a search for them in whatever was written."""

import io
import re
import zipfile

import numpy as np
import pandas as pd

DOMAIN, SURNAME, JOB, PHONE = "example.invalid", "Canarywick", "zeppelin", "555-01"
HIGHEST, LOWEST = 98_765_431, -87_654_329
_WORDS = re.compile("|".join([DOMAIN, SURNAME, JOB, PHONE, r"98,?765,?431", r"87,?654,?329", r"9\.8765\d*e"]), re.I)


def planted(frame, number, category):
    """With e-mail addresses and surnames under plain names, a few rare categories, and two extreme numbers."""
    rows = np.arange(len(frame))
    frame = frame.assign(contact=[f"p{row}@{DOMAIN}" for row in rows], family=[f"{SURNAME}{row // 3}" for row in rows])
    frame[number] = frame[number].astype(float)
    # Several of each, so that some are among the training rows.
    frame.loc[:3, number], frame.loc[4:7, number] = HIGHEST, LOWEST
    frame.loc[8:19, category] = [f"{JOB} {row // 4}".upper() if row % 2 else f"{JOB} {row // 4}" for row in range(12)]
    return frame


def found_in(folder, but=()):
    """The files that hold a canary, also inside an archive, a Parquet file or an array of numbers."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    searched = [path for path in paths if not any(part in but for part in path.relative_to(folder).parts)]
    assert searched
    return {str(path.relative_to(folder)): found for path in searched if (found := canaries(path.read_bytes()))}


def canaries(content):
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return set().union(*(canaries(archive.read(name)) for name in archive.namelist()))
    if content.startswith(b"PAR1"):
        return canaries(pd.read_parquet(io.BytesIO(content)).to_csv().encode())
    numbers = {number for number in (HIGHEST, LOWEST) if np.float64(number).tobytes() in content}
    return numbers | set(_WORDS.findall(content.replace(b"\0", b"").decode("latin-1")))
