"""Trains a layer in JAX: a projection that is a graph of our own, and then soft-capped causal attention."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import cudnn
import cudnn.jax

BATCH, TOKENS, HEADS, WIDTH, CAP = 2, 64, 2, 32, 5.0
SIZE = HEADS * WIDTH

graph = cudnn.pygraph(io_data_type=jnp.bfloat16, intermediate_data_type=jnp.float32, compute_data_type=jnp.float32)
X, W = graph.tensor([BATCH, TOKENS, SIZE]), graph.tensor([1, SIZE, 3 * SIZE])
project = cudnn.jax.function(graph, [X, W], [graph.tanh(graph.matmul(X, W)).set_output(True)])


def layer(w: Any, x: Any) -> Any:
    q, k, v = jnp.split(project(x, w.astype(x.dtype)).reshape(BATCH, TOKENS, 3 * HEADS, WIDTH), 3, 2)
    return cudnn.jax.dot_product_attention(q, k, v, is_causal=True, softcap=CAP)


def plain_layer(w: Any, x: Any) -> Any:
    q, k, v = jnp.split(jnp.tanh(x @ w).reshape(BATCH, TOKENS, 3 * HEADS, WIDTH), 3, 2)
    scores = CAP * jnp.tanh(jnp.einsum("bthd,bshd->bhts", q, k) * WIDTH**-0.5 / CAP)
    return jnp.einsum("bhts,bshd->bthd", jax.nn.softmax(scores, where=jnp.tri(TOKENS, dtype=bool)), v)


def train(model: Any, w: Any, x: Any) -> Any:
    """The change of the weights in five steps towards an output of 0.5."""
    gradient, start = jax.jit(jax.grad(lambda w: jnp.mean((model(w, x).astype(w.dtype) - 0.5) ** 2))), w
    for _ in range(5):
        w = w - gradient(w)
    return np.asarray(w - start)


def main() -> None:
    random = np.random.default_rng(0)
    w = random.standard_normal((SIZE, 3 * SIZE), np.float32) * SIZE**-0.5
    x = random.standard_normal((BATCH, TOKENS, SIZE)).astype(jnp.bfloat16)
    result = train(layer, w, x)
    with jax.enable_x64():
        expected = train(plain_layer, w.astype(float), x.astype(float))
    error, limit = abs(result - expected).max(), 0.02 * abs(expected).max()
    print(f"max error against float64: {error:.2e} (limit {limit:.2e})")
    if not error <= limit:
        raise SystemExit("the weights are wrong")


if __name__ == "__main__":
    if jax.default_backend() == "gpu":
        main()
    else:
        print("JAX has no GPU, so nothing was run.")
