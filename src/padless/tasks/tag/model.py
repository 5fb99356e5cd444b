"""The entities in a text, with where they stand."""

import json
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import IO, Any, NamedTuple, overload

import numpy as np

from padless.checkpoint import Checkpoint, Folder
from padless.data.files.arrival import in_lists
from padless.data.files.lines import File
from padless.data.tags.conll import name_of_tagged, read_tagged
from padless.data.tags.passages import Passage, passages_of
from padless.data.tags.splitting import Splitting, learned_by_characters
from padless.data.tags.tag_schemes import spans_of
from padless.data.tags.words import Words, windows
from padless.data.texts.columns import Columns
from padless.data.texts.inputs import Inputs, Source
from padless.model.packing import Packed
from padless.tasks.encoding.model import EncoderModel, EncoderTaskSettings
from padless.tasks.tag.scores import Entity, Scores, as_written, check_kinds, entity_scores

TEXTS_AT_ONCE = 2048


class TaggerSettings(EncoderTaskSettings, kw_only=True, frozen=True):
    outside_bias: float = 0.0  # added to the logit of "O", to balance precision and recall
    splitting: Splitting | None = None  # built into its tokenizer; None if that takes text as it is spaced


class Reading(NamedTuple):
    """What the model makes of a passage."""

    passage: Passage
    words: Words
    tokens: np.ndarray  # the first of each word
    logits: np.ndarray  # (words, labels)


class Tagger(EncoderModel):
    verb = "tag"
    task_settings_type = TaggerSettings

    def __init__(self, saved: Checkpoint, folder: Folder = "the model", **machine: Any) -> None:
        super().__init__(saved, folder, **machine)
        self.splitting: Splitting = self.task_settings.splitting or Splitting()
        # A model that records no splitting learned from words joined by spaces. Its vocabulary shows whether
        # those were single characters, which it cannot read without the spaces.
        is_from_scratch = "recipe" in self.card and not self.card.get("started_from")
        if self.task_settings.splitting is None and is_from_scratch and learned_by_characters(self.tokenizer):
            self.tokenizer = self.splitting.built_into(self.tokenizer)

    @overload
    def tag(self, texts: str) -> list[Entity]: ...  # type: ignore[overload-overlap]

    @overload
    def tag(self, texts: Source, *, text: Columns = None) -> list[list[Entity]]: ...

    def tag(self, texts: Source, *, text: Columns = None) -> list[Entity] | list[list[Entity]]:
        """The entities of one text, or a list of them for each of many. `text` names a table's column."""
        found = self._tag(Inputs.to_run(texts, text).strings(self.verb))
        return found[0] if isinstance(texts, str) else found

    def tag_file(
        self,
        file: File | None,
        out: IO[str] | None = None,
        *,
        text: Columns = None,
        encoding: str | None = None,
    ) -> None:
        """Write a line of JSON for each line, or for each row of a table."""
        inputs, out = Inputs(file, text, encoding).single(self.verb), out or sys.stdout
        for rows, texts in inputs.blocks():
            if table := inputs.table:
                records = [row.record or dict(zip(table.columns, row.cells, strict=True)) for row in rows]
            else:
                records = [{"text": one} for one in texts]
            for record, entities in zip(records, self._tag(map(str, texts)), strict=True):
                name = "entities"
                while name in record:
                    name = f"new_{name}"
                answered = record | {name: [entity._asdict() for entity in entities]}
                print(json.dumps(answered, ensure_ascii=False), file=out)
            out.flush()

    def evaluate(self, source: Source, *, encoding: str | None = None) -> Scores:
        """The precision, recall and F1 of `tag`, on tagged sentences in any form that `train` takes."""
        sentences = read_tagged(source, encoding)
        check_kinds(sentences, self.settings.labels, name_of_tagged(source))
        texts, truths = as_written(sentences)
        return entity_scores(truths, self._tag(texts))

    @classmethod
    def train(cls, source: Source, *, valid: Source = None, **options: Any) -> "Tagger":
        """From a CoNLL file, `(words, tags)` pairs, or a table with lists of both; and `valid` likewise."""
        from padless.tasks.tag.train import train_tagger  # running a model needs none of this
        from padless.training import session

        return session.train(cls, partial(train_tagger, source, valid), **options)

    def read(self, texts: Sequence[str]) -> list[list[Reading]]:
        """The passages of each text, with the logits of their words."""
        passages = [passages_of(text) for text in texts]
        words = Words.of([one.text for some in passages for one in some], self.tokenizer, self.splitting)
        done = zip(words, self.token_logits(words), strict=True)

        def reading(passage: Passage, words: Words, logits: np.ndarray) -> Reading:
            tokens = words.tokens_at(words.starts)
            return Reading(passage, words, tokens, logits[tokens])

        return [[reading(passage, *next(done)) for passage in some] for some in passages]

    def entities(self, texts: Iterable[list[Reading]], outside_bias: float) -> list[list[Entity]]:
        """Those of each text that was `read`."""
        labels = self.settings.labels
        bias = np.array([outside_bias if label == "O" else 0 for label in labels])
        return [[entity for one in text for entity in _entities(one, labels, bias)] for text in texts]

    def token_logits(self, texts: Sequence[Words]) -> list[np.ndarray]:
        """(tokens, labels) for each text. A token's come from the window that it is most central in."""
        marks = self.tokenizer.marks
        room, before = self.longest - marks.count, len(marks.before)
        pieces = [(words, *window) for words in texts for window in windows(len(words.ids), room)]

        def work(batch: list[tuple[Words, slice, slice]]) -> list[np.ndarray]:
            ids = Packed.of([[*marks.before, *words.ids[seen], *marks.after] for words, seen, _ in batch])
            logits = self.run(ids)
            return [logits[top + before :][kept] for top, (*_, kept) in zip(ids.offsets, batch, strict=False)]

        done = self.in_batches(work, pieces, [seen.stop - seen.start + marks.count for _, seen, _ in pieces])
        everything = np.concatenate(
            [np.zeros((0, len(self.settings.labels))), *(part for run in done for part in run)]
        )
        offsets = accumulate((len(words.ids) for words in texts), initial=0)
        return [everything[start:stop] for start, stop in pairwise(offsets)]

    def _tag(self, texts: Iterable[str]) -> list[list[Entity]]:
        found = []
        for block in in_lists(texts, TEXTS_AT_ONCE):
            found += self.entities(self.read(block), self.task_settings.outside_bias)
        return found


def _entities(reading: Reading, labels: Sequence[str], bias: np.ndarray) -> list[Entity]:
    passage, words, tokens, logits = reading
    tags = [labels[number] for number in (logits + bias).argmax(1).tolist()]
    after_breaks = np.searchsorted(words.starts, passage.breaks).tolist() if passage.breaks else []
    entities: list[Entity] = []
    last_before = -1
    for kind, first, last in spans_of(tags, set(after_breaks)):
        start, end = words.starts[first], words.ends[last]
        # Words in one token, as Chinese characters can be, share its tag, and so are one entity.
        if entities and tokens[first] == tokens[last_before] and start == words.ends[last_before]:
            start = entities.pop().start - passage.start
        entities.append(Entity(passage.text[start:end], kind, passage.start + start, passage.start + end))
        last_before = last
    return entities
