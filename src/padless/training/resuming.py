"""The run that a folder holds: whether it can go on, and from where."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from padless import checkpoint
from padless.checkpoint import Checkpoint, is_unfinished
from padless.errors import PadlessError
from padless.training.options import Options
from padless.training.recipe import Schedule
from padless.training.state import Facts, TrainerState, read_header

MAY_CHANGE = "save_minutes", "tokens_at_once"  # they suit the machine, and do not shape the model
BUDGETS = "steps", "minutes"


class Changed(PadlessError):
    """The folder holds some other run than the one that was asked for."""


@dataclass
class SavedRun:
    folder: Path
    saved: Checkpoint
    state: TrainerState | None  # None if it has finished

    @classmethod
    def find(cls, folder: Path) -> "SavedRun | None":
        if not checkpoint.is_ours(folder):
            return None
        saved = checkpoint.read(folder)
        # The next save replaces the file, which Windows refuses while it is mapped.
        saved.weights = {name: weight.copy() for name, weight in saved.weights.items()}
        card = saved.config.training
        header = read_header(folder) if is_unfinished(card) else None
        if "given" not in card or (header and header.given != card["given"]):
            raise Changed(
                f"{folder} holds a model, but no run to resume. To train it further, start a new run with "
                f"--from {folder}."
            )
        return cls(folder, saved, header.state if header else None)

    @property
    def given(self) -> Facts:
        return self.saved.config.training["given"]

    def check_same(self, facts: Facts) -> None:
        """A setting that was left to padless may be given as what padless chose."""
        before = self.saved.config.settings | self.saved.config.training["recipe"] | self.given
        changes = [
            f"{name.replace('_data', ' data')} was {_shown(before.get(name))}, and is now {_shown(value)}"
            for name, value in facts.items()
            if name not in MAY_CHANGE and value != before.get(name)
        ]
        if changes:
            raise Changed(
                f"cannot resume {self.folder}: {'; '.join(changes)}. Undo that, or start a new run: with "
                f"--overwrite, or in another folder with --from {self.folder}."
            )

    def take_budget(self, options: Options) -> None:
        """A budget counts from the run's very beginning. It may grow, or change its unit."""
        state, card = self.state or self._finished_state(), self.saved.config.training
        used = {"steps": state.step, "minutes": state.seconds / 60}
        for name, budget in options.pick(*BUDGETS).items():
            before = card["given"].get(name)
            if budget == before or (self.state is None and budget == used[name]):
                return
            if budget <= (reached := max(before or 0, used[name])):
                raise Changed(
                    f"cannot resume {self.folder} with --{name} {budget:.10g}: the budget is for the whole "
                    f"run, and can only grow. Give more than {round(reached, 2):.10g}, or leave it out."
                )
            rate = state.rate / card["recipe"]["learning_rate"]
            schedule = Schedule(
                name != "steps", first_step=state.step, first_second=state.seconds, first_rate=rate
            )
            self.state = msgspec.structs.replace(state, schedule=schedule, allowed_seconds=None)
            card["given"] = {key: x for key, x in self.given.items() if key not in BUDGETS} | {name: budget}

    def _finished_state(self) -> TrainerState:
        """A finished run keeps no optimiser, so it goes on from its model and its card."""
        card = self.saved.config.training
        seconds = card["seconds"]
        if "minutes" in card["given"]:  # a very short budget may have been overrun
            seconds = min(seconds, 60 * card["given"]["minutes"])
        return TrainerState(
            schedule=Schedule(may_end_early=False),
            step=card["steps"],
            epochs=card["epochs"],
            tokens=round(card["tokens_per_second"] * seconds),
            seconds=seconds,
        )


def _shown(value: object) -> str:
    return "not given" if value is None else str(value)


def run_to_resume(folder: Path, facts: Facts, options: Options) -> SavedRun | None:
    if earlier := SavedRun.find(folder):
        earlier.check_same({name: value for name, value in facts.items() if name not in BUDGETS})
        earlier.take_budget(options)
    return earlier


def run_before_restart(folder: Path, facts: Facts, overwrite: bool) -> SavedRun | None:
    """After torchrun's restart, the folder may still hold what `overwrite` was to replace."""
    try:
        if earlier := SavedRun.find(folder):
            earlier.check_same(facts)
    except Changed:
        if overwrite:
            return None
        raise
    return None if earlier and overwrite and earlier.state is None else earlier
