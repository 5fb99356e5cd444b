from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from padless import PadlessError, PadlessWarning
from padless.data.series.read import Precedent, read_series

DAYS = [date(2024, 2, 20) + timedelta(n) for n in range(40)]
PRICES = [1234.5 + 100.25 * n for n in range(40)]


@pytest.fixture
def write(tmp_path):
    def write(lines, name="t.csv"):
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
        return tmp_path / name

    return write


def rows(style, days=DAYS):
    return [style(day, price) for day, price in zip(days, PRICES, strict=False)]


def epoch(day):
    return int(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp())


def european(price):
    return f"{price:,.2f}".translate(str.maketrans(",.", ".,"))


PLAIN = rows("{},{}".format)
FORMS = {
    "clean": ["Date,Close", *PLAIN],
    "no header": PLAIN,
    "newest first": ["date,close", *PLAIN[::-1]],
    "titles and a note": [
        "Bitcoin prices",
        "Source:,somewhere",
        "",
        "Date,Close",
        *PLAIN,
        "Prices in dollars",
    ],
    "several header rows": ["Price,Close,High", "Ticker,BTC,BTC", "Date,,", *rows("{},{},9".format)],
    "a header in the middle": ["Date,Close", *PLAIN[:9], "Date,Close", *PLAIN[9:]],
    "month first": ["Date,Price", *rows('{:%m/%d/%Y},"${:,.2f}"'.format)],
    "day first": ["Datum;Kurs", *rows(lambda day, price: f"{day:%d.%m.%y};{european(price)} €")],
    "month names": ["Date\tClose", *rows("{:%a, %b %d, %Y}\t{}".format)],
    "compact": ["Date|Close", *rows("{:%Y%m%d}|{}".format)],
    "thousands": ["Date,Close", *rows(lambda day, price: f"{day:%d-%b-%Y},{price / 1000}K")],
    "summer time": [
        "Date,Close",
        *rows(lambda day, price: f"{day} 00:00:00-0{5 - (day.month > 2)}:00,{price}"),
    ],
    "spreadsheet days": [
        "Date,Close",
        *rows(lambda day, price: f"{(day - date(1899, 12, 30)).days},{price}"),
    ],
    "mixed epochs": ["unix,close", *rows(lambda day, price: f"{epoch(day) * 1000 ** (day.day % 4)},{price}")],
    "copied rows": ["Date,Close", PLAIN[0], *PLAIN, PLAIN[-1]],
    "iso weeks and days": ["Date,Close", *rows("{:%G-W%V-%u},{}".format)],
    "a target called a time": ["date,response_time", *rows("{},{}".format)],
    "francs": ["date,y", *rows("{},CHF {}".format)],
    "tonnes": ["date,output", *rows("{},{} t".format)],
    "metres": ["date,depth", *rows("{},{}m".format)],
    "kilowatt hours": ["date,use", *rows("{},{} kWh".format)],
    "millions of dollars": ["date,sales", *rows(lambda day, price: f"{day},${price / 1e6}m")],
    "mixed multipliers": [
        "date,sales",
        *rows(lambda day, price: f"{day},{price / 1e3} k" if day.day % 2 else f"{day},{price / 1e6} m"),
    ],
    "a market's price": ["date,open,price", *rows("{},9,{}".format)],
    "a code and row numbers": [",date,store,y", *(f"{n},{DAYS[n]},7,{PRICES[n]}" for n in range(40))],
    "days across": ["name," + ",".join(map(str, DAYS)), "a," + ",".join(map(str, PRICES))],
    "a total": ["Date,Close", *PLAIN, 'Total,"127,575.00"'],
    "dates in a title": ["Period,2024-02-20,2024-03-30", "Date,Close,Volume", *rows("{},{},9".format)],
    "a date in three columns": ["Year,Month,Day,Sales", *rows("{0.year},{0.month},{0.day},{1}".format)],
    "chinese": ["日期,收盘", *rows("{0.year}年{0.month}月{0.day}日,{1}".format)],
    "wandering": ["at,price", *rows(lambda day, price: f"{day} 00:0{int(day.day % 9 == 0)}:00 UTC,{price}")],
}


@pytest.mark.filterwarnings("ignore:.*total")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_series(write, form):
    series = read_series(write(FORMS[form]))
    assert (series.rows, series.stamp(0), series.stamp(40)) == (40, "2024-02-20", "2024-03-31")
    assert_allclose(series.values[0, 0], PRICES)


def test_parquet_and_data_frames(tmp_path):
    frame = polars.DataFrame({"when": DAYS, "close": PRICES})
    frame.write_parquet(tmp_path / "t.parquet")
    for source in frame, tmp_path / "t.parquet":
        assert (read_series(source).stamp(0), read_series(source).values[0, 0].tolist()) == (
            "2024-02-20",
            PRICES,
        )


@given(
    st.datetimes(datetime(1980, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from([1, 60, 900, 3600]),
    st.sampled_from(["{:%Y-%m-%dT%H:%M:%S}", "{:%d %B %Y %I:%M:%S %p}", "{:%Y/%m/%d,%H:%M:%S}"]),
)
def test_times_are_pythons(write, start, seconds, style):
    times = [start.replace(microsecond=0) + timedelta(seconds=n * seconds) for n in range(5)]
    series = read_series(write(f"{style.format(time)},1.5" for time in times))
    assert [series.stamp(n) for n in range(5)] == [time.isoformat() for time in times]


@pytest.mark.parametrize(
    ("header", "stamps", "first", "last"),
    [
        ("at", ["2024013122", "2024013123", "2024020100"], "2024-01-31T22:00:00", "2024-02-01T00:00:00"),
        ("date,hour", [f"2024-01-31,{n}" for n in (9, 10, 11)], "2024-01-31T09:00:00", "2024-01-31T11:00:00"),
        ("year,month", ["2023,Nov", "2023,Dec", "2024,Jan"], "2023-11-01", "2024-01-01"),
        ("month", ["Nov-23", "Dec-23", "Jan-24"], "2023-11-01", "2024-01-01"),
        ("month", ["202311", "202312", "202401"], "2023-11-01", "2024-01-01"),
        ("date", ["Q3 2023", "Q4 2023", "Q1 2024"], "2023-07-01", "2024-01-01"),
        ("month", ["Nov-49", "Dec-49", "Jan-50"], "1949-11-01", "1950-01-01"),
        ("month", ["Nov-99", "Dec-99", "Jan-00"], "1999-11-01", "2000-01-01"),
        ("month", ["11/1/2023", "12/1/2023", "1/1/2024"], "2023-11-01", "2024-01-01"),
        ("month", ["1/11/2023", "1/12/2023", "1/1/2024"], "2023-11-01", "2024-01-01"),
        ("week", ["2020-W52", "2020-W53", "2021-W01"], "2020-12-21", "2021-01-04"),
        ("year,week", ["2020,52", "2020,53", "2021,1"], "2020-12-21", "2021-01-04"),
        ("year,quarter", ["2023,Q3", "2023,Q4", "2024,Q1"], "2023-07-01", "2024-01-01"),
        ("ds", ["1", "2", "3"], 1, 3),
        ("t", ["0", "5", "10"], 0, 10),
        ("ds", ["1498", "1499", "1500"], 1498, 1500),
        (
            "at",
            ["2024-11-03 01:00 EDT", "2024-11-03 01:00 EST", "2024-11-03 02:00 EST"],
            "2024-11-03T05:00:00Z",
            "2024-11-03T07:00:00Z",
        ),
        (
            "at",
            [f"Wed Jan 31 0{n}:00:00 CET 2024" for n in (1, 2, 3)],
            "2024-01-31T00:00:00Z",
            "2024-01-31T02:00:00Z",
        ),
        ("at", [f"2024-01-31 0{n}:00 CST" for n in (1, 2, 3)], "2024-01-31T01:00:00", "2024-01-31T03:00:00"),
        ("date", ["31/12/67", "31/12/68", "31/12/69"], "1967-12-31", "1969-12-31"),
    ],
)
def test_other_spellings_of_time(write, header, stamps, first, last):
    series = read_series(write([f"{header},value", *(f"{stamp},1.5" for stamp in stamps)]))
    assert (len(series), series.stamp(0), series.stamp(2)) == (3, first, last)


def test_rows_out_of_order_are_sorted_and_reported(write):
    with pytest.warns(PadlessWarning, match="out of order, such as line 4"):
        series = read_series(write(["Date,Close", PLAIN[0], PLAIN[2], PLAIN[1], *PLAIN[3:]]))
    assert_allclose(series.values[0, 0], PRICES)


def test_spellings_of_a_series_are_one_unless_both_have_a_value_at_once(write):
    lines = ["date,store,sales", *rows("{},North,{}".format), *rows("{},South,{}".format)]
    assert read_series(write([*lines, "2024-03-31,NORTH.,1"])).series == ["North", "South"]
    assert read_series(write([*lines, *rows("{},north,{}".format)])).series == ["North", "South", "north"]


def test_offsets_are_taken_to_utc(write):
    series = read_series(
        write(["2024-03-31T00:00+01:00,1", "2024-03-31T01:00+01:00,2", "2024-03-31T03:00+02:00,3"])
    )
    assert (len(series), series.stamp(2)) == (3, "2024-03-31T01:00:00Z")


def test_weekdays_and_months_go_on_as_they_should(write):
    weekdays = read_series(write(rows("{},{}".format, [day for day in DAYS[:-1] if day.weekday() < 5])))
    assert (weekdays.gaps(), weekdays.stamp(len(weekdays) - 1), weekdays.stamp(len(weekdays))) == (
        [],
        "2024-03-29",
        "2024-04-01",
    )
    assert (
        read_series(write(["2023-10-31,1", "2023-11-30,2", "2024-01-31,3", "2024-02-29,3"])).stamp(5)
        == "2024-03-31"
    )
    assert read_series(write(["2023Q2,1", "2023Q3,2", "2023Q4,3"])).stamp(3) == "2024-01-01"


@pytest.mark.parametrize("headers", [(False, False), (True, False), (False, True), (True, True)])
def test_candle_files_in_milliseconds_and_microseconds_join_up(write, headers):
    start = 1_735_689_600

    def candles(hours, unit, has_header):
        lines = [
            f"{(start + 3600 * h) * unit},10,{200 + h},9,{100 + h},5,{(start + 3600 * (h + 1)) * unit - 1}"
            for h in hours
        ]
        return ["open_time,open,high,low,close,volume,close_time"] * has_header + lines

    parts = candles(range(-24, 0), 1000, headers[0]), candles(range(24), 10**6, headers[1])
    for source in [write(parts[0], "a.csv"), write(parts[1], "b.csv")], write(parts[0] + parts[1]):
        series = read_series(source)
        assert (series.stamp(0), series.stamp(47)) == ("2024-12-31T00:00:00Z", "2025-01-01T23:00:00Z")
        assert series.values[0, 0].tolist() == list(range(76, 124))


def test_a_symbol_column_tells_repeated_stamps_apart(write):
    lines = rows("{},AAA,{}".format) + rows(lambda day, price: f"{day},BBB,{2 * price}")[10:]
    series = read_series(write(["date,name,close", *lines]))
    assert (series.series, series.repeats) == (["AAA", "BBB"], 0)
    assert_allclose(series.values[1, 0], [np.nan] * 10 + [2 * price for price in PRICES[10:]])


def test_several_columns_tell_series_apart_however_alike_their_values(write):
    lines = [f"{day},{store},{sku},0" for day in DAYS for store in (1, 2) for sku in (70, 71, 72)]
    file = write(["date,store,sku,sales", *lines])
    for series in read_series(file), read_series(file, series=["store", "sku"]):
        assert (series.rows, series.repeats, series.series[:2]) == (240, 0, ["1 / 70", "1 / 71"])
    with pytest.raises(PadlessError, match="give --series store --series sku"):
        read_series(file, series="store")


@pytest.mark.parametrize(("how", "value"), [("sum", 9), ("mean", 3), ("last", 5)])
def test_rows_that_share_a_stamp_are_joined_as_asked(write, how, value):
    file = write(["date,y", *PLAIN[:-1], *(f"{DAYS[-1]},{n}" for n in (2, 2, 5))])
    assert read_series(file, repeats=how).values[0, 0].tolist() == [*PRICES[:-1], value]


def test_exports_that_overlap_may_differ_on_the_step_that_was_not_over(write):
    older, newer = write(["date,y", *PLAIN[:29], f"{DAYS[29]},1"], "a.csv"), write(["date,y", *PLAIN[10:]])
    with pytest.warns(PadlessWarning, match="out of order"):
        assert read_series([older, newer]).values[0, 0].tolist() == PRICES


def test_a_series_with_no_values_is_named(write):
    lines = ["date,store,y", *rows("{},A,{}".format), *rows("{},B,".format)]
    with pytest.warns(PadlessWarning, match="no values: B"):
        assert read_series(write(lines)).series == ["A"]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(cell, 0) for cell in (" $-   ", " $ -   ", "- €", " -   ")],
        *[(cell, np.nan) for cell in ("#DIV/0!", "#NAME?", "#WERT!", "#N/A", "Err:502")],
        *[(cell, -1200.5) for cell in (" $(1,200.50)", "1200.50-")],
    ],
)
def test_what_a_spreadsheet_shows_in_a_cell(write, cell, value):
    series = read_series(write(["date,y", *PLAIN[:5], f'{DAYS[5]},"{cell}"', *PLAIN[6:]]))
    assert_allclose(series.values[0, 0, 5], value)


def test_rare_sessions_at_weekends_are_kept_and_make_no_gaps():
    days = pd.bdate_range("2024-01-01", "2024-05-31").union(pd.to_datetime(["2024-03-02", "2024-04-07"]))
    series = read_series(pd.Series(np.arange(len(days)), days))
    assert (series.gaps(), series.values[0, 0].tolist()) == ([], list(range(len(days))))
    assert series.stamps(range(len(days) + 1)) == [*days.strftime("%Y-%m-%d"), "2024-06-03"]


@pytest.mark.parametrize("zone", ["America/New_York", "America/Chicago", "Europe/Berlin", "Australia/Sydney"])
@pytest.mark.parametrize("in_utc", [False, True])
def test_a_markets_hours_hold_across_a_clock_change(zone, in_utc):
    days = pd.bdate_range("2024-03-01", "2024-11-15")
    opens = [datetime(day.year, day.month, day.day, 9, 30, tzinfo=ZoneInfo(zone)) for day in days]
    times = [start + timedelta(hours=n) for start in opens for n in range(7)]
    times = [time.astimezone(UTC) for time in times] if in_utc else times
    series = read_series({"at": times[:350], "close": np.ones(350)})
    assert series.gaps() == []
    # A model that knows the zone follows the next change, though its fresh rows show none.
    later = read_series(
        {"at": times[350:700], "close": np.ones(350)}, precedent=Precedent(calendar=series.calendar)
    )
    assert later.stamp(len(times) - 351) == series.stamp(len(times) - 1)
    assert series.stamps(range(len(times))) == [time.isoformat().replace("+00:00", "Z") for time in times]


def test_a_week_of_a_markets_hours_shows_them():
    times = [
        day + timedelta(minutes=570 + 30 * n)
        for day in pd.bdate_range("2024-01-08", periods=5)
        for n in range(13)
    ]
    series = read_series({"at": times, "close": np.ones(65)})
    assert (series.gaps(), series.stamp(65)) == ([], "2024-01-15T09:30:00")


def test_months_across_the_columns(write):
    months = [f"{date(2024, n, 1):%b %Y}" for n in range(1, 7)]
    series = read_series(write([f"code,{','.join(months)},Total", "7,1,2,3,4,5,6,21", "8,6,5,4,3,2,,20"]))
    assert (series.series, series.stamp(6)) == (["7", "8"], "2024-07-01")
    assert_allclose(series.values[:, 0], [[1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, np.nan]])

    names = ",".join(f"{date(2024, n, 1):%B}" for n in range(1, 13))
    years = [f"{2020 + n}," + ",".join(map(str, range(12 * n, 12 * n + 12))) for n in range(3)]
    series = read_series(write([f"Year,{names}", *years]))
    assert (series.stamp(0), series.values.tolist()) == ("2020-01-01", [[list(range(36))]])

    assert (
        read_series(write(["date,2001,2002,2003,2004", *rows("{},1,2,3,4".format)]), target="all").rows == 40
    )

    series = read_series(write(["country,2019,2020,2021,2022", "A,1,2,3,4", "B,5,6,7,8"]))
    assert (series.series, series.stamp(4)) == (["A", "B"], "2023-01-01")


def test_a_workbook(tmp_path):
    pd.DataFrame({"day": DAYS, "y": PRICES}).to_excel(tmp_path / "t.xlsx", index=False)
    series = read_series(tmp_path / "t.xlsx")
    assert (series.stamp(0), series.values[0, 0].tolist()) == ("2024-02-20", PRICES)


INDEX = pd.DatetimeIndex(DAYS)


@pytest.mark.parametrize(
    ("source", "first"),
    [
        (pd.Series(PRICES, INDEX), "2024-02-20"),
        (pd.DataFrame({"y": PRICES}, INDEX.rename("when")), "2024-02-20"),
        (pd.DataFrame({"y": PRICES}, INDEX.tz_localize("Asia/Tokyo")), "2024-02-20"),
        (pd.DataFrame({"y": PRICES}, pd.period_range("2020-01", periods=40, freq="M")), "2020-01-01"),
        (pd.Series(PRICES, pd.period_range("2024-01-01", periods=40, freq="W")), "2024-01-01"),
        (
            pd.DataFrame({"ds": pd.period_range("2024-01-01", periods=40, freq="W"), "y": PRICES}),
            "2024-01-01",
        ),
        (pd.DataFrame({"ds": DAYS, "y": PRICES}, np.arange(40) * 2), "2024-02-20"),
        (pd.Series(PRICES, pd.MultiIndex.from_product([["a"], INDEX])), "2024-02-20"),
        (pd.DataFrame({("Close", "X"): PRICES, ("High", "X"): PRICES}, INDEX), "2024-02-20"),
        ([{"ds": day, "y": price} for day, price in zip(DAYS, PRICES, strict=True)], "2024-02-20"),
        (pd.Series(PRICES), 0),
        (polars.Series(PRICES), 0),
        (np.array(PRICES), 0),
        (PRICES, 0),
    ],
)
def test_what_python_programs_hold(source, first):
    series = read_series(source)
    assert (series.stamp(0), series.values.tolist()) == (first, [[PRICES]])


def test_an_arrays_values_are_never_taken_for_times():
    for values in 1.7e9 + 3600 * np.arange(30), np.ma.masked_equal([1, 2, -9, 4], -9).astype(float):
        assert_allclose(read_series(values).values[0, 0], np.ma.filled(values, np.nan))
    assert read_series(pd.Series(np.arange(3000.0))[1600:2000]).stamp(0) == 1600


def test_an_array_has_a_column_for_each_target():
    assert read_series(np.ones((9, 2)), target="all").values.shape == (1, 2, 9)
    for source in np.ones((9, 2, 2)), ["a", 1], [], 7, np.array(DAYS, "M8[D]"):
        with pytest.raises(PadlessError):
            read_series(source)


def test_a_precedent_settles_only_what_a_table_leaves_open(write):
    european_file = write(["day;y", *rows(lambda day, price: f"{day:%d/%m/%Y};{european(price)}")])
    precedent = Precedent(read_series(european_file).reading)
    unsure = read_series(write(["day;y", *(f"0{n}/04/2024;1.234" for n in (1, 2, 3))]), precedent=precedent)
    assert (unsure.stamp(0), unsure.values[0, 0, 0]) == ("2024-04-01", 1234)
    american = read_series(write(["day;y", *(f"04/1{n}/2024;1.25" for n in (1, 2, 3))]), precedent=precedent)
    assert (american.stamp(0), american.values[0, 0, 0]) == ("2024-04-11", 1.25)


def test_marks_for_missing_values_are_gaps(write):
    series = read_series(write(["Date,Close", *PLAIN[:5], f"{DAYS[5]},null", f"{DAYS[6]},-", *PLAIN[7:]]))
    assert series.gaps() == [{"from": "2024-02-25", "steps": 2}]


@pytest.mark.filterwarnings("ignore:.*out of order")
@pytest.mark.parametrize(
    ("lines", "message", "mend"),
    [
        (["a,b", "1.5,2", "2.5,3", "1.0,9"], "no column of dates or times.*--time", None),
        ([f"0{n}/01/2024,1.5" for n in range(1, 9)], "'02/01/2024'.*--date-order", {"date_order": "dmy"}),
        (["Date;Close", *rows("{};1,234".format)], "--decimal", {"decimal": ","}),
        (
            ["Date,a,b", *rows("{},{},1".format)],
            "--target all. Its columns of numbers are: a, b",
            {"target": "A"},
        ),
        (["Date,Close,b", *rows("{},,{}".format)], "'Close' is empty.*--target", {"target": "b"}),
        (["Date,Close", *PLAIN[:9], f"{DAYS[9]},abc"], "line 11: 'abc' in 'Close' is not a number", None),
        (["Date,Close", *PLAIN, "Later,5"], "line 42: 'Later' in 'Date' is not a date", None),
        (["Date;Sales", *rows("{};1.234".format)], "point in '1.234'.*--decimal", {"decimal": ","}),
        (["Date,Sales", f"{DAYS[0]},990", *rows("{},1.010".format, DAYS[1:])], "--decimal", {"decimal": ","}),
        (["Date,Close", *rows("{},{:,}".format)], "line 1: .*header names fewer", None),
        (["Date,Close", *PLAIN[:9], f"{DAYS[9]},12 15"], "line 11: '12 15' in 'Close' is not a number", None),
        (
            ["Date,Close", *rows("{:%y-%m-%d},{}".format)],
            "'24-02-20'.*--date-order ymd",
            {"date_order": "ymd"},
        ),
        (["week,y", "2023-W51,1", "2023-W52,1", "2023-W53,1"], "line 4: '2023-W53'.*like 2024-01-31", None),
        (["date,y", *rows("{},high".format)], "no column of numbers", None),
        (["date,orders", *(f"{day},1" for day in sorted(DAYS + DAYS[::3]))], "--repeats", {"repeats": "sum"}),
        (["date,units,price", *rows("{},{},2.5".format)], "which column", {"target": "units"}),
        (["date,volume,price", *rows("{},{},2.5".format)], "which column", {"target": "volume"}),
        (["date,opened,closed", *rows("{},{},2".format)], "which column", {"target": "closed"}),
        (["date,y", *rows("{},{} kg".format), "2024-03-31,2 t"], "line 42: '2 t'.*another unit", None),
        (["date,y", *PLAIN, "2024-03-31,1.2m"], "line 42: '1.2m'.*a unit or a multiplier", None),
        (["date,y", *PLAIN, f"{DAYS[-1]},7"], "lines 41 and 42.*--repeats", {"repeats": "last"}),
        (["date,order,y", *rows("{},a{},1".format), f"{DAYS[-1]},b,1"], "--repeats", {"repeats": "sum"}),
        (
            ["date,k,close", *rows("{},1,{}".format), *rows("{},2,{}".format)],
            "give --series k",
            {"series": "k"},
        ),
        (["at,y", *(f"2024-01-01 0{n}:00 {'QQT' if n == 5 else 'EST'},1" for n in range(9))], "line 7", None),
        (
            ["unix,close", *rows(lambda day, price: f"{epoch(day):.5E},{price}")],
            "has rounded the stamps",
            None,
        ),
        (
            ["date,store,sales", *rows("{},A,{}".format), *rows("{},,1".format)],
            "line 42: 'store' is empty",
            None,
        ),
        (["Date,Close", *PLAIN, "2204-04-01,5"], "mistyped date", None),
        (["Date,k,Close", *rows("{},1,{}".format), *rows("{},2,1".format)], "--series", {"series": "k"}),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named_with_its_mend(write, lines, message, mend):
    with pytest.raises(PadlessError, match=message):
        read_series(write(lines))
    if mend:
        assert read_series(write(lines), **mend).rows >= 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count", "first", "last", "target"),
    [
        ("yahoo_BTC-USD", 3541, "2014-09-17", "2024-05-27", "Close"),
        ("cryptodatadownload_Binance_BTCUSDT_1h", 29_532, "2017-08-17T04", "2020-12-30T00", "close"),
        ("coinmarketcap_BTC", 1856, "2020-07-31", "2025-08-29", "close"),
        ("investing_BTC", 1588, "2020-01-01", "2024-05-06", "Price"),
        ("binance_klines_BTCUSDT_15m", 9789, "2020-09-01T00:00", "2020-12-12T00:00", "close"),
        ("coingecko_btc-usd-max", 3646, "2013-04-28", "2023-04-23", "price"),
    ],
)
def test_exports_load_with_no_option(real_data, name, count, first, last, target):
    series = read_series(real_data / "crypto" / f"{name}.csv")
    assert (series.rows, series.targets) == (count, [target])
    assert (series.stamp(0)[: len(first)], series.stamp(len(series) - 1)[: len(last)]) == (first, last)
