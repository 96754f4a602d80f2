"""What each kernel of kernels.yaml computes, in NumPy. Floating-point arrays arrive as float64."""

import numpy as np


def unary(x, op):
    if op == "relu":
        return np.maximum(x, 0)
    if op == "silu":
        return x / (1 + np.exp(-x))
    if op == "gelu_tanh":
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x * x * x)))
    return np.exp(x)


def binary(a, b, op):
    return {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}[op](a, b)


def cast(x):
    return x


def gated_silu(gate, up):
    return unary(gate, "silu") * up


def row_sum(x):
    return x.sum(axis=-1)


def row_max(x):
    return x.max(axis=-1, initial=-np.inf)


def array_sum(x):
    return x.sum()


def array_max(x):
    return x.max(initial=-np.inf)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def rms_norm(x, weight, eps):
    y = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps)
    return y if weight is None else y * weight


def layer_norm(x, weight, bias, eps):
    y = rms_norm(x - x.mean(axis=-1, keepdims=True), weight, eps)
    return y if bias is None else y + bias


def transpose(x):
    return x.swapaxes(-1, -2)


def gated_silu_backward(gate, up, dy):
    sigmoid = 1 / (1 + np.exp(-gate))
    return dy * up * (sigmoid + gate * sigmoid * (1 - sigmoid)), dy * gate * sigmoid


def softmax_backward(y, dy):
    return y * (dy - (y * dy).sum(axis=-1, keepdims=True))


def norm_backward(x, weight, dy, eps, centred):
    if centred:
        x = x - x.mean(axis=-1, keepdims=True)
    scale = 1 / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps)
    unit, pulled = x * scale, dy if weight is None else dy * weight
    dx = scale * (pulled - unit * np.mean(pulled * unit, axis=-1, keepdims=True))
    if centred:
        dx -= dx.mean(axis=-1, keepdims=True)
    rows = tuple(range(x.ndim - 1))
    return dx, (dy * unit).sum(axis=rows), dy.sum(axis=rows)
