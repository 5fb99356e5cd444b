"""Training a translator, from the user's texts to a checked model."""

import warnings
from dataclasses import asdict
from typing import Any

import msgspec
import numpy as np

from padless.data.arrays import Arrays
from padless.data.pairs import Texts
from padless.data.spool import Spool
from padless.data.tokenizer import SMALLEST_VOCABULARY, Tokenizer
from padless.tasks.model import LONGEST_TEXT
from padless.tasks.translate import recipe as recipes
from padless.tasks.translate.corpus import pair_encoder, read_pairs, tell_of_skipped
from padless.tasks.translate.examples import Pairs, vocabulary_arrays
from padless.tasks.translate.scores import Scorer
from padless.tasks.translate.sentences import choose_sentence_rules
from padless.tasks.translate.streams import Habits
from padless.tasks.translate.translator import Translator
from padless.torch.machine import int8_is_right
from padless.torch.transformer import Transformer
from padless.training.data import MOST_VALIDATED, held_out, in_batches, sample_texts
from padless.training.session import Session
from padless.training.sizing import operations_per_second

MOST_SCORED = 1000  # validation pairs translated for the final BLEU and chrF
SOURCES_FOR_RULES = 2000
INT8_MAY_LOSE = 0.01  # nats a token of validation loss


def train(
    sources: Any,
    targets: Texts | None,
    valid: tuple[Texts, Texts] | None,
    columns: list[str | None],
    run: Session,
) -> Translator:
    options, machine = run.options, run.machine
    run.check_memory(recipes.shapes(options, options.vocab_size or SMALLEST_VOCABULARY)[0])
    corpus, skipped = read_pairs(sources, targets, columns, "training", run)
    if valid is None:
        is_held = held_out(corpus, options.seed)
        corpus, held = corpus.take(~is_held), corpus.take(is_held)
    else:
        held, _ = read_pairs(*valid, [], "validation", run)
    held = held.sample(MOST_VALIDATED)

    start = run.open_start("Transformer")
    tokenizer = run.known_tokenizer(start) or _learn_vocabulary(corpus, options.vocab_size)
    earlier = msgspec.convert(start.config.task, Habits) if start else Habits()
    tokenizers = tokenizer, tokenizer
    if start and start.target_tokenizer:
        tokenizers = tokenizer, Tokenizer(start.target_tokenizer, tokenizer.special_tokens)
    least = start.settings if start else recipes.shapes(options, tokenizer.vocab_size)[0]
    longest = min(least.max_length or LONGEST_TEXT, LONGEST_TEXT)
    ids, held_ids = run.encode(corpus, held, pair_encoder(tokenizers, earlier, longest), tokenizer)
    reason, counts = (
        f"a side of more than {longest:,} tokens",
        [len(x["source_lengths"]) for x in (ids, held_ids)],
    )
    skipped |= tell_of_skipped(corpus.name, ids["too_long"], reason, counts[0], run.strict)
    tell_of_skipped(held.name, held_ids["too_long"], reason, counts[1], run.strict)
    held = held.take(~np.isin(held.lines, held_ids["too_long"]))
    run.say(f"{counts[0]:,} training pairs, {len(held):,} for validation, {tokenizer.vocab_size:,} subwords")

    tokens = len(ids["source_ids"]), len(ids["target_ids"])
    shape, recipe = recipes.choose(
        options, machine, tokenizer.vocab_size, *tokens, start.settings if start else None
    )
    saved = start or run.new_checkpoint(Transformer, shape)
    tokenizer.attach(saved)
    saved.config.settings = asdict(shape)
    saved.config.task = msgspec.to_builtins(_habits(corpus, ids, earlier if start else None))
    vocabulary = vocabulary_arrays(tokenizer)
    arrays = ids | vocabulary, held_ids | vocabulary

    def assess(valid_loss: float | None) -> tuple[Translator, dict[str, Any]]:
        """Note whether int8 keeps the validation loss, then translate and score."""
        facts: dict[str, Any] = {"pairs": counts[0], "valid_pairs": len(held), "skipped": skipped}
        if int8_is_right():
            runner, pairs = Translator(saved, precision="int8").runner, Pairs(arrays[1], recipe)
            batches = in_batches(np.arange(1 if valid_loss is None else len(held)), pairs.sizes, 2048)
            loss, terms = np.sum([pairs.loss(runner, batch, None) for batch in batches], 0).tolist()
            facts["valid_loss_int8"] = round(loss / terms, 4)
            saved.config.task["int8_keeps_score"] = loss / terms <= (valid_loss or np.inf) + INT8_MAY_LOSE
        translator = Translator(saved, device=machine.device, threads=machine.threads)
        texts, expected = zip(*held.sample(1 if valid_loss is None else MOST_SCORED), strict=True)
        with warnings.catch_warnings(action="ignore"):  # the user did not ask for these translations
            scores = Scorer("13a").score(translator.translate(texts), [list(expected)])
        return translator, facts | {"valid_bleu": scores["bleu"], "valid_chrf": scores["chrf"]}

    # Two validations, the int8 check, a beam search, the scores and the save.
    checked = len(held_ids["target_ids"])
    searched = checked * min(1, MOST_SCORED / len(held))
    operations = 2 * shape.matrix_weights() * (4 * checked + 5 * searched)
    seconds = (
        1 + 8e-5 * searched + 6e-8 * shape.matrix_weights() + operations / operations_per_second(machine)
    )
    return run.fit(Pairs, saved, recipe, arrays, assess, seconds)


def _learn_vocabulary(corpus: Spool, size: int | None) -> Tokenizer:
    texts, characters = sample_texts(corpus, iter)
    return Tokenizer.train(texts, size or recipes.choose_vocab_size(characters))


def _habits(corpus: Spool, ids: Arrays, earlier: Habits | None) -> Habits:
    sources, targets = ids["source_lengths"], ids["target_lengths"]
    ratio = 1.5 * len(ids["target_ids"]) / len(ids["source_ids"])
    longest = max(round(1.25 * sources.max()), 32, earlier.longest_source if earlier else 0)
    return msgspec.structs.replace(
        earlier or Habits(),
        sentence_rules=choose_sentence_rules([source for source, _ in corpus.sample(SOURCES_FOR_RULES)]),
        longest_source=min(longest, LONGEST_TEXT),
        output_ratio=round(ratio, 2),
        output_slack=10 + max(0, round((targets - ratio * (sources - 1)).max())),
        shortest_output=1,
        int8_keeps_score=False,  # until these weights are checked
    )
