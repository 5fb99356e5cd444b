"""On a GPU, at base size: training beside a compiled nn.Transformer, running beside Hugging Face's code.

Weights are random, so nothing is downloaded. Both translators are held to the same number of steps.
"""

import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from sentence_transformers import SentenceTransformer

import padless
from benchmarks.nn_transformer import Peer, sorted_batches
from padless.model.packing import Packed
from padless.runtime.machine import Machine
from padless.torch import Transformer
from padless.torch.saving import to_checkpoint
from padless.torch.stand_ins.gpu import SECONDS_BEFORE_COMPILING
from padless.training.data import shuffled_batches
from padless.training.recipe import Recipe, Schedule
from padless.training.state import TrainerState
from padless.training.team import Team
from padless.training.trainer import Job, Trainer, TrainerSettings

BASE = {"d_model": 512, "d_ff": 2048, "num_heads": 8, "encoder_layers": 6, "decoder_layers": 6}
BEAM, FORCED_STEPS = 5, 32
Work = Callable[[], int]  # does a piece of the job, and says how large it was


@dataclass(frozen=True)
class Trial:
    device: str = "cuda"
    shape: tuple = tuple(BASE.items())
    words: int = 32_000
    batch_tokens: int = 16_384
    peer_batches: tuple[int, ...] = (64, 256, 1024)
    warm_up: float = 1.5 * SECONDS_BEFORE_COMPILING  # seconds of work, compiling not counted
    seconds: float = 10

    def speed(self, work: Work, warm_up: float) -> float:
        for wanted in warm_up, self.seconds:
            done, spent, began = 0, 0.0, time.perf_counter()
            while not done or spent < wanted:
                before = time.perf_counter()
                done += work()
                spent += min(time.perf_counter() - before, 1)
            torch.zeros(1, device=self.device).item()  # waits for what is queued
        return done / (time.perf_counter() - began)

    def row(self, case: str, unit: str, ours: Work, peers: dict[str, Work]) -> dict:
        speeds = {name: self.speed(work, self.warm_up / 3) for name, work in peers.items()}
        best, our_speed = max(speeds, key=speeds.__getitem__), self.speed(ours, self.warm_up)
        found = {"ours": our_speed, "peer": best, "theirs": speeds[best], "ratio": our_speed / speeds[best]}
        return {"case": case, "unit": unit} | found


def training(trial: Trial, sides: list[list[str]]) -> dict:
    tokenizer, shape = padless.Tokenizer.train(sides[0] + sides[1], trial.words), dict(trial.shape)
    arrays = {"special": np.array([0, tokenizer.start_id]), "halves": np.zeros(0)}
    for name, texts in zip(("source", "target"), sides, strict=True):
        ids = Packed.of([[*ids, tokenizer.end_id] for ids in tokenizer.encode(texts)])
        arrays |= {f"{name}_ids": ids.ids, f"{name}_lengths": ids.lengths}
    plan = TrainerSettings(
        examples="padless.tasks.translate.examples:Pairs",
        recipe=Recipe(batch_tokens=trial.batch_tokens, learning_rate=1e-3, weight_decay=0.01),
        machine=Machine.choose(trial.device, "bfloat16", None),
        state=TrainerState(schedule=Schedule(may_end_early=False)),
        steps=10**6,
        deadline=None,
        tokens_at_once=10**9,
        out=None,
        save_minutes=0,
    )
    start = to_checkpoint(Transformer(trial.words, norm_first=True, **shape))
    trainer = Trainer(Job(plan, start, arrays, arrays), Team())
    our_batches = shuffled_batches(trainer.train.sizes, trial.batch_tokens, 0)

    def ours() -> int:
        trainer.step(batch := next(our_batches), lambda: False)
        return int(trainer.train.sizes[batch].sum())

    peer = Peer(trial.words, shape).to(trial.device)
    optimiser = torch.optim.AdamW(peer.parameters(), 1e-4, (0.9, 0.98), fused=True)
    compiled = torch.compile(peer, dynamic=True, disable=trial.device == "cpu")
    their_batches = cycle(
        (source.to(trial.device), target.to(trial.device), int(target[:, 1:].count_nonzero()))
        for source, target in sorted_batches(sides, tokenizer, trial.batch_tokens, 0)
    )

    def theirs() -> int:
        source, target, tokens = next(their_batches)
        with torch.autocast(trial.device, torch.bfloat16):
            loss = compiled(source, target)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return tokens

    return trial.row(
        "training", "target tokens/s", ours, {"nn.Transformer, sorted, compiled, bfloat16": theirs}
    )


def translating(trial: Trial, lines: list[str], folder: Path) -> dict:
    learned, shape = tokenizers.ByteLevelBPETokenizer(), dict(trial.shape)
    learned.train_from_iterator(lines, trial.words, 1, False, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    learned.save_model(str(folder))
    each = {
        "layers": shape["encoder_layers"],
        "attention_heads": shape["num_heads"],
        "ffn_dim": shape["d_ff"],
    }
    sizes = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in each.items()}
    config = transformers.BartConfig(vocab_size=trial.words, d_model=shape["d_model"], **sizes)
    peer = transformers.BartForConditionalGeneration(config).eval()
    peer.save_pretrained(folder)
    peer, tokenizer = peer.to(trial.device, torch.float16), transformers.AutoTokenizer.from_pretrained(folder)
    in_order = sorted(lines, key=len)

    def theirs(batch: int) -> int:
        for top in range(0, len(lines), batch):
            inputs = tokenizer(in_order[top : top + batch], padding=True, return_tensors="pt").to(
                trial.device
            )
            steps = {"min_new_tokens": FORCED_STEPS, "max_new_tokens": FORCED_STEPS}
            tokenizer.batch_decode(peer.generate(**inputs, num_beams=BEAM, **steps))
        return len(lines)

    translator = padless.load(folder, device=trial.device)
    task_settings = type(translator.task_settings)(output_ratio=0, output_slack=FORCED_STEPS - 1)
    search = replace(translator.search(BEAM), margin=math.inf, lookahead=math.inf, shortest=FORCED_STEPS - 1)
    streams = translator.streams
    streams.settings = task_settings
    peers = {f"transformers, float16, batch {n}": lambda n=n: theirs(n) for n in trial.peer_batches}
    return trial.row("translating, beam 5", "lines/s", lambda: len(streams.translate(lines, search)), peers)


def embedding(trial: Trial, lines: list[str], folder: Path) -> dict:
    """With BERT's proportions: twice the layers, and half as wide again."""
    learned, shape = tokenizers.BertWordPieceTokenizer(), dict(trial.shape)
    learned.train_from_iterator(lines, trial.words, show_progress=False)
    learned.save_model(str(folder))
    width, heads = shape["d_model"] * 3 // 2, shape["num_heads"] * 3 // 2
    sizes = {"num_hidden_layers": 2 * shape["encoder_layers"], "num_attention_heads": heads}
    config = transformers.BertConfig(
        vocab_size=trial.words, hidden_size=width, intermediate_size=4 * width, **sizes
    )
    transformers.BertModel(config).save_pretrained(folder)
    peer = SentenceTransformer(str(folder), device=trial.device).half()
    embedder = padless.load(folder, device=trial.device)
    peers = {
        f"sentence-transformers, float16, batch {n}": lambda n=n: len(peer.encode(lines, batch_size=n))
        for n in trial.peer_batches
    }
    return trial.row("embedding", "texts/s", lambda: len(embedder.embed(lines)), peers)


def run(data: Path, trial: Trial | None = None) -> dict:
    if trial is None and not torch.cuda.is_available():
        return {"rows": [{"case": "gpu: not run, since there is none"}]}
    trial = trial or Trial()
    sides = [(data / "multi30k" / f"train.{side}").read_text("utf-8").splitlines() for side in ("en", "de")]
    news = (data / "wmt14" / "newstest2014.en").read_text("utf-8").splitlines()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        rows = [
            training(trial, sides),
            translating(trial, news, Path(first)),
            embedding(trial, news, Path(second)),
        ]
    return {"ratio": min(row["ratio"] for row in rows), "rows": rows}
