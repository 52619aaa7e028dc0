"""What this machine can run, and how each worker program is started on it."""

import ctypes
import enum
import importlib.util
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .worker import BenchError

ROOT = Path(__file__).resolve().parents[2]
POCL_ICD = Path("/etc/OpenCL/vendors/pocl.icd")
LLAMA_SERVER = "llama-server"
LLAMA_MODEL = "BENCH_LLAMA_MODEL"
"""The variable that names the server's model."""


class Program(enum.Enum):
    PYTORCH = "pytorch"
    JAX = "jax"
    STREAMS = "streams"
    LLAMA = "llama"
    CUDA = "cuda"
    NVIDIA_OPENCL = "nvidia-opencl"
    POCL = "pocl"
    STANDIN = "stand-in"

    @property
    def needs_gpu(self) -> bool:
        return self not in (Program.POCL, Program.STANDIN)

    @property
    def is_python(self) -> bool:
        return self in MODULES

    @property
    def family(self) -> "Program":
        """Workers share a domain only within a family."""
        return Program.PYTORCH if self is Program.LLAMA else self


MODULES = {
    Program.PYTORCH: "xsched_bench.pytorch",
    Program.JAX: "xsched_bench.jax_worker",
    Program.STREAMS: "xsched_bench.streams_worker",
    Program.LLAMA: "xsched_bench.llama_worker",
}
JAX_SETTINGS = {
    "JAX_PLATFORMS": "cuda",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # Tuning takes long, and beside the other arms' workers it would choose other kernels for each.
    "XLA_FLAGS": "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false",
}


def default_bin_dir() -> Path:
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    return Path(os.environ.get("XSCHED_BIN_DIR") or target / "release")


def find_gpu() -> tuple[str, str] | None:
    """The first NVIDIA card's name and its driver's version."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    answer = subprocess.run(query, capture_output=True, text=True, timeout=60, check=False)
    card, _, driver = answer.stdout.strip().rpartition(", ")
    return (card, driver) if answer.returncode == 0 else None


NOT_INHERITED = (
    "XSCHED_",
    "LD_PRELOAD",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "PYTHONDONTWRITEBYTECODE",
    "SLURM_JOB_ID",
    "KUBERNETES_SERVICE_HOST",
)
"""With one of the last two, all workers would be one job."""


def base_environment() -> dict[str, str]:
    """This process's environment, without what would schedule a baseline or slow every import."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "XSCHED_LOG" or not name.startswith(NOT_INHERITED)
    }
    return bytecode_cache() | inherited | {"XSCHED_CONFIG": "/dev/null", "XSCHED_HISTORY": "off"}


def bytecode_cache() -> dict[str, str]:
    """Where PyTorch is read-only and not compiled, every import would compile it again."""
    torch = importlib.util.find_spec("torch")
    if torch and torch.origin and torch.cached:
        is_cached = Path(torch.cached).exists() or os.access(Path(torch.origin).parent, os.W_OK)
        if not is_cached:
            return {"PYTHONPYCACHEPREFIX": str(ROOT / "target/pycache")}
    return {}


def can_load(library: str) -> bool:
    try:
        return bool(ctypes.CDLL(library))
    except OSError:
        return False


@dataclass(frozen=True)
class Machine:
    bin_dir: Path
    gpu: tuple[str, str] | None

    @property
    def library(self) -> Path:
        return self.bin_dir / "libxsched.so"

    @property
    def xsched(self) -> Path:
        return self.bin_dir / "xsched"

    @property
    def standin(self) -> Path:
        return self.bin_dir / "libstandin_cuda.so"

    def describe(self) -> dict[str, str | int | None]:
        card, driver = self.gpu or (None, None)
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processors = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
        return {
            "card": card,
            "driver": driver,
            "processor": next(processors, os.uname().machine),
            "cores": len(os.sched_getaffinity(0)),
            "kernel": os.uname().release,
        }

    def lacks(self, program: Program) -> str | None:
        """What is missing to run the program, if anything."""
        if program.needs_gpu and not self.gpu:
            return "an NVIDIA GPU"
        if program is Program.PYTORCH and not importlib.util.find_spec("torchvision"):
            return "PyTorch and torchvision"
        if program is Program.STREAMS and not importlib.util.find_spec("torch"):
            return "PyTorch"
        if program is Program.JAX and not importlib.util.find_spec("jax_plugins"):
            return "JAX with CUDA"
        if program is Program.LLAMA and not shutil.which(LLAMA_SERVER):
            return f"{LLAMA_SERVER} on the path"
        if program is Program.LLAMA and not Path(os.environ.get(LLAMA_MODEL, "")).is_file():
            return f"a GGUF file in {LLAMA_MODEL}"
        if program is Program.NVIDIA_OPENCL and not can_load("libOpenCL.so.1"):
            return "an OpenCL loader"
        if program is Program.POCL and not POCL_ICD.exists():
            return "PoCL"
        return None

    def compiled(self, name: str, folder: Path) -> Path:
        """A program of `benches/c`, which is compiled at its first use."""
        source, program = ROOT / f"benches/c/{name}.c", folder / name
        if not program.exists():
            needs = {'"opencl.h"': "-lOpenCL", "<xsched/xsched.h>": str(self.library)}
            libraries = [library for header, library in needs.items() if header in source.read_text()]
            command = ["cc", "-O2", f"-I{ROOT}/shim/include", str(source), "-o", str(program), "-lrt"]
            if subprocess.run(command + libraries, check=False).returncode:
                raise BenchError(f"{source} did not compile")
        return program

    def command(self, program: Program, scratch: Path) -> tuple[list[str], dict[str, str]]:
        """The command line and the extra environment of a worker."""
        worker = str(self.bin_dir / "bench-worker")
        match program:
            case Program.PYTORCH | Program.JAX | Program.STREAMS | Program.LLAMA:
                ours = [str(ROOT / folder) for folder in ("benches", "examples", "python")]
                path = os.pathsep.join(filter(None, [*ours, os.environ.get("PYTHONPATH")]))
                settings = {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
                settings |= JAX_SETTINGS if program is Program.JAX else {}
                return [sys.executable, "-m", MODULES[program]], settings
            case Program.CUDA:
                return [worker, "cuda"], {}
            case Program.NVIDIA_OPENCL:
                # The system's loader takes a library's name here. The one in the CUDA toolkit does not.
                folders = [f"/lib/{os.uname().machine}-linux-gnu", os.environ.get("LD_LIBRARY_PATH")]
                path = os.pathsep.join(filter(None, folders))
                settings = {"OCL_ICD_VENDORS": "libnvidia-opencl.so.1", "LD_LIBRARY_PATH": path}
                return [worker, "opencl"], settings | {"BENCH_PLATFORM": "NVIDIA"}
            case Program.POCL:
                return [worker, "opencl"], {"OCL_ICD_VENDORS": str(POCL_ICD), "BENCH_PLATFORM": "Portable"}
            case Program.STANDIN:
                for link in (scratch / "libcuda.so", scratch / "libcuda.so.1"):
                    if not link.is_symlink():
                        link.symlink_to(self.standin)
                settings = {"LD_LIBRARY_PATH": str(scratch), "STANDIN_CUDA_INSTANT": "1"}
                settings["LD_PRELOAD"] = str(self.bin_dir / "libstandin_ioctl.so")  # For level 3.
                return [str(self.bin_dir / "bench-launch")], settings
