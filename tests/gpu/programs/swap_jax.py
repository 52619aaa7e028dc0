"""JAX in steps, with transfers in both directions. See `stepping.py`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from common import MODULUS, residues, show
from stepping import STORE_BYTES, steps

ROWS = 24


@functools.partial(jax.jit, donate_argnums=0)
def stir(row: jax.Array, step: int) -> tuple[jax.Array, jax.Array]:
    row = row * 5 + step
    return row, row.sum()


@jax.jit
def advance(state: jax.Array, weights: jax.Array) -> jax.Array:
    return jax.lax.fori_loop(0, 10, lambda _, state: (state @ weights + weights) % MODULUS, state)


assert jax.default_backend() == "gpu"
store = [jnp.arange(STORE_BYTES // ROWS // 4, dtype=jnp.int32) + row for row in range(ROWS)]
state, weights = jnp.asarray(residues(512, 0)), residues(512, 1)
for step in steps():
    sums = []
    for index in range(ROWS):
        store[index], total = stir(store[index], step)
        sums.append(total)
    state = advance(state, jax.device_put(weights))
    show(step, np.concatenate([np.asarray(state)[0], jax.device_get(sums)]))
