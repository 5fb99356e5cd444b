"""What padless raises, and warns of, when the cause is the caller's to mend."""

import warnings


class PadlessError(ValueError):
    """A mistake in the caller's files or settings. The message says what to change."""


class PadlessWarning(UserWarning):
    """The work went on, but not quite as asked: lines were skipped, split or cut."""


def notify(text: str) -> None:
    """Unlike `warnings.warn`, this is shown every time, and not only the first."""
    warnings.warn_explicit(text, PadlessWarning, "padless", 0)
