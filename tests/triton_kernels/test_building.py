"""Triton kernels build with no GPU, from files as people write them, and are cached like any other."""

import json
import shutil
import sys

import pytest

import rtcbuild
from rtcbuild.plan import plan
from rtcbuild.spec import read_spec
from rtcbuild.tuning.fingerprint import Fingerprinter
from tests.support.projects import make_project, succeeded

SPEC = """
archs: [compute_80]
kernels:
  twice:
    triton: ops/k.py:twice
    let: {BLOCK: 1024}
    divisible: []
    args: {x: "in float32[n]", y: "out float32[n]", n: int32}
    launch: {grid: "cdiv(n, BLOCK)"}
"""
FILES = {
    "ops/__init__.py": "import a_compiled_extension\n",
    "ops/k.py": """
        import no_such_framework, triton
        import triton.language as tl
        from . import helpers

        DEVICE = triton.runtime.driver.active.get_active_torch_device()

        @triton.autotune(configs=no_such_framework.configs(DEVICE), key=["n"])
        @triton.heuristics({"EVEN": lambda args: args["n"] % 2 == 0})
        @triton.jit
        def twice(x, y, n, BLOCK: tl.constexpr):
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(y + i, helpers.times(tl.load(x + i)))

        def launch(x):
            twice[1,](x, x, 4)

        x = no_such_framework.ones(4, device=DEVICE)
        launch(x)
    """,
    "ops/helpers.py": """
        import triton
        from ops.factors import *

        @triton.jit
        def times(value):
            return value * FACTOR
    """,
    "ops/factors.py": """
        import no_such_framework
        import triton.language as tl
        UNUSED = no_such_framework.version
        factors = [3.0]
        factors.append(5.0)
        FACTOR = tl.constexpr(factors[-1])
    """,
}
FIVE, SEVEN = b"0f40A00000", b"0f40E00000"  # As PTX writes floats.


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project", SPEC, FILES)


def edit(project, name, old, new):
    path = project.root / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def build(project, *flags, **options):
    """Return how many images were compiled, and the first one's code."""
    result = json.loads(succeeded(project.cli("build", "kernels.yaml", "--json", "-j1", *flags, **options)))
    return result["compiled"], rtcbuild.load(project.root / result["bundle"]).images()[0].code


def test_only_what_the_kernel_needs_is_run_and_an_edit_to_that_rebuilds_it(project):
    assert FIVE in build(project)[1]
    project.write("ops/other.py", "x = 1")
    assert build(project)[0] == 0
    edit(project, "ops/factors.py", "5.0", "7.0")
    compiled, code = build(project)
    assert (compiled, FIVE in code, SEVEN in code) == (1, False, True)


def test_bytes_depend_on_neither_the_folder_nor_tritons_settings(project, tmp_path):
    other = type(project)(shutil.copytree(project.root, tmp_path / "elsewhere"))
    meddling = {"TRITON_INTERPRET": "1", "TRITON_DEBUG": "1", "DISABLE_PTXAS_OPT": "1", "TRITON_OVERRIDE_ARCH": "sm75"}
    first = build(project, "--arch", "sm_80", "--cache-dir", tmp_path / "a")
    assert build(other, "--arch", "sm_80", "--cache-dir", tmp_path / "b", env=meddling) == first
    assert first[0] == 1 and str(tmp_path).encode() not in first[1]


def test_hints_give_vector_loads_and_targets_say_where_the_code_runs(project):
    edit(project, "kernels.yaml", "    divisible: []\n", "")
    ops = rtcbuild.load(project.build(arch="compute_90 sm_100 gfx942"))
    ptx = {one.axes["divisible"]: one.code for one in ops.images() if one.target == "compute_90"}
    assert b"ld.global.v4" in ptx[True] and b"ld.global.v" not in ptx[False]
    assert b".target sm_89\n" in ptx[True]
    assert [ops.lookup("twice", gpu).target for gpu in ("10.0", "10.3", "gfx942")] == [
        "sm_100a",
        "compute_90",
        "gfx942",
    ]
    assert [ops.lookup("twice", gpu).block_threads for gpu in ("10.0", "gfx942")] == [128, 256]


def test_budget_holds_spills_too(project):
    edit(project, "kernels.yaml", "{BLOCK: 1024}", "{BLOCK: 8192, maxnreg: 24}\n    budget: {spill_bytes: 0}")
    edit(project, "ops/helpers.py", "value * FACTOR", "value / triton.language.sum(value)")
    with pytest.raises(rtcbuild.CompileError, match=r"twice for sm_80 spills [1-9]\d* bytes"):
        project.build(arch="sm_80")


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("ops/helpers.py", "FACTOR\n", "FACTRO\n", r"ops/helpers.py:6: error: .*FACTRO.*\n +6 \| return value"),
        ("ops/factors.py", "[3.0]", "[3.0", r"ops/factors.py:4: error: SyntaxError"),
        ("ops/factors.py", "[3.0]", "[UNUSED]", r"ops/factors.py:1: .*no_such_framework(.|\n)*include_dirs"),
        ("ops/k.py", "store(y", "store(x", r"ops/k.py:12: (.|\n)*declares 'in'"),
        ("ops/k.py", "DEVICE = ", "helpers.FACTOR = 1; DEVICE = ", "cannot follow a change to helpers.FACTOR"),
        ("kernels.yaml", "k.py:twice", "k.py:twise", "has no 'twise'; did you mean 'twice'"),
        ("kernels.yaml", "{BLOCK: 1024}", "{BLOCK: next_pow2(n)}", "the constexpr 'BLOCK' has no value(.|\n)*params"),
        ("kernels.yaml", ", n: int32}", "}", r"'args' lists 2 parameters .* has 3 \(x, y, n\)"),
    ],
    ids=["typo", "syntax", "import", "written input", "patched module", "function", "late constexpr", "count"],
)
def test_mistake_is_placed_and_explained(project, name, old, new, words):
    edit(project, name, old, new)
    with pytest.raises(rtcbuild.CompileError, match=words):
        project.build()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("k.py:twice", "k.py", "a file and a function"),
        ("k.py:twice", "j.py:twice", "cannot find 'ops/j.py'"),
        ("divisible: []", "divisible: [z]", "'z' is not an array or an integer"),
        ("divisible: []", "options: -O3", "'options' is for CUDA"),
        ("{grid:", "{block: 64, grid:", "Triton decides 'block'.*num_warps"),
        ("n: int32}", "n: struct}", "must be an array, a scalar or null"),
        ("{BLOCK: 1024}", "{BLOCK: 1024, num_warps: 4 if n < 9 else 8}", "'num_warps' depends on the call"),
        ("triton: ops/k.py:twice", "source: ops/k.py", "'divisible' is for 'triton'"),
    ],
)
def test_spec_that_triton_cannot_follow_is_refused(project, old, new, words):
    edit(project, "kernels.yaml", old, new)
    with pytest.raises(rtcbuild.SpecError, match=rf"kernels.yaml:\d+: .*{words}"):
        project.build()


def test_missing_triton_names_the_extra(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(rtcbuild.CompileError, match="Triton is not installed.*extra `triton`"):
        project.build()


def test_tuning_goes_stale_with_a_helper_and_not_with_a_comment_or_the_launcher(project):
    def fingerprint():
        spec = read_spec(project.spec)
        return Fingerprinter(spec).fingerprint(plan(spec), spec.kernels[0].targets[0])

    first = fingerprint()
    edit(project, "ops/helpers.py", "* FACTOR", "* FACTOR  # Why.")
    edit(project, "ops/k.py", "x, x, 4", "x, x, 5")
    assert fingerprint() == first
    edit(project, "ops/helpers.py", "* FACTOR", "* FACTOR // 2")
    assert fingerprint() != first


def test_file_can_lie_in_a_folder_that_is_no_identifier(project):
    (project.root / "ops").rename(project.root / "1 my-ops")
    edit(project, "kernels.yaml", "ops/k.py", "1 my-ops/k.py")
    edit(project, "1 my-ops/helpers.py", "ops.factors", ".factors")
    assert FIVE in build(project)[1]
