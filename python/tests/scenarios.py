"""Programs that use the package. test_package.py runs each in a process and a domain of its own."""

import asyncio
import ctypes
import gc
import inspect
import os
import re
import sys
import threading
import time
import warnings
import weakref
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import xsched
from xsched import XPolicyType, XQueueState, XResult, XSched, XSchedulerType
from xsched.ascend import XSchedAscend
from xsched.cuda import XSchedCuda
from xsched.hip import XSchedHip

OK = XResult.kXSchedSuccess


@contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def value(answer):
    assert answer[0] is OK, (answer, XSched.XGetLastError())
    return answer[1]


def new_queue(level=2):
    hwq = value(XSched.HwQueueCreateCustom("abacus"))
    return hwq, value(XSched.XQueueCreate(hwq=hwq, level=level, flags=0))


def submit(xq, launch, finalize=None):
    command = value(XSched.HwCommandCreateCallback(launch, finalize))
    assert XSched.XQueueSubmit(xq=xq, hw_cmd=command) is OK
    return command


class Cuda:
    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        assert self.driver.cuInit(0) == 0
        assert self.driver.cuCtxSetCurrent(self.make("cuDevicePrimaryCtxRetain", 0)) == 0
        module = self.make("cuModuleLoadData", b".visible .entry empty() { ret; }")
        self.kernel = self.make("cuModuleGetFunction", module, b"empty")

    def make(self, function, *arguments):
        handle = ctypes.c_void_p()
        assert getattr(self.driver, function)(ctypes.byref(handle), *arguments) == 0
        return handle

    def stream(self):
        return self.make("cuStreamCreate", 1).value

    def launch(self, stream):
        stream = ctypes.c_void_p(stream)
        assert self.driver.cuLaunchKernel(self.kernel, 1, 1, 1, 1, 1, 1, 0, stream, None, None) == 0

    def launch_until(self, stream, is_over):
        def spin(_):
            while not is_over():
                time.sleep(0.005)

        self.callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(spin)
        assert self.driver.cuLaunchHostFunc(ctypes.c_void_p(stream), self.callback, None) == 0
        self.launch(stream)

    def work(self, stream):
        self.launch(stream)
        assert self.driver.cuStreamSynchronize(ctypes.c_void_p(stream)) == 0


@contextmanager
def held(cuda, stream):
    """Work on `stream` does not finish inside the block, and can after it."""
    with xsched.priority(xsched.PRIORITY_NO_EXECUTE, stream=stream):
        address = ctypes.c_void_p(getattr(stream, "cuda_stream", stream))
        cuda.launch(address.value)
        yield
        time.sleep(0.05)
        assert cuda.driver.cuStreamQuery(address) != 0
    assert cuda.driver.cuStreamSynchronize(address) == 0


def either_every_function_works_with_xscheds_parameter_names():
    hwq, xq = new_queue()
    seen = []
    assert XSched.XQueueGet(hwq=hwq) == (OK, xq)
    assert (
        XSched.XHintSetScheduler(
            scheduler=XSchedulerType.kSchedulerLocal, policy=XPolicyType.kPolicyHighestPriorityFirst
        )
        is OK
    )
    results = [
        XSched.XQueueSetPreemptLevel(xq=xq, level=xsched.XPreemptLevel.kPreemptLevelBlock),
        XSched.XQueueSetLaunchConfig(xq=xq, threshold=4, batch_size=2),
        XSched.XHintPriority(xq=xq, prio=-3),
        XSched.XHintUtilization(xq=xq, util=50),
        XSched.XHintTimeslice(ts_us=xsched.TIMESLICE_UNLIMITED),
        XSched.XHintTimeslice(ts_us=xsched.TIMESLICE_DEFAULT),
        XSched.XHintLaxity(xq=xq, lax_us=xsched.NO_LAXITY, lax_prio=0, crit_prio=1),
        XSched.XHintDeadline(xq=xq, ddl_us=2**33),
        XSched.XHintKDeadline(k=2),
        XSched.XQueueSuspend(xq=xq, flags=xsched.XQueueSuspendFlag.kQueueSuspendFlagMaskAll),
    ]
    command = submit(xq, seen.append)
    assert value(XSched.XQueueQuery(xq=xq)) is XQueueState.kQueueStateReady and not seen
    results += [
        XSched.XQueueResume(xq=xq, flags=0),
        XSched.XQueueWait(xq=xq, hw_cmd=command),
        XSched.XQueueWaitAll(xq=xq),
        XSched.HwQueueLaunch(hwq=hwq, hw_cmd=value(XSched.HwCommandCreateCallback(seen.append))),
        XSched.HwCommandDestroy(hw_cmd=value(XSched.HwCommandCreateCallback(seen.append))),
        XSched.HwQueueSynchronize(hwq=hwq),
    ]
    assert XSched.XQueueProfileHwCommandCount(xq=xq) == (OK, 1)
    results += [XSched.XQueueDestroy(xq=xq), XSched.HwQueueDestroy(hwq=hwq)]
    assert all(result is OK for result in results), results
    assert seen == [hwq, hwq]


def either_failures_are_results_with_a_message():
    hwq, xq = new_queue()
    for bad in 0, -1, xq + 2**64, hwq:
        assert XSched.XQueueQuery(bad) == (XResult.kXSchedErrorNotFound, XQueueState.kQueueStateUnknown)
        assert XSched.XGetLastError()
    assert XSched.XQueueSetPreemptLevel(xq, 2**32 + 1) is XResult.kXSchedErrorInvalidValue
    assert XSchedCuda.CudaQueueCreate(stream=0) == (XResult.kXSchedErrorNotSupported, 0)
    assert XSchedHip.HipQueueCreate(stream=0) == (XResult.kXSchedErrorNotSupported, 0)
    assert XSchedAscend.AclQueueCreate(stream=0) == (XResult.kXSchedErrorInvalidValue, 0)
    assert XSched.XQueueGet(ctypes.c_uint64(hwq)) == XSched.XQueueGet(ctypes.c_void_p(hwq)) == (OK, xq)
    with raises(TypeError):
        XSched.XQueueWaitAll(str(xq))
    with raises(TypeError):
        XSched.HwCommandCreateCallback(None)
    assert XSched.XQueueWait(xq, submit(xq, lambda _: None)) is OK and XSched.XGetLastError() == ""


def either_a_callback_fails_by_a_result_or_an_exception():
    _, xq = new_queue()
    submit(xq, lambda _: XResult.kXSchedErrorHardware)
    assert XSched.XQueueWaitAll(xq) is XResult.kXSchedErrorHardware
    submit(xq, lambda _: 1 / 0)
    assert XSched.XQueueWaitAll(xq) is XResult.kXSchedErrorUnknown
    submit(xq, lambda _: 17)
    assert XSched.XQueueWaitAll(xq) is OK


def either_callbacks_live_as_long_as_their_commands():
    class Work:
        def __call__(self, _):
            ran.append(1)

    _, xq = new_queue()
    ran, finalized, alive = [], [], weakref.WeakSet()
    for drops in 0, 1:
        XSched.XQueueSuspend(xq, 0)
        for _ in range(10):
            alive.add(work := Work())
            submit(xq, work, lambda: finalized.append(1))
        del work
        gc.collect()
        assert len(alive) == 10
        XSched.XQueueResume(xq, drops)
        assert XSched.XQueueWaitAll(xq) is OK
        assert (len(ran), len(finalized), len(alive)) == (10, 10 + 10 * drops, 0)


def either_a_custom_device_is_synchronized():
    pending = []
    hwq = value(XSched.HwQueueCreateCustom("abacus", lambda _: pending.clear()))
    xq = value(XSched.XQueueCreate(hwq, 1, 0))
    gc.collect()
    assert XSched.XQueueWait(xq, submit(xq, pending.append)) is OK and not pending


def either_python_may_exit_while_callbacks_are_due():
    for synchronize in None, lambda _: time.sleep(0.001):
        xq = value(XSched.XQueueCreate(value(XSched.HwQueueCreateCustom("abacus", synchronize)), 1, 0))
        first = submit(xq, lambda _: None)
        for _ in range(300):
            submit(xq, lambda _: time.sleep(0.001))
        XSched.XQueueWait(xq, first)
    _, endless = new_queue()
    _, starved = new_queue()

    def again(_):
        time.sleep(0.001)
        result = XSched.XQueueSubmit(endless, value(XSched.HwCommandCreateCallback(again)))
        assert result in (OK, XResult.kXSchedErrorNotAllowed)

    XSched.XHintPriority(starved, xsched.PRIORITY_NO_EXECUTE)
    submit(starved, print)
    again(None)


def either_cuda_streams_are_wrapped():
    cuda = Cuda()
    stream = cuda.stream()
    assert XSchedCuda.CudaQueueGet(stream=stream)[0] is XResult.kXSchedErrorNotFound
    assert XSchedCuda.CudaQueueCreate(stream=stream) == XSchedCuda.CudaQueueGet(stream) == (OK, stream)
    xq = value(XSched.XQueueCreate(stream, 1, 0))
    launch = cuda.driver.cuLaunchKernel
    statuses = []
    arguments = (cuda.kernel, 1, 1, 1, 1, 1, 1, 0, ctypes.c_void_p(stream), None, None)
    assert XSched.XQueueWait(xq, submit(xq, lambda _: statuses.append(launch(*arguments)))) is OK
    assert statuses == [0]


def unloaded_a_priority_warns_that_it_has_no_effect():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        xsched.set_priority(10)
        with xsched.priority(11):
            assert XSched.XIsPreloaded() == (OK, False)
        xsched.priority(12)(xsched.get_priority)()
    assert [warning.filename for warning in caught] == [__file__] * 3
    assert "xsched run" in str(caught[0].message)
    _, xq = new_queue()
    XSched.XQueueWait(xq, submit(xq, lambda _: None))


def preloaded_blocks_nest_and_restore():
    xsched.set_priority(3)
    with xsched.priority(10):
        with raises(KeyError), xsched.priority(-20):
            assert xsched.get_priority() == -20
            raise KeyError
        assert xsched.get_priority() == 10
        xsched.set_priority(11)
    assert XSched.XGetProcessPriority() == (OK, 3)

    first, second = xsched.priority(4), xsched.priority(5)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert xsched.get_priority() == 5
    second.__exit__(None, None, None)

    @xsched.priority(6)
    def decorated():
        return xsched.get_priority()

    assert [decorated(), decorated(), xsched.get_priority()] == [6, 6, 3]
    Cuda().work(None)


def preloaded_a_block_can_wait_for_the_work_that_it_has_queued():
    def check(stream, target):
        def is_over():
            seen.append(xsched.get_priority(stream=target))
            return len(seen) > 20

        seen = []
        with xsched.priority(10, stream=target, wait=True):
            cuda.launch_until(stream, is_over)
        assert (seen, xsched.get_priority(stream=target)) == ([10] * 21, 0)

    with xsched.priority(10, wait=True):
        cuda = Cuda()
    stream = cuda.stream()
    check(None, None)
    check(stream, None)
    check(stream, stream)
    with raises(ValueError, "never runs"):
        xsched.priority(-256, wait=True)


def preloaded_the_decorator_covers_the_body_of_a_coroutine_or_a_generator():
    @xsched.priority(6)
    async def coroutine():
        await asyncio.sleep(0)
        return xsched.get_priority()

    @xsched.priority(7)
    def generator():
        sent = yield xsched.get_priority()
        yield sent, xsched.get_priority()

    async def stream():
        yield

    assert inspect.iscoroutinefunction(coroutine) and asyncio.run(coroutine()) == 6
    steps = generator()
    assert [xsched.get_priority(), next(steps), steps.send("sent")] == [0, 7, ("sent", 7)]
    steps.close()
    assert xsched.get_priority() == 0
    with raises(TypeError, "async generator"):
        xsched.priority(8)(stream)
    Cuda().work(None)


def preloaded_bad_arguments_are_refused_and_change_nothing():
    cuda = Cuda()
    for priority in 256, -257, 2**32:
        with raises(ValueError, "-256 to 255"):
            xsched.set_priority(priority)
    for priority in "10", 1.5, None:
        with raises(TypeError), xsched.priority(priority):
            pass
    with raises(ValueError, "default stream"):
        xsched.set_priority(1, stream=SimpleNamespace(cuda_stream=0))
    with raises(TypeError, "stream"):
        xsched.set_priority(1, stream="cuda:0")
    with raises(xsched.XSchedError):
        xsched.set_priority(1, stream=0xDEAD0)
    assert xsched.get_priority() == 0
    cuda.work(None)


def preloaded_the_priority_of_the_process_holds_its_launches():
    cuda = Cuda()
    context = cuda.make("cuCtxGetCurrent")
    thread = threading.Thread(target=lambda: (cuda.driver.cuCtxSetCurrent(context), cuda.work(None)))
    cuda.work(None)
    with xsched.priority(xsched.PRIORITY_NO_EXECUTE):
        thread.start()
        thread.join(0.2)
        assert thread.is_alive()
    thread.join()


def preloaded_a_stream_has_its_own_priority():
    cuda = Cuda()
    stream, other = cuda.stream(), cuda.stream()
    with held(cuda, SimpleNamespace(cuda_stream=stream)):
        cuda.work(other)
        assert (xsched.get_priority(stream=stream), xsched.get_priority(stream=other)) == (-256, 0)
    xsched.set_priority(2)
    assert xsched.get_priority(stream=stream) == 2
    xsched.set_priority(7, stream=SimpleNamespace(ptr=stream))
    with held(cuda, stream):
        xsched.set_priority(3)
    assert xsched.get_priority(stream=SimpleNamespace(__cuda_stream__=lambda: (0, stream))) == 7
    with xsched.priority(1, stream=other):
        assert cuda.driver.cuStreamDestroy_v2(ctypes.c_void_p(other)) == 0


def preloaded_a_child_starts_afresh_and_may_leave_the_block():
    xsched.set_priority(3)
    with xsched.priority(10):
        child = os.fork()
        inside = xsched.get_priority()
    assert (inside, xsched.get_priority()) == ((10, 3) if child else (0, 0))
    if child:
        assert os.waitpid(child, 0)[1] == 0
        Cuda().work(None)


def preloaded_the_jobs_settings_are_set_and_read():
    def settings():
        return xsched.get_share(), xsched.get_cap(), xsched.get_deadline(), xsched.get_name()

    assert settings() == (100, 100, None, "scenarios.py")
    xsched.set_share(25)
    xsched.set_name("größe")
    Cuda().work(None)
    xsched.set_cap(50)
    xsched.focus()
    assert settings() == (25, 50, None, "größe")
    for deadline, seconds in (0.02, 0.02), (timedelta(minutes=1), 60), (None, None):
        xsched.set_deadline(deadline)
        assert xsched.get_deadline() == seconds
    assert re.fullmatch("j[0-9a-f]{12}", xsched.get_job_id())

    for setter, values in [
        (xsched.set_share, [-1, 101]),
        (xsched.set_cap, [0, 2**32 + 5]),
        (xsched.set_deadline, [0, 86_401, float("nan")]),
        (xsched.set_name, ["", "a\0b", "é" * 97, "\udc80"]),
    ]:
        for bad in values:
            with raises(ValueError, f"not {bad!r}"):
                setter(bad)
        with raises(TypeError):
            setter(b"5")
    assert settings() == (25, 50, None, "größe")


def preloaded_a_latency_target_is_set_and_read():
    assert xsched.get_latency() is None
    xsched.set_latency("1.3 \u00d7")
    Cuda().work(None)
    assert xsched.get_latency() == "1.3x"
    for target, shown in (" 3.5 MS\r\n", "3.5ms"), (None, None), (timedelta(milliseconds=30), "30ms"):
        xsched.set_latency(target)
        assert xsched.get_latency() == shown
    for bad in "30", "0.8x", "", "1x\0", "\udc80", timedelta(0), timedelta(seconds=-1), timedelta(seconds=61):
        with raises(ValueError, f"not {bad!r}"):
            xsched.set_latency(bad)
    for bad in 30, 1.3, True, b"30ms":
        with raises(TypeError, "'30ms' or '1.3x'"):
            xsched.set_latency(bad)
    assert xsched.get_latency() == "30ms"


def preloaded_a_limit_is_the_size_of_the_card():
    def sizes():
        return xsched.get_memory_limit(), xsched.get_memory_reserve()

    def allocate(size):
        return cuda.driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size))

    def card():
        total = ctypes.c_size_t()
        assert cuda.driver.cuDeviceTotalMem_v2(ctypes.byref(total), 0) == 0
        return total.value

    assert (sizes(), xsched.get_memory_usage()) == ((None, None), [])
    xsched.set_memory_limit(" 4 GiB ")
    xsched.set_memory_reserve(2**20)
    assert sizes() == (2**32, 2**20)
    cuda = Cuda()
    cuda.work(None)
    assert allocate(2**30) == 0
    xsched.set_memory_limit("12.5%")
    (usage,) = xsched.get_memory_usage()
    assert re.fullmatch("[0-9a-f]{16}", usage.device)
    assert usage == xsched.MemoryUsage(usage.device, 2**34, 2**30, 2**30, 2**30, 2**31, 2**20)
    assert card() == 2**31

    for setter in xsched.set_memory_limit, xsched.set_memory_reserve:
        for bad in "4096", "", "1g\0", -1, 2**70, "101%":
            with raises(ValueError, f"not {bad!r}"):
                setter(bad)
        with raises(TypeError):
            setter(0.5)
    assert sizes() == ("12.5%", 2**20)
    xsched.set_memory_limit(None)
    xsched.set_memory_reserve(0)
    assert (sizes(), xsched.get_memory_usage()[0].job_limit, card()) == ((None, None), None, 2**34)


def preloaded_a_pause_keeps_work_back_until_the_resume():
    _, xq = new_queue()
    ran = threading.Event()
    xsched.pause()
    submit(xq, lambda _: ran.set())
    assert xsched.is_paused() and not ran.wait(0.1)
    xsched.resume()
    assert not xsched.is_paused() and ran.wait(30)
    XSched.XQueueWaitAll(xq)


def preloaded_a_block_runs_though_its_priority_is_refused():
    refusal = mock.patch.object(XSched, "XSetProcessPriority", return_value=XResult.kXSchedErrorNotAllowed)
    with refusal, warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        with xsched.priority(10):
            Cuda().work(None)
    assert said and xsched.get_priority() == 0


def unloaded_a_cap_says_that_it_has_no_effect():
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        xsched.set_cap(50)
    assert [(it.filename, "a cap has no effect" in str(it.message)) for it in said] == [(__file__, True)]
    _, xq = new_queue()
    XSched.XQueueWait(xq, submit(xq, lambda _: None))


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    globals()[sys.argv[1]]()
