"""The translator that users hold."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, overload

import msgspec

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint, Folder
from padless.core.errors import PadlessError, PadlessWarning
from padless.core.settings import check_positive
from padless.data.pairs import Texts, check_texts, read_aligned, tidy
from padless.data.tokenizer import Tokenizer
from padless.tasks.translate.search import Search
from padless.tasks.translate.sentences import join_sentences, split_sentences
from padless.tasks.translate.streams import Habits, Streams
from padless.torch.machine import Machine
from padless.torch.running import Runner
from padless.torch.saving import from_checkpoint

LINES_AT_ONCE = 4096
WIDEST_BEAM = 256
TROUBLES = {
    "was_split": "longer than any sentence the model was trained on, and translated in parts",
    "was_cut": "cut off at the length limit, because the model did not end its output",
}


class Translator:
    """Any text to any other. Make one with `Translator.train` or `padless.load`; threads may share it."""

    def __init__(
        self,
        saved: Checkpoint,
        folder: Folder = "the model",
        *,
        precision: str = "auto",
        device: str | None = None,
        threads: int | None = None,
    ) -> None:
        self.saved, self.tokenizer = saved, Tokenizer.of(saved, folder)
        try:
            self.habits = msgspec.convert(saved.config.task, Habits)
        except msgspec.ValidationError as error:
            raise checkpoint.damaged(f"{folder}/{checkpoint.CONFIG}", error) from None
        self.machine = Machine.choose(
            device, precision, threads, int8_keeps_score=self.habits.int8_keeps_score
        )
        self.runner = Runner.of(from_checkpoint(saved, folder), self.machine)
        streams = self.machine.threads if self.machine.device == "cpu" else 1
        self.streams = Streams(self.runner, self.tokenizer, self.habits, streams)

    @classmethod
    def train(cls, sources: Texts, targets: Texts, **options: Any) -> "Translator":
        """Learn from line-aligned files, or from lists of strings. `train.train` lists the options."""
        from padless.tasks.translate.train import train  # running a model needs none of it

        return train(sources, targets, **options)

    @property
    def card(self) -> dict[str, Any]:
        """How the model was trained, and its validation scores."""
        return self.saved.config.training

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        checkpoint.write(self.saved, folder, overwrite)

    @overload
    def translate(self, texts: str, **options: Any) -> str: ...
    @overload
    def translate(self, texts: Iterable[str], **options: Any) -> list[str]: ...
    def translate(self, texts: str | Iterable[str], **options: Any) -> str | list[str]:
        """One translation for each text. The options are those of `translate_blocks`."""
        if isinstance(texts, str):
            return self.translate([texts], **options)[0]
        return list(self.stream(check_texts(texts, "texts"), **options))

    def stream(self, texts: Iterable[str], **options: Any) -> Iterator[str]:
        """Like `translate`, but holding only a few thousand texts at a time."""
        remaining = iter(texts)
        blocks = iter(lambda: check_texts(islice(remaining, LINES_AT_ONCE), "texts"), [])
        return chain.from_iterable(self.translate_blocks(blocks, **options))

    def translate_blocks(
        self, blocks: Iterable[list[str]], *, beam: int = 5, length_penalty: float = 1.0, strict: bool = False
    ) -> Iterator[list[str]]:
        """Answer each list of lines before asking for the next.

        A beam of 1 is greedy search, and a higher `length_penalty` favours longer output. Lines that had to
        be split or cut give a warning at the end, or with `strict` an error.
        """
        search, number = self.search(beam, length_penalty), 0
        troubled: dict[str, list[int]] = {}  # the first line with each trouble, and how many had it
        for block in blocks:
            lines = [split_sentences(tidy(line), self.habits.sentence_rules) for line in block]
            found = iter(self.streams.translate(list(chain.from_iterable(lines)), search))
            answers = []
            for sentences in lines:
                number += 1
                parts = list(islice(found, len(sentences)))
                answers.append(join_sentences([part.choices[0] for part in parts]))
                for trouble, meaning in TROUBLES.items():
                    if any(getattr(part, trouble) for part in parts):
                        if strict:
                            raise PadlessError(f"line {number} would be {meaning}")
                        troubled.setdefault(meaning, [number, 0])[1] += 1
            yield answers
        for meaning, (first, count) in troubled.items():
            which = f"line {first} was" if count == 1 else f"{count:,} lines, from line {first} on, were"
            warnings.warn(f"{which} {meaning}", PadlessWarning, stacklevel=3)

    def alternatives(self, sentence: str, count: int = 4, *, beam: int = 5) -> list[str]:
        """What `translate` gives for one sentence, then up to `count - 1` runners-up."""
        check_positive(count=count)
        best = self.translate(sentence, beam=beam)
        wide = replace(self.search(max(beam, 2 * count)), margin=math.inf, lookahead=math.inf)
        others = self.streams.translate([tidy(sentence)], wide, wide.beam)[0].choices if best else []
        return list(dict.fromkeys([best, *others]))[:count]

    def evaluate(
        self,
        sources: Texts,
        *references: Texts,
        tokenize: str = "13a",
        encoding: str | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """sacreBLEU's BLEU and chrF. For text that is already tokenised, pass `tokenize="none"`."""
        from padless.tasks.translate.scores import Scorer  # sacreBLEU is slow to import

        scorer = Scorer(tokenize)
        if not references:
            raise PadlessError("a translator is scored on a source and at least one reference translation")
        named = {f"references {number}": texts for number, texts in enumerate(references, 1)}
        source, *expected = read_aligned({"sources": sources} | named, encoding)
        found = self.translate(source.texts, **options)
        return scorer.score(found, [column.texts for column in expected]) | {
            "precision": self.machine.precision
        }

    def search(self, beam: int, length_penalty: float = 1.0) -> Search:
        check_positive(beam=beam)
        if beam > WIDEST_BEAM:
            raise PadlessError(f"beam must be at most {WIDEST_BEAM}, not {beam}")
        if not 0 <= length_penalty <= 5:
            raise PadlessError(f"length_penalty must be from 0 to 5, not {length_penalty}")
        start, end, padding = self.tokenizer.start_id, self.tokenizer.end_id, self.tokenizer.padding_id
        return Search(start, end, (padding, start), beam, length_penalty)
