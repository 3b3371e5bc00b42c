"""Exceptions in Python code that the engine called, as text for a record or a message."""

import os
import traceback

_PACKAGE = os.path.dirname(__file__) + os.sep


class Mistake(ValueError):
    """Something that the user can put right, and that a traceback would not help with."""


def describe(error: BaseException) -> tuple[str, bool]:
    """The error with the author's part of its traceback, and whether it is a mistake in what was given."""
    if isinstance(error, Mistake):
        return str(error), True
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith((_PACKAGE, "<frozen "))]
    return "".join(report.format()).rstrip(), False
