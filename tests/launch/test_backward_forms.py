"""A `backward` with each of the other forms that a call can have."""

import pytest

import rtcbuild
from rtcbuild.runtime.gradients import gradient_of
from tests.launch.test_backward import array, differentiate

SOURCE = """
#include <rtcbuild/layout.cuh>
template <class Third> __global__ void k(const float*, float*, Third) {}
__global__ void laid(const float*, float*, rtcbuild::Layout, rtcbuild::Layout) {}
struct Fields { const float* q; float* o; float s; };
__global__ void fields(Fields) {}
"""
SPEC = """
archs: [sm_90]
x-kernel: &kernel {source: k.cu, launch: {grid: 1, block: 1}}
kernels:
  laid:
    <<: *kernel
    args:
      x: in strided float32[a, b]
      y: {type: "out strided float32[a, b]", like: x}
      lx: layout := x
      ly: layout := y
  operation:
    inputs: {x: "in strided float32[a, b]", y: {type: "out strided float32[a, b]", like: x}}
    steps: [{run: laid, with: {y: null}}, laid]
    backward: {run: operation, with: {x: grad(y)}, gives: {x: y}}
  scaled:
    <<: *kernel
    entry: k<float>
    args: {x: "in float32[*n]", y: "out float32[*n]", scale: float32}
  rooted:
    <<: *kernel
    entry: k<float>
    params: {D: [4, 16]}
    let: {root: sqrt(D)}
    args: {x: "in float32[n, D]", y: "out float32[n, D]", scale: float32 := 1 / root}
    backward: {run: scaled, with: {x: grad(y)}, gives: {x: y}}
  fields:
    <<: *kernel
    args: {p: {struct: {q: "in float32[r, c]", o: "out float32[r * c]", s: float32 = 2}}}
    backward: {run: scaled, with: {x: "grad(o)[r, c]", scale: s * r}, gives: {q: y}}
  named:
    <<: *kernel
    entry: k<float>
    args: {grad: "in float32[n]", y: "out float32[n]", grad_y: float32}
    backward: {run: scaled, with: {x: grad(y), scale: grad_y}, gives: {grad: y}}
  pair:
    <<: *kernel
    entry: k<float*>
    args: {x: "in float32[n]", y: "out float32[n]", z: "out optional float32[n]"}
    backward: {run: pair_back, with: {a: grad(y), b: grad(z)}, gives: {x: d}}
  pair_back:
    <<: *kernel
    entry: k<const float*>
    args: {a: "in float32[n]", d: "out float32[n]", b: "in optional float32[n]"}
  twice:
    <<: *kernel
    entry: k<float>
    args: {x: "in float32[n]", y: "out float32[n]", scale: float32 = 2}
    backward: {run: twice, with: {x: grad(y), scale: null}, gives: {x: y}}
  pad:
    <<: *kernel
    entry: k<int>
    args: {x: "in float32[n]", y: "out float32[m]", m: int32}
    backward: {run: pad, with: {x: grad(y)}, gives: {x: y}}
"""


def test_operation_orders_its_output_and_its_backward_takes_any_strides(driver, ops):
    transposed = array((3, 4)).view((4, 3), (1, 4))
    assert ops.operation(transposed).strides == (1, 4)
    assert gradient_of(ops.operation).kernel(grad_y=transposed).shape == (4, 3)


@pytest.mark.parametrize(
    ("name", "given", "scale"),
    [("rooted", {"x": (3, 16)}, 0.25), ("fields", {"q": (5, 3)}, 10), ("named", {"grad": (8,), "grad_y": 3}, 3)],
)
def test_step_gets_what_the_call_computed(driver, ops, name, given, scale):
    arguments = {key: array(value) if isinstance(value, tuple) else value for key, value in given.items()}
    ((source, result),) = differentiate(ops[name], **arguments)[2].items()
    assert (driver.last.scalar(2, "float32"), result.shape) == (scale, given[source])


def test_label_that_only_jit_takes_reaches_the_backward(driver, project):
    differentiate(rtcbuild.jit(project.spec).rooted, x=array((3, 64)))
    assert driver.last.scalar(2, "float32") == 0.125


def test_absent_output_has_no_gradient_to_pass(driver, ops):
    grads = differentiate(ops.pair, x=array(8), z=True)[1]
    assert driver.last.pointer(2) == grads["z"].ptr
    gradient = gradient_of(ops.pair)
    gradient.kernel(**gradient.arguments({}, {}, {"y": array(8)}, ["x"]))
    assert driver.last.pointer(2) == 0


def test_size_of_the_same_name_is_not_taken_where_the_gradient_has_its_own(driver, ops):
    assert differentiate(ops.pad, x=array(8), m=11)[2]["x"].shape == (8,)
    assert driver.last.scalar(2, "int32") == 8
    differentiate(gradient_of(ops.pad).kernel, grad_y=array(11), n=8)
    assert driver.last.scalar(2, "int32") == 11


def test_value_that_is_withheld_stays_so_in_the_second_order(driver, ops):
    differentiate(ops.twice, x=array(8), scale=5)
    differentiate(gradient_of(ops.twice).kernel, grad_y=array(8))
    assert [launch.scalar(2, "float32") for launch in driver.launches] == [5, 2, 2, 2]
