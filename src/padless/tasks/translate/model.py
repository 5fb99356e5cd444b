"""The translator that users hold."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice, tee
from typing import IO, Any, overload

from padless.data.files.arrival import in_lists
from padless.data.texts.columns import Columns
from padless.data.texts.inputs import TEXTS_AT_ONCE, Answers, Inputs, Source
from padless.data.texts.pairs import stream_parallel, tidy
from padless.data.texts.text_columns import column_names
from padless.errors import PadlessError
from padless.model.settings import check_positive
from padless.runtime.beam_search import Search
from padless.tasks.attention import Attention
from padless.tasks.model import TaskModel, Troubles
from padless.tasks.translate.attention import watch_translation
from padless.tasks.translate.sentences import join_sentences, split_sentences
from padless.tasks.translate.settings import TranslatorSettings
from padless.tasks.translate.streams import Streams

WIDEST_BEAM = 256
ROWS_ON_A_GPU = 2048
TROUBLES = {
    "was_split": "longer than any sentence the model was trained on, and translated in parts",
    "was_cut": "cut off at the length limit, because the model did not end its output",
}


class Translator(TaskModel):
    """Any text to any other. Its verbs take texts in any form that `Inputs` does; `text` names a column."""

    verb, task_settings_type = "translate", TranslatorSettings
    task_settings: TranslatorSettings

    @cached_property
    def streams(self) -> Streams:
        self.task_settings.check_fits(self.settings.vocab_size, "the model")
        return Streams(self.runner, self.tokenizer, self.task_settings, self.machine)

    @property
    def forced_ids(self) -> list[int]:
        """That every output starts with."""
        return self.task_settings.forced_ids

    @classmethod
    def train(
        cls,
        sources: Source,
        targets: Source = None,
        *,
        valid: Source = None,
        source: str | None = None,
        target: str | None = None,
        **options: Any,
    ) -> "Translator":
        """From two line-aligned files or lists of strings, or from a table's `source` and `target` columns.

        `valid` is `(sources, targets)` or a table. `training.session.train` lists the options.
        """
        from padless.tasks.translate.train import train  # running a model needs none of it
        from padless.training import session

        return session.train(cls, partial(train, cls, sources, targets, valid, (source, target)), **options)

    @overload
    def translate(self, texts: str, **options: Any) -> str: ...
    @overload
    def translate(self, texts: object, **options: Any) -> list[str]: ...
    def translate(
        self, texts: Source, *, text: Columns = None, encoding: str | None = None, **options: Any
    ) -> str | list[str]:
        """One translation for each text. The other options are those of `translate_blocks`."""
        listed = list(self._to_run(texts, text, encoding).strings(self.verb))
        found = list(chain.from_iterable(self.translate_blocks(in_lists(listed, TEXTS_AT_ONCE), **options)))
        return found[0] if isinstance(texts, str) else found

    def stream(
        self, texts: Source, *, text: Columns = None, encoding: str | None = None, **options: Any
    ) -> Iterator[str]:
        """Like `translate`, but answering as the texts arrive, and holding only a few thousand at a time."""
        blocks = self._to_run(texts, text, encoding).string_blocks(self.verb)
        return chain.from_iterable(self.translate_blocks((lines for _, lines in blocks), **options))

    def translate_file(
        self,
        file: Source,
        out: IO[str] | None = None,
        *,
        text: Columns = None,
        encoding: str | None = None,
        **options: Any,
    ) -> None:
        """Write a line for each line, or a table with its text column translated."""
        inputs = Inputs(file, text, encoding, usual=self.task_settings.columns[:1])
        blocks, again = tee(inputs.string_blocks(self.verb))
        answers = Answers(inputs, [], out or sys.stdout)
        for translations in self.translate_blocks((lines for _, lines in blocks), **options):
            rows, _ = next(again)
            answers.write_in_place(rows, translations)

    def translate_blocks(
        self,
        blocks: Iterable[Sequence[str]],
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
            lines = [split_sentences(tidy(line), self.task_settings.sentence_rules) for line in block]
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

    @overload
    def alternatives(self, sentence: str, count: int = 4, *, beam: int | None = None) -> list[str]: ...  # type: ignore[overload-overlap]
    @overload
    def alternatives(
        self,
        sentence: object,
        count: int = 4,
        *,
        beam: int | None = None,
        text: Columns = None,
        encoding: str | None = None,
    ) -> list[list[str]]: ...
    def alternatives(
        self,
        sentence: Source,
        count: int = 4,
        *,
        beam: int | None = None,
        text: Columns = None,
        encoding: str | None = None,
    ) -> list[str] | list[list[str]]:
        """What `translate` gives, then up to `count - 1` runners-up. For several texts, a list for each."""
        check_positive(count=count)
        found = [
            self._alternatives(line, count, beam)
            for line in self._to_run(sentence, text, encoding).strings(self.verb)
        ]
        return found[0] if isinstance(sentence, str) else found

    def attention(self, text: Source, target: Source = None) -> Attention:
        """What each layer and head attends to while writing `target`, or else the model's own translation."""
        return watch_translation(self, self.translate, text, target)

    def evaluate(
        self,
        sources: Source,
        *references: Source,
        text: Columns = None,
        source: str | None = None,
        target: Columns = None,
        tokenize: str | None = None,
        encoding: str | None = None,
        beam: int | None = None,
        length_penalty: float | None = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """sacreBLEU's BLEU and chrF, on sources and their references, or on one table that has both.

        `source` (or `text`) and `target` name columns. BLEU's tokenizer follows the references' script; for
        text that is already tokenised, pass `tokenize="none"`.
        """
        from padless.tasks.translate.scores import Scorer  # sacreBLEU is slow to import

        scorer = Scorer(tokenize)
        sides = {"sources": sources} | {f"references {n}": texts for n, texts in enumerate(references, 1)}
        named = [*column_names(source), *column_names(text)], column_names(target)
        name, _, rows = stream_parallel(sides, *named, usual=self.task_settings.columns, encoding=encoding)
        if not (lines := [line for _, line in rows]):
            raise PadlessError(f"{name} is empty")
        texts, *expected = map(list, zip(*lines, strict=True))
        found = self.translate(texts, beam=beam, length_penalty=length_penalty, strict=strict)
        return {**scorer.score(found, expected), "precision": self.machine.precision}

    def search(self, beam: int | None = None, length_penalty: float | None = None) -> Search:
        task_settings = self.task_settings
        beam = task_settings.beam if beam is None else beam
        length_penalty = task_settings.length_penalty if length_penalty is None else length_penalty
        check_positive(beam=beam)
        if beam > WIDEST_BEAM:
            raise PadlessError(f"beam must be at most {WIDEST_BEAM}, not {beam}")
        if not 0 <= length_penalty <= 5:
            raise PadlessError(f"length_penalty must be from 0 to 5, not {length_penalty}")
        start, end, padding = self.tokenizer.start_id, self.tokenizer.end_id, self.tokenizer.padding_id
        banned = (padding,) if start == end else (padding, start)  # BART starts with its end token
        rules = task_settings.shortest_output, task_settings.no_repeat_ngram, task_settings.first_id
        search = task_settings.added_to(Search(start, end, banned, beam, length_penalty, *rules))
        return search if self.machine.device == "cpu" else replace(search, rows=ROWS_ON_A_GPU)

    def _to_run(self, texts: Source, text: Columns, encoding: str | None) -> Inputs:
        return Inputs.to_run(texts, text, encoding, usual=self.task_settings.columns[:1])

    def _alternatives(self, line: str, count: int, beam: int | None) -> list[str]:
        """Each runner-up differs from the best in one sentence, and the sentences take turns."""
        sentences = split_sentences(tidy(line), self.task_settings.sentence_rules)
        best = [part.choices[0] for part in self.streams.translate(sentences, self.search(beam))]
        wide = self.search(min(max(beam or 1, 2 * count), WIDEST_BEAM))
        wide = replace(wide, margin=math.inf, lookahead=math.inf)
        runners_up = [
            (rank, place, choice)
            for place, part in enumerate(self.streams.translate(sentences, wide, 8 * wide.beam))
            for rank, choice in enumerate(
                one for one in dict.fromkeys(part.choices) if one and one != best[place]
            )
        ]
        found = dict.fromkeys([self.translate(line, beam=beam)])
        for _, place, choice in sorted(runners_up):
            if len(found) == count:
                break
            found[join_sentences([*best[:place], choice, *best[place + 1 :]])] = None
        return list(found)
