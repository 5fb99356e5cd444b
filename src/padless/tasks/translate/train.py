"""Training a translator, from the user's texts to a checked model."""

import sys
import time
import warnings
from dataclasses import asdict, replace
from typing import Any

import msgspec
import numpy as np
import psutil
import torch

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint, Folder
from padless.core.errors import PadlessError
from padless.core.packing import Packed
from padless.core.settings import TransformerSettings
from padless.data.lines import File
from padless.data.pairs import Texts
from padless.data.tokenizer import Tokenizer
from padless.tasks.translate import recipe as recipes
from padless.tasks.translate.corpus import MOST_VALIDATED, Corpus
from padless.tasks.translate.examples import Pairs, to_arrays
from padless.tasks.translate.scores import Scorer
from padless.tasks.translate.sentences import choose_sentence_rules
from padless.tasks.translate.streams import LONGEST_TEXT, Habits
from padless.tasks.translate.translator import Translator
from padless.torch.machine import Machine, int8_is_right
from padless.torch.saving import to_checkpoint
from padless.torch.transformer import Transformer
from padless.training.batches import in_batches
from padless.training.job import Job, Plan
from padless.training.launch import count_workers, interrupts_as_requests, launch
from padless.training.options import Options
from padless.training.progress import show_progress

MOST_SCORED = 1000  # validation pairs translated for the final BLEU and chrF
MOST_FOR_VOCABULARY = 200_000  # pairs
INT8_MAY_LOSE = 0.01  # nats a token of validation loss
BYTES_PER_WEIGHT = 32  # in each worker: the weight, its gradient, moments, average, best value and copies


def train(
    sources: Texts,
    targets: Texts,
    *,
    valid: tuple[Texts, Texts] | None = None,
    start_from: Folder | None = None,
    out: Folder | None = None,
    overwrite: bool = False,
    config: File | None = None,
    encoding: str | None = None,
    strict: bool = False,
    precision: str = "auto",
    device: str | None = None,
    threads: int | None = None,
    progress: bool = True,
    began: float | None = None,
    **settings: Any,
) -> Translator:
    """`settings` are those of `training.options.Options`, such as `minutes`, which counts from `began`."""
    began = began or time.time()
    options = Options.of(settings, config)
    if precision == "int8":
        raise PadlessError("int8 is for running a model; train in auto, bfloat16 or float32")
    machine = Machine.choose(device, precision, threads)
    if out is not None:
        checkpoint.check_destination(out, overwrite)
    earlier = None if start_from is None else _read_translator(start_from)
    earlier_shape = TransformerSettings(**earlier.saved.config.settings) if earlier else None
    least = recipes.check_shape(options, earlier_shape)
    _check_memory(least, 1)

    corpus = Corpus.read(sources, targets, "", encoding, strict)
    if valid is None:
        corpus, held = corpus.hold_out(options.seed)
    else:
        held = Corpus.read(*valid, "validation ", encoding, strict)
    held = held.sample(MOST_VALIDATED)
    tokenizer = earlier.tokenizer if earlier else _learn_vocabulary(corpus, options)
    longest = min(least.max_length or LONGEST_TEXT, LONGEST_TEXT)
    ids, held_ids = corpus.encode(tokenizer, longest, strict), held.encode(tokenizer, longest, strict)
    shape, recipe = recipes.choose(
        options, machine, tokenizer.vocab_size, len(ids[0].ids), len(ids[1].ids), earlier_shape
    )
    plan = Plan(
        examples=f"{Pairs.__module__}:Pairs",
        recipe=recipe,
        machine=machine,
        steps=options.steps,
        deadline=None,
    )
    _check_memory(shape, count_workers(plan) + 1)

    saved = _first_checkpoint(shape, options.seed, earlier)
    tokenizer.attach(saved)
    saved.config.task = msgspec.to_builtins(_habits(corpus, *ids, earlier))
    job = Job(plan, saved, to_arrays(*ids, tokenizer), to_arrays(*held_ids, tokenizer))
    scored = held.sample(MOST_SCORED)
    if options.minutes is not None:
        # A rehearsal compiles the kernels that the last checks need, so that their time is known.
        _assess(job, held.sample(1), np.arange(1), np.inf)
        deadline = began + 60 * options.minutes - _seconds_to_finish(job, len(scored) / len(held))
        job.plan = msgspec.structs.replace(plan, deadline=deadline)
    if progress:
        print(
            f"{len(corpus):,} training pairs, {len(held):,} for validation, {shape.vocab_size:,} subwords; "
            f"{shape.encoder_layers}+{shape.decoder_layers} layers of width {shape.d_model}; "
            f"{machine.precision} on {machine.device}",
            file=sys.stderr,
        )

    with interrupts_as_requests() as stop:
        with show_progress(progress) as report:
            saved.weights, status = launch(job, report, stop)
        assert status.valid_loss is not None
        translator, scores = _assess(job, scored, np.arange(len(held)), status.valid_loss)
        saved.config.training = {
            "pairs": len(corpus),
            "valid_pairs": len(held),
            "skipped": corpus.skipped,
            "weights": sum(weight.size for weight in saved.weights.values()),
            "steps": status.step,
            "epochs": round(status.epochs, 2),
            "ended_by": status.ended_by,
            "seconds": round(time.time() - began, 1),
            "tokens_per_second": round(status.tokens_per_second),
            "workers": status.workers,
            "precision": machine.precision,
            "valid_loss": round(status.valid_loss, 4),
            **scores,
            "recipe": msgspec.to_builtins(recipe),
        }
        if out is not None:
            translator.save(out, overwrite=overwrite)
    return translator


def _read_translator(folder: Folder) -> Translator:
    from padless.tasks.loading import load

    return load(folder, precision="float32", device="cpu")


def _learn_vocabulary(corpus: Corpus, options: Options) -> Tokenizer:
    size = options.vocab_size or recipes.choose_vocab_size(sum(map(len, corpus.sources + corpus.targets)))
    sample = corpus.sample(MOST_FOR_VOCABULARY)
    return Tokenizer.train(sample.sources + sample.targets, size)


def _check_memory(shape: TransformerSettings, processes: int) -> None:
    # Even the narrowest layer is a dozen Python objects.
    layers = shape.encoder_layers + shape.decoder_layers
    needed = processes * (BYTES_PER_WEIGHT * shape.matrix_weights() + 10**5 * layers)
    if needed > (held := psutil.virtual_memory().total):
        raise PadlessError(
            f"a model of {shape.matrix_weights():,} weights needs about {needed / 1e9:,.0f} GB to train, "
            f"and this machine has {held / 1e9:,.0f} GB. Lower d_model, d_ff, vocab_size or the layers."
        )


def _first_checkpoint(shape: TransformerSettings, seed: int, earlier: Translator | None) -> Checkpoint:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        saved = to_checkpoint(Transformer(**asdict(shape)))
    return replace(saved, weights=earlier.saved.weights) if earlier else saved


def _habits(corpus: Corpus, sources: Packed, targets: Packed, earlier: Translator | None) -> Habits:
    ratio = 1.5 * len(targets.ids) / len(sources.ids)
    longest = max(round(1.25 * sources.lengths.max()), 32, earlier.habits.longest_source if earlier else 0)
    return Habits(
        sentence_rules=choose_sentence_rules(corpus.sources),
        longest_source=min(longest, LONGEST_TEXT),
        output_ratio=round(ratio, 2),
        output_slack=10 + max(0, round((targets.lengths - ratio * (sources.lengths - 1)).max())),
    )


def _seconds_to_finish(job: Job, share_scored: float) -> float:
    """For two validations, the int8 check, a beam search, the scores and the save."""
    tokens = len(job.valid["target_ids"])
    operations = (
        2 * sum(weight.size for weight in job.start.weights.values()) * tokens * (4 + 5 * share_scored)
    )
    return 1.0 + 8e-5 * tokens * share_scored + operations / recipes.operations_per_second(job.plan.machine)


def _assess(
    job: Job, scored: Corpus, checked: np.ndarray, valid_loss: float
) -> tuple[Translator, dict[str, Any]]:
    """Note in the checkpoint whether int8 keeps the validation loss, then translate and score."""
    saved, machine, scores = job.start, job.plan.machine, {}
    if int8_is_right():
        runner, valid = Translator(saved, precision="int8").runner, Pairs(job.valid, job.plan.recipe)
        loss = sum(valid.loss(runner, batch, None)[0] for batch in in_batches(checked, valid.sizes, 2048))
        scores["valid_loss_int8"] = round(loss / int(valid.sizes[checked].sum()), 4)
        saved.config.task["int8_keeps_score"] = scores["valid_loss_int8"] <= valid_loss + INT8_MAY_LOSE
    translator = Translator(saved, device=machine.device, threads=machine.threads)
    with warnings.catch_warnings(action="ignore"):  # of lines that the user did not ask to have translated
        found = Scorer("13a").score(translator.translate(scored.sources), [scored.targets])
    return translator, scores | {"valid_bleu": found["bleu"], "valid_chrf": found["chrf"]}
