"""The contenders in the embedding benchmark. Each goes from texts to one array for each text."""

import csv
from collections.abc import Callable
from pathlib import Path

import numpy as np

import padless
from benchmarks.measure import HOME, serve

Run = Callable[[list[str]], list]
LONGEST = 256


def ours(model: str, precision: str) -> Run:
    loaded = padless.load(model, precision=precision, device="cpu")
    return getattr(loaded, {"embed": "embed", "classify": "logits", "tag": "tag"}[loaded.verb])


def sentence_transformers(model: str) -> Run:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model, device="cpu").encode


def _load(model: str, task: str) -> tuple:
    import transformers

    kind = {"embed": "", "classify": "ForSequenceClassification", "tag": "ForTokenClassification"}[task]
    tokenizer = transformers.AutoTokenizer.from_pretrained(model).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST)
    return tokenizer, lambda: getattr(transformers, f"AutoModel{kind}").from_pretrained(model).eval()


def _sorted_batches(tokenizer: object, lines: list[str], tokens: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each batch's places among the lines, and its padded ids; about `tokens` in each."""
    ids = [one.ids for one in tokenizer.encode_batch_fast(lines)]
    lengths = np.array(list(map(len, ids)))
    order = np.argsort(lengths, kind="stable")
    batches = []
    for places in np.split(order, np.flatnonzero(np.diff(np.cumsum(lengths[order]) // tokens)) + 1):
        grid = np.zeros((len(places), lengths[places[-1]]), np.int64)
        for row, place in zip(grid, places, strict=True):
            row[: lengths[place]] = ids[place]
        batches.append((places, grid))
    return batches


def _finish(task: str, outputs: np.ndarray, grid: np.ndarray) -> np.ndarray:
    if task != "embed":
        return outputs.copy()
    summed = np.einsum("btw,bt->bw", outputs, (grid > 0).astype(np.float32))
    return summed / np.linalg.norm(summed, axis=1, keepdims=True)


def openvino(model: str, task: str, int8: bool, streams: bool, tokens: int, data: str) -> Run:
    """With `streams`, a request for each core; else all cores on each request."""
    import openvino as ov

    tokenizer, build = _load(model, task)
    path = HOME / ".models" / f"{model.split('/')[-1]}-{'int8' if int8 else 'default'}.xml"
    if not path.exists():
        _convert(build(), tokenizer, int8, Path(data), path)
    compiled = ov.Core().compile_model(
        path, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT" if streams else "LATENCY"}
    )
    queue, request = ov.AsyncInferQueue(compiled), compiled.create_infer_request()

    def run(lines: list[str]) -> list:
        found: list = [None] * len(lines)

        def keep(done: object, batch: tuple) -> None:
            for place, one in zip(
                batch[0], _finish(task, done.get_output_tensor(0).data, batch[1]), strict=True
            ):
                found[place] = one

        queue.set_callback(keep)
        for batch in (batches := _sorted_batches(tokenizer, lines, tokens)):
            inputs = [batch[1], (batch[1] > 0).astype(np.int64)]
            if len(batches) == 1:
                request.infer(inputs, share_outputs=True)
                keep(request, batch)
            else:
                queue.start_async(inputs, batch)
        queue.wait_all()
        return found

    return run


def _convert(network: object, tokenizer: object, int8: bool, data: Path, path: Path) -> None:
    """Int8 is NNCF's static kind, calibrated on STS-B's training sentences."""
    import nncf
    import openvino as ov
    import torch

    class Plain(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            return self.network(input_ids=ids, attention_mask=mask)[0]

    ids = torch.tensor([[101, 1037, 3899, 102], [101, 1037, 102, 0]])
    converted = ov.convert_model(Plain().eval(), example_input=(ids, (ids > 0).long()))
    if int8:
        with (data / "stsb" / "stsb-en-train.csv").open(encoding="utf-8", newline="") as file:
            grids = [
                grid for _, grid in _sorted_batches(tokenizer, [row[0] for row in csv.reader(file)][::40], 64)
            ]
        examples = nncf.Dataset([[grid, (grid > 0).astype(np.int64)] for grid in grids])
        converted = nncf.quantize(
            converted, examples, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(grids)
        )
    ov.save_model(converted, path, compress_to_fp16=False)


if __name__ == "__main__":
    serve({"ours": ours, "sentence-transformers": sentence_transformers, "openvino": openvino})
