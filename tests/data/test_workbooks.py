from datetime import date, datetime, time

import openpyxl
import pytest

from padless import PadlessError
from padless.data.series.read import read_series
from padless.data.texts.columns import read_text_table
from padless.data.texts.inputs import Inputs
from padless.data.texts.labelled import read_labelled

TICKETS = [("text", "label"), ("My card, sadly, is lost", "card"), ("Top up my account", 2)]


@pytest.fixture
def save(tmp_path):
    def save(hidden=(), **sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "Book.XLSX")
        return tmp_path / "Book.XLSX"

    return save


def test_a_sheet_with_a_title_is_a_table_whose_rows_keep_their_numbers(save):
    path = save(tickets=[(), ("Export",), (), *((None, *row) for row in TICKETS)])
    found = read_labelled(path)
    assert (found.labels, found.lines) == (["card", "2"], [5, 6])
    assert list(Inputs(path)) == found.texts == [text for text, _ in TICKETS[1:]]


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("00123", "00123"),
        ("NA", "NA"),
        ("0.12345678901234567890", "0.12345678901234567890"),
        (39.0, "39"),
        (0.1234567890123, "0.1234567890123"),
        (1.5e-12, "1.5e-12"),
        (date(2024, 1, 31), "2024-01-31"),
        (datetime(2024, 1, 31, 16, 5), "2024-01-31 16:05:00"),
        (time(16, 5), "16:05:00"),
        ("#DIV/0!", ""),
    ],
)
def test_cells_lose_nothing(save, value, cell):
    assert read_text_table(save(a=[("text", "label"), ("x", value)]), [], None).sample[0].cells == ["x", cell]


def test_a_series_in_a_sheet(save):
    rows = [(date(2024, month, 1), month / 4) for month in range(1, 7)]
    series = read_series(save(sales=[("Sales",), ("Monat", "Menge"), *rows]))
    assert (series.stamp(0), series.values[0, 0].tolist()) == ("2024-01-01", [value for _, value in rows])


def test_one_of_several_sheets_must_be_named(save):
    path = save(March=TICKETS, April=TICKETS[:2], lists=[("x",)], hidden=["lists"])
    with pytest.raises(PadlessError, match=r'2 sheets: March, April\. .*Book\.XLSX#March"'):
        read_labelled(path)
    assert len(list(Inputs(f"{path}#April"))) == 1
    with pytest.raises(PadlessError, match=r"no sheet called 'May'. Its sheets are: Sheet, March"):
        read_labelled(f"{path}#May")


def test_an_empty_or_cut_workbook_is_refused(save):
    with pytest.raises(PadlessError, match="is empty"):
        read_labelled(save())
    path = save(a=TICKETS)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(PadlessError, match="is damaged"):
        read_labelled(path)
