"""The contenders in the translation benchmark.

Both go from text to text, with the same tokenizer. `steps` forces that many decoding steps for every line,
on untrained weights; padless then drops no beams either.
"""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import padless
from benchmarks.measure import serve
from padless.host.cores import usable_cores

Translate = Callable[[list[str]], list[str]]


def ours(model: str, beam: int, steps: int | None, prunes: bool = True) -> Translate:
    translator = padless.load(model, precision="int8", device="cpu")
    if steps is None and prunes:
        return lambda lines: translator.translate(lines, beam=beam)
    streams = translator.streams
    if steps is not None:
        streams.settings = type(streams.settings)(output_ratio=0, output_slack=steps - 1)
    search = replace(translator.search(beam), margin=math.inf, lookahead=math.inf)
    if steps is None:
        search = replace(search, lookahead=translator.search(beam).lookahead)

    def translate(lines: list[str]) -> list[str]:
        found = streams.translate(lines, search)
        assert steps is None or all(one.was_cut for one in found)
        return [one.choices[0] for one in found]

    return translate


def theirs(model: str, beam: int, steps: int | None, batch: int, threads: int) -> Translate:
    import ctranslate2

    tokenizer = padless.Tokenizer(
        Path(model, "tokenizer.json").read_text("utf-8"),
        json.loads(Path(model, "config.json").read_text())["special_tokens"],
    )
    translator = ctranslate2.Translator(
        f"{model}-ctranslate2",
        compute_type="int8",
        inter_threads=usable_cores() // threads,
        intra_threads=threads,
    )
    lengths = {} if steps is None else {"min_decoding_length": steps, "max_decoding_length": steps}

    def translate(lines: list[str]) -> list[str]:
        sources = [list(map(str, ids)) for ids in tokenizer.encode(lines)]
        results = translator.translate_batch(
            sources, max_batch_size=batch, beam_size=beam, **lengths
        )  # it sorts
        return tokenizer.decode(result.hypotheses[0] for result in results)

    return translate


if __name__ == "__main__":
    serve({"ours": ours, "theirs": theirs})
