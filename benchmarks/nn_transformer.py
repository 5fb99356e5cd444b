"""The training peer: python -m benchmarks.nn_transformer DATA MODEL PRECISION MODE.

For each line of input, it trains on the same batches and prints tokens a second.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from benchmarks.measure import BATCH_TOKENS_EACH, DROPOUT, SMALL, VOCAB_SIZE
from padless import Tokenizer
from padless.torch import sinusoidal_positions

STEPS = 12


def drop_out_residuals_only(layers: nn.Module) -> None:
    """Where padless and the paper have dropout. By default torch.nn has it in two more places, at a cost."""
    for module in layers.modules():
        if isinstance(module, nn.MultiheadAttention):
            module.dropout = 0.0
        elif isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
            module.dropout = nn.Identity()


class Peer(nn.Module):
    def __init__(self, words: int, size: dict[str, int]) -> None:
        super().__init__()
        width = size["d_model"]
        self.tokens = nn.Embedding(words, width)
        nn.init.normal_(self.tokens.weight, std=width**-0.5)
        self.positions, self.dropout = nn.Buffer(sinusoidal_positions(256, width)), nn.Dropout(DROPOUT)
        shape = size["num_heads"], size["encoder_layers"], size["decoder_layers"], size["d_ff"]
        self.layers = nn.Transformer(width, *shape, DROPOUT, batch_first=True, norm_first=True)
        drop_out_residuals_only(self.layers)

    def embed(self, ids: torch.Tensor) -> torch.Tensor:
        return self.dropout(
            self.tokens(ids) * self.tokens.embedding_dim**0.5 + self.positions[: ids.shape[1]]
        )

    def forward(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        padding = source == 0
        later = nn.Transformer.generate_square_subsequent_mask(target.shape[1] - 1, target.device)
        masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding, "tgt_mask": later}
        decoded = self.layers(self.embed(source), self.embed(target[:, :-1]), **masks, tgt_is_causal=True)
        logits = (decoded @ self.tokens.weight.T).flatten(0, 1)
        return nn.functional.cross_entropy(
            logits, target[:, 1:].flatten(), ignore_index=0, label_smoothing=0.1
        )


def sorted_batches(
    sides: list[list[str]], tokenizer: Tokenizer, tokens: int, seed: int
) -> list[list[torch.Tensor]]:
    sources, targets = ([tokenizer.encode([text])[0] for text in side] for side in sides)
    order = np.lexsort((list(map(len, sources)), list(map(len, targets))))
    numbers = np.cumsum([len(targets[n]) + 1 for n in order]) // tokens
    return [
        [
            pad_sequence(
                [torch.tensor([*start, *side[n], tokenizer.end_id]) for n in order[numbers == number]], True
            )
            for side, start in ((sources, []), (targets, [tokenizer.start_id]))
        ]
        for number in np.random.default_rng(seed).permutation(numbers[-1])[:STEPS]
    ]


def main(folder: str, model_folder: str, precision: str, mode: str) -> None:
    sides = [Path(folder, f"train.{language}").read_text("utf-8").splitlines() for language in ("en", "de")]
    model = Peer(VOCAB_SIZE, SMALL)
    batches = sorted_batches(sides, Tokenizer.load(model_folder), BATCH_TOKENS_EACH, 0)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), fused=True)
    forward = torch.compile(model, dynamic=True) if mode == "compiled" else model
    tokens = sum(int(target[:, 1:].count_nonzero()) for _, target in batches)
    for _ in sys.stdin:
        began = time.perf_counter()
        for source, target in batches:
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
                loss = forward(source, target)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        print(tokens / (time.perf_counter() - began), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
