"""Trains a transformer block in JAX on the library's kernels, and holds each step against JAX's own operations.

make && python examples/14_training/train_jax.py build/ops.rtcb
"""

import sys
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

import rtcbuild
import rtcbuild.jax

BATCH, TOKENS, HEADS, WIDTH, HIDDEN = 4, 32, 4, 128, 256
STEPS, RATE = 20, 0.5

jax.config.update(
    "jax_default_matmul_precision", "highest"
)  # TF32 would magnify the last bits in which the two differ.
kernels = rtcbuild.jax.register(rtcbuild.load(sys.argv[1] if len(sys.argv) > 1 else "build/ops.rtcb"))
jaxs_own = SimpleNamespace(
    rms_norm=lambda x, weight: x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight,
    layer_norm=lambda x, weight, bias: jax.nn.standardize(x, epsilon=1e-5) * weight + bias,
    softmax=jax.nn.softmax,
    gated_silu=lambda gate, up: jax.nn.silu(gate) * up,
)


def block(ops, weights, x):
    projected = ops.rms_norm(x, weights["attention_norm"]) @ weights["qkv"]
    q, k, v = projected.reshape(BATCH, TOKENS, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
    scores = jnp.where(jnp.tri(TOKENS, dtype=bool), q @ k.mT / q.shape[-1] ** 0.5, -jnp.inf)
    x = x + (ops.softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(x.shape) @ weights["out"]
    gate, up = jnp.split(ops.layer_norm(x, weights["mlp_norm"], weights["mlp_bias"]) @ weights["gate_up"], 2, -1)
    return x + ops.gated_silu(gate, up) @ weights["down"]


def step(ops, weights, x, target):
    loss, gradients = jax.value_and_grad(lambda weights: ((block(ops, weights, x) - target) ** 2).mean())(weights)
    return loss, gradients, jax.tree.map(lambda weight, gradient: weight - RATE * gradient, weights, gradients)


random = np.random.default_rng(0)
matrices = {"qkv": (WIDTH, 3 * WIDTH), "out": (WIDTH, WIDTH), "gate_up": (WIDTH, 2 * HIDDEN), "down": (HIDDEN, WIDTH)}
start = {name: random.standard_normal(shape, "float32") / shape[0] ** 0.5 for name, shape in matrices.items()}
start |= {
    name: random.uniform(0.5, 1.5, WIDTH).astype("float32") for name in ("attention_norm", "mlp_norm", "mlp_bias")
}
x, target = random.standard_normal((2, BATCH, TOKENS, WIDTH), "float32")

# Each trains its own weights, so any difference adds up.
our_step, their_step = jax.jit(partial(step, kernels)), jax.jit(partial(step, jaxs_own))
our_weights, their_weights, losses = start, start, []
for number in range(STEPS):
    our_loss, our_gradients, our_weights = our_step(our_weights, x, target)
    their_loss, their_gradients, their_weights = their_step(their_weights, x, target)
    print(f"step {number:2}: loss {our_loss:.6f}, and {their_loss:.6f} with JAX's operations")
    np.testing.assert_allclose(our_loss, their_loss, rtol=1e-5)
    for name, theirs in their_gradients.items():
        np.testing.assert_allclose(our_gradients[name], theirs, atol=1e-4 * float(abs(theirs).max()), err_msg=name)
    losses.append(our_loss)
assert losses[-1] < 0.7 * losses[0]
print("The losses and gradients match.")
