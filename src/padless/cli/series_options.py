"""The options that say how a table of series is read."""

from typing import Annotated

from typer import Option


def series_options(
    target: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Repeat it, or say all. [default: the closing price]")
    ] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="The column of dates or times.")] = None,
    series: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Tells several series apart. Repeat it if need be.")
    ] = None,
    covariate: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Whose past may help, such as volume.")
    ] = None,
    date_order: Annotated[str | None, Option(help="dmy, mdy or ymd, if no date shows which.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if no number shows which.")] = None,
    repeats: Annotated[
        str | None, Option(help="sum, mean or last, for rows that share a stamp and differ.")
    ] = None,
) -> None:
    """What every command that reads a series takes."""
