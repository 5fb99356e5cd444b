"""The files in which sentence-transformers says how a text becomes one vector."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct

from padless.errors import PadlessError
from padless.pretrained.config import Size
from padless.pretrained.files import Files
from padless.pretrained.keys import Json, Keys, names, unsupported

MODULES, MODEL_FILE = "modules.json", "config_sentence_transformers.json"
ENCODER_FILES = [f"sentence_{name}_config.json" for name in ("bert", "roberta", "distilbert", "xlm-roberta")]
ORDER = ["Transformer", "Pooling", "Normalize"]
POOLINGS = {"cls": "first", "mean": "mean", "max": "max"}


@dataclass(frozen=True)
class Modules:
    pooling: str | None = None
    unit_length: bool = False
    output_width: int | None = None
    longest: int | None = None
    lowercase: bool = False


class _Module(Struct):
    type: str
    path: str = ""


class _Model(Struct):
    truncate_dim: Size | None = None
    prompts: dict[str, str | None] = {}  # added only on request, but for the default
    default_prompt_name: str | None = None
    model_type: Annotated[str, Meta(pattern="^(SentenceTransformer|CrossEncoder)$")] = "SentenceTransformer"


class _Encoder(Struct):
    max_seq_length: Size | None = None
    do_lower_case: bool = False


class _Pooling(Struct):
    pooling_mode: str | list[str] = []
    pooling_mode_cls_token: bool = False
    pooling_mode_mean_tokens: bool = False
    pooling_mode_max_tokens: bool = False


class _Normalize(Struct):
    pass


MODULE_KEYS = Keys(names("idx name"), only={"kwargs": None})
MODEL_KEYS = Keys(names("__version__ similarity_fn_name activation_fn keep_in_fp32_modules"))
ENCODER_KEYS = Keys(
    names("unpad_inputs backend query_length document_length"),  # the lengths are not those of `encode`
    only=dict.fromkeys(
        names("processing_kwargs query_expansion tokenizer_name_or_path model_args model_kwargs")
        + names("tokenizer_args processor_kwargs config_args config_kwargs")
    ),
)
# What the encoder hands on: its states to be pooled, or else its own head's logits.
FOR_POOLING = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}
FOR_SCORING = {
    "transformer_task": "sequence-classification",
    "modality_config": {"text": {"method": "forward", "method_output_name": "logits"}},
    "module_output_name": "scores",
}
POOLING_KEYS = Keys(
    names("embedding_dimension word_embedding_dimension include_prompt"),
    only=dict.fromkeys(
        names("pooling_mode_mean_sqrt_len_tokens pooling_mode_weightedmean_tokens pooling_mode_lasttoken")
    ),
)
NORMALIZE_KEYS = Keys(only=dict.fromkeys(names("module_input_name module_output_name"), "sentence_embedding"))


def read_modules(files: Files) -> Modules:
    if not files.find(MODULES):
        return Modules()
    where = f"{files.name}/{MODULES}"
    modules = [MODULE_KEYS.read(one, _Module, where) for one in files.parse(MODULES, list[Json])]
    _check_order(modules, files.name)
    model = files.read(MODEL_FILE, MODEL_KEYS, _Model)
    if model.prompts.get(model.default_prompt_name or ""):
        raise unsupported(f"{files.name}/{MODEL_FILE}", "default_prompt_name", model.default_prompt_name)
    is_pooled, is_normalised = len(modules) > 1, len(modules) > 2
    file = next((file for file in ENCODER_FILES if files.find(file)), ENCODER_FILES[0])
    encoder = files.read(file, ENCODER_KEYS.plus(only=FOR_POOLING if is_pooled else FOR_SCORING), _Encoder)
    if is_normalised:
        files.read(f"{modules[2].path}/config.json", NORMALIZE_KEYS, _Normalize)
    return Modules(
        pooling=_read_pooling(files, f"{modules[1].path}/config.json") if is_pooled else None,
        unit_length=is_normalised,
        output_width=model.truncate_dim,
        longest=encoder.max_seq_length,
        lowercase=encoder.do_lower_case,
    )


def _check_order(modules: list[_Module], name: str) -> None:
    kinds = [
        module.type.rpartition(".")[2] if module.type.startswith("sentence_transformers.") else module.type
        for module in modules
    ]
    if kinds != ORDER[: len(kinds)]:
        raise PadlessError(
            f"{name} has the modules {', '.join(kinds)}. padless follows only sentence-transformers' own "
            f"{', '.join(ORDER)}, in that order."
        )
    if modules and modules[0].path not in ("", "."):
        raise unsupported(f"{name}/{MODULES}", "path", modules[0].path)


def _read_pooling(files: Files, file: str) -> str:
    files.need(file)
    theirs = files.read(file, POOLING_KEYS, _Pooling)
    flags = {
        "cls": theirs.pooling_mode_cls_token,
        "max": theirs.pooling_mode_max_tokens,
        "mean": theirs.pooling_mode_mean_tokens,
    }
    modes = theirs.pooling_mode or [mode for mode, is_on in flags.items() if is_on] or "mean"
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in POOLINGS:
        raise PadlessError(f"{files.name} pools by {mode}; padless pools by first token, mean or max")
    return POOLINGS[mode]
