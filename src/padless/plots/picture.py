"""A figure that needs no pyplot, and the look that all pictures share."""

from io import BytesIO
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from padless.data.lines import File
from padless.plots.destination import picture_path

INK, BLUE, GREY = "#22272e", "#2563b8", "#a9b1bb"
TEXT_AS_TEXT: Any = {
    "text.parse_math": False,  # a "$" is a dollar
    "text.usetex": False,
    "svg.fonttype": "none",  # so that it can be searched and copied
    "pdf.fonttype": 42,
}


class Picture(Figure):
    def save(self, file: File) -> None:
        """As .png, .svg or .pdf. If drawing fails, the file is left as it was."""
        path = picture_path(file)
        path.write_bytes(self._rendered(path.suffix[1:].lower()))

    def _repr_png_(self) -> bytes:
        """Notebooks show a plain `Figure` only once pyplot has set them up."""
        return self._rendered("png")

    def _rendered(self, kind: str) -> bytes:
        with rc_context(TEXT_AS_TEXT):
            self.savefig(drawn := BytesIO(), format=kind, dpi="figure", facecolor=self.get_facecolor())
        return drawn.getvalue()
