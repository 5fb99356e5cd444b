import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from padless import PadlessError
from padless.data.files import lines
from padless.data.files.lines import read_lines
from padless.data.texts.pairs import stream_parallel


def read_aligned(sides, encoding=None):
    rows = [texts for _, texts in stream_parallel(sides, encoding=encoding).rows]
    return list(map(list, zip(*rows, strict=True)))


@pytest.fixture
def write(tmp_path):
    def write(content, name="file.txt"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff"), min_size=1), min_size=1
    ),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r\r\n", "\r"]),
    st.booleans(),
)
def test_any_unicode_file_gives_its_lines(tmp_path, texts, encoding, line_end, ends_last_line):
    (tmp_path / "f").write_bytes((line_end.join(texts) + line_end * ends_last_line).encode(encoding))
    assert read_lines(tmp_path / "f") == texts


@pytest.mark.parametrize("size", range(4, 12))
def test_blocks_may_end_anywhere(write, monkeypatch, size):
    monkeypatch.setattr(lines, "BLOCK_BYTES", size)
    assert read_lines(write("é\r\n\r\n犬が走る\r\nend".encode())) == ["é", "", "犬が走る", "end"]


def test_a_lone_carriage_return_does_not_shift_the_pairs(write):
    source, target = write(b"one\ntwo\rmore\nthree\n", "a"), write(b"eins\r\nzwei\r\ndrei\r\n", "b")
    columns = read_aligned({"a": source, "b": target})
    assert columns == [["one", "two\rmore", "three"], ["eins", "zwei", "drei"]]


def test_unequal_files_are_refused_with_both_names_and_counts(write):
    with pytest.raises(PadlessError, match=r"a\.en has 100 lines but .*b\.de has 99"):
        read_aligned({"a": write(b"x\n" * 100, "a.en"), "b": write(b"y\n" * 99, "b.de")})


def test_spare_empty_lines_and_decomposed_accents_change_nothing(write):
    columns = read_aligned({"a": write("e\u0301 \n\n\n".encode()), "b": ["é"]})
    assert columns == [["é"], ["é"]]


def test_a_code_page_is_asked_for_and_not_guessed(write):
    path = write("plain\nMädchen\n".encode("cp1252"))
    with pytest.raises(PadlessError, match=r"line 2: .*--encoding cp1252"):
        read_lines(path)
    assert read_lines(path, "cp1252") == ["plain", "Mädchen"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (gzip.compress(b"text"), "binary"),
        (b"text\0\0\0more", "binary"),
        (b"short\n" + b"x" * 1_000_001, "line 2: over 1,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_lines_of_text_is_refused(write, content, message):
    with pytest.raises(PadlessError, match=message):
        read_aligned({"a": write(content), "b": ["x"]})


def test_a_no_break_space_is_a_space():
    assert read_aligned({"a": ["two\xa0words"], "b": ["x"]}) == [["two words"], ["x"]]


def test_a_named_code_page_does_not_garble_a_file_in_utf8(write):
    sides = {"a": write("café\n".encode("cp1252"), "a.fr"), "b": write("Käse\n".encode(), "b.de")}
    with pytest.raises(PadlessError, match=r"b\.de is UTF-8, and not cp1252"):
        read_aligned(sides, "cp1252")
