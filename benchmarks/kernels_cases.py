"""What kernels.py measures: each call beside PyTorch's, and the inputs, some fixed and some drawn from a seed."""

import math
import random
from dataclasses import dataclass
from itertools import permutations, product

import torch
import torch.nn.functional as F

SHAPES = [(32768, 4096), (65536, 1024), (8192, 14336)]
DTYPES = ["float16", "bfloat16", "float32"]
LEAST_BYTES, MOST_BYTES = 1 << 20, 1 << 28


def other_dtype(x):
    return torch.bfloat16 if x.dtype == torch.float32 else torch.float32


# The inputs of each, where x and u are arrays and w and b are rows; then its call in rtcbuild and in PyTorch.
KERNELS = {
    "relu": ("x", lambda ops, x: ops.unary(x, op="relu"), lambda x: torch.relu(x)),
    "silu": ("x", lambda ops, x: ops.unary(x, op="silu"), lambda x: F.silu(x)),
    "gelu_tanh": ("x", lambda ops, x: ops.unary(x, op="gelu_tanh"), lambda x: F.gelu(x, approximate="tanh")),
    "add": ("xu", lambda ops, x, u: ops.binary(x, u, op="add"), lambda x, u: x + u),
    "div": ("xu", lambda ops, x, u: ops.binary(x, u, op="div"), lambda x, u: x / u),
    "cast": ("x", lambda ops, x: ops.cast(x, O=other_dtype(x)), lambda x: x.to(other_dtype(x))),
    "gated_silu": ("xu", lambda ops, x, u: ops.gated_silu(x, u), lambda x, u: F.silu(x) * u),
    "row_sum": ("x", lambda ops, x: ops.row_sum(x), lambda x: x.sum(-1)),
    "row_max": ("x", lambda ops, x: ops.row_max(x), lambda x: x.amax(-1)),
    "sum": ("x", lambda ops, x: ops.sum(x), lambda x: x.sum()),
    "max": ("x", lambda ops, x: ops.max(x), lambda x: x.amax()),
    "softmax": ("x", lambda ops, x: ops.softmax(x), lambda x: x.softmax(-1)),
    "rms_norm": ("xw", lambda ops, x, w: ops.rms_norm(x, w), lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)),
    "layer_norm": ("xwb", lambda ops, x, w, b: ops.layer_norm(x, w, b), lambda x, w, b: F.layer_norm(x, w.shape, w, b)),
    "transpose": ("x", lambda ops, x: ops.transpose(x), lambda x: x.mT.contiguous()),
}
TAKE_VIEWS = ["relu", "silu", "gelu_tanh", "add", "div", "cast", "gated_silu"]
HAVE_GRADIENTS = ["gated_silu", "softmax", "rms_norm", "layer_norm"]


@dataclass(frozen=True)
class Case:
    kernel: str
    dtype: str
    kind: str
    shape: tuple
    strides: tuple = (None, None)  # Of x and of u. None is contiguous.
    backward: bool = False

    def inputs(self):
        torch.manual_seed(0)
        options = {"device": "cuda", "dtype": getattr(torch, self.dtype)}
        arrays = []
        for name in KERNELS[self.kernel][0]:
            shape = self.shape if name in "xu" else self.shape[-1:]
            strides = dict(zip("xu", self.strides, strict=True)).get(name) or strides_of(shape)
            memory = torch.empty(
                1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True)), **options
            )
            arrays.append((memory.normal_() if name == "x" else memory.uniform_(0.5, 2)).as_strided(shape, strides))
        return arrays


def strides_of(shape, order=None):
    """The strides of a dense array whose dimensions lie in memory in `order`, outermost first."""
    order = list(order or range(len(shape)))
    return tuple(math.prod(shape[inner] for inner in order[order.index(dim) + 1 :]) for dim in range(len(shape)))


def fixed_cases(kernels, shapes, backward):
    return [
        Case(kernel, dtype, "fixed", shape, backward=backward)
        for kernel, dtype, shape in product(kernels, DTYPES, shapes)
        if kernel in HAVE_GRADIENTS or not backward
    ]


def drawn_cases(kernels, seed, count):
    """Draw `count` cases of each kind for each kernel and gradient. A kernel's cases do not depend on the others."""
    cases = []
    for kernel, backward in product(kernels, (False, True)):
        if backward and kernel not in HAVE_GRADIENTS:
            continue
        kinds = ["odd", *VIEWS] if kernel in TAKE_VIEWS else [*MATRICES, *["batched"] * (kernel == "transpose")]
        for kind, index in product(kinds, range(count)):
            draw = random.Random(f"{seed} {kernel} {backward} {kind} {index}")
            dtype = draw.choice(DTYPES)
            elements = between(draw, LEAST_BYTES, MOST_BYTES) // getattr(torch, dtype).itemsize
            if kind in VIEWS:
                shape, x, u = VIEWS[kind](draw, elements)
                strides = (x, u) if "u" in KERNELS[kernel][0] else (x or u, None)
            else:
                shape, strides = {**MATRICES, "batched": batched}[kind](draw, elements), (None, None)
            cases.append(Case(kernel, dtype, kind, shape, strides, backward))
    return cases


def between(draw, low, high):
    """Each power of two is as likely as any other."""
    return round(math.exp(draw.uniform(math.log(low), math.log(high))))


def maybe_round(draw, sizes):
    """Half of all shapes have the sizes of a model, which are multiples of 8, or of 64 where they are large."""
    units = [1 if size < 6 else 8 if size < 256 else 64 for size in sizes] if draw.random() < 0.5 else [1] * len(sizes)
    return tuple(-(-size // unit) * unit for size, unit in zip(sizes, units, strict=True))


def long_rows(draw, elements):
    rows = between(draw, 1, 128)
    return rows, *maybe_round(draw, [elements // rows + 1])


def short_rows(draw, elements):
    (cols,) = maybe_round(draw, [between(draw, 2, 256)])
    return elements // cols + 1, cols


def odd(draw, elements):
    cols = between(draw, 257, 32768) | 1
    return (elements // cols + 1) | 1, cols


def even(draw, elements):
    cols = 64 * between(draw, 4, 512)
    return elements // cols + 1, cols


def batched(draw, elements):
    rows, cols = maybe_round(draw, [between(draw, 2, 512), between(draw, 2, 512)])
    return elements // (rows * cols) + 1, rows, cols


def any_shape(draw, elements, rank):
    shares = [draw.uniform(1, 3) for _ in range(rank)]
    return maybe_round(draw, [math.ceil(elements ** (share / sum(shares))) for share in shares])


def transposed(draw, elements):
    shape = any_shape(draw, elements, 2)
    return shape, strides_of(shape, (1, 0)), strides_of(shape, (1, 0))


def permuted(draw, elements, ranks=(3, 4)):
    shape = any_shape(draw, elements, draw.choice(ranks))
    strides = strides_of(shape, draw.choice(list(permutations(range(len(shape))))[1:]))
    return shape, strides, strides


def one_permuted(draw, elements):
    shape, strides, _ = permuted(draw, elements, (2, 3, 4))
    return (shape, strides, None) if draw.random() < 0.5 else (shape, None, strides)


def broadcast(draw, elements):
    shape = any_shape(draw, elements, draw.choice((2, 3, 4)))
    kept = draw.sample(range(len(shape)), draw.randrange(len(shape)))
    strides = strides_of([size if dim in kept else 1 for dim, size in enumerate(shape)])
    return shape, None, tuple(step * (dim in kept) for dim, step in enumerate(strides))


def sliced(draw, elements):
    """Half of each row, each row less a few elements, or every second element."""
    _, cols = shape = any_shape(draw, elements, 2)
    strides = draw.choice([(2 * cols, 1), (cols + draw.randint(1, 8), 1), (2 * cols, 2)])
    return shape, strides, strides


MATRICES = {"long rows": long_rows, "short rows": short_rows, "odd": odd, "even": even}
VIEWS = {
    "transposed": transposed,
    "permuted": permuted,
    "one permuted": one_permuted,
    "broadcast": broadcast,
    "sliced": sliced,
}
