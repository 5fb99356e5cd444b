from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from padless import PadlessError, PadlessWarning
from padless.data.series.read import read_series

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
    "repeats": ["Date,Close", f"{DAYS[0]},1", *PLAIN, PLAIN[-1]],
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
        (["Date,Close", *rows("{:%Y-W%W-%u},{}".format)], "line 2: '2024-W08-2'.*like 2024-01-31", None),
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
