"""Fonts that have a text's characters, and what to write for a character that none has."""

from collections.abc import Iterable
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties

from padless.errors import notify

USUAL = "DejaVu Sans"  # it comes with matplotlib
BOXES = "Last Resort"  # so does this, which has a box for every character
SHOWN = 5


class Fonts:
    def __init__(self, texts: Iterable[str]) -> None:
        """With the installed fonts that it takes to draw these texts."""
        self.families = [USUAL, "sans-serif"]  # the second is for a viewer of SVG that lacks the first
        self.missing = {character for text in texts for character in text if character.isprintable()}
        self.missing -= self._held_by(USUAL)
        regular = {
            font.name
            for font in font_manager.fontManager.ttflist
            if (font.style, font.weight) == ("normal", 400) and not font.name.startswith(BOXES)
        }
        for family in sorted(regular):
            if self.missing and (found := self._held_by(family)):
                self.families.insert(-1, family)
                self.missing -= found
        if self.missing:
            some = " ".join(sorted(self.missing)[:SHOWN])
            if len(self.missing) > SHOWN:
                some += " ..."
            notify(f"no font here has {some}, so code points are drawn. Install one, or draw an .svg.")

    def legible(self, text: str) -> str:
        return " ".join("".join(map(self._drawn, text)).split())

    def _drawn(self, character: str) -> str:
        if character in self.missing:
            return f"U+{ord(character):04X} "
        return character if character.isprintable() else repr(character)[1:-1]

    def _held_by(self, family: str) -> set[str]:
        with suppress(OSError, RuntimeError, ValueError):  # a font that is gone, or holds only bitmaps
            path = font_manager.findfont(FontProperties(family=[family]), fallback_to_default=False)
            font = font_manager.get_font(path)
            return {character for character in self.missing if font.get_char_index(ord(character))}
        return set()
