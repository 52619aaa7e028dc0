"""Runs a module that Apache TVM compiled, and checks its result. Neither knows anything of xsched.

    scripts/prepare-tvm target/tvm
    PYTHONPATH=target/tvm xsched run -- python examples/tvm_module/run.py target/tvm/product.so

It needs NumPy and `nvcc`, and of TVM only the runtime.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tvm

SIZE, LAUNCHES = 1024, 300


def cubin(source: str) -> bytearray:
    """A module that was compiled with no GPU holds CUDA source, and TVM's own way on needs its compiler."""
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc") or sys.exit("nvcc is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        text, binary = Path(folder, "module.cu"), Path(folder, "module.cubin")
        text.write_text(source)
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        subprocess.run(
            [nvcc, "-w", "--cubin", "-arch=native", "-o", binary, text], env=environment, check=True
        )
        return bytearray(binary.read_bytes())


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: run.py MODULE")
    # Without its compiler, TVM does not load this by itself.
    ctypes.CDLL(str(Path(tvm.__file__).parent / "lib/libtvm_runtime_cuda.so"))
    tvm.register_global_func("tvm_callback_cuda_compile", cubin, override=True)
    product = tvm.runtime.load_module(sys.argv[1])["product"]

    first, noise = np.random.default_rng(1).integers(1 << 32, size=(2, SIZE, SIZE), dtype=np.uint32)
    weights = 2 * noise + np.eye(SIZE, dtype=np.uint32)  # It has an inverse, so no error ever fades.
    on_gpu, state, spare = (tvm.runtime.tensor(array, tvm.cuda(0)) for array in (weights, first, noise))
    for _ in range(LAUNCHES):
        product(on_gpu, state, spare)
        state, spare = spare, state

    # The host follows one mix of the columns. Its factors are odd, so any wrong element changes it.
    factors = noise[0] | 1
    expected = first @ factors
    for _ in range(LAUNCHES):
        expected = weights @ expected
    if not np.array_equal(state.numpy() @ factors, expected):
        sys.exit("the result is wrong")
    print(f"{LAUNCHES} products were right")


if __name__ == "__main__":
    main()
