"""Has nvcc make the files that people would bring, each once."""

import functools
import shutil
import tempfile
from pathlib import Path

from tests.support.needs import need
from tests.support.projects import run, succeeded

KERNELS = Path(__file__).with_name("kernels.cu").read_text()
TRIPLE = "__device__ int triple(int v) { return 3 * v; }\n"
CALLER = (
    '__device__ int triple(int);\nextern "C" __global__ void k(int* x) { x[threadIdx.x] = triple(x[threadIdx.x]); }\n'
)
SCALE = """
    entry: scale
    args: {x: "in float32[n]", y: "out float32[n]", factor: float32, n: int32}
    launch: {size: n}
"""


@functools.cache
def by_nvcc(flags, source=KERNELS):
    """Return the file, and what nvcc said of it."""
    need(shutil.which("nvcc"), "needs nvcc")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cu").write_text(source)
        succeeded(process := run("nvcc", *flags.split(), "k.cu", "-o", "made", cwd=folder))
        return Path(folder, "made").read_bytes(), process.stderr


def cubin():
    return by_nvcc("-cubin -arch=sm_90 --resource-usage")[0]


def ptx():
    return by_nvcc("-ptx -arch=compute_80")[0]


def fatbin(mode="size"):
    codes = "-gencode=arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_90a,code=sm_90a"
    return by_nvcc(f"-fatbin {codes} -Xfatbin=-compress-all --compress-mode={mode}")[0]


def device_object(flags="-arch=sm_80", source=TRIPLE):
    return by_nvcc(f"-dc {flags}", source)[0]


def archive(*members):
    need(shutil.which("ar"), "needs ar")
    with tempfile.TemporaryDirectory() as folder:
        names = [f"an_object_with_a_long_name_{n}.o" for n in range(len(members))]
        for name, member in zip(names, members, strict=True):
            Path(folder, name).write_bytes(member)
        succeeded(run("ar", "rcs", "made.a", *names, cwd=folder))
        return Path(folder, "made.a").read_bytes()


def offload_bundle(code, target):
    """Clang's layout: a mark, a count, and for each entry its place, size and name."""
    names = [b"host-x86_64-unknown-linux--", b"hipv4-amdgcn-amd-amdhsa--" + target.encode()]
    rows = [(4096, 0, len(names[0])), (4096, len(code), len(names[1]))]
    table = b"".join(
        b"".join(n.to_bytes(8, "little") for n in row) + name for row, name in zip(rows, names, strict=True)
    )
    return (b"__CLANG_OFFLOAD_BUNDLE__" + (2).to_bytes(8, "little") + table).ljust(4096, b"\0") + code
