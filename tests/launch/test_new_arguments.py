"""Arrays of structs, handles, the host's memory and the narrowest floats, as the driver is given them."""

import struct
from ctypes import c_uint64

import ml_dtypes
import numpy as np
import pytest

import rtcbuild
from rtcbuild.bundles.merge import merge
from rtcbuild.runtime.libraries import torch_library
from tests.support.arrays import DLPackArray, InterfaceArray, tensor_in
from tests.support.needs import need_module
from tests.support.projects import make_project
from tests.support.structs import structure

SOURCE = """
#include <cuda_fp4.h>
#include <cuda_fp8.h>
template <class T> struct Particle { float3 at; T mass; double charge; char name[3]; };
template <class T> __global__ void move(const Particle<T>* p, Particle<T>* q, int n) {}
struct Pair { short low, high; };
__constant__ Pair table[4];
struct Holder { Pair* pairs; cudaTextureObject_t texture; };
__global__ void hold(Holder h) {}
__global__ void touch(cudaTextureObject_t texture, const float* address, long long word) {}
__global__ void rooted(const float* x, float scale) {}
__global__ void copy(const float* x, float* y) {}
template <class T> __global__ void narrow(const T* x, T* y, __nv_fp8_e8m0 scale) {}
__global__ void bytes(const __nv_fp8_e8m0* scales, __nv_fp8_e8m0 one) {}
"""
SPEC = """
archs: [sm_90]
x-kernel: &kernel {source: k.cu, launch: {grid: 1, block: 1}}
kernels:
  move:
    <<: *kernel
    entry: move<{{ T }}>
    dtypes: [float32, int32]
    args: {p: "in struct[*n]", q: "out zeroed struct[*n]", n: int32}
  hold:
    <<: *kernel
    args: {h: {struct: {pairs: "inout optional struct[m, 2]", texture: handle = 0}}}
    globals: {table: "in struct[k]"}
  touch:
    <<: *kernel
    args: {texture: handle, address: handle, word: handle}
  copy:
    <<: *kernel
    args: {x: {type: "in float32[n]", host: true}, y: {type: "inout float32[n]", host: true}}
  fresh:
    <<: *kernel
    entry: copy
    args: {x: {type: "in float32[n]", host: true}, y: "out float32[n]"}
  plain:
    <<: *kernel
    entry: copy
    args: {x: "in float32[n]", y: "inout float32[n]"}
  narrow:
    <<: *kernel
    entry: narrow<{{ T }}>
    dtypes: [float8_e8m0fnu, float4_e2m1fn_x2]
    args: {x: "in T[n]", y: "out T[n]", scale: float8_e8m0fnu = 0.5}
  bytes: *kernel
  rooted:
    <<: *kernel
    args: {x: "in float32[n]", scale: float32 := 1 / sqrt(n)}
"""
POINT = [("x", "f4"), ("y", "f4"), ("z", "f4")]
PAIR = np.dtype([("low", "i2"), ("high", "i2")])


@pytest.fixture(scope="module")
def torch():
    return need_module("torch")


def particle(**changes):
    fields = {"at": POINT, "mass": "f4", "charge": "f8", "name": ("i1", 3), **changes}
    return np.dtype(list(fields.items()), align=True)


def pinned(driver, values):
    host = driver.memory(driver.allocate(values.nbytes), values.shape, values.dtype)
    host[...] = values
    return host


def format_of(path):
    return struct.unpack_from("<I", path.read_bytes(), 8)[0]


def test_numpy_records_are_copied_in_and_come_back_with_the_compiled_fields(ops, driver):
    records = np.zeros((2, 3), particle())
    records["mass"] = np.arange(6).reshape(2, 3)

    def act(launch):
        p, q = (driver.memory(launch.pointer(position), (launch.scalar(2, "i4"),), particle()) for position in (0, 1))
        q["charge"] = 2 * p["mass"]

    driver.on_launch(act)
    moved = ops.move(records, T="float32")
    assert (moved.dtype, moved["charge"].tolist()) == (particle(), [[0, 2, 4], [6, 8, 10]])
    assert [entry.size for entry in driver.entries("memset")] == [records.nbytes]
    assert ops.move.__doc__.startswith("move(p: in struct[*n], *, q: out struct[*n]")


def test_records_on_the_gpu_are_used_in_place(ops, driver):
    records = np.zeros(5, particle(mass="i4"))
    records["mass"] = 7
    p = rtcbuild.to_device(records)
    q = ops.move(p, T="int32")
    assert (driver.last.pointer(0), driver.last.pointer(1), driver.last.scalar(2, "i4")) == (p.ptr, q.ptr, 5)
    assert (q.shape, q.dtype, q.nbytes, p.numpy()["mass"].tolist()) == ((5,), records.dtype, 160, [7] * 5)
    assert ops.move(p, q=q, T="int32") is q
    foreign = InterfaceArray(pinned(driver, records), 0)
    foreign.dtype = records.dtype
    ops.move(foreign, T="int32")
    assert driver.last.pointer(0) == foreign.address


def test_library_without_records_passes_their_bytes(ops, driver, zeros, refused):
    q = ops.move(zeros((5, 32), "uint8"), T="float32")
    assert (q.host.shape, q.host.dtype, driver.last.scalar(2, "i4")) == ((5, 32), "uint8", 5)
    with refused("'p'", "sizeof(p) is 32"):
        ops.move(zeros(160, "uint8"), T="float32")
    with refused("'p'", "float32", "array of records"):
        ops.move(zeros((5, 8)), T="float32")
    with refused("'p'", "aligned to 8"):
        ops.move(zeros(68, "uint8")[4:].view(lambda host: host.reshape(2, 32)), T="float32")


@pytest.mark.parametrize("place", [np.asarray, rtcbuild.to_device], ids=["host", "gpu"])
@pytest.mark.parametrize(
    ("dtype", "words"),
    [
        (particle(mass="f4"), "float32 mass at byte 12"),
        (particle(mass="u4"), "other sign"),
        (particle(mass="i4", at=POINT[::-1]), "at.z at byte 0"),
        (np.dtype([("at", "f4", 3), ("mass", "i4")]), "sizeof(p) is 32"),
    ],
    ids=["type", "sign", "order", "size"],
)
def test_records_with_other_fields_are_refused(ops, refused, place, dtype, words):
    for call in (ops.move, ops.move.explain):
        with refused("move(): 'p'", words):
            call(place(np.zeros(3, dtype)), T="int32")


def test_records_are_refused_where_numbers_are_declared(ops, zeros, refused):
    with refused("'x'", "record"):
        ops.plain(rtcbuild.to_device(np.zeros(3, PAIR)), zeros(3))


def test_records_fill_fields_and_variables(ops, driver, refused):
    table, pairs = np.array([(1, 2), (3, 4)], PAIR), rtcbuild.DeviceArray((3, 2), PAIR)
    ops.hold(table, pairs, texture=9)
    assert driver.last.parameters == (bytes(structure(pairs=c_uint64, texture=c_uint64)(pairs.ptr, 9)),)
    assert driver.last.variables["table"][:8] == table.tobytes()
    with refused("'table'", 16):
        ops.hold(np.zeros(5, PAIR))


def test_handle_fills_a_pointer_or_a_wide_integer(ops, driver, zeros, refused):
    ops.touch(3, 2**64 - 1, np.uint64(2**63))
    assert driver.last.parameters == tuple(struct.pack("Q", word) for word in (3, 2**64 - 1, 2**63))
    for wrong in (-1, 2**64, 1.5, zeros(1)):
        with refused("'address'"):
            ops.touch(0, wrong, 0)


def test_pinned_memory_is_used_in_place_only_where_the_spec_allows(ops, driver):
    x, y = pinned(driver, np.ones(8, "f4")), pinned(driver, np.ones(8, "f4"))
    ops.copy(x[2:], y[:6])
    assert (driver.last.pointer(0), driver.last.pointer(1)) == (x.ctypes.data + 8, y.ctypes.data)
    assert driver.entries("allocate") == []
    ops.plain(x, y)
    assert driver.last.pointer(0) != x.ctypes.data
    pageable = np.ones(8, "f4")
    ops.copy(pageable, y)
    assert (driver.last.pointer(0) != pageable.ctypes.data, driver.last.pointer(1)) == (True, y.ctypes.data)


def test_pinned_memory_is_checked_like_any_array(ops, driver, refused):
    x = pinned(driver, np.ones(8, "f4"))
    with refused("'y'", "overlaps"):
        ops.copy(x[:4], x[2:6])
    with refused("'x'", "not contiguous"):
        ops.copy(x[::2], np.ones(4, "f4"))


def test_pinned_tensor_goes_on_torchs_stream_and_a_pageable_one_is_refused(ops, driver, torch, zeros, refused):
    stream = driver.stream()
    torch_library().current_stream = lambda device: stream
    x, y = (torch.from_numpy(pinned(driver, np.ones(4, "f4"))) for _ in range(2))
    ops.copy(x, y)
    assert (driver.last.pointer(0), driver.last.pointer(1), driver.last.stream) == (x.data_ptr(), y.data_ptr(), stream)
    assert (x._version, y._version) == (0, 1)
    with refused("'x'", "pageable"):
        ops.copy(torch.ones(4), y)
    with refused("'x'", "requires grad"):
        ops.copy(x.detach().requires_grad_(), y)
    with refused("'x'", "cpu"):
        ops.plain(x, zeros(4))


def test_pinned_array_of_any_dlpack_library_is_taken(ops, driver, zeros, refused):
    class OnHost(DLPackArray):
        def __dlpack__(self, **options):
            return self.host.__dlpack__(**options)

        def __dlpack_device__(self):
            return 3, 0

    x = OnHost(pinned(driver, np.ones(4, "f4")), 0)
    ops.copy(x, zeros(4))
    assert driver.last.pointer(0) == x.address
    with refused("'x'", "pageable"):
        ops.copy(OnHost(np.ones(4, "f4"), 0), zeros(4))


def test_every_exponent_is_packed_as_ml_dtypes_stores_it(ops, driver, refused):
    x = np.ones(2, ml_dtypes.float8_e8m0fnu)
    assert (ops.narrow(x).dtype, driver.last.parameters[2]) == (x.dtype, np.array(0.5, x.dtype).tobytes())
    every = np.arange(256, dtype="u1").view(x.dtype)
    on_gpu = rtcbuild.to_device(x)
    for value in every.astype("f8").tolist():
        ops.narrow(on_gpu, value, y=rtcbuild.DeviceArray(2, x.dtype))
    assert b"".join(launch.parameters[2] for launch in driver.launches[1:]) == every.tobytes()
    for wrong in (0, -2, 3, 2.0**128, 2.0**-128, np.inf):
        with refused("'scale'", "power of two"):
            ops.narrow(on_gpu, wrong)


@pytest.mark.parametrize("dtype", ["float8_e8m0fnu", "float4_e2m1fn_x2"])
def test_narrow_floats_cross_dlpack_as_torch_describes_them(ops, driver, torch, dtype):
    class Exported:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    if not hasattr(torch, dtype):
        pytest.skip("needs a newer torch")
    x = rtcbuild.DeviceArray(6, dtype)
    capsules = x.__dlpack__(), torch.empty(6, dtype=getattr(torch, dtype)).__dlpack__()
    ours, theirs = ((tensor.code, tensor.bits, tensor.lanes, tensor.shape[0]) for tensor in map(tensor_in, capsules))
    assert ours == theirs
    y = ops.narrow(Exported(x))
    assert (y.dtype, y.shape, y.numpy().nbytes, ops.narrow.explain(x).axes) == (dtype, (6,), 6, {"T": dtype})


def test_kernel_without_args_still_takes_bytes_for_a_newer_dtype(ops, driver, zeros):
    ops.bytes(zeros(3, "uint8"), b"\x7f")
    assert driver.last.parameters[1] == b"\x7f"


def test_only_a_bundle_with_something_new_has_format_2(project, tmp_path):
    names = ("move", "touch", "copy", "narrow", "rooted", "plain", "bytes")
    parts = {name: project.build(kernel=name, output=tmp_path / f"{name}.rtcb") for name in names}
    assert [format_of(path) for path in parts.values()] == [2, 2, 2, 2, 2, 1, 1]
    for others, expected in ((["bytes"], 1), (["narrow", "bytes"], 2)):
        merge([parts[name] for name in ("plain", *others)], tmp_path / "merged.rtcb")
        assert format_of(tmp_path / "merged.rtcb") == expected


@pytest.mark.parametrize(
    "keys",
    [
        "dtypes: {struct: [float32], handle: [int32]}, args: {x: 'in struct[n]', n: handle}",
        "args: {handle: 'in float32[float8_e8m0fnu]', float4_e2m1fn_x2: 'int32 := float8_e8m0fnu'}",
        "let: {float8_e8m0fnu: host}, args: {x: 'in float32[host]', n: 'int32 := float8_e8m0fnu'}",
    ],
)
def test_no_new_word_is_reserved(tmp_path, driver, zeros, keys):
    spec = f"archs: [sm_90]\nkernels:\n  k: {{source: k.cu, launch: {{grid: 1, block: 1}}, {keys}}}"
    bundle = make_project(tmp_path, spec, {"k.cu": "__global__ void k(const float*, int) {}"}).build()
    rtcbuild.load(bundle).k(zeros(5))
    assert (format_of(bundle), driver.last.scalar(1, "i4")) == (1, 5)


@pytest.mark.parametrize(
    ("parameter", "keys", "words"),
    [
        ("const float*", "args: {p: 'in struct[n]'}", "declare float32"),
        ("struct Unknown*", "args: {p: 'in struct[n]'}", "no size"),
        ("void*", "args: {p: 'in struct[n]'}", "no size"),
        ("const int2*", "args: {p: 'inout struct[n]'}", "remove the const"),
        ("int2*", "args: {p: 'in strided struct[n]'}", "contiguous"),
        ("int2*", "args: {p: 'in struct[...]'}", r"struct\[\*n\]"),
        ("int2*, long", "args: {p: 'in struct[n]', step: 'int64 := stride(p, 0)'}", "contiguous"),
        ("", "args: {}, inputs: {p: 'in struct[n]'}", "move it to 'args'"),
        ("int", "args: {t: handle}", "declared a handle"),
        ("double", "args: {t: handle}", "declared a handle"),
        ("float*", "args: {t: {type: 'scratch float32[1]', host: true}}", "does not apply"),
        ("char", "args: {t: float4_e2m1fn_x2}", "two numbers"),
    ],
)
def test_declaration_that_cannot_work_fails_the_build(tmp_path, parameter, keys, words):
    spec = f"archs: [sm_90]\nkernels:\n  k: {{source: k.cu, {keys}}}"
    with pytest.raises(rtcbuild.Error, match=f"kernels.yaml:3.*{words}"):
        make_project(tmp_path, spec, {"k.cu": f"__global__ void k({parameter}) {{}}"}).build()
