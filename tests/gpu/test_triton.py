"""Triton's kernels give NumPy's results from a bundle, under `jit`, as operators, and through `test` and `tune`."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rtcbuild
from rtcbuild.tuning.file import read_results
from tests.support.projects import EXAMPLES, make_project, run_cli, run_python, succeeded
from tests.triton_kernels.samples import SOURCE, SPEC

X = np.arange(-2000, 2200, dtype=np.float32) / 8


@pytest.fixture(scope="module")
def native(capability):
    pytest.importorskip("triton")
    if capability < (9, 0):
        pytest.skip("needs capability 9.0")
    return "sm_{}{}".format(*capability)


@pytest.fixture(scope="module")
def project(native, tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("triton"), SPEC.replace("sm_90", native), {"k.py": SOURCE})


@pytest.fixture
def example(native, tmp_path):
    return shutil.copytree(EXAMPLES / "10_triton", tmp_path / "example", ignore=shutil.ignore_patterns("build"))


@pytest.mark.parametrize("route", ["built", "jit"])
def test_hints_constants_scratch_and_clusters_give_right_results(project, route):
    ops = rtcbuild.load(project.build()) if route == "built" else rtcbuild.jit(project.spec)
    host = (X / 4).astype("float16")
    for start, count, step in [(0, 2048, 1), (1, 2048, 1), (0, 1001, 1), (0, 1024, 3)]:
        x, view = rtcbuild.to_device(host).view(count, [step], offset=start), host[start::step][:count]
        assert_array_equal(ops.scale(x).numpy(), 2 * view)
        assert_array_equal(ops.scale(x, rtcbuild.to_device(view), 1).numpy(), 2 * view)
    assert_array_equal(ops.square(X[:3200].reshape(100, 32)), X[:3200].reshape(100, 32) ** 2)
    assert_array_equal(ops.paired(X), X + 5)


def test_operator_with_scratch_compiles_and_replays(project, torch):
    ops = rtcbuild.torch.register(rtcbuild.load(project.build()), "from_triton")
    x = torch.randn(1000, 32, device="cuda")
    torch.testing.assert_close(
        torch.compile(lambda x: ops.square(x + 1), fullgraph=True, backend="aot_eager")(x), (x + 1) ** 2
    )
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = ops.square(x)
    x.normal_(), graph.replay()
    torch.testing.assert_close(y, x**2)


def test_bundle_runs_where_triton_cannot_be_imported(example, native):
    bundle = rtcbuild.build(example / "kernels.yaml", arch=[native, "compute_80"])
    script = """
        import sys
        sys.modules["triton"] = None
        import numpy, rtcbuild
        ops, a = rtcbuild.load(sys.argv[1]), numpy.ones((48, 48), "float16")
        for arch in sys.argv[2:]:
            print(ops.softmax.select(arch=arch)(a[:, :4].copy()).max(), ops.matmul.select(arch=arch)(a, a).min())
    """
    assert run_python(script, bundle, native, "compute_80") == "0.25 48.0\n" * 2


def test_example_passes_its_tests_and_a_tuned_call_takes_the_winner(example, native):
    flags = ["kernels.yaml", "--arch", native, "-j", "2"]
    assert "18 images passed, 0 failed, 0 skipped" in succeeded(run_cli("test", *flags, cwd=example))
    succeeded(run_cli("tune", *flags, "--kernel", "softmax", cwd=example))
    (result,) = [one for one in read_results(example / "kernels.tuning.yaml") if one.axes == {"T": "float32"}]
    ops = rtcbuild.load(rtcbuild.build(example / "kernels.yaml", arch=native))
    for winner in result.winners:
        x = np.zeros((winner.shape["rows"], winner.shape["cols"]), "float32")
        assert ops.softmax.explain(x).axes == {**winner.choice, "T": "float32", "divisible": x.shape[1] % 16 == 0}
        assert_allclose(ops.softmax(x), 1 / x.shape[1], rtol=1e-5)
