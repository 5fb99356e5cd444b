"""Each layer's constructor arguments, with their defaults and checks, for both frameworks.

A layer keeps its arguments as `settings`, so `type(layer)(**asdict(layer.settings))` builds its twin.
The defaults are those of "Attention Is All You Need".
"""

from collections.abc import Iterable
from dataclasses import MISSING, dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Self, TypedDict, get_args

import numpy as np

from padless.errors import PadlessError
from padless.model.attention import AttentionDescription

Activation = Literal["relu", "gelu", "silu"]
Positions = Literal["sinusoidal", "learned", "rotary", "none"]
Pooling = Literal["mean", "first", "max", "none"]
Pooler = Literal["tanh", "relu", "none"]

LEARNED_POSITIONS = 512  # rows of a learned position table when max_length is not given
MOST_LAYERS = 2000


def check_positive(**sizes: int | None) -> None:
    for name, size in sizes.items():
        if size is not None and not (isinstance(size, Integral) and size > 0):
            raise PadlessError(f"{name} must be a whole number above 0, not {size!r}")


def check_rate(**rates: float) -> None:
    for name, rate in rates.items():
        if not (isinstance(rate, Real) and 0 <= rate < 1):
            raise PadlessError(f"{name} must be at least 0 and below 1, not {rate!r}")


def check_epsilon(epsilon: float) -> None:
    if not (isinstance(epsilon, Real) and epsilon > 0):
        raise PadlessError(f"norm_epsilon must be above 0, not {epsilon!r}")


def check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise PadlessError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")


def _as_python(value: object) -> object:
    """A size that NumPy worked out, such as `ids.max() + 1`, could not be saved as JSON."""
    return value.item() if isinstance(value, np.generic) else value


@dataclass(frozen=True, kw_only=True)
class Settings:
    d_model: int

    @classmethod
    def checked(cls, **arguments: object) -> Self:
        """From a constructor's arguments, with a plain message for one that is unknown or missing."""
        known = {field.name: field for field in fields(cls)}
        layer = cls.__name__.removesuffix("Settings")
        for name, value in arguments.items():
            if name not in known:
                raise PadlessError(f"{layer} has no option {name!r}. It takes {', '.join(known)}.")
            if known[name].type is bool and value not in (True, False):
                raise PadlessError(f"{name} must be True or False, not {value!r}")
        for name, field in known.items():
            if arguments.get(name, field.default) is MISSING or (
                field.type is int and arguments.get(name, 0) is None
            ):
                raise PadlessError(f"{layer} needs a whole number for {name}")
        plain = {name: _as_python(value) for name, value in arguments.items()}
        return cls(**plain)  # type: ignore[arg-type]

    def of(self, kind: type["Settings"], **others: Any) -> dict[str, Any]:
        """The arguments for a sublayer of this `kind`: the settings both have, then `others`."""
        shared = {field.name for field in fields(kind)} & {field.name for field in fields(self)}
        return {name: getattr(self, name) for name in shared} | others


@dataclass(frozen=True, kw_only=True)
class AttentionSettings(Settings):
    num_heads: int
    dropout: float = 0.0  # on the attention weights
    rotary: bool = False

    def __post_init__(self) -> None:
        check_positive(d_model=self.d_model, num_heads=self.num_heads)
        check_rate(dropout=self.dropout)
        head_width, left_over = divmod(self.d_model, self.num_heads)
        if left_over:
            raise PadlessError(
                f"cannot split d_model={self.d_model} into num_heads={self.num_heads} equal heads"
            )
        if self.rotary and head_width % 2:
            raise PadlessError(f"rotary positions need heads of even width, not {head_width}")

    @property
    def description(self) -> AttentionDescription:
        return AttentionDescription(
            num_heads=self.num_heads,
            head_width=self.d_model // self.num_heads,
            dropout=self.dropout,
            rotary=self.rotary,
        )


@dataclass(frozen=True, kw_only=True)
class FeedForwardSettings(Settings):
    d_ff: int
    activation: Activation = "relu"
    gated: bool = False  # multiply by a second projection: with "silu" this is SwiGLU

    def __post_init__(self) -> None:
        check_positive(d_model=self.d_model, d_ff=self.d_ff)
        check_choice("activation", self.activation, Activation)


@dataclass(frozen=True, kw_only=True)
class EmbeddingSettings(Settings):
    vocab_size: int
    positions: Positions = "sinusoidal"  # "rotary" adds nothing here: attention turns queries and keys
    max_length: int | None = None  # longer inputs are refused
    dropout: float = 0.1
    padding_id: int | None = 0  # None if every id is a real token
    scaled: bool = True  # by √d_model
    token_types: int = 0  # 2 tells the texts of a pair apart
    normed: bool = False  # a norm before the dropout, as in BERT
    norm_epsilon: float = 1e-5

    def __post_init__(self) -> None:
        check_positive(vocab_size=self.vocab_size, d_model=self.d_model, max_length=self.max_length)
        check_rate(dropout=self.dropout)
        check_choice("positions", self.positions, Positions)
        check_positive(token_types=self.token_types or None)
        check_epsilon(self.norm_epsilon)
        is_an_id = isinstance(self.padding_id, Integral) and 0 <= self.padding_id < self.vocab_size
        if self.padding_id is not None and not is_an_id:
            raise PadlessError(f"padding_id={self.padding_id!r} is outside vocab_size={self.vocab_size}")
        if self.positions == "learned" and self.max_length is None:
            object.__setattr__(self, "max_length", LEARNED_POSITIONS)


@dataclass(frozen=True, kw_only=True)
class BlockSettings(FeedForwardSettings):
    """What every layer, stack and whole model takes."""

    num_heads: int
    dropout: float = 0.1  # on each sublayer's output
    attention_dropout: float = 0.0
    norm_first: bool = False
    norm_epsilon: float = 1e-5

    def __post_init__(self) -> None:
        FeedForwardSettings.__post_init__(self)
        AttentionSettings(d_model=self.d_model, num_heads=self.num_heads)
        check_rate(dropout=self.dropout, attention_dropout=self.attention_dropout)
        check_epsilon(self.norm_epsilon)

    def matrix_weights(self) -> int:
        """How many weights a whole model's larger matrices hold, known before any is allocated."""
        raise NotImplementedError

    def layer_weights(self, attentions: int = 1) -> int:
        return self.d_model * (4 * attentions * self.d_model + (3 if self.gated else 2) * self.d_ff)


@dataclass(frozen=True, kw_only=True)
class EncoderLayerSettings(BlockSettings):
    rotary: bool = False

    def attention(self, *, cross: bool = False) -> dict[str, Any]:
        """Arguments for an attention sublayer. Positions in two different sequences are not compared."""
        return self.of(AttentionSettings, dropout=self.attention_dropout, rotary=self.rotary and not cross)


@dataclass(frozen=True, kw_only=True)
class DecoderLayerSettings(EncoderLayerSettings):
    cross_attention: bool = True  # False leaves out the weights that attend to an encoder


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(EncoderLayerSettings):
    num_layers: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(num_layers=self.num_layers)
        # Some tutorials take the width first. Their sizes would make hundreds of layers of no use.
        is_swapped = self.num_layers >= 16 and self.d_ff < min(self.num_layers, self.d_model // 2)
        if is_swapped or self.num_layers > MOST_LAYERS:
            raise PadlessError(
                f"num_layers={self.num_layers}, d_model={self.d_model}, num_heads={self.num_heads}, "
                f"d_ff={self.d_ff} is no likely model. The arguments come in that order; pass them by name. "
                f"There may be up to {MOST_LAYERS:,} layers."
            )


@dataclass(frozen=True, kw_only=True)
class DecoderSettings(EncoderSettings, DecoderLayerSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class ModelSettings(BlockSettings, EmbeddingSettings):
    """What every model that starts from token ids takes."""

    d_model: int = 512
    num_heads: int = 8
    d_ff: int = 2048

    def __post_init__(self) -> None:
        BlockSettings.__post_init__(self)
        EmbeddingSettings.__post_init__(self)

    def stack(self, num_layers: int) -> dict[str, Any]:
        """Arguments for an encoder or a decoder."""
        return self.of(BlockSettings, num_layers=num_layers, rotary=self.positions == "rotary")


@dataclass(frozen=True, kw_only=True)
class TransformerSettings(ModelSettings):
    encoder_layers: int = 6
    decoder_layers: int = 6
    tie_embeddings: bool = True  # score the next token with the decoder's embedding table
    share_embeddings: bool = True  # one embedding for the source and the target
    output_bias: bool = False  # a fixed number added to each token's logit, as in Marian

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(encoder_layers=self.encoder_layers, decoder_layers=self.decoder_layers)

    def matrix_weights(self) -> int:
        tables = (3 - self.tie_embeddings - self.share_embeddings) * self.vocab_size * self.d_model
        return (
            tables + self.encoder_layers * self.layer_weights() + self.decoder_layers * self.layer_weights(2)
        )


@dataclass(frozen=True, kw_only=True)
class TextEncoderSettings(ModelSettings):
    encoder_layers: int = 6
    pooling: Pooling = "mean"  # how a text's tokens become one vector; "none" answers for each token
    unit_length: bool = False  # of that vector
    output_width: int | None = None  # keeps only this many of that vector's first columns
    pooler: Pooler = "none"  # the activation of one more linear layer before the head
    labels: tuple[str, ...] = ()  # the head gives a logit for each; with none, there is no head

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(encoder_layers=self.encoder_layers, output_width=self.output_width)
        check_choice("pooling", self.pooling, Pooling)
        check_choice("pooler", self.pooler, Pooler)
        labels = () if self.labels is None else self.labels
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise PadlessError(f'labels must be a list of their names, such as ["no", "yes"], not {labels!r}')
        object.__setattr__(
            self, "labels", tuple(map(str, labels.tolist() if hasattr(labels, "tolist") else labels))
        )
        if self.output_width and (self.labels or self.pooler != "none" or self.pooling == "none"):
            raise PadlessError("output_width cuts a pooled vector, so it needs pooling and no head or pooler")

    @property
    def outputs(self) -> int:
        """How many numbers it gives for each text or token."""
        return len(self.labels) or min(self.output_width or self.d_model, self.d_model)

    def matrix_weights(self) -> int:
        return self.vocab_size * self.d_model + self.encoder_layers * self.layer_weights()


@dataclass(frozen=True, kw_only=True)
class SeriesEncoderSettings(BlockSettings):
    encoder_layers: int
    patches: int
    patch_features: int
    history: int  # the linear path's inputs
    horizon: int

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = "encoder_layers", "patches", "patch_features", "history", "horizon"
        check_positive(**{name: getattr(self, name) for name in sizes})

    def matrix_weights(self) -> int:
        return self.encoder_layers * self.layer_weights() + self.patches * self.d_model * self.d_ff


# The keyword options of each constructor, for editors and type checkers.


class AttentionOptions(TypedDict, total=False):
    dropout: float
    rotary: bool


class FeedForwardOptions(TypedDict, total=False):
    activation: Activation
    gated: bool


class EmbeddingOptions(TypedDict, total=False):
    positions: Positions
    max_length: int | None
    dropout: float
    padding_id: int | None
    scaled: bool
    token_types: int
    normed: bool
    norm_epsilon: float


class BlockOptions(FeedForwardOptions, total=False):
    dropout: float
    attention_dropout: float
    norm_first: bool
    norm_epsilon: float


class EncoderOptions(BlockOptions, total=False):
    rotary: bool


class DecoderOptions(EncoderOptions, total=False):
    cross_attention: bool


class ModelOptions(BlockOptions, EmbeddingOptions, total=False):
    d_model: int
    num_heads: int
    d_ff: int
    encoder_layers: int


class TransformerOptions(ModelOptions, total=False):
    decoder_layers: int
    tie_embeddings: bool
    share_embeddings: bool
    output_bias: bool


class TextEncoderOptions(ModelOptions, total=False):
    pooling: Pooling
    unit_length: bool
    output_width: int | None
    pooler: Pooler
    labels: Iterable[str] | None
