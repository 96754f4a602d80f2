"""Real torch tensors. They are in the host's memory, and a subclass claims that it is the GPU's."""

from types import SimpleNamespace

import pytest

from tests.support.arrays import exchange_capsule
from tests.support.needs import need_module
from tests.support.tensors import MISREAD, relabelled_table

SOURCE = "__global__ void copy(const void* x, void* y, float* total, float by) {}"
SPEC = """
archs: [sm_90]
kernels:
  copy:
    source: k.cu
    dtypes: [float32, bfloat16, complex64, bool, float8_e5m2]
    args:
      x: in strided T[*n]
      y: out T[*n]
      total: out optional float32[]
      by: float32 = 1
    launch: {size: n}
"""


@pytest.fixture(scope="module")
def torch():
    return need_module("torch")


@pytest.fixture(params=["exchange table", "before torch 2.10"])
def on_gpu(request, torch, monkeypatch):
    """Makes a tensor claim the GPU. Its `stream` stands for torch's current one."""

    class OnGpu(torch.Tensor):
        is_cuda, stream, _table = True, SimpleNamespace(cuda_stream=0), relabelled_table(torch)
        __dlpack_c_exchange_api__ = exchange_capsule(_table) if request.param == "exchange table" else None

        def get_device(self):
            return 0

    def convert(tensor):
        return tensor.as_subclass(OnGpu)

    convert.stream = OnGpu.stream
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: OnGpu.stream)
    return convert


def test_tensor_launches_on_the_current_stream_and_gets_tensors_back(ops, driver, torch, on_gpu):
    on_gpu.stream.cuda_stream = side = driver.stream()
    for name in ("float32", "bfloat16", "complex64", "bool", "float8_e5m2"):
        x = on_gpu(torch.empty(4, 6, dtype=getattr(torch, name)))
        for view in (x, x[1:], x.T):
            y, total = ops.copy(view, total=True)
            assert (y.shape, y.dtype, y.is_contiguous()) == (view.shape, x.dtype, True)
            assert (total.shape, total.dtype) == ((), torch.float32)
            assert [driver.last.pointer(i) for i in range(3)] == [view.data_ptr(), y.data_ptr(), total.data_ptr()]
        assert ops.copy.explain(x).axes == {"T": name}
    assert {launch.stream for launch in driver.launches} == {side}


def test_conjugate_and_negative_views_are_refused(ops, torch, on_gpu, refused):
    x = on_gpu(torch.ones(4, dtype=torch.complex64))
    with refused("'x'", "conjugate"):
        ops.copy(x.conj())
    for negated in (x.conj().imag, x[:1].conj().imag):
        with refused("'x'", "negative"):
            ops.copy(on_gpu(negated))


def test_tensor_that_needs_gradients_is_refused_only_while_they_are_recorded(ops, driver, torch, on_gpu, refused):
    weight = on_gpu(torch.ones(4)).requires_grad_()
    with refused("'x'", "grad"):
        ops.copy(weight)
    with refused("'y'", "grad"):
        ops.copy(on_gpu(torch.ones(4)), y=weight)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not ops.copy(weight)[0].requires_grad
    assert len(driver.launches) == 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", MISREAD)
def test_tensor_that_would_be_misread_is_refused_after_good_ones(ops, driver, torch, refused, case):
    # The launcher reads torch's own class by a shortcut, which must agree with the table. A CPU's index is -1.
    table = relabelled_table(torch, device=-1)
    torch.Tensor.__dlpack_c_exchange_api__, torch.Tensor.is_cuda = exchange_capsule(table), True
    x, y = torch.ones(4, 4, dtype=torch.complex64), torch.ones(4, 4, dtype=torch.complex64)
    for good, out in [(x, y), (x.real, y.real.clone()), (x[1:], y[1:])]:
        ops.copy(good, y=out, stream=0)
        assert driver.last.pointer(0) == good.data_ptr()
    with refused("'x'"):
        MISREAD[case](torch, lambda tensor: ops.copy.explain(tensor, stream=0), x)


@pytest.mark.parametrize(
    ("change", "word"),
    [(lambda x: x, "GPU"), (lambda x: x.to("meta"), "meta"), (lambda x: x.to_sparse(), "'x'")],
    ids=["cpu", "meta", "sparse"],
)
def test_tensor_that_is_not_in_a_gpus_memory_is_refused(ops, torch, refused, change, word):
    with refused("copy", "'x'", word):
        ops.copy(change(torch.ones(4)))


def test_tensor_is_not_taken_for_a_scalar(ops, torch, zeros, refused):
    with refused("'by'", ".item()"):
        ops.copy(zeros(4), torch.tensor(2.0))


def test_torchs_dtype_names_a_type_axis(ops, torch):
    assert ops.lookup("copy", (9, 0), T=torch.bfloat16).axes == {"T": "bfloat16"}
