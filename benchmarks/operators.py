"""Host time per call of a PyTorch operator, beside one written in C++. Needs a GPU, torch, ninja and CUDA's headers.

Every route's result is checked first. A ratio is the median of the rounds' own ratios, as in launch.py.
"""

import argparse
import ctypes
import statistics
import tempfile
from functools import partial
from pathlib import Path

import torch
from launch import CALLS, SIZES, measure
from torch.utils import cpp_extension

import rtcbuild

KERNELS = Path(__file__).with_name("operator_kernels")
CHAIN = 10


def build_peer():
    options = {"extra_cflags": ["-O3"], "with_cuda": True, "is_python_module": False}
    return cpp_extension.load("by_hand", [str(KERNELS / "peer.cpp")], **options)


def peer_operators(kernels):
    library, cuda = ctypes.CDLL(build_peer()), ctypes.CDLL("libcuda.so.1")
    ctypes.c_void_p.in_dll(library, "launch_kernel").value = ctypes.cast(cuda.cuLaunchKernel, ctypes.c_void_p).value
    for name in ("product", "product_back"):
        (image,), module = kernels.images(name), ctypes.c_void_p()
        function = ctypes.c_void_p.in_dll(library, f"{name}_code")
        if error := cuda.cuModuleLoadData(ctypes.byref(module), image.code) or cuda.cuModuleGetFunction(
            ctypes.byref(function), module, image.symbol.encode()
        ):
            raise RuntimeError(f"CUDA error {error}")
    peer = torch.ops.by_hand
    torch.library.register_fake("by_hand::product", lambda x, y: torch.empty_like(x))
    torch.library.register_autograd(
        "by_hand::trained",
        lambda ctx, dz: peer.product_back(*ctx.saved_tensors, dz),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    return peer


def forward(name, cases, ops, mode=torch.enable_grad):
    operator = getattr(ops, name)

    def run():
        with mode():
            for x, y in cases:
                z = operator(x, y)
        return z

    torch.testing.assert_close(run(), cases[-1][0] * cases[-1][1])
    return run


def both_ways(cases, ops):
    operator = ops.trained

    def run():
        for x, y in cases:
            grads = torch.autograd.grad(operator(x, y), (x, y), x)
        return grads

    x, y = cases[-1]
    torch.testing.assert_close(run(), (x * y, x * x))
    return run


def compiled(cases, ops):
    def chain(x, y):
        for _ in range(CHAIN):
            x = ops.product(x, y)
        return x

    chain = torch.compile(chain, fullgraph=True, dynamic=True)

    def run():
        for x, y in cases[: CALLS // CHAIN]:
            z = chain(x, y)
        return z

    x, y = cases[CALLS // CHAIN - 1]
    torch.testing.assert_close(run(), x * y**CHAIN)
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=61)
    rounds = parser.parse_args().rounds
    plain = [tuple(torch.rand(size, device="cuda") for _ in "xy") for size in SIZES] * (CALLS // len(SIZES))
    leaves = [tuple(tensor.detach().requires_grad_() for tensor in case) for case in plain]
    with tempfile.TemporaryDirectory() as folder:
        kernels = rtcbuild.load(rtcbuild.build(KERNELS / "kernels.yaml", output=Path(folder, "measured.rtcb")))
    ours, peer = rtcbuild.torch.register(kernels), peer_operators(kernels)
    # For each case: how to run it, our kernels in which form, and the ratio that they should stay under.
    cases = {
        "operator": (partial(forward, "product", plain), ours, 1.2),
        "operator, inference mode": (partial(forward, "product", plain, mode=torch.inference_mode), ours, 1.2),
        "with a gradient, none needed": (partial(forward, "trained", plain), ours, 1),
        "with a gradient, forward": (partial(forward, "trained", leaves), ours, 1),
        "forward and backward": (partial(both_ways, leaves), ours, 1),
        "ten operators, compiled": (partial(compiled, plain), ours, 1.2),
        "ten plain calls, compiled": (partial(compiled, plain), kernels, 1.2),
        "plain call": (partial(forward, "product", plain), kernels, 1),
        "plain, forward and backward": (partial(both_ways, leaves), kernels, None),
    }
    runs = {(case, ops is peer): route(ops) for case, (route, own, _) in cases.items() for ops in (own, peer)}
    times = measure(runs, rounds)
    print(f"{rtcbuild.Device().name}, torch {torch.__version__}: medians of {rounds} rounds of {CALLS} calls")
    print(f"{'case':30}{'ours, us':>9}{'C++, us':>9}{'ratio':>7}  target")
    for case, (_, _, target) in cases.items():
        mine, theirs = times[case, False], times[case, True]
        ratio = statistics.median(a / b for a, b in zip(mine, theirs, strict=True))
        verdict = f"{target:.2f} {'met' if ratio <= target else 'MISSED'}" if target else ""
        print(f"{case:30}{statistics.median(mine):9.2f}{statistics.median(theirs):9.2f}{ratio:7.2f}  {verdict}")


if __name__ == "__main__":
    main()
