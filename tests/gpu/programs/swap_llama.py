"""swap_llama.py PREFIX: the llama.cpp under PREFIX decodes a model of random weights. See `stepping.py`."""

import ctypes
import math
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

import numpy as np
from common import show
from stepping import steps

LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY = 14, 2048, 16, 8192, 4096
PROMPT_TOKENS, ANSWER_TOKENS = 64, 24
SETTINGS = {
    "general.architecture": "llama",
    "tokenizer.ggml.model": "no_vocab",
    "llama.vocab_size": VOCABULARY,
    "llama.context_length": 256,
    "llama.block_count": LAYERS,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": HIDDEN,
    "llama.attention.head_count": HEADS,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
}
LAYER = (
    dict.fromkeys(["attn_norm", "ffn_norm"], (WIDTH,))
    | dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], (WIDTH, WIDTH))
    | {"ffn_gate": (WIDTH, HIDDEN), "ffn_up": (WIDTH, HIDDEN), "ffn_down": (HIDDEN, WIDTH)}
)
SHAPES = {"token_embd": (WIDTH, VOCABULARY), "output_norm": (WIDTH,), "output": (WIDTH, VOCABULARY)} | {
    f"blk.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in LAYER.items()
}
ALIGNMENT = 32
"""GGUF's default. The size of each tensor here is a multiple of it."""


def text(string: str) -> bytes:
    return struct.pack("<Q", len(string)) + string.encode()


def typed(value: str | int | float) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)


def write_gguf(file: BinaryIO) -> None:
    """Matrices are in half precision, each a window of one row of random numbers. Gains are single."""
    draw = np.random.default_rng(0)
    numbers = (draw.standard_normal(2 * WIDTH * HIDDEN, np.float32) * 0.02).astype(np.float16)
    header = b"GGUF" + struct.pack("<IQQ", 3, len(SHAPES), len(SETTINGS))
    header += b"".join(text(key) + typed(value) for key, value in SETTINGS.items())
    tensors, offset = [], 0
    for name, shape in SHAPES.items():
        is_half = len(shape) == 2
        first = draw.integers(WIDTH * HIDDEN)
        tensors.append(numbers[first : first + math.prod(shape)] if is_half else np.ones(shape, np.float32))
        header += text(f"{name}.weight") + struct.pack(
            f"<I{len(shape)}QIQ", len(shape), *shape, is_half, offset
        )
        offset += tensors[-1].nbytes
    file.write(header + bytes(-len(header) % ALIGNMENT))
    file.writelines(tensor.data for tensor in tensors)
    file.flush()


def compiled(prefix: Path) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(__file__).with_suffix(".c"), f"{folder}/glue.so"
        flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lllama", "-lggml"]
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", output, *flags], check=True, timeout=60)
        library = ctypes.CDLL(output)
    library.load.restype, library.decode.restype = ctypes.c_void_p, ctypes.POINTER(ctypes.c_float)
    return library


llama = compiled(Path(sys.argv[1]))
with os.fdopen(ctypes.CDLL(None).memfd_create(b"model", 0), "wb") as model:
    write_gguf(model)
    context = ctypes.c_void_p(llama.load(f"/proc/self/fd/{model.fileno()}".encode()))
assert context, "the model did not load"

# A prompt goes through cuBLAS and the pool that ggml maps itself, and a single token through a graph.
for step in steps():
    if step % ANSWER_TOKENS == 0:
        llama.forget(context)
        tokens = np.random.default_rng(step).integers(VOCABULARY, size=PROMPT_TOKENS).tolist()
    answer = llama.decode(context, (ctypes.c_int32 * len(tokens))(*tokens), len(tokens))
    assert answer, "decoding failed"
    logits = np.ctypeslib.as_array(answer, (VOCABULARY,))
    show(step, logits)
    tokens = [int(logits.argmax())]
