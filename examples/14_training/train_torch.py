"""Trains a transformer block in PyTorch on the library's kernels, and holds each step against torch's own operations.

make && python examples/14_training/train_torch.py build/ops.rtcb
"""

import sys
from types import SimpleNamespace

import torch
from torch.nn import functional

import rtcbuild

BATCH, TOKENS, HEADS, WIDTH, HIDDEN = 4, 32, 4, 128, 256
STEPS, RATE = 20, 0.5

kernels = rtcbuild.load(sys.argv[1] if len(sys.argv) > 1 else "build/ops.rtcb")
torchs_own = SimpleNamespace(
    rms_norm=lambda x, weight: functional.rms_norm(x, [WIDTH], weight, eps=1e-6),
    layer_norm=lambda x, weight, bias: functional.layer_norm(x, [WIDTH], weight, bias),
    softmax=lambda x: x.softmax(-1),
    gated_silu=lambda gate, up: functional.silu(gate) * up,
)


def block(ops, weights, x):
    projected = ops.rms_norm(x, weights["attention_norm"]) @ weights["qkv"]
    q, k, v = projected.view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    later = torch.ones(TOKENS, TOKENS, dtype=torch.bool, device=x.device).triu(1)
    scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(later, -torch.inf)
    x = x + (ops.softmax(scores) @ v).transpose(1, 2).reshape(x.shape) @ weights["out"]
    gate, up = (ops.layer_norm(x, weights["mlp_norm"], weights["mlp_bias"]) @ weights["gate_up"]).chunk(2, -1)
    return x + ops.gated_silu(gate, up) @ weights["down"]


def loss_of(ops, weights, x, target):
    return functional.mse_loss(block(ops, weights, x), target)


def step(loss_function, ops, weights):
    loss = loss_function(ops, weights, x, target)
    gradients = dict(zip(weights, torch.autograd.grad(loss, [*weights.values()]), strict=True))
    with torch.no_grad():
        for name, weight in weights.items():
            weight -= RATE * gradients[name]
    return loss.item(), gradients


torch.manual_seed(0)
matrices = {"qkv": (WIDTH, 3 * WIDTH), "out": (WIDTH, WIDTH), "gate_up": (WIDTH, 2 * HIDDEN), "down": (HIDDEN, WIDTH)}
start = {name: torch.randn(shape) / shape[0] ** 0.5 for name, shape in matrices.items()}
start |= {name: torch.rand(WIDTH) + 0.5 for name in ("attention_norm", "mlp_norm", "mlp_bias")}
x, target = (torch.randn(BATCH, TOKENS, WIDTH).cuda() for _ in range(2))

# Each trains its own weights, so any difference adds up.
our_weights, their_weights = ({name: weight.cuda().requires_grad_() for name, weight in start.items()} for _ in "ab")
compiled, losses = torch.compile(loss_of, fullgraph=True), []
for number in range(STEPS):
    our_loss, our_gradients = step(compiled, kernels, our_weights)
    their_loss, their_gradients = step(loss_of, torchs_own, their_weights)
    print(f"step {number:2}: loss {our_loss:.6f}, and {their_loss:.6f} with torch's operations")
    torch.testing.assert_close(our_loss, their_loss, rtol=1e-5, atol=0)
    for name, theirs in their_gradients.items():
        torch.testing.assert_close(our_gradients[name], theirs, rtol=0, atol=1e-4 * theirs.abs().max().item())
    losses.append(our_loss)
assert losses[-1] < 0.7 * losses[0]
print("The losses and gradients match.")
