"""Fine-tuning MiniLM on Banking77, beside transformers' Trainer. Run as a module, this file is that peer."""

import csv
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import measure
from padless.host.cores import usable_cores
from padless.training.parallel.allocator import ALLOCATOR

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_TOKENS, BATCH_TEXTS = 1024, 64  # about the same
STEPS, PEER_WARM_UP = 80, 4


def run(data: Path) -> dict:
    file, peaks = data / "banking77" / "train.csv", {}

    def speed(name: str, arguments: tuple, processes: int = 1, **settings: str) -> float:
        """Several processes exchange no gradients: their speeds are simply added."""
        results = [
            measure.finish(one) for one in [measure.start(*arguments, **settings) for _ in range(processes)]
        ]
        peaks[name] = max(peak for _, peak in results)
        return sum(float(json.loads(output.splitlines()[-1])["tokens_per_second"]) for output, _ in results)

    peers = {}
    for attention, processes in ("sdpa", 1), ("sdpa", usable_cores()), ("eager", usable_cores()):
        name = f"Trainer: {measure.FLOATS[0]}, {attention} attention, {processes} process(es)"
        settings = ALLOCATOR | {"OMP_NUM_THREADS": str(usable_cores() // processes)}
        arguments = "-m", "benchmarks.fine_tune", file, attention, BATCH_TEXTS // processes
        if measure.WANTED.search(name):
            peers[name] = partial(speed, name, arguments, processes, **settings)
    name = max(peers, key=lambda name: peers[name]()) if len(peers) > 1 else next(iter(peers))
    with tempfile.TemporaryDirectory() as out:
        ours = (
            "-m",
            "padless",
            "train",
            "classify",
            file,
            "--from",
            MODEL,
            "--out",
            out,
            "--overwrite",
            "--json",
        )
        budget = "--steps", STEPS, "--batch-tokens", BATCH_TOKENS
        speeds = measure.take_turns({"ours": partial(speed, "ours", (*ours, *budget)), name: peers[name]}, 2)
    row = {
        "case": "fine-tuning MiniLM",
        "unit": "tokens/s",
        "ours": speeds["ours"],
        "peer": name,
        "theirs": speeds[name],
    }
    row |= {"ratio": speeds["ours"] / speeds[name], "peak_mb": {"ours": peaks["ours"], "theirs": peaks[name]}}
    return {"ratio": row["ratio"], "rows": [row]}


def trainers_speed(file: Path, attention: str, batch_texts: int) -> float:
    """Real tokens a second. As in padless, the token table is frozen and attention has no dropout."""
    import transformers

    with file.open(encoding="utf-8", newline="") as opened:
        texts, labels = zip(*list(csv.reader(opened))[1:], strict=True)
    names, tokenizer = sorted(set(labels)), transformers.AutoTokenizer.from_pretrained(MODEL)
    examples = [
        dict(tokenizer(text), label=names.index(label)) for text, label in zip(texts, labels, strict=True)
    ]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        MODEL, num_labels=len(names), attention_probs_dropout_prob=0.0, attn_implementation=attention
    )
    model.get_input_embeddings().requires_grad_(False)
    cycle = min(len(examples) // (4 * batch_texts), 50)  # steps in which its sampler goes from long to short
    steps: list[tuple[float, int]] = []

    class Timed(transformers.Trainer):
        def training_step(self, model: object, inputs: dict, *rest: object) -> object:
            steps.append((time.perf_counter(), int(inputs["attention_mask"].sum())))
            return super().training_step(model, inputs, *rest)

    with tempfile.TemporaryDirectory() as out:
        arguments = transformers.TrainingArguments(
            out,
            use_cpu=True,
            bf16=measure.FLOATS[0] == "bfloat16",
            optim="adamw_torch_fused",
            train_sampling_strategy="group_by_length",
            per_device_train_batch_size=batch_texts,
            max_steps=PEER_WARM_UP + cycle + 1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        Timed(model, arguments, train_dataset=examples, processing_class=tokenizer).train()
    timed = steps[PEER_WARM_UP:]
    return sum(tokens for _, tokens in timed[:-1]) / (timed[-1][0] - timed[0][0])


if __name__ == "__main__":
    print(json.dumps({"tokens_per_second": trainers_speed(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))}))
