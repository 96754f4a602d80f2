"""Plain calls, with no `register`, inside torch.compile and torch.export."""

import importlib
import struct
import sys

import numpy as np
import pytest

import rtcbuild
from rtcbuild.export.python import write_module
from tests.operators import calls
from tests.operators.test_operators import play
from tests.support.projects import run_python

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture
def start(torch, driver, adopt_cpu_tensors):
    return lambda: (adopt_cpu_tensors(), driver.on_launch(torch.compiler.disable(play)))


def whole(torch, function, **options):
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_every_form_of_call_joins_one_graph_that_serves_every_size(torch, bundle, start, backend):
    start()
    model = calls.unregistered_model(torch, rtcbuild.load(bundle))  # No kernel has been touched yet.
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    calls.check_model(torch, compiled, (3, 5), "cpu")
    calls.check_model(torch, compiled, (3, 5), "cpu")
    with torch._dynamo.config.patch(error_on_recompile=True):
        calls.check_model(torch, compiled, (7, 11), "cpu")
    calls.check_model(torch, model, (3, 5), "cpu")


@pytest.mark.parametrize("strict", [True, False])
def test_exported_program_launches_on_new_sizes(torch, bundle, start, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            y = ops.scale(x + 1, by=3.0)
            ops.accumulate(y, x)
            return ops.scale(y, x, y=torch.empty_like(x))

    start()
    ops = rtcbuild.load(bundle)
    sizes = ({0: torch.export.Dim("n", max=1000)},)
    exported = torch.export.export(Model(), (torch.ones(4),), dynamic_shapes=sizes, strict=strict).module()
    x = torch.arange(9.0)
    assert exported(x).tolist() == (9 * x + 6).tolist()


def test_graph_is_never_used_for_another_kernel(torch, bundle, start):
    start()
    x, ops = torch.arange(6.0), rtcbuild.load(bundle)
    compiled = whole(torch, lambda kernel, x: kernel(x)[0])
    for density, step in [("half", 2), ("third", 3), ("half", 2)]:
        assert compiled(ops.sample.select(density=density), x).tolist() == x[::step].tolist()


def test_graph_is_never_used_for_another_struct_or_scalar(torch, bundle, start):
    start()
    ops = rtcbuild.load(bundle)
    compiled = whole(torch, lambda x, line, by: ops.bare(x, line, 1, grid=1, block=1) or ops.scale(x, by=by))
    for slope, by in [(2, 1.5), (3, 1.5), (3, 2.5), (3, 3.5)]:
        assert compiled(torch.ones(1), struct.pack("ff", slope, 0), by).item() == slope * by


def test_bundle_that_is_loaded_again_does_not_run_the_closed_one(torch, bundle, start):
    start()
    compiled = whole(torch, lambda ops, x: ops["scale"](x))
    for _ in range(2):
        with rtcbuild.load(bundle) as ops:
            assert compiled(ops, torch.ones(1)).item() == 2


def test_typed_modules_kernel_is_traced(torch, bundle, start, tmp_path):
    start()
    write_module(bundle, tmp_path / "typed_operators.py")
    sys.path.insert(0, str(tmp_path))
    typed = importlib.import_module("typed_operators")
    assert whole(torch, lambda x: typed.scale(x + 1))(torch.ones(1)).item() == 4


def test_module_with_its_own_function_over_a_jit_kernel_compiles_whole(torch, start):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return ops.scale(x, by=3.0, y=torch.empty_like(x))

        @staticmethod
        def backward(_, grad):
            return ops.scale(grad.contiguous(), by=3.0)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.ops, self.kernel = ops, ops.scale

        def forward(self, x, plain):
            return (Triple.apply(x) * self.kernel(self.ops.scale(plain))).sum()

    start()
    ops, x = rtcbuild.jit(calls.SPEC), torch.ones(2, requires_grad=True)
    # Torch 2.4 traces a Function's forward with gradients on, so the call is left out of the graph.
    loss = torch.compile(Model(), fullgraph=torch.__version__ >= (2, 5), backend="aot_eager")(x, torch.ones(2))
    assert (loss.item(), torch.autograd.grad(loss, x)[0].tolist()) == (24, [12, 12])


def test_call_that_no_graph_can_hold_runs_outside_it(torch, bundle, start):
    def model(x):
        ops.bare(x, line, 2, grid=1, block=32)
        return ops.scale(x + 1, stream=0) + torch.from_numpy(ops.ramp(2, T="float32").numpy())

    start()
    ops, line = rtcbuild.load(bundle), np.float32([3, 1]).view("V8")[0]
    assert torch.compile(model, backend="aot_eager")(torch.ones(2)).tolist() == [10, 11]
    with pytest.raises(Exception, match="an operator has no 'stream'"):
        whole(torch, lambda x: ops.scale(x, stream=0))(torch.ones(2))


def test_bad_call_is_refused_as_it_is_outside(torch, bundle, start):
    start()
    ops, x, weight = rtcbuild.load(bundle), torch.ones(2), torch.ones(2, requires_grad=True)
    for call, error, words in [
        (lambda x: ops.scale(x.double()), rtcbuild.ArgumentError, "'x' has dtype float64"),
        (lambda x: ops.scale(x, bye=1), rtcbuild.ArgumentError, "did you mean 'by'"),
        (lambda x: ops.scale(x, x=x), rtcbuild.ArgumentError, "given twice"),
        (lambda x: ops.scale(x, by="2"), rtcbuild.ArgumentError, "'by'"),
        (lambda x: ops.sample(x), rtcbuild.ArgumentError, "'density'"),
        (lambda x: ops.scale(x * weight), rtcbuild.ArgumentError, "'x' requires grad"),
        (lambda x: ops.bare(x, struct.pack("f", 1), 2, grid=1, block=1), rtcbuild.ArgumentError, "'line'"),
        (lambda x: ops.scales(x), AttributeError, "did you mean 'scale'"),
    ]:
        with pytest.raises(error, match=words):
            torch.compile(call, backend="aot_eager")(x)


def test_eager_call_runs_no_python_of_the_tracers(bundle):
    code = """
    import sys, rtcbuild
    kernel, entered = rtcbuild.load(sys.argv[1]).scale, []
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_code.co_name))
    for call in (kernel, kernel.__call__):
        entered.clear()
        try:
            call(1, 2, 3, 4, 5, 6, 7)
        except rtcbuild.ArgumentError:
            print("_traced_call" in entered, "torch" in sys.modules)
    """
    assert run_python(code, bundle).split() == ["False", "False", "True", "False"]
