"""The package's exceptions."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._results import Results


class Error(Exception):
    """Anything that a command reports as an error, with its message."""


class UsageError(Error, ValueError):
    """Bad arguments or input, for which the command exits 2."""


class Failure(Error):
    """A check or a run that failed, for which the command exits 1."""

    results: Results | None = None
    """The rows that the command gave all the same."""


class NotApplicable(Error):
    """Raised by an algorithm's function for a job that it cannot serve. The row is skipped."""


class GatherkitWarning(UserWarning):
    """What a command would print as a warning."""
