"""The JAX worker: an ordinary program that serves or trains a residual bf16 network."""

import functools
import time
from collections.abc import Iterator

import jax
from jax import numpy as jnp

from .serving import Marker, Server, Workload, answer_commands

LAYERS, WIDTH = 12, 4096


def forward(weights: list[jax.Array], state: jax.Array) -> jax.Array:
    for matrix in weights:
        state = state + jnp.tanh(state @ matrix / WIDTH**0.5)
    return state


def infer(
    weights: list[jax.Array], batch: jax.Array, expected: jax.Array, faults: jax.Array
) -> tuple[jax.Array, jax.Array]:
    checksum = jax.lax.bitcast_convert_type(forward(weights, batch), jnp.uint16).sum(dtype=jnp.uint32)
    return checksum, faults + (checksum != expected)


def train(weights: list[jax.Array], batch: jax.Array, faults: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    def loss_of(weights: list[jax.Array]) -> jax.Array:
        return jnp.square(forward(weights, batch).astype(jnp.float32)).mean()

    loss, slopes = jax.value_and_grad(loss_of)(weights)
    stepped = [matrix - 0.01 * slope for matrix, slope in zip(weights, slopes, strict=True)]
    return stepped, faults + ~jnp.isfinite(loss)


class Network(Workload):
    """Each call updates a count of wrong results on the device. A wait for the call waits for that count."""

    def __init__(self, size: int) -> None:
        keys = (jax.random.key(seed) for seed in range(LAYERS))
        self.weights = [jax.random.normal(key, (WIDTH, WIDTH), jnp.bfloat16) for key in keys]
        self.batch = jax.random.normal(jax.random.key(LAYERS), (size, WIDTH), jnp.bfloat16)
        self.faults = jnp.zeros((), jnp.uint32)

    def finish(self) -> None:
        self.faults.block_until_ready()

    def markers(self) -> Iterator[Marker]:
        def wait(result: jax.Array) -> float:
            result.block_until_ready()
            return time.monotonic()

        while True:
            yield functools.partial(wait, self.faults)

    def check(self) -> None:
        if faults := int(self.faults):
            raise RuntimeError(f"{type(self).__name__} gave {faults} wrong results")


class Inference(Network):
    """Its output's checksum must equal the first."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.infer = jax.jit(infer)
        self.expected, _ = self.infer(self.weights, self.batch, self.faults, self.faults)

    def submit(self) -> None:
        _, self.faults = self.infer(self.weights, self.batch, self.expected, self.faults)


class Training(Network):
    """Its losses must be finite."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.train = jax.jit(train, donate_argnums=0)

    def submit(self) -> None:
        self.weights, self.faults = self.train(self.weights, self.batch, self.faults)


if __name__ == "__main__":
    answer_commands(Server({"inference": Inference, "training": Training}).obey)
