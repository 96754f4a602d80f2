"""Shapes come from launch programs: those that the first release stored, and those made without compiling."""

import pytest

import rtcbuild
from rtcbuild.bundles.reader import BundleFile
from rtcbuild.export.python import write_module
from rtcbuild.runtime.shapes import ShapeFunction
from rtcbuild.runtime.symbolic import Arithmetic, ArrayFacts
from tests.support.projects import REPOSITORY, make_project, run_python

FROZEN = REPOSITORY / "tests/compatibility/format_1/frozen.rtcb"
SPEC = """
archs: [sm_90]
kernels:
  k:
    source: k.cu
    params: {LONG: [false, true], D: [4, 8]}
    tune: {BLOCK: [32, 64]}
    let: {LONG: n > 100}
    require: n < 1000
    args: {}
    inputs:
      x: in float32[n, D]
      y: out float64[n + 1, 2 * D]
      parts: out int32[cdiv(n, BLOCK), 64 // (n - 7)]
    launch: {grid: 1, block: BLOCK}
"""


class Symbol:
    """A size that takes part in arithmetic, and fails the test if anything depends on its value."""

    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return self.text

    def _combined(self, other):
        return Symbol(f"f({self}, {other})")

    __add__ = __sub__ = __floordiv__ = __rfloordiv__ = _combined

    def __eq__(self, other):
        pytest.fail(f"{self} was specialised")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__
    __hash__ = None


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("shapes"), SPEC, {"k.cu": "__global__ void k() {}"})


@pytest.fixture(scope="module")
def outputs(project):
    store = BundleFile(project.build())
    function = ShapeFunction(store, store.kernel("k"), Arithmetic())
    return lambda *shape: function.outputs({"x": ArrayFacts("float32", list(shape))}, lambda text: f"<{text}>")


def test_size_is_unknown_only_where_the_variants_that_may_run_disagree(outputs):
    assert outputs(9, 8) == {"y": ([10, 16], "float64"), "parts": ([1, 32], "int32")}
    assert outputs(71, 4)["parts"] == (["<cdiv(n, BLOCK)>", 1], "int32")


def test_symbol_is_not_specialised_by_a_check_or_an_axis_that_no_output_reads(outputs):
    assert repr(outputs(Symbol("n"), 4)["y"]) == "([f(n, 1), 8], 'float64')"


@pytest.mark.parametrize(
    ("shape", "words"), [((7, 4), "divides by zero"), ((2000, 4), "n=2000"), ((9, 5), "D=5"), ((9,), "2 dimensions")]
)
def test_call_that_the_launcher_refuses_is_refused(outputs, shape, words):
    with pytest.raises(rtcbuild.ArgumentError, match=words):
        outputs(*shape)


def test_jit_is_traced_without_compiling_and_with_unlisted_values(torch, tmp_path):
    project = make_project(tmp_path, SPEC, {"k.cu": "#error Tracing must not compile this."})
    ops = rtcbuild.torch.register(rtcbuild.jit(project.spec), "traced_on_demand")
    y, parts = ops.k(torch.empty(9, 5, device="meta"))
    assert (y.shape, y.dtype, parts.shape) == ((10, 10), torch.float64, (1, 32))


def test_bundle_of_the_first_release_gives_operators(torch):
    ops = rtcbuild.torch.register(rtcbuild.load(FROZEN), "first_release")
    x = torch.empty(2, 3, 8, dtype=torch.half, device="meta")
    y, gathered = ops.scale(x, op="add"), ops.gather(x[0, 0].float())
    assert (y.shape, y.dtype, gathered.shape) == (x.shape, torch.half, (8,))


def test_bundle_of_the_first_release_gives_a_typed_module(tmp_path):
    write_module(FROZEN, tmp_path / "frozen_ops.py")
    assert run_python("import frozen_ops; print(frozen_ops.scale.name)", cwd=tmp_path) == "scale\n"
