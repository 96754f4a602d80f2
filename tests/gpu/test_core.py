"""What only a real driver shows of the core: variables, graphs that share them, contexts, faults and C programs."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rtcbuild
from tests.export.runtime import run_example
from tests.support.needs import need
from tests.support.projects import make_project, run_python

SOURCE = """
__constant__ float table[4];
namespace app { static __device__ int calls; }
extern "C" __global__ void late(float* y) {
  long long start = clock64(), waited;
  while ((waited = clock64() - start) < 2000000) {}
  y[threadIdx.x] = table[threadIdx.x + (waited >> 62)];  // The index keeps the read after the wait.
  atomicAdd(&app::calls, 1);
}
extern "C" __global__ void where(int* seen) {
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  for (long long start = clock64(); clock64() - start < 100000;) {}
  seen[sm] = 1;
}
extern "C" __global__ void first(const void*, void*, short*) {}
extern "C" __global__ void fail() { __trap(); }
"""
SPEC = """
archs: [native]
kernels:
  late: {source: k.cu, globals: {table: "in float32[4]"}, args: {y: "inout float32[4]"}, launch: {grid: 1, block: 4}}
  as_set: {source: k.cu, entry: late, args: {y: "inout float32[4]"}, launch: {grid: 1, block: 4}}
  where: {source: k.cu, args: {seen: "out zeroed int32[1024]"}, launch: {grid: 4096, block: 256}}
  first:
    source: k.cu
    dtypes: [float32, bfloat16, bool]
    inputs: {ld: "int64 := stride(x, 0)", step: "int64 := stride(x, 1)"}
    args: {x: "in strided T[*rows, cols]", y: "out T[cols, *rows]", one: "out int16[]"}
    launch: {grid: 1, block: 1}
  fail: {source: k.cu, launch: {grid: 1, block: 1}}
"""


@pytest.fixture(scope="module")
def bundle(capability, tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("core"), SPEC, {"k.cu": SOURCE}).build()


@pytest.fixture
def ops(bundle):
    with rtcbuild.load(bundle) as ops:
        yield ops


def test_variable_is_set_once_and_read_back(ops):
    ops.as_set.variable("table").copy_from(np.array([5, 6, 7, 8], np.float32))
    y = np.zeros(4, np.float32)
    for _ in range(3):
        ops.as_set(y)
    assert y.tolist() == [5, 6, 7, 8]
    assert ops.late.variable("app::calls", "int32", ()).numpy() == 12


@pytest.mark.parametrize("replayed", ["in turn", "from threads"])
def test_graphs_and_a_plain_call_each_see_their_own_globals(ops, torch, replayed):
    tables = [torch.full((4,), value, device="cuda") for value in (1.0, 2.0, 3.0)]
    results, streams = [torch.zeros(4, device="cuda") for _ in tables], [torch.cuda.Stream() for _ in tables]
    graphs = [torch.cuda.CUDAGraph() for _ in range(2)]
    for graph, stream, table, y in zip(graphs, streams, tables, results, strict=False):
        with torch.cuda.graph(graph, stream=stream):
            ops.late(table=table, y=y)

    def run(index):
        with torch.cuda.stream(streams[index]):
            graphs[index].replay() if index < 2 else ops.late(table=tables[2], y=results[2])

    wrong = []
    with ThreadPoolExecutor(3) as pool:
        for _ in range(200):
            # The driver orders a graph's nodes against those of other graphs, and so only graphs are raced.
            list(map(run, range(3)) if replayed == "in turn" else pool.map(run, range(2)))
            if replayed != "in turn":
                run(2)
            torch.cuda.synchronize()
            wrong += [seen] if (seen := [y[0].item() for y in results]) != [1, 2, 3] else []
    assert wrong == []


def test_branches_of_one_graph_each_see_their_own_globals(ops, torch):
    tables = [torch.full((4,), value, device="cuda") for value in (1.0, 2.0)]
    results, side, graph = [torch.zeros(4, device="cuda") for _ in tables], torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        side.wait_stream(torch.cuda.current_stream())
        ops.late(table=tables[0], y=results[0])
        with torch.cuda.stream(side):
            ops.late(table=tables[1], y=results[1])
        torch.cuda.current_stream().wait_stream(side)
    for _ in range(20):
        graph.replay()
        assert [y[0].item() for y in results] == [1, 2]


def test_outputs_are_what_torch_itself_would_allocate(ops, torch):
    def traits(t):
        return type(t), t.shape, t.stride(), t.dtype, t.device, t.requires_grad, t.is_inference(), t.storage_offset()

    before = torch.cuda.memory_allocated()
    # The first rounds teach the launcher each dtype, and the later ones take its quick way.
    for dtype in (torch.float32, torch.bfloat16, torch.bool) * 3:
        for shape, mode in [((3, 5), torch.enable_grad), ((2, 1, 4), torch.inference_mode), ((0, 7), torch.no_grad)]:
            with mode():
                x = torch.zeros(shape, dtype=dtype, device="cuda")
                expected = x.new_empty((shape[-1], *shape[:-1])), x.new_empty((), dtype=torch.int16)
                assert list(map(traits, ops.first(x))) == list(map(traits, expected))
                assert ops.first(x)[0].resize_(100).numel() == 100
    del x, expected
    assert torch.cuda.memory_allocated() == before
    with pytest.raises(torch.OutOfMemoryError):
        ops.first(torch.zeros(1, device="cuda").expand(1 << 20, 1 << 20))


def test_close_raises_a_kernels_fault(bundle):
    script = """
        import sys, rtcbuild
        try:
            with rtcbuild.load(sys.argv[1]) as ops:
                ops.fail()
        except rtcbuild.DriverError as error:
            print(error)
    """
    assert "close(): waiting for the GPU failed" in run_python(script, bundle)


class Cuda:
    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")

    def __call__(self, name, *args):
        assert getattr(self.library, name)(*args) == 0, name

    def make(self, name, *args):
        self(name, ctypes.byref(handle := ctypes.c_void_p()), *args)
        return handle


def test_stream_of_another_context_is_refused(ops):
    seen, cuda = rtcbuild.to_device(np.full(1024, 7, np.int32)), Cuda()
    context = cuda.make("cuCtxCreate_v2", 0, 0)
    stream = cuda.make("cuStreamCreate", 0)
    cuda.make("cuCtxPopCurrent_v2")
    with pytest.raises(rtcbuild.LaunchError, match="another context"):
        ops.where(seen=seen, stream=stream.value)
    cuda("cuCtxDestroy_v2", context)
    assert set(seen.numpy()) == {7}


def test_stream_of_a_green_context_keeps_to_its_share_of_the_gpu(ops):
    device, seen, cuda = rtcbuild.Device(), rtcbuild.DeviceArray(1024, "int32"), Cuda()
    need(device.driver_version >= (12, 5) and device.sm_count > 32, "needs green contexts")
    whole, share, count = (ctypes.c_uint64 * 128)(), (ctypes.c_uint64 * 128)(), ctypes.c_uint(1)
    cuda("cuDeviceGetDevResource", 0, whole, 1)
    cuda("cuDevSmResourceSplitByCount", share, ctypes.byref(count), whole, None, 0, 16)
    green = cuda.make("cuGreenCtxCreate", cuda.make("cuDevResourceGenerateDesc", share, 1), 0, 1)
    stream = cuda.make("cuGreenCtxStreamCreate", green, 1, 0)
    ops.where(seen=seen, stream=stream.value)
    cuda("cuStreamSynchronize", stream)
    assert 1 <= seen.numpy().sum() <= 16
    assert ops.where().numpy().sum() == device.sm_count


def test_c_program_opens_a_bundle_and_launches(capability, tmp_path):
    need(capability >= (8, 0), "needs a newer GPU")
    assert "0 of 1000 results are wrong" in run_example(tmp_path, "{}.{}".format(*capability))[1]
