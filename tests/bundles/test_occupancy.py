"""Offline occupancy agrees with NVIDIA's cuda_occupancy.h. Needs that header and a C++ compiler, and no GPU."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from rtcbuild.bundles.occupancy import best_block, limited_by, max_threads, occupancy
from rtcbuild.compilers.installations import cuda_installations
from rtcbuild.runtime.targets import Target
from tests.bundles.samples import image
from tests.support.needs import need
from tests.support.projects import run, succeeded

# From the CUDA programming guide's table of capabilities: threads and KiB of shared memory in a multiprocessor, and
# KiB of shared memory and registers in a block. The header knows the rest.
DEVICES = {
    (50, 60): (2048, 64, 48, 65536),
    (52, 61): (2048, 96, 48, 65536),
    (53, 62): (2048, 64, 48, 32768),
    (70, 72): (2048, 96, 96, 65536),
    (75,): (1024, 64, 64, 65536),
    (80,): (2048, 164, 163, 65536),
    (86, 88, 89, 120, 121): (1536, 100, 99, 65536),
    (87,): (1536, 164, 163, 65536),
    (90, 100, 103): (2048, 228, 227, 65536),
    (107,): (1024, 228, 227, 65536),
    (101, 110): (1536, 228, 227, 65536),
}
FACTORS = {"threads": 1, "registers": 2, "shared memory": 4, "blocks": 8, "barriers": 16}


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    """Return the program, built with the newest header here, and that header's CUDA version, such as 13050."""
    headers = [
        (int(re.search(r"define\s+CUDART_VERSION\s+(\d+)", (folder / "cuda_runtime_api.h").read_text())[1]), folder)
        for place in cuda_installations()
        for folder in place.includes
        if (folder / "cuda_occupancy.h").is_file()
    ]
    need(headers and shutil.which("c++"), "needs cuda_occupancy.h and a C++ compiler")
    version, folder = max(headers)
    program = tmp_path_factory.mktemp("occupancy") / "oracle"
    succeeded(run("c++", "-O1", "-I", folder, Path(__file__).with_name("occupancy_oracle.cpp"), "-o", program))
    return program, version


@pytest.mark.parametrize(("cc", "device"), [(cc, device) for ccs, device in DEVICES.items() for cc in ccs])
def test_occupancy_and_block_sizes_agree_with_nvidia_s_calculator(oracle, cc, device):
    program, version = oracle
    need(cc <= 100 or version >= 13050, "needs CUDA 13.5's cuda_occupancy.h")
    draw, most = random.Random(cc), device[2] * 1024
    cases = [
        (
            draw.choice([draw.randint(0, 64), draw.randint(1, 255)]),
            draw.choice([0, draw.randint(0, 8192), draw.randint(0, most), most, most + 1]),
            draw.choice([32 * draw.randint(1, 8), draw.randint(1, 1100)]),
            draw.choice([0, 1, draw.randint(1, 16)]),
            draw.choice([1024, 32 * draw.randint(1, 32), draw.randint(1, 1024)]),
        )
        for _ in range(400)
    ]
    questions = "\n".join(" ".join(map(str, (cc, *device, *case))) for case in cases)
    answers = subprocess.run([program], input=questions, capture_output=True, text=True, check=True).stdout
    target = Target(f"sm_{cc}")
    for case, answer in zip(cases, answers.splitlines(), strict=True):
        registers, shared, block, barriers, bounds = case
        blocks, factors, best, largest = map(int, answer.split())
        used = {"registers": registers, "shared_bytes": shared, "barriers": barriers}
        found = occupancy(target, block_threads=block, **used)
        assert found.blocks == blocks, case
        assert found.fraction == blocks * -(-block // 32) * 32 / device[0], case
        assert FACTORS[found.limit] & factors, case
        assert best_block(target, launch_bounds=bounds, **used) == (best or None), case
        assert max_threads(target, registers, bounds) == min(largest, bounds), case


@pytest.mark.parametrize("target", ["compute_80", "gfx942", "sm_190"])
def test_what_cannot_be_known_is_none(target):
    assert occupancy(Target(target), registers=32, shared_bytes=0, block_threads=256) is None


@pytest.mark.parametrize(
    ("figures", "limit"),
    [
        ({"occupancy": 1.0}, None),
        ({"occupancy": 0.25, "registers": 128}, "registers"),
        ({"occupancy": 0.375, "shared_bytes": 48 * 1024}, "shared memory"),
        ({"occupancy": 0.5, "block_threads": 32}, "block size"),
        ({"occupancy": 0.75, "block_threads": 768}, "block size"),
        ({"occupancy": 0.75, "block_threads": 768, "registers": 40}, "registers"),
        ({"occupancy": 0.125}, "dynamic shared memory or barriers"),
        ({"occupancy": 0.0, "max_threads": 128}, "launch bounds"),
    ],
)
def test_what_limits_an_image_is_named(figures, limit):
    assert limited_by(image("k", {}, "sm_80", **figures)) == limit
