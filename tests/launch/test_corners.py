"""Values that are read before they exist, names with two meanings, and hooks that do more than watch."""

import sys
import threading

import numpy as np
import pytest

import rtcbuild
from tests.support.projects import make_project

SOURCE = """
#include <cuda.h>
__global__ void k(const void* x, void* y, long long v) {}
__global__ void two(const float* x, float* a, float* b) {}
__global__ void tiles(const __grid_constant__ CUtensorMap map) {}
__global__ void raw(const char* text, const float2* pairs) {}
"""
SPEC = """
archs: [sm_90]
x-k: &k {source: k.cu, entry: k, launch: {grid: 1, block: 1}}
kernels:
  wide_output:
    <<: *k
    params: {WIDE: [false, true]}
    let: {WIDE: "stride(y, 0) > 10"}
    args:
      x: in float32[rows, cols]
      y: out optional strided float32[rows, cols, 2]
      v: int64 := WIDE
  scratch_pitch:
    <<: *k
    let: {PITCH: "stride(y, 0)"}
    require: PITCH < 100
    args:
      x: in float32[rows, cols]
      y: scratch float32[rows, cols + 1]
      v: int64 := PITCH
  resident_pitch:
    <<: *k
    let: {PITCH: "stride(y, 0)"}
    when: PITCH > 0
    args:
      x: in float32[rows, cols]
      y: out float32[rows, max_active_blocks]
      v: int64 := PITCH
  by_width:
    <<: *k
    params: {D: {4: {WARPS: 1}, 8: {WARPS: 2}}}
    args:
      x: in float32[rows, D]
      y: out float32[D]
      v: int64 := D.WARPS
  in_vectors:
    <<: *k
    let: {vectors: v // 4}
    args:
      x: in float32[v]
      y: out float32[v]
      v: int64 := vectors
  fixed_count:
    <<: *k
    params: {N: [15, 16]}
    where: N < 20
    args:
      x: in float32[*N]
      y: out float32[*N]
      v: int64 := N
  flagged:
    <<: *k
    dtypes: [int32, int64]
    params: {CAUSAL: [false, true], GAIN: [0.5, 2.0]}
    args:
      x: in float32[n]
      y: inout float32[n]
      v: int64 := T.size * 100 + CAUSAL * 10 + (GAIN > 1)
  narrowing:
    <<: *k
    args:
      x: in float32[n]
      y: out bfloat16[n]
      v: int64 := n
  reordered:
    <<: *k
    entry: two
    call: [x, b, a]
    args:
      x: in float32[rows, cols]
      a: out float32[rows]
      b: out float32[cols]
  tiles:
    <<: *k
    entry: tiles
    inputs:
      a: in strided float32[rows, cols]
    args:
      map: {tensormap: a, box: [4, 4], strides: [32]}
  raw: {<<: *k, entry: raw}
"""


def value(driver):
    return driver.last.scalar(2, "int64")


def test_let_that_chooses_a_param_sees_the_stride_that_an_output_will_have(ops, driver, zeros):
    padded = zeros((3, 50, 2))[:, :5]
    for cols, y, wide in [(5, True, 0), (6, True, 1), (6, zeros((3, 6, 2)), 1), (5, padded, 1), (6, None, 0)]:
        ops.wide_output(zeros((3, cols)), y=y)
        assert value(driver) == wide


def test_require_and_parameters_see_the_stride_that_scratch_will_have(ops, driver, zeros, refused):
    ops.scratch_pitch(zeros((3, 5)))
    assert value(driver) == 6
    with refused("PITCH=100"):
        ops.scratch_pitch(zeros((3, 99)))


def test_when_waits_for_an_output_that_is_sized_by_what_is_resident(ops, driver, zeros):
    y = ops.resident_pitch(zeros((3, 5)))
    assert value(driver) == y.host.strides[0] // 4 > 0


def test_dimension_chooses_a_record_by_its_label(ops, driver, zeros, refused):
    for width, warps in [(4, 1), (8, 2)]:
        assert ops.by_width(zeros((3, width))).host.shape == (width,)
        assert value(driver) == warps
    with refused("'x'", "D is 4"):
        ops.by_width(zeros((3, 8)), D=4)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("{4: {WARPS: 1}, 8: {WARPS: 2}}", "{4: 1, 8: 2}", "the label 4 or its value 1"),
        (
            "params: {D: {4: {WARPS: 1}, 8: {WARPS: 2}}}",
            f"inputs: {{s: uint64 = {2**63}}}\n    when: s > 0",
            "'s'.*int64",
        ),
    ],
)
def test_number_that_a_launch_could_not_use_fails_the_build(tmp_path, old, new, words):
    project = make_project(tmp_path, SPEC.replace(old, new).replace("D.WARPS", "D"), {"k.cu": SOURCE})
    with pytest.raises(rtcbuild.SpecError, match=words):
        rtcbuild.jit(project.spec).images("by_width")


def test_parameter_may_be_computed_from_its_own_dimension_through_a_let(ops, driver, zeros):
    assert ops.in_vectors(zeros(12)).host.shape == (12,)
    assert value(driver) == 3


def test_starred_groups_must_have_one_shape_where_they_choose_a_param(ops, driver, zeros, refused):
    ops.fixed_count(zeros((3, 5)), y=zeros((3, 5)))
    with refused("(5, 3)", "*N"):
        ops.fixed_count(zeros((3, 5)), y=zeros((5, 3)))


def test_unlisted_value_must_be_of_the_kind_that_is_listed(project, driver, zeros, refused):
    ops, arrays = rtcbuild.jit(project.spec), (zeros(4), zeros(4))
    assert repr(ops.flagged.explain(*arrays, T="int32", CAUSAL=True, GAIN=3).axes["GAIN"]) == "3.0"
    for name, wrong in [("CAUSAL", "False"), ("CAUSAL", 7), ("GAIN", "large"), ("GAIN", True)]:
        with refused(f"'{name}' is {wrong!r}"):
            ops.flagged(*arrays, **{"T": "int32", "CAUSAL": True, "GAIN": 2, name: wrong})
    with refused("'N' is 20", "`where`"):
        ops.fixed_count(zeros(20))


def test_signature_lists_the_outputs_as_they_are_returned(ops, driver, zeros):
    b, a = ops.reordered(zeros((3, 5)))
    assert (a.address, b.address) == (driver.last.pointer(1), driver.last.pointer(2))
    assert "-> (b, a)" in ops.reordered.__doc__


def test_tensor_map_with_its_own_strides_still_needs_dense_rows(ops, driver, zeros, refused):
    ops.tiles(zeros((8, 8))[:, :4])
    with refused("stride of 1"):
        ops.tiles(zeros((8, 8))[:, ::2])


def test_pointer_without_args_takes_what_args_could_declare(ops, driver, zeros, refused):
    ops.raw(zeros(4, "uint8"), zeros(4, "complex64"))
    ops.raw(zeros(4, "int8"), zeros(8))
    with refused("'pairs'", "float32 or complex64"):
        ops.raw(zeros(4, "int8"), zeros(4, "float64"))


@pytest.mark.parametrize("dtype", ["int64", "i64", np.int64, np.dtype("int64")], ids=repr)
def test_repeated_call_runs_no_python_of_the_runtime_whatever_its_labels(ops, driver, zeros, dtype):
    kernel, x, y, seen = ops.flagged, zeros(4), zeros(4), []
    kernel(x, y, T=dtype, CAUSAL=True, GAIN=0.5)
    sys.setprofile(lambda frame, *_: seen.append(frame.f_globals["__name__"]))
    kernel(x, y, T=dtype, CAUSAL=True, GAIN=0.5)
    sys.setprofile(None)
    assert value(driver) == 810
    assert [name for name in seen if name.startswith("rtcbuild")] == []


def test_labels_match_equal_numbers_and_nothing_else(ops, driver, zeros, refused):
    ops.flagged(zeros(4), zeros(4), T=np.int32, CAUSAL=np.array(0), GAIN=2)
    assert value(driver) == 401
    for wrong in ([True], 2, "True", np.ones(2)):
        with refused("'CAUSAL'", "False, True"):
            ops.flagged(zeros(4), zeros(4), T=np.int32, CAUSAL=wrong, GAIN=2)


def test_hook_may_launch_and_is_told_only_of_the_launches_of_others(ops, driver, zeros):
    x, seen = zeros((3, 4)), []

    def hook(plan):
        seen.append(plan.kernel)
        if plan.kernel == "by_width":
            other = threading.Thread(target=ops.reordered, args=[x])
            other.start()
            other.join()
            ops.by_width(x)
            return lambda: ops.by_width(x)

    rtcbuild.add_launch_hook(hook)
    ops.by_width(x)
    ops.by_width(x)
    assert seen == ["by_width", "reordered"] * 2
    assert len(driver.launches) == 8


def test_close_unloads_what_was_only_preloaded(ops, driver):
    ops.preload("raw")
    ops.close()
    assert driver.kinds("load", "unload") == ["load", "unload"]


def test_output_that_numpy_has_no_dtype_for_names_the_package(ops, driver, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(rtcbuild.ArgumentError, match=r"bfloat16.*install or upgrade ml_dtypes"):
        ops.narrowing(np.zeros(4, "float32"))


def test_only_plain_host_arrays_are_copied_in(driver, zeros, refused):
    own = rtcbuild.to_device(np.zeros(2))
    for copy in (rtcbuild.to_device, own.copy_from):
        for array, word in [(np.ma.array([1.0, 2.0], mask=[0, 1]), "mask"), (own, "GPU"), (zeros(2), "GPU")]:
            with refused(word):
                copy(array)
    with pytest.raises(TypeError, match=r"\.numpy\(\)"):
        np.asarray(own)


def test_what_is_not_an_event_is_refused(driver, refused):
    device = rtcbuild.Device()
    for method in (device.stream().wait, device.event().elapsed_ms):
        with refused("not an event"):
            method(device.stream())
