"""What a Triton kernel's launch is given, on the stand-in driver, which holds it to the cubin's own parameter sizes."""

import ctypes
import json
import runpy
import shutil

import numpy as np
import pytest

import rtcbuild
from rtcbuild.plan import plan
from rtcbuild.runtime.targets import Target
from rtcbuild.spec import read_spec
from rtcbuild.tuning.file import tuning_path, write_results
from rtcbuild.tuning.fingerprint import Fingerprinter
from rtcbuild.tuning.results import Result, Winner
from tests.support.needs import need_module
from tests.support.projects import EXAMPLES, make_project, run, run_cli, run_python, succeeded
from tests.support.tensors import adopt_cpu_tensors
from tests.triton_kernels.samples import SOURCE, SPEC


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("triton"), SPEC, {"k.py": SOURCE})


@pytest.fixture(scope="module")
def bundle(project):
    return project.build()


@pytest.fixture
def ops(bundle):
    return rtcbuild.load(bundle)


def test_hints_serve_only_the_calls_that_they_are_true_of(ops, driver, zeros):
    x, y = zeros(2048, "float16"), zeros(2048, "float16")
    for args, hinted in [
        ((x[:1024], y[:1024]), True),
        ((x[8:1032], y[16:1040]), True),
        ((x[1:1025], y[:1024]), False),
        ((x[:1024], y[4:1028]), False),
        ((x[:1000], y[:1000]), False),
        ((x[::2], y[:1024]), False),
    ]:
        assert ops.scale.explain(args[0], y=args[1]).axes["divisible"] is hinted


def test_constants_are_left_out_and_triton_gives_the_block(ops, driver, zeros):
    def words():
        return [int.from_bytes(parameter, "little") for parameter in driver.last.parameters]

    x, bias, half = zeros(2080, "float16"), zeros(1040, "float16"), int(np.float32(0.5).view("u4"))
    y = ops.scale(x[:1040], by=0.5)
    assert (driver.last.grid, driver.last.block) == ((3, 1, 1), (64, 1, 1))
    assert words() == [x.address, y.address, half, 1040, 0, 0]
    y = ops.scale(x[::2], bias, 0.5)
    assert words() == [x.address, bias.address, y.address, half, 2, 1040, 0, 0]


def test_scratch_is_allocated_for_each_program(ops, driver, zeros):
    ops.square(zeros((100, 32)))
    launch = driver.last
    (scratch,) = [one for one in driver.entries("allocate") if one.address == launch.pointer(3)]
    assert (launch.grid[0], scratch.size, launch.pointer(4)) == (4, 4 * 2 * 128, 0)  # Two descriptors of 128 bytes.
    assert launch.shared >= 32 * 32 * 4


def test_program_of_several_blocks_is_a_cluster(ops, driver, zeros):
    chosen = ops.paired.explain(zeros(3000))
    assert (chosen.grid, chosen.cluster, chosen.block) == ((6, 1, 1), (2, 1, 1), (128, 1, 1))


def test_override_that_would_break_the_kernel_is_refused(ops, driver, zeros, refused):
    x = zeros(64, "float16")
    ops.scale(x, grid=7)
    assert driver.last.grid == (7, 1, 1)
    with refused("block=", "64 threads"):
        ops.scale(x, block=32)
    with refused("grid=", "scratch"):
        ops.square(zeros((100, 32)), grid=9)
    with refused("grid=", "clusters"):
        ops.paired(zeros(3000), grid=4)


def test_bundle_is_format_1_and_launches_where_triton_cannot_be_imported(bundle, stand_in_library, tmp_path):
    script = """
        import sys
        sys.modules["triton"] = None
        import numpy, rtcbuild
        print(rtcbuild.load(sys.argv[1]).scale(numpy.ones(48, "float16")).shape)
    """
    assert run_python(script, bundle, env={"RTCBUILD_DRIVER": stand_in_library}) == "(48,)\n"
    assert json.loads(succeeded(run_cli("inspect", bundle, "--json")))["format"] == 1


def test_jit_compiles_what_a_build_does(project, ops, driver, zeros):
    x = zeros(64, "float16")
    built, late = (one.scale.explain(x) for one in (ops, rtcbuild.jit(project.spec)))
    assert (late.image.code, late.grid, late.block) == (built.image.code, built.grid, built.block)


def test_operator_is_traced_and_run(ops, driver):
    torch = need_module("torch")
    adopt_cpu_tensors(torch)
    operators = rtcbuild.torch.register(ops)
    assert str(operators.scale.default._schema) == "sample::scale(Tensor x, Tensor? bias=None, float by=2.) -> Tensor"
    assert operators.square(torch.empty(7, 32, device="meta")).shape == (7, 32)
    x = torch.ones(48, dtype=torch.float16)
    assert operators.scale(x.to("meta"), x.to("meta")).shape == (48,)
    y = operators.scale(x, x)
    assert driver.last.pointer(2) == y.data_ptr()


def test_exported_c_launches_it(bundle, driver, tmp_path):
    succeeded(run_cli("export", bundle, "--c", tmp_path))
    (tmp_path / "main.c").write_text("""
        #include "sample.h"
        int launch(void *x, void *y) {
          return sample_square(rtcbuild_matrix(x, RTCBUILD_FLOAT32, 100, 32),
                               rtcbuild_matrix(y, RTCBUILD_FLOAT32, 100, 32), NULL, NULL);
        }
    """)
    succeeded(run("cc", "-shared", "-fPIC", "main.c", "sample.c", "-o", "app.so", "-pthread", "-ldl", cwd=tmp_path))
    x, y = driver.allocate(12800), driver.allocate(12800)
    assert ctypes.CDLL(str(tmp_path / "app.so")).launch(ctypes.c_void_p(x), ctypes.c_void_p(y)) == 0
    assert (driver.last.pointer(1), driver.last.grid, driver.last.block) == (y, (4, 1, 1), (128, 1, 1))
    assert driver.last.pointer(3) != 0


def test_tuned_settings_serve_calls_with_and_without_hints(tmp_path, driver, zeros):
    text = SPEC.partition("  square:")[0].replace(", num_warps: 2}", "}\n    tune: {num_warps: [1, 2, 4]}")
    project = make_project(tmp_path, text.replace("in optional", "in"), {"k.py": SOURCE})
    spec, target = read_spec(project.spec), Target("sm_90")
    result = Result(
        gpu=rtcbuild.Device().name,
        capability="9.0",
        kernel="scale",
        axes={"T": "float16"},
        target=target.name,
        fingerprint=Fingerprinter(spec).fingerprint(plan(spec), target),
        winners=(Winner(choice={"num_warps": 4, "divisible": False}),),
    )
    write_results(tuning_path(spec), [result])
    scale = rtcbuild.load(project.build()).scale
    chosen = [scale.explain(zeros(n, "float16"), zeros(n, "float16")).axes for n in (64, 65)]
    assert [(one["num_warps"], one["divisible"]) for one in chosen] == [(4, True), (4, False)]


def test_calls_that_rtcbuild_test_makes_reach_every_variant(tmp_path, stand_in_library):
    spec = SPEC.partition("  square:")[0] + "    test: {reference: 'r.py:f', shapes: [{n: 50}]}\n"
    project = make_project(tmp_path, spec, {"k.py": SOURCE, "r.py": "def f(x, bias, by): return x"})
    process = project.cli("test", "kernels.yaml", "-j1", env={"RTCBUILD_DRIVER": stand_in_library})
    # The stand-in runs no kernel, so each image that is reached fails.
    assert "0 images passed, 4 failed, 0 skipped on" in process.stdout
    assert "warning" not in process.stderr


def test_example_launches_its_kernels(driver, tmp_path):
    folder = shutil.copytree(EXAMPLES / "10_triton", tmp_path / "example", ignore=shutil.ignore_patterns("build"))
    spec = folder / "kernels.yaml"
    spec.write_text(spec.read_text().replace("sm_80, sm_90, compute_80", "sm_90").replace("[4, 8]", "[4]"))
    np.testing.assert_allclose = lambda *args, **options: None  # tests/gpu runs it with its comparisons.
    runpy.run_path(folder / "run.py")
    # With hints, the matrix product knows two of its strides.
    assert [len(launch.parameters) for launch in driver.launches] == [5, 5, 10, 12]
