"""`rtcbuild extract` writes plain files, inside its folder."""

import json
import os
from pathlib import Path

import pytest

from rtcbuild.runtime.records import AxisRecord
from tests.bundles.samples import kernel, run, write


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_each_image_becomes_a_file_named_for_its_variant_and_target(capsys):
    record, images = kernel()
    status, out, err = run(capsys, "extract", write("ops.rtcb", (record, images)))
    expected = {
        f"ops-images/scale.T={one.axes['T']}.BLOCK={one.axes['BLOCK']}.{one.target}.{one.kind}": one.code
        for one in images
    }
    assert (status, err) == (0, "")
    assert files("ops-images") == expected
    assert out.split() == list(expected)


def test_ptx_loses_its_terminator_and_a_cubin_keeps_every_byte(capsys):
    run(capsys, "extract", write("ops.rtcb", kernel("k", (), code=b"code\0")), "-o", "out")
    assert files("out") == {"out/k.sm_80.cubin": b"code\0", "out/k.compute_80.ptx": b"code"}


def test_kernel_and_arch_select_and_json_names_the_symbols(capsys):
    write("ops.rtcb", kernel("a", ()), kernel("b", (), symbol="_Z1b"))
    _, out, _ = run(capsys, "extract", "ops.rtcb", "-o", "out", "--kernel", "b", "--arch", "8.0", "--json")
    file = {"file": "out/b.sm_80.cubin", "kernel": "b", "axes": {}, "target": "sm_80", "symbol": "_Z1b"}
    assert json.loads(out) == {"files": [file | {"min_driver": [12, 0]}]}
    assert list(files("out")) == ["out/b.sm_80.cubin"]
    status, _, err = run(capsys, "extract", "ops.rtcb", "--arch", "9.0")
    assert status == 1
    assert "no such image for sm_90; the targets are sm_80, compute_80" in err


def test_no_name_or_label_leads_outside_the_folder_or_onto_another_image(capsys, tmp_path):
    odd = ["../up", str(tmp_path / "root"), "..", ".", "", "a/b", "a\\b", "a_b", "A_B", "-rf", "\0", "x" * 300]
    odd += ["x" * 301]
    kernels = [kernel(name, [AxisRecord(name, "param", odd)], ["sm_80"]) for name in odd]
    assert run(capsys, "extract", write("ops.rtcb", *kernels), "-o", "deep/out")[0] == 0
    written = files(".")
    del written["ops.rtcb"]
    assert {os.path.dirname(name) for name in written} == {"deep/out"}
    assert sorted(written.values()) == sorted(one.code for _, images in kernels for one in images)
    assert len({name.lower() for name in written}) == len(written)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_in_the_folder_is_replaced_and_not_followed(capsys, tmp_path, link):
    Path("precious").write_bytes(b"keep")
    os.mkdir("out")
    link(tmp_path / "precious", "out/k.sm_80.cubin")
    assert run(capsys, "extract", write("ops.rtcb", kernel("k", (), code=b"code")), "-o", "out")[0] == 0
    assert (Path("precious").read_bytes(), Path("out/k.sm_80.cubin").read_bytes()) == (b"keep", b"code")


def test_an_output_that_is_a_file_is_an_error(capsys):
    assert run(capsys, "extract", write("a", kernel()), "-o", "a") == (1, "", "error: cannot write a: File exists\n")
