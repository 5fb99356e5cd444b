"""What a saved forecaster records beside its network."""

import msgspec

from padless.data.series.calendar import Calendar


class Layout(msgspec.Struct, frozen=True):
    """The shape of a window, in steps."""

    lookback: int
    patch: int
    horizon: int
    are_prices: bool  # modelled as returns
    seasons: tuple[float, ...]


class ForecastSettings(msgspec.Struct, kw_only=True, frozen=True):
    layout: Layout
    calendar: Calendar
    targets: list[str]
    covariates: list[str]
    trained_until: int  # the time of the last step of training
    seen_until: int  # and of validation; a backtest starts after it
    left_out: tuple[int, int] | None  # the first and last times of the rows that a `split` left unused
    reach: list[float]  # of the 80% band at each step ahead, before the network stretches it
    offsets: list[float]  # each level's quantile, in those stretched reaches from the median
    trust: float = 1.0  # how much of the encoder's shift of the median to take
    int8_keeps_score: bool = False
