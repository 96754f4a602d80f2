"""Kernels as PyTorch operators on the GPU: opcheck, Inductor, CUDA graphs and gradients."""

import functools

import pytest

import rtcbuild
from tests.operators import calls, differential
from tests.support.needs import need_module
from tests.support.projects import make_project


@pytest.fixture(scope="module")
def ops(torch, capability, tmp_path_factory):
    output = tmp_path_factory.mktemp("operators") / "operators.rtcb"
    bundle = rtcbuild.load(rtcbuild.build(calls.SPEC, output=output, arch="sm_{}{}".format(*capability)))
    ops = rtcbuild.torch.register(bundle, "on_gpu")
    torch.library.register_autograd(
        "on_gpu::scale",
        lambda ctx, grad: (ops.scale(grad, by=ctx.by), None, None),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "by", inputs[2]),
    )
    # A cached graph would test an earlier shape function, and a pool of compilers takes long to start.
    with need_module("torch._inductor.config").patch(force_disable_caches=True, compile_threads=1):
        yield ops
    torch.compiler.reset()


@pytest.mark.parametrize("case", calls.CHECKED)
def test_operator_passes_opcheck(torch, ops, case):
    name, args, kwargs = calls.arguments(torch, case, "cuda")
    if case == "scale":
        args = (args[0].clone().requires_grad_(),)
    calls.opcheck(torch, ops, name, args, kwargs)


def test_one_compiled_graph_serves_every_size(torch, ops):
    calls.check_model(torch, calls.model(torch, ops), (3, 5), "cuda")
    compiled = torch.compile(calls.model(torch, ops), fullgraph=True, dynamic=True)
    calls.check_model(torch, compiled, (30, 50), "cuda")
    with torch.compiler.set_stance("fail_on_recompile"):
        calls.check_model(torch, compiled, (70, 110), "cuda")


def test_captured_operators_replay_on_new_values(torch, ops):
    run, x, total = calls.model(torch, ops), torch.zeros(30, 50, device="cuda"), torch.zeros(1500, device="cuda")
    run(x, total)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = run(x, total)
    for _ in range(2):
        expected = calls.plain_model(torch)(x.normal_(), total.clone())
        graph.replay()
        torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)


def test_inductors_cuda_graphs_replay_without_calling_the_launcher(torch, ops):
    compiled = torch.compile(lambda x: ops.scale(x + 1, by=3.0), fullgraph=True, mode="reduce-overhead")
    launches = []
    hook = launches.append
    rtcbuild.add_launch_hook(hook)
    try:
        for _ in range(5):
            launches.clear()
            x = torch.randn(1000, device="cuda")
            torch.testing.assert_close(compiled(x), 3 * (x + 1))
    finally:
        rtcbuild.remove_launch_hook(hook)
    assert launches == []


def test_backward_kernel_runs_eagerly_and_compiled(torch, ops):
    def loss(x):
        return ops.scale(x, by=5.0).sum()

    x = torch.ones(100, device="cuda", requires_grad=True)
    loss(x).backward()
    torch.compile(loss, fullgraph=True)(x).backward()
    assert x.grad.tolist() == [10] * 100


@pytest.fixture(scope="module")
def kernels(capability, tmp_path_factory):
    output = tmp_path_factory.mktemp("kernels") / "operators.rtcb"
    return rtcbuild.load(rtcbuild.build(calls.SPEC, output=output, arch="sm_{}{}".format(*capability)))


@pytest.mark.parametrize("route", ["plain", "operator"])
def test_random_programs_agree_eager_traced_and_captured(torch, ops, kernels, route):
    from torch.fx.experimental.proxy_tensor import make_fx

    for seed in range(20):
        program = differential.random_program(torch, seed)
        run = functools.partial(program, kernels if route == "plain" else ops)
        x, total = differential.random_inputs(torch, seed, "cuda")
        differential.check_against_torch(torch, program, run, x, total)
        traced = make_fx(run)(torch.zeros_like(x), torch.zeros_like(x))
        differential.check_against_torch(torch, program, traced, x, total)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            found = run(x, total)
        for again in (1, 2):
            for tensor, new in zip((x, total), differential.random_inputs(torch, -again, "cuda", len(x)), strict=True):
                tensor.copy_(new)
            differential.check_against_torch(torch, program, lambda *_, g=graph, f=found: g.replay() or f, x, total)


def test_inductor_keeps_an_operator_that_only_reads_and_one_without_its_optional_inout(torch, ops, tmp_path):
    source = """
    __device__ int reports;
    __global__ void report(const float* x) { reports += *x; }
    __global__ void count(int* y, int* calls) { *y = reports; if (calls) ++*calls; }
    """
    spec = """
    archs: [native]
    kernels:
      report: {source: k.cu, args: {x: "in float32[1]"}, launch: {grid: 1, block: 1}}
      count: {source: k.cu, args: {y: "inout int32[1]", calls: "inout optional int32[1]"}, launch: {grid: 1, block: 1}}
    """
    own = rtcbuild.torch.register(rtcbuild.load(make_project(tmp_path, spec, {"k.cu": source}).build()), "reporting")
    y = torch.zeros(1, dtype=torch.int32, device="cuda")
    torch.compile(lambda x: own.report(x + 1) or x * 2, fullgraph=True)(torch.full((1,), 6.0, device="cuda"))
    own.count(y)
    assert y.item() == 7
