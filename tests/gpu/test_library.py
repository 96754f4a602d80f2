"""The repository's kernels pass `rtcbuild test` and compute-sanitizer, and handle huge arrays and special values."""

import re
import shutil
import sys

import pytest

import rtcbuild
from tests.checking.planted import copy_project, keep_bugs
from tests.support.projects import REPOSITORY, run, run_cli, succeeded

SPEC = REPOSITORY / "kernels.yaml"
COLS = 4096
CHUNK_ROWS = 1 << 15

# Each is the call, and then PyTorch's answer, from a matrix and a row.
BY_ROWS = {
    "unary": (lambda ops, x, w: ops.unary(x, op="silu"), lambda x, w: x * x.sigmoid()),
    "unary of a view": (lambda ops, x, w: ops.unary(x[:, 1:], op="relu"), lambda x, w: x[:, 1:].relu()),
    "binary": (lambda ops, x, w: ops.binary(x, w.expand_as(x), op="add"), lambda x, w: x + w),
    "cast": (lambda ops, x, w: ops.cast(x, O="bfloat16"), lambda x, w: x),
    "gated_silu": (lambda ops, x, w: ops.gated_silu(x, x), lambda x, w: x * x.sigmoid() * x),
    "row_sum": (lambda ops, x, w: ops.row_sum(x), lambda x, w: x.sum(-1)),
    "row_max": (lambda ops, x, w: ops.row_max(x), lambda x, w: x.amax(-1)),
    "softmax": (lambda ops, x, w: ops.softmax(x), lambda x, w: x.softmax(-1)),
    "rms_norm": (lambda ops, x, w: ops.rms_norm(x, w, eps=0), lambda x, w: x * x.square().mean(-1, True).rsqrt() * w),
    "layer_norm": (
        lambda ops, x, w: ops.layer_norm(x, w, w, eps=0),
        lambda x, w: (x - x.mean(-1, True)) / x.std(-1, correction=0, keepdim=True) * w + w,
    ),
    "transpose": (lambda ops, x, w: ops.transpose(x).t(), lambda x, w: x),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    output = tmp_path_factory.mktemp("library") / "ops.rtcb"
    with rtcbuild.load(rtcbuild.build(SPEC, arch="native", output=output)) as ops:
        yield ops


@pytest.fixture(scope="module")
def huge(torch):
    """More than 2**32 elements where there is room, which an unsigned index would not reach; else more than 2**31."""
    free = torch.cuda.mem_get_info()[0]
    if free < 14 << 30:
        pytest.skip("needs 14 GiB of free GPU memory")
    rows = (1 << (32 if free > 28 << 30 else 31)) // COLS + 1000
    torch.manual_seed(0)
    # Small enough that their sum fits in float16.
    yield torch.empty(rows, COLS, dtype=torch.float16, device="cuda").normal_(0, 0.0625)
    torch.cuda.empty_cache()


def sanitized_test(tool, *args):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--target-processes", "all", "--error-exitcode", "9"]
    flags = ["--arch=native", "--guard-bytes=0", "-j1"]
    process = run(*sanitizer, sys.executable, "-m", "rtcbuild", "test", *args, *flags)
    if "Device not supported" in process.stdout:
        pytest.skip("compute-sanitizer does not support this device")
    return process


def test_every_image_agrees_with_its_reference():
    output = succeeded(run_cli("test", SPEC))
    assert re.search(r"^\d{3} images passed, 0 failed, 0 skipped", output, re.M) and "skipped:" not in output, output
    assert "compute_80" in output


@pytest.mark.parametrize(
    ("tool", "kernels"), [("memcheck", ["*"]), ("racecheck", ["*sum", "*max", "*norm", "transpose"])]
)
def test_the_sanitizer_finds_nothing(tool, kernels):
    """The kernels left out of the race check have no shared memory."""
    process = sanitized_test(tool, SPEC, *(f"--kernel={name}" for name in kernels))
    assert re.search(r"SUMMARY: 0 (errors|hazards)", succeeded(process))


def test_the_sanitizer_sees_into_the_workers(tmp_path):
    project = copy_project(tmp_path)
    keep_bugs(project, "reads_past_end: 7")
    assert "Invalid __global__ read" in sanitized_test("memcheck", project.spec, "--kernel=buggy").stdout


@pytest.mark.parametrize("name", BY_ROWS)
def test_every_row_of_a_huge_array_is_right(library, torch, huge, name):
    call, answer = BY_ROWS[name]
    weight = torch.rand(COLS, device="cuda").half()
    result = call(library, huge, weight)
    for got, x in zip(result.split(CHUNK_ROWS), huge.split(CHUNK_ROWS), strict=True):
        expected = answer(x.float(), weight.float())
        assert torch.allclose(got.float(), expected, rtol=5e-3, atol=1e-3 * expected.abs().mean().item())
    result.fill_(float("nan"))  # The next test may be given this memory.


def test_a_huge_array_is_reduced_to_its_end(library, torch, huge):
    huge[-1, -1] = 10000
    total = sum(part.sum(dtype=torch.float64).item() for part in huge.split(CHUNK_ROWS))
    assert library.max(huge).item() == library.row_max(huge.view(-1)).item() == 10000
    assert library.sum(huge).item() == pytest.approx(total, rel=2e-3, abs=1)
    huge[-1, -1] = 0


def test_nan_and_infinity_give_what_they_do_in_torch(library, torch):
    x = torch.randn(4, 1000, device="cuda")
    x[0, 77], x[1, ::2], x[2, 5] = float("nan"), -float("inf"), float("inf")
    pairs = [
        (library.softmax(x), x.softmax(-1)),
        (library.row_max(x), x.amax(-1)),
        (library.max(x), x.max()),
        (library.unary(x, op="relu"), x.relu()),
        (library.unary(100 * x, op="silu"), torch.nn.functional.silu(100 * x)),
    ]
    for got, expected in pairs:
        torch.testing.assert_close(got, expected, equal_nan=True)


@pytest.mark.parametrize("cols", [1024, 40001])
def test_working_in_place_changes_nothing(library, torch, cols):
    x = torch.randn(33, cols, device="cuda")
    for kernel, axes in [("softmax", {}), ("rms_norm", {}), ("layer_norm", {}), ("unary", {"op": "exp"})]:
        copy = x.clone()
        assert torch.equal(library[kernel](copy, y=copy, **axes), library[kernel](x, **axes))
