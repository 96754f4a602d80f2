"""`rtcbuild inspect` shows what a bundle holds and whom it serves."""

import json
import re

import pytest

from rtcbuild.runtime.records import AxisRecord
from tests.bundles.samples import kernel, one_of, run, write


@pytest.fixture
def inspect(tmp_path, capsys):
    def call(kernels, *flags):
        return run(capsys, "inspect", write(tmp_path / "ops.rtcb", *kernels, compilers=["NVRTC 12.9"]), *flags)

    return call


def cells(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def served(out):
    return {gpu["capability"]: (gpu["status"], gpu["min_driver"]) for gpu in json.loads(out)["gpus"]}


def without(built, **axes):
    """Leave out the images that have these labels or this target."""
    record, images = built
    return record, [one for one in images if not axes.items() <= {**one.axes, "target": one.target}.items()]


def test_the_tables_show_each_image_kernel_and_gpu(inspect):
    figures = {"registers": 128, "shared_bytes": 4096, "stack_bytes": 16, "spill_bytes": 8, "max_threads": 512}
    kernels = [kernel("a", targets=["sm_80"], occupancy=0.25, **figures), kernel("b", (), ["compute_80"])]
    status, out, err = inspect(kernels)
    assert (status, err) == (0, "")
    assert re.match(r"ops: 2 kernels, 5 images, .*, format 1, built by NVRTC 12.9\n", out)
    rows = cells(out)
    image = ["a[T=float32, BLOCK=128]", "sm_80", "12.0", "128", "4,096", "16", "8", "512", "25%"]
    assert [*image, "limited by registers"] in rows
    assert ["b", "compute_80", "12.0", *"------", "declares 7 b32, 2 pred"] in rows
    assert ["a", "4", "4", f"{sum(len(one.code) for one in kernels[0][1])} B"] in [row[:4] for row in rows]
    assert ["7.5", "T4, RTX 20", "not served", "-"] in rows
    assert ["9.0", "H100, H200", "PTX", "CUDA 12.0", "except a[T=float16], a[T=float32]"] in rows
    assert "sm_80" not in inspect(kernels, "--summary")[1]


def test_json_has_every_field_of_an_image_and_null_for_what_is_not_known(inspect, tmp_path):
    found = json.loads(inspect([kernel()], "--json")[1])
    assert (found["name"], found["format"], found["bytes"]) == ("ops", 1, (tmp_path / "ops.rtcb").stat().st_size)
    cubin, ptx = found["images"][:2]
    common = {"kernel": "scale", "axes": {"T": "float16", "BLOCK": 256}, "symbol": "entry"}
    figures = {"registers": 32, "shared_bytes": 0, "stack_bytes": 0, "spill_bytes": 0, "max_threads": 1024}
    figures["occupancy"] = 1.0
    assert cubin.items() >= {**common, **figures, "target": "sm_80", "kind": "cubin", "ptx_registers": None}.items()
    assert ptx.items() >= {**common, **dict.fromkeys(figures), "ptx_registers": {"b32": 7, "pred": 2}}.items()
    assert "code" not in cubin


def test_stored_bytes_add_up_to_the_file_and_shared_code_counts_once(inspect):
    kernels = [kernel("a", code_bytes=20_000), kernel("b", code=bytes(range(256)))]
    found = json.loads(inspect(kernels, "--json")[1])
    assert 0.98 * found["bytes"] < sum(one["stored_bytes"] for one in found["kernels"]) < found["bytes"]
    assert found["kernels"][1]["code_bytes"] == 256


def test_each_gpu_is_shown_with_what_it_runs_and_its_oldest_driver(inspect):
    record, cubins = kernel(targets=["sm_80", "sm_90a", "sm_100f", "gfx942"])
    kernels = [(record, cubins + kernel(targets=["compute_80"], min_driver=(12, 9))[1])]
    assert served(inspect(kernels, "--json")[1]) == {
        **dict.fromkeys(["7.0", "7.5"], ("none", None)),
        **dict.fromkeys(["8.0", "8.6", "8.9", "9.0"], ("cubin", [12, 0])),
        **dict.fromkeys(["8.7", "12.0", "12.1"], ("ptx", [12, 9])),
        "10.0": ("cubin", [12, 8]),  # No older driver knows a B200.
        "10.3": ("cubin", [12, 9]),
        "11.0": ("ptx", [13, 0]),
        "later": ("ptx", None),
        "gfx942": ("hsaco", None),
    }
    assert served(inspect(kernels, "--json", "--driver", "12.4")[1])["8.7"] == ("none", None)


def test_a_missing_tune_variant_does_not_count_against_a_gpu_and_a_missing_dtype_does(inspect):
    assert served(inspect([without(kernel(), BLOCK=256, target="compute_80")], "--json")[1])["9.0"][0] == "ptx"
    assert served(inspect([without(kernel(), T="float16", target="compute_80")], "--json")[1])["9.0"][0] == "partial"


def test_one_of_serves_the_gpus_of_all_its_members(inspect):
    kernels = [kernel("hopper", targets=["sm_90a"]), kernel("ampere", targets=["sm_80"])]
    assert inspect(kernels, "--require", "8.0,9.0")[0] == 1
    kernels.append(one_of("gemm", "hopper", "ampere"))
    assert inspect(kernels, "--require", "8.0,9.0")[0] == 0
    assert inspect(kernels, "--require", "8.0", "--kernel", "hopper")[0] == 1


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--require 8.6,8.9 --require sm_80", None),
        ("--require 8.6,7.5", "7.5 (T4, RTX 20) has no image for any kernel; build for sm_75"),
        ("--require gfx942", "gfx942 (MI300) has no image for any kernel; build for gfx942"),
        ("--require 9.0", "9.0 (H100, H200) has no image for scale[T=float16]; build for sm_90"),
        ("--require 9.0 --allow-partial", None),
        ("--require 7.5 --allow-partial", "7.5 (T4, RTX 20) has no image for any kernel; build for sm_75"),
        ("--require 8.6 --driver 12.4", "8.6 (A10, RTX 30) needs a driver for CUDA 13.0, not 12.4"),
        ("--require 8.6 --driver 13", None),
    ],
)
def test_require_fails_for_a_gpu_that_is_not_served(inspect, flags, problem):
    kernels = [without(kernel(min_driver=(13, 0)), T="float16", target="compute_80")]
    status, out, err = inspect(kernels, "--json", *flags.split())
    assert json.loads(out)["name"] == "ops"
    assert (status, err.splitlines()[1:]) == ((1, [f"  {problem}"]) if problem else (0, []))


def test_kernel_selects_by_glob_and_a_glob_that_matches_nothing_is_an_error(inspect):
    kernels = [kernel(name) for name in ("sum", "softmax", "add")]
    found = json.loads(inspect(kernels, "--json", "--kernel", "s*")[1])
    assert {image["kernel"] for image in found["images"]} == {"sum", "softmax"}
    status, _, err = inspect(kernels, "--kernel", "x*")
    assert status == 2
    assert "matches 'x*'; it has sum, softmax, add" in err


def test_a_label_cannot_add_a_line_or_steer_the_terminal(inspect):
    plain, odd = (inspect([kernel(axes=[AxisRecord("op", "param", [label])])])[1] for label in ("a", "a\n\x1b[2J"))
    assert odd.count("\n") == plain.count("\n")
    assert "scale[op=a\\n\\x1b[2J]" in odd


def test_html_never_overwrites_the_bundle(inspect, tmp_path):
    status, _, err = inspect([kernel()], "--html", tmp_path / "ops.rtcb")
    assert status == 2
    assert "would overwrite the bundle" in err
    assert (tmp_path / "ops.rtcb").read_bytes().startswith(b"\x89RTCB")
