"""What a user may set for a run. Whatever is left out follows from the data and the budget."""

from typing import Annotated, Any

import msgspec

from padless.data.files.lines import File
from padless.data.files.settings_file import read_settings
from padless.data.tokens.tokenizer import SMALLEST_VOCABULARY
from padless.errors import PadlessError
from padless.model.settings import Activation, Positions, check_positive, check_rate

LONGEST_RUN_MINUTES = 60 * 24 * 366
SIZES = "d_model", "d_ff", "num_heads", "encoder_layers", "decoder_layers", "vocab_size"


class Options(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    minutes: Annotated[float, msgspec.Meta(gt=0, le=LONGEST_RUN_MINUTES)] | None = None
    steps: int | None = None
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)] = 0

    d_model: int | None = None
    d_ff: int | None = None
    num_heads: int | None = None
    encoder_layers: int | None = None
    decoder_layers: int | None = None
    vocab_size: Annotated[int, msgspec.Meta(ge=SMALLEST_VOCABULARY)] | None = None
    activation: Activation | None = None
    gated: bool | None = None
    positions: Positions | None = None
    dropout: float | None = None

    batch_tokens: int | None = None
    learning_rate: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    weight_decay: float | None = None
    label_smoothing: float | None = None
    subword_dropout: float | None = None
    token_dropout: float | None = None
    gradient_sample: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None

    save_minutes: Annotated[float, msgspec.Meta(ge=0, le=LONGEST_RUN_MINUTES)] = 3
    tokens_at_once: int | None = None

    @classmethod
    def chosen(cls, given: dict[str, object], config: File | None = None) -> dict[str, object]:
        """Those `given`, and for the rest those in the TOML file `config`; checked, and with no defaults."""
        given = {name: value for name, value in given.items() if value is not None}
        filed = {} if config is None else read_settings(config, cls._checked)
        if given.keys() & {"minutes", "steps"}:  # either budget replaces the file's
            filed |= {"minutes": None, "steps": None}
        options = cls._checked(filed | given, "")
        check_positive(**options.pick("steps", "batch_tokens", "tokens_at_once", *SIZES))
        check_rate(
            **options.pick("dropout", "weight_decay", "label_smoothing", "subword_dropout", "token_dropout")
        )
        if options.minutes is not None and options.steps is not None:
            raise PadlessError("give the budget in minutes or in steps, not both")
        return options.pick(*filed, *given)

    def shape(self) -> dict[str, Any]:
        return self.pick(*SIZES, "activation", "gated", "positions")

    def pick(self, *names: str) -> dict[str, Any]:
        """Those of these options that were set."""
        return {name: getattr(self, name) for name in names if getattr(self, name, None) is not None}

    @classmethod
    def _checked(cls, values: dict[str, Any], where: str) -> "Options":
        if unknown := sorted(values.keys() - set(cls.__struct_fields__)):
            raise PadlessError(f"{where}{unknown[0]!r} is not one of {', '.join(cls.__struct_fields__)}")
        plain = {name: value.item() if hasattr(value, "item") else value for name, value in values.items()}
        try:
            return msgspec.convert(plain, cls)
        except msgspec.ValidationError as error:
            problem, _, name = str(error).replace("`", "").rpartition(" - at $.")
            raise PadlessError(f"{where}{name} cannot be {values[name]!r}. {problem}.") from None
