"""The programs, and the ways in which each is run."""

import importlib.util
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from xsched_bench.machine import ROOT

TVM = Path(os.environ.get("XSCHED_TEST_TVM", ROOT / "target/tvm")).resolve()
SOURCES = Path(__file__).parent / "programs"
NVCC = shutil.which("nvcc", path=os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"]))


@dataclass(frozen=True)
class Mode:
    name: str
    preload: bool = True
    preempted: bool = False
    level: int = 3


UNLOADED = Mode("unloaded", preload=False)
ALONE = Mode("alone")
GATED = Mode("preempted-level2", preempted=True, level=2)
SLICED = Mode("preempted-level3", preempted=True)

WAVES = ((UNLOADED, ALONE, GATED), (SLICED,))
"""Modes that run at the same time. Short slices are not used beside programs of other domains."""


@dataclass(frozen=True)
class Program:
    file: str
    packages: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return Path(self.file).stem

    @property
    def is_compiled(self) -> bool:
        return self.file.endswith(".cu")

    def lacks(self) -> str | None:
        if self.is_compiled:
            return None if NVCC else "nvcc"
        return next((name for name in (*self.packages, "numpy") if not importlib.util.find_spec(name)), None)

    def command(self, scratch: Path) -> list[str | Path]:
        """Builds the program if that is needed. A failure shows when the command cannot be started."""
        if not self.is_compiled:
            return [sys.executable, SOURCES / self.file]
        binary = scratch / self.name
        if not binary.exists():
            flags = ["--default-stream", "per-thread", "-arch=native"]
            subprocess.run([NVCC, *flags, "-o", binary, SOURCES / self.file], check=False)
        return [binary]


class TvmProgram(Program):
    def lacks(self) -> str | None:
        if not (TVM / "product.so").exists():
            return f"`scripts/prepare-tvm {TVM}`"
        return super().lacks() if NVCC else "nvcc"

    def command(self, scratch: Path) -> list[str | Path]:
        return [*super().command(scratch), ROOT / "examples/tvm_module/run.py", TVM]


PROGRAMS = (
    Program("torch_compile.py", ("torch", "triton")),
    Program("torch_training.py", ("torch",)),
    Program("torch_dataloader.py", ("torch",)),
    Program("torch_capture.py", ("torch",)),
    Program("torch_profiler.py", ("torch",)),
    Program("triton_kernel.py", ("torch", "triton")),
    Program("jax_jit.py", ("jax", "jax_plugins")),
    Program("cupy_streams.py", ("cupy",)),
    Program("numba_kernel.py", ("numba_cuda",)),
    TvmProgram("tvm_module.py"),
    Program("nvcc_threads.cu"),  # Last, so that it is built while the others import.
)
