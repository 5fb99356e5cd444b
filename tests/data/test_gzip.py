import gzip
import random
import tracemalloc

import pytest

from padless import PadlessError
from padless.data.files import lines
from padless.data.files.lines import read_lines
from padless.data.series.read import read_series
from padless.data.tags.conll import read_tagged, stream_tagged
from padless.data.texts.inputs import Inputs


def texts(path):
    return [text for _, block in Inputs(path, None, None).blocks() for text in block]


@pytest.mark.parametrize(
    ("name", "content", "read"),
    [
        ("train.de", "Ein Mädchen\r\n\r\nsingt".encode("utf-16"), read_lines),
        ("t.CSV", b'id,text\n1,"a, b"\n', texts),
        ("t.jsonl", b'{"text": "a"}\n', texts),
        ("t.conll", b"York B-place\n\nruns O\n", read_tagged),
        ("s.csv", b"2024-01-01,1\n2024-01-02,2\n2024-01-03,4\n", lambda f: read_series(f).values.tolist()),
    ],
    ids=["lines", "csv", "jsonl", "conll", "series"],
)
def test_a_gzipped_file_reads_like_the_plain_one(tmp_path, name, content, read):
    (tmp_path / name).write_bytes(content)
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content[:6]) + gzip.compress(content[6:]))
    assert read(tmp_path / f"{name}.gz") == read(tmp_path / name)


def test_damage_anywhere_is_called_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    whole = gzip.compress("".join(random.Random(0).choices("äö犬 ab\n", k=3000)).encode())
    path = tmp_path / "t.gz"
    for place in range(12, len(whole), 37):
        path.write_bytes(whole[:place])
        with pytest.raises(PadlessError, match=r"t\.gz is cut short"):
            read_lines(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        with pytest.raises(PadlessError, match=r"t\.gz is (damaged|cut short)"):
            read_lines(path)
    path.write_text("plain")
    with pytest.raises(PadlessError, match=r"take \.gz off its name"):
        read_lines(path)


@pytest.mark.parametrize("name", ["t.txt.gz", "t.csv.gz", "t.json.gz"])
def test_a_line_of_100_megabytes_is_refused_in_little_memory(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(b'[{"text": "') + gzip.compress(b"x" * 10**6) * 100)
    tracemalloc.start()
    try:
        with pytest.raises(PadlessError, match=r"line 1: .*over 1,000,000 characters"):
            texts(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_sentences_arrive_before_the_rest_of_the_file_is_read(tmp_path):
    (tmp_path / "t").write_bytes(b"York B-place\n\n" * 50_000 + b"\0")
    assert next(stream_tagged(tmp_path / "t")).words == ["York"]
