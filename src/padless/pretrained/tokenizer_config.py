"""A foreign tokenizer's settings, from `tokenizer_config.json` and the older files beside it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from padless.pretrained.files import Files
from padless.pretrained.keys import Json, Keys, names

FILE, SPECIAL_FILE, ADDED_FILE = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"
ROLES = names("bos_token eos_token unk_token sep_token pad_token cls_token mask_token")
Length = Annotated[float, Meta(gt=0)]  # 1e30 stands for no limit


class Token(Struct, kw_only=True):
    """One that is looked for in a text before the text is cut up."""

    content: str
    id: int = -1
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = True
    special: bool = False


class TokenizerConfig(Struct, kw_only=True):
    tokenizer_class: str | None = None
    model_max_length: Length | None = None
    max_len: Length | None = None  # its older name
    truncation_side: Literal["left", "right"] | None = None
    model_input_names: list[str] | None = None
    clean_up_tokenization_spaces: bool = False
    split_special_tokens: bool = False
    # Each class of tokenizer reads some of these, and ignores the rest.
    do_lower_case: bool = True
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool = True
    add_prefix_space: bool | None = None
    trim_offsets: bool = True
    source_lang: str | None = None

    bos_token: str | Token | None = None
    eos_token: str | Token | None = None
    unk_token: str | Token | None = None
    sep_token: str | Token | None = None
    pad_token: str | Token | None = None
    cls_token: str | Token | None = None
    mask_token: str | Token | None = None
    additional_special_tokens: list[str | Token] = []
    extra_special_tokens: list[str | Token] | dict[str, str | Token] = []
    model_specific_special_tokens: dict[str, str | Token] = {}
    added_tokens_decoder: dict[Annotated[str, Meta(pattern=r"^\d+$")], Token] = {}

    def roles(self, usual: dict[str, str]) -> dict[str, str]:
        """The text of each special token that has a role, such as `pad_token`."""
        return usual | {role: _special(token).content for role in ROLES if (token := getattr(self, role))}

    def added_tokens(self, roles: dict[str, str]) -> list[Token]:
        """In the order that `transformers` adds them, which settles the ids of those that are new."""
        numbered = [self.added_tokens_decoder[id] for id in sorted(self.added_tokens_decoder, key=int)]
        named = [getattr(self, role) or roles[role] for role in ROLES if role in roles]
        extra = self.extra_special_tokens or self.additional_special_tokens
        named += extra.values() if isinstance(extra, dict) else extra
        named += self.model_specific_special_tokens.values()
        special = {token.content: token for token in map(_special, named)}
        listed = [_special(token) if token.content in special else token for token in numbered]
        return [*listed, *special.values()]


KEYS = Keys(
    harmless=(
        # How it was loaded and called when it was saved.
        *names("_* name_or_path *_file *_spm vocab merges backend is_local local_files_only cache_dir"),
        *names("revision token use_auth_token trust_remote_code use_fast from_slow from_tf from_pt verbose"),
        *names("processor_class model_type config device* torch_dtype dtype *_version return_*"),
        *names("padding* pad_to_* pad_token_type_id truncation truncation_strategy truncate stride"),
        *names("max_length max_seq_length model_max_len max_model_input_sizes"),
        *names("add_special_tokens is_split_into_words"),
        *names("chat_template target_lang src_lang tgt_lang"),
        # No tokenizer that padless opens reads these in transformers.
        *names("do_basic_tokenize never_split errors legacy add_bos_token add_eos_token keep_accents"),
        *names("remove_space lowercase do_lowercase do_lower clean_text handle_chinese_chars"),
        *names("wordpieces_prefix normalization num_labels problem_type ignore_mismatched_sizes"),
    ),
    only=dict.fromkeys(
        names("auto_map init_inputs separate_vocabs sp_model_kwargs fix_mistral_regex")
        + names("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output")
    ),
)


def read_tokenizer_config(files: Files) -> TokenizerConfig:
    theirs = files.json(FILE)
    if "added_tokens_decoder" not in theirs:  # which took the place of two files
        theirs |= files.json(SPECIAL_FILE) | _older_added_tokens(files)
    return KEYS.read(theirs, TokenizerConfig, f"{files.name}/{FILE}")


def _older_added_tokens(files: Files) -> Json:
    ids = files.parse(ADDED_FILE, dict[str, int]) if files.find(ADDED_FILE) else {}
    return {"added_tokens_decoder": {str(id): {"content": text} for text, id in ids.items()}}


def _special(token: str | Token) -> Token:
    if isinstance(token, str):
        return Token(content=token, special=True, normalized=False)
    return token if token.special else structs.replace(token, special=True, normalized=False)
