"""What padless raises, and warns of, when the cause is the caller's to mend."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


class PadlessError(ValueError):
    """A mistake in the caller's files or settings. The message says what to change."""


class PadlessWarning(UserWarning):
    """The work went on, but not quite as asked: lines were skipped, split or cut."""


def notify(text: str) -> None:
    """Unlike `warnings.warn`, this is shown every time, and not only the first."""
    if (notices := _collected.get()) is None:
        warnings.warn_explicit(text, PadlessWarning, "padless", 0)
    else:
        notices.append(text)


@contextmanager
def collect_notices() -> Iterator[list[str]]:
    """Within it, this caller's notices go to the list. Those of other threads and tasks are left alone."""
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)
