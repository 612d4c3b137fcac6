"""Shortening names."""

from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.report.names import shortened


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.text("ab …", max_size=40), max_size=12), st.text("ab ", max_size=30), st.integers(2, 30))
def test_no_two_names_get_the_same_text(endings, start, most):
    names = {start + ending for ending in endings}
    short = shortened(names, most)
    assert set(short) == names
    assert len(set(short.values())) == len(names)
    assert all(short[name] == name for name in names if len(name) <= most)


def test_a_name_keeps_what_sets_it_apart():
    races = ["Native Hawaiian or Other Pacific Islander", "American Indian or Alaska Native"]
    names = [f"{race} × {sex}" for race in races for sex in ("Female", "Male")]
    short = shortened([*names, "Black or African American × Male"], 28)
    assert max(map(len, short.values())) <= 28
    assert all(short[name].startswith(name[:6]) and short[name].endswith(name.split()[-1]) for name in names)
    assert short["Black or African American × Male"] == "Black or African American ×…"
