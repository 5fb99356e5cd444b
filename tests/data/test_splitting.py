import pytest
from hypothesis import given
from hypothesis import strategies as st

from padless import Tokenizer
from padless.data.tags.splitting import Splitting
from padless.data.tags.words import Words

SPLITTINGS = [Splitting(letters, digits) for letters in (False, True) for digits in (False, True)]


def words_of(text, splitting):
    return [text[start:end] for start, end in splitting.find_words(text)]


def test_data_shows_whether_it_is_split_by_characters():
    assert Splitting.of([["I", "saw", "2", "dogs", "in", "2024"]]) == Splitting()
    assert Splitting.of([list("他2024年买了iPad")]) == Splitting(letters_apart=True, digits_apart=True)
    assert Splitting.of([["他", "2024", "年", "买", "了", "iPad"]]) == Splitting()


def test_marks_stay_attached_where_the_data_has_them_so():
    splitting = Splitting.of([["@ann", "(", "Oslo", ")", "a^b", "x]y"], ["@bo", "-", "e-mail", "-"]])
    assert splitting.attached == "@]^"
    assert splitting.spaced(["@cy(Rome)e-book", "a^b", "@北"]) == "@cy ( Rome ) e - book a ^b @ 北"


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["他", "买", "了", "iPad", "。"], "他买了iPad。"),
        (["New", "York", "市"], "New York市"),
        (["a", "b"], "a b"),
    ],
)
def test_words_are_joined_as_people_write_them(words, text):
    joined, starts = Splitting().join(words)
    assert joined == text
    assert all(joined[start:].startswith(word) for word, start in zip(words, starts, strict=True))


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126)))
def test_the_quick_way_for_ascii_finds_the_same_words(text):
    assert Splitting().find_words(text) == Splitting().find_words(f"{text} é")[:-1]


@pytest.mark.parametrize("splitting", SPLITTINGS)
@given(st.text("aB7 ,_-é北のー。ก😀\t\u3000"))
def test_the_tokenizer_sees_the_words_that_are_tagged(splitting, text):
    tokenizer = splitting.built_into(Tokenizer.train(["a"], 300))
    if expected := words_of(text, splitting):
        (words,) = Words.of([text], tokenizer, splitting)
        assert tokenizer.decode([words.ids])[0].split() == expected
        assert len(set(words.tokens_at(words.starts).tolist())) == len(expected)
