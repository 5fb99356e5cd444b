"""What is exported for a model of text: its graphs, a tokenizer that gives their input, and its settings."""

import numpy as np
import tokenizers
import torch
from tokenizers import normalizers, processors

from padless.data.files.arrays import Arrays
from padless.data.tags.splitting import SPACE
from padless.data.tokens.tokenizer import Tokenizer
from padless.export.folder import DECODER, ENCODER, MODEL
from padless.export.graph import Contents, Graph
from padless.model.packing import Packed
from padless.tasks.encoding.model import EncoderModel
from padless.tasks.model import TaskModel
from padless.tasks.translate.model import Translator
from padless.torch.saving import from_checkpoint
from padless.torch.stepping import encode_for_steps, step

TRACED, TRIED = (5, 4), [(7,), (9, 2, 6), (40, 17, 3, 40, 25, 8, 33)]  # the lengths of each batch's rows
STEPS = 6
# On ids drawn at random, a deep model can magnify float32's rounding a hundredfold.
PASSAGE = "The train to the coast left at 9, and Anna read a book about birds until the sea came into view."
PENALTIES = "other_end_ids", "banned_first_ids", "banned_phrases", "repetition_penalty"
TOKENS, CACHE = {0: "batch", 1: "length"}, {0: "batch", 3: "length"}
ENCODER_HABITS = {"classify": ["temperature", "labels_exclude", "takes_pairs"], "tag": ["outside_bias"]}
TRANSLATOR_HABITS = "first_id", "shortest_output", "no_repeat_ngram", "output_ratio", "output_slack"


def encoder(model: EncoderModel) -> Contents:
    network = from_checkpoint(model.saved, "the model").requires_grad_(False)
    random = np.random.default_rng(0)
    marks = model.tokenizer.marks
    inputs = dict.fromkeys(["ids", "types"] if model.takes_types else ["ids"], TOKENS)

    def trial(lengths: tuple[int, ...]) -> tuple[Arrays, list[np.ndarray]]:
        ids = _some_ids(model, lengths, random, marks.before, marks.after)
        arrays = {"ids": ids, "types": random.integers(2, size=ids.shape)}
        return arrays, [network(*(torch.tensor(arrays[name]) for name in inputs)).numpy()]

    output = "logits" if model.settings.labels else "vectors"
    graph = Graph(network, type(network).forward, inputs, [output], trial(TRACED)[0], list(map(trial, TRIED)))
    is_tagger = model.verb == "tag"  # which takes a long text whole
    backend = _padding(model.tokenizer, one_space=is_tagger)
    if not is_tagger:
        backend.enable_truncation(model.longest, direction="left" if marks.keeps_end else "right")
    facts: dict[str, object] = {"special_tokens": model.tokenizer.special_tokens, "longest": model.longest}
    facts |= {name: getattr(model.task_settings, name) for name in ENCODER_HABITS.get(model.verb, [])}
    labels = {"labels": list(model.settings.labels)} if model.settings.labels else {}
    return Contents({MODEL: graph}, backend.to_str(), facts | labels)


def translator(model: Translator) -> Contents:
    """The steps are held to the plain model's one pass over the whole target, which uses no cache."""
    network = from_checkpoint(model.saved, "the model").requires_grad_(False)
    random = np.random.default_rng(0)
    task_settings, tokenizer = model.task_settings, model.tokenizer
    source_marks = task_settings.source_start(tokenizer), [tokenizer.end_id]
    opening = [tokenizer.start_id, *model.forced_ids]
    encodings, steps = [], []
    for lengths in TRACED, *TRIED:
        source = torch.tensor(_some_ids(model, lengths, random, *source_marks))
        target = torch.tensor(_some_ids(model, (STEPS,) * len(lengths), random, opening, []))
        memory, mask = encode_for_steps(network, source)
        encodings.append(({"source": source.numpy()}, [memory.numpy(), mask.numpy().astype(np.float32)]))
        past = memory[:, :, :, :0]
        for newest, logits in zip(target.T, network(source, target).unbind(1), strict=True):
            inputs = {"newest": newest, "past": past, "memory": memory, "memory_mask": mask}
            past = step(network, **inputs)[1]
            steps.append(({name: x.numpy() for name, x in inputs.items()}, [logits.numpy(), past.numpy()]))
    step_inputs = {
        "newest": {0: "batch"},
        "past": CACHE | {3: "steps"},
        "memory": CACHE,
        "memory_mask": TOKENS,
    }
    graphs = {
        ENCODER: Graph(
            network,
            encode_for_steps,
            {"source": TOKENS},
            ["memory", "memory_mask"],
            encodings[0][0],
            encodings[1:],
        ),
        DECODER: Graph(network, step, step_inputs, ["logits", "present"], steps[3][0], steps[STEPS:]),
    }
    longest = model.settings.max_length
    facts: dict[str, object] = {
        "special_tokens": model.tokenizer.special_tokens,
        "banned": sorted({*model.search().banned, *task_settings.banned_ids}),
        "source_marks": sum(map(len, source_marks)),
        "longest": min(task_settings.longest_source, longest or task_settings.longest_source),
        "max_length": longest,
    }
    facts |= {name: getattr(task_settings, name) for name in (*TRANSLATOR_HABITS, *PENALTIES)}
    return Contents(graphs, _for_sources(model).to_str(), facts)


def _some_ids(
    model: TaskModel,
    lengths: tuple[int, ...],
    random: np.random.Generator,
    before: list[int],
    after: list[int],
) -> np.ndarray:
    """Padded stretches of the passage, between these marks."""
    (ids,), longest = model.tokenizer.encode([PASSAGE]), model.settings.max_length
    rows = []
    for length in lengths:
        stretch = np.resize(np.roll(ids, random.integers(len(ids))), length)
        rows.append([*before, *stretch][: min(length, longest or length) - len(after)] + after)
    return Packed.of(rows).padded(model.tokenizer.padding_id).astype(np.int64)


def _padding(tokenizer: Tokenizer, *, one_space: bool = False) -> tokenizers.Tokenizer:
    """A tokenizer that pads its batches, and spells accents and spaces as `pairs.tidy` does."""
    backend = tokenizers.Tokenizer.from_str(tokenizer.text)
    backend.no_truncation()
    backend.enable_padding(pad_id=tokenizer.padding_id, pad_token=backend.id_to_token(tokenizer.padding_id))
    spaces = tokenizers.Regex(f"{SPACE}+") if one_space else "\xa0"
    tidying = [normalizers.Replace(spaces, " "), normalizers.Strip(), normalizers.NFC()]
    own = [] if backend.normalizer is None else [backend.normalizer]
    backend.normalizer = normalizers.Sequence([*tidying, *own])
    return backend


def _for_sources(model: Translator) -> tokenizers.Tokenizer:
    """It marks a text as a translator's source, where the model's own marks one for an encoder."""
    backend = _padding(model.tokenizer)
    before, end = model.task_settings.source_start(model.tokenizer), model.tokenizer.end_id
    names = {number: backend.id_to_token(number) for number in (*before, end)}
    backend.post_processor = processors.TemplateProcessing(
        [*(names[number] for number in before), "$A", names[end]],
        special_tokens=[(name, number) for number, name in names.items()],
    )
    return backend
