import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from padless.data.tags.passages import passages_of

PROSE = (
    "After many years of travel she settled in New York, where she met her old friend Ada Lovelace and "
    "wrote at length to J. K. Rowling about the Bank of England and the price of tea in St. Louis."
)


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\t", " \n  ", "\n\n", "\u2028", "    "])
def test_the_items_of_a_list_are_read_apart(gap):
    items = ["Offices:", "Lisbon", "University of California at Los Angeles", "Oslo", "北京"]
    assert [one.text for one in passages_of(gap.join(items))] == items


def test_long_lines_that_each_end_a_sentence_or_have_a_bullet_are_read_apart():
    lines = [
        "We opened our first office in Lisbon.",
        "- A second one followed soon in Oslo",
        "- Nairobi is next.",
    ]
    assert [one.text for one in passages_of("\n".join(lines))] == lines


@pytest.mark.parametrize("width", [40, 45, 52, 60, 72, 80, 120])
def test_wrapped_prose_is_one_passage_with_no_break(width):
    text = textwrap.fill(PROSE, width)
    assert passages_of(text) == [(0, text, [])]


def test_a_sentence_on_short_lines_keeps_its_context():
    assert passages_of("Ada lived in\nLondon.") == [(0, "Ada lived in\nLondon.", [13])]


@given(st.text("aB. \t\n\r"))
def test_passages_hold_every_word_once_and_in_its_place(text):
    passages = passages_of(text)
    assert all(text[one.start :].startswith(one.text) for one in passages)
    assert [word for one in passages for word in one.text.split()] == text.split()
