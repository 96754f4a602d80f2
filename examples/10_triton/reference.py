"""What the kernels should give, for `rtcbuild test` and for run.py."""

import numpy as np


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def matmul(a, b):
    return a @ b
