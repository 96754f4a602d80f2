"""What a spec says about a call takes effect, or the build or the call says that it cannot."""

import logging

import numpy as np
import pytest

import rtcbuild
from rtcbuild.builder.checks import ignored
from rtcbuild.spec import read_spec
from tests.support.projects import make_project

SOURCE = """
__global__ void k() {}
template <int N> __global__ void __launch_bounds__(N) bounded() {}
"""
SPEC = """
archs: [sm_90]
x-kernel: &kernel {source: k.cu, entry: k, args: {}, launch: {grid: 1, block: 1}}
kernels:
  pitched:
    <<: *kernel
    inputs: {x: "in optional strided float32[rows, cols]", ld: "int64 := stride(x, 0)"}
  by_columns: {<<: *kernel, inputs: {x: "inout strided float32[m, n]", m: int32}, require: "stride(x, 0) == 1"}
  guarded:
    <<: *kernel
    params: {TILE: {wide: {width: 24}}, step: {two: 2}}
    let: {pitch: "stride(x, 0)", spare: pitch - cols}
    inputs:
      x: in strided float32[rows, cols]
      b: in optional float32[m]
      lx: int64 := stride(x, 0) + stride(x, 1)
      parts: int32 = 0
    require:
      - not present(b) or (m > 8 and aligned(b, 4 * step)) or spare > 100
      - cols % TILE.width == 0 or (parts and rows // parts == 1)
  sized:
    source: k.cu
    entry: bounded<{{ N }}>
    params: {N: [20, 96, 384, 1024], BYTES: [0, 50000, 120000]}
    args: {}
    launch: {size: 100000, shared: BYTES}
"""


def kernel_with(folder, keys):
    spec = f"archs: [sm_90]\nkernels:\n  k: {{source: k.cu, args: {{}}, {keys}}}\n"
    return make_project(folder, spec, {"k.cu": SOURCE})


@pytest.mark.parametrize(
    ("more", "keys", "unused"),
    [
        ("", "", "stride(x, 0), stride(x, 1)"),
        ("", ", require: 'stride(x, 0) % 8 == 0'", "stride(x, 0), stride(x, 1)"),
        (", step: 'int64 := stride(x, -1)'", "", "stride(x, 0)"),
        (", ld: 'int64 := stride(x, 0)', step: int32", "", "stride(x, 1)"),
        (", ld: 'int64 := stride(x, 0)'", "", None),
        (", ld: 'int64 := 2 * half_', step: int32", ", let: {half_: 'stride(x, 0)'}, when: '1 == stride(x, 1)'", None),
        ("", ", when: contiguous(x)", None),
        ("", ", globals: {lx: 'layout := x'}", None),
    ],
)
def test_stride_that_the_kernel_cannot_learn_is_warned_of(tmp_path, more, keys, unused):
    project = kernel_with(tmp_path, f"inputs: {{x: 'in strided float32[m, n]'{more}}}{keys}")
    warnings = list(ignored(read_spec(project.spec).kernels[0]))
    assert [text.partition("is not given ")[2].partition(", so")[0] for text in warnings] == [unused] * bool(unused)


@pytest.mark.parametrize("route", [rtcbuild.build, lambda spec: rtcbuild.jit(spec).k], ids=["build", "jit"])
def test_warnings_reach_the_author(tmp_path, caplog, route):
    inputs = "inputs: {x: 'in strided float32[n]', y: {type: 'out float32[n]', align: 1024}}"
    with caplog.at_level(logging.WARNING, "rtcbuild"):
        route(kernel_with(tmp_path, inputs).spec)
    assert "kernels.yaml:3: 'x' is 'strided'" in caplog.text and "alignment of 1024" in caplog.text


def test_last_stride_that_the_kernel_is_not_given_must_be_one(ops, driver, zeros, refused):
    x = zeros((4, 6))
    for view in (x[:, :3], x[:, ::6], None):
        ops.pitched(view)
    assert len(driver.launches) == 3
    for view in (x[:, ::2], x.view(np.transpose)):
        with refused("'x'", "last stride"):
            ops.pitched(view)


def test_matrix_that_is_required_to_lie_by_columns_needs_no_last_stride_of_one(ops, zeros, refused):
    ops.by_columns(zeros((4, 6)).view(np.transpose))
    with refused("stride(x, 0) == 1"):
        ops.by_columns(zeros((6, 4)))


def test_failed_require_shows_every_value_even_behind_a_branch(ops, zeros, refused):
    x = zeros((3, 37))[:, :30]
    with refused(
        "aligned(b, 4 * step)=1, cols=30, m=5, pitch=37, present(b)=1, spare=7, step=two (2), stride(x, 0)=37"
    ):
        ops.guarded(x, zeros(5))
    with refused("TILE=wide, TILE.width=24, cols=30, parts=0, rows=3"):
        ops.guarded(x)


def test_step_that_the_gpu_would_drop_from_a_tensor_map_fails_the_build(tmp_path):
    spec = """
        archs: [sm_90]
        kernels:
          k:
            source: k.cu
            inputs: {x: "in float32[a, b, c]"}
            args: {map: {tensormap: x, box: [2, 2, 8], element_strides: %s}}
    """
    source = "struct alignas(64) Map { char bytes[128]; };\n__global__ void k(Map map) {}"
    with pytest.raises(rtcbuild.SpecError, match="last of 'element_strides' must be 1, not 2"):
        make_project(tmp_path, spec % "[1, 1, 2]", {"k.cu": source}).build()
    for taken in ("[2, 2, 1]", "[1, 1, 2], interleave: 16"):
        assert make_project(tmp_path, spec % taken).build().exists()


def test_recorded_occupancy_is_for_the_block_that_the_launcher_picks(ops, driver):
    for image in ops.images("sized"):
        plan = ops.sized.explain(**image.axes)
        assert (image.block_threads, image.occupancy) == (plan.block[0], pytest.approx(plan.occupancy)), image


def test_too_many_written_arrays_are_refused_with_the_cause(tmp_path):
    arrays = ", ".join(f"x{n}: 'inout float32[n]'" for n in range(192))
    with pytest.raises(rtcbuild.SpecError, match=r"writes 192 of its 192 arrays.*18,336 steps.*4,096"):
        kernel_with(tmp_path, f"inputs: {{{arrays}}}").build()
    assert kernel_with(tmp_path, f"inputs: {{{arrays.partition(', x85')[0]}}}").build().exists()
