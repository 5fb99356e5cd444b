import csv
import io
import json

import pandas
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st

from padless import PadlessError, PadlessWarning
from padless.data.tables.json_tables import read_json_array
from padless.data.tags.conll import read_tagged
from padless.data.tags.tag_schemes import spans_of
from padless.data.tags.words import windows
from padless.data.texts.columns import read_text_table
from padless.data.texts.inputs import Inputs
from padless.data.texts.labelled import read_labelled
from padless.data.texts.labels import distinct_labels

TEXTS = [
    'My card, the "gold" one, is lost',
    "Where is my money now?",
    "It was stolen today",
    "Top up my account",
]
LABELS = ["card", "cash", "card", "cash"]
ROWS = list(zip(TEXTS, LABELS, strict=True))
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def delimited(rows, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **options).writerows(rows)
    return out.getvalue()


FORMS = {
    "clean.csv": delimited([("text", "label"), *ROWS]),
    "semicolons.csv": delimited([("Text", "LABEL"), *ROWS], ";"),
    "quoted.CSV": "\ufeff" + delimited([("text", "label"), *ROWS], quoting=csv.QUOTE_ALL),
    "title.csv": "Export of 3 May\n\n" + delimited([("text", "label"), *ROWS]),
    "padded-title.csv": delimited(
        [("Export", "", ""), ("", "", ""), ("id", "text", "label"), *((7, *r) for r in ROWS)]
    ),
    "trailing.csv": delimited([("text", "label"), *((*row, "") for row in ROWS)]),
    "excel-hint.csv": "sep=;\n" + delimited([("text", "label"), *ROWS], ";"),
    "empty-rows.csv": delimited([("text", "label"), *ROWS[:2], (), ("", ""), *ROWS[2:], ()]),
    "other-names.csv": delimited([("Anfrage", "Thema"), *ROWS]),
    "no-header.csv": delimited(ROWS),
    "label-first.txt": "".join(f"{label}\t{text}\n" for text, label in ROWS),
    "label-text": "".join(f"{label} {text}\n" for text, label in ROWS),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "other-names-trailing.csv": delimited([("Anfrage", "Thema", ""), *((*row, "") for row in ROWS)]),
    "two-headers.csv": delimited(
        [("Details", "", "Values"), ("id", "text", "label"), *((n, *row) for n, row in enumerate(ROWS))]
    ),
    "title-and-other-names.csv": "Export\n" + delimited([("Anfrage", "Thema"), *ROWS]),
    "title-with-a-comma.csv": "Export, 3 May\n" + delimited([("Anfrage", "Thema"), *ROWS]),
    "questions.csv": delimited([("What did the customer write?", "Which team should answer it?"), *ROWS]),
    "pandas-numbers.csv": delimited([(0, 1), *ROWS]),
    "row-numbers.tsv": delimited([("text", "label"), *((n, *row) for n, row in enumerate(ROWS, 1))], "\t"),
    "constant-column.csv": delimited([("Anfrage", "Thema", "Stand"), *((*row, "ok") for row in ROWS)]),
    "hint-alone.txt": "sep=;\n" + delimited(ROWS, ";"),
    "array.json": json.dumps(RECORDS, indent=2),
    "array-on-one-line.txt": json.dumps(RECORDS),
    "lines.jsonl": "".join(
        json.dumps({"id": 1, "text": text, "label": label}) + "\n" for text, label in ROWS
    ),
}


@pytest.mark.filterwarnings("ignore:.*header")
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_examples(write, name):
    found = read_labelled(write(name, FORMS[name]))
    assert (found.texts, found.labels) == (TEXTS, LABELS)


def test_parquet_and_data_frames(tmp_path):
    frame = polars.DataFrame({"text": TEXTS, "label": LABELS})
    frame.write_parquet(tmp_path / "[a].parquet")
    for source in frame, frame.to_dict(as_series=False), tmp_path / "[a].parquet":
        assert (read_labelled(source).texts, read_labelled(source).labels) == (TEXTS, LABELS)


CELL = st.text(st.sampled_from('ab ,;\t|"\n0é'), max_size=8).map(lambda text: f"x{text}")


def test_a_stray_quote_in_tab_separated_text_swallows_nothing(write):
    found = read_labelled(write("t.tsv", 'text\tlabel\n"so it began\ta\nand went on\tb\nto the end"\ta\n'))
    assert found.labels == ["a", "b", "a"]


def test_pairs_with_and_without_a_header(write):
    rows = [(text, text[::-1], score) for score, text in enumerate(TEXTS)]
    for content in rows, [("premise", "hypothesis", "label"), *rows]:
        assert read_labelled(write("t.csv", delimited(content))).texts == [row[:2] for row in rows]


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("other-names.csv", "took line 1 for the header: Anfrage, Thema"),
    ],
)
def test_a_row_that_could_be_data_is_not_dropped_in_silence(write, name, notice):
    with pytest.warns(PadlessWarning, match=notice):
        read_labelled(write(name, FORMS[name]))


def test_a_rare_label_further_down_is_no_header(write):
    rows = [*ROWS, ("Hello", "greeting"), *ROWS, *ROWS]
    assert len(read_labelled(write("t.csv", delimited(rows)))) == len(rows)


@pytest.mark.filterwarnings("ignore:.*header")
@pytest.mark.parametrize("header", ["", "text\n", "Anfrage\n"])
def test_commas_in_a_single_column_are_text(write, header):
    texts = [*TEXTS[1:], "Well, then, good day"]
    [(_, found)] = Inputs(write("t.csv", header + "\n".join(texts)), None, None).blocks()
    assert found == texts


def test_a_command_that_takes_no_pairs_says_so(write):
    with pytest.raises(PadlessError, match=r"embed takes one column\. Name it with --text"):
        Inputs(write("t.csv", "sentence1,sentence2\na,b\n"), None, None).single("embed")


@given(st.lists(st.tuples(CELL, CELL), min_size=1), st.sampled_from([None, 1]), st.integers(4, 40))
def test_a_json_array_may_arrive_in_any_pieces(rows, indent, size):
    records = [{"a": a, "b": f"{b}],["} for a, b in rows]
    text = json.dumps(records, indent=indent)
    table = read_json_array("t", (text[start : start + size] for start in range(0, len(text), size)))
    assert [row.record for row in table.rows()] == records


def test_spellings_of_a_label_are_one_label():
    assert distinct_labels(["Spam", "spam", "spam", "1.0", "1", "1", "1.5"]) == ["1", "1.5", "spam"]


def test_rows_that_lack_a_label_are_reported(write):
    with pytest.warns(PadlessWarning, match="1 row.* line 3"):
        assert read_labelled(write("t.csv", "text,label\none,NA\ntwo,\n")).labels == ["NA"]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        (
            "t.csv",
            FORMS["clean.csv"],
            {"text": "body"},
            "no single column called 'body'. Its columns are: text, label",
        ),
        ("t.csv", "text,topic,class\na b c,x,y\n", {}, "Name it with --label"),
        ("t.csv", "text,label\n", {}, "no rows"),
        ("t.csv", "", {}, "is empty"),
        ("t.csv", "text,label\na,x\nb,y\nc, d,x\n", {}, "line 4: 3 cells"),
        ("t.csv", 'text,label\na,x\n"b,y\nc,x\n', {}, "line 3: .*quoted cell must end"),
        ("t.jsonl", '{"text": "a", "label": 1}\n{"text"\n', {}, "line 2: not a JSON object"),
        ("t.json", json.dumps(RECORDS, indent=1)[:-20], {}, "line 14: what starts here is cut short"),
        ("t.json", json.dumps({"text": TEXTS, "label": LABELS}), {}, "single JSON object"),
        ("t.jsonl", '{"text": "\\ud83d", "label": 1}', {}, "line 1: .*surrogate"),
        ("t.jsonl", '{"text": "a", "label": ["x", "y"]}', {}, "'label' holds lists"),
        ("t.csv", "text,label,label\na b c,x,y\n", {}, "Name it with --label"),
        ("t.csv", "text,label\n9,a b,x\n4,c d,y\n", {}, "line 1: .*header names fewer"),
        ("t.csv", '"text,label"\n"a b,x"\n"c d,y"\n', {}, "has one column"),
        ("t.csv", "id,label\n1,x\n2,y\n", {}, "Name it with --text"),
        ("t.csv", "<!DOCTYPE html>\n<p>Not found</p>\n", {}, "is a web page"),
        ("t.csv", "text,label\na\0,x\n", {}, "line 2: a NUL"),
        ("t.xlsx", "PK\3\4\0\0", {}, "is not a workbook"),
        ("t.csv", "```\ntext,label\na,x\n```\n", {}, "Markdown fence"),
        ("t.parquet", "text", {}, "not a whole Parquet"),
    ],
)
def test_mistakes_are_named(write, name, content, options, message):
    with pytest.raises(PadlessError, match=message):
        read_labelled(write(name, content), **options)


@given(st.integers(0, 300), st.integers(1, 70))
def test_windows_answer_for_each_token_once(length, room):
    tokens = list(range(length))
    assert [token for seen, kept in windows(length, room) for token in tokens[seen][kept]] == tokens
    assert all(len(tokens[seen]) == min(room, length) for seen, _ in windows(length, room))


@pytest.mark.slow
def test_the_public_files_load_as_they_are(real_data):
    counts = {"banking77/train.csv": 10_003, "sst2/stsa.binary.train": 6920, "stsb/stsb-en-test.csv": 1379}
    assert {name: len(read_labelled(real_data / name)) for name in counts} == counts
    sentences = read_tagged(real_data / "wnut17" / "train.conll")
    assert (len(sentences), sum(len(spans_of(one.tags)) for one in sentences)) == (3394, 1975)


def test_a_number_is_one_label_however_a_spreadsheet_spells_it():
    assert distinct_labels(["1", "1", "1.0", "1,00", "1e+00", "１", "007", "1.10"]) == ["007", "1", "1.10"]


def test_a_spreadsheets_error_is_no_label(write):
    with pytest.warns(PadlessWarning, match="skipped 2 row"):
        assert read_labelled(write("t.csv", "text,label\none,a\ntwo,#N/A\nsix,#DIV/0!\n")).labels == ["a"]


def test_the_first_words_of_plain_text_are_not_taken_for_labels(write):
    lines = [f"{'The' if n % 4 else chr(0x100 + n)} dog runs" for n in range(200)]
    with pytest.raises(PadlessError, match="seems to have no labels"):
        read_labelled(write("t.txt", "\n".join(lines)))


class ArrowLike:
    """As in pyarrow, `columns` are the arrays, and their items are not Python's own."""

    def __init__(self, columns):
        self.column_names, self.columns = list(columns), [ArrowLikeColumn(one) for one in columns.values()]

    def __len__(self):
        return len(self.columns[0].values)

    def __getitem__(self, name):
        return self.columns[self.column_names.index(name)]


class ArrowLikeColumn:
    def __init__(self, values):
        self.values = values

    def __iter__(self):
        return (object() for _ in self.values)

    def to_pylist(self):
        return self.values


GAPPY = {"text": ["None", "nan", None], "score": [0.5, float("nan"), None]}
GAPPY_RECORDS = [{"text": "None", "score": 0.5}, {"text": "nan"}, {"text": None}]
GAPPY_CSV = "text,score\nNone,0.5\nnan,\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda: GAPPY,
        lambda: GAPPY_RECORDS,
        lambda: iter(GAPPY_RECORDS),
        lambda: polars.DataFrame(GAPPY),
        lambda: polars.LazyFrame(GAPPY),
        lambda: pandas.DataFrame(GAPPY, index=[7, 7, 2]),
        lambda: pandas.DataFrame(GAPPY).convert_dtypes(),
        lambda: ArrowLike(GAPPY),
    ],
)
def test_a_table_in_memory_has_empty_cells_for_missing_values_only(make):
    table = read_text_table(make(), [], None)
    assert table.columns == ["text", "score"]
    assert [row.cells for block in table.blocks() for row in block] == [
        ["None", "0.5"],
        ["nan", ""],
        ["", ""],
    ]


def test_an_open_file_is_read_like_its_path(write):
    path = write("t.csv", "\ufeff" + GAPPY_CSV)
    with path.open(encoding="utf-8") as text, path.open("rb") as binary:
        for file in text, binary, io.StringIO(GAPPY_CSV), io.BytesIO(GAPPY_CSV.encode("utf-16")):
            table = read_text_table(file, [], None)
            assert [table.columns, *(row.cells for row in table.rows())] == list(
                csv.reader(GAPPY_CSV.split())
            )
            assert not file.closed


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"text": "one text", "label": "its name"}, "'text' is 'one text', not a list"),
        ({"text": ["a"], "label": []}, "differ in length"),
        ({"train": ArrowLike(GAPPY)}, r"data\['train'\]"),
        ([{"text": "a"}, "b"], "item 1 is 'b'"),
        (7, "not a int"),
    ],
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises(PadlessError, match=message):
        read_text_table(source, [], None)
