"""Lets the library call Python functions, and keeps each alive for exactly as long as it may be called."""

from __future__ import annotations

import atexit
import ctypes
import functools
import itertools
import os
import signal
import sys
import threading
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

_PATIENCE_AT_EXIT = 1.0
"""How long a hold may delay the exit. It also bounds the wait for what callbacks go on to submit."""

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
_submitted: set[HwCommandHandle] = set()
"""The commands of `_commands` that a queue has, or is about to have."""
_exiting_thread: int | None = None
"""Set once the interpreter is about to end. No other thread may submit a Python function then."""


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
    try:
        if callback.finalize:
            callback.finalize()
    finally:
        _submitted.discard(callback.command)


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


def submit(xq: XQueueHandle, hw_cmd: HwCommandHandle) -> XResult:
    if hw_cmd not in _commands or hw_cmd in _submitted:
        return call("XQueueSubmit", u64(xq), u64(hw_cmd))
    _queues_that_call_back.add(xq)
    _submitted.add(hw_cmd)
    result = XResult.kXSchedErrorNotAllowed
    try:
        if _exiting_thread in (None, threading.get_ident()) and not sys.is_finalizing():
            _prepare_child(os.getpid())
            result = call("XQueueSubmit", u64(xq), u64(hw_cmd))
    finally:
        if result != XResult.kXSchedSuccess:
            _submitted.discard(hw_cmd)
    if result == XResult.kXSchedSuccess and _exiting_thread == threading.get_ident():
        _finish()  # This is an exit handler that runs after ours.
    return result


@functools.lru_cache(maxsize=None)
def _prepare_child(pid: int) -> None:
    """A child of `multiprocessing` ends by `os._exit`, and runs only that package's exit handlers."""
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, _run_submitted, exitpriority=0)


def forget_xqueue(xq: XQueueHandle) -> None:
    _queues_that_call_back.discard(xq)


def forget_hw_queue(hwq: HwQueueHandle) -> None:
    _callbacks.pop(_keys_of_custom_queues.pop(hwq, 0), None)


def _is_ready(xq: XQueueHandle) -> bool:
    state = ctypes.c_int32()
    call("XQueueQuery", u64(xq), ctypes.byref(state))
    return state.value == XQueueState.kQueueStateReady


def _await_commands(commands: set[HwCommandHandle]) -> None:
    """Waits until `commands` have run, and lifts holds if they stall. It polls, so that Ctrl-C ends it."""
    left, moved_at = 0, time.monotonic()
    while commands := commands & _submitted:
        if len(commands) != left:
            left, moved_at = len(commands), time.monotonic()
        elif time.monotonic() > moved_at + _PATIENCE_AT_EXIT:
            for xq in list(_queues_that_call_back):
                call("xsched_release_for_exit", u64(xq))
            moved_at = time.monotonic()
        time.sleep(0.002)


def _await_briefly(goes_on: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_AT_EXIT
    while goes_on() and time.monotonic() < deadline:
        time.sleep(0.001)


def _run_submitted() -> None:
    for xq in filter(_is_ready, list(_queues_that_call_back)):
        call("XQueueResume", u64(xq), i64(XQueueResumeFlag.kQueueResumeFlagNone))
    _await_commands(set(_submitted))


@atexit.register
def _finish() -> None:
    """Runs what was submitted. Later, a thread that entered the interpreter would end the process."""
    global _exiting_thread
    try:
        _run_submitted()
        _await_briefly(lambda: bool(_submitted))
        _exiting_thread = threading.get_ident()
        _await_commands(set(_submitted))
    finally:
        _exiting_thread = threading.get_ident()
        _stop_calling_back()


def _stop_calling_back() -> None:
    """Drops what an interrupt has left, and waits for the last calls of custom queues' `synchronize`.

    Suspension is the last resort, since work behind a closed gate can hold up a framework's own teardown.
    """
    if _submitted and threading.current_thread() is threading.main_thread():
        # The interpreter must not end under a running callback, so another Ctrl-C ends the whole process.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    busy = [xq for xq in list(_queues_that_call_back) if _is_ready(xq)]
    for xq in busy if _submitted else []:
        call("XQueueSuspend", u64(xq), i64(XQueueSuspendFlag.kQueueSuspendFlagNone))
        call("XQueueSetPreemptLevel", u64(xq), i32(XPreemptLevel.kPreemptLevelDeactivate))
        call("XQueueResume", u64(xq), i64(XQueueResumeFlag.kQueueResumeFlagDropCommands))
    _await_briefly(lambda: any(map(_is_ready, busy)))
    for xq in filter(_is_ready, busy):
        call("XQueueSuspend", u64(xq), i64(XQueueSuspendFlag.kQueueSuspendFlagSyncHwQueue))


# The child of a fork has none of its parent's queues.
os.register_at_fork(after_in_child=_submitted.clear)
