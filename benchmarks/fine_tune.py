"""Fine-tuning MiniLM on Banking77, beside transformers' Trainer. Run as a module, this file is that peer."""

import csv
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import measure
from padless.training.parallel.allocator import ALLOCATOR

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_TOKENS, BATCH_TEXTS = 1024, 64  # about the same
STEPS, PEER_WARM_UP, PEER_STEPS = 240, 39, 39  # its sampler cycles from long to short texts in 39


def run(data: Path) -> dict:
    file, peaks = data / "banking77" / "train.csv", {}

    def speed(name: str, *arguments: object, **settings: str) -> float:
        output, peaks[name] = measure.finish(measure.start(*arguments, **settings))
        return float(json.loads(output.splitlines()[-1])["tokens_per_second"])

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
        contenders = {"ours": partial(speed, "ours", *ours, "--steps", STEPS, "--batch-tokens", BATCH_TOKENS)}
        name = f"Trainer: {measure.FLOATS[0]}, grouped by length, fused AdamW, tuned allocator"
        contenders[name] = partial(speed, name, "-m", "benchmarks.fine_tune", file, **ALLOCATOR)
        speeds = measure.take_turns(contenders)
    row = {
        "case": "fine-tuning MiniLM",
        "unit": "tokens/s",
        "ours": speeds["ours"],
        "peer": name,
        "theirs": speeds[name],
    }
    row |= {"ratio": speeds["ours"] / speeds[name], "peak_mb": {"ours": peaks["ours"], "theirs": peaks[name]}}
    return {"ratio": row["ratio"], "rows": [row]}


def trainers_speed(file: Path) -> float:
    """Real tokens a second. As in padless, the token table is frozen and attention has no dropout."""
    import transformers

    with file.open(encoding="utf-8", newline="") as opened:
        texts, labels = zip(*list(csv.reader(opened))[1:], strict=True)
    names, tokenizer = sorted(set(labels)), transformers.AutoTokenizer.from_pretrained(MODEL)
    examples = [
        dict(tokenizer(text), label=names.index(label)) for text, label in zip(texts, labels, strict=True)
    ]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        MODEL, num_labels=len(names), attention_probs_dropout_prob=0.0
    )
    model.get_input_embeddings().requires_grad_(False)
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
            per_device_train_batch_size=BATCH_TEXTS,
            max_steps=PEER_WARM_UP + PEER_STEPS + 1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        Timed(model, arguments, train_dataset=examples, processing_class=tokenizer).train()
    timed = steps[PEER_WARM_UP:]
    return sum(tokens for _, tokens in timed[:-1]) / (timed[-1][0] - timed[0][0])


if __name__ == "__main__":
    print(json.dumps({"tokens_per_second": trainers_speed(Path(sys.argv[1]))}))
