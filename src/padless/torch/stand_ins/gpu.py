"""Stand-ins for a GPU: each layer and the loss under `torch.compile`, once the work will repay it."""

import shutil
import time
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import TypeVar

import torch
from torch import Tensor, nn

from padless.errors import notify
from padless.model.layouts import Layout
from padless.torch.fast.placing import place
from padless.torch.layers import DecoderLayer, EncoderLayer
from padless.torch.parts import Table
from padless.torch.stand_ins.swap import Model, swap_parts

SECONDS_BEFORE_COMPILING = 20  # of steady work; compiling takes about as long, and short jobs would lose
LONGEST_GAP = 1.0  # seconds between two calls that still count as steady work

Result = TypeVar("Result")


def compiled(model: Model, device: str) -> Model:
    """A twin for packed tokens and cached steps. It shares the model's weights and its mode."""
    if not can_compile(device):
        return model
    compiler = _Compiler()

    def stand_in(part: nn.Module) -> object:
        match part:
            case EncoderLayer():
                return partial(_encoder_layer, compiler, part)
            case DecoderLayer():
                return _DecoderLayer(compiler, part)
            case Table():
                return _Table(compiler, part)
        return None

    return swap_parts(model, stand_in)


def can_compile(device: str) -> bool:
    return device.startswith("cuda") and bool(
        find_spec("triton") and (shutil.which("gcc") or shutil.which("clang"))
    )


@cache
def _compile(function: Callable[..., Result]) -> Callable[..., Result]:
    """Layers of one kind share a graph, since weights are its inputs, and so do batches of every size."""
    return torch.compile(function, dynamic=True)


class _Compiler:
    def __init__(self) -> None:
        self.busy, self.called, self.failed = 0.0, time.monotonic(), False

    def __call__(self, function: Callable[..., Result], *arguments: object) -> Result:
        now = time.monotonic()
        if now - self.called < LONGEST_GAP:
            self.busy += now - self.called
        self.called = now
        if self.busy >= SECONDS_BEFORE_COMPILING and not self.failed:
            from torch._dynamo.exc import TorchDynamoException
            from torch._functorch import config as autograd
            from torch.fx.experimental import _config as shapes

            try:
                with (
                    # Sizes that are equal by chance may differ later.
                    shapes.patch(use_duck_shape=False),  # type: ignore[attr-defined]
                    # Compiled later, the backward graph would fail where nothing can catch it.
                    autograd.patch(force_non_lazy_backward_lowering=True),
                ):
                    return _compile(function)(*arguments)
            except TorchDynamoException as error:
                self.failed = True
                notify(f"torch.compile failed, so this runs more slowly: {str(error).splitlines()[0]}")
        return function(*arguments)


def _encoder_layer(compiler: _Compiler, layer: EncoderLayer, x: Tensor, mask: Layout) -> Tensor:
    return compiler(EncoderLayer.forward, layer, x, place(mask, layer.attention.attend, x))


class _DecoderLayer:
    def __init__(self, compiler: _Compiler, layer: DecoderLayer) -> None:
        self.compiler, self.layer = compiler, layer
        self.cross_attention, self.cross_attention_norm = layer.cross_attention, layer.cross_attention_norm

    def __call__(self, x: Tensor, memory: Tensor | None, target_mask: Layout, memory_mask: Layout) -> Tensor:
        own = place(target_mask, self.layer.attention.attend, x)
        cross = None if self.cross_attention is None else place(memory_mask, self.cross_attention.attend, x)
        return self.compiler(DecoderLayer.forward, self.layer, x, memory, own, cross)


class _Table:
    def __init__(self, compiler: _Compiler, table: Table) -> None:
        self.table, self.scores = table, table.scores
        self.loss, self.best = (partial(compiler, method, table) for method in (Table.loss, Table.best))

    def __call__(self, ids: Tensor) -> Tensor:
        return self.table(ids)
