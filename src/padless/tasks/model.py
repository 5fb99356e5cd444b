"""What every model that users hold has in common."""

from typing import Any, ClassVar

import msgspec

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint, Folder
from padless.core.errors import PadlessError, notify
from padless.data.tokenizer import Tokenizer
from padless.torch.machine import Machine
from padless.torch.running import Runner
from padless.torch.saving import from_checkpoint

LONGEST_TEXT = 1024  # tokens, for a model with no limit of its own


class TaskModel:
    """Made by a task's `train`, or by `padless.load`. Threads may share one."""

    verb: ClassVar[str]  # the command that runs it
    habits_kind: ClassVar[Any]  # reads the config's `task`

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
            self.habits = msgspec.convert(saved.config.task, self.habits_kind)
        except msgspec.ValidationError as error:
            raise checkpoint.damaged(f"{folder}/{checkpoint.CONFIG}", error) from None
        self.machine = Machine.choose(
            device, precision, threads, int8_keeps_score=self.habits.int8_keeps_score
        )
        self.runner = Runner.of(from_checkpoint(saved, folder), self.machine)
        self.threads = self.machine.threads if self.machine.device == "cpu" else 1

    @property
    def card(self) -> dict[str, Any]:
        """How the model was trained, and its validation scores."""
        return self.saved.config.training

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        checkpoint.write(self.saved, folder, overwrite)

    def export_onnx(self, folder: Folder, *, overwrite: bool = False) -> dict[str, Any]:
        """Write float32 ONNX graphs, once ONNX Runtime agrees with them. Gives what `export.json` holds."""
        from padless.export import export_onnx  # the export lies above the tasks

        return export_onnx(self, folder, overwrite)

    def plain_network(self) -> Any:
        """The PyTorch module, in float32 on the CPU and with no stand-ins. It shares this model's weights."""
        return from_checkpoint(self.saved, "the model").requires_grad_(False)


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
