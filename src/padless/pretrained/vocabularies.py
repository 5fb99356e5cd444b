"""A foreign model's tokenizer, as the class that it names in `transformers` would build it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from padless.checkpoint import TOKENIZER, damaged
from padless.errors import PadlessError
from padless.pretrained.files import Files
from padless.pretrained.keys import Json, names, unsupported
from padless.pretrained.tokenizer_config import FILE, ROLES, TokenizerConfig, read_tokenizer_config
from padless.pretrained.tokenizer_file import TokenizerFile

Roles = dict[str, str]
BERTS = {f"{role}_token": f"[{role.upper()}]" for role in names("unk sep pad cls mask")}
ROBERTAS = dict(zip(ROLES, names("<s> </s> <unk> </s> <pad> <s> <mask>"), strict=True))


@dataclass(kw_only=True)
class Vocabulary:
    file: TokenizerFile
    target_file: TokenizerFile | None = None  # where targets are cut by other rules
    padding_id: int
    start_id: int
    end_id: int
    unused_ids: frozenset[int] = frozenset()  # of the special tokens that no text is given
    gives_types: bool = False
    longest: float | None = None


@dataclass(frozen=True)
class TokenizerClass:
    """It takes only the vocabulary from `tokenizer.json`, and sets the other steps by its own settings."""

    algorithm: str | None  # None takes the whole file as it is
    roles: Roles
    set_steps: Callable[[TokenizerFile, TokenizerConfig, Roles], None] | None = None
    gives_types: bool = False


def read_vocabulary(files: Files, usual_class: str, vocab_size: int, *, writes: bool = False) -> Vocabulary:
    """`writes` says that the model's ids are turned back into text."""
    name = files.json(FILE).get("tokenizer_class") or usual_class
    if (kind := CLASSES.get(str(name).removesuffix("Fast"))) is None:
        raise unsupported(f"{files.name}/{FILE}", "tokenizer_class", name)
    options = read_tokenizer_config(files)
    file = _open(files, kind, options)
    if kind.algorithm not in (None, file.algorithm):
        raise PadlessError(
            f"{files.name} names a {name}, but its {TOKENIZER} holds a {file.algorithm} model."
        )
    padding = file.get("padding").get("pad_token")
    roles = options.roles(({"pad_token": padding} if padding else {}) | kind.roles)
    file.add_tokens(options.added_tokens(roles))
    if kind.set_steps:
        kind.set_steps(file, options, roles)
    if writes and options.clean_up_tokenization_spaces and file.algorithm != "BPE":
        file.clean_up_spaces()
    file.set(padding=None, truncation=_truncation(file, options))

    if not (marks := file.marks()) or "pad_token" not in roles:
        raise PadlessError(f"{files.name}'s tokenizer needs a pad_token, and special tokens around a text.")
    reserved = {*roles.values(), *BERTS.values(), *ROBERTAS.values()}
    if not options.split_special_tokens:  # the others, such as the markers of entities, are there to be typed
        file.read_in_texts(
            lambda one: one.content not in reserved and one.id not in marks and one.id < vocab_size
        )
    unknown = (
        None if file.algorithm == "BPE" and kind.algorithm else roles.get("unk_token")
    )  # bytes spell all
    unused = {token.id for token in file.added if token.special and token.content != unknown} - set(marks)
    inputs = options.model_input_names
    return Vocabulary(
        file=file,
        padding_id=file.id_of(roles["pad_token"]),
        start_id=marks[0],
        end_id=marks[-1],
        unused_ids=frozenset(unused),
        gives_types=kind.gives_types if inputs is None else "token_type_ids" in inputs,
        longest=options.model_max_length or options.max_len,
    )


def _open(files: Files, kind: TokenizerClass, options: TokenizerConfig) -> TokenizerFile:
    older = {"WordPiece": ["vocab.txt"], "BPE": ["vocab.json"]}.get(kind.algorithm or "", [])
    path = files.need(TOKENIZER, *older)
    if path.name == TOKENIZER:
        return TokenizerFile(path.read_bytes(), files.name)
    merges = files.need("merges.txt") if kind.algorithm == "BPE" else None
    try:
        model = _byte_pairs(path, merges) if merges else _word_pieces(path, options.roles(BERTS))
    except Exception as error:  # the library raises nothing narrower
        raise damaged(f"{files.name}'s tokenizer", error) from None
    return TokenizerFile(msgspec.json.encode({"version": "1.0", "model": msgspec.Raw(model)}), files.name)


def _word_pieces(path: Path, roles: Roles) -> bytes:
    return models.WordPiece.from_file(str(path), unk_token=roles["unk_token"]).__getstate__()


def _byte_pairs(path: Path, merges: Path) -> bytes:
    return models.BPE.from_file(str(path), str(merges)).__getstate__()


def _truncation(file: TokenizerFile, options: TokenizerConfig) -> Json | None:
    """padless reads only the direction: how long a text may be is the task's to say."""
    if (options.truncation_side or str(file.get("truncation").get("direction")).lower()) != "left":
        return None
    return {"direction": "Left", "max_length": 2**31 - 1, "strategy": "LongestFirst", "stride": 0}


def _as_bert(file: TokenizerFile, options: TokenizerConfig, roles: Roles) -> None:
    start, end = ((roles[role], file.id_of(roles[role])) for role in ("cls_token", "sep_token"))
    file.set(
        normalizer=normalizers.BertNormalizer(
            handle_chinese_chars=options.tokenize_chinese_chars,
            strip_accents=options.strip_accents,
            lowercase=options.do_lower_case,
        ),
        pre_tokenizer=pre_tokenizers.BertPreTokenizer(),
        post_processor=processors.BertProcessing(end, start),
        decoder=decoders.WordPiece(),
    )


def _as_roberta(file: TokenizerFile, options: TokenizerConfig, roles: Roles) -> None:
    start, end = ((roles[role], file.id_of(roles[role])) for role in ("cls_token", "sep_token"))
    adds_space = bool(options.add_prefix_space)
    file.set(
        normalizer=None,
        pre_tokenizer=pre_tokenizers.ByteLevel(add_prefix_space=adds_space),
        post_processor=processors.RobertaProcessing(end, start, options.trim_offsets, adds_space),
        decoder=decoders.ByteLevel(),
    )


def _as_xlm_roberta(file: TokenizerFile, options: TokenizerConfig, roles: Roles) -> None:
    start, end = ((roles[role], file.id_of(roles[role])) for role in ("bos_token", "eos_token"))
    scheme = "never" if options.add_prefix_space is False else "always"
    normaliser = file.get("normalizer")
    tables = [one for one in normaliser.get("normalizers", [normaliser]) if one.get("type") == "Precompiled"]
    file.set(
        normalizer=tables[0] if tables else None,
        pre_tokenizer=pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme=scheme)]
        ),
        post_processor=processors.RobertaProcessing(end, start, trim_offsets=False, add_prefix_space=False),
        decoder=decoders.Metaspace(prepend_scheme=scheme),
    )


_BERT = TokenizerClass("WordPiece", BERTS, _as_bert, gives_types=True)
_ROBERTA = TokenizerClass("BPE", ROBERTAS, _as_roberta)
CLASSES = {
    **dict.fromkeys(names("BertTokenizer ElectraTokenizer MobileBertTokenizer"), _BERT),
    "DistilBertTokenizer": TokenizerClass("WordPiece", BERTS, _as_bert),
    **dict.fromkeys(names("RobertaTokenizer BartTokenizer LongformerTokenizer"), _ROBERTA),
    "XLMRobertaTokenizer": TokenizerClass("Unigram", ROBERTAS, _as_xlm_roberta),
    **dict.fromkeys(names("PreTrainedTokenizer TokenizersBackend"), TokenizerClass(None, {})),
}
