"""Compiles a matrix product for CUDA with Apache TVM, as `product.so` in the folder given. Needs no GPU."""

import sys
from pathlib import Path

import tvm
from tvm import te

SIZE, THREADS = 1024, 256


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: compile.py FOLDER")
    left, right = (te.placeholder((SIZE, SIZE), "uint32", name) for name in ("left", "right"))
    inner = te.reduce_axis((0, SIZE), "inner")
    out = te.compute((SIZE, SIZE), lambda i, j: te.sum(left[i, inner] * right[inner, j], axis=inner), "out")

    schedule = tvm.s_tir.Schedule(
        te.create_prim_func([left, right, out]).with_attr("global_symbol", "product")
    )
    rows, columns, _ = schedule.get_loops(schedule.get_sblock("out"))
    blocks, threads = schedule.split(schedule.fuse(rows, columns), [None, THREADS])
    schedule.bind(blocks, "blockIdx.x")
    schedule.bind(threads, "threadIdx.x")

    target = tvm.target.Target({"kind": "cuda", "arch": "sm_75"}, host="llvm")
    tvm.compile(schedule.mod, target=target).export_library(str(Path(sys.argv[1]) / "product.so"))


if __name__ == "__main__":
    main()
