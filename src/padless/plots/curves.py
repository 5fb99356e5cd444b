"""A run's learning curves."""

from collections.abc import Sequence
from pathlib import Path

from padless.plots.destination import write_whole
from padless.plots.picture import BLUE, Picture

TITLES = {"loss": "Training loss", "valid_loss": "Validation loss", "learning_rate": "Learning rate"}


def draw_curves(records: Sequence[dict[str, float]], file: Path) -> None:
    """The file is in the run's own folder, and is drawn again at each save."""
    # Fixed margins: having Matplotlib fit them would double the time that this takes from a budget.
    figure = Picture((11, 3.3), dpi=100)
    panels = figure.subplots(1, 3, sharex=True, gridspec_kw={"left": 0.05, "right": 0.98, "bottom": 0.15})
    for axes, (name, title) in zip(panels, TITLES.items(), strict=True):
        steps, values = ([one[key] for one in records if name in one] for key in ("step", name))
        axes.plot(steps, values, color=BLUE, marker="." if name == "valid_loss" else "")
        if name == "valid_loss" and values:
            title += f": best {min(values):.4g}, at step {steps[values.index(min(values))]:,}"
        axes.set_title(title, loc="left", size=11)
        axes.set_xlabel("step")
        axes.locator_params(nbins=5)
        axes.spines[["top", "right"]].set_visible(False)
    write_whole(file, figure.rendered(".png"))
