"""The public names, flags and keys are those of 0.1.0 in public.txt, and the later ones in public_added.txt.

Lines may be added to the second, and never changed or removed once they are released.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import rtcbuild
from tests.compatibility.surface import surface
from tests.support.projects import run_cli, succeeded

HERE = Path(__file__).parent
PINNED = [line for path in HERE.glob("public*.txt") for line in path.read_text(encoding="utf-8").splitlines()]
STORED = HERE / "format_1" / "frozen.rtcb"


def test_nothing_public_has_gone_or_changed():
    assert sorted(set(PINNED) - set(surface())) == []


def test_nothing_has_become_public_by_accident():
    assert sorted(set(surface()) - set(PINNED)) == []


def test_objects_keep_their_attributes(driver):
    ops, device = rtcbuild.load(STORED), rtcbuild.Device()
    for value, names in [
        (ops, "name"),
        (ops.fill, "name __doc__ __signature__"),
        (device, "index name capability driver_version sm_count max_shared_bytes"),
        (device.stream(), "handle device __cuda_stream__"),
        (
            rtcbuild.DeviceArray(3, "int8"),
            "shape dtype strides size nbytes ptr device __dlpack__ __cuda_array_interface__",
        ),
        (
            ops.gather.explain(np.zeros(3, "float32")),
            "kernel axes image grid block cluster shared active_blocks device stream",
        ),
    ]:
        assert [name for name in names.split() if not hasattr(value, name)] == []


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        (
            ("build", HERE / "format_1" / "kernels.yaml", "--kernel", "fill", "-o", "x.rtcb"),
            "bundle images compiled cached",
        ),
        (("render", HERE / "format_1" / "kernels.yaml"), "name variants"),
        (("diff", STORED, STORED), "old new failed changes"),
        (("cache",), "folder entries bytes limit_bytes removed_entries"),
        (("inspect", STORED), "name format bytes compilers shard gpus kernels images"),
    ],
)
def test_json_keeps_its_fields(command, fields, tmp_path):
    assert set(fields.split()) <= set(json.loads(succeeded(run_cli(*command, "--json", cwd=tmp_path))))
