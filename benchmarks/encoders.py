"""The contenders in the embedding benchmark. Each goes from texts to one array for each text."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from tokenizers import Tokenizer

from benchmarks.measure import HOME, finish, serve, start
from padless.host.cores import usable_cores

Run = Callable[[list[str]], list]


def ours(model: str, precision: str) -> Run:
    import padless

    loaded = padless.load(model, precision=precision, device="cpu")
    return getattr(loaded, {"embed": "embed", "classify": "logits", "tag": "tag"}[loaded.verb])


def sentence_transformers(model: str) -> Run:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model, device="cpu").encode


def sorted_batches(tokenizer: object, lines: list[str], tokens: int) -> list[tuple[np.ndarray, np.ndarray]]:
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

    path = HOME / ".models" / f"{model.split('/')[-1]}-{'int8' if int8 else 'default'}.xml"
    if not path.with_suffix(".json").exists():
        finish(start("-m", "benchmarks.openvino_model", model, task, path, data if int8 else ""))
    tokenizer = Tokenizer.from_file(str(path.with_suffix(".json")))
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
        for batch in (batches := sorted_batches(tokenizer, lines, tokens)):
            inputs = [batch[1], (batch[1] > 0).astype(np.int64)]
            if len(batches) == 1:
                request.infer(inputs, share_outputs=True)
                keep(request, batch)
            else:
                queue.start_async(inputs, batch)
        queue.wait_all()
        return found

    return run


def onnxruntime(model: str, int8: bool, streams: bool, tokens: int) -> Run:
    """For MiniLM. With `streams`, a thread for each core; else all cores on each batch."""
    import onnxruntime as ort

    precision = "int8" if int8 else "float32"
    path = HOME / ".models" / f"minilm-{precision}.onnx"
    if not path.exists():
        finish(start("-m", "benchmarks.onnxruntime_model", path, precision))
    tokenizer, options = Tokenizer.from_pretrained(model), ort.SessionOptions()
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    options.intra_op_num_threads = 1 if streams else usable_cores()
    session, pool = ort.InferenceSession(path, options), ThreadPoolExecutor(usable_cores())

    def run(lines: list[str]) -> list:
        found: list = [None] * len(lines)

        def work(batch: tuple[np.ndarray, np.ndarray]) -> None:
            places, grid = batch
            inputs = {"input_ids": grid, "attention_mask": grid > 0, "token_type_ids": 0 * grid}
            feed = {one.name: inputs[one.name].astype(one.type[7:-1]) for one in session.get_inputs()}
            for place, one in zip(places, _finish("embed", session.run(None, feed)[0], grid), strict=True):
                found[place] = one

        list((pool.map if streams else map)(work, sorted_batches(tokenizer, lines, tokens)))
        return found

    return run


if __name__ == "__main__":
    serve(
        {
            "ours": ours,
            "sentence-transformers": sentence_transformers,
            "OpenVINO": openvino,
            "ONNX Runtime": onnxruntime,
        }
    )
