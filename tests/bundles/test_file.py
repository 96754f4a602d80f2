"""The bundle file gives back what was put in, reads little, and is replaced whole."""

import errno
import os
import random
import signal
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from rtcbuild import BundleError
from rtcbuild.bundles.contents import placement
from rtcbuild.bundles.reader import BundleFile
from rtcbuild.runtime.records import AxisRecord, KernelRecord
from tests.bundles.forging import Forgery, pack
from tests.bundles.samples import AXES, contents, facts, image, kernel, one_of, write
from tests.support.projects import run


def numbered(count, kind="param"):
    return (AxisRecord("N", kind, range(count)),)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ops.rtcb"


def test_records_and_images_come_back_as_written(path):
    rule = {"gpu": "H100", "capability": "9.0", "axes": {"T": "float16"}, "up_to": {"n": 9}, "choice": {"BLOCK": 128}}
    zeta = kernel("zeta", targets=("sm_80", "sm_90a", "compute_80", "gfx942"), doc="\u03c3 \U0001f680", tuning=[rule])
    given = [zeta, one_of("either", "zeta", "alpha"), kernel("alpha", axes=())]
    with BundleFile(write(path, *given, name="caf\u00e9", compilers=["b", "a", "b"])) as file:
        assert (file.name, file.compilers, file.format) == ("caf\u00e9", ("a", "b"), 1)
        assert list(file.kernel_names) == ["zeta", "either", "alpha"]
        for record, images in given:
            stored = file.kernel(record.name)
            for field in ("doc", "call", "one_of", "tuning"):
                assert getattr(stored, field) == getattr(record, field)
            assert [(a.name, a.kind, a.labels, a.dtypes) for a in stored.axes] == [
                (a.name, a.kind, a.labels, a.dtypes) for a in record.axes
            ]
            assert [facts(one) for one in file.images(record.name)] == [facts(one) for one in images]


def test_labels_that_python_calls_equal_stay_apart(path):
    labels = [1, True, 1.0, "1"]
    file = BundleFile(write(path, kernel(axes=(AxisRecord("v", "param", labels),), targets=["sm_80"])))
    found = [axes["v"] for label in labels for axes, _ in file.group("scale", [label])]
    assert list(map(repr, found)) == list(map(repr, labels))


def test_a_group_is_its_tune_variants_in_listed_order_across_pages(path):
    axes = (AxisRecord("A", "tune", [2, 1]), AxisRecord("op", "param", "xyz"), AxisRecord("B", "tune", range(300)))
    record, images = kernel(axes=axes, targets=["sm_80"])
    kept = [one for one in images if one.axes["B"] != 7]
    file = BundleFile(write(path, kernel("before"), (record, kept), kernel("scales")))
    assert len(file.sections.index["pages"]) > 3
    for op in "xyz":
        expected = [(one.axes, one.code) for one in kept if one.axes["op"] == op]
        assert [(axes, read()[0].code) for axes, read in file.group("scale", [op])] == expected
    assert not file.group("scale", ["w"])
    assert [name in file.kernel_names for name in ("a", "before", "scal", "scales", "z", 3)] == [0, 1, 0, 1, 0, 0]


def test_bytes_depend_on_neither_the_order_of_images_nor_the_job_count(tmp_path):
    record, images = kernel(axes=numbered(40), code_bytes=9000)
    first = write(tmp_path / "a", (record, images), jobs=1).read_bytes()
    random.Random(1).shuffle(images)
    assert write(tmp_path / "b", (record, images), jobs=4).read_bytes() == first


def test_identical_code_is_stored_once(path):
    code = random.Random(1).randbytes(1_400_000)  # More than a block, so that compression cannot see the repeat.
    write(path, kernel("a", code=code), kernel("b", code=code))
    assert path.stat().st_size < 1.1 * len(code)
    assert BundleFile(path).images("b")[-1].code == code


def test_kernels_share_a_block_only_where_they_are_alike(path):
    code, other = (random.Random(seed).randbytes(64_000) for seed in (1, 2))
    codes = {"a": code, "b": code[:-8] + b"changed!", "c": other}
    file = BundleFile(write(path, *(kernel(name, (), ["sm_80"], code=code) for name, code in codes.items())))
    a, b, c = (placement(file.images(name)[0])[0] for name in codes)
    assert a == b != c
    assert file.size < 2.1 * len(code)


def test_one_variant_of_a_large_bundle_is_found_by_reading_a_little_of_it(path, monkeypatch):
    write(path, *(kernel(f"k{n}", numbered(50), code_bytes=1500) for n in range(30)))
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda fd, size, at: sizes.append(size) or pread(fd, size, at))
    ((_, read),) = BundleFile(path).group("k17", [33])
    found = read()
    assert len(sizes) <= 4  # The header, the index, and the pages of the record and the variant.
    assert found[0].code.startswith(b"k17[N=33] sm_80")
    assert len(sizes) <= 5
    assert sum(sizes) < path.stat().st_size / 10


def test_a_bundle_loads_from_bytes_a_zipped_package_and_a_pipe(path):
    data = write(path).read_bytes()
    with zipfile.ZipFile(path.with_name("app.zip"), "w") as archive:
        archive.writestr("app/ops.rtcb", data)
    package = zipfile.Path(path.with_name("app.zip"), "app/")
    out, into = os.pipe()
    os.write(into, data)
    os.close(into)
    for source in (str(path), data, bytearray(data), memoryview(data), package / "ops.rtcb", f"/dev/fd/{out}"):
        assert contents(source) == contents(path)
    os.close(out)
    with pytest.raises(BundleError, match="no such bundle"):
        BundleFile(package / "other.rtcb")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ops.rtcb", None, "no such bundle; `rtcbuild build` writes one"),
        (".", None, "Is a directory"),
        ("ops.rtcb", b"", "it is empty"),
        ("kernels.yaml", b"kernels: {}", "it looks like a spec"),
        ("ops.rtcb", b"version https://git-lfs.github.com/spec/v1\noid sha256:00", "git lfs pull"),
        ("k.cubin", b"\x7fELF" + bytes(60), "a single cubin"),
        ("ops.rtcb", b"\x89RTCB\n\x1a" + bytes(60), "text mode"),
    ],
)
def test_what_is_not_a_bundle_is_named_for_what_it_is(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    descriptors = len(os.listdir("/dev/fd"))
    with pytest.raises(BundleError, match=message) as raised:
        BundleFile(tmp_path / name)
    assert str(tmp_path / name) in str(raised.value)
    assert len(os.listdir("/dev/fd")) <= descriptors


def test_a_source_of_another_type_is_refused():
    with pytest.raises(BundleError, match="a path, bytes or an importlib.resources file, not int"):
        BundleFile(0)


def test_a_newer_format_is_refused_whatever_follows_its_number(path):
    newer = Forgery.of(write(path).read_bytes()).sealed(version=3)
    for data in (newer, newer[:12] + bytes(100)):
        with pytest.raises(BundleError, match=r"has bundle format 3.*up to format 2; upgrade"):
            BundleFile(data)


def test_keys_and_columns_that_a_later_version_adds_are_ignored(path):
    forgery = Forgery.of(write(path).read_bytes())
    (page,) = forgery.pages
    section = page["kernels"]["scale"]
    for holder in (forgery.index, forgery.names, page, section, section["record"]):
        holder["later"] = [1]
    forgery.index["columns"].insert(0, "later")
    for rows in section["images"]:
        for row in rows:
            row.insert(0, "new")
    assert contents(forgery.store_pages().sealed()) == contents(path)


def test_an_open_bundle_keeps_its_view_when_the_file_is_replaced_or_removed(path):
    old = kernel(code_bytes=50)
    file = BundleFile(write(path, old))
    write(path, kernel("other"))
    assert list(BundleFile(path).kernel_names) == ["other"]
    path.unlink()
    assert [one.code for one in file.images("scale")] == [one.code for one in old[1]]


def test_a_file_overwritten_in_place_never_gives_the_other_bundle_s_code(tmp_path, path):
    found = BundleFile(write(path, kernel(code=b"old code"))).images("scale")[0]
    path.write_bytes(write(tmp_path / "new", kernel(code=b"new code")).read_bytes())
    with pytest.raises(BundleError, match="does not match its checksum"):
        _ = found.code


def test_readers_see_one_whole_bundle_while_writers_race(tmp_path, path):
    versions = [kernel(name, code_bytes=3000) for name in "abc"]
    wholes = [contents(write(path, version)) for version in versions]
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(lambda v=version: [write(path, v) for _ in range(8)]) for version in versions]
        while not all(writer.done() for writer in writers):
            assert contents(path) in wholes
        for writer in writers:
            writer.result()
    assert os.listdir(tmp_path) == ["ops.rtcb"]


def test_a_full_disk_leaves_the_old_bundle_and_no_litter(tmp_path, path, monkeypatch):
    before = write(path).read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(BundleError, match="No space left on device; the previous file is unchanged"):
        write(path, kernel("other"))
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["ops.rtcb"])


def test_a_killed_writer_leaves_the_old_bundle_and_a_later_one_tidies_up(tmp_path, path):
    before = write(path).read_bytes()
    script = "import os, sys; from tests.bundles.samples import *; "
    script += "write(sys.argv[1], kernel('other'), check_size=lambda _: os.kill(os.getpid(), 9))"
    assert run(sys.executable, "-c", script, path).returncode == -signal.SIGKILL
    assert path.read_bytes() == before
    (litter,) = set(tmp_path.iterdir()) - {path}
    write(path)
    assert litter.exists(), "it could belong to a writer that is still at work"
    os.utime(litter, (time.time() - 86400,) * 2)
    write(path)
    assert os.listdir(tmp_path) == ["ops.rtcb"]


def test_writing_goes_through_a_link_and_never_replaces_what_is_not_a_file(tmp_path, path):
    path.symlink_to(tmp_path / "deep" / "real.rtcb")
    write(path)
    assert path.is_symlink()
    assert contents(tmp_path / "deep" / "real.rtcb")[0] == "ops"
    os.mkfifo(tmp_path / "pipe")
    for name in ("deep", "pipe"):
        with pytest.raises(BundleError, match="exists and is not a file"):
            write(tmp_path / name)


def test_an_image_outside_its_kernel_s_axes_is_not_written(path):
    stray = image("scale", {"T": "int8", "BLOCK": 256}, "sm_80")
    with pytest.raises(BundleError, match=r"scale\[T=int8, BLOCK=256\]"):
        write(path, (KernelRecord("scale", "", AXES, {}), [stray]))
    assert not path.exists()


def test_threads_share_one_open_bundle(path):
    given = kernel(axes=numbered(30), targets=["sm_80"], code_bytes=100_000)
    file = BundleFile(write(path, given, compress=pack))
    order = random.Random(1).choices(range(30), k=200)
    with ThreadPoolExecutor(4) as pool:
        codes = pool.map(lambda n: file.group("scale", [n])[0][1]()[0].code, order)
        assert all(code == given[1][n].code for n, code in zip(order, codes, strict=True))


def test_a_closed_bundle_says_so(path):
    with BundleFile(write(path)) as file:
        found = file.images("scale")[0]
    file.close()
    with pytest.raises(BundleError, match="is closed"):
        _ = found.code
