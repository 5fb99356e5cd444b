"""Grids of attention maps. They share one set of axes, measured in pixels: hundreds of axes draw slowly."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from padless.plots.fonts import Fonts
from padless.plots.picture import BLUE, GREY, INK, Picture

DPI = 100
COLOURS = LinearSegmentedColormap.from_list("attention", ["white", "#a8c8ee", BLUE, "#0b1f4d"])
CONTRAST = 0.6  # an exponent: attention that is spread thinly still shows
MUTED = "#59636e"
MARGIN, GAP, HEADING, CAPTION = 24, 14, 64, 24
SMALLEST_CELL, LARGEST_CELL, USUAL_SIDE, NARROWEST = 11, 28, 1500, 460
KEY = 140
LABELLED_EVERY = 4  # maps, so that tokens stay in sight when a large picture is enlarged
LONGEST_LABEL = 24  # characters


@dataclass
class Grid:
    """Maps that have the same queries, down the side, and the same keys, along the top."""

    title: str
    explanation: str
    maps: dict[str, np.ndarray]  # by caption, row after row
    columns: int
    queries: list[str]
    keys: list[str]

    @property
    def rows(self) -> int:
        return ceil(len(self.maps) / self.columns)


def draw_attention(grids: Sequence[Grid], path: Path | None) -> Picture:
    is_svg = path is not None and path.suffix.lower() == ".svg"  # whose viewer brings the fonts
    fonts = Fonts([] if is_svg else [label for grid in grids for label in (*grid.queries, *grid.keys)])
    side = max(max(grid.columns * len(grid.keys), grid.rows * len(grid.queries)) for grid in grids)
    sheet = _Sheet(fonts.families, int(np.clip(USUAL_SIDE / side, SMALLEST_CELL, LARGEST_CELL)))

    def legible(labels: list[str]) -> list[str]:
        shown = map(fonts.legible, labels)
        return [one if len(one) <= LONGEST_LABEL else f"{one[: LONGEST_LABEL - 1]}…" for one in shown]

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for grid in grids:
            sheet.add(replace(grid, queries=legible(grid.queries), keys=legible(grid.keys)))
        picture = sheet.finish()
        if path is not None:
            picture.save(path)
    return picture


class _Sheet:
    """Grows downwards. Every property is given, so the host's style does not show."""

    def __init__(self, families: list[str], cell: int) -> None:
        self.families, self.cell, self.label_size = families, cell, min(0.9 * cell, 15)
        self.picture = Picture(dpi=DPI, facecolor="white")
        self.picture.set_layout_engine("none")
        self.axes = self.picture.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
        self.right, self.bottom = NARROWEST, MARGIN

    def add(self, grid: Grid) -> None:
        self._write(MARGIN, self.bottom, grid.title, 19, va="top")
        self._write(MARGIN, self.bottom + 27, grid.explanation, 13, va="top", color=MUTED)
        cell, size = self.cell, self.label_size
        width, height = cell * len(grid.keys), cell * len(grid.queries)
        across, down = max(width, self._widest(list(grid.maps), 12)) + GAP, height + CAPTION + GAP
        beside, above = (self._widest(labels, size) + 6 for labels in (grid.queries, grid.keys))
        for number, (caption, weights) in enumerate(grid.maps.items()):
            row, column = divmod(number, grid.columns)
            x = MARGIN + column * across + (column // LABELLED_EVERY + 1) * beside
            y = self.bottom + HEADING + row * down + (row // LABELLED_EVERY + 1) * above
            if column % LABELLED_EVERY == 0:
                for place, label in enumerate(grid.queries):
                    self._write(x - 6, y + (place + 0.5) * cell, label, size, ha="right")
            if row % LABELLED_EVERY == 0:
                for place, label in enumerate(grid.keys):
                    self._write(x + (place + 0.5) * cell, y - 6, label, size, rotation=90)
            self._paint(weights, x, y, width, height)
            self._write(x, y + height + CAPTION / 2, caption, 12, color=MUTED)
            self.right = max(self.right, x + across - GAP)
        self.bottom = y + down + GAP

    def finish(self) -> Picture:
        """With the key to the colours at the top right."""
        left = self.right - KEY
        self._paint(np.linspace(0, 1, KEY)[None], left, MARGIN - 6, KEY, 8)
        for weight in 0, 0.5, 1:
            self._write(left + weight * KEY, MARGIN + 12, f"{weight:g}", 11, ha="center", color=MUTED)
        width, height = self.right + MARGIN, self.bottom - GAP
        self.axes.set(xlim=(0, width), ylim=(height, 0))
        self.picture.set_size_inches(width / DPI, height / DPI)
        return self.picture

    def _paint(self, weights: np.ndarray, x: int, y: int, width: int, height: int) -> None:
        self.axes.imshow(
            weights,
            COLOURS,
            PowerNorm(CONTRAST, 0, 1),
            extent=(x, x + width, y + height, y),
            origin="upper",
            aspect="auto",
            interpolation="none",
        )
        self.axes.add_artist(Rectangle((x, y), width, height, fill=False, edgecolor=GREY, linewidth=0.7))

    def _write(self, x: float, y: float, text: str, size: float, **style: str | int) -> None:
        font = FontProperties(family=self.families, size=size * 72 / DPI)
        label = self.axes.text(x, y, text, fontproperties=font, parse_math=False, usetex=False)
        label.update({"color": INK, "va": "center", "rotation_mode": "anchor"} | style)

    def _widest(self, texts: list[str], size: float) -> int:
        font = FontProperties(family=self.families, size=size)
        return ceil(max(text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts))
