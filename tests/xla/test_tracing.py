"""Tracing and lowering, with no GPU."""

import inspect
import re

import numpy as np
import pytest

import rtcbuild
from tests.support.projects import make_project, run_python
from tests.xla.checks import W, X, refused


def test_shapes_and_lowering_need_no_driver(jax, on_cpu, driver):
    ops = on_cpu()
    found = jax.eval_shape(lambda x, w: (ops.scale(x, w), ops.count(5, by="ones"), ops.reversed_square(w)), X, W)
    assert [(one.shape, one.dtype) for one in found] == [(X.shape, "float32"), ((5,), "int32"), ((4,), "float32")]
    step = jax.jit(jax.grad(lambda x: ops.square(ops.scale(x)).sum()))
    text = step.trace(X).lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("custom_call @rtcbuild.jax.call(") >= 3
    assert "callback" not in text
    assert driver.call_count() == 0
    assert list(inspect.signature(ops.scale).parameters)[:2] == ["x", "w"]
    assert "scale" in ops
    with pytest.raises(AttributeError, match="did you mean 'scale'"):
        ops.scael  # noqa: B018


def test_wrong_calls_are_refused_while_tracing(jax, on_cpu, driver):
    ops = on_cpu()
    for call, text in [
        (lambda x: ops.scale(x, W[:3]), "scale(): 'w' has cols=3, but 'x' has cols=4"),
        (lambda x: ops.scale(x.astype("int32")), "'x' has dtype int32"),
        (lambda x: ops.scale(np.ones((101, 1), "float32")), "rows <= 100"),
        (lambda x: ops.reverse(x), "'x' has shape (2, 3, 4)"),
        (lambda x: ops.square_back(x, x.T), "they must agree in *n"),
        (lambda x: ops.square_of_four(x[0, :, 0]), "n % 4 == 0"),
        (lambda x: ops.scale(), "'x' must be an array on the GPU, and it is missing"),
        (lambda x: ops.scale(x, alpha=x[0, 0, 0]), "'alpha' is traced, and only arrays can be"),
        (lambda x: ops.scale(x, alpha="2"), "'alpha' is a str, and must be a number"),
        (lambda x: ops.scale([1.0]), "'x' is a list, and must be an array"),
        (lambda x: ops.scale(jax.random.split(jax.random.key(0))), "'x' has dtype key"),
        (lambda x: ops.scale(x, x=x), "'x' is given twice"),
        (lambda x: ops.scale(x, beta=1), "it has no argument 'beta'"),
        (lambda x: ops.scale(x, stream=0), "XLA chooses the stream"),
        (lambda x: ops.square(x, x, x), "at most 1 positional argument,"),
        (lambda x: ops.count(3, by="threes"), "'by' is 'threes', and must be one of 'ones', 'twos'"),
        (lambda x: ops.set_first(value=1, y=x), "pass grid="),
        (lambda x: ops.set_first(value=1, y=x, grid=1.5, block=1), "'grid' is 1.5"),
        (lambda x: rtcbuild.jax.register("ops.rtcb"), "takes what rtcbuild.load() returns"),
    ]:
        with refused(text):
            jax.eval_shape(call, X)


def test_running_on_the_cpu_says_that_it_needs_a_gpu(jax, on_cpu, driver):
    with pytest.raises(Exception, match=r"square\(\): JAX is not running it on a GPU"):
        on_cpu().square(W).block_until_ready()


def test_another_process_names_a_bundle_alike_only_if_its_contents_are(jax, tmp_path):
    """XLA's cache, and an exported program, know a bundle by nothing but this number."""
    spec = """
        archs: [sm_90]
        kernels:
          set: {source: set.cu, args: {y: "out int32[]"}, launch: {grid: 1, block: 1}}
    """
    project, paths = make_project(tmp_path, spec), []
    for value in (1, 2):
        project.write("set.cu", f'extern "C" __global__ void set(int* y) {{ *y = {value}; }}')
        paths.append(project.build(output=tmp_path / f"{value}.rtcb"))
    script = """
        import sys, jax, rtcbuild, rtcbuild.jax
        for path in sys.argv[1:]:
            bundle = rtcbuild.jit(path) if path.endswith(".yaml") else rtcbuild.load(path)
            print(jax.jit(rtcbuild.jax.register(bundle).set).lower().as_text())
    """

    def tokens(*paths):
        return re.findall(r"bundle = (-?\d+)", run_python(script, *paths, env={"JAX_PLATFORMS": "cpu"}))

    one, two, one_again, on_demand = tokens(*paths, paths[0], project.spec)
    *later, on_demand_later = tokens(*reversed(paths), project.spec)
    assert later == [two, one]
    assert len({one, two, one_again, on_demand, on_demand_later}) == 5
