import re
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.text import swap_gender
from evenhand.text.swap import lexicon
from evenhand.text.swap.first_names import NAME_PAIRS
from evenhand.text.swap.swapper import Swapper

BOTH_WAYS = [
    ("She parked her car.", "He parked his car."),
    ("We handed her the keys.", "We handed him the keys."),
    ("They told her mother.", "They told his father."),
    ("Please let her speak", "Please let him speak"),
    ("The film left her sad.", "The film left him sad."),
    ("I admire her happy family.", "I admire his happy family."),
    ("They treated her badly.", "They treated him badly."),
    ("I drove her home.", "I drove him home."),
    ("I visited her home.", "I visited his home."),
    ("We want her back!", "We want him back!"),
    ("She hurt her back.", "He hurt his back."),
    ("Give her money to charity", "Give his money to charity"),
    ("I gave her flowers.", "I gave him flowers."),
    ("I see her every day", "I see him every day"),
    ("I saw her running.", "I saw him running."),
    ('Meet her "friend".', 'Meet his "friend".'),
    ("A friend of hers called.", "A friend of his called."),
    ("HER  SISTERS’ DOG", "HIS  BROTHERS’ DOG"),
    ("the ladies' room", "the gentlemen's room"),
    ("Ms. Smith and Patricia James", "Mr. Smith and Robert James"),
    ("I asked Grace about it.", "I asked Mark about it."),
    ("she/he", "he/she"),
    ("女 she\t🙂\nwidows", "女 he\t🙂\nwidowers"),
    ("two policewomen, one heroine", "two policemen, one hero"),
]
UNCHANGED = [
    "",
    "Will you mark the bill? Mark my words.",
    "I miss you. It took 30 ms. Then an MS diagnosis.",
    "human, manual, Germany, therapist, shelf, history, woman_id",
    "mail he.she@men.example.com or @his, see www.men.org/her and r/men or /home/his/file",
    "12 King Street, St. Paul",
    "the host thanked God for a man-made lake",
]


@pytest.mark.parametrize(("female", "male"), BOTH_WAYS)
def test_swaps_both_ways(female, male):
    assert (swap_gender(female), swap_gender(male)) == (male, female)


@pytest.mark.parametrize("text", UNCHANGED)
def test_leaves_look_alikes_alone(text):
    assert swap_gender(text) == text


def test_titles_and_paired_pronouns():
    assert swap_gender("Miss Lee, Mrs Cho, and his or her dog") == "Mr Lee, Mr Cho, and her or his dog"


@given(
    st.lists(
        st.sampled_from(["she", "Her", "HIS", "men", "Mr.", "wife's", " ", "\n", ", ", "🙂"]) | st.text(max_size=4)
    )
)
def test_only_words_change(pieces):
    text = "".join(pieces)
    assert re.sub(r"\w", "", swap_gender(text)) == re.sub(r"\w", "", text)


def test_every_listed_word_lands_in_the_other_group():
    swapper = Swapper()
    for pair in lexicon.NOUNS + NAME_PAIRS:
        for word, group, other in zip(pair, ("female", "male"), ("male", "female"), strict=True):
            text = f"we met {word.title()} there"
            assert (swapper.group(text), swapper.group(swapper.swap(text))) == (group, other), word


def test_groups():
    assert [Swapper().group(text) for text in ("he and she", "they")] == ["mixed", "neutral"]


def test_a_users_own_pairs():
    pairs = [("Christian", "atheist"), ("old man", "young man"), ("老人", "青年")]
    swapper = Swapper(pairs, gender=False, groups=("a", "b"))
    assert swapper.swap("She is a christian, an OLD  MAN, 是老人") == "She is an atheist, a YOUNG MAN, 是青年"


def test_dividing_keeps_pairs_together():
    seen, unseen = Swapper().divided(["wife"])
    assert (seen.swap("his wife, her husband"), unseen.swap("his wife")) == ("her wife, his husband", "his husband")


def test_it_needs_no_torch():
    code = "import sys, evenhand; evenhand.text.swap_gender('he'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_him_and_his_survive_a_round_trip_in_real_posts(real_data):
    # Their authors chose between him and his, which makes an independent truth for resolving "her".
    posts = pd.read_csv(real_data / "edos/edos_labelled_aggregated.csv").query("split == 'test'").text
    right = [
        re.findall(r"(?i)\bhi[ms]\b", swap_gender(swap_gender(text))) == written
        for text in posts
        if (written := re.findall(r"(?i)\bhi[ms]\b", text))
    ]
    assert sum(right) / len(right) > 0.9
