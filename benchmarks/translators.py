"""One contender in the translation benchmark. It answers a line of JSON for each that it reads.

Both go from text to text, with the same tokenizer. `steps` forces that many decoding steps for every line,
on untrained weights; padless then drops no beams either.
"""

import json
import math
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import padless
from padless.kernels.processor import cores

Translate = Callable[[list[str]], list[str]]


def ours(model: Path, beam: int, steps: int | None, precision: str = "int8") -> Translate:
    translator = padless.load(model, precision=precision, device="cpu")
    if steps is None:
        return lambda lines: translator.translate(lines, beam=beam)
    streams = replace(
        translator.streams, habits=type(translator.habits)(output_ratio=0, output_slack=steps - 1)
    )
    search = replace(translator.search(beam), margin=math.inf, lookahead=math.inf)

    def translate(lines: list[str]) -> list[str]:
        found = streams.translate(lines, search)
        assert all(one.was_cut for one in found)
        return [one.choices[0] for one in found]

    return translate


def theirs(model: Path, beam: int, steps: int | None, batch: int, threads: int) -> Translate:
    import ctranslate2

    tokenizer = padless.Tokenizer(
        (model / "tokenizer.json").read_text("utf-8"),
        json.loads((model / "config.json").read_text())["special_tokens"],
    )
    translator = ctranslate2.Translator(
        f"{model}-ctranslate2", compute_type="int8", inter_threads=cores() // threads, intra_threads=threads
    )
    lengths = {} if steps is None else {"min_decoding_length": steps, "max_decoding_length": steps}

    def translate(lines: list[str]) -> list[str]:
        sources = [list(map(str, ids)) for ids in tokenizer.encode(lines)]
        results = translator.translate_batch(
            sources, max_batch_size=batch, beam_size=beam, **lengths
        )  # it sorts
        return tokenizer.decode(result.hypotheses[0] for result in results)

    return translate


def count_operations(work: Callable[[], object]) -> int:
    """In padless's matrix products."""
    from unittest import mock

    from padless.kernels import linear

    counts: list[int] = []

    def counting(kernel: Callable) -> Callable:
        return lambda x, *rest: (counts.append(2 * x.size * len(rest[3])), kernel(x, *rest))

    with mock.patch.multiple(linear, linear=counting(linear.linear), best=counting(linear.best)):
        work()
    return sum(counts)


def answer(translate: Translate, lines: list[str], singly: bool, count: bool = False) -> dict:
    def work() -> list[str]:
        return [translate([line])[0] for line in lines] if singly else translate(lines)

    if count:
        return {"operations": count_operations(work)}
    began = time.perf_counter()
    found = work()
    return {"speed": len(lines) / (time.perf_counter() - began), "found": found}


if __name__ == "__main__":
    warnings.simplefilter("ignore", padless.PadlessWarning)
    translate = {"ours": ours, "theirs": theirs}[sys.argv[1]](Path(sys.argv[2]), **json.loads(sys.argv[3]))
    for request in sys.stdin:
        print(json.dumps(answer(translate, **json.loads(request))), flush=True)
