"""The advice on serving future GPUs can be followed."""

import re

import pytest

from tests.support.projects import make_project

KERNEL = 'extern "C" __global__ void k(int* x) {{\n{}\n}}\n'
WGMMA = 'asm volatile("wgmma.fence.sync.aligned;");'
NESTED = "__global__ void child() {}\n" + KERNEL.format("child<<<1, 1>>>();")


@pytest.mark.parametrize(
    ("source", "archs", "options", "advised"),
    [
        (KERNEL.format("*x = 1;"), "sm_90a", "", "compute_90"),
        (KERNEL.format(f"#if __CUDA_ARCH__ >= 900\n{WGMMA}\n#endif"), "sm_80, sm_90a", "", "compute_80"),
        (KERNEL.format(WGMMA), "sm_90a", "", None),
        (NESTED, "sm_80", "-rdc=true", None),
    ],
    ids=["portable", "guarded", "specific", "device runtime"],
)
def test_target_is_named_only_if_it_builds(tmp_path, build, source, archs, options, advised):
    def warnings(archs):
        spec = f"archs: [{archs}]\nkernels:\n  k: {{source: k.cu, options: [{options}]}}\n"
        return build(make_project(tmp_path, spec, {"k.cu": source})).warnings

    (warning,) = warnings(archs)
    assert re.findall(r"compute_\w+", warning) == ([advised] if advised else [])
    assert warnings(f"{archs}, {advised}") == [] if advised else "one_of" in warning
