"""A damaged or forged bundle raises BundleError or gives the original. It does nothing else."""

import copy
import json
import lzma
import random

import pytest

from rtcbuild import BundleError
from rtcbuild.bundles.reader import BundleFile
from tests.bundles.forging import ROUNDS, Forgery, mutate, pack
from tests.bundles.samples import contents, kernel, one_of, run, write
from tests.support.projects import run_python


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rule = {"gpu": "H100", "capability": "9.0", "axes": {"T": "float16"}, "up_to": {"n": 9}, "choice": {"BLOCK": 128}}
    kernels = kernel("a", tuning=[rule]), kernel("b", (), ["sm_90a", "gfx942"]), one_of("c", "a", "b")
    return write(tmp_path_factory.mktemp("damage") / "ops.rtcb", *kernels, compilers=["NVRTC"]).read_bytes()


def test_a_bundle_cut_at_any_length_or_grown_is_refused_on_opening(data):
    for damaged in (*(data[:length] for length in range(len(data))), data + b"\0", data + data):
        with pytest.raises(BundleError):
            BundleFile(damaged)


@pytest.mark.parametrize("mask", [0x01, 0x80, 0xFF])
def test_a_change_to_any_byte_is_noticed_before_it_is_used(data, mask):
    assert contents(data)
    for position in range(len(data)):
        damaged = bytearray(data)
        damaged[position] ^= mask
        with pytest.raises(BundleError):
            contents(damaged)


def test_damage_to_one_kernel_s_code_leaves_the_others_usable(tmp_path):
    first, second = kernel("a", (), ["sm_80"], code_bytes=400_000), kernel("b", (), ["sm_80"], code_bytes=400_000)
    damaged = bytearray(write(tmp_path / "ops.rtcb", first, second, compress=pack).read_bytes())
    damaged[1000] ^= 1
    file = BundleFile(damaged)
    assert file.images("b")[0].code == second[1][0].code
    with pytest.raises(BundleError, match="the block of code at byte 28 does not match its checksum"):
        _ = file.images("a")[0].code


@pytest.mark.parametrize("seed", range(3))
def test_every_command_survives_metadata_forged_with_valid_checksums(data, tmp_path, capsys, seed):
    sound, forged = tmp_path / "sound.rtcb", tmp_path / "forged.rtcb"
    sound.write_bytes(data)
    commands = [
        ["extract", forged, "-o", tmp_path / "out", "--json"],
        ["inspect", forged, "--require", "9.0", "--allow-partial"],
        ["inspect", forged, "--json", "--html", tmp_path / "page.html"],
        ["diff", sound, forged, "--format", "markdown"],
        ["diff", forged, sound, "--json"],
        ["merge", forged, sound, "-o", tmp_path / "merged.rtcb"],
        ["merge", forged, "-o", tmp_path / "merged.rtcb"],
    ]
    original, draw, statuses = Forgery.of(data), random.Random(seed), set()
    original.index["shard"] = {"index": 1, "count": 1, "build": "x", "kernels": ["a", "b", "c"]} if seed else None
    for _ in range(ROUNDS):
        forged.write_bytes(mutate(copy.deepcopy(original), draw))
        for command in commands:
            status, out, err = run(capsys, *command)
            statuses.add(status)
            assert status == 0 or "error: " in err
            assert "\x1b" not in out + err
            if status == 0 and "--json" in command:
                json.loads(out, parse_constant=pytest.fail)
            if status and command is commands[0]:
                break  # The others read it the same way.
    assert statuses == {0, 1}


@pytest.mark.parametrize(
    ("stored", "raw_size", "message"),
    [
        (pack(b"{}"), 1, "inflates past its recorded size"),
        (pack(b"{}"), 3, "does not have its recorded size"),
        (pack(b"{}")[:-4], 2, "does not have its recorded size"),
        (pack(b"{}") + b"more", 2, "does not have its recorded size"),
        (b"not compressed at all", 2, "cannot be unpacked"),
        (pack(b"[]"), 2, "is not a JSON object"),
        (pack(b"\xff"), 1, "is not a JSON object"),
        (pack(b"[" * 200_000), 200_000, "is not a JSON object"),
        (pack(b"{}"), 1 << 40, "the limit is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_page_that_is_not_what_its_reference_says_is_refused(data, stored, raw_size, message):
    forgery = Forgery.of(data)
    forgery.index["pages"] = [forgery.add(stored, raw_size)]
    with pytest.raises(BundleError, match=message):
        contents(forgery.sealed())


def test_decompression_bombs_are_refused_within_a_cap_on_memory_and_time(data, tmp_path):
    packer = lzma.LZMACompressor(preset=0)
    bomb = b"".join(packer.compress(bytes(1 << 20)) for _ in range(160)) + packer.flush()
    for name in ("page", "block", "honest"):
        forgery = Forgery.of(data)
        blocks = forgery.pages[0]["blocks"]
        blocks[0] = forgery.add(bomb, 160 << 20 if name == "honest" else blocks[0][2])
        forgery.store_pages()
        if name == "page":
            forgery.index["pages"] = [forgery.add(bomb, 1000)]
        (tmp_path / name).write_bytes(forgery.sealed())
    script = """
        import resource
        from rtcbuild import BundleError
        from tests.bundles.samples import contents

        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (64 << 20),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
        for name in ("page", "block", "honest"):
            try:
                contents(name)
            except BundleError as error:
                print(error)
    """
    page, block, honest = run_python(script, cwd=tmp_path).splitlines()
    assert "page 0 inflates past its recorded size of 1,000 bytes" in page
    assert "inflates past its recorded size" in block
    assert "out of memory for the 167,772,160 bytes" in honest
