"""How the functions that take no handles report a failure, or that they have no effect."""

from __future__ import annotations

import operator
import warnings

from ._core import XSched
from ._types import XResult


class XSchedError(RuntimeError):
    """A call of the library failed, with this `result`."""

    result = XResult.kXSchedErrorUnknown


def check(result: XResult) -> None:
    if result != XResult.kXSchedSuccess:
        error = XSchedError(f"{result.name}: {XSched.XGetLastError()}")
        error.result = result
        raise error


def within(what: str, value: int, least: int, most: int) -> int:
    value = operator.index(value)
    if not least <= value <= most:
        raise ValueError(f"{what} is from {least} to {most}, not {value}")
    return value


def warn_unless_preloaded(what: str, stacklevel: int = 3) -> None:
    if not XSched.XIsPreloaded()[1]:
        warnings.warn(
            f"xsched is not preloaded, so {what} has no effect on this program's kernels. "
            "Start it with `xsched run -- python ...`.",
            RuntimeWarning,
            stacklevel=stacklevel,
        )
