"""What an attention sublayer is to compute, in terms that every back end shares."""

from dataclasses import MISSING, dataclass, fields

from padless.errors import PadlessError


@dataclass(frozen=True, kw_only=True)
class AttentionDescription:
    """Each sublayer has its own. With the defaults it is the paper's attention."""

    num_heads: int
    head_width: int
    dropout: float = 0.0  # on the weights, in training
    rotary: bool = False  # queries and keys are turned by their positions
    key_heads: int | None = None  # if groups of query heads share their keys and values
    scale: float | None = None  # of the scores, if it is not 1 / √head_width
    window: int | None = None  # how far away a key may be
    position_bias: bool = False  # a learned number for each distance is added to the scores

    def require(self, back_end: str, *, implements: tuple[str, ...]) -> None:
        """Refuse what a back end does not implement. So none can ignore a field, even one added later."""
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default not in (MISSING, value) and field.name not in implements:
                raise PadlessError(f"{back_end} does not implement attention with {field.name}={value!r}")
