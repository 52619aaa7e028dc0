"""Finds libxsched.so, and calls its functions."""

from __future__ import annotations

import ctypes
import operator
import os
from pathlib import Path

from ._types import XResult

_NAME = "libxsched.so"


def _load() -> ctypes.CDLL:
    """Prefers a copy that the process has already loaded, whose queues a second copy would not know."""
    package = Path(__file__).resolve().parent
    in_wheel, in_tarball = package / _NAME, package.parent.parent / _NAME
    candidates = [(None, 0), (_NAME, os.RTLD_NOLOAD), (str(in_wheel), 0), (str(in_tarball), 0), (_NAME, 0)]
    faults = []
    for name, mode in candidates:
        try:
            found = ctypes.CDLL(name, mode)
        except OSError as why:
            if not mode:
                faults.append(str(why))
            continue
        if hasattr(found, "XGetLastError"):
            return found
    raise RuntimeError(f"cannot load {_NAME}; put its folder in LD_LIBRARY_PATH: {'; '.join(faults)}")


_library = _load()
_library.XGetLastError.restype = ctypes.c_char_p


def _clamp(value: int, least: int, most: int) -> int:
    """Keeps `value` in range. ctypes would drop its upper bits, and could so make a bad value valid."""
    if isinstance(value, ctypes._SimpleCData):  # As a function with `argtypes` would take it.
        value = value.value or 0
    return max(least, min(operator.index(value), most))


def i32(value: int) -> ctypes.c_int32:
    return ctypes.c_int32(_clamp(value, -(2**31), 2**31 - 1))


def i64(value: int) -> ctypes.c_int64:
    return ctypes.c_int64(_clamp(value, -(2**63), 2**63 - 1))


def u64(value: int) -> ctypes.c_uint64:
    """Also for `size_t` and pointers."""
    return ctypes.c_uint64(_clamp(value, 0, 2**64 - 1))


def c_text(value: str) -> bytes | None:
    """Null for a text with a zero in it, of which C would take only a part."""
    text = str.encode(value, errors="surrogatepass")
    return None if b"\0" in text else text


def call(name: str, *arguments: object) -> XResult:
    """Calls a function of the C API. Other Python threads run meanwhile."""
    code = getattr(_library, name)(*arguments)
    try:
        return XResult(code)
    except ValueError:  # A callback may return anything.
        return XResult.kXSchedErrorUnknown


def make(name: str, *arguments: object) -> tuple[XResult, int]:
    """Calls a function whose first parameter is a place for a handle. The handle is 0 after a failure."""
    handle = ctypes.c_uint64()
    return call(name, ctypes.byref(handle), *arguments), handle.value


def read_text(name: str) -> tuple[XResult, str]:
    """Calls a function whose parameters are a place for a short text, and its size."""
    text = ctypes.create_string_buffer(256)
    return call(name, text, u64(len(text))), text.value.decode(errors="replace")


def last_error() -> str:
    text: bytes = _library.XGetLastError()
    return text.decode(errors="replace")


def has_work() -> bool:
    """Whether a device has commands of this process that have yet to end."""
    answer = ctypes.c_int32()
    call("xsched_has_work", ctypes.byref(answer))
    return bool(answer.value)
