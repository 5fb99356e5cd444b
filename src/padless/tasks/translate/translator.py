"""The translator that users hold."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, overload

from padless.core.errors import PadlessError
from padless.core.settings import check_positive
from padless.data.pairs import Texts, check_texts, read_aligned, tidy
from padless.tasks.attention import Attention
from padless.tasks.model import TaskModel, Troubles
from padless.tasks.translate.attention import watch_translation
from padless.tasks.translate.search import Search
from padless.tasks.translate.sentences import join_sentences, split_sentences
from padless.tasks.translate.streams import Habits, Streams

LINES_AT_ONCE = 4096
WIDEST_BEAM = 256
ROWS_ON_A_GPU = 2048
TROUBLES = {
    "was_split": "longer than any sentence the model was trained on, and translated in parts",
    "was_cut": "cut off at the length limit, because the model did not end its output",
}


class Translator(TaskModel):
    """Any text to any other."""

    verb, habits_kind = "translate", Habits

    @cached_property
    def streams(self) -> Streams:
        return Streams(self.runner, self.tokenizer, self.habits, self.threads)

    @property
    def forced_ids(self) -> list[int]:
        """That every output starts with."""
        return [] if self.habits.first_id is None else [self.habits.first_id]

    @classmethod
    def train(
        cls,
        sources: Any,
        targets: Texts | None = None,
        *,
        valid: tuple[Texts, Texts] | None = None,
        source: str | None = None,
        target: str | None = None,
        **options: Any,
    ) -> "Translator":
        """From two line-aligned files or lists of strings, or from a table's `source` and `target` columns.

        `training.session.train` lists the options.
        """
        from padless.tasks.translate.train import train  # running a model needs none of it
        from padless.training import session

        return session.train(cls, partial(train, sources, targets, valid, [source, target]), **options)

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
        self,
        blocks: Iterable[list[str]],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        strict: bool = False,
    ) -> Iterator[list[str]]:
        """Answer each list of lines before asking for the next.

        A beam of 1 is greedy search, and a higher `length_penalty` favours longer output. Lines that had to
        be split or cut give a warning at the end, or with `strict` an error.
        """
        search, number = self.search(beam, length_penalty), 0
        troubles = Troubles("line", strict)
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
                        troubles.note(number, meaning)
            yield answers
        troubles.warn()

    def alternatives(self, sentence: str, count: int = 4, *, beam: int | None = None) -> list[str]:
        """What `translate` gives for one sentence, then up to `count - 1` runners-up."""
        check_positive(count=count)
        best = self.translate(sentence, beam=beam)
        wide = replace(
            self.search(min(max(beam or 1, 2 * count), WIDEST_BEAM)), margin=math.inf, lookahead=math.inf
        )
        others = self.streams.translate([tidy(sentence)], wide, 8 * wide.beam)[0].choices if best else []
        return list(dict.fromkeys([best, *others]))[:count]

    def attention(self, text: str, target: str | None = None) -> Attention:
        """What each layer and head attends to while writing `target`, or else the model's own translation."""
        return watch_translation(self, text, target)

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
        found = self.translate(source, **options)
        return scorer.score(found, expected) | {"precision": self.machine.precision}

    def search(self, beam: int | None = None, length_penalty: float | None = None) -> Search:
        habits = self.habits
        beam = habits.beam if beam is None else beam
        length_penalty = habits.length_penalty if length_penalty is None else length_penalty
        check_positive(beam=beam)
        if beam > WIDEST_BEAM:
            raise PadlessError(f"beam must be at most {WIDEST_BEAM}, not {beam}")
        if not 0 <= length_penalty <= 5:
            raise PadlessError(f"length_penalty must be from 0 to 5, not {length_penalty}")
        start, end, padding = self.tokenizer.start_id, self.tokenizer.end_id, self.tokenizer.padding_id
        banned = (padding,) if start == end else (padding, start)  # BART starts with its end token
        rules = habits.shortest_output, habits.no_repeat_ngram, habits.first_id
        search = Search(start, end, banned, beam, length_penalty, *rules)
        return search if self.machine.device == "cpu" else replace(search, rows=ROWS_ON_A_GPU)
