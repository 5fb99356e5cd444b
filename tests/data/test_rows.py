"""No row is dropped, merged or kept waiting."""

import io
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from padless import PadlessError, PadlessWarning
from padless.data.files import lines
from padless.data.series.frames import read_frame
from padless.data.texts.columns import read_text_table

pytestmark = pytest.mark.filterwarnings("ignore:.*header")

TEXTS = [f"parcel {n} has not come yet" for n in range(12)]
WITH_COMMAS = [f"Good morning, {text}" for text in TEXTS]


def cells(source, *named):
    return [row.cells for row in read_text_table(source, named, None).rows()]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
@pytest.mark.parametrize("header", ["", "text\n", "Beschwerde\n", "Export\n\ntext\n", "# Export\ntext\n"])
@pytest.mark.parametrize(
    "texts",
    [
        ["", *TEXTS[:3], "", "", *TEXTS[3:], ""],
        WITH_COMMAS,
        [*WITH_COMMAS, "Yes, yes, yes", "no", "1,000 are lost"],
        [text.replace(",", ";") for text in WITH_COMMAS],
        [*TEXTS[:2], "Review", *TEXTS[2:], "text", "Total"],
        [*TEXTS[:2], "Comment, please", *TEXTS[2:]],
        [*TEXTS[:2], '"Soon" they said', 'a 5" screen', '"never closed', *TEXTS[2:]],
    ],
    ids=["blanks", "commas", "some commas", "semicolons", "names", "a name and a comma", "quotes"],
)
def test_a_single_column_gives_each_line_whole(write, name, header, texts):
    if header == "Beschwerde\n":  # which is told from the texts by being shorter than any of them
        texts = [text for text in texts if len(text.split()) != 1]
    assert cells(write(name, header + "".join(f"{text}\n" for text in texts))) == [[text] for text in texts]


def test_a_name_of_several_words_over_commas_splits_nothing(write):
    path = write("t.csv", "\n".join(["What went wrong", *WITH_COMMAS]))
    assert cells(path, "what went wrong") == [[text] for text in WITH_COMMAS]
    assert cells(path)[1:] == [[text] for text in WITH_COMMAS]


@pytest.mark.parametrize("late", [["Total", "4"], ["text", "label"], ["Review", "topic"], ["---", "---"]])
@pytest.mark.parametrize("header", [[], [["text", "label"]]])
@pytest.mark.parametrize("place", [1, 5, 12])
@pytest.mark.parametrize("second", [["late", "lost"] * 6, TEXTS], ids=["labels", "pairs"])
def test_what_looks_like_a_total_or_a_header_further_down_is_a_row(write, header, late, place, second):
    rows = [list(row) for row in zip(TEXTS, second, strict=True)]
    rows.insert(place, late)
    assert cells(write("t.csv", "\n".join(map(",".join, header + rows)))) == rows


def test_a_title_over_two_columns_of_sentences_is_passed_over(write):
    rows = [[text, text.upper()] for text in TEXTS]
    assert cells(write("t.csv", "\n".join(["Monthly report", "en,de", *map(",".join, rows)]))) == rows


def test_a_repeated_header_is_pointed_out(write):
    with pytest.warns(PadlessWarning, match="line 3 repeats the header"):
        assert len(cells(write("t.csv", "text,label\na,x\ntext,label\nb,y\ntext,label\n"))) == 4


@pytest.mark.parametrize("before", [1, 1500])
@pytest.mark.parametrize(
    "stray",
    [
        [['"Soon" they said', "a"]],
        [['"never closed', "a"]],
        [['"so it began', "a"], ["and went on", "b"], ['to the end"', "a"]],
        [['"both', 'cells"']],
        [["last cell", '"a'], ["next row", 'b"']],
    ],
)
def test_a_stray_quote_between_tabs_is_text(write, before, stray):
    rows = [["on time", "b"]] * before + stray + [["on time", "b"]] * 3
    assert cells(write("t.tsv", "\n".join(map("\t".join, [["text", "label"], *rows])))) == rows


def test_a_quoted_cell_may_span_blocks(write, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    table = read_text_table(write("t.csv", "id,text\n" + '7,"a,\n\nb"\n' * 600), [], None)
    assert [row[:2] for row in table.rows()] == [(2 + 3 * n, ["7", "a,\n\nb"]) for n in range(600)]


@pytest.mark.parametrize("mode", ["r", "rb"])
@pytest.mark.parametrize(
    ("named", "start", "row"),
    [
        ("text", "id,text\n", "7,{}\n"),
        ("text", "Export\n\nid;text\n", '7;"{}"\n\n'),
        ("Beschwerde", "Beschwerde\n", "{}\n"),
        ("2", "", "7\t{}\n"),
        ("text", "", '{{"text": "{}"}}\n'),
        ("text", "[\n", '{{"text": "{}"}},\n'),
    ],
)
def test_a_pipe_gives_each_row_as_it_arrives(mode, named, start, row):
    reading, writing = os.pipe()
    with os.fdopen(reading, mode) as pipe, ThreadPoolExecutor(1) as pool, io.FileIO(writing, "w") as writer:

        def arriving():
            yield from read_text_table(pipe, [named], None).blocks()

        blocks = arriving()
        writer.write(start.encode())
        for text in TEXTS[:3]:
            writer.write(row.format(text).encode())
            assert [found.cells[-1] for found in pool.submit(next, blocks).result(20)] == [text]


DAYS = "".join(f"2024-01-{day:02},{day}.5,7\n" for day in range(1, 20))


@pytest.mark.parametrize(
    ("content", "columns", "first_line"),
    [
        (DAYS, ["1", "2", "3"], 1),
        ("Tag der Messung in der Halle,Summe aller Geräte am Ort,x\n" + DAYS, None, 2),
        ("Tag,101,102\n" + DAYS, None, 2),
        ("sku,2024-01-01,2024-02-01,2024-03-01\nA,1,2,3\nB,,5,6\n", None, 2),
        ("sku,Jan-24,Feb-24,Mar-24\nA,1,2,3\n", None, 2),
        ("Land,2021,2022,2023\nPeru,1,2,3\nChad,4,5,6\n", None, 2),
        ("step,101,102\n1,5,6\n2,7,8\n", None, 2),
        ("0,1\n1,5\n2,7\n", ["1", "2"], 1),
        ("Last\n5\n7\n", None, 2),
        ("lat,lon,height,zone\n52.5,13.4,38,UTC\n\nZeit,Wert,Güte\n" + DAYS, ["Zeit", "Wert", "Güte"], 5),
        ("Station,Kiel\n" * 60 + "Zeit,Wert,Güte\n-,kW,%\n" + DAYS, ["Zeit", "Wert", "Güte"], 63),
        ("Sales,,\n,,\nsku,2024Q1,2024Q2\nA,1,2\nB,3,4\n", ["sku", "2024Q1", "2024Q2"], 4),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_the_header_of_a_series_is_found(write, content, columns, first_line):
    _, frame, _ = read_frame([write("t.csv", content)], None)
    assert frame.columns[:-1] == (columns or content.split("\n")[0].split(","))
    assert frame.to_series(-1).to_list() == list(range(first_line, content.count("\n") + 1))


def test_a_broken_quote_is_no_reason_to_take_rows_for_single_texts(write):
    with pytest.raises(PadlessError, match=r"line 2: .*quoted cell must end"):
        cells(write("t.csv", 'text,label\n"a" b,x\nc; d,y\ne; f,x\ng; h,y\n'))
