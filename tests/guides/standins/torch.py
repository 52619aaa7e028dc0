"""Plays as much of PyTorch as the guides use, on the stand-in driver.

It computes nothing. Tensors take their memory, and a product of matrices takes its time on the device.
"""

import ctypes
import math
from collections.abc import Callable
from ctypes import byref, c_size_t, c_uint32, c_void_p
from types import SimpleNamespace

# That of a fast card, so that a request takes some milliseconds.
OPERATIONS_A_SECOND = 400e12
ROUND_SECONDS = 10e-9
OUT_OF_MEMORY = 2
float16, float32 = 2, 4

_driver = ctypes.CDLL("libcuda.so.1")
_item_bytes = float32


class OutOfMemoryError(RuntimeError):
    pass


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver, function)(*arguments):
        raise (OutOfMemoryError if status == OUT_OF_MEMORY else RuntimeError)(f"{function} gave {status}")


def _make(function: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    _call(function, byref(handle), *arguments)
    return handle


_call("cuInit", 0)
_call("cuCtxSetCurrent", _make("cuDevicePrimaryCtxRetain", 0))
_kernel = _make("cuModuleGetFunction", _make("cuModuleLoadData", b".entry churn"), b"churn")
_counter = _make("cuMemAlloc_v2", c_size_t(4))


def _launch(data: c_void_p, operations: int) -> None:
    """The kernel touches `data`, so the driver notices if that is not on the device."""
    rounds = c_uint32(1 + int(operations / OPERATIONS_A_SECOND / ROUND_SECONDS))
    values = (data, c_uint32(1), rounds, _counter)
    parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
    _call("cuLaunchKernel", _kernel, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)


def _synchronize() -> None:
    _call("cuStreamSynchronize", None)


def _memory() -> tuple[int, int]:
    free, total = c_size_t(), c_size_t()
    _call("cuMemGetInfo_v2", byref(free), byref(total))
    return free.value, total.value


def _nothing(*_: object, **__: object) -> None:
    pass


class Tensor:
    """The result of an operation is its first operand."""

    def __init__(self, *shape: int, device: str = "cuda") -> None:
        self.shape = shape
        self.data = _make("cuMemAlloc_v2", c_size_t(_item_bytes * math.prod(shape)))

    def __matmul__(self, other: "Tensor") -> "Tensor":
        _launch(other.data, 2 * self.shape[0] * math.prod(other.shape))
        return self

    def backward(self) -> None:
        _launch(self.data, 32 * math.prod(self.shape) * self.shape[-1])

    def sum(self) -> "Tensor":
        return self

    def item(self) -> float:
        _synchronize()
        return 0.0


class Sequential:
    def __init__(self, *layers: Callable[[Tensor], Tensor]) -> None:
        self.layers = layers

    def __call__(self, state: Tensor) -> Tensor:
        for layer in self.layers:
            state = layer(state)
        return state

    parameters = _nothing


def _linear(inputs: int, outputs: int) -> Callable[[Tensor], Tensor]:
    weight = Tensor(inputs, outputs)
    return lambda state: state @ weight


def set_default_dtype(dtype: int) -> None:
    global _item_bytes
    _item_bytes = dtype


randn = Tensor
set_default_device = set_float32_matmul_precision = set_grad_enabled = _nothing
cuda = SimpleNamespace(synchronize=_synchronize, mem_get_info=_memory)
optim = SimpleNamespace(SGD=lambda *_, **__: SimpleNamespace(zero_grad=_nothing, step=_nothing))
nn = SimpleNamespace(
    Module=Sequential,
    Sequential=Sequential,
    Linear=_linear,
    LayerNorm=lambda _: Sequential(),
    functional=SimpleNamespace(mse_loss=lambda output, _: output),
)
