"""Lets the library call Python functions, and keeps each alive for exactly as long as it may be called."""

from __future__ import annotations

import atexit
import ctypes
import itertools
import time
import traceback
from dataclasses import dataclass
from typing import Callable

from ._library import call, i32, i64, make, u64
from ._types import (
    HwCommandHandle,
    HwQueueHandle,
    XPreemptLevel,
    XQueueHandle,
    XQueueResumeFlag,
    XQueueState,
    XQueueSuspendFlag,
    XResult,
)

_PATIENCE_AT_EXIT = 0.5

QueueCallback = Callable[[HwQueueHandle], object]
"""Fails by raising, or by returning an `XResult` that says so. Any other value is success."""


@dataclass
class _Callback:
    function: QueueCallback
    finalize: Callable[[], object] | None = None
    command: HwCommandHandle = 0


# C gets only a key of `_callbacks` as its `data`, and the two functions below, which are never freed.
_keys = itertools.count(1)
_callbacks: dict[int, _Callback] = {}
_commands: set[HwCommandHandle] = set()
_keys_of_custom_queues: dict[HwQueueHandle, int] = {}
_queues_that_call_back: set[XQueueHandle] = set()


def _run(hwq: HwQueueHandle, key: int) -> int:
    try:
        result = _callbacks[key].function(hwq)
    except BaseException:  # ctypes would swallow it, and return an arbitrary number.
        traceback.print_exc()
        return XResult.kXSchedErrorUnknown
    return result if isinstance(result, XResult) else XResult.kXSchedSuccess


def _finalize(key: int) -> None:
    callback = _callbacks.pop(key)
    _commands.discard(callback.command)
    if callback.finalize:
        callback.finalize()


_RUN = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64, ctypes.c_size_t)(_run)
_FINALIZE = ctypes.CFUNCTYPE(None, ctypes.c_size_t)(_finalize)


def _keep(callback: _Callback) -> int:
    if not callable(callback.function) or not (callback.finalize is None or callable(callback.finalize)):
        raise TypeError("a callback must be callable")
    key = next(_keys)
    _callbacks[key] = callback
    return key


def make_command(
    launch: QueueCallback, finalize: Callable[[], object] | None
) -> tuple[XResult, HwCommandHandle]:
    callback = _Callback(launch, finalize)
    key = _keep(callback)
    result, callback.command = make("HwCommandCreateCallbackEx", _RUN, _FINALIZE, u64(key))
    if result == XResult.kXSchedSuccess:
        _commands.add(callback.command)
    else:
        del _callbacks[key]
    return result, callback.command


def make_custom_queue(device: str, synchronize: QueueCallback | None) -> tuple[XResult, HwQueueHandle]:
    if "\0" in device:
        raise ValueError("a device's name cannot have a null character in it")
    if synchronize is None:
        return make("HwQueueCreateCustom", device.encode(), None, None)
    key = _keep(_Callback(synchronize))
    result, hwq = make("HwQueueCreateCustom", device.encode(), _RUN, u64(key))
    if result == XResult.kXSchedSuccess:
        _keys_of_custom_queues[hwq] = key
    else:
        del _callbacks[key]
    return result, hwq


def note_submission(xq: XQueueHandle, hw_cmd: HwCommandHandle) -> None:
    if hw_cmd in _commands:
        _queues_that_call_back.add(xq)


def forget_xqueue(xq: XQueueHandle) -> None:
    _queues_that_call_back.discard(xq)


def forget_hw_queue(hwq: HwQueueHandle) -> None:
    _callbacks.pop(_keys_of_custom_queues.pop(hwq, 0), None)


def _is_ready(xq: XQueueHandle) -> bool:
    state = ctypes.c_int32()
    call("XQueueQuery", u64(xq), ctypes.byref(state))
    return state.value == XQueueState.kQueueStateReady


@atexit.register
def _stop_calling_back() -> None:
    """A thread that enters an interpreter which is shutting down takes the process with it.

    Suspension is the last resort, since work behind a closed gate can hold up a framework's own teardown.
    """
    busy = [xq for xq in list(_queues_that_call_back) if _is_ready(xq)]
    for xq in busy:
        call("XQueueSuspend", u64(xq), i64(XQueueSuspendFlag.kQueueSuspendFlagNone))
        call("XQueueSetPreemptLevel", u64(xq), i32(XPreemptLevel.kPreemptLevelDeactivate))
        call("XQueueResume", u64(xq), i64(XQueueResumeFlag.kQueueResumeFlagDropCommands))
    deadline = time.monotonic() + _PATIENCE_AT_EXIT
    while any(map(_is_ready, busy)) and time.monotonic() < deadline:
        time.sleep(0.001)
    for xq in filter(_is_ready, busy):
        call("XQueueSuspend", u64(xq), i64(XQueueSuspendFlag.kQueueSuspendFlagSyncHwQueue))
