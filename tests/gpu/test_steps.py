"""Operations give their references' results: from every kind of caller, on side streams and in graphs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rtcbuild
from tests.checking.test_operations import assert_finds_the_bugs, copy_project
from tests.support.projects import EXAMPLES, run_cli

SCAN, SPLIT_K = (EXAMPLES / name / "kernels.yaml" for name in ("11_scan", "12_split_k"))


@pytest.fixture(scope="module")
def scan_bundle(tmp_path_factory):
    return rtcbuild.build(SCAN, output=tmp_path_factory.mktemp("steps") / "scan.rtcb", arch="native")


@pytest.fixture
def scan(scan_bundle):
    with rtcbuild.load(scan_bundle) as ops:
        yield ops


@pytest.mark.parametrize("spec", [SCAN, SPLIT_K], ids=["scan", "split_k"])
def test_the_examples_pass_their_own_tests(spec):
    process = run_cli("test", spec, "--arch", "native", "-j2")
    assert process.returncode == 0 and " 0 failed, 0 skipped" in process.stdout, process.stdout + process.stderr


def test_mistakes_in_scratch_are_found_and_laid_to_their_step(tmp_path):
    project = copy_project(tmp_path)
    assert_finds_the_bugs(project.cli, project, "--arch", "native compute_75")


@pytest.mark.parametrize("size", [0, 1, 512, 513, 512 * 512 + 1, 5_000_001])
def test_the_scan_is_numpys(scan, size):
    x = np.random.default_rng(size).integers(-99, 99, size)
    assert_array_equal(scan.cumsum(x), np.cumsum(x))


def test_calls_on_two_streams_have_scratch_of_their_own(scan, torch):
    streams, results = [torch.cuda.Stream(), torch.cuda.Stream()], []
    inputs = [torch.full((2_000_000,), value, device="cuda") for value in (1, 2)]
    torch.cuda.synchronize()
    for _ in range(20):
        for stream, x in zip(streams, inputs, strict=True):
            with torch.cuda.stream(stream):
                results.append((scan.cumsum(x) != x.cumsum(0)).sum())
    torch.cuda.synchronize()
    assert torch.stack(results).sum().item() == 0


def test_a_graph_replays_every_step_of_a_first_call(scan, torch):
    x, graph = torch.zeros(100_000, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = scan.cumsum(x)
    for _ in range(3):
        x.random_(100)
        graph.replay()
        assert torch.equal(y, x.cumsum(0))


def test_an_operator_is_traced_with_its_sizes_left_open(scan, torch):
    import rtcbuild.torch

    operators = rtcbuild.torch.register(scan, "steps_scan")
    compiled = torch.compile(lambda x: operators.cumsum(x + 1) * 2, fullgraph=True, dynamic=True, backend="aot_eager")
    for size in (100, 70_000):
        x = torch.randint(100, (size,), device="cuda")
        assert torch.equal(compiled(x), (x + 1).cumsum(0) * 2)


def test_jit_runs_steps():
    random = np.random.default_rng(0)
    a, b = random.random((17, 30_000), np.float32), random.random((30_000, 5), np.float32)
    with rtcbuild.jit(SPLIT_K) as ops:
        assert len(ops.matmul.explain(a, b).steps) == 2
        assert_allclose(ops.matmul(a, b), a.astype(np.float64) @ b, rtol=1e-4)
