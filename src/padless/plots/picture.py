"""A figure that needs no pyplot, and the look that all pictures share."""

from io import BytesIO
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from padless.data.files.lines import File
from padless.plots.destination import FORMATS, MARK, picture_path, save_picture

INK, BLUE, GREY = "#22272e", "#2563b8", "#a9b1bb"
# Text is kept as text, so that it can be searched and copied.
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
        save_picture(path, self.rendered(path.suffix.lower()))

    def _repr_png_(self) -> bytes:
        """Notebooks show a plain `Figure` only once pyplot has set them up."""
        return self.rendered(".png")

    def rendered(self, suffix: str) -> bytes:
        """A file's content, with the mark by which padless knows that it may replace it."""
        drawn, metadata = BytesIO(), {FORMATS[suffix].key: MARK}
        with rc_context(TEXT_AS_TEXT):
            self.savefig(
                drawn, format=suffix[1:], metadata=metadata, dpi="figure", facecolor=self.get_facecolor()
            )
        return drawn.getvalue()
