"""The ways to launch a kernel that launch.py times.

A route takes a `Setting` and returns a function that makes one call for each of its cases. A peer may work out its
grids and scalars beforehand, which rtcbuild does at every call. It takes its arrays' addresses at the call.
"""

import ctypes
import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from rtcbuild.export.c_core import write_runtime

KERNELS = Path(__file__).with_name("launch_kernels")
WEIGHTS = (1.0, 0.25, 0.0, 0.5, 0.0, 0.25, 0.0)  # Over x and six times y, they make x + y.


@dataclass(frozen=True)
class Setting:
    ops: object
    cases: list  # Three tensors each: x, y and z. Neighbours differ in size.
    folder: Path
    bundle: Path

    def as_words(self):
        words = [word for x, y, z in self.cases for word in (x.data_ptr(), y.data_ptr(), z.data_ptr(), len(x))]
        return (ctypes.c_uint64 * len(words))(*words)

    def image(self):
        return self.ops.add.explain(*self.cases[0][:2]).image

    def with_grids(self, items=256):
        return [(x, y, z, len(x), -(-len(x) // items)) for x, y, z in self.cases]

    def on_cupy(self):
        import cupy

        return [(*map(cupy.from_dlpack, case[:3]), np.int32(case[3]), (case[4],)) for case in self.with_grids()]

    def as_matrices(self):
        return [(x.view(-1, 32), z.view(-1, 32)) for x, _, z in self.cases]


def c_loop(setting):
    library = setting.folder / "floor.so"
    if not library.exists():
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, "-O2", "-shared", "-fPIC", KERNELS / "floor.c", "-o", library], check=True)
    launch_all = ctypes.CDLL(str(library)).launch_all
    cuda, image = ctypes.CDLL("libcuda.so.1"), setting.image()
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    if error := cuda.cuModuleLoadData(ctypes.byref(module), image.code) or cuda.cuModuleGetFunction(
        ctypes.byref(function), module, image.symbol.encode()
    ):
        raise RuntimeError(f"CUDA error {error}")
    calls = setting.as_words()

    def run():
        if error := launch_all(cuda.cuLaunchKernel, function, calls, len(setting.cases)):
            raise RuntimeError(f"CUDA error {error}")

    return run


def ours_from_c(setting, name="add"):
    library, (_, core) = setting.folder / f"{name}_from_c.so", write_runtime(setting.folder)
    flags = ["-O2", "-shared", "-fPIC", "-pthread", "-I", setting.folder]
    subprocess.run([os.environ.get("CC", "cc"), *flags, KERNELS / "from_c.c", core, "-ldl", "-o", library], check=True)
    program, calls = ctypes.CDLL(str(library)), setting.as_words()
    program.open_add.restype, program.rtcbuild_error.restype = ctypes.c_void_p, ctypes.c_char_p
    add = ctypes.c_void_p(program.open_add(bytes(setting.bundle), name.encode()))

    def run():
        if program.call_all(add, calls, len(setting.cases)):
            raise RuntimeError(program.rtcbuild_error())

    return run


def _adding(ops, name, cases):
    add = ops[name]

    def run():
        for x, y, z in cases:
            add(x, y, z=z)

    return run


def ours(setting):
    return _adding(setting.ops, "add", setting.cases)


def ours_tuned(setting):
    if len({setting.ops.add_tuned.explain(x, y).block for x, y, _ in setting.cases}) < 2:
        raise RuntimeError("the tuning results were not applied")
    return _adding(setting.ops, "add_tuned", setting.cases)


def _on_a_third(route, setting, repeats=1):
    """Three launches for each case would fill the driver's queue, so these routes take a third of the cases."""
    cases = setting.cases[: len(setting.cases) // 3]
    run = route(replace(setting, cases=[case for case in cases for _ in range(repeats)]))
    run.calls = len(cases)
    return run


def ours_in_steps(setting):
    return _on_a_third(lambda part: _adding(part.ops, "add_thrice", part.cases), setting)


def ours_in_steps_from_c(setting):
    return _on_a_third(lambda part: ours_from_c(part, "add_thrice"), setting)


def c_loop_thrice(setting):
    return _on_a_third(c_loop, setting, repeats=3)


def ours_on_cupy(setting):
    return _adding(setting.ops, "add", [case[:3] for case in setting.on_cupy()])


def cuda_core(setting):
    from cuda.core import Device, LaunchConfig, ObjectCode, launch

    device, image = Device(), setting.image()
    device.set_current()
    stream, kernel = device.default_stream, ObjectCode.from_cubin(image.code).get_kernel(image.symbol)
    cases = [(x, y, z, np.int32(n), LaunchConfig(grid=grid, block=256)) for x, y, z, n, grid in setting.with_grids()]

    def run():
        for x, y, z, n, config in cases:
            launch(stream, config, kernel, x.data_ptr(), y.data_ptr(), z.data_ptr(), n)

    return run


def raw_kernel(setting):
    import cupy

    source = (KERNELS / "kernels.cu").read_text(encoding="utf-8")
    kernel = cupy.RawModule(code=source, name_expressions=["add<float>"]).get_function("add<float>")
    cases = setting.on_cupy()

    def run():
        for x, y, z, n, grid in cases:
            kernel(grid, (256,), (x, y, z, n))

    return run


def torch_add(setting):
    add, cases = torch.add, setting.cases

    def run():
        for x, y, z in cases:
            add(x, y, out=z)

    return run


def ours_allocating(setting):
    add, cases = setting.ops.add, setting.cases

    def run():
        for x, y, _ in cases:
            z = add(x, y)
        return z

    return run


def torch_allocating(setting):
    cases = setting.cases

    def run():
        for x, y, _ in cases:
            z = x + y
        return z

    return run


def ours_blend(setting):
    blend, cases = setting.ops.blend, setting.cases
    wa, wb, wc, wd, we, wf, wg = WEIGHTS

    def run():
        for x, y, z in cases:
            blend(x, y, y, y, y, y, y, wa, wb, wc, wd, we, wf, wg, z=z)

    return run


def ours_tiles(setting):
    copy_tiles, cases = setting.ops.copy_tiles, setting.as_matrices()

    def run():
        for x, z in cases:
            copy_tiles(x, z=z)

    return run


def _triton(name, cases, precompiled):
    """Return a route over (blocks, arguments) pairs, through Triton's JIT or straight to what that compiled."""
    import launch_triton

    kernel = getattr(launch_triton, name)
    if precompiled:
        kernel = kernel[(cases[0][0],)](*cases[0][1])
    launches = [(kernel[(blocks, 1, 1)], arguments) for blocks, arguments in cases]

    def run():
        for launch, arguments in launches:
            launch(*arguments)

    return run


def triton_add(setting, precompiled):
    return _triton("add", [(grid, (x, y, z, n)) for x, y, z, n, grid in setting.with_grids()], precompiled)


def triton_blend(setting, precompiled):
    cases = [(grid, (x, *[y] * 6, *WEIGHTS, z, n)) for x, y, z, n, grid in setting.with_grids()]
    return _triton("blend", cases, precompiled)


def triton_tiles(setting, precompiled):
    from triton.tools.tensor_descriptor import TensorDescriptor

    cases = [(len(x) // 32, (TensorDescriptor.from_tensor(x, [32, 32]), z)) for x, z in setting.as_matrices()]
    return _triton("copy_tiles", cases, precompiled)
