import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_attribution.scoring.text.word_search import WordSearch
from otel_attribution.scoring.text.words import edge_words, edge_words_of_long, spaced, split_words

WORDS = st.text("abé日1\0", min_size=1, max_size=6)


def test_every_kind_of_space_parts_words():
    spaces = [each for each in map(chr, range(sys.maxunicode)) if each.isspace()]
    assert len(spaces) > 20
    assert {spaced(f"A{space}b") for space in spaces} == {b"a b"}


def test_amounts_are_written_alike():
    assert split_words("1,200.50 or 1200.5; 7.00\\nÉté") == ["1200_5", "or", "1200_5", "7", "été"]


@pytest.mark.parametrize(
    ("text", "edges"),
    [("", ""), ("a", "a"), ("a b ", "a b"), ("a b c", "a b c"), (" a b c d  e f ", "a b e f")],
)
def test_the_edges_of_a_text_hold_no_word_twice(text, edges):
    assert edge_words(text.encode(), 2) == edges.split()


@given(st.sets(WORDS, max_size=20), st.lists(st.lists(WORDS), max_size=6), st.integers(0, 12_000))
def test_a_sieve_finds_just_what_splitting_would(wanted, texts, filler):
    padded = [" ".join([*words[:1], *["xyz"] * filler, *words[1:]]) for words in texts]
    found = WordSearch(wanted).find(text.encode() for text in padded)
    assert list(found) == [wanted & set(words) for words in texts]


def test_a_sieve_tells_apart_words_that_begin_alike():
    texts = [b"order1 " + b"xyz " * 1000, b"order2", b"", b"order1 " * 9000]
    assert list(WordSearch({"order2"}).find(texts)) == [set(), {"order2"}, set(), set()]


@pytest.mark.parametrize("seed", range(20))
def test_edge_words_of_a_long_text_are_the_same_without_its_middle(seed):
    pieces = [
        "Word",
        "1,200.50",
        "3.0",
        "É\u3000b",
        "a\\Nb",
        "x_y",
        "ΟΔΟΣ",
        "\n",
        " ",
        " ",
        " ",
        " ",
    ]
    text = "".join(random.Random(seed).choices(pieces, k=900))
    assert edge_words_of_long(text, 8) in (edge_words(spaced(text), 8), None)
    assert edge_words_of_long(text, 32) == edge_words(spaced(text), 32)
