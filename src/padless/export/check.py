"""Holding an export to the task's own verb, from text to answer.

The exported files are run as a user would run them, so a fault that the graph shares with the network that it
was traced from shows here, and so does one in the tokenizer or the manifest.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import tokenizers
from onnxruntime import InferenceSession

from padless.checkpoint import TOKENIZER
from padless.data.tokens.tokenizer import Text
from padless.errors import PadlessError, PadlessWarning
from padless.export.folder import DECODER, ENCODER, MODEL
from padless.export.graph import difference, open_session
from padless.tasks.classify.model import Classifier
from padless.tasks.embed.model import Embedder
from padless.tasks.model import LONGEST_TEXT, TaskModel
from padless.tasks.tag.model import Tagger
from padless.tasks.translate.model import Translator
from padless.tasks.translate.sentences import join_sentences

TEXTS = ["Anna read a book about birds until the sea came into view.", " Zoe\u0308  waits\xa0here ", "a"]


class Search(msgspec.Struct):
    """What a translator's manifest says of greedy search."""

    special_tokens: dict[str, int]
    longest: int
    max_length: int | None
    source_marks: int
    output_ratio: float
    output_slack: int
    shortest_output: int
    first_id: int | None
    other_end_ids: list[int]
    banned: list[int]
    banned_first_ids: list[int]
    banned_phrases: list[list[int]]
    no_repeat_ngram: int
    repetition_penalty: float


def difference_from_verb(model: TaskModel, folder: Path, facts: dict[str, object]) -> float:
    """The largest, for a model that gives numbers. A translator must write the very same text."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.encode_special_tokens = True
    with warnings.catch_warnings(action="ignore", category=PadlessWarning):  # of texts that are cut
        if isinstance(model, Translator):
            _check_translator(model, folder, tokenizer, msgspec.convert(facts, Search))
            return 0.0
        session = open_session(folder / MODEL, model.machine.threads)
        if isinstance(model, Tagger):
            return _tagger_difference(model, session, tokenizer)
        assert isinstance(model, Classifier | Embedder)
        verb = model.logits if isinstance(model, Classifier) else model.embed
        return max(difference(_run(session, tokenizer, batch), verb(batch)) for batch in _batches(model))


def _batches(model: Classifier | Embedder) -> list[Sequence[Text]]:
    """Texts, pairs or both, with one that must be cut."""
    texts = [*TEXTS, " ".join(TEXTS * (min(model.longest, LONGEST_TEXT) // 10))]
    pairs = list(zip(texts, reversed(texts), strict=True))
    takes_pairs = model.task_settings.takes_pairs if isinstance(model, Classifier) else False
    if takes_pairs is None:
        return [texts, pairs]
    return [pairs] if takes_pairs else [texts]


def _run(session: InferenceSession, tokenizer: tokenizers.Tokenizer, texts: Sequence[Text]) -> np.ndarray:
    encoded = tokenizer.encode_batch(list(texts))
    known = {"ids": [one.ids for one in encoded], "types": [one.type_ids for one in encoded]}
    return session.run(None, {one.name: np.array(known[one.name]) for one in session.get_inputs()})[0]


def _tagger_difference(model: Tagger, session: InferenceSession, tokenizer: tokenizers.Tokenizer) -> float:
    texts, before = _fitting(tokenizer, model.longest), len(model.tokenizer.marks.before)
    found = _run(session, tokenizer, texts)
    return max(
        difference(logits[before:].take(reading.tokens, axis=0, mode="clip"), reading.logits)
        for logits, (reading,) in zip(found, model.read(texts), strict=True)
    )


def _fitting(tokenizer: tokenizers.Tokenizer, longest: int) -> list[str]:
    """The texts, shortened so that the verb takes each in one piece."""
    fitting = []
    for text in TEXTS:
        while len(text.strip()) > 1 and len(tokenizer.encode(text)) > longest:
            text = text[:-1]
        fitting.append(text)
    return fitting


def _check_translator(
    model: Translator, folder: Path, tokenizer: tokenizers.Tokenizer, search: Search
) -> None:
    texts = _fitting(tokenizer, search.longest)
    encoder, decoder = (open_session(folder / name, model.machine.threads) for name in (ENCODER, DECODER))
    memory, mask = encoder.run(None, {"source": np.array([one.ids for one in tokenizer.encode_batch(texts)])})
    for row, expected in enumerate(model.translate(texts, beam=1)):
        ids = _greedy(decoder, memory[row : row + 1], mask[row : row + 1], search)
        if (found := join_sentences([tokenizer.decode(ids)])) != expected:
            raise PadlessError(
                f"the exported model translates {texts[row]!r} as {found!r:.200}, and padless as "
                f"{expected!r:.200}, so nothing was written."
            )


def _greedy(decoder: InferenceSession, memory: np.ndarray, mask: np.ndarray, search: Search) -> list[int]:
    longest = int(search.output_ratio * (int(mask.sum()) - search.source_marks)) + search.output_slack
    if search.max_length:
        longest = min(longest, search.max_length - 1)
    ends = [search.special_tokens["end"], *search.other_end_ids]
    written, past = [search.special_tokens["start"]], memory[:, :, :, :0]
    while len(written) <= longest:
        inputs = {"newest": np.array(written[-1:]), "past": past, "memory": memory, "memory_mask": mask}
        (logits,), past = decoder.run(None, inputs)
        written.append(_choose(logits, written, ends, search))
        if written[-1] in ends:
            break
    return written[1:]


def _choose(logits: np.ndarray, written: list[int], ends: list[int], search: Search) -> int:
    """`written` begins with the start token."""
    if len(written) == 1 and search.first_id is not None:
        return search.first_id
    seen, penalty = logits[written], search.repetition_penalty
    logits[written] = np.where(seen < 0, seen * penalty, seen / penalty)
    phrases = list(search.banned_phrases)
    if size := search.no_repeat_ngram:
        phrases += [written[first : first + size] for first in range(len(written) - size + 1)]
    logits[
        [last for *opening, last in phrases if written[len(written) - len(opening) :] == opening]
    ] = -np.inf
    logits[search.banned] = -np.inf
    if len(written) == (1 if search.first_id is None else 2):
        logits[search.banned_first_ids] = -np.inf
    if len(written) <= search.shortest_output:
        logits[ends] = -np.inf
    return int(logits.argmax())
