"""What every model that users hold has in common."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import msgspec

import padless.numpy
from padless import checkpoint
from padless.checkpoint import Checkpoint, Folder
from padless.data.tokens.tokenizer import Tokenizer
from padless.errors import PadlessError, notify
from padless.runtime.machine import Machine
from padless.runtime.runner import Runner

LONGEST_TEXT = 1024  # tokens, for a model with no limit of its own


class TaskModel:
    """Made by a task's `train`, or by `padless.load`. Threads may share one."""

    verb: ClassVar[str]  # the command that runs it
    learns_in_int8: ClassVar[bool] = True  # from scratch, as well as in float32
    fine_tunes_in_int8: ClassVar[bool] = False  # despite the outliers of pretrained models
    task_settings_type: ClassVar[Any]  # reads the config's `task`

    def __init__(
        self,
        saved: Checkpoint,
        folder: Folder = "the model",
        *,
        precision: str = "auto",
        device: str | None = None,
        threads: int | None = None,
    ) -> None:
        self.saved, self.settings = saved, saved.settings
        if hasattr(self.settings, "vocab_size"):
            self.tokenizer = Tokenizer.of(saved, folder)
        try:
            self.task_settings = msgspec.convert(saved.config.task, self.task_settings_type)
        except msgspec.ValidationError as error:
            raise checkpoint.damaged(f"{folder}/{checkpoint.CONFIG}", error) from None
        self._asked_for: dict[str, Any] = {"precision": precision, "device": device, "threads": threads}
        self.machine = Machine.choose(
            device, precision, threads, int8_keeps_score=self.task_settings.int8_keeps_score
        )
        self.runner = Runner.of(saved, folder, self.machine)
        self.threads = self.machine.threads if self.machine.device == "cpu" else 1

    @property
    def card(self) -> dict[str, Any]:
        """How the model was trained, and its validation scores."""
        return self.saved.config.training

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        checkpoint.save(self.saved, folder, overwrite)

    def export_onnx(self, folder: Folder, *, overwrite: bool = False) -> dict[str, Any]:
        """Write float32 ONNX graphs, once ONNX Runtime agrees with them. Gives what `export.json` holds."""
        from padless.export import export_onnx  # the export lies above the tasks

        return export_onnx(self, folder, overwrite)

    def exact_network(self) -> padless.numpy.Network:
        """In float32 on the CPU, wherever and however this model runs."""
        return padless.numpy.from_checkpoint(self.saved, "the model", "float32")

    def __reduce__(self) -> tuple[Callable[[], "TaskModel"], tuple[()]]:
        """A copy is built anew from the checkpoint, since packed weights suit only one kind of processor."""
        return partial(type(self), self.saved, **self._asked_for), ()


class Troubles:
    """Counts the inputs that could not be taken as they were, to tell of each kind once."""

    def __init__(self, noun: str, strict: bool) -> None:
        self.noun, self.strict = noun, strict
        self.found: dict[str, list[int]] = {}  # the first input with each trouble, and how many had it

    def note(self, number: int, trouble: str) -> None:
        if self.strict:
            raise PadlessError(f"{self.noun} {number} would be {trouble}")
        self.found.setdefault(trouble, [number, 0])[1] += 1

    def warn(self) -> None:
        for trouble, (first, count) in self.found.items():
            many = f"{count:,} {self.noun}s, from {self.noun} {first} on, were"
            which = f"1 {self.noun}, {self.noun} {first}, was" if count == 1 else many
            notify(f"{which} {trouble}")
