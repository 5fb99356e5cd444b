"""What a saved forecaster records beside its network."""

from typing import Annotated

import msgspec

from padless.data.series.calendar import Calendar
from padless.data.series.series import Reading
from padless.model.settings import SeriesEncoderSettings


class Layout(msgspec.Struct, frozen=True):
    """The shape of a window, in steps."""

    lookback: int
    patch: int
    horizon: int
    are_prices: bool  # modelled as returns
    seasons: tuple[float, ...]


class Fingerprint(msgspec.Struct, frozen=True, array_like=True):
    """Of a run of values that the model has seen."""

    checksum: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{1,16}$")]
    steps_after: int  # that it saw too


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
    reading: Reading | None = None  # the earliest models lack this, and the next
    fingerprints: list[Fingerprint] = []
    int8_keeps_score: bool = False

    def fits(self, network: SeriesEncoderSettings) -> bool:
        """Whether these windows and bands are of the network's sizes."""
        layout, calendar_features = self.layout, 2 * len(self.layout.seasons)
        rows = 1 + int(layout.are_prices) + len(self.covariates)
        return (
            layout.patch * network.patches == layout.lookback == network.history - calendar_features
            and rows * layout.patch + calendar_features == network.patch_features
            and layout.horizon == len(self.reach) == network.horizon
        )
