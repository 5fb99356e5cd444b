"""A translator's attention while it writes a translation."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from padless.data.texts.inputs import Source
from padless.data.tokens.spelling import spell
from padless.data.tokens.tokenizer import Tokenizer
from padless.numpy.models import Transformer
from padless.tasks.attention import Attention, check_drawable, only_input, tidied
from padless.tasks.model import TaskModel
from padless.tasks.translate.sentences import join_sentences, split_sentences
from padless.tasks.translate.settings import TranslatorSettings


def watch_translation(
    model: TaskModel, translate: Callable[[list[str]], list[str]], text: Source, target: Source
) -> Attention:
    settings: TranslatorSettings = model.task_settings
    tokenizer, longest = model.tokenizer, model.settings.max_length
    text = tidied(only_input(text), "text")
    sentences = split_sentences(text, settings.sentence_rules if target is None else None)
    sources = [
        [*settings.source_start(tokenizer), *ids, tokenizer.end_id] for ids in tokenizer.encode(sentences)
    ]
    check_drawable("text", sum(map(len, sources)), longest)

    if target is None:
        translations = translate(sentences)
    else:
        translations = [tidied(only_input(target, "target"), "target")]
    theirs = model.saved.target_tokenizer
    writer = tokenizer if theirs is None else Tokenizer(theirs, tokenizer.special_tokens)
    written = [[*settings.forced_ids, *ids, tokenizer.end_id] for ids in writer.encode(translations)]
    check_drawable("translation", sum(map(len, written)), longest)

    network, read = model.exact_network(), [[tokenizer.start_id, *ids[:-1]] for ids in written]
    assert isinstance(network, Transformer)
    found = [network.attention_weights(source, before) for source, before in zip(sources, read, strict=True)]
    source, writing, before = (spell(tokenizer, list(chain(*ids))) for ids in (sources, written, read))
    return Attention(
        {part: _along_the_diagonal([np.concatenate(one[part]) for one in found]) for part in found[0]},
        queries={"encoder": source, "decoder": writing, "cross": writing},
        keys={"encoder": source, "decoder": before, "cross": source},
        translation=join_sentences(translations),
    )


def _along_the_diagonal(sentences: list[np.ndarray]) -> np.ndarray:
    """Sentences are translated apart, so none attends to another."""
    return np.block(
        [
            [
                one if one is other else np.zeros((*one.shape[:-1], other.shape[-1]), one.dtype)
                for other in sentences
            ]
            for one in sentences
        ]
    )
