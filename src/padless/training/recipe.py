"""How a model is trained: the settings of its optimiser and its noise, and its learning-rate schedule."""

import math
from dataclasses import dataclass

import msgspec

WARM_UP, DECAY = 0.08, 0.7  # shares of a budget
LONGEST_WARM_UP = 200  # steps
PATIENCE = 4  # checks without a gain, and a fifth of the run, make a stall
SMALLEST_GAIN = 0.002  # in validation loss


class Recipe(msgspec.Struct, kw_only=True, frozen=True):
    batch_tokens: int  # for all workers together
    learning_rate: float
    weight_decay: float
    label_smoothing: float = 0.1
    subword_dropout: float = 0.0
    token_dropout: float = 0.0  # hides whole tokens from an encoder
    gradient_sample: float = (
        0.0  # on a CPU, the share of the vocabulary that the loss's gradient goes through
    )
    muon: bool = True  # for the layers' matrices; otherwise AdamW takes those too
    frozen: tuple[str, ...] = ()  # the parts with these names stay as they are
    seed: int = 0


@dataclass
class Schedule:
    """Rises, holds, then falls to zero: by the end of the budget, or soon after validation stalls."""

    may_end_early: bool
    best_loss: float | None = None
    best_step: int = 0
    checks_since_best: int = 0
    stalled_at: int | None = None
    # A run that is given a larger budget rises, holds and falls again over the part that was added.
    first_step: int = 0
    first_second: float = 0.0
    first_rate: float = 0.0  # from which it rises

    def note(self, step: int, valid_loss: float) -> None:
        self.checks_since_best += 1
        if valid_loss < (math.inf if self.best_loss is None else self.best_loss - SMALLEST_GAIN):
            self.best_loss, self.best_step, self.checks_since_best = valid_loss, step, 0
        stalled = self.checks_since_best >= PATIENCE and self.best_step < 0.8 * step
        if stalled and self.may_end_early and self.stalled_at is None:
            self.stalled_at = step

    def wound_down(self, step: int) -> float:
        """From 0 to 1 over the steps that follow a stall."""
        return 0.0 if self.stalled_at is None else (step - self.stalled_at) / (0.25 * self.stalled_at)

    def rate(self, step: int, spent: float) -> float:
        """As a share of the peak. `spent` is the share of the budget that is gone, or 0 with none."""
        rising = max(self.first_rate, (step + 1 - self.first_step) / LONGEST_WARM_UP, spent / WARM_UP)
        return max(0.0, min(rising, 1.0, (1 - spent) / DECAY) * (1 - self.wound_down(step)))
