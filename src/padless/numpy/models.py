"""The whole models. The tasks run them through `model.wiring`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from padless.checkpoint import Checkpoint, Folder
from padless.errors import PadlessError
from padless.model import settings as s
from padless.model import wiring
from padless.model.layouts import PackedLayout
from padless.model.packing import Packed
from padless.numpy.layers import Decoder, Encoder, TokenEmbedding
from padless.numpy.parts import Linear, OutputTable, Pool, Table, no_dropout
from padless.numpy.weights import Weights


class Transformer:
    def __init__(self, weights: Weights, settings: s.TransformerSettings) -> None:
        self.settings = settings
        target = "embedding" if settings.share_embeddings else "target_embedding"
        table = weights.of(f"{target}.tokens" if settings.tie_embeddings else "output_tokens")
        self.output_table = OutputTable(table, settings.vocab_size, settings.d_model, settings.output_bias)
        self.target_embedding = TokenEmbedding(weights.of(target), settings)
        self.embedding = TokenEmbedding(weights.of("embedding"), settings)
        self.encoder = Encoder(
            weights.of("encoder"), s.EncoderSettings(**settings.stack(settings.encoder_layers))
        )
        self.decoder = Decoder(
            weights.of("decoder"), s.DecoderSettings(**settings.stack(settings.decoder_layers))
        )

    def attention_weights(self, source: Sequence[int], target: Sequence[int]) -> dict[str, list[np.ndarray]]:
        """Each layer's (1, heads, queries, keys) for one pair, under "encoder", "decoder" and "cross"."""
        weights: dict[str, list[np.ndarray]] = {"encoder": [], "decoder": [], "cross": []}
        sources, targets = Packed.of([source]), Packed.of([target])
        memory = wiring.encode(self, sources.ids, replace(sources.layout, weights=weights["encoder"]))
        own = replace(targets.layout, weights=weights["decoder"])
        cross = PackedLayout(targets.offsets, sources.offsets, weights=weights["cross"])
        wiring.decode(self, targets.ids, memory, own, cross)
        return weights


class TextEncoder:
    def __init__(self, weights: Weights, settings: s.TextEncoderSettings) -> None:
        self.settings, width = settings, settings.d_model
        self.embedding = TokenEmbedding(weights.of("embedding"), settings)
        self.encoder = Encoder(
            weights.of("encoder"), s.EncoderSettings(**settings.stack(settings.encoder_layers))
        )
        self.pool = None if settings.pooling == "none" else Pool(settings)
        self.pooler = None
        if settings.pooler != "none":
            self.pooler = Linear(weights.of("pooler"), width, width, settings.pooler)
        self.dropout = no_dropout
        self.head = Linear(weights.of("head"), width, len(settings.labels)) if settings.labels else None

    def attention_weights(self, ids: Packed, types: np.ndarray | None) -> list[np.ndarray]:
        """Each layer's (1, heads, length, length) for one text."""
        weights: list[np.ndarray] = []
        wiring.text_encoder(self, ids.ids, replace(ids.layout, weights=weights), types=types)
        return weights


class SeriesEncoder:
    def __init__(self, weights: Weights, settings: s.SeriesEncoderSettings) -> None:
        self.settings, width = settings, settings.d_model
        stack = s.EncoderSettings(**settings.of(s.BlockSettings, num_layers=settings.encoder_layers))
        self.patch = Linear(weights.of("patch"), settings.patch_features, width)
        self.positions = Table(weights.of("positions"), settings.patches, width)
        self.dropout = no_dropout
        self.encoder = Encoder(weights.of("encoder"), stack)
        self.pooler = Linear(
            weights.of("pooler"), settings.patches * width, settings.d_ff, settings.activation
        )
        self.head = Linear(weights.of("head"), settings.d_ff, 3 * settings.horizon)
        self.linear = Linear(weights.of("linear"), settings.history, settings.horizon)

    def flatten(self, x: np.ndarray) -> np.ndarray:
        """Each sequence's tokens side by side."""
        return x.reshape(-1, self.settings.patches * self.settings.d_model)


Network: TypeAlias = Transformer | TextEncoder | SeriesEncoder


def from_checkpoint(saved: Checkpoint, folder: Folder, precision: str, threads: int = 1) -> Network:
    """The matrices are packed for the products. All other weights stay where the checkpoint has them."""
    weights = Weights(saved, folder, precision, threads)
    network: Network
    match settings := saved.settings:
        case s.TransformerSettings():
            network = Transformer(weights, settings)
        case s.TextEncoderSettings():
            network = TextEncoder(weights, settings)
        case s.SeriesEncoderSettings():
            network = SeriesEncoder(weights, settings)
        case _:
            raise PadlessError(f"{folder} holds a bare {saved.config.kind}, which is no whole model")
    saved.check_fits(weights.taken, folder)
    return network
