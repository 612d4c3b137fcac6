"""Contact graphs, as sparse matrices with a community for each person."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import MISSING_TEXT, distinct, read_categories, value_key
from evenhand.data.frames import TEXT
from evenhand.data.io.reader import read_table
from evenhand.data.table import ReadOptions, Table

MAX_COMMUNITIES = 100
FOUND_COMMUNITIES = 8
MOSTLY = 0.9
_HEADINGS = {"from", "to", "source", "target", "src", "dst", "u", "v", "node1", "node2", "person1", "person2"}


@dataclass(frozen=True)
class Graph:
    contacts: sparse.csr_array
    community: np.ndarray
    community_names: list[str]
    names: pd.Index

    def __len__(self) -> int:
        return len(self.community)


def _graph(
    edges: np.ndarray, community: np.ndarray, names: pd.Index | None = None, groups: list[str] | None = None
) -> Graph:
    """Contact is mutual. A repeated edge counts once, and nobody is their own contact."""
    edges = edges[edges[:, 0] != edges[:, 1]]
    people = len(community)
    both_ways = (edges.T.ravel(), edges[:, ::-1].T.ravel())
    contacts = sparse.csr_array((np.ones(edges.size, dtype=np.float32), both_ways), shape=(people, people))
    contacts.data[:] = 1
    groups = groups or [f"community {number}" for number in range(community.max() + 1)]
    return Graph(contacts, community, groups, pd.RangeIndex(people).astype(TEXT) if names is None else names)


def karate() -> Graph:
    """Zachary's karate club, with the two clubs that it split into."""
    import networkx

    club = networkx.karate_club_graph()
    return _graph(np.array(club.edges), np.array([club.nodes[one]["club"] != "Mr. Hi" for one in club], dtype=int))


def chain(people: int, communities: int) -> Graph:
    return _graph(
        np.column_stack([np.arange(people - 1), np.arange(1, people)]), np.arange(people) * communities // people
    )


def generated(people: int, communities: int, degree: float, mixing: float, seed: int) -> Graph:
    """Equal communities. A share `mixing` of contacts is drawn from everyone, and the rest from one's own."""
    rng = np.random.default_rng(seed)
    community = np.arange(people) * communities // people
    starts = np.searchsorted(community, np.arange(communities + 1))
    one = rng.integers(people, size=int(people * degree / 2))
    near = rng.integers(starts[community[one]], starts[community[one] + 1])
    other = np.where(rng.random(len(one)) < mixing, rng.integers(people, size=len(one)), near)
    return _graph(np.column_stack([one, other]), community)


def from_files(edge_list: Path, members: Path | None) -> Graph:
    """Two people a line. `members` has a header, and each person's name and community."""
    table = _read_edges(edge_list)
    ends = np.column_stack([_people(table, name) for name in table.cells])
    is_number = np.char.isdigit(ends.astype(str))
    opens_with_headings = {one.lower() for one in ends[0]} <= _HEADINGS
    only_first_is_words = len(ends) > 1 and not is_number[0].any() and is_number[1:].all()
    has_header = opens_with_headings or only_first_is_words
    ends = ends[int(has_header) :]
    is_number = is_number[int(has_header) :]
    if not len(ends):
        raise InputError(f"{table.name} has no edges.")
    if MOSTLY <= is_number.mean() < 1:
        row, end = np.argwhere(~is_number)[0]
        raise InputError(
            f"{table.place(row + has_header)}: {ends[row, end]!r} is not a whole number, as the others are."
        )
    if members is None:
        codes, names = pd.factorize(ends.ravel(), sort=True)
        edges = codes.reshape(-1, 2)
        return _graph(edges, _find_communities(edges, len(names)), pd.Index(names))
    names, groups = _read_members(members)
    edges = names.get_indexer(ends.ravel()).reshape(-1, 2)
    if (edges < 0).any():
        row, end = np.argwhere(edges < 0)[0]
        raise InputError(f"{table.place(row + has_header)}: {ends[row, end]!r} is not in {members}.")
    return _graph(edges, groups.codes.astype(int), names, list(groups.categories))


def _people(table: Table, column: str) -> np.ndarray:
    """Case matters in a name, but 7, 7.0 and a full-width 7 are one person."""
    codes, texts = distinct(table, column)
    keys = [value_key(text) for text in texts]
    if (blank := np.isin(keys, list(MISSING_TEXT))[codes]).any():
        raise InputError(f"{table.place(int(blank.argmax()))}: a person is missing.")
    return np.array([key if key.isdigit() else text for key, text in zip(keys, texts, strict=True)], dtype=object)[
        codes
    ]


def _read_edges(path: Path) -> Table:
    try:
        table = read_table(path, ReadOptions(columns=["from", "to"], comment="#"))
    except InputError as error:
        if "but `columns` names" not in str(error):
            raise
        table = read_table(path, ReadOptions(columns=["from", "to"], comment="#", delimiter=" "))
    if table.cells.shape[1] != 2:
        raise InputError(f"{path} needs two columns, but has {listing(table.cells)}.")
    return table


def _read_members(path: Path) -> tuple[pd.Index, pd.Categorical]:
    table = read_table(path)
    if table.cells.shape[1] != 2:
        raise InputError(f"{path} needs two columns, the person and the community, but has {listing(table.cells)}.")
    names = pd.Index(_people(table, table.cells.columns[0]))
    groups = read_categories(table, table.cells.columns[1])
    if (wrong := names.duplicated() | groups.isna()).any():
        raise InputError(f"{table.place(int(wrong.argmax()))}: each person needs exactly one community.")
    if len(groups.categories) > MAX_COMMUNITIES:
        raise InputError(f"{path} has {len(groups.categories):,} communities; the limit is {MAX_COMMUNITIES}.")
    return names, groups


def _find_communities(edges: np.ndarray, people: int) -> np.ndarray:
    """The largest communities that Louvain's method finds, with all smaller ones in the last."""
    import networkx

    found = networkx.community.louvain_communities(networkx.Graph(np.unique(np.sort(edges), axis=0).tolist()), seed=0)
    community = np.zeros(people, dtype=int)
    for number, members in enumerate(sorted(found, key=lambda members: (-len(members), min(members)))):
        community[list(members)] = min(number, FOUND_COMMUNITIES - 1)
    return community
