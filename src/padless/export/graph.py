"""One function of a network as an ONNX file, and how far ONNX Runtime's answers are from padless's."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from padless.data.files.arrays import Arrays

OPSET = 18
Axes = dict[int, str]  # the names of those whose size is free


@dataclass
class Graph:
    network: nn.Module
    function: Callable[..., Any]  # of the network, and of the inputs by name
    inputs: dict[str, Axes]
    outputs: list[str]
    example: Arrays  # its free sizes must differ from each other and exceed 1, or they are taken to be fixed
    trials: list[tuple[Arrays, list[np.ndarray]]]  # inputs of other sizes, with the outputs that are right

    def write(self, path: Path) -> None:
        free = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.inputs.values())
        with _quietly():
            program: Any = torch.onnx.export(
                _Traced(self).eval(),
                tuple(torch.tensor(self.example[name]) for name in self.inputs),
                input_names=list(self.inputs),
                output_names=self.outputs,
                dynamic_shapes=(free,),
                opset_version=OPSET,
                verbose=False,
            )
            graph = program.model.graph
            program.rename_axes(
                {
                    str(value.shape[axis]): name
                    for value in graph.inputs
                    for axis, name in self.inputs[value.name].items()
                }
            )
            # The exporter notes where each node came from: stack traces, with this machine's paths.
            values = [value for node in graph.all_nodes() for value in node.outputs]
            for noted in graph, *graph.all_nodes(), *graph.inputs, *graph.initializers.values(), *values:
                noted.metadata_props.clear()
            program.save(path)

    def largest_difference(self, path: Path, threads: int) -> float:
        session = open_session(path, threads)
        return max(
            difference(found, right)
            for inputs, outputs in self.trials
            for found, right in zip(
                session.run(None, {name: inputs[name] for name in self.inputs}), outputs, strict=True
            )
        )


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def difference(found: np.ndarray, right: np.ndarray) -> float:
    """The largest. It is relative for values larger than 1: float32 holds 10,000 only to a thousandth."""
    if found.shape != right.shape:
        return math.inf
    largest = float(np.max(np.abs(found - right) / np.maximum(np.abs(right), 1)))
    return math.inf if math.isnan(largest) else largest


class Contents(NamedTuple):
    """Of one model's export."""

    graphs: dict[str, Graph]  # by file name
    tokenizer: str | None
    facts: dict[str, object]  # for the manifest


class _Traced(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.network, self.function, self.names = graph.network, graph.function, list(graph.inputs)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(self.network, **dict(zip(self.names, inputs, strict=True)))


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own deprecations, and logs which other packages it misses."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
