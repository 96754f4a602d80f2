"""Kernels as PyTorch operators: their schemas, torch's own checks, compiling and gradients."""

import ctypes
import functools
import shutil
import sys

import numpy as np
import pytest

import rtcbuild
from tests.operators import calls, differential
from tests.support.projects import run_python


@pytest.fixture(scope="session")
def ops(torch, bundle):
    return rtcbuild.torch.register(rtcbuild.load(bundle))


def play(launch):
    """Act out a kernel of project/, for 32-bit elements."""

    def array(position, count, dtype="float32"):
        address = launch.pointer(position)
        return np.frombuffer((ctypes.c_int32 * count).from_address(address), dtype) if address else np.zeros(count)

    if "scaleIf" in launch.symbol:
        n = launch.scalar(4, "int32")
        array(2, n)[:] = array(0, n) * launch.scalar(3, "float32") + array(1, n)
    elif "accumulate" in launch.symbol:
        n = launch.scalar(3, "int32")
        array(2, n)[:] = array(0, n)
        array(0, n)[:] += array(1, n)
    elif "sample" in launch.symbol:
        count, step = launch.scalar(3, "int32"), 2 if "Li2E" in launch.symbol else 3
        array(1, count)[:] = array(0, (count - 1) * step + 1)[::step]
        array(2, count, "int32")[:] = np.arange(count) * step
    elif "ramp" in launch.symbol:
        n, dtype = launch.scalar(1, "int32"), "float32" if "rampIf" in launch.symbol else "int32"
        array(0, n, dtype)[:] = np.arange(n) + launch.scalar(2, dtype)
    elif "bare" in launch.symbol:
        x, (slope, offset) = array(0, launch.scalar(2, "int32")), np.frombuffer(launch.parameters[1], "float32")
        x[:] = slope * x + offset


@pytest.fixture
def start(driver, adopt_cpu_tensors):
    return lambda: (adopt_cpu_tensors(), driver.on_launch(play))


def test_schemas_follow_the_spec(ops):
    names = ["scale", "accumulate", "sample", "ramp", "bare"]
    assert [str(getattr(ops, name).default._schema).removeprefix("operators::") for name in names] == [
        "scale(Tensor x, Tensor? bias=None, float by=2.) -> Tensor",
        "accumulate(Tensor(a0!) total, Tensor x, *, bool before=False) -> Tensor",
        "sample(Tensor x, *, bool where=False, str density) -> (Tensor, Tensor)",
        "ramp(SymInt n, Scalar start=0, *, ScalarType T, Device? device=None) -> Tensor",
        "bare(Tensor(a0!) x, int[] line, SymInt n, *, SymInt[] grid, SymInt[] block, SymInt? shared=None) -> ()",
    ]


def test_every_operator_passes_opcheck(torch, ops, start):
    start()
    for case in calls.CHECKED:
        calls.opcheck(torch, ops, *calls.arguments(torch, case, "cpu"))


def test_one_compiled_graph_serves_every_size(torch, ops, start):
    start()
    calls.check_model(torch, calls.model(torch, ops), (3, 5), "cpu")
    compiled = torch.compile(calls.model(torch, ops), fullgraph=True, dynamic=True, backend="aot_eager")
    calls.check_model(torch, compiled, (3, 5), "cpu")
    with torch._dynamo.config.patch(error_on_recompile=True):
        calls.check_model(torch, compiled, (7, 11), "cpu")


def test_size_that_only_a_launch_knows_compiles(torch, ops, start):
    start()
    compiled = torch.compile(lambda x: ops.per_sm(x) + 1, fullgraph=True, backend="aot_eager")
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):  # As `fullgraph` implies in later torch.
        assert compiled(torch.ones(4)).shape == (10,)


def test_backward_kernel_can_be_attached(torch, bundle, start):
    start()
    ops = rtcbuild.torch.register(rtcbuild.load(bundle), "trained")
    x = torch.ones(4, requires_grad=True)
    with pytest.raises(RuntimeError, match="register_autograd"):
        ops.scale(x).sum().backward()
    torch.library.register_autograd(
        "trained::scale",
        lambda ctx, grad: (ops.scale(grad, by=ctx.by), None, None),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "by", inputs[2]),
    )
    ops.scale(x).sum().backward()
    torch.compile(lambda x: ops.scale(x, by=5.0).sum(), fullgraph=True, backend="aot_eager")(x).backward()
    assert x.grad.tolist() == [7] * 4
    assert set(torch.library.opcheck(ops.scale.default, (x,)).values()) == {"SUCCESS"}


def test_out_overload_writes_and_returns_what_it_is_given(torch, ops, start):
    def model(x):
        y, kept = torch.empty_like(x), x.new_empty(2)
        return ops.scale(x + 1, by=3.0, y=y) + y, ops.sample.out(y, density="half", kept=kept)[0] + kept

    start()
    assert str(ops.sample.out._schema).endswith(
        "(Tensor x, *, str density, Tensor(a2!) kept, Tensor(a3!)? where=None) -> (Tensor(a2!), Tensor(a3!))"
    )
    x, y = torch.arange(4.0), torch.ones(4)
    assert ops.scale.out(x, y=y) is y
    assert (y.tolist(), y._version > 0) == ([0, 2, 4, 6], True)
    for run in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        assert [one.tolist() for one in run(x)] == [[6, 12, 18, 24], [6, 18]]
    with pytest.raises(rtcbuild.ArgumentError, match="'y'"):
        ops.scale.out(x, y=torch.ones(5))
    with pytest.raises(RuntimeError, match="wrote 'y' in place"):
        ops.scale.out(x.requires_grad_(), y=y).sum().backward()


def test_usual_call_runs_no_wrapper_below_the_operator(torch, ops, start):
    start()
    x, entered = torch.ones(2), []
    for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        with mode():
            sys.setprofile(lambda frame, *_: entered.append(frame.f_code.co_filename))
            ops.scale(x), ops.accumulate.default(x, x + 1) if mode is not torch.inference_mode else None
            sys.setprofile(None)
    assert [name for name in entered if "torch/_library" in name or "shortcuts.py" in name] == []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("way", ["register_kernel", "for every device", "impl"])
def test_users_own_kernel_replaces_the_launch(torch, bundle, start, way):
    start()
    ops = rtcbuild.torch.register(rtcbuild.load(bundle), "replaced")
    assert ops.scale(torch.ones(1)).item() == 2
    if way == "impl":
        torch.library.impl("replaced::scale", "cpu", lambda x: x + 6)
    else:
        torch.library.register_kernel("replaced::scale", "cpu" if way == "register_kernel" else None, lambda x: x + 6)
    assert ops.scale(torch.ones(1)).item() == 7


def test_written_view_is_refused_and_never_copied(torch, ops, start):
    start()
    with pytest.raises(rtcbuild.ArgumentError, match="'total' is not contiguous"):
        ops.accumulate(torch.ones(8)[::2], torch.ones(4))


def test_cpu_tensor_is_refused_by_name(torch, ops, driver):
    with pytest.raises(rtcbuild.ArgumentError, match=r"scale.*'x'.*GPU"):
        ops.scale(torch.ones(4))


def test_tracing_needs_no_gpu(torch, ops):
    with torch._subclasses.FakeTensorMode():
        y = ops.scale(torch.empty(2, 3, dtype=torch.bfloat16, device="cuda"))
        ramp = ops.ramp(7, T=torch.int32)
    assert (y.shape, y.dtype, y.device.type) == ((2, 3), torch.bfloat16, "cuda")
    assert (ramp.shape, ramp.dtype, ramp.device.type) == ((7,), torch.int32, "cuda")
    assert ops.ramp(7, T=torch.int32, device="meta").shape == (7,)


def test_tracing_refuses_a_call_by_name(torch, ops):
    x = torch.empty(4, device="meta")
    for call, words in [
        (lambda: ops.scale(x.double()), "'x' has dtype float64"),
        (lambda: ops.sample(x[None], density="half"), r"'x' has shape \(1, 4\)"),
        (lambda: ops.sample(x, density="all"), "'density' is 'all'"),
    ]:
        with pytest.raises(rtcbuild.ArgumentError, match=words):
            call()


def test_file_can_be_registered_again_but_another_cannot_take_its_names(torch, bundle, start, tmp_path):
    start()
    with rtcbuild.load(bundle) as first:
        rtcbuild.torch.register(first, "again")
    ops = rtcbuild.torch.register(rtcbuild.load(bundle), "again")
    with pytest.raises(rtcbuild.ArgumentError, match=r"torch\.ops\.again\.scale is taken"):
        rtcbuild.torch.register(rtcbuild.load(shutil.copy(bundle, tmp_path)), "again")
    assert ops.scale(torch.ones(1)).item() == 2


@pytest.mark.parametrize("namespace", ["a::b", "", "load_library"])
def test_bad_namespace_is_refused(torch, bundle, namespace):
    with pytest.raises(rtcbuild.ArgumentError, match="namespace"):
        rtcbuild.torch.register(rtcbuild.load(bundle), namespace)


def test_operators_need_nothing_of_the_build_side(torch, bundle):
    code = """
    import sys, rtcbuild
    ops = rtcbuild.load(sys.argv[1])
    assert "torch" not in sys.modules
    rtcbuild.torch.register(ops)
    print(*sorted({name.split(".")[1] for name in sys.modules if name.startswith("rtcbuild.")}))
    """
    assert run_python(code, bundle).split() == ["runtime", "torch"]


def test_random_programs_agree_as_plain_calls_operators_and_traces(torch, bundle, ops, start):
    from torch.fx.experimental.proxy_tensor import make_fx

    start()
    for seed in range(12):
        program = differential.random_program(torch, seed)
        for kernels in (rtcbuild.load(bundle), ops):
            run = functools.partial(program, kernels)
            x, total = differential.random_inputs(torch, seed, "cpu")
            for way in (run, make_fx(run)(torch.zeros_like(x), torch.zeros_like(x))):
                differential.check_against_torch(torch, program, way, x, total)


def test_random_programs_launch_the_same_when_they_are_captured(torch, bundle, ops, driver, adopt_cpu_tensors):
    def launched(kernels, program):
        driver.forget()
        program(kernels, torch.ones(64), torch.ones(64))
        return [(one.symbol, one.grid, one.block, one.parameters[-1]) for one in driver.launches]

    current = adopt_cpu_tensors()
    for seed in range(6):
        program = differential.random_program(torch, seed)
        current.cuda_stream = 0
        eager = launched(ops, program)
        current.cuda_stream = stream = driver.stream()
        for kernels in (rtcbuild.load(bundle), ops):
            with driver.capture(stream):
                assert launched(kernels, program) == eager != []
            assert {(one.stream, one.captured) for one in driver.launches} == {(stream, True)}
