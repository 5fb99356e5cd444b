"""Text to subword ids and back, for both frameworks."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

from padless import checkpoint
from padless.checkpoint import Checkpoint, Folder
from padless.data.texts.inputs import Inputs
from padless.data.tokens.marks import Marks
from padless.data.tokens.word_cache import WordCache, words_stand_alone
from padless.errors import PadlessError
from padless.model.packing import Packed
from padless.pretrained import open_model

Text = str | Sequence[str]  # one text, or a pair

SPECIAL_TOKENS = {"padding": "<pad>", "start": "<s>", "end": "</s>"}
SMALLEST_VOCABULARY = 256 + len(SPECIAL_TOKENS)
TEXTS_FOR_A_POOL = 512  # for fewer, the library's threads only get in the way of ours
FEW_FILES, FILE_NAME = 8, re.compile(r"[\w~./\\:-]+\.[a-z]{2,7}")

# Merges stay inside a word or a run of punctuation. Digits stand alone, so any number can be copied.
WORD = r" ?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+|\s+(?!\S)|\s+"


class Tokenizer:
    """One that `train` makes is byte-level: every text has ids, and the ids give that very text back."""

    def __init__(self, text: str, special_tokens: dict[str, int]) -> None:
        """From the text of a `tokenizer.json`. Most callers want `train` or `load`."""
        self.text, self.special_tokens = text, special_tokens
        self.padding_id, self.start_id, self.end_id = (special_tokens[role] for role in SPECIAL_TOKENS)
        self._backend = tokenizers.Tokenizer.from_str(text)
        self._backend.encode_special_tokens = True  # "</s>" in a user's text is text
        self._backend.no_padding()
        self.marks = Marks.of(self._backend)
        self.vocab_size: int = self._backend.get_vocab_size()
        is_by_words = words_stand_alone(self._backend, map(_untrained, (False, True)))
        self._words = WordCache(self._encode) if is_by_words else None

    def __reduce__(self) -> tuple[type["Tokenizer"], tuple[str, dict[str, int]]]:
        """The library's own pickle forgets that special tokens in a text are text."""
        return type(self), (self.text, self.special_tokens)

    @classmethod
    def train(
        cls,
        texts: Folder | Iterable[Folder],
        vocab_size: int = 8000,
        *,
        lowercase: bool = False,
        text: str | None = None,
        encoding: str | None = None,
    ) -> "Tokenizer":
        """Learn up to `vocab_size` subwords; little text gives fewer. With `lowercase`, case is lost.

        `texts` are strings, a file, a list of files, or a table whose column `text` names.
        """
        if vocab_size < SMALLEST_VOCABULARY:
            raise PadlessError(
                f"vocab_size must be at least {SMALLEST_VOCABULARY}, a token for each byte and "
                f"{len(SPECIAL_TOKENS)} special ones, not {vocab_size}"
            )
        backend = _untrained(lowercase)
        trainer = trainers.BpeTrainer(
            vocab_size=vocab_size,
            min_frequency=2,
            special_tokens=list(SPECIAL_TOKENS.values()),
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        backend.train_from_iterator(_each_text(texts, text, encoding), trainer)
        return cls(backend.to_str(), {role: number for number, role in enumerate(SPECIAL_TOKENS)})

    @classmethod
    def load(cls, folder: Folder) -> "Tokenizer":
        """The tokenizer of a saved model, or of a Hugging Face one."""
        return cls.of(open_model(folder), folder)

    @classmethod
    def of(cls, saved: Checkpoint, folder: Folder) -> "Tokenizer":
        if saved.tokenizer is None:
            raise PadlessError(f"{folder} has no tokenizer. Save it with save(model, folder, tokenizer).")
        try:
            tokenizer = cls(saved.tokenizer, saved.config.special_tokens)
            tokenizer._check_fits(saved.config.settings)
            if checkpoint.TOKENIZER not in saved.config.checksums:
                tokenizer._check_belongs(saved.config)
        except Exception as error:  # the library raises nothing narrower
            raise checkpoint.damaged(Path(folder) / checkpoint.TOKENIZER, error) from None
        return tokenizer

    def attach(self, saved: Checkpoint) -> None:
        """Make this tokenizer part of a checkpoint that is about to be written."""
        self._check_fits(saved.config.settings)
        saved.tokenizer, saved.config.special_tokens = self.text, self.special_tokens

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text, with no special tokens."""
        if not isinstance(texts, list | tuple):
            texts = list(_inputs(texts, "encode").strings("encode"))
        if self._words and len(texts) < TEXTS_FOR_A_POOL:  # more are better spread over every core
            return self._words.encode(texts)
        return self._encode(texts)

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        if not 1 < len(texts) < TEXTS_FOR_A_POOL:
            return [one.ids for one in self._backend.encode_batch_fast(list(texts), add_special_tokens=False)]
        # As the "words" of one input, they are encoded apart, on this thread, with Python's lock released.
        (found,) = self._backend.encode_batch([list(texts)], is_pretokenized=True, add_special_tokens=False)
        sequences: list[list[int]] = [[] for _ in texts]
        for number, token in zip(found.word_ids, found.ids, strict=True):
            sequences[number or 0].append(token)
        return sequences

    def decode(self, sequences: Iterable[Iterable[int]]) -> list[str]:
        """The text of each sequence of ids, less special tokens."""
        return [self._backend.decode([int(token) for token in ids]) for ids in sequences]

    def batch(self, texts: Sequence[str], *, start: bool = False, end: bool = True) -> np.ndarray:
        """Ids as one padded array (texts, longest), ready for a `TokenEmbedding`."""
        before, after = [self.start_id] if start else [], [self.end_id] if end else []
        rows = [
            [*before, *ids, *after] for ids in self.encode(list(_inputs(texts, "batch").strings("batch")))
        ]
        return Packed.of(rows).padded(self.padding_id)

    def pairs(
        self, sources: Sequence[str], targets: Sequence[str]
    ) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """`(source, target), labels` for training a `Transformer` that `padless translate` can run."""
        targets = list(_inputs(targets, "pairs").strings("pairs"))
        source, labels = self.batch(sources), self.batch(targets)
        if len(source) != len(labels):
            raise PadlessError(f"there are {len(source):,} sources, but {len(labels):,} targets")
        return (source, self.batch(targets, start=True, end=False)), labels

    def encode_with_ends(self, texts: Sequence[str]) -> list[tuple[list[int], np.ndarray]]:
        """Each text's ids, and where in it each token ends."""
        found = self._backend.encode_batch(list(texts), add_special_tokens=False)
        return [(one.ids, np.array([end for _, end in one.offsets], np.int64)) for one in found]

    def marked(self, texts: Sequence[Text], longest: int) -> tuple[Packed, np.ndarray, list[bool]]:
        """Texts or pairs as a `TextEncoder` takes them: ids, token types, and which were cut to `longest`."""
        ids = iter(
            self.encode([part for text in texts for part in ([text] if isinstance(text, str) else text)])
        )
        rows = [
            self.marks.around(next(ids), None if isinstance(t, str) else next(ids), longest) for t in texts
        ]
        packed = Packed.of([row.ids for row in rows])
        is_second = packed.positions >= np.repeat([row.second_starts for row in rows], packed.lengths)
        types = np.where(is_second, self.marks.second_type, 0).astype(np.int32)
        return packed, types, [row.was_cut for row in rows]

    def encoder_inputs(self, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
        """`(ids, types)` of texts or pairs, each padded to (texts, longest), for a `TextEncoder`."""
        packed, types, _ = self.marked(list(_inputs(texts, "encoder_inputs")), sys.maxsize)
        return packed.padded(self.padding_id), Packed(types, packed.offsets).padded(0)

    def halves(self) -> np.ndarray:
        """(vocab_size, 2): the two tokens that were merged into each token, or -1 for none."""
        model = json.loads(self.text)["model"]
        ids, halves = model["vocab"], np.full((self.vocab_size, 2), -1, np.int32)
        for left, right in reversed(model.get("merges", [])):
            halves[ids[left + right]] = ids[left], ids[right]
        return halves

    def _check_fits(self, settings: dict[str, Any]) -> None:
        rows, padding_id = settings.get("vocab_size", self.vocab_size), settings.get("padding_id", 0)
        # Special tokens never come from text, so a model may lack the last ones, as some BARTs lack <mask>.
        special = {n for n, token in self._backend.get_added_tokens_decoder().items() if token.special}
        if not special.issuperset(range(rows, self.vocab_size)):
            raise PadlessError(f"the tokenizer has {self.vocab_size} tokens, but the model only {rows}")
        if self.padding_id != padding_id:
            raise PadlessError(f"the tokenizer pads with {self.padding_id}, but the model with {padding_id}")
        if not all(0 <= token < min(rows, self.vocab_size) for token in self.special_tokens.values()):
            raise PadlessError(f"the special tokens {self.special_tokens} are not all in the vocabulary")

    def _check_belongs(self, config: checkpoint.Config) -> None:
        """What shows another model's tokenizer where there is no checksum.

        Only a model that a task trained from scratch is sure to have exactly a row for each token.
        """
        rows = config.settings.get("vocab_size")
        if config.training.get("started_from", "") is None and self.vocab_size != rows:
            raise PadlessError(f"it has {self.vocab_size} tokens, but the model was trained with {rows}")
        if config.kind == "TextEncoder" and self.marks.after and self.end_id not in self.marks.after:
            raise PadlessError(
                f"it ends a text with {self.marks.after[-1]}, but the model with {self.end_id}"
            )


def _inputs(texts: object, method: str) -> Inputs:
    if isinstance(texts, str):
        raise PadlessError(f"{method} takes a list of texts; for one text, pass [text]")
    return Inputs.to_run(texts)


def _each_text(source: Folder | Iterable[Folder], column: str | None, encoding: str | None) -> Iterator[str]:
    sources: Sequence[object] = [source]
    if isinstance(source, list | tuple) and _are_files(source):
        sources = source
    for one in sources:
        yield from Inputs(one, column, encoding).strings("Tokenizer.train")


def _are_files(items: Sequence[object]) -> bool:
    """A few names count even if they are mistyped, so that no vocabulary is learned from their letters."""
    if len(items) <= FEW_FILES:
        return all(
            _names_a_file(item) or (isinstance(item, str) and FILE_NAME.fullmatch(item)) for item in items
        )
    return all(map(_names_a_file, items))


def _names_a_file(source: object) -> bool:
    # Path.is_file would raise on a text that is too long to be a name.
    return isinstance(source, os.PathLike) or (isinstance(source, str) and os.path.isfile(source))  # noqa: PTH113


def _untrained(lowercase: bool) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer(models.BPE())
    backend.normalizer = normalizers.Prepend(" ")  # a word is the same token at the start of a line
    if lowercase:
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), backend.normalizer])
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(tokenizers.Regex(WORD), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", 1, 0)])
    backend.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 1), ("</s>", 2)]
    )
    return backend
