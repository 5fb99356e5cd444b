"""What a writer saves comes back with the same rows and cells."""

import csv
from functools import partial

import openpyxl
import pandas
import polars
import pytest
import xlsxwriter
from hypothesis import assume, given
from hypothesis import strategies as st

from padless.data.texts.columns import read_text_table

WORDS = [
    "",
    "a",
    "text",
    "Review",
    "label",
    "Total",
    "12",
    "007",
    "1,5",
    "2024-01-31",
    "NA",
    "é",
    "犬",
    "#1",
    "Note:",
]
PIECES = st.sampled_from([*WORDS, ",", ", ", ";", "|", "\t", '"', "\n", " ", "\\", "it was good"])
CELL = st.lists(PIECES, max_size=4).map("".join)
HEADERS = [["text"], ["text", "label"], ["id", "text"], ["id", "text", "Anmerkung"]]


@st.composite
def tables(draw):
    header = draw(st.sampled_from(HEADERS))
    row = st.lists(CELL, min_size=len(header), max_size=len(header))
    if len(header) > 1:
        row = row.filter(lambda cells: "".join(cells).strip())  # an empty row is a spacer there
    return header, draw(st.lists(row, min_size=1, max_size=8))


def with_csv(path, header, rows, **options):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **options).writerows([header, *rows])


def with_pandas(path, header, rows, **options):
    pandas.DataFrame(rows, columns=header).to_csv(path, index=False, **options)


def with_polars(path, header, rows, **options):
    rows = [[cell or None for cell in row] for row in rows]
    polars.DataFrame(rows, dict.fromkeys(header, polars.String), orient="row").write_csv(path, **options)


def with_openpyxl(path, header, rows):
    book = openpyxl.Workbook()
    for row in header, *rows:
        book.active.append(row)
    book.save(path)


def with_xlsxwriter(path, header, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([header, *rows]):
            sheet.write_row(number, 0, row)


WRITERS = {
    "excel.csv": with_csv,
    "excel.tsv": partial(with_csv, dialect="excel-tab"),
    "unix.csv": partial(with_csv, dialect="unix"),
    "semicolons.csv": partial(with_csv, delimiter=";"),
    "bars.csv": partial(with_csv, delimiter="|"),
    "pandas.csv": partial(with_pandas, encoding="utf-8-sig"),
    "pandas.tsv": partial(with_pandas, sep="\t", encoding="utf-16"),
    "polars.csv": with_polars,
    "polars.tsv": partial(with_polars, separator="\t", quote_style="non_numeric"),
    "openpyxl.xlsx": with_openpyxl,
    "xlsxwriter.xlsx": with_xlsxwriter,
}


@pytest.mark.parametrize("name", WRITERS)
@given(tables())
def test_a_saved_table_comes_back(tmp_path, name, table):
    header, rows = table
    if name.endswith(".xlsx"):
        assume(rows[-1] != [""])  # a sheet does not record empty rows at its end
    if name.endswith(".tsv"):  # such a cell may look just like rows between two stray quotes
        assume(not any("\t" in cell and "\n" in cell for row in rows for cell in row))
    WRITERS[name](tmp_path / name, header, rows)
    found = read_text_table(tmp_path / name, [], None)
    assert [found.columns, *(row.cells for row in found.rows())] == [header, *rows]
