import csv
import io
import json
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from padless.data.series.read import read_series
from padless.data.tables.spreadsheet import inert, write_rows
from padless.data.texts.inputs import Answers, Inputs
from padless.tasks.forecast.result import Forecast


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\tA1", "\rA1", "＝A1"])
def test_formulas_are_made_text(cell):
    assert inert(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-5", "+3.5", "-1e-05", "-0,5", "-1,234.50", "-0.6%", "-$5", "-", "a=b"])
def test_numbers_are_left_alone(cell):
    assert inert(cell) == cell


@given(st.lists(st.text('a=\r\n\t,;"', max_size=5), min_size=2), st.sampled_from(",;\t"))
@example(["a\r=1+1", "b"], ",")
def test_no_cell_breaks_out_into_another(cells, separator):
    write_rows(out := io.StringIO(newline=""), [cells], separator)
    out.seek(0)
    assert list(csv.reader(out, delimiter=separator)) == [list(map(inert, cells))]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("t.csv", "text,=A1\n=A2,-5\n", "text,'=A1,predicted\n'=A2,-5,'@label\n"),
        ("t.jsonl", '{"text": "=A2"}\n', json.dumps({"text": "=A2", "predicted": "@label"}) + "\n"),
    ],
)
def test_answers_are_guarded_in_csv_and_unaltered_in_json(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    inputs = Inputs(tmp_path / name, None, None)
    [(rows, _)] = inputs.blocks()
    Answers(inputs, ["predicted"], out := io.StringIO()).write(rows, [["@label"]])
    assert out.getvalue() == expected


def test_a_forecast_guards_the_names_of_its_series_and_targets():
    days = [date(2024, 1, 1) + timedelta(n) for n in range(3)]
    table = {"date": days, "store": ["=A1"] * 3, "+x": [1, 2, 3], "y": [1, 2, 3]}
    series = read_series(table, series="store", target="all")
    Forecast(series, np.array([3, 3]), np.zeros(2), np.full((7, 2, 1), -1.5), None).write_csv(
        out := io.StringIO()
    )
    assert out.getvalue().splitlines()[1] == "2024-01-04,'=A1,'+x,-1.5,-1.5,-1.5"
