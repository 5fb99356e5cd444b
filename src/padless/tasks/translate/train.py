"""Training a translator, from the user's texts to a checked model."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, Protocol, TypeVar

import msgspec
import numpy as np

from padless.data.files.arrays import Arrays
from padless.data.files.spool import Spool
from padless.data.texts.inputs import Source
from padless.data.texts.pairs import GIVE_BOTH_SIDES, sides_of, stream_parallel
from padless.data.texts.text_columns import column_names
from padless.data.tokens.tokenizer import SMALLEST_VOCABULARY, Tokenizer
from padless.errors import PadlessError, collect_notices
from padless.runtime.machine import int8_is_right
from padless.runtime.runner import Runner
from padless.tasks.model import LONGEST_TEXT
from padless.tasks.translate import recipe as recipes
from padless.tasks.translate.corpus import pair_encoder, read_pairs, tell_of_skipped
from padless.tasks.translate.examples import Pairs, vocabulary_arrays
from padless.tasks.translate.scores import Scorer
from padless.tasks.translate.sentences import choose_sentence_rules
from padless.tasks.translate.settings import TranslatorSettings
from padless.torch.transformer import Transformer
from padless.training.data import MOST_VALIDATED, held_out, in_batches, sample_texts
from padless.training.session import Session
from padless.training.sizing import operations_per_second

MOST_SCORED = 1000  # validation pairs translated for the final BLEU and chrF
SOURCES_FOR_RULES = 2000
INT8_MAY_LOSE = 0.01  # nats a token of validation loss


class Translates(Protocol):
    """What training needs of the translator that it makes."""

    runner: Runner

    def translate(self, texts: Source) -> list[str]: ...


Model = TypeVar("Model", bound=Translates)


def train(
    kind: Callable[..., Model],
    sources: Source,
    targets: Source,
    valid: Source,
    columns: tuple[str | None, str | None],
    run: Session,
) -> Model:
    options, machine = run.options, run.machine
    run.check_memory(recipes.shapes(options, options.vocab_size or SMALLEST_VOCABULARY)[0])
    source, target = map(column_names, columns)
    if targets is not None and (source or target):
        raise PadlessError(GIVE_BOTH_SIDES)
    sides = _named([sources] if targets is None else [sources, targets], "training")
    parallel = stream_parallel(sides, source, target, encoding=run.encoding)
    corpus, skipped = read_pairs(parallel, "training", run)
    if valid is None:
        is_held = held_out(corpus, options.seed)
        corpus, held = corpus.take(~is_held), corpus.take(is_held)
    else:
        sides = _named(sides_of(valid), "validation")
        validation = stream_parallel(sides, usual=parallel.columns, encoding=run.encoding)
        held, _ = read_pairs(validation, "validation", run)
    held = held.sample(MOST_VALIDATED)

    start = run.open_start("Transformer")
    tokenizer = run.known_tokenizer(start) or _learn_vocabulary(corpus, options.vocab_size)
    earlier = msgspec.convert(start.config.task, TranslatorSettings) if start else TranslatorSettings()
    tokenizers = tokenizer, tokenizer
    if start and start.target_tokenizer:
        tokenizers = tokenizer, Tokenizer(start.target_tokenizer, tokenizer.special_tokens)
    least = start.settings if start else recipes.shapes(options, tokenizer.vocab_size)[0]
    longest = min(least.max_length or LONGEST_TEXT, LONGEST_TEXT)
    ids, held_ids = run.encode(corpus, held, pair_encoder(tokenizers, earlier, longest), tokenizer)
    reason, pair_count = f"a side of more than {longest:,} tokens", len(ids["source_lengths"])
    skipped |= tell_of_skipped(corpus.name, ids["too_long"], reason, pair_count, run.strict)
    tell_of_skipped(held.name, held_ids["too_long"], reason, len(held_ids["source_lengths"]), run.strict)
    held = held.take(~np.isin(held.lines, held_ids["too_long"]))
    run.say(f"{pair_count:,} training pairs, {len(held):,} for validation, {tokenizer.vocab_size:,} subwords")

    tokens = len(ids["source_ids"]), len(ids["target_ids"])
    shape, recipe = recipes.choose(
        options, machine, tokenizer.vocab_size, *tokens, start.settings if start else None
    )
    saved = start or run.new_checkpoint(Transformer, shape)
    tokenizer.attach(saved)
    saved.config.settings = asdict(shape)
    saved.config.task = msgspec.to_builtins(
        _settings(corpus, parallel.columns, ids, earlier if start else None)
    )
    vocabulary = vocabulary_arrays(tokenizer)
    arrays = ids | vocabulary, held_ids | vocabulary

    def assess(valid_loss: float | None) -> tuple[Model, dict[str, Any]]:
        """Note whether int8 keeps the validation loss, then translate and score."""
        facts: dict[str, Any] = {"pairs": pair_count, "valid_pairs": len(held), "skipped": skipped}
        if int8_is_right():
            runner, pairs = kind(saved, precision="int8").runner, Pairs(arrays[1], recipe)
            batches = in_batches(np.arange(1 if valid_loss is None else len(held)), pairs.sizes, 2048)
            losses, counts = zip(*(pairs.loss(runner, batch, None) for batch in batches), strict=True)
            loss, terms = sum(map(float, losses)), sum(counts)
            facts["valid_loss_int8"] = round(loss / terms, 4)
            saved.config.task["int8_keeps_score"] = loss / terms <= (valid_loss or np.inf) + INT8_MAY_LOSE
        translator = kind(saved, device=machine.device, threads=machine.threads)
        texts, expected = zip(*held.sample(1 if valid_loss is None else MOST_SCORED), strict=True)
        with collect_notices():  # the user did not ask for these translations
            scores = Scorer().score(translator.translate(texts), [list(expected)])
        return translator, facts | {"valid_bleu": scores["bleu"], "valid_chrf": scores["chrf"]}

    # Two validations, the int8 check, a beam search, the scores and the save.
    checked = len(held_ids["target_ids"])
    searched = checked * min(1, MOST_SCORED / len(held))
    operations = 2 * shape.matrix_weights() * (4 * checked + 5 * searched)
    seconds = (
        1 + 8e-5 * searched + 6e-8 * shape.matrix_weights() + operations / operations_per_second(machine)
    )
    return run.fit(Pairs, saved, recipe, arrays, assess, seconds)


def _named(sides: Sequence[Source], role: str) -> dict[str, Source]:
    nouns = ["sources", "targets"] if len(sides) == 2 else ["pairs"]
    return {f"the {role} {noun}": side for noun, side in zip(nouns, sides, strict=True)}


def _learn_vocabulary(corpus: Spool, size: int | None) -> Tokenizer:
    texts, characters = sample_texts(corpus, iter)
    return Tokenizer.train(texts, size or recipes.choose_vocab_size(characters))


def _settings(
    corpus: Spool, columns: list[str], ids: Arrays, earlier: TranslatorSettings | None
) -> TranslatorSettings:
    sources, targets = ids["source_lengths"], ids["target_lengths"]
    ratio = 1.5 * len(ids["target_ids"]) / len(ids["source_ids"])
    longest = max(round(1.25 * sources.max()), 32, earlier.longest_source if earlier else 0)
    return msgspec.structs.replace(
        earlier or TranslatorSettings(),
        columns=tuple(columns),
        sentence_rules=choose_sentence_rules([source for source, _ in corpus.sample(SOURCES_FOR_RULES)]),
        longest_source=min(longest, LONGEST_TEXT),
        output_ratio=round(ratio, 2),
        output_slack=10 + max(0, round((targets - ratio * (sources - 1)).max())),
        shortest_output=1,
        int8_keeps_score=False,  # until these weights are checked
    )
