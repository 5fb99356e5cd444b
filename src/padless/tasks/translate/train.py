"""Training a translator, from the user's texts to a checked model."""

import warnings
from dataclasses import asdict
from typing import Any

import msgspec
import numpy as np

from padless.core.packing import Packed
from padless.data.pairs import Texts
from padless.data.tokenizer import SMALLEST_VOCABULARY, Tokenizer
from padless.tasks.translate import recipe as recipes
from padless.tasks.translate.corpus import Corpus
from padless.tasks.translate.examples import Pairs, to_arrays
from padless.tasks.translate.scores import Scorer
from padless.tasks.translate.sentences import choose_sentence_rules
from padless.tasks.translate.streams import LONGEST_TEXT, Habits
from padless.tasks.translate.translator import Translator
from padless.torch.machine import int8_is_right
from padless.torch.transformer import Transformer
from padless.training.batches import in_batches
from padless.training.run import MOST_VALIDATED, Run
from padless.training.sizing import operations_per_second

MOST_SCORED = 1000  # validation pairs translated for the final BLEU and chrF
MOST_FOR_VOCABULARY = 200_000  # pairs
INT8_MAY_LOSE = 0.01  # nats a token of validation loss


def train(
    sources: Any,
    targets: Texts | None,
    valid: tuple[Texts, Texts] | None,
    columns: list[str | None],
    **given: Any,
) -> Translator:
    run = Run(**given)
    options, machine = run.options, run.machine
    run.check_memory(recipes.shapes(options, options.vocab_size or SMALLEST_VOCABULARY)[0])
    corpus = Corpus.read(sources, targets, columns, "", run)
    if valid is None:
        corpus, held = corpus.split(run.held_out(corpus.sources, corpus.name))
    else:
        held = Corpus.read(*valid, [], "validation ", run)
    held = held.sample(MOST_VALIDATED)

    start = run.open_start("Transformer")
    tokenizer = (
        Tokenizer.of(start, str(run.start_from)) if start else _learn_vocabulary(corpus, options.vocab_size)
    )
    earlier = msgspec.convert(start.config.task, Habits) if start else Habits()
    tokenizers = tokenizer, tokenizer
    if start and start.target_tokenizer:
        tokenizers = tokenizer, Tokenizer(start.target_tokenizer, tokenizer.special_tokens)
    least = start.settings if start else recipes.shapes(options, tokenizer.vocab_size)[0]
    longest = min(least.max_length or LONGEST_TEXT, LONGEST_TEXT)
    ids, held_ids = (pairs.encode(tokenizers, earlier, longest, run.strict) for pairs in (corpus, held))
    tokens = len(ids[0].ids), len(ids[1].ids)
    shape, recipe = recipes.choose(
        options, machine, tokenizer.vocab_size, *tokens, start.settings if start else None
    )
    run.check_memory(shape)
    run.say(
        f"{len(corpus):,} training pairs, {len(held):,} for validation, {shape.vocab_size:,} subwords; "
        f"{shape.encoder_layers}+{shape.decoder_layers} layers of width {shape.d_model}"
    )
    saved = start or run.new_checkpoint(Transformer, shape)
    tokenizer.attach(saved)
    saved.config.settings = asdict(shape)
    saved.config.task = msgspec.to_builtins(_habits(corpus, *ids, earlier if start else None))
    arrays = to_arrays(*ids, tokenizer), to_arrays(*held_ids, tokenizer)

    def assess(valid_loss: float | None) -> tuple[Translator, dict[str, Any]]:
        """Note whether int8 keeps the validation loss, then translate and score."""
        facts: dict[str, Any] = {"pairs": len(corpus), "valid_pairs": len(held), "skipped": corpus.skipped}
        if int8_is_right():
            runner, pairs = Translator(saved, precision="int8").runner, Pairs(arrays[1], recipe)
            batches = in_batches(np.arange(1 if valid_loss is None else len(held)), pairs.sizes, 2048)
            loss, terms = np.sum([pairs.loss(runner, batch, None) for batch in batches], 0).tolist()
            facts["valid_loss_int8"] = round(loss / terms, 4)
            saved.config.task["int8_keeps_score"] = loss / terms <= (valid_loss or np.inf) + INT8_MAY_LOSE
        translator = Translator(saved, device=machine.device, threads=machine.threads)
        scored = held.sample(1 if valid_loss is None else MOST_SCORED)
        with warnings.catch_warnings(
            action="ignore"
        ):  # of lines that the user did not ask to have translated
            scores = Scorer("13a").score(translator.translate(scored.sources), [scored.targets])
        return translator, facts | {"valid_bleu": scores["bleu"], "valid_chrf": scores["chrf"]}

    # Two validations, the int8 check, a beam search, the scores and the save.
    checked = len(held_ids[1].ids)
    searched = checked * min(1, MOST_SCORED / len(held))
    operations = 2 * shape.matrix_weights() * (4 * checked + 5 * searched)
    seconds = (
        1 + 8e-5 * searched + 6e-8 * shape.matrix_weights() + operations / operations_per_second(machine)
    )
    return run.fit(Pairs, saved, recipe, arrays, assess, seconds)


def _learn_vocabulary(corpus: Corpus, size: int | None) -> Tokenizer:
    size = size or recipes.choose_vocab_size(sum(map(len, corpus.sources + corpus.targets)))
    sample = corpus.sample(MOST_FOR_VOCABULARY)
    return Tokenizer.train(sample.sources + sample.targets, size)


def _habits(corpus: Corpus, sources: Packed, targets: Packed, earlier: Habits | None) -> Habits:
    ratio = 1.5 * len(targets.ids) / len(sources.ids)
    longest = max(round(1.25 * sources.lengths.max()), 32, earlier.longest_source if earlier else 0)
    return msgspec.structs.replace(
        earlier or Habits(),
        sentence_rules=choose_sentence_rules(corpus.sources),
        longest_source=min(longest, LONGEST_TEXT),
        output_ratio=round(ratio, 2),
        output_slack=10 + max(0, round((targets.lengths - ratio * (sources.lengths - 1)).max())),
        shortest_output=1,
    )
