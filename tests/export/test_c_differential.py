"""Random calls, right and wrong, give the same launches and the same refusals from C as from Python."""

import random

import numpy as np
import pytest

import rtcbuild
from tests.export.runtime import Runtime
from tests.support.arrays import exchange_library
from tests.support.projects import make_project, run, succeeded

SOURCE = """
template <class T, int BLOCK, int OP>
__global__ void rows(const T* x, const T* bias, T* y, long ld, int cols, T alpha, signed char shift, float share) {}
__global__ void wide(const float* x, const float* bias, float* y, int cols, float alpha, signed char shift) {}
"""
SPEC = """
archs: [sm_90]
x-call: &call {x: "in strided T[*count, cols]", bias: "in optional T[cols]", y: "out T[*count, cols]"}
kernels:
  rows:
    source: k.cu
    entry: rows<{{ T }}, {{ BLOCK }}, {{ op }}>
    dtypes: [float16, float32]
    params: {op: {add: 0, mul: 1}}
    defaults: {op: add}
    tune: {BLOCK: [4, 64]}
    when: cols <= BLOCK
    require: cols != 7
    args:
      <<: *call
      ld: int64 := stride(x, 0)
      cols: int32
      alpha: T = 1.5
      shift: int8 = 0
      share: float32 := alpha / max(cols, 1)
    launch: {grid: count, block: BLOCK, shared: 4 * cols}
  wide:
    source: k.cu
    dtypes: [float32]
    args: {<<: *call, x: {type: "in T[*count, cols]", align: 16}, cols: int32, alpha: T = 1.5, shift: int8 = 0}
    when: cols % 4 == 0
    launch: {size: count * cols // 4}
  either: {one_of: [wide, rows]}
  twice:
    dtypes: [float16, float32]
    inputs: {<<: *call, alpha: float32 = 2, shift: int8 = 0}
    steps:
      - {run: rows, with: {op: mul}}
      - {run: rows, if: cols > 3, with: {alpha: 1 / alpha}}
"""
VIEWS = [
    lambda a: a[..., ::-1],
    lambda a: a[..., 1:],
    lambda a: a[::2],
    lambda a: a[0, ...] if len(a) else a,
    np.transpose,
]
OTHERS = {
    "alpha": [0, 3, -2.5, 1e-9, 7e4, 2**40, 2**63, 1j, True],
    "shift": [-128, 127, 128, 1.0, 1.5, False],
    "op": ["add", "mul", "div"],
    "BLOCK": [4, 64, 5],
    "T": ["float32", "int8"],
    "alhpa": [1],
}
STATUS = {rtcbuild.ArgumentError: 1, rtcbuild.LaunchError: 2, rtcbuild.NoImageError: 4}


def random_call(draw, new):
    shape = (*(draw.choice([0, 1, 2, 3, 3]) for _ in range(draw.randint(1, 2))), draw.choice([1, 3, 4, 7, 8, 8, 100]))
    dtype = draw.choice(["float16", "float32", "float32"])

    def array(shape):
        made = new(np.zeros(shape, "int32" if draw.random() < 0.03 else dtype))
        return made.view(draw.choice(VIEWS)) if draw.random() < 0.1 else made

    call = {"x": array(shape), "y": array(shape)}
    if draw.random() < 0.3:
        call["x"] = array((*shape[:-1], shape[-1] + 4))[..., : shape[-1]]
    if draw.random() < 0.3:
        call["bias"] = array(shape[-1:])
    if draw.random() < 0.05:
        call["y"] = call["x"]
    if draw.random() < 0.6:  # Only one: of a wrong name and a wrong label, each language may report another.
        name = draw.choice(list(OTHERS))
        call[name] = draw.choice(OTHERS[name])
    return draw.choice(["rows", "either", "twice"]), call


def in_c(name, value):
    if isinstance(value, str):
        return f'rtcbuild_label_arg("{name}", "{value}")'
    if isinstance(value, complex):
        number = f"rtcbuild_complex({value.real}, {value.imag})"
    elif isinstance(value, float):
        number = f"rtcbuild_real({value!r})"
    elif isinstance(value, int):
        number = f"rtcbuild_int({value:d})" if value < 2**63 else f"rtcbuild_uint({value}u)"
    else:
        host = value.host
        lists = (host.shape, [step // host.itemsize for step in host.strides])
        shape, strides = (f"(int64_t[]){{{', '.join(map(str, [*one, 0]))}}}" for one in lists)
        where = f"(void *){value.address}, RTCBUILD_{host.dtype.name.upper()}"
        return f'rtcbuild_array_arg("{name}", rtcbuild_tensor({where}, {host.ndim}, {shape}, {strides}))'
    return f'rtcbuild_number_arg("{name}", {number})'


def seen(driver):
    return [(one.symbol, one.checksum, one.grid, one.block, one.shared, one.parameters) for one in driver.launches]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("differential")
    return make_project(folder, SPEC, {"k.cu": SOURCE}).build(), Runtime(folder / "runtime")


def test_random_calls_agree_from_c_and_from_python(built, driver):
    (bundle, runtime), draw, library = built, random.Random(0), exchange_library(driver)
    ops, answers = rtcbuild.load(bundle), []
    lines = ["rtcbuild_bundle *ops; rtcbuild_kernel *k;", "if (rtcbuild_open(argv[1], &ops)) return 1;"]
    for _ in range(400):
        kernel, call = random_call(draw, lambda values: library.of(driver, values))
        try:
            ops[kernel](**call)
            answers.append("0 ")
        except tuple(STATUS) as error:
            said = str(error).replace(", stream, grid, block, shared", "")  # C has functions for these.
            answers.append(f"{STATUS[type(error)]} {said}".replace("\n", "|"))
        arguments = f"((rtcbuild_argument[]){{{', '.join(in_c(*one) for one in call.items())}}})"
        lines.append(f'rtcbuild_find(ops, "{kernel}", &k); SAY(rtcbuild_call(k, {arguments}, {len(call)}, NULL));')
    launches = seen(driver)
    driver.forget()
    assert succeeded(run(runtime.program("\n".join(lines)), bundle)).splitlines() == answers
    assert seen(driver) == launches
    assert len(launches) > 80 and len({launch[0] for launch in launches}) > 6 and len(set(answers)) > 80
