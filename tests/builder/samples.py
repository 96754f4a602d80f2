"""Small projects whose compiled code shows what went into it: each kernel stores a number."""

import re
import shutil

from rtcbuild.compilers import survey
from tests.support.needs import need
from tests.support.projects import make_project

STORE = 'extern "C" __global__ void {{ symbol }}(int* y) { *y = %s; }\n'
# Each macro doubles the one before it, and the last would take years to expand.
ENDLESS = (
    "#define M0 +0\n{% for i in range(60) %}\n#define M{{ i + 1 }} M{{ i }} M{{ i }}\n{% endfor %}\n#if M60\n#endif\n"
)


def storing(root, value="7001", *, head="", keys="", archs="compute_80", top="", files=None):
    """A project with the kernel `k`, whose template stores `value`. `keys` are more of its keys, in flow style."""
    spec = f"archs: [{archs}]\n{top}\nkernels:\n  k: {{template: k.cu.j2, {keys}}}\n"
    return make_project(root, spec, {"k.cu.j2": head + STORE % value, **(files or {})})


def counting(count, axis="N"):
    """The keys for an axis with the values 7001, 7002 and so on."""
    return f"params: {{{axis}: {list(range(7001, 7001 + count))}}}"


def stored(ptx, symbol=""):
    """Return the four-digit constant in a kernel of some PTX."""
    body = ptx.decode().partition(f".entry {symbol}(" if symbol else ".entry ")[2].partition("\n}")[0]
    (number,) = set(re.findall(r", (\d{4});", body))
    return int(number)


def entries(cache_dir):
    return [path for path in cache_dir.glob("*/??/*") if path.is_file()]


def need_nvcc():
    need(shutil.which("nvcc"), "needs nvcc")


def need_hiprtc():
    need(any(compiler.name == "hiprtc" for compiler in survey().compilers), "needs hipRTC; set ROCM_PATH")
