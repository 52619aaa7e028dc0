"""Sets the priority of the process or of one stream, without the handles of the C API."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import threading
import time
import warnings
from dataclasses import dataclass
from typing import Any, Callable, TypeVar, cast

from ._core import XSched, hinted_priorities
from ._errors import check, warn_unless_preloaded, within
from ._library import has_work
from ._streams import address_of, make_hw_queue
from ._types import (
    PRIORITY_MAX,
    PRIORITY_NO_EXECUTE,
    Priority,
    XPreemptLevel,
    XQueueCreateFlag,
    XQueueHandle,
    XQueueState,
    XResult,
)

_PROCESS: XQueueHandle = 0
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(eq=False)
class _Block:
    """A `with` block that has not ended."""

    target: XQueueHandle
    before: Priority | None  # None: the stream had no priority of its own.


_lock = threading.RLock()
_blocks: list[_Block] = []
# A hint cannot be taken back, so streams that are to follow the process again are given its every change.
_followers: set[XQueueHandle] = set()


def _start_afresh() -> None:
    global _lock
    _lock = threading.RLock()
    _blocks.clear()


os.register_at_fork(after_in_child=_start_afresh)


def set_priority(priority: Priority, *, stream: object = None) -> None:
    """Sets the priority of this process: -255 to 255, larger wins, and -256 never runs.

    Children do not inherit it: they start from XSCHED_PRIORITY.

    With `stream`, only that one gets it, and it counts against the process's other streams too. Give a
    stream of PyTorch or CuPy, or a driver's handle as an integer. The first call for a stream waits for it.
    """
    priority = _checked_priority(priority)
    target = _target(stream)
    with _lock:
        check(_apply(target, priority))


def get_priority(*, stream: object = None) -> Priority:
    """The priority of this process, or the one that `stream` has been given from Python."""
    if stream is not None:
        own = _own(XSched.XQueueGet(address_of(stream))[1])
        if own is not None:
            return own
    result, priority = XSched.XGetProcessPriority()
    check(result)
    return priority


class priority:
    """As `set_priority`, until the block ends.

    Work that is still queued then reverts too. With `wait`, a block that ends without an exception first
    waits until the device has done the work of the process, or of `stream`.

    Blocks nest. Where those of several threads or tasks overlap, the latest that is still open counts.

    As a decorator it puts the function's body into such a block, also that of a coroutine or a generator.
    """

    def __init__(self, priority: Priority, *, stream: object = None, wait: bool = False) -> None:
        self._priority = _checked_priority(priority)
        if wait and self._priority == PRIORITY_NO_EXECUTE:
            raise ValueError(f"work never runs at priority {PRIORITY_NO_EXECUTE}, so it cannot be waited for")
        self._wait = wait
        self._stream = stream
        self._open: list[_Block] = []

    def __enter__(self) -> None:
        target = _target(self._stream)
        with _lock:
            block = _Block(target, get_priority() if target == _PROCESS else _own(target))
            check(_apply(target, self._priority))
            _blocks.append(block)
            self._open.append(block)

    def __exit__(self, failure: object, *_: object) -> None:
        with _lock:
            block = self._open.pop()
        try:
            # It polls, so that Ctrl-C ends it.
            while self._wait and failure is None and _is_busy(block.target):
                time.sleep(0.001)
        finally:
            with _lock:
                if block in _blocks:  # In the child of a fork it is not.
                    _end(block)

    def __call__(self, function: _Function) -> _Function:
        # Each call gets a copy, so that it ends its own block and not that of another thread.
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self._copy():
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with self._copy():
                return (yield from function(*args, **kwargs))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self._copy():
                return await function(*args, **kwargs)

        if inspect.isasyncgenfunction(function):
            raise TypeError("cannot decorate an async generator; use `with xsched.priority(...)` inside it")
        wrapper = generator if inspect.isgeneratorfunction(function) else plain
        wrapper = coroutine if inspect.iscoroutinefunction(function) else wrapper
        return cast(_Function, functools.wraps(function)(wrapper))

    def _copy(self) -> priority:
        twin = copy.copy(self)
        twin._open = []
        return twin


def _is_busy(target: XQueueHandle) -> bool:
    if target == _PROCESS:
        return has_work()
    return XSched.XQueueQuery(target)[1] == XQueueState.kQueueStateReady


def _end(block: _Block) -> None:
    later = [other for other in _blocks[_blocks.index(block) + 1 :] if other.target == block.target]
    _blocks.remove(block)
    if later:
        later[0].before = block.before
    else:
        _apply(block.target, block.before)  # It fails only if the stream has gone.


def _own(xq: XQueueHandle) -> Priority | None:
    return None if xq in _followers else hinted_priorities.get(xq)


def _apply(target: XQueueHandle, priority: Priority | None) -> XResult:
    if priority is None:
        _followers.add(target)
        return XSched.XHintPriority(target, get_priority())
    if target != _PROCESS:
        _followers.discard(target)
        return XSched.XHintPriority(target, priority)
    _followers.difference_update([xq for xq in _followers if not _follows(xq, priority)])
    result = XSched.XSetProcessPriority(priority)
    if result != XResult.kXSchedErrorNotAllowed:
        return result
    # Root may set a priority at any time, and that must not end a server that has a block for each request.
    warnings.warn(XSched.XGetLastError(), RuntimeWarning, stacklevel=3)
    return XResult.kXSchedSuccess


def _follows(xq: XQueueHandle, priority: Priority) -> bool:
    return XSched.XHintPriority(xq, priority) == XResult.kXSchedSuccess


def _checked_priority(priority: Priority) -> Priority:
    priority = within("a priority", priority, PRIORITY_NO_EXECUTE, PRIORITY_MAX)
    warn_unless_preloaded("a priority", stacklevel=4)
    return priority


def _target(stream: object) -> XQueueHandle:
    if stream is None:
        return _PROCESS
    address = address_of(stream)
    result, xq = XSched.XQueueGet(address)
    if result != XResult.kXSchedSuccess:
        result, hwq = make_hw_queue(address)
        check(result)
        result, xq = XSched.XQueueCreate(
            hwq, XPreemptLevel.kPreemptLevelBlock, XQueueCreateFlag.kQueueCreateFlagNone
        )
        check(result)
    return xq
