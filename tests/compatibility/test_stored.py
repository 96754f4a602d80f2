"""What users stored with the first release still opens, builds and launches as it did."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import rtcbuild
from tests.support.arrays import exchange_library
from tests.support.projects import run_cli, succeeded

FROZEN = Path(__file__).with_name("format_1")


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    return rtcbuild.build(shutil.copytree(FROZEN, tmp_path_factory.mktemp("stored") / "project") / "kernels.yaml")


@pytest.fixture(params=["stored", "rebuilt"])
def ops(request):
    path = FROZEN / "frozen.rtcb" if request.param == "stored" else request.getfixturevalue("rebuilt")
    with rtcbuild.load(path) as ops:
        yield ops


@pytest.fixture
def zeros(driver):
    library = exchange_library(driver)
    return lambda *shape, dtype="float32": library.of(driver, np.zeros(shape, dtype))


def holds(now, then):
    """Say whether JSON still has all that it had. It may have gained fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_stored_bundle_is_whole_and_reports_the_same():
    succeeded(run_cli("verify", FROZEN / "frozen.rtcb"))
    then = json.loads((FROZEN / "inspect.json").read_text(encoding="utf-8"))
    now = json.loads(succeeded(run_cli("inspect", FROZEN / "frozen.rtcb", "--json")))
    assert (then["format"], len(then["images"])) == (1, 34)
    assert holds(now, then)


def test_lookup_follows_the_target_rules(ops):
    targets = [ops.lookup("fill", capability).target for capability in ("8.6", "9.0", "12.0")]
    assert targets == ["sm_80", "sm_90a", "compute_80"]


def test_call_is_checked_and_packed(ops, driver, zeros):
    x = zeros(2, 3, 1000, dtype="float16")
    y = ops.scale(x, op="mul")
    launch = driver.last
    assert (launch.symbol, launch.grid) == ("scale_T_float16_op_mul_BLOCK_256", (4, 6, 1))
    assert launch.parameters == tuple(map(struct.pack, "QQfi", (x.address, y.address, 0.75, 1000)))
    ops.scale(zeros(1, 1001), 3, op="mul")
    assert (driver.last.block, driver.last.scalar(2, "float32")) == ((128, 1, 1), 3)
    with pytest.raises(rtcbuild.ArgumentError, match=r"cols < 2 ?\*\* ?20.*cols=1048576"):
        ops.scale(zeros(1, 2**20), op="add")


def test_tuning_chooses_by_size(ops, zeros):
    assert [ops.scale.explain(zeros(1, cols), op="add").axes["BLOCK"] for cols in (512, 516)] == [128, 256]


def test_struct_layout_scratch_and_variable(ops, driver, zeros):
    x = zeros(30)[::3]
    ops.gather(x)
    launch = driver.last
    assert launch.parameters[0] == struct.pack("Qq", x.address, 3)
    assert struct.unpack_from("iiqq", launch.parameters[1]) == (1, 0, 10, 10)
    assert (launch.pointer(2), launch.variables["gain"]) == (0, struct.pack("f", 2))
    assert len(driver.entries("memset")) == 2


def test_one_of_tensor_map_cluster_and_cooperative_launch(ops, driver, zeros):
    ops.either(zeros(16, 32))
    assert (driver.last.cluster, driver.last.pdl, driver.last.shared) == ((2, 1, 1), True, 65536)
    assert tuple(driver.tensor_map(driver.last.parameters[0]).box) == (32, 8)
    ops.either(zeros(5, 33))
    assert (driver.last.grid, driver.last.cooperative) == ((5, 1, 1), True)


def test_kernel_without_args(ops, driver, zeros):
    ops.fill(zeros(8), 1.5, grid=1, block=8)
    assert driver.last.scalar(1, "float32") == 1.5
