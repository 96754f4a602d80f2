"""`binary`: code that nvcc or hipRTC made is called like any other, and a wrong file is named."""

import re
from pathlib import Path

import numpy as np
import pytest

import rtcbuild
from rtcbuild.runtime import _launcher as launcher
from tests.binaries.files import SCALE, TRIPLE, by_nvcc, cubin, device_object, fatbin, offload_bundle, ptx
from tests.support.projects import make_project

MIXED = """
    entry: mixed
    args: {y: "out float32[1]", c: int8, s: int16, four: struct, d: float64}
    globals: {table: "in float32[4]"}
    launch: {grid: 1, block: 1}
"""
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 4096\n" % (b"0" * 64)
BY_HAND = """
  /* A kernel { as a person might lay it out. */
  .version 7.0
  .target sm_80  // .entry decoy(
  .address_size 64
  .visible .entry
  scale(.param .u64 .ptr .global .align 4 x, .param .u64 y,
        .param .f32 factor /* , .param .u64 gone */, .param .align 4 .b8 n[4]) .maxntid 128
  { ret; }
"""


def targets(ops):
    return sorted(image.target for image in ops.images("k"))


def test_each_target_gets_its_file_as_it_is_with_nvccs_figures(build):
    files = {"k.cubin": cubin(), "k.ptx": ptx()}
    ops = build("binary: {sm_90: k.cubin, compute_80: k.ptx}" + SCALE, files, top="archs: [sm_75]\noptions: [-G]")
    said = by_nvcc("-cubin -arch=sm_90 --resource-usage")[1].partition("function 'scale'")[2]
    image = ops.lookup("k", (9, 0))
    assert targets(ops) == ["compute_80", "sm_90"]
    assert (image.registers, image.max_threads) == (int(re.search(r"Used (\d+) reg", said)[1]), 256)
    assert (image.spill_bytes, image.stack_bytes, image.shared_bytes) == (0, 0, 0)
    assert image.code == cubin()
    release = re.search(rb"release (\d+)\.(\d+)", ptx())
    assert (image.min_driver, ops.lookup("k", (8, 6)).min_driver) == (
        (int(release[1]), 0),
        tuple(map(int, release.groups())),
    )


@pytest.mark.parametrize("mode", ["size", "speed"])
def test_lone_fatbin_names_its_own_targets(build, mode):
    ops = build("binary: k.fatbin" + SCALE, {"k.fatbin": fatbin(mode)})
    assert targets(ops) == ["compute_80", "sm_80", "sm_90a"]
    assert ops.lookup("k", (8, 0)).code == by_nvcc("-cubin -arch=sm_80")[0]


def test_archs_choose_among_a_fatbins_targets(build):
    assert targets(build("binary: k.fatbin\narchs: [sm_80]" + SCALE, {"k.fatbin": fatbin()})) == ["sm_80"]


@pytest.mark.parametrize("target", ["sm_90a", "sm_100f", "sm_100a"])
def test_lone_cubin_names_its_own_target(build, target):
    code = by_nvcc(f"-cubin -arch={target}", 'extern "C" __global__ void k() {}')[0]
    assert targets(build("binary: k.cubin", {"k.cubin": code})) == [target]


@pytest.mark.parametrize(
    "wrap", [lambda code: code, lambda code: offload_bundle(code, "gfx942")], ids=["bare", "bundle"]
)
def test_amd_code_object_is_read(build, hsaco, wrap):
    image = build("binary: k.co" + MIXED, {"k.co": wrap(hsaco)}).lookup("k", "gfx942")
    assert (image.shared_bytes, image.code) == (4 * 64, hsaco)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_ptx_is_read_as_people_write_and_save_it(build, encoding):
    image = build("binary: k.ptx" + SCALE, {"k.ptx": BY_HAND.replace("\n", "\r\n").encode(encoding)}).lookup(
        "k", (9, 0)
    )
    assert (image.code, image.max_threads, image.min_driver) == (BY_HAND.encode() + b"\0", 128, (11, 0))


@pytest.mark.parametrize("make", [cubin, ptx])
@pytest.mark.parametrize(
    "load", [lambda project: rtcbuild.load(project.build()), lambda project: rtcbuild.jit(project.spec)]
)
def test_call_reaches_the_driver(project, driver, make, load):
    ops = load(project("binary: k.bin" + MIXED, {"k.bin": make()}))
    ops.k(c=1, s=-2, four=np.float32([1, 2, 3, 4]).tobytes(), d=0.1, table=np.ones(4, "float32"))
    launch = driver.last
    assert (launch.symbol, launch.scalar(1, "int8"), launch.scalar(2, "int16")) == ("mixed", 1, -2)
    assert (np.frombuffer(launch.parameters[3], "float32").tolist(), launch.scalar(4, "float64")) == ([1, 2, 3, 4], 0.1)


def test_without_args_eight_bytes_are_an_array_and_other_sizes_are_bytes(build, driver):
    k = build("binary: k.cubin\nentry: scale", {"k.cubin": cubin()}).k
    x = rtcbuild.to_device(np.zeros(4, "float32"))
    k(x, rtcbuild.to_device(np.zeros(4, "float32")), np.float32(0.5), np.int32(4), grid=1, block=4)
    assert (driver.last.scalar(2, "float32"), driver.last.scalar(3, "int32")) == (0.5, 4)
    with pytest.raises(rtcbuild.ArgumentError, match="arg2"):
        k(x, x, 2, np.int32(4), grid=1, block=4)  # Nothing says whether it should be an int or a float.


def test_cxx_name_finds_its_symbol_and_types(build):
    keys = "binary: k.cubin\ndtypes: [float32, float64]\nentry: ops::fill<{{ T }}>\nlaunch: {size: n}\n"
    args = 'args: {y: "out T[n]", value: T, n: %s}'
    ops = build(keys + args % "int32", {"k.cubin": cubin()})
    assert ops.lookup("k", (9, 0), T="float64").symbol == "_ZN3ops4fillIdEEvPT_S1_i"
    with pytest.raises(rtcbuild.CompileError, match="'n' is declared uint32, but in .* it is int32"):
        build(keys + args % "uint32", {"k.cubin": cubin()})


@pytest.mark.parametrize(
    ("entry", "symbol"),
    [
        ("k(float*, int*)", "_Z1kPfPi"),
        ("k(float const*)", "_Z1kPKf"),
        ("k()", "_Z1kv"),
        ("void ops::t<3>(int)", "_ZN3ops1tILi3EEEvi"),
    ],
)
def test_name_with_its_parameters_picks_an_overload(build, entry, symbol):
    source = "".join(f"__global__ void k({types}) {{}}\n" for types in ("float*, int*", "const float*", ""))
    source += "namespace ops { template <int> __global__ void t(int) {} template __global__ void t<3>(int); }"
    ops = build(f"binary: k.cubin\nentry: '{entry}'", {"k.cubin": by_nvcc("-cubin -arch=sm_90", source)[0]})
    assert ops.lookup("k", (9, 0)).symbol == symbol


def test_a_fatbin_is_a_module_of_its_plain_kernels(tmp_path):
    project = make_project(tmp_path, "modules: {binary: k.fatbin}", {"k.fatbin": fatbin()})
    assert list(rtcbuild.load(project.build())) == ["large", "mixed", "scale"]


@pytest.mark.parametrize("make", [cubin, ptx])
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (SCALE.replace("n: int32", "n: int64"), "'n' is declared int64, but in k it is 4 bytes"),
        (SCALE.replace("factor: float32", 'factor: "in float32[n]"'), "'factor' is declared an array"),
        (SCALE.replace(", n: int32", ""), "lists 3 parameters"),
        (MIXED.replace("float32[4]", "float32[5]"), "'table' is declared with 20 bytes"),
        (MIXED.replace("{table", "{tabel"), "no variable 'tabel'"),
        ("\nentry: large\nargs: {large: float64, y: 'out int32[1]'}", "it is 5000 bytes"),
        (SCALE.replace("entry: scale", "entry: scales"), r"k\.bin: it has no kernel 'scales'\nIt has .*scale"),
    ],
    ids=["scalar", "array", "count", "variable's size", "variable", "large", "entry"],
)
def test_spec_is_held_to_the_file(build, make, keys, words):
    with pytest.raises(rtcbuild.CompileError, match=words):
        build("binary: k.bin" + keys, {"k.bin": make()})


@pytest.mark.parametrize(
    ("binary", "make", "words"),
    [
        ("{sm_80: k.bin}", cubin, "k.bin is for sm_90, and not for sm_80"),
        ("{compute_90: k.bin}", cubin, "k.bin is for sm_90, and not for compute_90"),
        ("{sm_80: k.bin}", ptx, "k.bin is for compute_80, and not for sm_80"),
        ("{gfx942: k.bin}", cubin, "k.bin is for sm_90, and not for gfx942"),
        ("{sm_90: k.bin}", fatbin, "k.bin is for .*sm_90a, and not for sm_90;"),
        ("k.bin\narchs: [sm_75]", fatbin, "and not sm_75"),
        ("k.bin", lambda: cubin()[:-1], "k.bin.* cut short"),
        ("{sm_90: k.bin}", lambda: cubin()[:40], "k.bin.* cut short"),
        ("k.bin", lambda: fatbin()[:-1], "k.bin.* cut short"),
        ("k.bin", lambda: ptx()[: ptx().rindex(b"ret;")], "k.bin.* cut short"),
        ("k.bin", lambda: ptx().replace(b"ret;", b"wgmma.fence.sync.aligned; ret;"), "k.bin: .*wgmma"),
        ("k.bin", lambda: b"", "k.bin is not a cubin"),
        ("k.bin", TRIPLE.encode, "k.bin is not a cubin.*`source`"),
        ("k.bin", lambda: POINTER, "k.bin is only a Git LFS pointer.*`git lfs pull`"),
        ("{sm_90: k.bin}", lambda: POINTER, "k.bin is only a Git LFS pointer"),
        ("k.bin", Path(launcher.__file__).read_bytes, "k.bin is a shared library.*`cuobjdump -xelf all`"),
        ("k.bin", device_object, "k.bin is an object.*`link`"),
        ("k.bin", lambda: device_object("-cubin -arch=sm_80"), "k.bin: it is relocatable"),
        ("k.bin\noptions: [-O3]", cubin, "'options' can do nothing"),
        ("[k.bin, kernels.yaml]", cubin, "kernels.yaml is not a cubin"),
        ("{}", cubin, "must name a file"),
    ],
)
def test_wrong_file_is_named_with_its_fault(build, binary, make, words):
    with pytest.raises((rtcbuild.SpecError, rtcbuild.CompileError), match=rf"(?s)kernels\.yaml:\d+.*{words}"):
        build(f"binary: {binary}" + SCALE, {"k.bin": make()})


def test_block_other_than_the_one_that_the_code_requires_is_warned_of(build, caplog):
    keys = "binary: k.ptx" + SCALE.replace("size: n", "grid: 1, block: 64")
    build(keys, {"k.ptx": BY_HAND.replace("maxntid", "reqntid")})
    assert "the block has 64 threads, but the code was compiled for exactly (128, 1, 1)" in caplog.text


def test_new_file_is_taken_in_and_never_written_over(project, tmp_path):
    first = project("binary: k.ptx" + SCALE, {"k.ptx": BY_HAND})
    first.build()
    second = project("binary: k.ptx" + SCALE, {"k.ptx": BY_HAND.replace("128", "512")})
    assert rtcbuild.load(second.build()).lookup("k", (9, 0)).max_threads == 512
    with pytest.raises(rtcbuild.SpecError, match="an input"):
        second.build(output=tmp_path / "k.ptx")
