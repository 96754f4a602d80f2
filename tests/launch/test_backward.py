"""What a `backward` keeps of a call, and what its kernel is then given."""

import json
import re

import numpy as np
import pytest

import rtcbuild
from rtcbuild.bundles.contents import read_contents
from rtcbuild.bundles.diff import compare
from rtcbuild.bundles.merge import merge
from rtcbuild.runtime.gradients import gradient_of
from rtcbuild.spec import read_spec
from tests.support.projects import make_project

SOURCE = """
template <class T> __global__ void two(const T*, T*) {}
template <class T> __global__ void three(const T*, const T*, T*) {}
template <class T> __global__ void five(const T*, const T*, const T*, T*, T*) {}
template <class T> __global__ void scale(const T*, T*, float, int) {}
template <class T> __global__ void affine(const T*, const T*, const T*, T*, T*, float) {}
"""
SPEC = """
archs: [sm_90]
x-kernel: &kernel {source: k.cu, dtypes: [float32, float64], launch: {grid: 1, block: 1}}
kernels:
  square:
    <<: *kernel
    entry: two<{{ T }}>
    args: {x: "in T[*n]", y: "out T[*n]"}
    backward: {run: square_back, with: {dy: grad(y)}, gives: {x: dx}}
  square_back:
    <<: *kernel
    entry: three<{{ T }}>
    internal: true
    args: {x: "in T[*m]", dy: "in T[*m]", dx: "out T[*m]"}
    backward: {run: square_back_back, with: {ddx: grad(dx)}, gives: {x: for_x, dy: for_dy}}
  square_back_back:
    <<: *kernel
    entry: five<{{ T }}>
    internal: true
    args: {x: "in T[*k]", dy: "in T[*k]", ddx: "in T[*k]", for_x: "out T[*k]", for_dy: "out T[*k]"}
  scale:
    <<: *kernel
    entry: scale<{{ T }}>
    params: {op: {add: 1, mul: 2}}
    defaults: {op: mul}
    args: {x: "in T[*n]", y: "out T[*n]", alpha: float32 = 3, code: int32 := op}
    backward: {run: scale, with: {x: grad(y)}, gives: {x: y}}
  mean:
    <<: *kernel
    entry: two<{{ T }}>
    tune: {BLOCK: [1]}
    args: {x: "in T[*rows, cols]", y: "out float32[]"}
    dtypes: [float32]
    backward: {run: spread, with: {dy: grad(y), factor: 1 / (rows * cols)}, gives: {x: dx}}
  spread:
    <<: *kernel
    entry: scale<{{ T }}>
    args: {dy: "in T[]", dx: "out T[*n]", factor: float32, n: int32}
  affine:
    <<: *kernel
    entry: affine<{{ T }}>
    args:
      x: in T[rows, cols]
      w: in T[cols]
      b: in optional T[cols]
      y: out T[rows, cols]
      stats: out T[rows]
      eps: float32
    backward: {run: affine_back, with: {dy: grad(y)}, gives: {b: db, x: dx}}
  affine_back:
    <<: *kernel
    entry: five<{{ T }}>
    args: {w: "in T[c]", stats: "in T[r]", dy: "in T[r, c]", dx: "out T[r, c]", db: "out optional T[c]"}
  unbiased:
    <<: *kernel
    entry: affine<{{ T }}>
    args: {x: "in T[r, c]", w: "in T[c]", b: "in T[c]", y: "out T[r, c]", stats: "out T[r]", eps: float32}
    backward: {run: affine_back, with: {dy: grad(y)}, gives: {x: dx}}
  either:
    one_of: [square]
    backward: {run: in_two_steps, with: {dy: grad(y)}, gives: {x: dx}}
  in_two_steps:
    dtypes: [float32, float64]
    inputs: {y: "in T[*n]", dy: "in T[*n]", dx: "out T[*n]", between: "scratch T[*n]"}
    steps:
      - {run: square, with: {x: y, y: between}}
      - {run: square_back, with: {x: between}}
"""


def array(shape, dtype="float32"):
    return rtcbuild.DeviceArray(shape, dtype)


def differentiate(kernel, wanted=("x",), **given):
    """Do as a framework would. Return the outputs, their gradients and those of the inputs, each by name."""
    gradient, returned = gradient_of(kernel), kernel(**given)
    names = [slot["name"] for slot in kernel._call.slots if slot.get("role") == "out"]
    outputs = dict(zip(names, returned if len(names) > 1 else [returned], strict=True))
    call = {**given, **outputs}
    values, saved = gradient.values(call), {name: call.get(name) for name in gradient.saved}
    grads = {name: array(outputs[name].shape, outputs[name].dtype) for name in gradient.outputs}
    return outputs, grads, gradient.results(gradient.kernel(**gradient.arguments(values, saved, grads, wanted)))


def pointers(launch, count):
    return [launch.pointer(position) for position in range(count)]


@pytest.fixture(params=["file", "jit", "shards", "narrowed"])
def opened(request, project, bundle, tmp_path):
    if request.param == "shards":
        parts = [project.build(shard=(index, 2), output=tmp_path / f"{index}.rtcb") for index in (1, 2)]
        merge(parts, bundle := tmp_path / "merged.rtcb")
    elif request.param == "narrowed":
        bundle = project.build(kernel="square", output=tmp_path / "narrowed.rtcb")
    return rtcbuild.jit(project.spec) if request.param == "jit" else rtcbuild.load(bundle)


def test_backward_kernel_gets_what_was_saved_and_the_gradient(driver, opened):
    x = array((2, 3), "float64")
    _, grads, results = differentiate(opened.square, x=x)
    assert (results["x"].shape, results["x"].dtype) == ((2, 3), "float64")
    assert pointers(driver.last, 3) == [x.ptr, grads["y"].ptr, results["x"].ptr]
    assert not any("backward" in name or name == "square_back" for name in opened)


@pytest.mark.parametrize(
    ("name", "saved", "inputs", "values"),
    [
        ("square", ("x",), ("x",), []),
        ("scale", (), ("x",), ["alpha", "op"]),
        ("mean", (), ("x",), ["T", "cols", "rows"]),
        ("affine", ("w", "stats"), ("b", "x"), []),
        ("unbiased", ("w", "stats"), ("x",), []),
        ("either", ("y",), ("x",), []),
    ],
)
def test_only_what_it_uses_is_saved(ops, name, saved, inputs, values):
    gradient = gradient_of(ops[name])
    assert (gradient.saved, gradient.outputs, gradient.inputs) == (saved, ("y",), inputs)
    assert sorted(ops[name]._call.record.call["backward"]["values"]) == values
    assert gradient_of(ops.spread) is None


def test_scalars_and_labels_are_those_of_the_call(driver, ops):
    for kernel, given, expected in [
        (ops.scale, {}, (3, 2)),
        (ops.scale, {"alpha": 5, "op": "add"}, (5, 1)),
        (ops.scale.select(op="add"), {}, (3, 1)),
    ]:
        _, grads, results = differentiate(kernel, x=array(4), **given)
        assert (driver.last.scalar(2, "float32"), driver.last.scalar(3, "int32")) == expected
        assert pointers(driver.last, 2) == [grads["y"].ptr, results["x"].ptr]


def test_sizes_are_kept_where_no_array_is(driver, ops):
    results = differentiate(ops.mean, x=array((2, 3, 5)))[2]
    assert results["x"].shape == (6, 5)
    assert (driver.last.scalar(2, "float32"), driver.last.scalar(3, "int32")) == (np.float32(1 / 30), 30)


@pytest.mark.parametrize("wanted", [("x",), ("x", "b")])
def test_optional_gradient_is_computed_only_when_it_is_wanted(driver, ops, wanted):
    w = array(3)
    outputs, grads, results = differentiate(ops.affine, wanted, x=array((2, 3)), w=w, b=array(3), eps=1)
    db = results["b"].ptr if "b" in wanted else results["b"] or 0
    assert pointers(driver.last, 5) == [w.ptr, outputs["stats"].ptr, grads["y"].ptr, results["x"].ptr, db]


def test_one_of_has_its_own_and_the_step_can_be_an_operation(driver, ops):
    outputs, grads, results = differentiate(ops.either, x=array(4))
    _, first, second = driver.launches
    assert first.pointer(0) == outputs["y"].ptr
    assert pointers(second, 3) == [first.pointer(1), grads["y"].ptr, results["x"].ptr]


def test_gradient_has_a_gradient_where_its_kernel_has(driver, ops):
    first, x, dy = gradient_of(ops.square), array(4), array(4)
    _, grads, results = differentiate(first.kernel, x=x, grad_y=dy)
    assert pointers(driver.last, 5) == [x.ptr, dy.ptr, grads["grad_x"].ptr, results["x"].ptr, results["grad_y"].ptr]
    assert gradient_of(gradient_of(first.kernel).kernel) is None
    assert gradient_of(gradient_of(ops.mean).kernel) is None

    differentiate(gradient_of(ops.scale).kernel, grad_y=dy, alpha=7, op="add")
    assert (driver.last.scalar(2, "float32"), driver.last.scalar(3, "int32")) == (7, 1)


def test_refusal_names_the_backward(driver, ops, refused):
    with refused("square.backward(): 'grad_y' has shape (5,), but 'x' has shape (4,)"):
        gradient_of(ops.square).kernel(x=array(4), grad_y=array(5))


def test_commands_know_it(project, bundle, tmp_path):
    assert project.cli("verify", bundle).returncode == 0
    summary = json.loads(project.cli("inspect", bundle, "--json").stdout)
    assert (summary["format"], summary["kernels"][0]["backward"]["saved"]) == (2, ["x"])
    without = make_project(tmp_path, re.sub(r"    backward: \{run: spread.*\n", "", SPEC), {"k.cu": SOURCE}).build()
    changes = compare(read_contents(bundle), read_contents(without))
    assert [(one.kind, one.subject) for one in changes if one.worse] == [("kernels", "mean: backward")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("run: square_back,", "run: square_bak,", "unknown kernel 'square_bak'; did you mean 'square_back'?"),
        ("gives: {x: dx}", "gives: {y: dx}", "'y' is not an 'in' array of 'square'"),
        ("gives: {x: dx}", "gives: {x: dy}", "'dy' is not an output of 'square_back'"),
        (", gives: {x: dx}", "", "'backward' needs 'gives'"),
        ("dy: grad(y)}", "dy: grad(x)}", "grad() takes an output of 'square', not 'x'"),
        ("dy: grad(y)}", "dy: y}", "uses no gradient"),
        ("dy: grad(y)}", "dy: grad(y), dx: x}", "'dx' is in 'gives', and so is allocated"),
        ("{b: db, x: dx}", "{b: dx, x: dx}", "'dx' is the gradient of two inputs"),
        ("1 / (rows * cols)", "1 / BLOCK", "needs 'BLOCK', which belongs to the image that ran"),
        ("stats: out T", "stats: scratch T", "needs 'stats', which is 'scratch'"),
        ("[float32, float64], launch", "[int32], launch", "'x' holds no floats"),
        ("[float32, float64], launch", "[float32, complex64], launch", "'x' can be complex"),
    ],
)
def test_backward_that_cannot_work_is_refused_with_its_line(tmp_path, old, new, message):
    with pytest.raises(rtcbuild.SpecError, match=rf"kernels\.yaml:\d+: .*{re.escape(message)}"):
        read_spec(make_project(tmp_path, SPEC.replace(old, new, 1), {"k.cu": SOURCE}).spec)
